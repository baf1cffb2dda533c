"""Which of many lost targets a frame may show, from a database of their learned features."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from cvmatch.retrieval.database import ImageDatabase
from cvmatch.tracking.planar.frames import Frame
from cvmatch.tracking.planar.pursuit import Pursuit
from cvmatch.tracking.planar.search import searched_parts

_MOST = 6  # targets that one part of a frame can bring up at a time
_LEAST_SCORE, _LEAST_SHARE = 8, 0.1  # of supported matches: a number, and a share of the best target's


class Catalogue:
    """Of the trackers that are updated together. It is kept outside them, so that copies and files do not carry it."""

    def __init__(self) -> None:
        self._database = ImageDatabase()
        self._ids: WeakKeyDictionary[Pursuit, int] = WeakKeyDictionary()

    @classmethod
    def of(cls, pursuits: Sequence[Pursuit]) -> "Catalogue":
        """The one that knows any of them, once it has learned the others."""
        catalogue = next((_catalogues[pursuit] for pursuit in pursuits if pursuit in _catalogues), None) or cls()
        for pursuit in pursuits:
            if pursuit not in catalogue._ids:
                described = pursuit.target.described
                features = (described.keypoints[:, :, 2], described.descriptors) if described else (None, None)
                catalogue._ids[pursuit], _catalogues[pursuit] = catalogue._database.add(*features), catalogue
        if len(catalogue._ids) < len(catalogue._database):
            for number in set(catalogue._database.getIds()).difference(catalogue._ids.values()):
                catalogue._database.remove(number)
        return catalogue

    def likely(
        self, wanted: Sequence[Pursuit], frame: Frame, turn: int | None, taken: Sequence[np.ndarray]
    ) -> list[Pursuit]:
        """Those of `wanted` that have matches outside the `taken` places, best first."""
        by_id = {self._ids[pursuit]: pursuit for pursuit in wanted}
        others, scores = set(self._database.getIds()).difference(by_id), dict[int, float]()
        for part in searched_parts(frame, turn):
            free, seen = part.outside(taken), part.learned
            answers = self._database.query(seen.keypoints[free, :, 2], seen.descriptors[free], _MOST, others)
            for number, score, *_ in answers:
                if score >= max(_LEAST_SCORE, _LEAST_SHARE * answers[0].score):
                    scores[number] = max(score, scores.get(number, 0))
        return [by_id[number] for number in sorted(scores, key=lambda number: -scores[number])]


_catalogues: "WeakKeyDictionary[Pursuit, Catalogue]" = WeakKeyDictionary()
