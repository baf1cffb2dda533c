"""The store under the one-way matcher: a basis, and the keypoints learned with it."""

import os
import zipfile
from collections.abc import Iterable
from functools import partial
from os import PathLike
from typing import Any, overload

import cv2
import numpy as np
from typing_extensions import Never, Self

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.core.locks import lock_of
from cvmatch.core.settings import Settings
from cvmatch.core.types import Image, Matrix
from cvmatch.io.images import list_images
from cvmatch.matching.search import Found, Request
from cvmatch.matching.store import Store
from cvmatch.oneway import archive, legacy
from cvmatch.oneway.basis import Basis
from cvmatch.oneway.learning import RELEARN, best_poses, describe, patch_moments, study
from cvmatch.oneway.search import MAX_POSES, PoseIndex, encode
from cvmatch.patches.keypoints import AnyKeyPoints
from cvmatch.patches.pyramid import Pyramid
from cvmatch.patches.sizes import frames_of

POSE_COUNT = 64
_SOURCES = "pcaFilename", "trainPath", "trainImagesList"


class OneWayDescriptorBase(Algorithm):
    """A basis for one-way descriptors, and the keypoints learned with it. With no arguments, the shipped basis.

    Args:
        poseCount: How many coarse poses each keypoint is learned under, up to 1024.
        pcaFilename: A pca.yml of OpenCV 2.4, to take the principal components from. Its mean patches are off centre and
            cover other poses, so they are computed again.
        trainPath, trainImagesList: A folder of images to learn them from, and a text file that names some of those.
        **retired: OpenCV 2.4's patchSize, minScale, maxScale and stepScale are refused: a patch follows its keypoint.
    """

    def __init__(
        self,
        poseCount: int = POSE_COUNT,
        *,
        pcaFilename: StrPath | None = None,
        trainPath: StrPath | None = None,
        trainImagesList: StrPath | None = None,
        **retired: Never,
    ) -> None:
        for name in retired:
            if name in ("patchSize", "minScale", "maxScale", "stepScale"):
                raise error(f"{name} no longer applies, since a patch follows its keypoint's size; leave it out")
            if name == "scaleFactor":
                raise error("to multiply keypoint sizes, give the matcher sizeFactor, not scaleFactor")
            raise TypeError(f"{name} is not a parameter; they are poseCount, {', '.join(_SOURCES)}")
        pose_count = as_int(poseCount, "poseCount", 1, MAX_POSES)
        given = zip(_SOURCES, (pcaFilename, trainPath, trainImagesList), strict=True)
        # Where the basis came from, so that a settings file can lead back to it.
        self._origin = {name: str(as_path(path, name)) for name, path in given if path is not None and str(path)}
        if pcaFilename:
            self._basis = Basis.fit(legacy.read_moments(pcaFilename), pose_count)
        elif trainPath or trainImagesList:
            self._basis = Basis.fit(
                patch_moments(legacy.training_images(trainPath or ".", trainImagesList)), pose_count
            )
        else:
            self._basis = archive.shipped_basis().with_poses(pose_count)
        self._store = Store()

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Open what `save` wrote, or take the basis from a .yml file of OpenCV 2.4."""
        if as_path(path).suffix.lower() in (".yml", ".yaml", ".xml") and not zipfile.is_zipfile(path):
            return cls(pcaFilename=path)
        basis, learned, _ = archive.load(path)
        return cls._of(basis, learned, {"base": os.fspath(path)})

    def save(self, filename: StrPath) -> None:
        """Write the basis and the learned keypoints."""
        archive.save(filename, self._basis, (self._store.images, self._store.extras))

    def generatePCA(self, images: Iterable[Image | StrPath] | StrPath) -> None:
        """Replace the basis with one learned from a folder, or from images given as arrays or file names."""
        if self._store.count:
            raise error("the learned keypoints are tied to the present basis; call clear() before generatePCA")
        if isinstance(images, str | PathLike):
            images = list_images(images)
        if not isinstance(images, Iterable) or getattr(images, "ndim", 3) < 3:
            raise error("images must be a folder, or a list of images or of file names")
        self._basis, self._origin = Basis.fit(patch_moments(images), self.getPoseCount()), {}

    def createDescriptorsFromImage(self, image: Image, keypoints: AnyKeyPoints) -> None:
        """Learn the keypoints of one more image. Their indices follow those already learned."""
        with lock_of(self):
            rows, references = study(self._basis, Pyramid.of(image, holes=True), keypoints, None)
            self._store = self._store.extended([rows], [references], partial(PoseIndex, self._basis), RELEARN)

    @overload
    def findDescriptor(self, image: Image, keypoints: cv2.KeyPoint) -> tuple[int, int, float]: ...
    @overload
    def findDescriptor(self, image: Image, keypoints: AnyKeyPoints) -> tuple[Matrix, Matrix, Matrix]: ...
    def findDescriptor(self, image: Any, keypoints: Any) -> tuple[Any, Any, Any]:
        """The nearest learned keypoint's index, its coarse pose's index and the distance; -1, -1, infinity if none.

        Three numbers for one cv2.KeyPoint, and three arrays for a sequence of them.
        """
        single = hasattr(keypoints, "pt")
        pyramid, store = Pyramid.of(image, holes=True), self._store
        rows = describe(self._basis, pyramid, frames_of([keypoints] if single else keypoints, pyramid, None))
        query = encode(self._basis, rows)
        found = store.index.search(query, Request(1)) if len(query) and store.count else Found.nothing(len(query), 1)
        indices, distances = found.indices[:, 0], found.distances[:, 0]
        poses = best_poses(store, query, indices)
        return (indices.item(), poses.item(), distances.item()) if single else (indices, poses, distances)

    def getDescriptorCount(self) -> int:
        """How many keypoints have been learned."""
        return self._store.count

    def getPoseCount(self) -> int:
        """How many coarse poses each keypoint is learned under."""
        return len(self._basis.poses)

    def getPose(self, poseIdx: int) -> np.ndarray:
        """The 2 x 2 warp from a learned keypoint's frame to the query keypoint's."""
        return self._basis.poses[as_int(poseIdx, "poseIdx", 0, self.getPoseCount() - 1)].copy()

    def getMeanPatch(self, descIdx: int, poseIdx: int) -> np.ndarray:
        """A learned keypoint's 16 x 16 mean patch under a pose, up to brightness and contrast."""
        store = self._store
        if not store.count:
            raise error("no keypoints are learned; call createDescriptorsFromImage first")
        image, row = store.locate(np.array(as_int(descIdx, "descIdx", 0, store.count - 1)))
        return self._basis.mean_patch(store.images[image][row], self.getPose(poseIdx))

    def clear(self) -> None:
        """Forget the learned keypoints and keep the basis."""
        with lock_of(self):
            self._store = Store()

    def empty(self) -> bool:
        """Whether no keypoint has been learned."""
        return not self._store.count

    @classmethod
    def _of(cls, basis: Basis, learned: archive.Learned = ((), ()), origin: dict[str, str] | None = None) -> Self:
        base = cls.__new__(cls)
        base._basis, base._origin = basis, origin or {}
        base._store = Store().extended(*learned, partial(PoseIndex, basis), 0)
        return base

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._basis, (self._store.images, self._store.extras), self._origin)

    def _settings(self) -> Settings:
        return {"poseCount": self.getPoseCount()}

    def _written(self) -> Settings:
        return {**self._settings(), "basis": _name_of(self._basis), **self._origin}

    def _configure(self, settings: dict[str, Any]) -> None:
        other = self._named_in(settings)
        if settings:
            raise error(f"{', '.join(settings)} is not a setting of a one-way base")
        if self._store.count and other._basis.checksum != self._basis.checksum:
            raise error("the learned keypoints are tied to the present basis, and these settings have another")
        self.__dict__ = self._of(other._basis, (self._store.images, self._store.extras), other._origin).__dict__

    def _bare(self) -> "OneWayDescriptorBase":
        return self._of(self._basis, origin=self._origin)

    def _named_in(self, settings: dict[str, Any]) -> "OneWayDescriptorBase":
        """The bare base that `_written` described, or this one if it is not named. Its keys leave `settings`."""
        origin = {key: settings.pop(key) for key in ("base", *_SOURCES) if key in settings}
        count = as_int(settings.pop("poseCount", self.getPoseCount()), "poseCount", 1, MAX_POSES)
        name = settings.pop("basis", None if origin else _name_of(self._basis))
        basis = next((known for known in (self._basis, archive.shipped_basis()) if _name_of(known) == name), None)
        if basis is None and origin:
            basis = (as_base(origin["base"]) if "base" in origin else OneWayDescriptorBase(count, **origin))._basis
        if basis is None or name not in (None, _name_of(basis)):
            raise error("these settings are for another one-way basis; give the object that base, or use save and load")
        return self._of(basis.with_poses(count), origin=origin or (self._origin if basis is self._basis else {}))


def _name_of(basis: Basis) -> str:
    return f"crc{basis.checksum:08x}"


def as_base(base: Any) -> OneWayDescriptorBase:
    if isinstance(base, OneWayDescriptorBase):
        return base
    if base is None:
        return OneWayDescriptorBase()
    if isinstance(base, str | PathLike):
        return OneWayDescriptorBase.load(base)
    raise error(f"base must be a OneWayDescriptorBase, the name of its file or None, not {type(base).__name__}")
