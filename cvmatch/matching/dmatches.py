"""Arrays of neighbours as cv2.DMatch objects."""

from itertools import pairwise

import cv2
import numpy as np

from cvmatch.core.types import Matches
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.objects import Fields
from cvmatch.matching.store import Store

FIELDS = Fields(cv2.DMatch, "iiif", "queryIdx", "trainIdx", "imgIdx", "distance")


def as_dmatches(store: Store, queries: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> Matches:
    """From three flat arrays of one length, with indices that count through the store."""
    words = FIELDS.empty(len(queries))
    words[2], words[1] = store.locate(indices) if len(store.images) > 1 else (0, indices)
    words[0], words.view(np.float32)[3] = queries, distances
    return FIELDS.build(words)


def whole_rows(indices: np.ndarray, distances: np.ndarray) -> Matches:
    """Row by row, from the queries x k results in one image, when no neighbour is missing."""
    _as_words(indices, distances, words := FIELDS.empty(indices.size))
    return FIELDS.build(words)


@kernel
def _as_words(indices: np.ndarray, distances: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(indices)):
        for rank in range(indices.shape[1]):
            n = row * indices.shape[1] + rank
            words[0, n], words[1, n], words[2, n] = row, indices[row, rank], 0
            words[3, n] = np.float32(distances[row, rank]).view(np.int32)


def in_groups(matches: Matches, length: int) -> tuple[Matches, ...]:
    return tuple(zip(*[iter(matches)] * length, strict=True))


def by_query(matches: Matches, queries: np.ndarray, count: int, compact: bool) -> tuple[Matches, ...]:
    """Split matches that are sorted by query into one tuple for each of `count` queries, or for each that has any."""
    lengths = np.bincount(queries, minlength=count)
    if len(matches) == count * (longest := int(lengths.max())) > 0:
        return in_groups(matches, longest)
    ends = np.cumsum(lengths[lengths > 0] if compact else lengths).tolist()
    return tuple([matches[start:stop] for start, stop in pairwise([0, *ends])])
