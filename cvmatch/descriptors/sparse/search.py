"""The network's judgement of sparse codes as an index, on the CPU. device.py has its twin."""

import cv2
import numpy as np

from cvmatch.descriptors.sparse.model import SparseModel
from cvmatch.descriptors.sparse.runtime import Judge, judge_of
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.exact import exact_index
from cvmatch.matching.search import Index

_BATCH = 256  # rows or pairs that a thread takes at a time; their hidden layers stay in its cache


def prepare(model: SparseModel, codes: np.ndarray) -> np.ndarray:
    """Each code's projection, followed by what else the network needs of it."""
    batches = [codes[start : start + _BATCH] for start in range(0, len(codes), _BATCH)]
    return np.concatenate(parallel_map(judge_of(model).prepare, batches))


def judged_indexes(model: SparseModel, prepared: np.ndarray, projections: np.ndarray) -> tuple[Index, Index]:
    """One that measures listed pairs by the network, and one that searches the projections."""
    return _JudgedIndex(judge_of(model), prepared), exact_index(projections, cv2.NORM_L2)


class _JudgedIndex(Index):
    def __init__(self, judge: Judge, prepared: np.ndarray) -> None:
        self.count, self._judge, self._prepared = len(prepared), judge, prepared

    def pair_distances(self, query: np.ndarray, queries: np.ndarray, trains: np.ndarray) -> np.ndarray:
        distances = np.empty(len(queries), np.float32)

        def fill(start: int) -> None:
            batch = slice(start, start + _BATCH)
            distances[batch] = self._judge(query, self._prepared, queries[batch], trains[batch])

        parallel_map(fill, range(0, len(queries), _BATCH))
        return distances
