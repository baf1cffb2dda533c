"""Sums of byte products, with the instruction that each processor has for them."""

from functools import reduce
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


def _pmadd(builder: Any, sums: Any, *factors: Any) -> Any:
    """The factors are unsigned and signed in turn. All their products are summed in 16 bits, and widened once."""
    names = {
        4: ("ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
        8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    }[sums.type.count]
    shorts = ir.VectorType(_I16, 2 * sums.type.count)
    in_bytes = [_as_lanes(builder, factor, _I8) for factor in factors]
    products = [
        call_llvm(builder, f"llvm.x86.{names[0]}", shorts, in_bytes[i : i + 2]) for i in range(0, len(factors), 2)
    ]
    pairs = reduce(builder.add, products)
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
    if count == _REGISTER and _emit is _pmadd:
        return _pmadd(builder, *operands)
    if count == _REGISTER:
        return reduce(
            lambda sums, i: _emit(builder, sums, *operands[i : i + 2]), range(1, len(operands), 2), operands[0]
        )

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


@intrinsic
def dot_small_bytes(typing: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """`dot_bytes` for each pair from two tuples of vectors, in fewer instructions on processors that have no VNNI.

    Unsigned bytes run up to 127, and signed ones up to 128 over the length of the tuples, to either side.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = [builder.extract_value(side, i) for i in range(len(signed)) for side in values[1:]]
        return _by_register(builder, [values[0], *factors])

    return sums(sums, unsigned, signed), emit
