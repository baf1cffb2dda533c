"""OpenCV's robust estimators, on matches that upset them."""

import cv2
import numpy as np
import pytest

from cvmatch.geometry.estimators import fit_robustly


@pytest.mark.parametrize("seed", [223, 297, 333])
def test_matches_that_fail_usacs_assertion_get_a_fundamental_matrix(seed):
    random = np.random.default_rng(seed)
    first = random.uniform(0, 300, (20, 2)).astype(np.float32)
    second = first + np.array([5, 3]) + random.normal(0, 0.3, first.shape)
    second[:5] += random.normal(0, 8, (5, 2))
    matrix, inliers = fit_robustly(cv2.findFundamentalMat, first, np.float32(second), cv2.USAC_FAST, 1.5, 0.99, 200)
    assert matrix.shape == (3, 3) and inliers[5:].sum() >= 13
