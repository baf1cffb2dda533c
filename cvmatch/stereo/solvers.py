"""The methods: how each one gets from an energy to labels, and the memory that this takes."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from cvmatch.stereo import expansion, messages, sweeps
from cvmatch.stereo.doubts import doubtful, filled
from cvmatch.stereo.energy import BOTH, RIGHT, Energy, Progress, Step, favourites, reconcile, relative_value
from cvmatch.stereo.memory import Workspace
from cvmatch.stereo.planes import favour_planes

Method = Literal["graphcut", "fast", "trws", "bp"]
# With their iterations by default: after those, the energy still falls but the error hardly does.
METHODS: dict[Method, int] = {"graphcut": 1, "fast": 1, "trws": 32, "bp": 12}
PUBLISHED: dict[Method, Callable[[Energy, Progress], Iterator[Step]]] = {
    "graphcut": expansion.expand,
    "trws": messages.reweight,
    "bp": messages.propagate,
}
_BYTES_PER_PIXEL = 60  # of pictures, weights, labels and results


class History(NamedTuple):
    labels: np.ndarray  # of the lowest energy: message passing does not always improve
    energies: list[float]
    bounds: list[float]
    ends: list[float]  # by time.perf_counter


def bytes_needed(method: Method, width: int, height: int, levels: int, occlusions: bool) -> int:
    solver = expansion.BYTES_PER_PIXEL if method == "graphcut" else messages.bytes_per_pixel(levels, occlusions)
    working = max(sweeps.bytes_needed(width, height, levels), width * height * solver * (method != "fast"))
    return width * height * (_BYTES_PER_PIXEL + levels) + working


def solve(
    energy: Energy,
    method: Method,
    iterations: int,
    wanted: Sequence[int],
    progress: Progress,
    workspace: Workspace | None,
) -> tuple[np.ndarray, History]:
    """The labels to make the `wanted` views' maps from, and their history. All methods but "fast" change the energy,
    so that it favours the scene's planes."""
    if method == "fast":
        labels = sweeps.sweep(
            energy, iterations, BOTH if energy.occlusions else wanted, progress=progress, workspace=workspace
        )
        return labels, _judged(energy, labels) if RIGHT in wanted else History(labels, [], [], [])
    favour_planes(energy, sweeps.sweep(energy))
    steps = partial(PUBLISHED[method], energy)
    if method == "graphcut":
        guess = sweeps.sweep(energy)
        steps = partial(expansion.expand, energy, guess=filled(guess, doubtful(guess, energy.min_disparity)))
    history = minimise(steps, iterations, progress)
    return history.labels, history


def minimise(steps: Callable[[Progress], Iterator[Step]], iterations: int, progress: Progress) -> History:
    energies: list[float] = []
    bounds, ends = [], []
    for step in islice(steps(lambda done: progress((len(energies) + done) / iterations)), iterations):
        if not energies or step.value < min(energies):
            labels = step.labels
        energies.append(step.value)
        ends.append(time.perf_counter())
        if step.bound is not None:
            bounds.append(step.bound)
    progress(1.0)
    return History(labels, energies, bounds, ends)


def _judged(energy: Energy, labels: np.ndarray) -> History:
    """Views that were solved apart have an energy only once they are made to keep visibility."""
    end = time.perf_counter()
    if energy.occlusions:
        labels = filled(labels, doubtful(labels, energy.min_disparity))
        reconcile(labels, energy.min_disparity)
    return History(labels, [favourites(energy)[1] + relative_value(energy, labels)], [], [end])
