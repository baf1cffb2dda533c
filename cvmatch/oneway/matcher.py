"""The one-way matcher: a DescriptorMatcher on rows, and OpenCV 2.4's GenericDescriptorMatcher on images."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, overload

import cv2
import numpy as np
from typing_extensions import Self, Unpack

from cvmatch.core.arrays import Array, is_tensor, on_host
from cvmatch.core.checks import is_sequence
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, is_archive
from cvmatch.core.settings import Settings
from cvmatch.core.types import Device, Image, KeyPoints, Mask, Matches, Matrix
from cvmatch.gpu.devices import as_backend
from cvmatch.matching.frontend import DescriptorMatcher, Masks
from cvmatch.matching.search import Index, Request
from cvmatch.matching.store import Store
from cvmatch.oneway import archive
from cvmatch.oneway.base import OneWayDescriptorBase, as_base
from cvmatch.oneway.basis import Basis
from cvmatch.oneway.learning import RELEARN, best_poses, describe, study
from cvmatch.oneway.search import PoseIndex, encode
from cvmatch.oneway.verify import Seeds, verify
from cvmatch.patches.foreign import ForeignDetector, KeypointFinder
from cvmatch.patches.keypoints import AnyKeyPoints, Detection, as_keypoints, copy_keypoints, to_keypoints
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sizes import frames_of, size_factor

_SEED_DISTANCE = 0.75  # few right candidates are farther


class BaseOptions(TypedDict, total=False):
    poseCount: int
    pcaFilename: StrPath | None
    trainPath: StrPath | None
    trainImagesList: StrPath | None


class PoseMatch(NamedTuple):
    """A match as in cv2.DMatch, with how the patch around it is posed.

    Attributes:
        queryIdx, trainIdx, imgIdx: As in cv2.DMatch.
        distance: Between the two rectified patches as unit vectors, which is sqrt(2 - 2 * score).
        score: The correlation of the rectified patches, from 0.7 to 1.
        homography: 3 x 3, from the train image to the query image. It is valid near the keypoint.
    """

    queryIdx: int
    trainIdx: int
    imgIdx: int
    distance: float
    score: float
    homography: np.ndarray

    def toDMatch(self) -> cv2.DMatch:
        """The same match without its pose."""
        return cv2.DMatch(self.queryIdx, self.trainIdx, self.imgIdx, self.distance)


class OneWayDescriptorMatcher(DescriptorMatcher):
    """Matches OneWayDescriptor's descriptors, or images with keypoints, under every pose.

    Distances run from 0 to 2. Descriptors that were made with another basis are refused.

    Args:
        base: A OneWayDescriptorBase or its file. The matcher starts with its basis and keypoints, and never changes it.
        detector, sizeFactor: What the sizes of other detectors' keypoints mean, as for OneWayDescriptor.
        device: Where descriptors are learned and searched: "cpu" or "cuda".
        **params: OneWayDescriptorBase's arguments, in place of `base`.
    """

    _relearn = RELEARN
    _index: Callable[[Basis, Array], Index]
    _encoder: Callable[[Basis, Array], Array]

    def __init__(
        self,
        base: OneWayDescriptorBase | StrPath | None = None,
        *,
        detector: KeypointFinder | None = None,
        sizeFactor: float | None = None,
        device: Device = "cpu",
        **params: Unpack[BaseOptions],
    ) -> None:
        made = OneWayDescriptorBase(**params) if params else as_base(base)
        if params and base is not None:
            raise error(f"give either base or {', '.join(params)}, which would make another one")
        self._base, self._basis, self._backend = made._bare(), made._basis, as_backend(device)
        self._size_factor = size_factor(None if detector is None else ForeignDetector(detector).detector, sizeFactor)
        if self._backend.uses_torch:
            from cvmatch.oneway import device as on_device

            self._index, self._encoder = on_device.DevicePoseIndex, on_device.encode
            self._add(made._store.images, made._store.extras)
        else:
            self._index, self._encoder, self._store = PoseIndex, encode, made._store

    @classmethod
    def load(cls, filename: StrPath, *, device: Device = "cpu") -> Self:
        """The matcher that `save` wrote, with all that it had learned, working on `device`."""
        if not is_archive(filename):
            return super().load(filename, device=device)
        basis, learned, factor = archive.load(filename)
        base = OneWayDescriptorBase._of(basis, learned, {"base": os.fspath(filename)})
        return cls(base, sizeFactor=factor, device=device)

    @overload
    def addImages(self, images: Sequence[Image], keypoints: Sequence[AnyKeyPoints]) -> None: ...
    @overload
    def addImages(self, images: Image, keypoints: AnyKeyPoints) -> None: ...
    def addImages(self, images: Any, keypoints: Any) -> None:
        """Learn a list of images, each with its own keypoints. On an error, none is added."""
        several = (
            is_sequence(keypoints)
            and len(keypoints)
            and (is_sequence(keypoints[0]) or isinstance(keypoints[0], Detection))
        )
        if not several and (isinstance(images, np.ndarray | cv2.UMat | Pyramid) or is_tensor(images)):
            images, keypoints = [images], [keypoints]
        if not (is_sequence(images) and is_sequence(keypoints) and len(images) == len(keypoints)):
            raise error("images and keypoints must be lists of the same length, with a sequence of keypoints an image")
        studied = [
            study(self._basis, Pyramid.of(image, f"images[{position}]", holes=True), found, self._size_factor)
            for position, (image, found) in enumerate(zip(images, keypoints, strict=True))
        ]
        self._add([rows for rows, _ in studied], [references for _, references in studied])

    def matchImage(
        self,
        image: Image,
        keypoints: AnyKeyPoints,
        trainImage: Image = None,
        trainKeypoints: AnyKeyPoints = None,
        mask: Mask | Masks = None,
    ) -> Matches:
        """`match` for the keypoints of an image, against the stored set or another image's keypoints."""
        return self.match(self._describe(image, keypoints), **self._against(trainImage, trainKeypoints, mask))

    def knnMatchImage(
        self,
        image: Image,
        keypoints: AnyKeyPoints,
        trainImage: Image | float = None,
        trainKeypoints: AnyKeyPoints = None,
        k: int | None = None,
        mask: Mask | Masks = None,
        compactResult: bool = False,
    ) -> tuple[Matches, ...]:
        """`knnMatch` likewise. On the stored set, k may come third."""
        train, count = _third_or_later(trainImage, trainKeypoints, k)
        against = self._against(train, trainKeypoints, mask)
        return self.knnMatch(self._describe(image, keypoints), k=count, compactResult=compactResult, **against)

    def radiusMatchImage(
        self,
        image: Image,
        keypoints: AnyKeyPoints,
        trainImage: Image | float = None,
        trainKeypoints: AnyKeyPoints = None,
        maxDistance: float | None = None,
        mask: Mask | Masks = None,
        compactResult: bool = False,
    ) -> tuple[Matches, ...]:
        """`radiusMatch` likewise. On the stored set, maxDistance may come third."""
        train, limit = _third_or_later(trainImage, trainKeypoints, maxDistance)
        rows, against = self._describe(image, keypoints), self._against(train, trainKeypoints, mask)
        return self.radiusMatch(rows, maxDistance=limit, compactResult=compactResult, **against)

    def classify(
        self, image: Image, keypoints: AnyKeyPoints, trainImage: Image = None, trainKeypoints: AnyKeyPoints = None
    ) -> KeyPoints:
        """Copies of the keypoints, each with the class_id of its nearest train keypoint, or -1 if it has none."""
        keypoints, matcher = copy_keypoints(as_keypoints(keypoints)), self.clone(emptyTrainData=trainImage is not None)
        if trainImage is not None:
            matcher.addImages([trainImage], [trainKeypoints])
        references = _references(matcher._store, "classify")
        classes = {m.queryIdx: references[m.imgIdx].class_ids[m.trainIdx] for m in matcher.matchImage(image, keypoints)}
        for position, keypoint in enumerate(keypoints):
            keypoint.class_id = int(classes.get(position, -1))
        return keypoints

    def matchWithPose(
        self, image: Image, keypoints: AnyKeyPoints, descriptors: Matrix | None = None
    ) -> tuple[PoseMatch, ...]:
        """Verified one-to-one matches against the images of `addImages`, each with its own homography.

        Args:
            image: The query image, or its Pyramid.
            keypoints: Its keypoints. Matches come in their order.
            descriptors: OneWayDescriptor's for those keypoints, if several matchers are to share that work.
        """
        pyramid, store = Pyramid.of(image, holes=True), self._store
        frames, references = frames_of(keypoints, pyramid, self._size_factor), _references(store, "matchWithPose")
        if not len(frames) or not store.count:
            return ()
        rows = (
            describe(self._basis, pyramid, frames)
            if descriptors is None
            else self._rows(on_host(descriptors), "descriptors")
        )
        if rows is None or len(rows) != len(frames):
            raise error(f"descriptors must have one for each of the {len(frames)} keypoints")
        points = frames[:, :, 2].astype(np.float64)
        found = verify(
            pyramid.scale_space, points, lambda some: self._seeds(frames[some], rows[some], store), references
        )
        centres = _train_frames(store, found.images, found.trains)[:, :, 2:]
        homographies = found.poses
        homographies[:, :, 2:] -= homographies[:, :, :2] @ centres
        columns = found.queries, found.trains, found.images, np.sqrt(2 - 2 * found.scores), found.scores
        return tuple(map(PoseMatch, *(column.tolist() for column in columns), homographies))

    def getTrainKeypoints(self) -> tuple[KeyPoints, ...]:
        """Of each stored image; none for one that was added as descriptors."""
        return tuple(() if some is None else to_keypoints(some.table, some.class_ids) for some in self._store.extras)

    def getBase(self) -> OneWayDescriptorBase:
        """The basis and the keypoints learned so far."""
        return OneWayDescriptorBase._of(self._basis, self._learned(), self._base._origin)

    def save(self, filename: StrPath) -> None:
        """Write the basis, the learned keypoints and the settings, for `load`. The file also serves as a `base`."""
        archive.save(filename, self._basis, self._learned(), self._size_factor)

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
        inverses = train_frames.swapaxes(-1, -2) / (train_frames[:, :, :1] ** 2).sum(axis=1, keepdims=True)
        poses[:, :2, :2] = frames[queries, :, :2] @ tilts @ inverses
        poses[:, :2, 2], poses[:, 2, 2] = frames[queries, :, 2], 1
        return Seeds(queries, images, trains, poses)

    def _describe(self, image: Image, keypoints: AnyKeyPoints, name: str = "image") -> np.ndarray:
        pyramid = Pyramid.of(image, name, holes=True)
        return describe(self._basis, pyramid, frames_of(keypoints, pyramid, self._size_factor))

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

    def _learn(self, rows: Array) -> Index:
        return self._index(self._basis, rows)

    def _encode(self, rows: Array) -> Array:
        return self._encoder(self._basis, rows)

    def _settings(self) -> Settings:
        return {"sizeFactor": self._size_factor}

    def _written(self) -> Settings:
        return self._settings() | self._base._written()

    def _configure(self, settings: dict[str, Any]) -> None:
        base = self._base._named_in(settings)
        super()._configure(settings | {"base": base})

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        if not isinstance(base := settings.get("base"), OneWayDescriptorBase):
            base = OneWayDescriptorBase()._named_in(settings)
        settings = settings | {"base": base}
        return cls(**settings)

    def _learned(self) -> archive.Learned:
        store = self._store
        return tuple(map(on_host, store.images)), store.extras


def _third_or_later(third: Any, train_keypoints: Any, later: Any) -> tuple[Any, Any]:
    """The train image and the number. On the stored set, the number may stand where the image would."""
    return (None, third) if later is None and train_keypoints is None else (third, later)


def _references(store: Store, method: str) -> Sequence[Any]:
    for image, references in enumerate(store.extras):
        if references is None and len(store.images[image]):
            raise error(f"{method} needs images and keypoints, but image {image} was added as rows; use addImages")
    return store.extras


def _train_frames(store: Store, images: np.ndarray, trains: np.ndarray) -> np.ndarray:
    frames = np.empty((len(trains), 2, 3), np.float32)
    for image in set(images.tolist()):
        frames[images == image] = store.extras[image].frames[trains[images == image]]
    return frames
