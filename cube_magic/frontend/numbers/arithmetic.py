"""Arithmetic and bit operators on run-time numbers, and how any function of numbers extends to vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cube_magic.frontend.numbers.promotion import (
    Operand,
    Typing,
    alone,
    as_type,
    common,
    convert,
    fits,
    integer,
    is_float,
    is_literal,
    operand,
    operand_of,
)
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.protocol import rule_for
from cube_magic.frontend.trace.values import Number
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.nodes import FALSE, Constant, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, F32, F64, I32, I64, U64, Scalar

ScalarFunction = Callable[..., Operand]
"""Takes the emitter, then operands."""

_LARGEST_MULTIPLIED_POWER = 4


def by_lane(e: Emitter, function: ScalarFunction, *arguments: Any, narrow: bool = True) -> Any:
    """Applies a function of numbers, to each element of an argument that has several."""
    for argument in arguments:
        if type(argument) is not Number and (by_element := rule_for(argument, "by_element")):
            return by_element(e, function, arguments, narrow)
    return function(e, *[operand(e, argument) for argument in arguments])


def is_numeric(*operands: Any) -> bool:
    return all(operand_of(x) is not None or rule_for(x, "by_element") for x in operands)


def meet(e: Emitter, operands: Sequence[Operand], typing: Typing | None = None) -> tuple[Typing, list[Value]]:
    typing = typing or common(operands)
    return typing, [as_type(e, x, typing.type) for x in operands]


def float_typing(operands: Sequence[Operand]) -> Typing:
    """For an operation that always gives a float."""
    typing = common(operands)
    if typing.type.is_float:
        return typing
    return Typing(F64, typing.literal) if typing.type in (I64, U64) else Typing(F32, guessed=True)


def elementwise(kind: OpDef) -> ScalarFunction:
    def function(e: Emitter, *operands: Operand) -> Operand:
        typing, values = meet(e, operands)
        return typing.number(e.compute(kind, *values))

    return function


def on_floats(kind: OpDef) -> ScalarFunction:
    def function(e: Emitter, *operands: Operand) -> Operand:
        typing, values = meet(e, operands, float_typing(operands))
        return typing.number(e.compute(kind, *values))

    return function


add = elementwise(ops.ADD)
subtract = elementwise(ops.SUB)
multiply = elementwise(ops.MUL)
negate = elementwise(ops.NEG)
absolute = elementwise(ops.ABS)
minimum = elementwise(ops.MIN)
maximum = elementwise(ops.MAX)
divide = on_floats(ops.DIV)


def plus(e: Emitter, x: Operand) -> Operand:
    typing, (value,) = meet(e, [x])
    return typing.number(value)


def floor_divide(e: Emitter, a: Operand, b: Operand) -> Operand:
    typing, (x, y) = meet(e, (a, b))
    if typing.type.is_float:
        return typing.number(_float_floor_divide(e, x, y))
    check_divisor(e, y)
    return typing.number(e.compute(ops.FLOOR_DIV, x, y))


def modulo(e: Emitter, a: Operand, b: Operand) -> Operand:
    typing, (x, y) = meet(e, (a, b))
    if typing.type.is_float:
        return typing.number(_float_modulo(e, x, y))
    check_divisor(e, y)
    return typing.number(e.compute(ops.MOD, x, y))


def check_divisor(e: Emitter, divisor: Value) -> None:
    if not (isinstance(divisor, Constant) and divisor.number):
        nonzero = e.compute(ops.NE, divisor, Constant(divisor.scalar, 0))
        e.check(nonzero, Check(Fault.ZERO_DIVISION, message="integer division or modulo by zero"))


def _truncated_remainder(e: Emitter, x: Value, y: Value) -> tuple[Value, Value]:
    """C's remainder, and whether its sign is not Python's, which is the divisor's."""
    zero = Constant(x.scalar, 0.0)
    rest = e.compute(ops.FMOD, x, y)
    signs_differ = e.compute(ops.NE, e.compute(ops.LT, rest, zero), e.compute(ops.LT, y, zero))
    return rest, e.both(e.compute(ops.NE, rest, zero), signs_differ)


