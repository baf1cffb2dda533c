"""ImageDatabase: "have I been here?" and "which of my pictures is this?"."""

import json
import os
import threading
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from typing_extensions import Self

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.checks import as_choice, as_int, as_utf8
from cvmatch.core.errors import error
from cvmatch.core.locks import lock_of
from cvmatch.core.settings import Settings
from cvmatch.core.types import Descriptors, Matrix, Points
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.arguments import plain_rows
from cvmatch.matching.exact import BIT_NORMS, VALUE_NORMS
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import Detection
from cvmatch.retrieval.arguments import Kind, as_ids, as_keyframe, as_rows, model_of, norm_for
from cvmatch.retrieval.codes import Coder
from cvmatch.retrieval.tree import CodeTree
from cvmatch.retrieval.verification import Comparison, Keyframe

_NO_POINTS = np.empty((0, 2), np.float32)
# Candidates are compared beyond those asked for, since votes only hint at the order, and the less so among many images.
_FEWEST_RIVALS, _MOST_RIVALS, _IMAGES_PER_RIVAL = 3, 15, 8
_RIVAL_VOTES = 0.35  # of the last candidate that was asked for
_changing = threading.Lock()  # held by a fork too, so that no child gets a half-changed index
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release)


class ImageMatch(NamedTuple):
    """A stored image that resembles a query.

    Attributes:
        id: What `add` returned for it.
        score: How many matches at different places their neighbours agree with. A fraction tells apart equal counts.
        verified: Whether at least 20 of them, spread over a quarter of either image's keypoints, fit one camera motion.
        pairs: N x 2 indices of matched keypoints: the query's, then the stored image's.
        homography: 3 x 3, from the stored image to the query, if one explains the matches, as for a flat picture.
    """

    id: int
    score: float
    verified: bool
    pairs: Matrix
    homography: Matrix | None


