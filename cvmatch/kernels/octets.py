"""Whole registers of unsigned bytes: arithmetic that saturates, and transposition."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cvmatch.kernels.jit import helper
from cvmatch.kernels.simd import (
    LANES,
    Vec,
    Vector,
    _address,
    _function,
    call_llvm,
    load,
    maximum,
    minimum,
    select,
    splat,
)

BYTES = 4 * LANES  # in one register
_STAGES_IN_REGISTERS = 3

# These stop at 255 and at 0.
add = _function(2, lambda builder, kind, a, b: call_llvm(builder, "llvm.uadd.sat.{}", a.type, [a, b]))
subtract = _function(2, lambda builder, kind, a, b: call_llvm(builder, "llvm.usub.sat.{}", a.type, [a, b]))
_POSITIONS = np.arange(BYTES, dtype=np.uint8)


@helper
def distance(a: Vec, b: Vec) -> Vec:
    return maximum(a, b) - minimum(a, b)


@helper
def load_part(array: np.ndarray, row: int, length: int, start: int) -> Vec:
    """A register from `start` in the row `array.flat[row : row + length]`, with zeros beyond either of its ends."""
    if 0 <= start <= length - BYTES:
        return load(array, row + start, BYTES)
    first, stop, lanes = min(max(-start, 0), BYTES), min(max(length - start, 0), BYTES), load(_POSITIONS, 0, BYTES)
    if 0 <= row + start <= array.size - BYTES:
        return select((lanes >= first) & (lanes < stop), load(array, row + start, BYTES), 0)
    part = splat(np.uint8(0), BYTES)
    for lane in range(first, stop):
        part = select(lanes == lane, splat(array.flat[row + start + lane], BYTES), part)
    return part


@intrinsic
def transpose_tile(typing: Any, array: Any, start: Any, stride: Any) -> Any:
    """In place, the square of BYTES x BYTES whose rows begin at `array.flat[start + row * stride]`."""
    if array.dtype != types.uint8 or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, first, step = values
        starts = [builder.add(first, builder.mul(step, step.type(row))) for row in range(BYTES)]
        data = _address(context, builder, array, values[0], first, builder.add(starts[-1], step.type(BYTES - 1)))
        kind = context.get_value_type(Vector(types.uint8, BYTES))
        pointers = [builder.bitcast(builder.gep(data, [index]), kind.as_pointer()) for index in starts]
        rows, stages = [builder.load(pointer, align=1) for pointer in pointers], BYTES.bit_length() - 1
        for done in range(0, stages, _STAGES_IN_REGISTERS):
            groups = BYTES >> min(_STAGES_IN_REGISTERS, stages - done)
            rows = [row for group in range(groups) for row in _riffled(builder, rows[group::groups])]
        for row, pointer in zip(rows, pointers, strict=True):
            builder.store(row, pointer, align=1)

    return types.void(array, types.int64, types.int64), emit


def _riffled(builder: Any, rows: list[Any]) -> list[Any]:
    """Each stage interleaves the first half of the rows with the second, which moves one bit of a byte's row number
    into its column number."""
    order = np.arange(2 * BYTES).reshape(2, 2, -1).transpose(1, 2, 0).reshape(2, -1).tolist()
    masks = [ir.Constant(ir.VectorType(ir.IntType(32), BYTES), half) for half in order]
    for _ in range(len(rows).bit_length() - 1):
        pairs = zip(rows, rows[len(rows) // 2 :], strict=False)
        rows = [builder.shuffle_vector(first, second, mask) for first, second in pairs for mask in masks]
    return rows
