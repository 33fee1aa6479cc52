"""Functions of integers and of bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from cube_magic.frontend.builtins.maths import define
from cube_magic.frontend.numbers import arithmetic
from cube_magic.frontend.numbers.arithmetic import ScalarFunction, meet
from cube_magic.frontend.numbers.promotion import (
    Operand,
    alone,
    as_type,
    common,
    integer,
    is_float,
    is_literal,
    operand,
)
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.static_values import static_element
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Lanes, Number, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, F64, I32, INDEX, U32, Scalar, integer_type
from cube_magic.language.intrinsics import NAMES
from cube_magic.language.types import widened


def _ceiling_divide(e: Emitter, a: Operand, b: Operand) -> Operand:
    a, b = (integer(e, x, "an argument of `cdiv`") for x in (a, b))
    if isinstance(a, int) and isinstance(b, int) and b:
        return -(-a // b)
    typing, (x, y) = meet(e, (a, b))
    arithmetic.check_divisor(e, y)
    inexact = e.compute(ops.NE, e.compute(ops.MOD, x, y), Constant(x.scalar, 0))
    return typing.number(e.add(e.compute(ops.FLOOR_DIV, x, y), e.cast(inexact, x.scalar)))


define(_ceiling_divide, 2, "cdiv")


def _in_own_width(compute: Callable[..., Value]) -> ScalarFunction:
    """For a function of integers whose result has their type, however narrow. It gets that type and the values."""

    def function(e: Emitter, *operands: Operand) -> Operand:
        integers = [integer(e, x, "the argument of a bit function") for x in operands]
        literal = all(map(is_literal, integers))
        type = common([alone(e, x) for x in integers] if literal else integers, widen=False).type
        type = I32 if type is BOOL else type
        stored = e.stored_as(type)
        result = e.cast(compute(e, stored, *(as_type(e, x, type) for x in integers)), stored)
        return result.number if literal and isinstance(result, Constant) else Number(result, type)

    return function


def _bit_count(kind: OpDef) -> ScalarFunction:
    def compute(e: Emitter, type: Scalar, x: Value) -> Value:
        if type.size >= 4:
            return e.compute(kind, x)
        bits, spare = (
            e.cast(e.cast(x, integer_type(type.bits, signed=False)), U32),
            Constant(U32, 32 - type.bits),
        )
        if kind is ops.TRAILING_ZEROS:
            bits = e.compute(ops.OR, bits, Constant(U32, 1 << type.bits))
        result = e.compute(kind, bits)
        correction = {ops.LEADING_ZEROS: ops.SUB, ops.REVERSE_BITS: ops.SHR}.get(kind)
        return e.compute(correction, result, spare) if correction else result

    return _in_own_width(compute)


for _kind in (ops.COUNT_ONES, ops.REVERSE_BITS, ops.LEADING_ZEROS, ops.TRAILING_ZEROS):
    define(_bit_count(_kind), 1, _kind.name, narrow=False)


def _multiply_high(e: Emitter, type: Scalar, a: Value, b: Value) -> Value:
    if type.size >= 4:
        return e.compute(ops.MUL_HI, a, b)
    return e.compute(ops.SHR, e.compute(ops.MUL, e.cast(a, I32), e.cast(b, I32)), Constant(I32, type.bits))


def _saturating(kind: OpDef) -> ScalarFunction:
    def compute(e: Emitter, type: Scalar, a: Value, b: Value) -> Value:
        wide = widened(type)
        a, b = e.cast(a, wide), e.cast(b, wide)
        zero, low, high = (Constant(wide, number) for number in (0, type.min, type.max))
        wrapped = e.compute(kind, a, b)
        if wide is not type:
            return e.compute(ops.MIN, e.compute(ops.MAX, wrapped, low), high)
        # It has overflowed if it moved from `a` in the wrong direction.
        rises = e.compute(ops.GE if kind is ops.ADD else ops.LE, b, zero)
        too_high, too_low = e.compute(ops.LT, wrapped, a), e.compute(ops.GT, wrapped, a)
        return e.select(rises, e.select(too_high, high, wrapped), e.select(too_low, low, wrapped))

    return _in_own_width(compute)


define(_in_own_width(_multiply_high), 2, "mul_hi", narrow=False)
define(_saturating(ops.ADD), 2, "saturating_add", narrow=False)
define(_saturating(ops.SUB), 2, "saturating_sub", narrow=False)


@implements(NAMES["bitcast"])
def bitcast(t: Tracer, dtype: Any, x: Any) -> Any:
    target = static_element(t, dtype, "the first argument of `bitcast`")
    lanewise = isinstance(x, Lanes) and len(x.lanes) > 1 and isinstance(target, Scalar)
    if lanewise and x.lanes[0].value.scalar.size == target.size:
        return Lanes(tuple(bitcast(t, target, lane) for lane in x.lanes))
    lanes = x.lanes if isinstance(x, Lanes) else (_with_size(t, operand(t, x), target.size),)
    source = lanes[0].value.scalar
    if (
        len(lanes) * source.size != target.size
        or BOOL in (source, target.scalar)
        or INDEX in (lanes[0].dtype, dtype)
    ):
        raise t.error(
            f"{describe(x)} and {target} do not have the same number of bits on every device",
            "Convert it first, to an integer or float type of that size.",
        )
    values = _regrouped(t, [lane.value for lane in lanes], target.scalar)
    numbers = tuple(Number(value, target.scalar) for value in values)
    return numbers[0] if isinstance(target, Scalar) else Lanes(numbers)


def _with_size(e: Emitter, x: Operand, size: int) -> Number:
    """A literal takes the size that it is asked for."""
    if not is_literal(x) or size > 8 or (is_float(x) and size < 4):
        return alone(e, x)
    type = (
        (F64 if size == 8 else alone(e, x).type)
        if is_float(x)
        else integer_type(8 * size, isinstance(x, int) and x < 0)
    )
    return Number(as_type(e, x, type), type)


def _regrouped(e: Emitter, values: list[Value], to: Scalar) -> list[Value]:
    """The same bytes, little-endian, in pieces of another size."""

    def as_bits(value: Value, type: Scalar) -> Value:
        return value if value.type is type else e.compute(ops.BITCAST, value, type=type)

    source = values[0].scalar
    if source.size == to.size:
        return [as_bits(value, to) for value in values]
    word, piece = integer_type(max(32, source.bits, to.bits), False), integer_type(to.bits, False)
    words = [e.cast(as_bits(value, integer_type(source.bits, False)), word) for value in values]
    if source.size > to.size:
        shifts = [Constant(word, shift) for shift in range(0, source.bits, to.bits)]
        pieces = [e.compute(ops.SHR, whole, shift) for whole in words for shift in shifts]
    else:
        count = to.size // source.size
        shifted = [
            e.compute(ops.SHL, part, Constant(word, k % count * source.bits)) for k, part in enumerate(words)
        ]
        groups = [shifted[start : start + count] for start in range(0, len(shifted), count)]
        pieces = [reduce(lambda a, b: e.compute(ops.OR, a, b), group) for group in groups]
    return [as_bits(e.cast(value, piece), to) for value in pieces]