class ImageDatabase(Algorithm):
    """Finds the stored images that show what a query image shows, and verifies them geometrically.

    It needs no vocabulary and no training, takes any descriptors, and can be searched while another thread adds to it.

    Args:
        features: The feature object that will make the descriptors, or its `getModelId()`, for `checkFeatures`.
        normType: How descriptors compare. By default, as `features` says; or else floats by NORM_L2 and bytes as bits.

    Example:
        places = cvmatch.ImageDatabase.create(features)
        keyframe = places.add(keypoints, descriptors)
        best = places.query(keypoints, descriptors, k=1, exclude=recent)
    """

    def __init__(self, features: Feature2D | cv2.Feature2D | str | None = None, normType: int | None = None) -> None:
        self._model = features if features is None or isinstance(features, str) else model_of(features)
        if normType is None and isinstance(features, cv2.Feature2D):
            normType = features.defaultNorm()
        self._norm = None if normType is None else as_choice(normType, "normType", VALUE_NORMS | BIT_NORMS)
        self._images: dict[int, Keyframe] = {}
        self._stored = np.zeros(0, bool)  # for each id
        self._next_id, self._tree = 0, CodeTree()
        self._kind: Kind | None = None  # of the descriptors, from the first image that has any

    def add(self, keypoints: Points | Detection | None, descriptors: Descriptors, name: str = "") -> int:
        """Store a copy of an image's features, and return its id. Ids count from 0 and are never given again.

        Args:
            keypoints: N cv2.KeyPoint, or N x 2 points. N may be 0.
            descriptors: N x D, of the same width and type for every image.
            name: Any text to keep with it, such as its file's name.
        """
        image = as_keyframe(keypoints, descriptors, as_utf8(name, "name"))
        image = image._replace(descriptors=image.descriptors.copy())
        with lock_of(self), _changing:
            kind = self._kind or (Kind.of(image.descriptors, self._norm) if len(image.points) else None)
            codes = kind.codes(image) if kind else None
            self._kind, number, self._next_id = kind, self._next_id, self._next_id + 1
            if number >= len(self._stored):
                self._stored = np.concatenate([self._stored, np.zeros(number + 64, bool)])
            if codes is not None:
                self._tree.insert(codes, number, self._stored)
            self._images[number], self._stored[number] = image, True
        return number

    def remove(self, id: int) -> None:
        """Forget an image. The others keep their ids."""
        with lock_of(self), _changing:
            self._image(id)
            self._stored[id] = False
            del self._images[id]

    def query(
        self, keypoints: Points | Detection | None, descriptors: Descriptors, k: int = 5, exclude: Iterable[int] = ()
    ) -> tuple[ImageMatch, ...]:
        """Up to k stored images that resemble this one, best first. Act only on those that are `verified`.

        Args:
            keypoints, descriptors: As for `add`.
            k: The most answers. Each takes the time of matching two images.
            exclude: Ids to leave out, such as the latest keyframes'. Those that are not stored are ignored.
        """
        query, k = as_keyframe(keypoints, descriptors), as_int(k, "k", 1)
        rivals = min(max(len(self) // _IMAGES_PER_RIVAL, _FEWEST_RIVALS), _MOST_RIVALS)
        candidates = self._candidates(query, k, rivals, as_ids(exclude))
        if not candidates or self._kind is None:
            return ()
        norm, most = self._kind.norm, candidates[0][1]
        comparisons = parallel_map(lambda candidate: Comparison(query, candidate[2], norm), candidates)
        # Every candidate has at most the first one's votes, so the fraction stays below 1.
        scores = [one.support + votes / (most + 1) for one, (_, votes, _) in zip(comparisons, candidates, strict=True)]

        def answer(place: int) -> ImageMatch:
            pairs, homography, verified = comparisons[place].fit()
            return ImageMatch(candidates[place][0], scores[place], verified, pairs, homography)

        return tuple(parallel_map(answer, sorted(range(len(scores)), key=lambda place: -scores[place])[:k]))

    def shortlist(self, descriptors: Descriptors, k: int = 5, exclude: Iterable[int] = ()) -> tuple[int, ...]:
        """The ids of up to k likely images, best first, without matching or verifying them."""
        rows = as_rows(descriptors)
        query = Keyframe(np.empty((len(rows), 0)), rows)
        return tuple(number for number, _, _ in self._candidates(query, as_int(k, "k", 1), 0, as_ids(exclude)))

    def checkFeatures(self, features: Feature2D | cv2.Feature2D) -> None:
        """Raise `cvmatch.error` unless this feature object has the model that the database was created with."""
        if self._model is None:
            raise error("the database does not know which model made its descriptors; give create the feature object")
        if (model := model_of(features)) != self._model:
            raise error(f"the database holds descriptors of {self._model}, which cannot be compared with {model}'s")

    def getModelId(self) -> str | None:
        """The model that the database was created with, if any."""
        return self._model

    def getIds(self) -> tuple[int, ...]:
        """The ids of the stored images, ascending."""
        return tuple(self._images)

    def getName(self, id: int) -> str:
        """What `add` was given as the image's name."""
        return self._image(id).name

    def getPoints(self, id: int) -> Matrix:
        """The N x 2 positions of an image's keypoints."""
        return self._image(id).points.copy()

    def getDescriptors(self, id: int) -> Matrix:
        """An image's N x D descriptors. Of DeepCD's records, that is their leading part."""
        return self._image(id).descriptors.copy()

    def clear(self) -> None:
        """Forget every image. Their ids are not given again."""
        with lock_of(self), _changing:
            self._stored, self._images, self._tree = np.zeros_like(self._stored), {}, CodeTree()

    def empty(self) -> bool:
        """Whether no image is stored."""
        return not self._images

    def __len__(self) -> int:
        return len(self._images)

    def __bool__(self) -> bool:
        return True  # even when empty, as OpenCV's objects are

    def _image(self, number: int) -> Keyframe:
        if (image := self._images.get(as_int(number, "id"))) is None:
            raise error(f"no stored image has the id {number}")
        return image

    def _candidates(
        self, query: Keyframe, k: int, rivals: int, excluded: np.ndarray
    ) -> list[tuple[int, int, Keyframe]]:
        """The id, votes and features of the k images with the most votes, and of rivals that come close."""
        if self._kind is None or (codes := self._kind.codes(query)) is None:
            return []
        with lock_of(self):
            allowed = self._stored.copy()
            allowed[excluded[(excluded >= 0) & (excluded < len(allowed))]] = False
            votes = self._tree.votes(codes, allowed)
            voted = np.flatnonzero(votes)
            if len(voted) > k + rivals:
                voted = voted[votes[voted] >= np.partition(votes[voted], -k - rivals)[-k - rivals]]
            best = voted[np.argsort(-votes[voted], kind="stable")[: k + rivals]]
            best = best[votes[best] >= _RIVAL_VOTES * votes[best[:k]].min(initial=np.iinfo(np.int64).max)]
            return [(number, int(votes[number]), self._images[number]) for number in best.tolist()]

    def _settings(self) -> Settings:
        return {"features": self._model, "normType": self._norm}

    def _configure(self, settings: dict[str, Any]) -> None:
        other = type(self)(**settings)
        if self._kind is not None and other._settings() != self._settings():
            raise error("the database holds descriptors of other settings than these")
        self._model, self._norm = other._model, other._norm

    def _contents(self) -> dict[str, np.ndarray]:
        with lock_of(self):
            images, kind, contents = dict(self._images), self._kind, self._tree.arrays()
            contents["next_id"] = np.array(self._next_id)
        if kind is not None:
            filled = [image.descriptors for image in images.values() if len(image.points)]
            contents |= {"descriptors": np.concatenate([kind.sample, *filled]), "hyperplanes": kind.coder.hyperplanes}
        return contents | {
            "ids": np.array(list(images), np.int64),
            "names": np.array(json.dumps([image.name for image in images.values()])),
            "starts": np.cumsum([0, *(len(image.points) for image in images.values())], dtype=np.int64),
            "points": np.concatenate([_NO_POINTS, *(image.points for image in images.values())]),
        }

    @classmethod
    def _restore(cls, settings: dict[str, Any], contents: Mapping[str, np.ndarray]) -> Self:
        database = cls(**settings)
        if not contents:
            return database
        count, ids, starts = as_int(int(contents["next_id"]), "next_id"), contents["ids"], contents["starts"].tolist()
        points, rows = contents["points"], plain_rows(contents.get("descriptors", np.empty((0, 1))), "descriptors")
        whole = starts[:1] == [0] and starts == sorted(starts) and points.shape == (starts[-1], 2) == (len(rows), 2)
        if not (whole and points.dtype == np.float32 and ((ids >= 0) & (ids < count)).all()):
            raise error("its images do not add up to its keypoints")
        spans = zip(ids.tolist(), pairwise(starts), json.loads(str(contents["names"])), strict=True)
        database._images = {number: Keyframe(points[a:b], rows[a:b], name) for number, (a, b), name in spans}
        database._next_id, database._stored = count, np.zeros(count, bool)
        database._stored[[number for number, image in database._images.items() if len(image.points)]] = True
        database._tree = CodeTree.from_arrays(contents, count)
        if "descriptors" in contents:
            database._kind = Kind(rows[:0].copy(), norm_for(rows, database._norm), Coder(contents["hyperplanes"]))
        return database

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._settings(), self._contents())  # the tree holds addresses
