"""What callers give an ImageDatabase, checked."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from cvmatch.core.arrays import on_host
from cvmatch.core.checks import as_array, as_finite
from cvmatch.core.errors import error
from cvmatch.descriptors.deepcd.features import REAL
from cvmatch.matching.arguments import check_alike, plain_rows, unwrap
from cvmatch.matching.exact import BIT_NORMS
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import SIZE, Detection, as_keypoints, to_table
from cvmatch.retrieval.codes import Coder
from cvmatch.retrieval.support import MAX_MATCHES
from cvmatch.retrieval.verification import Keyframe

_MAX_WIDTH, _FARTHEST = 16_384, 1e6  # of a descriptor; of a keypoint, in pixels


class Kind(NamedTuple):
    """What a database knows of its descriptors."""

    sample: np.ndarray  # no descriptors, of their width and type
    norm: int
    coder: Coder

    @classmethod
    def of(cls, descriptors: np.ndarray, norm: int | None) -> "Kind":
        norm = norm_for(descriptors, norm)
        return cls(descriptors[:0].copy(), norm, Coder.suiting(descriptors, norm))

    def codes(self, image: Keyframe) -> np.ndarray | None:
        if not len(image.points):
            return None
        check_alike(image.descriptors, "descriptors", self.sample, "the database")
        return self.coder(image.descriptors)


def norm_for(descriptors: np.ndarray, norm: int | None) -> int:
    if descriptors.dtype == np.uint8:
        return norm or cv2.NORM_HAMMING
    if norm in BIT_NORMS:
        raise error("descriptors is float32, but the database's norm compares bits")
    return norm or cv2.NORM_L2


def model_of(features: Any) -> str:
    if isinstance(features, Feature2D):
        return features.getModelId()
    if isinstance(features, cv2.Feature2D):
        return f"cv2.{type(features).__name__}:{features.descriptorSize()}"
    raise error(f"features must be an object such as cvmatch.DeepCD or cv2.SIFT, or a model's id, not {features!r}")


def as_keyframe(keypoints: Any, descriptors: Any, name: str = "") -> Keyframe:
    if isinstance(keypoints, Detection):
        keypoints = keypoints.points
    elif keypoints is None or (
        isinstance(keypoints, list | tuple) and any(isinstance(k, cv2.KeyPoint) for k in keypoints[:1])
    ):
        keypoints = to_table(as_keypoints(keypoints))[:, :SIZE]
    points = as_array(on_host(keypoints), "keypoints")
    points = as_finite(points[:, 0] if points.shape[1:] == (1, 2) else points, "keypoints", (-1, 2), np.float32)
    rows = as_rows(descriptors)
    if len(rows) != len(points):
        raise error(f"there are {len(points)} keypoints and {len(rows)} descriptors; each keypoint needs one")
    if np.abs(points).max(initial=0) > _FARTHEST:
        raise error(f"keypoints must lie within {_FARTHEST:,.0f} pixels of the origin")
    return Keyframe(points, rows, name)


def as_rows(descriptors: Any) -> np.ndarray:
    if (given := unwrap(on_host(descriptors))) is None:
        return np.empty((0, 0), np.uint8)
    is_record = getattr(given, "dtype", None) == REAL
    rows = plain_rows(given["leading"].reshape(len(given), -1) if is_record else given, "descriptors")
    if len(rows) > MAX_MATCHES or rows.shape[1] > _MAX_WIDTH:
        raise error(
            f"descriptors is {rows.shape[0]:,} x {rows.shape[1]:,}; the limit is {MAX_MATCHES:,} x {_MAX_WIDTH:,}"
        )
    if rows.dtype == np.float32 and not np.isfinite(rows).all():
        raise error("descriptors holds NaN or infinite values")
    return rows


def as_ids(ids: Any) -> np.ndarray:
    listed = as_array(ids if hasattr(ids, "shape") or not isinstance(ids, Iterable) else list(ids), "exclude")
    if listed.ndim != 1 or (listed.size and listed.dtype.kind not in "iu"):
        raise error("exclude must be a collection of ids")
    return listed.astype(np.int64)
