"""Listing the pairs that geometry allows, so that guided matching measures no others."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from cvmatch.core.checks import as_array, as_finite
from cvmatch.core.errors import error
from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import LANES, bitmask, fma, load, lowest_bit
from cvmatch.matching.search import Pairs
from cvmatch.matching.selection import NO_MASK

_BATCH = 1 << 16  # pairs listed at a time
_STEP = 2 * LANES


def nearby_pairs(
    shape: tuple[int, int],
    mask: np.ndarray | None,
    query_points: Any,
    train_points: Any,
    radius: Any,
    fundamental: Any,
    line_range: Any,
    scale_range: Any,
    train_scales: Any,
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
    coordinates = np.full((3, shape[1] + _STEP), np.nan, np.float32)  # x, y and scale
    coordinates[:2, : shape[1]] = points.take(order, axis=0).T
    if line_range is not None and fundamental is None:
        raise error("lineRange lies along the epipolar line, so it needs fundamental")
    if train_scales is not None and scale_range is None:
        raise error("trainScales needs scaleRange too")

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
        # A pair passes the gates if low <= p x + q y <= high, and its scale is from least to most.
        gates = np.zeros((6, 0 if line_range is None and scale_range is None else shape[0]), np.float32)
        if line_range is not None:
            gates[:4] = _along_lines(line_range, regions[:2], centres)
        if scale_range is None:
            coordinates[2] = 0
        else:
            gates[4:] = _as_ranges(scale_range, "scaleRange", shape[0]).T
            coordinates[2, : shape[1]] = _as_scales(train_scales, train_points, shape[1])[order]
    return _batches(regions, gates, coordinates, order, NO_MASK if mask is None else mask)


def _along_lines(ranges: Any, normals: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each line's direction, which is rightwards or, for a steep one, downwards; and the range along that."""
    directions = np.stack([normals[1], -normals[0]])
    directions *= np.sign(np.where(np.abs(directions[0]) >= np.abs(directions[1]), *directions))
    ranges = as_array(ranges, "lineRange")
    if ranges.shape == (len(centres), 2, 2):
        ends = np.einsum("nij,jn->in", ranges, directions)
        return np.vstack([directions, np.minimum(*ends), np.maximum(*ends)])
    offsets = _as_ranges(ranges, "lineRange", len(centres), f", or {len(centres)} x 2 x 2 end points")
    return np.vstack([directions, offsets.T + (directions * centres.T).sum(axis=0)])


def _as_ranges(value: Any, name: str, count: int, other_forms: str = "") -> np.ndarray:
    ranges = as_array(value, name)
    if ranges.shape not in ((2,), (count, 2)):
        raise error(f"{name} must be (low, high), or {count} such pairs{other_forms}, not of shape {ranges.shape}")
    if (ranges[..., 0] > ranges[..., 1]).any():
        raise error(f"{name} must be (low, high), with low no greater than high")
    return ranges.reshape(-1, 2)


def _as_scales(scales: Any, points: Any, count: int) -> np.ndarray:
    if scales is None and not _are_keypoints(points):
        raise error("scaleRange needs trainScales, or keypoints as trainPoints, whose sizes it then takes")
    scales = as_array([point.size for point in points] if scales is None else scales, "trainScales")
    if scales.shape != (count,):
        raise error(f"trainScales must be {count} numbers, one a train descriptor, not of shape {scales.shape}")
    return scales


def _are_keypoints(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(point, cv2.KeyPoint) for point in value)


def _as_points(value: Any, name: str, count: int) -> np.ndarray:
    if _are_keypoints(value):
        value = cv2.KeyPoint.convert(value)
    points = as_array(value, name)
    if points.shape not in ((count, 2), (count, 1, 2)):
        raise error(f"{name} must be {count} keypoints or an array of {count} x 2, not of shape {points.shape}")
    with np.errstate(over="ignore"):
        points = points.reshape(count, 2).astype(np.float32)
    points[np.isinf(points)] = np.nan  # which sorts last and is near nothing
    return points


def _batches(
    regions: np.ndarray, gates: np.ndarray, coordinates: np.ndarray, order: np.ndarray, mask: np.ndarray
) -> Iterator[Pairs]:
    query, notes = 0, np.empty((len(order) // _STEP + 1, 2), np.int64)
    while query < regions.shape[1]:
        queries, trains = np.empty((2, _BATCH + len(order)), np.int64)
        query, count = _list_pairs(regions, gates, query, coordinates, order, mask, notes, queries, trains)
        yield queries[:count], trains[:count]


@kernel
def _list_pairs(
    regions: np.ndarray,
    gates: np.ndarray,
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
            if gates.shape[1]:
                bits &= _passing(gates, query, coordinates, start)
            while bits:
                train = order[start + lowest_bit(bits)]
                queries[count], trains[count] = query, train
                count += 1 if len(mask) == 0 or mask[query, train] else 0
                bits &= bits - 1
        query += 1
    return query, count


@helper
def _passing(gates: np.ndarray, query: int, coordinates: np.ndarray, start: int) -> int:
    x, y = load(coordinates, start, _STEP), load(coordinates, coordinates.shape[1] + start, _STEP)
    along, scales = (
        fma(x, gates[0, query], y * gates[1, query]),
        load(coordinates, 2 * coordinates.shape[1] + start, _STEP),
    )
    within = (along >= gates[2, query]) & (along <= gates[3, query])
    return bitmask(within & (scales >= gates[4, query]) & (scales <= gates[5, query]))
