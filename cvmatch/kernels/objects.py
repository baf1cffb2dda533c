"""cv2's small objects, thousands at a time.

Their constructors parse arguments for longer than it takes to find a keypoint or a neighbour. So, where a probe shows
that an object is a header followed by its fields, the fields are read and written in place.
"""

import ctypes
import struct
import sys
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter, countOf
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cvmatch.kernels.jit import kernel

_HEADER = object.__basicsize__


class Fields:
    """The 4-byte fields of a cv2 class, in the order of its constructor: their `struct` codes and attribute names."""

    def __init__(self, kind: Any, codes: str, *names: str) -> None:
        self.kind, self._codes, self._values = kind, codes, attrgetter(*names)
        sample = range(1, len(codes) + 1)
        probe, expected = kind(*sample), struct.pack(codes, *sample)
        self.in_place = (
            sys.implementation.name == "cpython"
            and 0 <= kind.__basicsize__ - _HEADER - len(expected) < 8  # padding, with no room for a pointer
            and ctypes.string_at(id(probe) + _HEADER, len(expected)) == expected
        )

    def read(self, objects: Sequence[Any]) -> np.ndarray:
        """The bits of the fields as int32, with a row for each field and a column for each object."""
        if not self.in_place or countOf(map(type, objects), self.kind) != len(objects):
            packed = b"".join(struct.pack(self._codes, *_flat(self._values(one))) for one in objects)
            return np.frombuffer(packed, np.int32).reshape(-1, len(self._codes)).T.copy()
        words, held = self.empty(len(objects)), np.fromiter(objects, object, len(objects))
        _transfer(np.frombuffer(held.tobytes(), np.intp), words, False)
        return words

    def empty(self, count: int) -> np.ndarray:
        return np.empty((len(self._codes), count), np.int32)

    def build(self, words: np.ndarray) -> tuple[Any, ...]:
        """New objects from what `read` gives, or from an `empty` that has been filled."""
        if not self.in_place:
            return tuple(self.kind(*values) for values in struct.iter_unpack(self._codes, words.T.tobytes()))
        blanks = np.fromiter(map(self.kind.__new__, repeat(self.kind)), object, words.shape[1])
        _transfer(np.frombuffer(blanks.tobytes(), np.intp), words, True)
        return tuple(blanks.tolist())


def _flat(values: tuple[Any, ...]) -> list[Any]:
    return [number for value in values for number in (value if isinstance(value, tuple) else (value,))]


@intrinsic
def _peek(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], ir.PointerType(ir.IntType(32))))

    return types.int32(address), emit


@intrinsic
def _poke(typing: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], ir.PointerType(values[1].type)))

    return types.void(address, value), emit


@kernel
def _transfer(addresses: np.ndarray, words: np.ndarray, into_objects: bool) -> None:
    for n in range(len(addresses)):
        for field in range(len(words)):
            if into_objects:
                _poke(addresses[n] + _HEADER + 4 * field, words[field, n])
            else:
                words[field, n] = _peek(addresses[n] + _HEADER + 4 * field)