def _float_modulo(e: Emitter, x: Value, y: Value) -> Value:
    rest, wrong_sign = _truncated_remainder(e, x, y)
    return e.select(wrong_sign, e.compute(ops.ADD, rest, y), e.compute(ops.COPYSIGN, rest, y))


def _float_floor_divide(e: Emitter, x: Value, y: Value) -> Value:
    """Consistent with `%`, which flooring the rounded quotient is not: 1.0 // 0.1 is 9.0."""
    zero, half, one = (Constant(x.scalar, number) for number in (0.0, 0.5, 1.0))
    rest, wrong_sign = _truncated_remainder(e, x, y)
    whole = e.compute(ops.DIV, e.compute(ops.SUB, x, rest), y)
    whole = e.select(wrong_sign, e.compute(ops.SUB, whole, one), whole)
    below = e.compute(ops.FLOOR, whole)
    rounded_down = e.compute(ops.GT, e.compute(ops.SUB, whole, below), half)
    nearest = e.select(rounded_down, e.compute(ops.ADD, below, one), below)
    plain = e.compute(ops.DIV, x, y)
    return e.select(e.compute(ops.EQ, y, zero), plain, e.compute(ops.COPYSIGN, nearest, plain))


def power(e: Emitter, base: Operand, exponent: Operand) -> Operand:
    if is_float(base) or is_float(exponent) or (isinstance(exponent, int) and exponent < 0):
        return _float_power(e, base, exponent)
    if isinstance(exponent, int):
        typing, (x,) = meet(e, [base])
        return typing.number(_multiplied_out(e, x, exponent))
    typing, (x, count) = meet(e, (base, exponent))
    assert isinstance(exponent, Number)
    if exponent.type.is_signed:
        message = "an integer cannot be raised to the negative power {}; make the base a float"
        enough = e.compute(ops.GE, e.cast(exponent.value, I64), Constant(I64, 0))
        e.check(enough, Check(Fault.ASSERTION, message=message), exponent.value)
    return typing.number(_repeated_squaring(e, x, count))


def _float_power(e: Emitter, base: Operand, exponent: Operand) -> Operand:
    typing, (x, y) = meet(e, (base, exponent), float_typing((base, exponent)))
    if not isinstance(exponent, Number):
        if exponent in range(_LARGEST_MULTIPLIED_POWER + 1):
            return typing.number(_multiplied_out(e, x, int(exponent)))
        if exponent == -1:
            return typing.number(e.compute(ops.DIV, Constant(x.scalar, 1.0), x))
        if exponent == 0.5:
            return typing.number(e.compute(ops.SQRT, x))
    return typing.number(e.compute(ops.POW, x, y))


def _multiplied_out(e: Emitter, x: Value, exponent: int) -> Value:
    if exponent == 0:
        return Constant(x.scalar, 1)
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = e.compute(ops.MUL, result, result)
        result = e.compute(ops.MUL, result, x) if bit == "1" else result
    return result


def _repeated_squaring(e: Emitter, x: Value, count: Value) -> Value:
    type = x.scalar
    zero, one = Constant(type, 0), Constant(type, 1)
    if x == Constant(type, 2):
        return e.compute(ops.SHL, one, count)
    bits = e.cast(e.compute(ops.SUB, Constant(type, type.bits), e.compute(ops.LEADING_ZEROS, count)), I32)
    body = Region()
    loop = e.emit(ops.FOR, (Constant(I32, 0), bits, Constant(I32, 1), one, x), (type, type), regions=(body,))
    bit, result, square = body.args = [Value(carried, loop) for carried in (I32, type, type)]
    with e.inside(body):
        is_set = e.compute(
            ops.NE, e.compute(ops.AND, e.compute(ops.SHR, count, e.cast(bit, type)), one), zero
        )
        product = e.select(is_set, e.compute(ops.MUL, result, square), result)
        e.emit(ops.CONTINUE, (product, e.compute(ops.MUL, square, square)), attr=loop)
    return loop.results[0]


