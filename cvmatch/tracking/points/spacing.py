"""Which tracks stay and which corners join them, so that the budget is spread over the frame."""

import math

import numpy as np

from cvmatch.kernels.jit import kernel

_SPACING = 0.33  # the default least distance, as a share of that between the points of an even grid
_SPARSE = 1.3  # in the same unit: corners this far from all others are taken first ...
_CHOICE = 3  # ... if they are among the strongest, of this many times the budget
_CROWDED = 0.4  # of the least distance: of two tracks that have come this close, the younger ends
_AREA_PER_CORNER = 40  # pixels, in a dense texture
_AHEAD = 3  # frames for which a corner should stay in view, or be taken last
_FEWEST_FOR_A_FIT = 20


class Spacing:
    def __init__(self, shape: tuple[int, int], budget: int, least: float | None) -> None:
        self.height, self.width = shape
        even = math.sqrt(self.height * self.width / budget)
        self.least = _SPACING * even if least is None else least
        self.sparse = max(_SPARSE * even, self.least)
        # Enough to fill the budget even if every point that is taken rules out a whole disc of others.
        self.most_corners = budget * math.ceil(_CHOICE + math.pi * self.least**2 / _AREA_PER_CORNER)

    def choose(self, points: np.ndarray, corners: np.ndarray, budget: int) -> tuple[np.ndarray, np.ndarray]:
        """Which of the tracks' `points` stay, and the indices of the `corners` to add. Earlier ones come first."""
        return _choose(points, corners, budget, self.width, self.height, self.least, self.sparse, _CHOICE * budget)

    def strongest(self, points: np.ndarray, corners: np.ndarray, count: int) -> np.ndarray:
        """The indices of about `count` of the first corners that no point is on."""
        least = _CROWDED * self.least
        return _choose(points, corners, len(points) + count, self.width, self.height, least, self.sparse, 0)[1]

    def lasting_first(self, corners: np.ndarray, points: np.ndarray, velocities: np.ndarray) -> np.ndarray:
        """The corners, with those last that the tracks' overall motion is about to carry out of view."""
        if len(points) < _FEWEST_FOR_A_FIT:
            return corners
        terms = np.column_stack([points, np.ones(len(points))])
        motion = _AHEAD * np.linalg.solve(terms.T @ terms + 1e-3 * np.eye(3), terms.T @ velocities)
        x, y = (np.eye(2) + motion[:2]).T @ corners[:, :2].T + motion[2:].T
        leaving = (x < 0) | (y < 0) | (x > self.width) | (y > self.height)
        return corners.take(np.argsort(leaving, kind="stable"), axis=0)


@kernel
def _choose(
    points: np.ndarray,
    corners: np.ndarray,
    budget: int,
    width: int,
    height: int,
    least: float,
    sparse: float,
    spread: int,
) -> tuple[np.ndarray, np.ndarray]:
    columns, rows = int(width / sparse) + 3, int(height / sparse) + 3
    # The points that are taken, in a linked list for each cell of a grid.
    latest, earlier, taken = np.empty(rows * columns, np.int64), np.empty(budget, np.int64), np.empty((budget, 2))
    for cell in range(len(latest)):
        latest[cell] = -1
    stays, joining, count, joined = np.zeros(len(points), np.bool_), np.empty(budget, np.int64), 0, 0
    for turn, distance in enumerate((_CROWDED * least, sparse, least)):
        for n in range(len(corners) if turn else len(points)):
            if count == budget or (turn == 1 and n >= spread):
                break
            x, y = (np.float64(corners[n, 0]), np.float64(corners[n, 1])) if turn else (points[n, 0], points[n, 1])
            row, column = min(max(int(y / sparse), 0), rows - 3), min(max(int(x / sparse), 0), columns - 3)
            cell, other = (row + 1) * columns + column + 1, -1
            for offset in (0, -1, 1, -columns, columns, -columns - 1, -columns + 1, columns - 1, columns + 1):
                other = latest[cell + offset]
                while other >= 0 and (taken[other, 0] - x) ** 2 + (taken[other, 1] - y) ** 2 >= distance**2:
                    other = earlier[other]
                if other >= 0:
                    break
            if other < 0:
                taken[count, 0], taken[count, 1], earlier[count], latest[cell] = x, y, latest[cell], count
                count += 1
                if turn:
                    joining[joined], joined = n, joined + 1
                else:
                    stays[n] = True
    return stays, joining[:joined]
