"""The float ops that have one right result. Each takes the adapter's instruction as far as that was seen to hold."""

from __future__ import annotations

import operator
from collections.abc import Callable

from cube_magic.backends.spirv.floats import soft
from cube_magic.backends.spirv.floats.formats import (
    FORMATS,
    copysign,
    is_below,
    is_finite,
    is_nan,
    is_negative,
    magnitude,
    sign_bit,
)
from cube_magic.backends.spirv.function import Cell, Function
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import I32

NATIVE: dict[OpDef, Callable[..., Val]] = {
    ops.ADD: operator.add,
    ops.MUL: operator.mul,
    ops.DIV: operator.truediv,
    ops.SQRT: lambda x: x.f.glsl("Sqrt", *x.f.hidden(x)),
    ops.FMA: lambda a, b, c: a.f.glsl("Fma", *a.f.hidden(a, b, c)),
}
_SOFT: dict[OpDef, Callable[..., Val]] = {
    ops.ADD: lambda a, b: soft.multiply_add(a, a.like(1.0), b),
    ops.MUL: soft.multiply,
    ops.DIV: soft.divide,
    ops.SQRT: soft.square_root,
    ops.FMA: soft.multiply_add,
}


def _may_have_flushed(kind: OpDef, result: Val, operands: tuple[Val, ...]) -> Val:
    if kind is ops.ADD:
        return is_below(result, soft.safe_exponent(result))
    doubtful = is_below(result, 2 - FORMATS[result.type].bias) | ~is_finite(result)
    for operand in operands if kind is ops.FMA else ():
        doubtful |= magnitude(operand) - 1 < 1 << FORMATS[result.type].fraction
    return doubtful


def _rounded(kind: OpDef) -> Callable[..., Val]:
    def compute(*operands: Val) -> Val:
        f, type = Function.of(operands[0]), operands[0].type
        if (f.shader.fast_math and kind is not ops.FMA) or (kind, type, type) in f.adapter.exact:
            return NATIVE[kind](*operands)
        if (kind, type, type) not in f.adapter.exact_on_normals:
            return _SOFT[kind](*operands)
        result = Cell(NATIVE[kind](*operands))
        if not f.shader.fast_math:
            with f.when(_may_have_flushed(kind, result.value, operands)):
                result.value = (soft.add_small if kind is ops.ADD else _SOFT[kind])(*operands)
        return result.take()

    return compute


_add = _rounded(ops.ADD)


def _rank(x: Val) -> Val:
    """An integer in the order of the floats, with both zeros alike."""
    size = magnitude(x).signed
    return select(is_negative(x), -size, size)


def _comparison(holds: Callable[[Val, Val], Val]) -> Callable[[Val, Val], Val]:
    return lambda a, b: holds(_rank(a), _rank(b)) & ~(is_nan(a) | is_nan(b))


equal = _comparison(Val.eq)


def _extreme(wins: Callable[[Val, Val], Val]) -> Callable[[Val, Val], Val]:
    def rank(x: Val) -> Val:
        return select(is_negative(x), ~magnitude(x), x.bits).signed

    return lambda a, b: select((wins(rank(a), rank(b)) & ~is_nan(a)) | is_nan(b), a, b)


def _whole(goes_out: Callable[[Val, Val, Val, Val], Val]) -> Callable[[Val], Val]:
    """`goes_out(x, rest, half, is_odd)` tells whether the digits that are cut off take x away from 0."""

    def compute(x: Val) -> Val:
        format, size = FORMATS[x.type], magnitude(x)
        small = is_below(x, 0)
        unit = size.like(1) << format.bias + format.fraction - (size >> format.fraction).to(I32)
        rest = select(small, size, size & unit - 1)
        half = select(small, format.power(-1), unit >> 1)
        out = goes_out(x, rest, half, ~small & (size & unit).ne(0))
        whole = size - rest + select(out, select(small, format.power(0), unit), 0)
        return select(is_below(x, format.fraction), (whole | sign_bit(x)).bitcast(x.type), x)

    return compute


RULES: dict[OpDef, Callable[..., Val]] = {
    **{kind: _rounded(kind) for kind in NATIVE},
    ops.SUB: lambda a, b: _add(a, -b),
    ops.FMOD: soft.remainder,
    ops.NEG: operator.neg,
    ops.ABS: abs,
    ops.COPYSIGN: copysign,
    ops.MIN: _extreme(operator.lt),
    ops.MAX: _extreme(operator.gt),
    ops.EQ: equal,
    ops.NE: lambda a, b: ~equal(a, b),
    ops.LT: _comparison(operator.lt),
    ops.LE: _comparison(operator.le),
    ops.GT: _comparison(operator.gt),
    ops.GE: _comparison(operator.ge),
    ops.TRUNC: _whole(lambda x, rest, half, is_odd: is_odd.like(False)),
    ops.FLOOR: _whole(lambda x, rest, half, is_odd: rest.ne(0) & is_negative(x)),
    ops.CEIL: _whole(lambda x, rest, half, is_odd: rest.ne(0) & ~is_negative(x)),
    ops.RINT: _whole(lambda x, rest, half, is_odd: (rest > half) | (rest.eq(half) & is_odd)),
}
