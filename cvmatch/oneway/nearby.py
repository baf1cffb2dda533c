"""Finding the query keypoints near a place."""

import numpy as np

from cvmatch.kernels.jit import kernel


class Nearby:
    """N x 2 points, sorted by x so that a search scans one strip of the image."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._order = np.argsort(points[:, 0], kind="stable")
        self._x, self._y = points[self._order].T.copy()

    def mark(self, centres: np.ndarray, radii: np.ndarray, marks: np.ndarray) -> None:
        """Set the marks of the points inside any of the circles."""
        _mark(self._x, self._y, self._order, *self._strips(centres, radii), radii, marks)

    def pair_up(self, centres: np.ndarray, reach: float) -> np.ndarray:
        """A different point within `reach` for each centre, or -1. Close pairs choose first."""
        chosen, free = np.full(len(centres), -1), np.ones(len(self.points), bool)
        for radius in (reach / 8, reach / 3, reach):
            _choose(self._x, self._y, self._order, *self._strips(centres, radius), radius, free, chosen)
        return chosen

    def _strips(self, centres: np.ndarray, radii: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The centres, and where the scan of each starts."""
        return centres.copy(), self._x.searchsorted(centres[:, 0] - radii)


@kernel
def _mark(
    x: np.ndarray,
    y: np.ndarray,
    order: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    radii: np.ndarray,
    marks: np.ndarray,
) -> None:
    for n in range(len(centres)):
        i = starts[n]
        while i < len(x) and x[i] <= centres[n, 0] + radii[n]:
            marks[order[i]] |= (x[i] - centres[n, 0]) ** 2 + (y[i] - centres[n, 1]) ** 2 <= radii[n] ** 2
            i += 1


@kernel
def _choose(
    x: np.ndarray,
    y: np.ndarray,
    order: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    radius: float,
    free: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for n in range(len(centres)):
        if chosen[n] >= 0:
            continue
        i, least = starts[n], radius**2
        while i < len(x) and x[i] <= centres[n, 0] + radius:
            distance = (x[i] - centres[n, 0]) ** 2 + (y[i] - centres[n, 1]) ** 2
            if distance < least and free[order[i]]:
                least, chosen[n] = distance, order[i]
            i += 1
        if chosen[n] >= 0:
            free[chosen[n]] = False
