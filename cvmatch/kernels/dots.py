"""Sums of byte products, with the instruction that each processor has for them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from cvmatch.kernels.processor import has_feature
from cvmatch.kernels.simd import call_llvm

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_LONGEST_RUN = 32  # a longer one saves no more time


def _as_lanes(builder: Any, value: Any, element: Any) -> Any:
    return builder.bitcast(value, ir.VectorType(element, value.type.count * value.type.element.width // element.width))


def _vnni(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, [sums, unsigned, signed])


# For a register of so many 32-bit lanes: the instructions that sum pairs of byte products, and pairs of those sums.
_PMADD = {
    4: ("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"),
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}


def _add_in_halves(builder: Any, run: Any, unsigned: Any, signed: Any) -> Any:
    """Each half of a lane is a 16-bit sum of its own, and gets two of the products."""
    halves, factors = _as_lanes(builder, run, _I16), [_as_lanes(builder, value, _I8) for value in (unsigned, signed)]
    return builder.bitcast(
        builder.add(halves, call_llvm(builder, _PMADD[run.type.count][0], halves.type, factors)), run.type
    )


def _add_halves(builder: Any, sums: Any, run: Any) -> Any:
    halves = _as_lanes(builder, run, _I16)
    return builder.add(sums, call_llvm(builder, _PMADD[sums.type.count][1], sums.type, [halves, halves.type(1)]))


def _pmadd(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    return _add_halves(builder, sums, _add_in_halves(builder, sums.type(0), unsigned, signed))


def _sdot(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    operands = [sums, *(_as_lanes(builder, value, _I8) for value in (unsigned, signed))]
    return call_llvm(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, operands)


def _portable(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    def halves(value: Any, shift_down: Any) -> tuple[Any, Any]:
        half = ir.Constant(value.type, value.type.element.width // 2)
        return shift_down(builder.shl(value, half), half), shift_down(value, half)

    left = halves(_as_lanes(builder, unsigned, _I16), builder.lshr)
    right = halves(_as_lanes(builder, signed, _I16), builder.ashr)
    pairs = builder.add(*map(builder.mul, left, right))
    return builder.add(sums, builder.add(*halves(_as_lanes(builder, pairs, _I32), builder.ashr)))


# For each feature: how, the 32-bit lanes of one instruction, and the largest unsigned byte that is safe.
# At 180, two products just fit in the 16 bits that they pass through; Arm reads both operands as signed.
_WAYS = {
    "avx512vnni": (_vnni, 16, 255),
    "avx512bw": (_pmadd, 16, 180),
    "avxvnni": (_vnni, 8, 255),
    "avx2": (_pmadd, 8, 180),
    "ssse3": (_pmadd, 4, 180),
    "dotprod": (_sdot, 4, 127),
}
_emit, _REGISTER, BYTE_TOP = next((way for name, way in _WAYS.items() if has_feature(name)), (_portable, 4, 180))


def _by_register(emit: Callable[..., Any], builder: Any, operands: Sequence[Any]) -> Any:
    count = operands[0].type.count
    if count == _REGISTER:
        return emit(builder, *operands)

    def pick(first: Any, second: Any, lanes: range) -> Any:
        return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))

    halves = (range(count // 2), range(count // 2, count))
    low, high = (_by_register(emit, builder, [pick(value, value, half) for value in operands]) for half in halves)
    return pick(low, high, range(count))


@intrinsic
def dot_bytes(typing: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each 32-bit lane of `sums` the products of the four bytes in that lane of the other two vectors.

    Unsigned bytes run up to BYTE_TOP, and signed ones half as far to either side. The lanes are LANES times a power
    of two.
    """
    return sums(sums, unsigned, signed), lambda context, builder, _, values: _by_register(_emit, builder, values)


def longest_run(signed: np.ndarray, top: int) -> int:
    """How many steps a run may have, if its unsigned bytes are at most `top`.

    `signed` holds the other factors: panels x steps x lanes x 4, none over 63 to either side.
    Without an instruction for four products, it is quickest to keep sums in 16 bits for as long as they must fit.
    """
    steps = signed.shape[1]
    if _emit is not _pmadd:
        return steps
    gains = [side[..., ::2] + side[..., 1::2] for side in (signed.clip(min=0), -signed.clip(max=0))]
    totals = np.pad(np.concatenate(gains).cumsum(1, np.int32), ((0, 0), (1, 0), (0, 0), (0, 0)))

    def fits(length: int) -> bool:
        return bool(np.diff(totals[:, [*range(0, steps, length), steps]], axis=1).max() * top < 1 << 15)

    return next((length for length in range(min(steps, _LONGEST_RUN), 1, -1) if fits(length)), 1)


@intrinsic
def start_run(typing: Any, sums: Any) -> Any:
    """What `dot_in_run` adds to, up to `longest_run` times, until `end_run` gives the new sums. Floats pass through."""
    return sums(sums), lambda context, builder, _, values: values[0].type(0) if _in_halves(sums) else values[0]


@intrinsic
def dot_in_run(typing: Any, run: Any, unsigned: Any, signed: Any) -> Any:
    emit = _add_in_halves if _in_halves(run) else _emit
    return run(run, unsigned, signed), lambda context, builder, _, values: _by_register(emit, builder, values)


@intrinsic
def end_run(typing: Any, sums: Any, run: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _by_register(_add_halves, builder, values) if _in_halves(sums) else values[1]

    return sums(sums, run), emit


def _in_halves(vector: Any) -> bool:
    return _emit is _pmadd and vector.kind != "f"
