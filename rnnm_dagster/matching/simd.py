"""Sixteen numbers at a time, for Numba kernels.

Numba's vectoriser does not keep an accumulator in registers across a short loop of unknown length. These are
LLVM's portable vector operations, so they compile to AVX-512, AVX2 or NEON alike. Offsets count elements of a
C-contiguous array and are not checked.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Callable[[Callable], Any] = extending.intrinsic

SIMD_WIDTH = 16
_INT = ir.IntType(32)
_PAIRS = ir.VectorType(ir.IntType(16), 2 * SIMD_WIDTH)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(
            manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), SIMD_WIDTH)
        )


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, SIMD_WIDTH), picks))


def _compare(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if a.type.element == _INT else builder.fcmp_ordered)(comparison, a, b)


def _pick(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, comparison, a, b), a, b)


def _across(comparison: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    values = args[0]
    for step in (8, 4, 2, 1):
        others = _shuffle(builder, values, values, [lane ^ step for lane in range(SIMD_WIDTH)])
        values = _pick(builder, comparison, values, others)
    return values


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, values), emit


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, with the type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        return _shuffle(builder, builder.insert_element(empty, args[1], _INT(0)), empty, [0] * SIMD_WIDTH)

    return Vector(like.dtype)(like, like.dtype), emit


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    name = "add" if a.dtype == types.int32 else "fadd"
    return a(a, b), lambda context, builder, signature, args: getattr(builder, name)(*args)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, args: _pick(builder, "<", *args)


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda context, builder, signature, args: _pick(builder, ">", *args)


def _fused(builder: Any, name: str, a: Any, b: Any, total: Any) -> Any:
    kind = ir.FunctionType(total.type, [total.type] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.{name}"), [a, b, total]
    )


@intrinsic
def add_square(_: Any, total: Any, gap: Any) -> Any:
    """total + gap², fused where the processor can."""
    name = f"v{SIMD_WIDTH}f{total.dtype.bitwidth}"
    return total(total, gap), lambda context, builder, sig, args: _fused(
        builder, name, args[1], args[1], args[0]
    )


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, total: Any) -> Any:
    """a × b + total for single numbers, likewise."""
    return a(a, a, a), lambda context, builder, signature, args: _fused(builder, f"f{a.bitwidth}", *args)


@intrinsic
def add_pair_products(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane holds two 16-bit integers: total + a₀b₀ + a₁b₁, which is one instruction on x86."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(_INT, 2 * SIMD_WIDTH)
        products = builder.mul(*(builder.sext(builder.bitcast(arg, _PAIRS), wide) for arg in args[1:]))
        halves = (
            _shuffle(builder, products, products, list(range(odd, 2 * SIMD_WIDTH, 2))) for odd in (0, 1)
        )
        return builder.add(args[0], builder.add(*halves))

    return total(total, a, b), emit


@intrinsic
def pair_gaps(_: Any, at: Any, low: Any, high: Any) -> Any:
    """How far each 16-bit integer of `at` is from its interval."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        point, floor, ceiling = (builder.bitcast(arg, _PAIRS) for arg in args)
        inside = builder.select(builder.icmp_signed(">", point, floor), point, floor)
        inside = builder.select(builder.icmp_signed("<", inside, ceiling), inside, ceiling)
        return builder.bitcast(builder.sub(inside, point), args[0].type)

    return at(at, low, high), emit


@intrinsic
def shift_in(_: Any, before: Any, values: Any) -> Any:
    """`values` moved up one lane, with the last lane of `before` in the first."""
    picks = list(range(SIMD_WIDTH - 1, 2 * SIMD_WIDTH - 1))
    return values(before, values), lambda context, builder, sig, args: _shuffle(
        builder, args[0], args[1], picks
    )


@intrinsic
def swap_pairs(_: Any, values: Any) -> Any:
    picks = [lane ^ 1 for lane in range(SIMD_WIDTH)]
    return values(values), lambda context, builder, sig, args: _shuffle(builder, args[0], args[0], picks)


@intrinsic
def smallest(_: Any, values: Any) -> Any:
    """The smallest lane's value, in every lane."""
    return values(values), partial(_across, "<")


@intrinsic
def largest(_: Any, values: Any) -> Any:
    return values(values), partial(_across, ">")


@intrinsic
def at_most(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a <= b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(_compare(builder, "<=", *args), ir.IntType(SIMD_WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return bits(bits), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def only(_: Any, lanes: Any, values: Any) -> Any:
    """`values` in the lanes whose bit is set, and zero in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), SIMD_WIDTH))
        return builder.select(chosen, args[1], ir.Constant(args[1].type, None))

    return values(types.uint16, values), emit


@intrinsic
def add_at(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """Add a tuple of two or four `values` to as many elements, in one step."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        parts = cgutils.unpack_tuple(builder, args[2])
        vector = ir.Constant(ir.VectorType(parts[0].type, len(parts)), ir.Undefined)
        for lane, part in enumerate(parts):
            vector = builder.insert_element(vector, part, _INT(lane))
        address = builder.bitcast(_address(context, builder, array, *args[:2]), vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), vector), address, align=4)

    return types.void(array, types.intp, types.UniTuple(array.dtype, len(values))), emit
