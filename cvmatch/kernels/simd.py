"""Vectors for kernels, as portable LLVM IR: one source serves AVX-512, AVX2, SSE and NEON.

A vector has a NumPy element type and a constant number of lanes. `+ - * / & | ^ << >>` and the comparisons work
lane by lane, and a scalar operand is converted to the vector's element type. Arrays must be C-contiguous and are
addressed by flat index. Under NUMBA_BOUNDSCHECK=1, loads, stores and gathers are checked like any other index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from cvmatch.kernels.processor import has_feature

Vec = Any  # how kernels annotate a vector
_I32, _I64 = ir.IntType(32), ir.IntType(64)


LANES = 16 if has_feature("avx512f") else 8 if has_feature("avx") else 4  # float32 values in one register


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def kind(self) -> str:
        """LLVM's prefix for operations on this element type: float, signed or unsigned."""
        return "f" if isinstance(self.dtype, types.Float) else "s" if getattr(self.dtype, "signed", False) else "u"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any], flags: tuple[str, ...] = ()) -> Any:
    """Call an LLVM intrinsic; `{}` in its name stands for the type of the last vector argument."""
    vector = next(argument.type for argument in reversed(arguments) if isinstance(argument.type, ir.VectorType))
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, fastmath=flags)


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, vector.dtype), _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, vector.lanes), None))


def _shared_vector(operands: tuple[Any, ...]) -> Vector | None:
    vectors = {operand for operand in operands if not isinstance(operand, types.Number | types.Boolean)}
    return vectors.pop() if len(vectors) == 1 and isinstance(next(iter(vectors)), Vector) else None


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], compares: bool = False) -> Any:
    """Give `function` a meaning on vectors. `emit(builder, kind, *operands)` builds the IR."""

    class Typing(AbstractTemplate):
        def generic(self, operands: tuple[Any, ...], keywords: Any) -> Any:
            if len(operands) != arity or (vector := _shared_vector(operands)) is None:
                return None
            return (Vector(types.boolean, vector.lanes) if compares else vector)(*operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(operand for operand in signature.args if isinstance(operand, Vector))
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, vector.kind, *(_broadcast(context, builder, *pair, vector) for pair in pairs))

    Typing.key = function
    infer_global(function, types.Function(Typing))
    for vectors in range(1, 2**arity):
        lower_builtin(function, *(Vector if vectors >> i & 1 else types.Number for i in range(arity)))(lower)
    return function


def _define_operators() -> None:
    def instruction(names: dict[str, str]) -> Callable[..., Any]:
        return lambda builder, kind, a, b: getattr(builder, names[kind])(a, b)

    def comparison(symbol: str) -> Callable[..., Any]:
        names = {"f": "fcmp_ordered", "s": "icmp_signed", "u": "icmp_unsigned"}
        return lambda builder, kind, a, b: getattr(builder, names[kind])(symbol, a, b)

    arithmetic = {name: {"f": f"f{name}", "s": name, "u": name} for name in ("add", "sub", "mul")}
    arithmetic |= {name: {"s": name, "u": name} for name in ("and_", "or_", "xor")}
    arithmetic |= {"truediv": {"f": "fdiv"}, "lshift": {"s": "shl", "u": "shl"}, "rshift": {"s": "ashr", "u": "lshr"}}
    for name, names in arithmetic.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")):
            _lanewise(function, 2, instruction(names))
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _lanewise(getattr(operator, name), 2, comparison(symbol), compares=True)


def _function(arity: int, emit: Callable[..., Any]) -> Callable[..., Vec]:
    def only_in_kernels(*operands: Vec) -> Vec:
        raise NotImplementedError("vectors exist only inside kernels")

    return _lanewise(only_in_kernels, arity, emit)


def _unary(name: str) -> Callable[..., Vec]:
    return _function(1, lambda builder, kind, a: call_llvm(builder, f"llvm.{name}.{{}}", a.type, [a]))


def _extreme(name: str, symbol: str) -> Callable[..., Vec]:
    def emit(builder: Any, kind: str, a: Any, b: Any) -> Any:
        if kind == "f":
            return builder.select(builder.fcmp_ordered(symbol, a, b), a, b)
        return call_llvm(builder, f"llvm.{kind}{name}.{{}}", a.type, [a, b])

    return _function(2, emit)


