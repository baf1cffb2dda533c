"""From two pictures to an energy, by one rule for all scenes.

The rule reads two costs off the pair: the mean of each pixel's lowest, which noise and sampling set, and the mean of
all, which is what a wrong match costs. Rewards and smoothness both scale with the gap between them.
"""

import cv2
import numpy as np

from cvmatch.kernels.jit import kernel
from cvmatch.stereo.costs import UNSEEN, contrast, matching_costs
from cvmatch.stereo.energy import ACROSS, DOWN, Energy

MAX_SMOOTHNESS = 4.0  # keeps the flow through a row within 32 bits
_REWARDED = 0.85  # of the gap: a match that costs more earns nothing
_SMOOTHNESS = 0.25  # of the gap: the weight of a step between neighbours of one colour
_EDGE_CONTRAST, _EDGE_FLOOR = 10.0, 1 / 3  # the weight falls with contrast as a Gaussian, to this part of itself
_SAMPLED_ROWS = 96


def build_energy(
    views: np.ndarray, min_disparity: int, levels: int, occlusions: bool, block_size: int, smoothness: float
) -> Energy:
    costs = matching_costs(views, min_disparity, levels, block_size)
    lowest, typical = _cost_scale(costs[:: -(-len(costs) // _SAMPLED_ROWS)])
    gap, steps = max(typical - lowest, 2.0), np.arange(256)

    reward_by_cost = np.rint(lowest + _REWARDED * gap - steps).clip(0, UNSEEN).astype(np.uint8)
    reward_by_cost[UNSEEN] = 0
    for row in costs:
        cv2.LUT(row, reward_by_cost, dst=row)

    fading = _EDGE_FLOOR + (1 - _EDGE_FLOOR) * np.exp(-((steps / _EDGE_CONTRAST) ** 2))
    weights = np.zeros((len(costs), 2, 2, costs.shape[2]), np.uint16)
    _weigh_edges(views, np.ceil(smoothness * _SMOOTHNESS * gap * fading).astype(np.uint16), weights)
    return Energy(costs, weights, min_disparity, occlusions)


def _cost_scale(costs: np.ndarray) -> tuple[float, float]:
    """Over the columns that have the most labels to choose from: near the border, the right one may be missing."""
    seen = costs[0] != UNSEEN
    choices = seen.sum(axis=0)
    columns = choices == choices.max()
    return float(costs.min(axis=1)[:, columns].mean()), float(costs.mean(axis=0)[seen & columns].mean())


@kernel
def _weigh_edges(views: np.ndarray, weight_by_contrast: np.ndarray, weights: np.ndarray) -> None:
    _, height, width, _ = views.shape
    for view in range(2):
        for y in range(height):
            for x in range(width):
                if x + 1 < width:
                    weights[y, view, ACROSS, x] = weight_by_contrast[contrast(views, view, y, x, y, x + 1)]
                if y + 1 < height:
                    weights[y, view, DOWN, x] = weight_by_contrast[contrast(views, view, y, x, y + 1, x)]
