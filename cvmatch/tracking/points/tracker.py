"""`PointTracker`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from cvmatch.alignment.aligner import CELLS
from cvmatch.core.algorithm import Algorithm
from cvmatch.core.arrays import on_host
from cvmatch.core.checks import as_array, as_float, as_int
from cvmatch.core.errors import error
from cvmatch.core.images import MAX_SIDE, as_grey, as_mask
from cvmatch.core.locks import lock_of
from cvmatch.core.settings import Settings
from cvmatch.core.types import Image, KeyPoints, Mask, Matrix
from cvmatch.kernels.threads import parallel_map
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import COLUMNS, RESPONSE, point_table, to_keypoints
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sizes import to_frames
from cvmatch.tracking.points.corners import CORNER_SIZE, find_corners
from cvmatch.tracking.points.disparity import find_disparities
from cvmatch.tracking.points.judging import survey
from cvmatch.tracking.points.recall import Recall
from cvmatch.tracking.points.search import RECALL_PERIOD, Search
from cvmatch.tracking.points.spacing import Spacing
from cvmatch.tracking.points.table import FREE, Frames, new_table
from cvmatch.tracking.points.tracks import Tracks, as_ids
from cvmatch.tracking.points.upkeep import advance, begin

MAX_POINTS = 20_000
_MAX_GAP = 1000
_FULL_ENOUGH = 0.91  # of the budget; until fewer are left, new points wait for the next search by descriptor
# That search is made at once if this share of the tracks is lost in one frame, or that of the budget comes back.
_EVENT, _UNVEILED = 0.2, 0.03
_DISPARITY_SHARE = 0.25  # of the width


class PointTracker(Algorithm):
    """Follows well-spread corners through video, with lasting ids, and replaces those that it loses.

    Each point is aligned to its own stored patch, under an affine warp and a change of exposure, so it does not drift.

    Args:
        maxPoints: The most points in a frame, up to 20,000.
        minDistance: The least distance in pixels from a new point to any other. By default it suits the frame's size
            and `maxPoints`: 8 for 500 points in 640 x 480.
        maxGap: For how many frames a lost point is looked for, to come back under its id.

    Example:
        tracker = cvmatch.PointTracker.create(500)
        tracks = tracker.update(frame)
        print(tracks.ids, tracks.points)
    """

    def __init__(self, maxPoints: int = 500, *, minDistance: float | None = None, maxGap: int = 10) -> None:
        self._max_points = as_int(maxPoints, "maxPoints", 1, MAX_POINTS)
        self._min_distance = None if minDistance is None else as_float(minDistance, "minDistance", 1, MAX_SIDE)
        self._max_gap = as_int(maxGap, "maxGap", 0, _MAX_GAP)
        rows = 2 * self._max_points  # as many lost tracks as live ones
        self._tracks, self._patches, self._recall = new_table(rows), np.zeros((rows, CELLS), np.float32), Recall(rows)
        self._frame: Pyramid | None = None
        self._next_id = self._since_recall = 0
        self._loss = 0  # tracks, in the last frame

    def update(
        self,
        frame: Image,
        mask: Mask = None,
        *,
        predicted: ArrayLike | None = None,
        predictedIds: ArrayLike | None = None,
    ) -> Tracks:
        """Follow the points into the next frame. A frame of another size starts afresh, with new ids.

        Args:
            frame: Grey, BGR or BGRA, of any depth, or a Pyramid.
            mask: H x W. No point begins where it is zero, and one that moves there is lost.
            predicted: N x 2 positions at which to look first, as from a gyroscope or a map; NaN for no prediction.
            predictedIds: Whose positions those are; lost points may be named. By default, those of `getTracks()`.
        """
        pyramid = _own_pyramid(frame, mask, "frame")
        allowed = as_mask(on_host(mask), pyramid.shape)
        with lock_of(self):
            prediction = self._prediction(predicted, predictedIds)
            last, tracks = self._frame, self._tracks
            if last is None or last.shape != pyramid.shape:
                last, tracks["id"] = pyramid, FREE
            search = Search(last, pyramid, tracks, self._patches)
            spacing = Spacing(pyramid.patch_space.shape, self._max_points, self._min_distance)
            corners = self._find_tracks(search, prediction, spacing, allowed)
            field, _ = survey(tracks)
            advance(search.frames, tracks, self._patches, self._max_gap)
            if len(corners := self._make_room(spacing, corners)):
                begin(
                    search.frames, tracks, self._patches, field, self._spare_rows(len(corners)), corners, self._next_id
                )
            if self._since_recall == 0:
                self._recall.keep(tracks, pyramid)
            self._frame, self._next_id = pyramid, self._next_id + len(corners)
            return self.getTracks()

    def getTracks(self) -> Tracks:
        """What `update` last returned, less the points that have been dropped since."""
        with lock_of(self):
            tracks, rows = self._tracks, self._live_rows()
            points, sigmas = self._points(rows).astype(np.float32), tracks["sigma"][rows].astype(np.float32)
            return Tracks(tracks["id"][rows], points, tracks["age"][rows], sigmas)

    def getPyramid(self) -> Pyramid | None:
        """The last frame, to pass to any other call that looks at it. None before the first."""
        return self._frame

    def getMaxPoints(self) -> int:
        """The most points in a frame."""
        return self._max_points

    def drop(self, ids: ArrayLike) -> None:
        """End these tracks for good, such as a pose solver's outliers. Ids that have already ended are ignored."""
        ids = as_ids(ids, "ids")
        with lock_of(self):
            self._tracks["id"][np.isin(self._tracks["id"], ids)] = FREE

    def clear(self) -> None:
        """End all tracks. Later ones get new ids."""
        with lock_of(self):
            self._tracks["id"], self._frame = FREE, None

    def describe(self, features: Feature2D | None = None) -> tuple[KeyPoints, Matrix]:
        """Keypoints and descriptors for a keyframe, in the order of `getTracks()`, from the pyramid that is at hand.

        Args:
            features: Any of cvmatch's feature classes; by default, CNN. A keypoint's `class_id` is its track's id.
        """
        features = self._recall.features if features is None else features
        if not isinstance(features, Feature2D):
            raise error(f"features must be one of cvmatch's, such as cvmatch.DeepCD.create(), not {features!r}")
        with lock_of(self):
            rows, frame = self._live_rows(), self._frame
            if frame is None:
                return features.compute(None, ())
            table = point_table(self._points(rows), CORNER_SIZE * Frames.of(frame.patch_space, frame.patch_space).step)
            table[:, RESPONSE], ids = self._tracks["response"][rows], self._tracks["id"][rows]
        descriptors = features.computeFrames(frame, to_frames(table, frame, 1.0, features.getUpright()))
        return to_keypoints(table, ids % 2**31), descriptors

    def computeDisparities(
        self, right: Image, minDisparity: float = 0, maxDisparity: float | None = None
    ) -> NDArray[np.float32]:
        """Each point's x less its x in the right view of a rectified pair, in the order of `getTracks()`.

        It is NaN where the point is hidden there, ambiguous, or on a depth edge.

        Args:
            right: The image that goes with the last frame, or its Pyramid.
            minDisparity, maxDisparity: The range to search, by default up to a quarter of the width.
        """
        other = _own_pyramid(right, None, "right")
        with lock_of(self):
            left, points = self._frame, self._points(self._live_rows())
        if left is None:
            raise error("there is no left frame yet; call update first")
        if other.shape != left.shape:
            raise error(
                f"right has shape {other.shape} but the last frame has {left.shape}; they must be the same size"
            )
        low = as_float(minDisparity, "minDisparity", -MAX_SIDE, MAX_SIDE)
        high = max(low, 0) + _DISPARITY_SHARE * left.shape[1] if maxDisparity is None else maxDisparity
        frames = Frames.of(left.patch_space, other.patch_space)
        return find_disparities(frames, points, low, min(as_float(high, "maxDisparity", low), MAX_SIDE))

    def _live_rows(self) -> np.ndarray:
        ids = self._tracks["id"]
        rows = np.flatnonzero((ids != FREE) & (self._tracks["missed"] == 0))
        return rows[np.argsort(ids[rows])]

    def _points(self, rows: np.ndarray) -> np.ndarray:
        return self._tracks["warp"][:, :, 2].take(rows, axis=0)

    def _prediction(self, positions: Any, ids: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have one, and their positions."""
        if positions is None:
            if ids is not None:
                raise error("predictedIds needs the positions too, as predicted")
            return np.empty(0, np.int64), np.empty((0, 2))
        whose = "of getTracks()" if ids is None else "in predictedIds"
        ids = self._tracks["id"][self._live_rows()] if ids is None else as_ids(ids, "predictedIds")
        positions = as_array(on_host(positions), "predicted")
        if positions.shape not in ((len(ids), 2), (len(ids), 1, 2)) and (len(ids) or positions.size):
            raise error(f"predicted must be {len(ids)} x 2, one for each id {whose}, not of shape {positions.shape}")
        positions = positions.reshape(-1, 2).astype(np.float64)
        usable = (np.abs(positions) <= 2 * MAX_SIDE).all(axis=1) & (ids != FREE)
        _, rows, given = np.intersect1d(self._tracks["id"], ids[usable], return_indices=True)
        return rows, positions[usable][given]

    def _find_tracks(
        self, search: Search, prediction: tuple[np.ndarray, np.ndarray], spacing: Spacing, mask: np.ndarray | None
    ) -> np.ndarray:
        """Returns the frame's corners, or none if all goes well and the budget is still full enough."""
        look = partial(find_corners, search.frame.patch_space, search.frames.plane, mask, spacing.most_corners)
        move, least = partial(search.by_motion, *prediction), _FULL_ENOUGH * self._max_points
        self._since_recall += 1
        # When it is known beforehand that corners will be needed, another thread finds them meanwhile.
        due = self._since_recall >= RECALL_PERIOD or len(search.live) - self._loss < least
        jobs: list[Callable[[], Any]] = [move, look] if due else [move]
        corners = parallel_map(lambda job: job(), jobs)[-1]
        search.confine(mask)
        found = search.count_found()
        self._loss = len(search.live) - found
        eventful = self._loss > _EVENT * found or search.count_returned() > _UNVEILED * self._max_points
        if not (due or eventful or found < least):
            return np.empty((0, COLUMNS), np.float32)
        corners = corners if due else look()
        if eventful or not found or self._since_recall >= RECALL_PERIOD:
            search.by_descriptors(self._recall, spacing, corners)
            search.confine(mask)
            self._since_recall = 0
        return corners

    def _make_room(self, spacing: Spacing, corners: np.ndarray) -> np.ndarray:
        """End the youngest of the tracks that crowd each other or the budget. Returns the corners that fit in."""
        rows = self._live_rows()
        points = self._points(rows)
        if len(corners) and len(rows) < self._max_points:
            corners = spacing.lasting_first(corners, points, self._tracks["velocity"].take(rows, axis=0))
        stays, joining = spacing.choose(points, corners, self._max_points)
        self._tracks["id"][rows[~stays]] = FREE
        return corners[joining]

    def _spare_rows(self, count: int) -> np.ndarray:
        """Free ones, and if those run out, those of the lost tracks that were seen for the shortest time."""
        tracks = self._tracks
        free = np.flatnonzero(tracks["id"] == FREE)
        if len(free) >= count:
            return free[:count]
        lost = np.flatnonzero((tracks["id"] != FREE) & (tracks["missed"] > 0))
        order = np.lexsort((-tracks["id"][lost], tracks["age"][lost] - tracks["missed"][lost]))
        return np.concatenate([free, lost[order[: count - len(free)]]])

    def _settings(self) -> Settings:
        return {"maxPoints": self._max_points, "minDistance": self._min_distance, "maxGap": self._max_gap}

    def _configure(self, settings: dict[str, Any]) -> None:
        next_id = self._next_id
        super()._configure(settings)
        self._next_id = next_id

    def _contents(self) -> dict[str, np.ndarray]:
        with lock_of(self):
            state = {name: array.copy() for name, array in self._state().items()}
            state["counters"] = np.array([self._next_id, self._since_recall, self._loss])
            frames = {"frame": self._frame, "keyframe": self._recall.keyframe}
            return state | {name: frame.grey for name, frame in frames.items() if frame is not None}

    def _state(self) -> dict[str, np.ndarray]:
        columns = {name: self._tracks[name] for name in self._tracks.dtype.names or ()}
        return columns | {"patches": self._patches, "descriptors": self._recall.descriptors}

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        tracker = cls(**settings)
        if contents:
            for name, array in tracker._state().items():
                if (contents[name].shape, contents[name].dtype) != (array.shape, array.dtype):
                    raise error(f"its {name} do not fit its settings")
                array[:] = contents[name]
            tracker._next_id, tracker._since_recall, tracker._loss = map(int, contents["counters"])
            frames = (Pyramid(contents[name]) if name in contents else None for name in ("frame", "keyframe"))
            tracker._frame, tracker._recall.keyframe = frames
        return tracker

    def __copy__(self) -> Self:
        return self._restore(dict(self._settings()), self._contents())


def _own_pyramid(image: Image, mask: Mask, name: str) -> Pyramid:
    """One that outlasts the caller's array, which a camera may fill again."""
    pyramid = image if isinstance(image, Pyramid) else Pyramid(as_grey(on_host(image), name, on_host(mask)))
    if pyramid.grey.size == 0:
        raise error(f"{name} is empty")
    return pyramid