def _bitwise(kind: OpDef) -> ScalarFunction:
    def function(e: Emitter, a: Operand, b: Operand) -> Operand:
        operands = [
            x if isinstance(x, bool) else integer(e, x, "an operand of a bit operator") for x in (a, b)
        ]
        typing = common(operands, widen=False)
        typing = typing if typing.type is BOOL else common(operands)
        if typing.type in (I64, U64) and any(_is_narrow_bit(e, x) for x in operands):
            e.warn("this shift is done in 32 bits, and only then meets 64. Write u64(1) << n or i64(1) << n.")
        return typing.number(e.compute(kind, *(_mask(e, x, typing.type) for x in operands)))

    return function


def _is_narrow_bit(e: Emitter, x: Operand) -> bool:
    """Whether it is `1 << n`, or a mask made of that, for an n that may be past 31."""
    op = x.value.op if isinstance(x, Number) and x.value.scalar.size == 4 else None
    while op is not None and op.kind in (ops.NOT, ops.SUB):
        op = op.operands[0].op
    if op is None or op.kind is not ops.SHL:
        return False
    shifted, count = op.operands
    return isinstance(shifted, Constant) and count is not e.positions.get("UNIT_POS_PLANE")


def _mask(e: Emitter, x: Operand, type: Scalar) -> Value:
    """A literal need only have few enough bits, whatever its sign."""
    is_mask = isinstance(x, int) and x.bit_length() <= e.stored_as(type).bits
    return convert(e, x, type) if is_mask else as_type(e, x, type)


bit_and = _bitwise(ops.AND)
bit_or = _bitwise(ops.OR)
bit_xor = _bitwise(ops.XOR)


def invert(e: Emitter, x: Operand) -> Operand:
    """On a bool this is `not`, as in NumPy, so that `a & ~b` means what it seems to."""
    if isinstance(x, Number) and x.type is BOOL:
        return Number(e.compute(ops.NOT, x.value), BOOL)
    typing, (value,) = meet(e, [integer(e, x, "the operand of `~`")])
    return typing.number(e.compute(ops.NOT, value))


def _shift(kind: OpDef) -> ScalarFunction:
    def function(e: Emitter, a: Operand, b: Operand) -> Operand:
        x, count = integer(e, a, "the left side of a shift"), integer(e, b, "a shift count")
        typing = common((x, count) if is_literal(x) else (x,))
        if isinstance(x, int) and not fits(e, x, typing.type):
            typing = common([alone(e, x)])
        type = e.stored_as(typing.type)
        return typing.number(
            e.compute(kind, as_type(e, x, typing.type), small_count(e, count, type, type.bits))
        )

    return function


def small_count(e: Emitter, count: int | Number, type: Scalar, limit: int) -> Value:
    """A count as `type`, such that one outside 0 to `limit` stays outside, whatever narrowing drops."""
    if isinstance(count, int):
        return Constant(type, count if 0 <= count < limit else limit)
    if count.value.scalar.size <= type.size:
        return e.cast(count.value, type)
    inside = in_bounds(e, count.value, Constant(count.value.scalar, limit))
    return e.select(inside, e.cast(count.value, type), Constant(type, limit))


def in_bounds(e: Emitter, index: Value, length: Value) -> Value:
    if isinstance(index, Constant) and index.number < 0:
        return FALSE
    if isinstance(index, Constant) and isinstance(length, Constant):
        return Constant(BOOL, index.number < length.number)
    return e.value(ops.IN_BOUNDS, index, length)


shift_left = _shift(ops.SHL)
shift_right = _shift(ops.SHR)
