"""Memory as vector kernels want it: aligned, readable up to its last element, and free to pass around."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import Vector, _address, call_llvm

_CACHE_LINE = 64


@kernel
def _words_to_line(words: np.ndarray) -> int:
    return (_CACHE_LINE - int(words.ctypes.data % _CACHE_LINE)) >> 2


def aligned_words(count: int) -> np.ndarray:
    """Uninitialised int32 that start on a cache line: a vector that straddles two takes twice as long to load."""
    words = np.empty(count + _CACHE_LINE // 4, np.int32)
    start = _words_to_line(words)
    return words[start : start + count]


@intrinsic(prefer_literal=True)
def scratch(typing: Any, dtype: Any, rows: Any, columns: Any) -> Any:
    """An uninitialised, aligned 2-D array of a constant, small shape on the stack. It must not be returned."""
    if not isinstance(rows, types.IntegerLiteral) or not isinstance(columns, types.IntegerLiteral):
        return None
    result, shape = types.Array(dtype.dtype, 2, "C"), (rows.literal_value, columns.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element, size = context.get_data_type(result.dtype), result.dtype.bitwidth // 8
        with builder.goto_entry_block():
            data = builder.alloca(element, shape[0] * shape[1])
        data.align = _CACHE_LINE
        array = context.make_array(result)(context, builder)
        lengths, strides = ([cgutils.intp_t(n) for n in pair] for pair in (shape, (shape[1] * size, size)))
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return result(dtype, rows, columns), emit


@intrinsic(prefer_literal=True)
def load_row(typing: Any, rows: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`rows[row, column : column + lanes]` of a contiguous array, with zeros past the end of the row."""
    if not isinstance(lanes, types.IntegerLiteral) or rows.layout != "C":
        return None
    vector = Vector(rows.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = builder.extract_value(context.make_array(rows)(context, builder, values[0]).shape, 1)
        start, left = builder.mul(values[1], width), builder.sub(width, values[2])
        first, last = builder.add(start, values[2]), builder.add(start, builder.sub(width, width.type(1)))
        kind, positions = context.get_value_type(vector), ir.VectorType(width.type, vector.lanes)
        data = builder.gep(_address(context, builder, rows, values[0], first, last), [first])
        pointer, result = builder.bitcast(data, kind.as_pointer()), cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(vector.lanes)), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=1), result)
            with part:
                limit = builder.insert_element(ir.Constant(positions, None), left, cgutils.int32_t(0))
                limit = builder.shuffle_vector(limit, limit, ir.Constant(ir.VectorType(cgutils.int32_t, kind.count), 0))
                inside = builder.icmp_signed("<", ir.Constant(positions, list(range(vector.lanes))), limit)
                operands = [pointer, cgutils.int32_t(1), inside, ir.Constant(kind, None)]
                name = f"llvm.masked.load.v{kind.count}{kind.element.intrinsic_name}.p0"
                builder.store(call_llvm(builder, name, kind, operands), result)
        return builder.load(result)

    return vector(rows, types.int64, types.int64, lanes), emit
