"""The one-way matcher: a DescriptorMatcher on rows, and OpenCV 2.4's GenericDescriptorMatcher on images."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from cvmatch.core.algorithm import Setting
from cvmatch.core.arrays import Array, is_tensor, on_host
from cvmatch.core.checks import is_sequence
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath
from cvmatch.gpu.devices import as_device
from cvmatch.matching.frontend import DescriptorMatcher, Matches
from cvmatch.matching.search import Index, Request
from cvmatch.matching.store import Store
from cvmatch.oneway.base import OneWayDescriptorBase, as_base
from cvmatch.oneway.learning import RELEARN, best_poses, describe, study
from cvmatch.oneway.search import PoseIndex, encode
from cvmatch.oneway.verify import Seeds, verify
from cvmatch.patches.foreign import ForeignDetector, size_factor
from cvmatch.patches.keypoints import KeyPoints, as_keypoints, copy_keypoints, to_keypoints
from cvmatch.patches.view import View

_SEED_DISTANCE = 0.75  # few right candidates are farther


class PoseMatch(NamedTuple):
    queryIdx: int
    trainIdx: int
    imgIdx: int
    distance: float  # between the two rectified patches as unit vectors: sqrt(2 - 2 * score)
    score: float  # their normalised cross-correlation
    homography: np.ndarray  # 3 x 3, from the train image to the query image, valid near the keypoint

    def toDMatch(self) -> cv2.DMatch:
        return cv2.DMatch(self.queryIdx, self.trainIdx, self.imgIdx, self.distance)


class OneWayDescriptorMatcher(DescriptorMatcher):
    """Matches OneWayDescriptor's rows, or images with keypoints, under every pose.

    It starts with the basis and the keypoints of `base`, an object or a file, and never changes it. `detector` and
    `scaleFactor` say what the sizes of other detectors' keypoints mean, as they do for OneWayDescriptor.
    `device` is where rows are learned and searched.
    """

    _relearn = RELEARN

    def __init__(
        self,
        base: OneWayDescriptorBase | StrPath | None = None,
        *,
        detector: Any = None,
        scaleFactor: float | None = None,
        device: Any = "cpu",
        **params: Any,
    ) -> None:
        if params and base is not None:
            raise error(f"give either base or {', '.join(params)}, which would make another one")
        base = OneWayDescriptorBase(**params) if params else as_base(base)
        self._basis, self._device = base._basis, as_device(device)
        if self._device is None:
            self._store = base._store
        else:
            self._add(base._store.images, base._store.extras)
        self._size_factor = size_factor(None if detector is None else ForeignDetector(detector), scaleFactor)

    def addImages(self, images: Any, keypoints: Any) -> None:
        """Learn a list of images, each with its own keypoints. On an error, none is added."""
        several = is_sequence(keypoints) and len(keypoints) and is_sequence(keypoints[0])
        if not several and (isinstance(images, np.ndarray | cv2.UMat) or is_tensor(images)):
            images, keypoints = [images], [keypoints]
        if not (is_sequence(images) and is_sequence(keypoints) and len(images) == len(keypoints)):
            raise error("images and keypoints must be lists of the same length, with a sequence of keypoints an image")
        studied = [
            study(
                self._basis,
                image if isinstance(image, View) else View(image, f"images[{position}]"),
                found,
                self._size_factor,
            )
            for position, (image, found) in enumerate(zip(images, keypoints, strict=True))
        ]
        self._add([rows for rows, _ in studied], [references for _, references in studied])

    def matchImage(
        self, image: Any, keypoints: Any, trainImage: Any = None, trainKeypoints: Any = None, mask: Any = None
    ) -> Matches:
        """`match` for the keypoints of an image, against the stored set or another image's keypoints."""
        return self.match(self._describe(image, keypoints), **self._against(trainImage, trainKeypoints, mask))

    def knnMatchImage(
        self,
        image: Any,
        keypoints: Any,
        trainImage: Any = None,
        trainKeypoints: Any = None,
        k: int | None = None,
        mask: Any = None,
        compactResult: bool = False,
    ) -> tuple[Matches, ...]:
        """`knnMatch` likewise. On the stored set, k may come third."""
        if k is None and trainKeypoints is None:
            trainImage, k = None, trainImage
        against = self._against(trainImage, trainKeypoints, mask)
        return self.knnMatch(self._describe(image, keypoints), k=k, compactResult=compactResult, **against)

    def radiusMatchImage(
        self,
        image: Any,
        keypoints: Any,
        trainImage: Any = None,
        trainKeypoints: Any = None,
        maxDistance: float | None = None,
        mask: Any = None,
        compactResult: bool = False,
    ) -> tuple[Matches, ...]:
        """`radiusMatch` likewise. On the stored set, maxDistance may come third."""
        if maxDistance is None and trainKeypoints is None:
            trainImage, maxDistance = None, trainImage
        rows, against = self._describe(image, keypoints), self._against(trainImage, trainKeypoints, mask)
        return self.radiusMatch(rows, maxDistance=maxDistance, compactResult=compactResult, **against)

    def classify(self, image: Any, keypoints: Any, trainImage: Any = None, trainKeypoints: Any = None) -> KeyPoints:
        """Copies of the keypoints, each with the class_id of its nearest train keypoint, or -1 if it has none."""
        keypoints, matcher = copy_keypoints(as_keypoints(keypoints)), self.clone(emptyTrainData=trainImage is not None)
        if trainImage is not None:
            matcher.addImages([trainImage], [trainKeypoints])
        references = _references(matcher._store, "classify")
        classes = {m.queryIdx: references[m.imgIdx].class_ids[m.trainIdx] for m in matcher.matchImage(image, keypoints)}
        for position, keypoint in enumerate(keypoints):
            keypoint.class_id = int(classes.get(position, -1))
        return keypoints

    def matchWithPose(self, image: Any, keypoints: Any) -> tuple[PoseMatch, ...]:
        """Verified one-to-one matches against the images of `addImages`, in the order of the query keypoints."""
        view = View(image)
        frames = view.frames(as_keypoints(keypoints), self._size_factor)
        return self._match_view(view, frames, describe(self._basis, view, frames))

    def getTrainKeypoints(self) -> tuple[KeyPoints, ...]:
        """Of each stored image; none for one that was added as rows."""
        return tuple(() if some is None else to_keypoints(some.table, some.class_ids) for some in self._store.extras)

    def getBase(self) -> OneWayDescriptorBase:
        """The basis and the keypoints learned so far."""
        store = self._store
        learned = store if self._device is None else (tuple(map(on_host, store.images)), store.extras)
        return OneWayDescriptorBase._of(self._basis, learned)

    def save(self, filename: StrPath) -> None:
        """Write the basis and the learned keypoints, for `create(base=filename)`."""
        self.getBase().save(filename)

    def _match_view(self, view: View, frames: np.ndarray, rows: np.ndarray) -> tuple[PoseMatch, ...]:
        """`matchWithPose` on an image that is already described, so that several matchers can share that work."""
        store = self._store
        references = _references(store, "matchWithPose")
        if not len(frames) or not store.count:
            return ()
        points = frames[:, :, 2].astype(np.float64)
        found = verify(view.pyramid, points, lambda some: self._seeds(frames[some], rows[some], store), references)
        centres = _train_frames(store, found.images, found.trains)[:, :, 2:]
        homographies = found.poses
        homographies[:, :, 2:] -= homographies[:, :, :2] @ centres
        columns = found.queries, found.trains, found.images, np.sqrt(2 - 2 * found.scores), found.scores
        return tuple(map(PoseMatch, *(column.tolist() for column in columns), homographies))

    def _seeds(self, frames: np.ndarray, rows: np.ndarray, store: Store) -> Seeds:
        query = self._encoded(rows)
        indices, distances, _ = store.index.search(query, Request(min(2, store.count))).like(rows)
        near = np.flatnonzero(distances[:, 0] < _SEED_DISTANCE)
        queries = near[np.argsort((distances[near, 0] + 0.01) / (distances[near, -1] + 0.01), kind="stable")]
        images, trains = store.locate(indices[queries, 0])
        tilts = self._basis.poses[best_poses(store, query[queries], indices[queries, 0])]
        poses = np.zeros((len(queries), 3, 3))
        # A round frame's inverse is its transpose over its squared radius.
        train_frames = _train_frames(store, images, trains)[:, :, :2].astype(np.float64)
        inverses = train_frames.mT / (train_frames[:, :, :1] ** 2).sum(axis=1, keepdims=True)
        poses[:, :2, :2] = frames[queries, :, :2] @ tilts @ inverses
        poses[:, :2, 2], poses[:, 2, 2] = frames[queries, :, 2], 1
        return Seeds(queries, images, trains, poses)

    def _describe(self, image: Any, keypoints: Any, name: str = "image") -> np.ndarray:
        view = View(image, name)
        return describe(self._basis, view, view.frames(as_keypoints(keypoints), self._size_factor))

    def _against(self, image: Any, keypoints: Any, mask: Any) -> dict[str, Any]:
        """The keywords that choose between the stored set and a train image."""
        if (image is None) != (keypoints is None):
            raise error("give both trainImage and trainKeypoints, or neither to search the stored set")
        if image is None:
            return {"masks": mask}
        return {"trainDescriptors": self._describe(image, keypoints, "trainImage"), "mask": mask}

    def _as_rows(self, value: Any, name: str) -> Array:
        rows = super()._as_rows(value, name)
        self._basis.check(rows, name)
        return rows

    def _learn(self, rows: np.ndarray) -> PoseIndex:
        return PoseIndex(self._basis, rows)

    def _encode(self, rows: np.ndarray) -> np.ndarray:
        return encode(self._basis, rows)

    def _learn_tensor(self, rows: Any) -> Index:
        from cvmatch.oneway.device import DevicePoseIndex

        return DevicePoseIndex(self._basis, rows)

    def _encode_tensor(self, rows: Any) -> Any:
        from cvmatch.oneway.device import encode

        return encode(self._basis, rows)

    def _settings(self) -> dict[str, Setting]:
        return {"scaleFactor": self._size_factor}

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__ = type(self)(self.getBase(), **settings, **self._placement()).__dict__


def _references(store: Store, method: str) -> tuple[Any, ...]:
    for image, references in enumerate(store.extras):
        if references is None and len(store.images[image]):
            raise error(f"{method} needs images and keypoints, but image {image} was added as rows; use addImages")
    return store.extras


def _train_frames(store: Store, images: np.ndarray, trains: np.ndarray) -> np.ndarray:
    frames = np.empty((len(trains), 2, 3), np.float32)
    for image in set(images.tolist()):
        frames[images == image] = store.extras[image].frames[trains[images == image]]
    return frames
