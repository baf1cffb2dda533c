"""Picking each query's nearest rows out of distances that arrive a tile, or a list of pairs, at a time.

A neighbour is one int64 key: the bits of its non-negative float32 distance above its index. Keys order by distance
and then by index, so ties break as in OpenCV whatever the order of arrival. A query keeps its k best in a max-heap.
"""

import struct

import numpy as np

from cvmatch.kernels.jit import helper, kernel
from cvmatch.kernels.simd import (
    LANES,
    bitmask,
    convert,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    total,
)

STRIDE = 64  # a tile's rows are padded to a multiple of this
NO_MASK = np.empty((0, 0), np.uint8)
FARTHEST = float(np.finfo(np.float32).max)
_INFINITY = np.float32(np.inf)
_INFINITY_BITS = 0x7F800000
_NOBODY = 0xFFFFFFFF
NOBODY_NEAR = (_INFINITY_BITS - 1) << 32 | _NOBODY  # the key that fills an empty heap with no limit
_MINIMA = 2 * LANES
_BISECTIONS = 13  # of a float32's bits, which leaves it within a few per cent


def padded(count: int, multiple: int = STRIDE) -> int:
    return -(-count // multiple) * multiple


def empty_heaps(count: int, k: int, limit: float) -> np.ndarray:
    """Heaps that take any neighbour at a finite distance of up to `limit`."""
    heaps = np.empty((count, k), np.int64)
    heaps.fill(struct.unpack("I", struct.pack("f", min(abs(limit), FARTHEST)))[0] << 32 | _NOBODY)
    return heaps


@helper
def distance_of(key: int) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@helper
def key_of(distance: np.float32, index: int) -> int:
    return int(np.float32(distance if distance > 0 else 0).view(np.int32)) << 32 | index


@helper
def offer(heaps: np.ndarray, row: int, distance: np.float32, index: int) -> bool:
    """Put a neighbour in the place of the farthest, if it is nearer."""
    key, size = key_of(distance, index), heaps.shape[1]
    taken = distance < _INFINITY and key < heaps[row, 0]
    if taken:
        parent, child = 0, 1
        while child < size:
            child += heaps[row, min(child + 1, size - 1)] > heaps[row, child]
            if heaps[row, child] <= key:
                break
            heaps[row, parent] = heaps[row, child]
            parent, child = child, 2 * child + 1
        heaps[row, parent] = key
    return bool(taken)


@kernel
def unpack(keys: np.ndarray, backward: bool, indices: np.ndarray, distances: np.ndarray) -> None:
    for row in range(len(keys)):
        for rank in range(keys.shape[1]):
            key = keys[row, -1 - rank if backward else rank]
            found = key & _NOBODY != _NOBODY
            indices[row, rank] = key & _NOBODY if found else -1
            distances[row, rank] = distance_of(key) if found else _INFINITY


def drain(heaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices and distances, nearest first, with -1 and infinity where there is no neighbour. Spoils the heaps."""
    indices, distances = np.empty(heaps.shape, np.int64), np.empty(heaps.shape, np.float32)
    backward = heaps.shape[1] <= 2  # such a heap is already in falling order
    if not backward:
        heaps.sort(axis=1)
    unpack(heaps, backward, indices, distances)
    return indices, distances


@helper
def forbid(tile: np.ndarray, row: int, width: int, mask: np.ndarray, query: int, first: int) -> None:
    """Make infinite what the mask, if there is one, rules out of a tile's row, and the padding after `width`."""
    origin = row * tile.shape[1]
    if len(mask):
        whole = width - width % LANES
        for column in range(0, whole, LANES):
            allowed = convert(load(mask, query * mask.shape[1] + first + column, LANES), np.int32) > 0
            store(tile, origin + column, select(allowed, load(tile, origin + column, LANES), _INFINITY))
        for column in range(whole, width):
            if not mask[query, first + column]:
                tile[row, column] = _INFINITY
    for column in range(width, width + -width % STRIDE):
        tile[row, column] = _INFINITY


@helper
def first_ceiling(tile: np.ndarray, row: int, width: int, heaps: np.ndarray, query: int) -> np.float32:
    """For a heap with room left, a value that k entries of the tile's row reach: few others need be looked at."""
    origin, k = row * tile.shape[1], heaps.shape[1]
    if heaps[query, 0] & _NOBODY != _NOBODY or k >= width:
        return _INFINITY
    minima = splat(_INFINITY, _MINIMA)
    for column in range(0, width, _MINIMA):
        minima = minimum(load(tile, origin + column, _MINIMA), minima)
    bits = maximum(reinterpret(minima, np.int32), 0)  # they order as the floats do, and are quicker to reduce
    if k <= _MINIMA // 4:
        for _ in range(k - 1):
            bits = select(bits > least(bits), bits, _INFINITY_BITS)
        return distance_of(least(bits) << 32)
    low, high = least(bits) << 32, _INFINITY_BITS << 32
    for _ in range(_BISECTIONS):
        middle, counts = low + (high - low) // 2, splat(np.int32(0), _MINIMA)
        for column in range(0, width, _MINIMA):
            counts = select(load(tile, origin + column, _MINIMA) <= distance_of(middle), counts + 1, counts)
        low, high = (middle, high) if total(counts) < k else (low, middle)
    return distance_of(high)


@helper
def columns_within(tile: np.ndarray, row: int, width: int, ceiling: np.float32, columns: np.ndarray) -> int:
    """List the columns of a tile's row that hold at most `ceiling`, and count them."""
    count = 0
    for column in range(0, width, STRIDE):
        bits = bitmask(load(tile, row * tile.shape[1] + column, STRIDE) <= ceiling)
        while bits:
            columns[count] = column + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


@helper
def collect_row(
    tile: np.ndarray,
    row: int,
    width: int,
    query: int,
    first: int,
    mask: np.ndarray,
    heaps: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Take in the distances from one query to the train rows `first` to `first + width`. `columns` is scratch."""
    forbid(tile, row, width, mask, query, first)
    ceiling = min(first_ceiling(tile, row, width, heaps, query), distance_of(heaps[query, 0]))
    for found in range(columns_within(tile, row, width, max(ceiling, np.float32(0)), columns)):
        offer(heaps, query, tile[row, columns[found]], first + columns[found])


@kernel
def collect_tile(
    tile: np.ndarray, width: int, start: int, first: int, mask: np.ndarray, heaps: np.ndarray, columns: np.ndarray
) -> None:
    """`collect_row` for the queries from `start` on."""
    for row in range(len(tile)):
        collect_row(tile, row, width, start + row, first, mask, heaps, columns)


@kernel
def claim_columns(tile: np.ndarray, start: int, first: int, distances: np.ndarray, owners: np.ndarray) -> None:
    """Keep each train row's nearest query, over tiles that `collect_tile` has seen and that come in query order."""
    for row in range(len(tile)):
        for column in range(0, tile.shape[1], LANES):
            new, old = load(tile, row * tile.shape[1] + column, LANES), load(distances, first + column, LANES)
            store(distances, first + column, minimum(new, old))
            store(owners, first + column, select(new < old, start + row, load(owners, first + column, LANES)))


@kernel
def collect_pairs(
    queries: np.ndarray, trains: np.ndarray, distances: np.ndarray, heaps: np.ndarray, owners: np.ndarray
) -> None:
    """Take in listed pairs. `owners` are heaps of one: each train row's nearest query."""
    for pair in range(len(distances)):
        offer(heaps, queries[pair], distances[pair], trains[pair])
        if distances[pair] < _INFINITY:
            owners[trains[pair], 0] = min(owners[trains[pair], 0], key_of(distances[pair], queries[pair]))
