"""From two pictures to an energy, by one rule for all scenes.

The rule reads two costs off the pair: the mean of each pixel's lowest, which noise and sampling set, and the mean of
all, which is what a wrong match costs. Rewards and smoothness both scale with the gap between them.
"""

from functools import partial

import numpy as np

from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.threads import parallel_ranges
from cvmatch.stereo.costs import UNSEEN, fill_costs
from cvmatch.stereo.energy import ACROSS, DOWN, Energy
from cvmatch.stereo.memory import Workspace
from cvmatch.stereo.pair import MARGIN, Pair

MAX_SMOOTHNESS = 4.0  # keeps the flow through a row within 32 bits
_REWARDED = 0.72  # of the gap: a match that costs more earns nothing
_SMOOTHNESS = 0.225  # of the gap: the weight of a step between neighbours of one colour
_EDGE_CONTRAST, _EDGE_FLOOR = 20.0, 0.15  # the weight falls with contrast as a Gaussian, to this part of itself
_SAMPLED_ROWS = 24


def build_energy(
    pair: Pair,
    min_disparity: int,
    levels: int,
    occlusions: bool = True,
    block_size: int = 7,
    smoothness: float = 1.0,
    workspace: Workspace | None = None,
) -> Energy:
    costs = (workspace or Workspace()).volume("rewards", pair.colours.shape[2], levels, pair.width)
    fill_costs(pair, min_disparity, block_size, costs)
    lowest, typical = _cost_scale(costs[:: -(-len(costs) // _SAMPLED_ROWS)])
    gap = max(typical - lowest, 2.0)
    fading = _EDGE_FLOOR + (1 - _EDGE_FLOOR) * np.exp(-((np.arange(256) / _EDGE_CONTRAST) ** 2))
    weight_by_contrast = np.rint(smoothness * _SMOOTHNESS * gap * fading + 0.25).astype(np.uint16)
    energy = Energy(costs, np.zeros((len(costs), 2, 2, pair.width), np.uint16), min_disparity, occlusions)
    worthless = np.uint8(round(lowest + _REWARDED * gap))
    parallel_ranges(partial(_fill, pair.colours, worthless, weight_by_contrast, energy), len(costs), 16)
    return energy


def _cost_scale(costs: np.ndarray) -> tuple[float, float]:
    """Over the columns that have the most labels to choose from: near the border, the right one may be missing."""
    seen = costs[0] != UNSEEN
    choices = seen.sum(axis=0)
    columns = choices == choices.max()
    totals = costs.sum(axis=0, dtype=np.uint16)
    return float(costs.min(axis=1)[:, columns].mean()), float(totals[seen & columns].mean()) / len(costs)


@kernel
def _fill(
    colours: np.ndarray, worthless: np.uint8, weight_by_contrast: np.ndarray, energy: Energy, top: int, bottom: int
) -> None:
    """Turn costs into rewards, and weigh the edges."""
    colours, weight_by_contrast, energy = borrowed((colours, weight_by_contrast, energy))
    height, levels, width = energy.rewards.shape
    contrasts = np.empty(width, np.uint8)
    for y in range(top, bottom):
        for label in range(levels):
            row = energy.rewards[y, label]
            for x in range(width):
                row[x] = np.uint8(worthless - min(row[x], worthless))
        for view in range(2):
            for edge in range(ACROSS, DOWN + (y + 1 < height)):
                contrasts[:] = 0
                for channel in range(3):
                    own, other = (
                        colours[view, channel, y, MARGIN:],
                        colours[view, channel, y + edge, MARGIN + 1 - edge :],
                    )
                    for x in range(width):
                        contrasts[x] = max(contrasts[x], np.uint8(max(own[x], other[x]) - min(own[x], other[x])))
                weights = energy.weights[y, view, edge]
                for x in range(width - (edge == ACROSS)):
                    weights[x] = weight_by_contrast[contrasts[x]]
