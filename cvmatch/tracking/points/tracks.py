"""The tracks of one frame, as the caller gets them."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cvmatch.core.checks import as_array
from cvmatch.core.errors import error


@dataclass(frozen=True, eq=False)
class Tracks:
    """The N points that a PointTracker sees in one frame, oldest first. The arrays are the caller's to keep.

    Attributes:
        ids: N increasing numbers. A point keeps its id, and no other point is ever given it.
        points: N x 2 positions (x, y).
        ages: The frames since each was first seen; 0 for a new one.
        sigmas: The expected error of each coordinate, in pixels, against where the point was first seen.
    """

    ids: NDArray[np.int64]
    points: NDArray[np.float32]
    ages: NDArray[np.int32]
    sigmas: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: slice | ArrayLike) -> "Tracks":
        """Some of the tracks, by a slice, by indices or by N flags, as in `tracks[tracks.ages >= 5]`."""
        chosen = np.atleast_1d(np.arange(len(self))[which]).ravel()  # type: ignore[index]
        return Tracks(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def common(self, other: "Tracks | ArrayLike") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where the same points stand in these tracks and in `other`, which may also be any array of ids.

        Example:
            now, then = tracks.common(keyframe)
            essential, inliers = cv2.findEssentialMat(keyframe.points[then], tracks.points[now], K)
        """
        ids = other.ids if isinstance(other, Tracks) else as_ids(other, "other")
        _, here, there = np.intersect1d(self.ids, ids, return_indices=True)
        return here, there


def as_ids(value: object, name: str) -> np.ndarray:
    ids = as_array(list(value) if isinstance(value, set | frozenset | type({}.keys())) else value, name)
    if ids.size and ids.dtype.kind not in "iu":
        raise error(f"{name} must be ids, which are integers, not {ids.dtype}")
    return ids.astype(np.int64).ravel()
