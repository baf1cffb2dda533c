"""OpenCV's robust estimators, made safe to call on any matches."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np


def fit_robustly(
    estimator: Callable[..., Any], first: np.ndarray, second: np.ndarray, method: int, *more: Any, **options: Any
) -> Any:
    """The model, or None, and its inliers. On some matches the USAC methods fail an assertion of their own."""
    try:
        return estimator(first, second, method, *more, **options)
    except cv2.error:
        return estimator(first, second, cv2.RANSAC, *more, **options)
