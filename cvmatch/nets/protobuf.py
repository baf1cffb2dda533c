"""The constants of an ONNX file, read without the onnx package, which only training installs."""

from collections.abc import Iterator

import numpy as np

# Field and type numbers, from onnx.proto.
_GRAPH, _INITIALIZER = 7, 5
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA = 1, 2, 8, 9
_DTYPES = {1: "<f4", 3: "i1", 6: "<i4", 7: "<i8", 10: "<f2"}
_VARINT, _LENGTH = 0, 2


def read_constants(content: bytes) -> dict[str, np.ndarray]:
    """By name. Raises ValueError or LookupError if the content is not as `cvmatch train` writes it."""
    constants = {}
    for tensor in _messages(next(iter(_messages(memoryview(content), _GRAPH)), memoryview(b"")), _INITIALIZER):
        dims, dtypes = ([value for field, value, _ in _fields(tensor) if field == key] for key in (_DIMS, _DATA_TYPE))
        values = np.frombuffer(_messages(tensor, _RAW_DATA)[0], _DTYPES[dtypes[0]])
        constants[bytes(_messages(tensor, _NAME)[0]).decode()] = values.reshape(dims)
    return constants


def _messages(message: memoryview, wanted: int) -> list[memoryview]:
    return [payload for field, _, payload in _fields(message) if field == wanted]


def _fields(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, and its value or its payload."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        value, position = _varint(message, position)
        if key & 7 not in (_VARINT, _LENGTH):
            raise ValueError(f"a field of wire type {key & 7}")
        length = value if key & 7 == _LENGTH else 0
        yield key >> 3, value, message[position : position + length]
        position += length


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (message[position] & 127) << shift
        position += 1
        if message[position - 1] < 128:
            return value, position
    raise ValueError("a number of over 64 bits")
