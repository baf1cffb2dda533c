"""How an exported model does on pairs that it was not trained on, and the thresholds that follow."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch

from cvmatch.descriptors.deepcd.search import fuse
from cvmatch.evaluation.metrics import error_at_recall
from cvmatch.kernels.threads import parallel_map
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.runtime import run_model
from cvmatch.training.batches import standardise
from cvmatch.training.pairs import PairSet

Scores = dict[str, float]
_KEPT = 0.95


def validate(model: ModelFile, data: PairSet) -> dict[str, Scores]:
    """Scores for each way of comparing the model's rows."""
    return score_pairs(data, lambda first, second: _distances(run_model(model, first), run_model(model, second)))


def score_pairs(data: PairSet, compare: Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]) -> dict[str, Scores]:
    """`compare` gives named tables of distances between standardised patches. A pair's rivals are in its group."""

    def measure(group: slice) -> dict[str, np.ndarray]:
        rivals = (abs(data.places[group, None] - data.places[group]) >= 1).any(axis=2)
        if rivals.sum(axis=1).min() < 2:
            return {}
        first, second = (
            standardise(torch.from_numpy(data.patches[side])).flatten(0, 1).numpy() for side in data.pairs[group].T
        )
        stranger = np.where(rivals, np.random.default_rng(0).random(rivals.shape), -1).argmax(axis=1)
        measured = {}
        for name, table in compare(first, second).items():
            nearest = np.partition(np.where(rivals, table, np.inf), 1, axis=1)[:, :2]
            measured[name] = np.column_stack([table.diagonal(), table[np.arange(len(table)), stranger], nearest])
        return measured

    columns = defaultdict(list)
    for measured in parallel_map(measure, data.groups()):
        for name, table in measured.items():
            columns[name].append(table)
    return {name: _summarise(*np.concatenate(tables).T) for name, tables in columns.items()}


def _distances(first: list[np.ndarray], second: list[np.ndarray]) -> dict[str, np.ndarray]:
    squares = np.maximum(2 - 2 * first[0] @ second[0].T, 0)
    if len(first) == 1:
        return {"rows": np.sqrt(squares)}
    compact, complementary = (
        (a.shape[1] - np.copysign(1, a) @ np.copysign(1, b).T) / 2 for a, b in zip(first[1:], second[1:], strict=True)
    )
    return {
        "binary": compact + complementary,
        "compact": compact,
        "real": fuse(squares, complementary),
        "leading alone": np.sqrt(squares),
        "complementary alone": complementary,
    }


def _summarise(partner: np.ndarray, stranger: np.ndarray, nearest: np.ndarray, next_nearest: np.ndarray) -> Scores:
    same = np.repeat([True, False], len(partner))
    right = partner < nearest
    scores = {
        "nearest_is_right_percent": 100 * right.mean(),
        "error_at_95_recall_percent": 100 * error_at_recall(np.concatenate([partner, stranger]), same),
        # What a keypoint would meet if its partner had not been detected.
        "ratio": np.quantile((nearest + 1e-9) / (next_nearest + 1e-9), 1 - _KEPT),
        "max_distance": np.quantile(partner[right] if right.any() else partner, _KEPT),
    }
    return {name: round(float(value), 2) for name, value in scores.items()}
