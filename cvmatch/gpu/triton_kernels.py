"""Triton kernels for the steps of a search that take torch longer to launch than the GPU to run.

Each stands in for torch code in gpu/search.py or gpu/norms.py, which every other device runs.
"""
# Triton compiles annotations too, and takes none but its own.
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

MAX_K = 32
_GROUPS = tl.constexpr(512)  # a query's scores fall into this many, by their column's remainder
_SLOTS = tl.constexpr(MAX_K)
_INFINITY = tl.constexpr(float("inf"))
_FARTHEST = tl.constexpr(3.4028234663852886e38)
_HALF_MAX = tl.constexpr(65504.0)
_NOBODY = tl.constexpr(0x7F800000 << 32)
_ROWS, _COLUMNS = tl.constexpr(16), tl.constexpr(128)  # of the block that a program encodes at a time
_SIZES = "count", "width"  # Triton would compile again, mid-video, for a size of 1 or a multiple of 16


def select(estimate: Any, count: int, k: int, mask: Tensor | None, limit: float) -> tuple[Tensor, Tensor]:
    """Indices and distances, from the Estimate of a tile of `count` train rows."""
    scores, formula = estimate.scores, estimate.formula
    shape = len(scores), k
    indices, distances = scores.new_empty(shape, dtype=torch.int64), scores.new_empty(shape)
    with torch.cuda.device_of(scores):
        _select[shape[:1]](
            *(scores, scores.shape[1], count, k, limit, indices, distances),
            *(mask, *((0, 0) if mask is None else mask.stride())),
            *(estimate.growth, estimate.margin, estimate.share, estimate.squares),
            *(formula.gain, formula.offset, formula.divisor),
            *_operands(formula.rows),
            *_operands(formula.bits),
            *(formula.absolute, formula.roots),
            enable_fp_fusion=False,  # the CPU rounds each product before it adds it
        )
    return indices, distances


def _operands(pair: tuple[Tensor, Tensor] | None) -> tuple[Any, ...]:
    """Query and train rows, the pitch of each, and their width."""
    return (None, None, 0, 0, 0) if pair is None else (*pair, pair[0].stride(0), pair[1].stride(0), pair[1].shape[1])


