"""Belief propagation in bytes, fast enough for video: along every row of a view, then along every column.

A register holds one label of as many rows, or columns, as it has bytes. So no step looks across its lanes, and one
routine serves both directions, on tiles that are transposed in between. Beliefs are updated in place: on the way back
the forward messages are worked out again, which is quicker than fetching them.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from cvmatch.kernels import octets, simd
from cvmatch.kernels.borrow import borrowed
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.octets import BYTES
from cvmatch.kernels.threads import parallel_map
from cvmatch.stereo.energy import ACROSS, BOTH, DOWN, MAX_STEPS, Energy, Progress
from cvmatch.stereo.memory import Workspace

_LARGEST_MESSAGE = 120  # with more, the beliefs that matter would not fit in a byte
_OWN_AND_HALF, _HALF, _ALL = range(3)  # what a chain leaves: half of its messages, with or without what it read; or all


class _Chains(NamedTuple):
    """The rows, or the columns, of a view."""

    weights: np.ndarray  # uint8, step x chain: of the edge to the next pixel, with the chains padded to whole registers
    max_steps: int
    first_stride: int  # in the beliefs, from one register of chains to the next
    tile_stride: int  # and from one tile of a chain to the next


class _Scale(NamedTuple):
    """A label's cost is `(top - reward) >> shift`."""

    top: np.uint8
    shift: np.uint8


def bytes_needed(width: int, height: int, levels: int) -> int:
    return _padded(width) * _padded(height) * levels


def sweep(
    energy: Energy,
    passes: int = 1,
    views: Sequence[int] = BOTH,
    max_steps: int = MAX_STEPS,
    progress: Progress = lambda done: None,
    workspace: Workspace | None = None,
) -> np.ndarray:
    """Labels for these views, each solved on its own. The other view's are zero."""
    height, levels, width = energy.rewards.shape
    bands, strips, tile = _padded(height) // BYTES, _padded(width) // BYTES, BYTES * levels * BYTES
    beliefs = (workspace or Workspace()).volume("beliefs", bands, strips, BYTES, levels, BYTES)
    labels = np.zeros((height, 2, width), np.int16)
    # A pixel hears only its row and its column, which smooths less than the whole grid would. So costs are halved.
    shrinking = max(math.ceil(math.log2(max(int(energy.weights.max()), 1) * max_steps / _LARGEST_MESSAGE)), 0)
    scale = _Scale(np.uint8(_highest(energy.rewards)), np.uint8(1 + shrinking))
    for done, view in enumerate(views):
        across, down = (
            cv2.convertScaleAbs(energy.weights[:, view, edge], alpha=0.5**shrinking) for edge in (ACROSS, DOWN)
        )
        rows = _Chains(_widened(cv2.transpose(across)), max_steps, strips * tile, tile)
        columns = _Chains(_widened(down), max_steps, tile, strips * tile)
        for number in range(passes):
            parallel_map(partial(_along_rows, energy, view, scale, rows, beliefs, number == 0), range(bands))
            parallel_map(partial(_along_columns, view, columns, beliefs, number == passes - 1, labels), range(strips))
            progress((done * passes + number + 1) / (len(views) * passes))
    return labels


