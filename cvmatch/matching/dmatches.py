"""Arrays of neighbours as cv2.DMatch objects."""

from itertools import pairwise

import cv2
import numpy as np

from cvmatch.core.types import Matches
from cvmatch.kernels.objects import Fields
from cvmatch.matching.store import Store

FIELDS = Fields(cv2.DMatch, "iiif", "queryIdx", "trainIdx", "imgIdx", "distance")


def as_dmatches(store: Store, queries: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> Matches:
    """From three flat arrays of one length, with indices that count through the store."""
    words = FIELDS.empty(len(queries))
    words[2], words[1] = store.locate(indices) if len(store.images) > 1 else (0, indices)
    words[0], words.view(np.float32)[3] = queries, distances
    return FIELDS.build(words)


def by_query(matches: Matches, queries: np.ndarray, count: int, compact: bool) -> tuple[Matches, ...]:
    """Split matches that are sorted by query into one tuple for each of `count` queries, or for each that has any."""
    lengths = np.bincount(queries, minlength=count)
    if len(matches) == count * (longest := int(lengths.max())) > 0:
        return tuple(zip(*[iter(matches)] * longest, strict=True))
    ends = np.cumsum(lengths[lengths > 0] if compact else lengths).tolist()
    return tuple([matches[start:stop] for start, stop in pairwise([0, *ends])])
