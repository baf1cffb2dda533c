"""Sums of byte products, with the instruction that each processor has for them."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from cvmatch.kernels.processor import has_feature
from cvmatch.kernels.simd import call_llvm

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _as_lanes(builder: Any, value: Any, element: Any) -> Any:
    return builder.bitcast(value, ir.VectorType(element, value.type.count * value.type.element.width // element.width))


def _vnni(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, [sums, unsigned, signed])


def _pmadd(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    names = {
        4: ("ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
        8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    }[sums.type.count]
    shorts = ir.VectorType(_I16, 2 * sums.type.count)
    pairs = call_llvm(builder, f"llvm.x86.{names[0]}", shorts, [_as_lanes(builder, v, _I8) for v in (unsigned, signed)])
    return builder.add(sums, call_llvm(builder, f"llvm.x86.{names[1]}", sums.type, [pairs, ir.Constant(shorts, 1)]))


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


def _by_register(builder: Any, operands: list[Any]) -> Any:
    count = operands[0].type.count
    if count == _REGISTER:
        return _emit(builder, *operands)

    def pick(first: Any, second: Any, lanes: range) -> Any:
        return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))

    halves = (range(count // 2), range(count // 2, count))
    low, high = (_by_register(builder, [pick(value, value, half) for value in operands]) for half in halves)
    return pick(low, high, range(count))


@intrinsic
def dot_bytes(typing: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each 32-bit lane of `sums` the products of the four bytes in that lane of the other two vectors.

    Unsigned bytes run up to BYTE_TOP, and signed ones half as far to either side. The lanes are LANES times a power
    of two.
    """
    return sums(sums, unsigned, signed), lambda context, builder, _, values: _by_register(builder, list(values))
