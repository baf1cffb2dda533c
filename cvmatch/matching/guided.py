"""Listing the pairs that geometry allows, so that guided matching measures no others."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from cvmatch.core.checks import as_array, as_finite
from cvmatch.core.errors import error
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import LANES, bitmask, fma, load, lowest_bit
from cvmatch.matching.search import Pairs
from cvmatch.matching.selection import NO_MASK

_BATCH = 1 << 16  # pairs listed at a time
_STEP = 2 * LANES


def nearby_pairs(
    shape: tuple[int, int], mask: np.ndarray | None, query_points: Any, train_points: Any, radius: Any, fundamental: Any
) -> Iterator[Pairs]:
    """Batches of the allowed pairs whose train point lies within `radius` of the query's point or epipolar line."""
    if query_points is None or train_points is None or radius is None:
        raise error("guided matching needs all of queryPoints, trainPoints and radius")
    centres, points = (
        _as_points(query_points, "queryPoints", shape[0]),
        _as_points(train_points, "trainPoints", shape[1]),
    )
    radii = as_array(radius, "radius")
    if radii.shape not in ((), shape[:1]) or not (radii >= 0).all():
        raise error(f"radius must be a number of at least 0, or {shape[0]} such numbers, one a query")
    order = np.argsort(points[:, 1])
    coordinates = np.full((2, shape[1] + _STEP), np.nan, np.float32)
    coordinates[:, : shape[1]] = points.take(order, axis=0).T

    # Disc or band, a region is (a x + b y + c)^2 + (d y + e)^2 <= r^2, and lies within r of its centre's y if d is 1.
    regions = np.zeros((6, shape[0]), np.float32)
    with np.errstate(all="ignore"):
        regions[5] = radii
        if fundamental is None:
            regions[0], regions[2], regions[3], regions[4] = 1, -centres[:, 0], 1, -centres[:, 1]
        else:
            matrix = as_finite(fundamental, "fundamental", (3, 3))
            lines = matrix[:, :2] @ centres.T + matrix[:, 2:]
            regions[:3] = lines / np.hypot(lines[0], lines[1])
    return _batches(regions, coordinates, order, NO_MASK if mask is None else mask)


def _as_points(value: Any, name: str, count: int) -> np.ndarray:
    if isinstance(value, list | tuple) and value and all(isinstance(point, cv2.KeyPoint) for point in value):
        value = cv2.KeyPoint.convert(value)
    points = as_array(value, name)
    if points.shape not in ((count, 2), (count, 1, 2)):
        raise error(f"{name} must be {count} keypoints or an array of {count} x 2, not of shape {points.shape}")
    with np.errstate(over="ignore"):
        points = points.reshape(count, 2).astype(np.float32)
    points[np.isinf(points)] = np.nan  # which sorts last and is near nothing
    return points


def _batches(regions: np.ndarray, coordinates: np.ndarray, order: np.ndarray, mask: np.ndarray) -> Iterator[Pairs]:
    query, notes = 0, np.empty((len(order) // _STEP + 1, 2), np.int64)
    while query < regions.shape[1]:
        queries, trains = np.empty((2, _BATCH + len(order)), np.int64)
        query, count = _list_pairs(regions, query, coordinates, order, mask, notes, queries, trains)
        yield queries[:count], trains[:count]


@kernel
def _list_pairs(
    regions: np.ndarray,
    query: int,
    coordinates: np.ndarray,
    order: np.ndarray,
    mask: np.ndarray,
    notes: np.ndarray,
    queries: np.ndarray,
    trains: np.ndarray,
) -> tuple[int, int]:
    """List pairs from `query` on until a batch is full. Return the next query and the number of pairs."""
    count, total = 0, len(order)
    while query < regions.shape[1] and count < _BATCH:
        a, b, c = regions[0, query], regions[1, query], regions[2, query]
        d, e, radius = regions[3, query], regions[4, query], regions[5, query]
        reach, start, span = radius * np.float32(1.001), 0, total
        while span > _STEP // 2:  # a binary search for the top of the region
            span -= span // 2
            probe = min(start + span, total)
            start = probe if d * coordinates[1, probe] + e < -reach else start
        hits = 0  # noted without a branch, which would be mispredicted as often as it was taken
        while start < total and d * coordinates[1, start] + e <= reach:
            x, y = load(coordinates, start, _STEP), load(coordinates, coordinates.shape[1] + start, _STEP)
            across, down = fma(x, a, fma(y, b, c)), fma(y, d, e)
            bits = bitmask(fma(across, across, down * down) <= radius * radius)
            notes[hits, 0], notes[hits, 1] = start, bits
            hits += bits != 0
            start += _STEP
        for hit in range(hits):
            start, bits = notes[hit, 0], notes[hit, 1]
            while bits:
                train = order[start + lowest_bit(bits)]
                queries[count], trains[count] = query, train
                count += 1 if len(mask) == 0 or mask[query, train] else 0
                bits &= bits - 1
        query += 1
    return query, count
