"""Comparisons, which use the true values of their operands whatever the types."""

from __future__ import annotations

import math

from cube_magic.frontend.numbers.arithmetic import ScalarFunction, meet
from cube_magic.frontend.numbers.promotion import Operand, common, convert, fits, is_float, is_literal
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import Number
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, I64, U64
from cube_magic.language.types import widened

_MIRRORED = {ops.LT: ops.GT, ops.LE: ops.GE, ops.GT: ops.LT, ops.GE: ops.LE, ops.EQ: ops.EQ, ops.NE: ops.NE}


def comparison(kind: OpDef) -> ScalarFunction:
    return lambda e, a, b: Number(compare(e, kind, a, b), BOOL)


def compare(e: Emitter, kind: OpDef, a: Operand, b: Operand) -> Value:
    if _is_typed_integer(a):
        assert isinstance(a, Number)
        if not isinstance(b, Number):
            return _integer_with_literal(e, kind, a, b)
        if is_float(b):
            return _integer_with_float(e, kind, a, b)
        if not b.literal and widened(a.type).is_signed != widened(b.type).is_signed:
            return _mixed_signs(e, kind, a, b)
    elif _is_typed_integer(b):
        return compare(e, _MIRRORED[kind], b, a)
    typing = common((a, b), widen=False)
    if typing.type.is_float and typing.type.size < 4:
        # A literal is compared as the half that it would be stored as.
        a, b = (Number(convert(e, x, typing.type), typing.type) for x in (a, b))
    return e.compute(kind, *meet(e, (a, b))[1])


def _is_typed_integer(x: Operand) -> bool:
    return not is_literal(x) and not is_float(x)


def _decided(kind: OpDef, a: float, b: float) -> Constant:
    assert kind.evaluate is not None
    return Constant(BOOL, bool(kind.evaluate(a, b)))


def _integer_with_literal(e: Emitter, kind: OpDef, a: Number, literal: float) -> Value:
    if isinstance(literal, float):
        if not math.isfinite(literal) or (kind in (ops.EQ, ops.NE) and not literal.is_integer()):
            return _decided(kind, 0, literal)
        literal = math.ceil(literal) if kind in (ops.LT, ops.GE) else math.floor(literal)
    type = widened(a.type)
    if not fits(e, literal, type):
        return _decided(kind, 0, 1 if literal > 0 else -1)
    return e.compute(kind, convert(e, a, type), convert(e, literal, type))


def _integer_with_float(e: Emitter, kind: OpDef, a: Number, b: Number) -> Value:
    """Rounding the integer keeps every order but may make a tie, which the integers then decide."""
    whole, real = e.stored_as(widened(a.type)), widened(b.type)
    x, y = convert(e, a, real), convert(e, b, real)
    rounded = e.compute(kind, x, y)
    if a.value.scalar.size < real.size:
        return rounded
    exact = e.compute(kind, convert(e, a, whole), e.cast(y, whole))
    past_the_end = e.compute(ops.GE, y, Constant(real, whole.max + 1))
    return e.select(e.compute(ops.EQ, x, y), e.select(past_the_end, _decided(kind, 0, 1), exact), rounded)


def _mixed_signs(e: Emitter, kind: OpDef, a: Number, b: Number) -> Value:
    if not widened(a.type).is_signed:
        kind, a, b = _MIRRORED[kind], b, a
    if b.type is not U64 and a.value.scalar.size == 8:
        return e.compute(kind, a.value, convert(e, b, I64))
    signed = convert(e, a, widened(a.type))
    negative = e.compute(ops.LT, signed, Constant(signed.scalar, 0))
    unsigned = e.compute(kind, convert(e, a, b.type), b.value)
    if _decided(kind, -1, 0).number:
        return e.either(negative, unsigned)
    return e.both(e.compute(ops.NOT, negative), unsigned)