def find_peak(rows: Tensor, shift: Tensor) -> Tensor:
    """The largest finite magnitude in `shift + rows / 2`."""
    peak = shift.new_zeros(())
    with torch.cuda.device_of(rows):
        _find_peak[(-(-len(rows) // _ROWS.value),)](rows, len(rows), rows.stride(0), shift, peak, rows.shape[1])
    return peak


def encode(
    rows: Tensor, shift: Tensor, peak: Tensor, top: float, least: float, codes: Tensor, is_query: bool
) -> Tensor:
    """Fill the float16 codes of SquaredTable, and return their squared lengths."""
    squares = shift.new_empty(len(rows))
    with torch.cuda.device_of(rows):
        _encode[(-(-len(rows) // _ROWS.value),)](
            *(rows, len(rows), rows.stride(0), shift, peak, top, least, codes, squares),
            *(rows.shape[1], codes.shape[1], is_query),
        )
    return squares


@triton.jit
def _allowed(scores, columns, pitch, count, mask, mask_step):
    """Scores, with infinity for a pair that cannot match."""
    values = tl.load(scores + columns, columns < pitch, _INFINITY)
    allowed = (columns < count) & (values < _INFINITY)
    if mask is not None:
        allowed &= tl.load(mask + columns.to(tl.int64) * mask_step, columns < count, 0) != 0
    return tl.where(allowed, values, _INFINITY)


@triton.jit
def _ordered_sum(query, train, width, ABSOLUTE: tl.constexpr):
    sums = tl.zeros((16,), tl.float32)
    for first in range(0, width, 128):
        for chunk in tl.static_range(8):  # unrolled, so that the loads wait together
            columns = first + 16 * chunk + tl.arange(0, 16)
            gaps = tl.load(query + columns, columns < width, 0).to(tl.float32)
            gaps -= tl.load(train + columns, columns < width, 0).to(tl.float32)
            sums += tl.where(gaps < 0, -gaps, gaps) if ABSOLUTE else gaps * gaps
    return tl.sum(tl.sum(tl.sum(tl.sum(tl.reshape(sums, (2, 2, 2, 2)), 0), 0), 0), 0)


@triton.jit
def _differing_bits(query, train, BYTES: tl.constexpr):
    differing = tl.load(query + tl.arange(0, BYTES)).to(tl.int32) ^ tl.load(train + tl.arange(0, BYTES)).to(tl.int32)
    return tl.sum(tl.sum(differing[:, None] >> tl.arange(0, 8) & 1, 1), 0)


@triton.jit(do_not_specialize=[*_SIZES, "k", "mask", "mask_pitch", "mask_step", "query", "query_pitch", "train_pitch"])
def _select(
    scores, pitch, count, k, limit, indices, distances,
    mask, mask_pitch, mask_step,
    growth, margin, share, squares,
    gain, offset, divisor,
    query, train, query_pitch, train_pitch, width,
    query_bits, train_bits, query_bit_pitch, train_bit_pitch, BYTES: tl.constexpr,
    ABSOLUTE: tl.constexpr, ROOTS: tl.constexpr,
):  # fmt: skip
    """One program a query: the minimum of each group, a ceiling from the kth least, and then the scores under it."""
    row, groups, slots = tl.program_id(0).to(tl.int64), tl.arange(0, _GROUPS), tl.arange(0, _SLOTS)
    scores += row * pitch
    if mask is not None:
        mask += row * mask_pitch
    block = tl.arange(0, 8)[:, None] * _GROUPS + groups
    least = tl.full(block.shape, _INFINITY, tl.float32)
    for first in range(0, count, 8 * _GROUPS):
        least = tl.minimum(least, _allowed(scores, first + block, pitch, count, mask, mask_step))
    minima = tl.min(least, 0)
    rest = minima
    for _ in range(1, k):
        rest = tl.where(groups == tl.argmin(rest, 0), _INFINITY, rest)
    ceiling = tl.min(rest, 0) * growth + margin
    if squares is not None:
        ceiling += tl.load(squares + row) * share
    ceiling = tl.where(ceiling < _FARTHEST, ceiling, _FARTHEST)

    best = tl.where(slots < k, slots.to(tl.int64) + _NOBODY, -1)  # keys, all different, in no order
    unopened = tl.where(minima <= ceiling, groups, _GROUPS)
    group = tl.min(unopened, 0)
    while group < _GROUPS:
        for first in range(group, count, 128 * _GROUPS):
            columns = first + tl.arange(0, 128) * _GROUPS
            waiting = tl.where(_allowed(scores, columns, pitch, count, mask, mask_step) <= ceiling, columns, count)
            column = tl.min(waiting, 0)
            while column < count:
                index = column.to(tl.int64)
                if train is not None:
                    distance = _ordered_sum(query + row * query_pitch, train + index * train_pitch, width, ABSOLUTE)
                else:
                    distance = tl.load(scores + column) * gain + offset
                if train_bits is not None:
                    ours, theirs = query_bits + row * query_bit_pitch, train_bits + index * train_bit_pitch
                    distance *= _differing_bits(ours, theirs, BYTES) + 1
                # Triton's float32 root and quotient are approximate; these round correctly.
                for _root in tl.static_range(ROOTS):
                    distance = tl.sqrt(distance.to(tl.float64)).to(tl.float32)
                distance = (distance.to(tl.float64) / divisor).to(tl.float32)
                key, worst = distance.to(tl.int32, bitcast=True).to(tl.int64) << 32 | index, tl.max(best, 0)
                best = tl.where(best == worst, tl.where(distance <= limit, tl.minimum(key, worst), worst), best)
                column = tl.min(tl.where(waiting > column, waiting, count), 0)
        group = tl.min(tl.where(unopened > group, unopened, _GROUPS), 0)

    places = row * k + tl.sum((best < best[:, None]).to(tl.int32), 1) - (_SLOTS - k)
    tl.store(indices + places, tl.where(best < _NOBODY, best - (best >> 32 << 32), -1), slots < k)
    tl.store(distances + places, (best >> 32).to(tl.int32).to(tl.float32, bitcast=True), slots < k)


@triton.jit
def _centred(rows, numbers, count, pitch, shift, columns, width):
    """A block of `shift + rows / 2`, with zeros outside the rows."""
    inside = (numbers < count) & (columns < width)
    values = tl.load(rows + numbers * pitch + columns, inside, 0).to(tl.float32)
    return tl.where(inside, values * 0.5 + tl.load(shift + columns, columns < width, 0), 0.0)


@triton.jit(do_not_specialize=[*_SIZES, "rows", "pitch"])
def _find_peak(rows, count, pitch, shift, peak, width):
    numbers = tl.program_id(0).to(tl.int64) * _ROWS + tl.arange(0, _ROWS)[:, None]
    peaks = tl.zeros((_ROWS, _COLUMNS), tl.float32)
    for first in range(0, width, _COLUMNS):
        sizes = tl.abs(_centred(rows, numbers, count, pitch, shift, first + tl.arange(0, _COLUMNS), width))
        peaks = tl.where((sizes > peaks) & (sizes < _INFINITY), sizes, peaks)
    tl.atomic_max(peak, tl.max(peaks))


@triton.jit(do_not_specialize=[*_SIZES, "rows", "pitch", "code_width"])
def _encode(
    rows, count, pitch, shift, peak, top, least, codes, squares,
    width, code_width, IS_QUERY: tl.constexpr,
):  # fmt: skip
    numbers = tl.program_id(0).to(tl.int64) * _ROWS + tl.arange(0, _ROWS)[:, None]
    scale = (top / tl.maximum(tl.load(peak), least).to(tl.float64)).to(tl.float32)
    sums, faults = tl.zeros((_ROWS, _COLUMNS), tl.float32), tl.zeros((_ROWS, _COLUMNS), tl.int32)
    for first in range(0, width, _COLUMNS):
        columns = first + tl.arange(0, _COLUMNS)
        values = _centred(rows, numbers, count, pitch, shift, columns, width)
        is_finite = tl.abs(values) < _INFINITY
        scaled = tl.where(is_finite, tl.minimum(tl.maximum(values * scale, -_HALF_MAX), _HALF_MAX), 0.0)
        sums, faults = sums + scaled * scaled, tl.where(is_finite, faults, 1)
        inside = (numbers < count) & (columns < width)
        tl.store(codes + numbers * code_width + columns, (scaled if IS_QUERY else -scaled).to(tl.float16), inside)
    square, last = tl.sum(sums, 1, keep_dims=True), width + tl.arange(0, 8)
    bias = tl.where(tl.max(faults, 1, keep_dims=True) > 0, _INFINITY, 1.0 if IS_QUERY else square * 0.5)
    inside = (numbers < count) & (last < code_width)
    tl.store(codes + numbers * code_width + last, tl.where(last == width, bias, 0.0).to(tl.float16), inside)
    tl.store(squares + numbers, square, numbers < count)
