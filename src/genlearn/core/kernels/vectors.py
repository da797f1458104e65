"""SIMD vectors of float64 for kernels.

Numba's own vectoriser cannot keep a block of sums in registers, which is where most of the
speed of a matrix kernel comes from. A vector here is an LLVM vector of any width: it supports
``+ - * /`` with another vector or a number, and LLVM maps it on to the processor's registers.
Loads and stores run along an array's last axis, which must be contiguous, and check no bounds.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from genlearn.core.kernels.compiling import FEATURES, cgutils

Vector = Any

LANES = 8
# Four sums of this width must fit in the registers with room to spare.
WIDE = 32 if "+avx512f" in FEATURES else 8
# For loops that do little with each cell, where finding a row costs more than one vector's work.
DOUBLE = min(WIDE, 2 * LANES)

_I32, _I64, _F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float64x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_F64, vector.lanes))


def _integers(values: Any, element: Any = _I32) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(element, len(values)), values)


def _repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, _I32(0))
    return builder.shuffle_vector(first, blank, _integers([0] * lanes))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`; numbers are repeated in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = signature.return_type.lanes
        vectors = [
            value
            if isinstance(kind, _VectorType)
            else _repeat(builder, context.cast(builder, value, kind, types.float64), lanes)
            for kind, value in zip(signature.args, args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define(instruction: str, *operators: Any) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=["contract"])

    def result(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, _VectorType)), None)

    pairs = [(_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)]
    for function in operators:
        type_callable(function)(lambda _: result)
        for pair in pairs:
            lower_builtin(function, *pair)(_lanewise(emit))


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    """A pointer to the vector at `array[index]`, which are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1], len(index_type))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, ir.VectorType(_F64, lanes).as_pointer())


def _first(builder: Any, count: Any, lanes: int) -> Any:
    return builder.icmp_signed("<", _integers(range(lanes), _I64), _repeat(builder, count, lanes))


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeat(builder, args[0], lanes.literal_value)

    return _VectorType(lanes.literal_value)(types.float64, lanes), generate


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` values that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args, lanes.literal_value)
        return builder.load(pointer, align=8)

    return _VectorType(lanes.literal_value)(array, index, lanes), generate


@intrinsic(prefer_literal=True)
def load_first(_: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Like `load`, but touches at most `count` values. The other lanes are zero."""
    width = lanes.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args, width)
        zeros, mask = _repeat(builder, _F64(0), width), _first(builder, args[3], width)
        name = f"llvm.masked.load.v{width}f64.p0"
        return _call(builder, name, zeros.type, pointer, _I32(8), mask, zeros)

    return _VectorType(width)(array, index, lanes, types.int64), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write every lane, starting at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector.lanes), align=8)

    return types.void(array, index, vector), generate


@intrinsic
def store_first(_: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `store`, but writes at most `count` lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args, vector.lanes)
        name = f"llvm.masked.store.v{vector.lanes}f64.p0"
        mask = _first(builder, args[3], vector.lanes)
        _call(builder, name, ir.VoidType(), args[2], pointer, _I32(8), mask)

    return types.void(array, index, vector, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing the cache line of `array[index]` in."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args, LANES)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))

    return types.void(array, index), generate


@intrinsic
def lane(_: Any, vector: Any, position: Any) -> Any:
    """One lane, as a number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(vector, types.int64), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of all lanes, folding the halves together so that the order is fixed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rest, size = args[0], vector.lanes
        while size := size // 2:
            halves = (_integers(range(start, start + size)) for start in (0, size))
            rest = builder.fadd(*(builder.shuffle_vector(rest, rest, half) for half in halves))
        return builder.extract_element(rest, _I32(0))

    return types.float64(vector), generate


@intrinsic
def if_missing(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `test` is NaN, `otherwise` in the rest."""

    def emit(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_unordered("uno", test, test), then, otherwise)

    return test(test, then, otherwise), _lanewise(emit)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a < b`, `otherwise` in the rest, those with a NaN included."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return a(a, b, then, otherwise), _lanewise(emit)


def _elementary(name: str) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return _call(builder, f"llvm.{name}.v{x.type.count}f64", x.type, x)

    return intrinsic(lambda _, x: (x(x), _lanewise(emit)))


sqrt, log, floor = _elementary("sqrt"), _elementary("log"), _elementary("floor")


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """Two to each whole exponent in [-1022, 1023], written straight into the exponent bits."""

    def emit(builder: Any, x: Any) -> Any:
        lanes = x.type.count
        # Adding 2**52 leaves a whole number in the low bits of the mantissa.
        biased = builder.fadd(x, _repeat(builder, _F64(2.0**52 + 1023), lanes))
        bits = builder.bitcast(biased, ir.VectorType(_I64, lanes))
        return builder.bitcast(builder.shl(bits, _repeat(builder, _I64(52), lanes)), x.type)

    return exponent(exponent), _lanewise(emit)


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    """A tuple of `LANES` vectors of `LANES` lanes, with vectors and lanes exchanged."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0], LANES)
        # Each round exchanges one bit of the row number with that bit of the lane number.
        for bit, i in itertools.product((1, 2, 4), range(LANES)):
            if not i & bit:
                pair = rows[i], rows[i + bit]
                low = [LANES + j - bit if j & bit else j for j in range(LANES)]
                rows[i] = builder.shuffle_vector(*pair, _integers(low))
                rows[i + bit] = builder.shuffle_vector(*pair, _integers(j + bit for j in low))
        return context.make_tuple(builder, square, rows)

    return square(square), generate


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    """The position of an integer's lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return bits(bits), generate