def _highest(rewards: np.ndarray) -> int:
    """Nearly: a reward above that of some sampled rows is only worth as much."""
    return int(rewards[:: -(-len(rewards) // 32)].max())


def _padded(length: int) -> int:
    return -(-length // BYTES) * BYTES


def _widened(weights: np.ndarray) -> np.ndarray:
    return cv2.copyMakeBorder(weights, 0, 0, 0, -weights.shape[1] % BYTES, cv2.BORDER_CONSTANT)


@kernel
def _scratch(beliefs: np.ndarray) -> np.ndarray:
    """Room for three messages, on cache lines."""
    size = 3 * beliefs.shape[3] * BYTES
    room = np.empty(size + BYTES, np.uint8)
    start = BYTES - int(room.ctypes.data % BYTES)
    return room[start : start + size].reshape(3, -1)


@kernel
def _along_rows(
    energy: Energy, view: int, scale: _Scale, rows: _Chains, beliefs: np.ndarray, first: bool, band: int
) -> None:
    """From the columns' messages, if there are any yet, to costs with the rows' messages."""
    energy, rows, beliefs = borrowed((energy, rows, beliefs))
    scratch = _scratch(beliefs)
    _add_costs(energy, view, scale, beliefs[band], band * BYTES, first)
    _transpose(beliefs[band])
    _pass_messages(rows, band, _OWN_AND_HALF if first else _HALF, beliefs, scratch)
    _transpose(beliefs[band])
    if not first:
        _add_costs(energy, view, scale, beliefs[band], band * BYTES, False)


@kernel
def _along_columns(
    view: int, columns: _Chains, beliefs: np.ndarray, last: bool, labels: np.ndarray, strip: int
) -> None:
    """From costs with the rows' messages to the columns' messages, or at last to labels."""
    columns, beliefs, labels = borrowed((columns, beliefs, labels))
    (height, _, width), levels = labels.shape, beliefs.shape[3]
    scratch = _scratch(beliefs)
    _pass_messages(columns, strip, _ALL if last else _HALF, beliefs, scratch)
    chosen = np.empty(BYTES, np.int16)
    for y in range(height * last):
        at = _place(columns, strip, levels * BYTES, y)
        lowest, best = simd.splat(np.uint8(255), BYTES), simd.splat(np.int16(0), BYTES)
        for label in range(levels):
            belief = simd.load(beliefs, at + label * BYTES, BYTES)
            lowest, best = simd.minimum(lowest, belief), simd.select(belief < lowest, label, best)
        simd.store(chosen, 0, best)
        row = labels[y, view, strip * BYTES :]
        for x in range(min(BYTES, width - strip * BYTES)):
            row[x] = chosen[x]


@routine
def _transpose(tiles: np.ndarray) -> None:
    strips, _, levels, _ = tiles.shape
    for strip in range(strips):
        for label in range(levels):
            octets.transpose_tile(tiles, (strip * BYTES * levels + label) * BYTES, levels * BYTES)


@routine
def _add_costs(energy: Energy, view: int, scale: _Scale, tiles: np.ndarray, top: int, replacing: bool) -> None:
    height, levels, width = energy.rewards.shape
    for row in range(min(BYTES, height - top)):
        for label in range(levels):
            start, offset = ((top + row) * levels + label) * width, view * (energy.min_disparity + label)
            for strip in range(len(tiles)):
                reward = octets.load_part(energy.rewards, start, width, strip * BYTES + offset)
                cost = octets.subtract(scale.top, reward) >> scale.shift
                at = ((strip * BYTES + row) * levels + label) * BYTES
                simd.store(tiles, at, cost if replacing else octets.add(cost, simd.load(tiles, at, BYTES)))


@helper
def _place(chains: _Chains, group: int, size: int, step: int) -> int:
    return group * chains.first_stride + step // BYTES * chains.tile_stride + step % BYTES * size


@routine
def _pass_messages(chains: _Chains, group: int, leaving: int, beliefs: np.ndarray, scratch: np.ndarray) -> None:
    """Both ways along a register of chains, which gives their exact min-marginals."""
    (length, pitch), size = chains.weights.shape, scratch.shape[1]
    forward, backward, offers = scratch[0], scratch[1], scratch[2]
    for step in range(1, length):
        weight = simd.load(chains.weights, (step - 1) * pitch + group * BYTES, BYTES)
        _send(beliefs, _place(chains, group, size, step - 1), weight, chains.max_steps, forward)
        at = _place(chains, group, size, step)
        for k in range(0, size, BYTES):
            simd.store(beliefs, at + k, octets.add(simd.load(beliefs, at + k, BYTES), simd.load(forward, k, BYTES)))
    backward[:] = 0
    for step in range(length - 1, -1, -1):
        at, previous = _place(chains, group, size, step), max(step - 1, 0)
        weight = simd.load(chains.weights, previous * pitch + group * BYTES, BYTES) * min(step, 1)
        _send(beliefs, _place(chains, group, size, previous), weight, chains.max_steps, forward)
        for k in range(0, size, BYTES):
            before, after = simd.load(forward, k, BYTES), simd.load(backward, k, BYTES)
            own, heard = octets.subtract(simd.load(beliefs, at + k, BYTES), before), octets.add(before, after)
            simd.store(offers, k, octets.add(own, after))
            heard = heard if leaving == _ALL else heard >> 1
            simd.store(beliefs, at + k, heard if leaving == _HALF else octets.add(own, heard))
        _send(offers, 0, weight, chains.max_steps, backward)


@helper
def _send(offers: np.ndarray, at: int, weight: simd.Vec, max_steps: int, messages: np.ndarray) -> None:
    """The lower envelope of cones, in a pass up the labels and one down (Felzenszwalb and Huttenlocher, 2006)."""
    lowest = running = simd.splat(np.uint8(255), BYTES)
    for k in range(0, len(messages), BYTES):
        offer = simd.load(offers, at + k, BYTES)
        lowest, running = simd.minimum(lowest, offer), simd.minimum(offer, octets.add(running, weight))
        simd.store(messages, k, running)
    jump = weight * max_steps
    for k in range(len(messages) - BYTES, -1, -BYTES):
        running = simd.minimum(simd.load(messages, k, BYTES), octets.add(running, weight))
        simd.store(messages, k, simd.minimum(running - lowest, jump))