_define_operators()
minimum, maximum = _extreme("min", "<"), _extreme("max", ">")  # the second operand if either is NaN
absolute, floor, sqrt, popcount = _unary("fabs"), _unary("floor"), _unary("sqrt"), _unary("ctpop")
fma = _function(3, lambda builder, kind, a, b, c: call_llvm(builder, "llvm.fmuladd.{}", a.type, [a, b, c]))  # a * b + c


def _address(context: Any, builder: Any, array_type: Any, array: Any, first: Any, last: Any) -> Any:
    """The array's data, once the indices from `first` to `last` are known to lie inside it."""
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (first, last):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return array.data


def _vector_pointer(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    data = _address(context, builder, signature.args[0], values[0], index, builder.add(index, _I64(vector.lanes - 1)))
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(vector).as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array.flat[index : index + lanes]`."""
    if not _is_flat(array) or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_pointer(context, builder, signature, values, vector), align=1)

    return vector(array, index, lanes), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array.flat[index : index + lanes] = vector`."""
    if not _is_flat(array) or array.dtype != vector.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_pointer(context, builder, signature, values, vector), align=1)

    return types.void(array, index, vector), emit


@intrinsic
def gather_words(typing: Any, array: Any, start: Any, indices: Any) -> Any:
    """The 32 bits at each `array.flat[start + indices]`, as uint32: four uint8 or two uint16 neighbours at once."""
    if not _is_flat(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.cast(builder, values[1], signature.args[1], types.int64)
        words = ir.Constant(ir.VectorType(_I32, indices.lanes), ir.Undefined)
        # Plain loads: the gather instructions are microcoded, and slower, on most processors.
        for lane in map(_I32, range(indices.lanes)):
            offset = builder.zext(builder.extract_element(values[2], lane), _I64)
            first = builder.add(start, offset)
            last = builder.add(first, _I64(32 // array.dtype.bitwidth - 1))
            origin = builder.gep(_address(context, builder, array, values[0], first, last), [start])
            word = builder.load(builder.bitcast(builder.gep(origin, [offset]), _I32.as_pointer()), align=1)
            words = builder.insert_element(words, word, lane)
        return words

    return Vector(types.uint32, indices.lanes)(array, start, indices), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, values: _broadcast(
        context, builder, values[0], value, vector
    )


@intrinsic(prefer_literal=True)
def ramp(typing: Any, lanes: Any) -> Any:
    """0, 1, 2 ... as float32."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.float32, lanes.literal_value)
    steps = [float(lane) for lane in range(vector.lanes)]
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), steps)


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another type, such as `np.int32`. Floats are truncated and must fit."""
    result = Vector(dtype.dtype, vector.lanes)
    widens = result.dtype.bitwidth > getattr(vector.dtype, "bitwidth", 1)
    between_kinds = {
        "ff": "fpext" if widens else "fptrunc",
        "fs": "fptosi",
        "fu": "fptoui",
        "sf": "sitofp",
        "uf": "uitofp",
    }
    name = between_kinds.get(
        vector.kind + result.kind, ("sext" if vector.kind == "s" else "zext") if widens else "trunc"
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`np.where`; one of the choices may be a scalar."""
    if (vector := _shared_vector((chosen, other))) is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_broadcast(context, builder, values[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(values[0], *choices)

    return vector(condition, chosen, other), emit


@intrinsic
def bitmask(typing: Any, condition: Any) -> Any:
    """An int64 whose bit i is lane i of a comparison. Walk it with `lowest_bit` and `bits &= bits - 1`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(condition.lanes)), _I64)

    return types.int64(condition), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], ir.IntType(1)(1))


def _reduction(name: str) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            element, is_float = values[0].type.element, vector.kind == "f"
            prefix = vector.kind if is_float or name != "add" else ""
            start = [element(-0.0)] if is_float and name == "add" else []
            flags = ("reassoc",) if is_float else ()
            return call_llvm(builder, f"llvm.vector.reduce.{prefix}{name}.{{}}", element, [*start, values[0]], flags)

        return vector.dtype(vector), emit

    return reduce


total, least, greatest = _reduction("add"), _reduction("min"), _reduction("max")  # over the lanes of one vector
