"""Finding a target that is only a few spots, such as five dots. Their patches all look alike; their layout does not."""

import math
from itertools import combinations, permutations

import numpy as np

from cvmatch.kernels.jit import kernel, routine
from cvmatch.patches.keypoints import RESPONSE, SIZE
from cvmatch.patches.sampler import longest_stretch

_STRONG = 0.3  # of the strongest keypoint's response
_FEW = 24  # strong keypoints, above which a target counts as textured
_SPOTS, _SEEN = 8, 100  # of the target and of a frame that are compared
_SIZE_ERROR = 1.5  # ratio
_MAX_TILT = 3.5
_TOLERANCE = 0.15  # of the distance between the first two spots; it takes up what an affine map misses
_GUESSES = 5


def choose_spots(table: np.ndarray) -> np.ndarray:
    """Rows of x, y and size, from keypoints strongest first. Three far apart lead. Empty if the target is textured."""
    strong = table[table[:, RESPONSE] >= _STRONG * table[:, RESPONSE].max(initial=0), : SIZE + 1].astype(np.float64)
    spots: list[np.ndarray] = []
    for spot in strong if len(strong) <= _FEW else ():
        if len(spots) < _SPOTS and all(math.dist(spot[:2], other[:2]) > spot[SIZE] + other[SIZE] for other in spots):
            spots.append(spot)
    if len(spots) < 4:
        return np.empty((0, 3))
    points = np.array(spots)
    widest = max(combinations(range(len(spots)), 3), key=lambda three: abs(np.linalg.det(_lifted(points[[*three]]))))
    # The first two set the tolerance, which must not depend on which of several equal spots is the strongest.
    widest = max(permutations(widest, 3), key=lambda three: math.dist(points[three[0], :2], points[three[1], :2]))
    return points[[*widest, *(i for i in range(len(spots)) if i not in widest)]]


def match_spots(spots: np.ndarray, table: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Ways in which the spots could lie on a frame's keypoints, best first, each as two arrays of points."""
    if not len(spots) or abs(np.linalg.det(_lifted(spots[:3]))) < 1:
        return []
    seen = table[:_SEEN, : SIZE + 1].astype(np.float64)
    scores, pairings = np.zeros(_GUESSES), np.full((_GUESSES, len(spots)), -1)
    _pair_spots(spots, np.linalg.inv(_lifted(spots[:3])), seen, scores, pairings, np.empty(len(spots), np.int64))
    ranked = pairings[np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]]
    return [(spots[pairing >= 0, :2], seen[pairing[pairing >= 0], :2]) for pairing in ranked]


def _lifted(spots: np.ndarray) -> np.ndarray:
    return np.c_[spots[:, :2], np.ones(len(spots))]


@kernel
def _pair_spots(
    spots: np.ndarray, inverse: np.ndarray, seen: np.ndarray, scores: np.ndarray, kept: np.ndarray, trial: np.ndarray
) -> None:
    """Lay the first three spots on every three keypoints that suit them, and keep the best trials."""
    for i in range(len(seen)):
        for j in range(len(seen)):
            if not _suits(spots, 1, seen, i, j):
                continue
            for k in range(len(seen)):
                if not _suits(spots, 2, seen, i, k):
                    continue
                trial[0], trial[1], trial[2] = i, j, k
                score, worst = _complete(spots, inverse, seen, trial), 0
                for n in range(len(scores)):
                    worst = n if scores[n] < scores[worst] else worst
                if score > scores[worst]:
                    scores[worst] = score
                    for n in range(len(trial)):
                        kept[worst, n] = trial[n]


@routine
def _alike(size: float, expected: float) -> bool:
    return size < _SIZE_ERROR * expected and expected < _SIZE_ERROR * size


@routine
def _apart(points: np.ndarray, i: int, j: int) -> float:
    return math.sqrt((points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2)


@routine
def _suits(spots: np.ndarray, spot: int, seen: np.ndarray, first: int, other: int) -> bool:
    scale = seen[first, SIZE] / spots[0, SIZE]
    if not _alike(seen[other, SIZE], scale * spots[spot, SIZE]):
        return False
    return 0.4 < _apart(seen, first, other) / (scale * _apart(spots, 0, spot)) < 2.5


@routine
def _complete(spots: np.ndarray, inverse: np.ndarray, seen: np.ndarray, trial: np.ndarray) -> float:
    """Pair the other spots under the affine map of the first three. Each scores up to 1; a hopeless trial, 0."""
    a = b = c = d = 0.0
    for n in range(3):
        x, y = seen[trial[n], 0], seen[trial[n], 1]
        a, b, c, d = a + inverse[0, n] * x, b + inverse[1, n] * x, c + inverse[0, n] * y, d + inverse[1, n] * y
    area = a * d - b * c
    if not longest_stretch(a, b, c, d) ** 2 < _MAX_TILT * area:
        return 0.0
    scale, score, misses = math.sqrt(area), 0.0, 0
    if not _alike(seen[trial[0], SIZE], scale * spots[0, SIZE]):
        return 0.0
    limit = (_TOLERANCE * scale * _apart(spots, 0, 1)) ** 2
    for n in range(3, len(spots)):
        dx, dy = spots[n, 0] - spots[0, 0], spots[n, 1] - spots[0, 1]
        x, y = seen[trial[0], 0] + a * dx + b * dy, seen[trial[0], 1] + c * dx + d * dy
        nearest, trial[n] = limit, -1
        for i in range(len(seen)):
            distance = (seen[i, 0] - x) ** 2 + (seen[i, 1] - y) ** 2
            if distance < nearest and _alike(seen[i, SIZE], scale * spots[n, SIZE]):
                nearest, trial[n] = distance, i
        score, misses = score + 1 - nearest / limit, misses + (trial[n] < 0)
        if misses > max(len(spots) - 5, 0):
            return 0.0
    return score
