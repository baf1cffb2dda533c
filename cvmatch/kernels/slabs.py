"""Memory that grows without moving: blocks of int32, in slabs that kernels reach through a table of addresses.

Doubling an array of a gigabyte would stall its caller for the time of the copy.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cvmatch.kernels.buffers import aligned_words
from cvmatch.kernels.jit import helper

_SHIFT = 13
_BLOCKS = 1 << _SHIFT  # in a slab; pages that are never written cost nothing
_CACHE_LINE = 64


class Slabs:
    """Blocks of `words` int32, numbered from 0. Kernels take `addresses`, which hold while this object lives."""

    def __init__(self, words: int, blocks: np.ndarray | None = None) -> None:
        self._words = words
        self._slabs: list[np.ndarray] = []
        self.addresses = np.empty(0, np.int64)
        if blocks is not None:
            self.reserve(len(blocks))
            for slab, start in zip(self._slabs, range(0, len(blocks), _BLOCKS), strict=True):
                slab[: len(blocks) - start] = blocks[start : start + _BLOCKS]

    def reserve(self, count: int) -> None:
        """Make sure that there are this many blocks. New ones hold anything."""
        while len(self.addresses) * _BLOCKS < count:
            self._slabs.append(aligned_words(_BLOCKS * self._words).reshape(_BLOCKS, -1))
            self.addresses = np.array([slab.ctypes.data for slab in self._slabs], np.int64)

    def copy(self, count: int) -> np.ndarray:
        """The first `count` blocks, as one array."""
        starts = range(0, max(count, 1), _BLOCKS)
        return np.concatenate([slab[: count - start] for slab, start in zip(self._slabs, starts, strict=False)])


@helper
def block_address(addresses: np.ndarray, number: int, words: int) -> int:
    return addresses[number >> _SHIFT] + 4 * words * (number & _BLOCKS - 1)


@helper
def prefetch_block(addresses: np.ndarray, number: int, words: int) -> None:
    """Start to fetch a block that will soon be read."""
    for offset in range(0, 4 * words, _CACHE_LINE):
        _prefetch(block_address(addresses, number, words) + offset)


@intrinsic
def words_at(typing: Any, address: Any, count: Any) -> Any:
    """A view of the int32 at an address. It must not be returned."""
    result = types.Array(types.int32, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, data = (
            context.make_array(result)(context, builder),
            builder.inttoptr(values[0], cgutils.int32_t.as_pointer()),
        )
        context.populate_array(
            array, data=data, shape=[values[1]], strides=[cgutils.intp_t(4)], itemsize=4, meminfo=None
        )
        return array._getvalue()

    return result(types.int64, types.int64), emit


@intrinsic
def _prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read_into_every_cache = map(cgutils.int32_t, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), *to_read_into_every_cache])

    return types.void(types.int64), emit
