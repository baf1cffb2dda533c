"""The store under the one-way matcher: a basis, and the keypoints learned with it."""

import zipfile
from collections.abc import Iterable
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np

from cvmatch.core.algorithm import Algorithm, Setting
from cvmatch.core.checks import as_int
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path
from cvmatch.core.locks import lock_of
from cvmatch.io.images import list_images
from cvmatch.matching.search import Found, Request
from cvmatch.matching.store import Store
from cvmatch.oneway import archive, legacy
from cvmatch.oneway.basis import Basis
from cvmatch.oneway.learning import RELEARN, best_poses, describe, patch_moments, study
from cvmatch.oneway.search import MAX_POSES, PoseIndex, encode
from cvmatch.patches.keypoints import as_keypoints
from cvmatch.patches.view import View

POSE_COUNT = 64


class OneWayDescriptorBase(Algorithm):
    """With no arguments, the shipped basis and no keypoints. The arguments are those of OpenCV 2.4's Params.

    The principal components come from `pcaFilename`, a pca.yml of OpenCV 2.4, or else from the images of the folder
    `trainPath`: all of them, or those that its text file `trainImagesList` names.
    """

    def __init__(
        self,
        poseCount: int = POSE_COUNT,
        *,
        pcaFilename: StrPath | None = None,
        trainPath: StrPath | None = None,
        trainImagesList: StrPath | None = None,
        **retired: Any,
    ) -> None:
        for name in retired:
            if name in ("patchSize", "minScale", "maxScale", "stepScale"):
                raise error(f"{name} no longer applies, since a patch follows its keypoint's size; leave it out")
            raise error(f"{name} is not a parameter; they are poseCount, pcaFilename, trainPath and trainImagesList")
        pose_count = as_int(poseCount, "poseCount", 1, MAX_POSES)
        for name, path in ("pcaFilename", pcaFilename), ("trainPath", trainPath), ("trainImagesList", trainImagesList):
            as_path("" if path is None else path, name)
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
        return cls._of(*archive.load(path))

    def save(self, filename: StrPath) -> None:
        """Write the basis and the learned keypoints."""
        archive.save(filename, self._basis, (self._store.images, self._store.extras))

    def generatePCA(self, images: Iterable[Any] | StrPath) -> None:
        """Replace the basis with one learned from a folder, or from images given as arrays or file names."""
        if self._store.count:
            raise error("the learned keypoints are tied to the present basis; call clear() before generatePCA")
        if isinstance(images, str | PathLike):
            images = list_images(images)
        if not isinstance(images, Iterable) or getattr(images, "ndim", 3) < 3:
            raise error("images must be a folder, or a list of images or of file names")
        self._basis = Basis.fit(patch_moments(images), self.getPoseCount())

    def createDescriptorsFromImage(self, image: Any, keypoints: Any) -> None:
        """Learn the keypoints of one more image. Their indices follow those already learned."""
        with lock_of(self):
            rows, references = study(self._basis, View(image), keypoints, None)
            self._store = self._store.extended([rows], [references], partial(PoseIndex, self._basis), RELEARN)

    def findDescriptor(self, image: Any, keypoints: Any) -> tuple[Any, Any, Any]:
        """The nearest learned keypoint's index, its coarse pose's index and the distance; -1, -1, infinity if none.

        Three numbers for one cv2.KeyPoint, and three arrays for a sequence of them.
        """
        single = hasattr(keypoints, "pt")
        view, store = View(image), self._store
        rows = describe(self._basis, view, view.frames(as_keypoints([keypoints] if single else keypoints), None))
        query = encode(self._basis, rows)
        found = store.index.search(query, Request(1)) if len(query) and store.count else Found.nothing(len(query), 1)
        indices, distances = found.indices[:, 0], found.distances[:, 0]
        poses = best_poses(store, query, indices)
        return (indices.item(), poses.item(), distances.item()) if single else (indices, poses, distances)

    def getDescriptorCount(self) -> int:
        return self._store.count

    def getPoseCount(self) -> int:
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
        return not self._store.count

    @classmethod
    def _of(cls, basis: Basis, learned: archive.Learned | Store = ((), ())) -> Self:
        base = cls.__new__(cls)
        base._basis = basis
        base._store = (
            learned if isinstance(learned, Store) else Store().extended(*learned, partial(PoseIndex, basis), 0)
        )
        return base

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._basis, (self._store.images, self._store.extras))

    def _settings(self) -> dict[str, Setting]:
        return {"poseCount": self.getPoseCount()}

    def _configure(self, settings: dict[str, Any]) -> None:
        basis = self._basis.with_poses(type(self)(**settings).getPoseCount())
        self.__dict__ = self._of(basis, (self._store.images, self._store.extras)).__dict__


def as_base(base: Any) -> OneWayDescriptorBase:
    if isinstance(base, OneWayDescriptorBase):
        return base
    if base is None:
        return OneWayDescriptorBase()
    if isinstance(base, str | PathLike):
        return OneWayDescriptorBase.load(base)
    raise error(f"base must be a OneWayDescriptorBase, the name of its file or None, not {type(base).__name__}")
