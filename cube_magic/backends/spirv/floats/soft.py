"""Correctly rounded arithmetic, for adapters whose own is approximate or flushes denormals.

Where an operand is 0, infinite or NaN, the result does not hang on the size of the others. So the adapter's own
instruction gives it, with 1 standing in for them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from cube_magic.backends.spirv.floats.formats import (
    FORMATS,
    Parts,
    copysign,
    is_below,
    is_finite,
    is_infinite,
    is_nan,
    is_negative,
    is_zero,
    magnitude,
    negated_if,
    sign_bit,
    split,
)
from cube_magic.backends.spirv.function import Cell, Function, routine
from cube_magic.backends.spirv.integers import (
    floor_divmod,
    leading_zeros,
    multiply_high,
    shift_left,
    shift_right,
)
from cube_magic.backends.spirv.values import Val, greatest, least, select
from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F64


def _is_ordinary(x: Val) -> Val:
    return is_finite(x) & ~is_zero(x)


def _stand_in(x: Val) -> Val:
    return select(_is_ordinary(x), copysign(x.like(1.0), x), x)


def _sticky(digits: Val, lost: Val) -> Val:
    return digits | lost.ne(0).to(digits.type)


def safe_exponent(x: Val) -> int:
    """A denormal changes no sum that is at least 2 ** this."""
    format = FORMATS[x.type]
    return format.fraction + 5 - format.bias


@routine
def add_small(a: Val, b: Val) -> Val:
    """Counts in units of the least denormal, if both are small. Such a sum is rounded only if it is normal."""
    format = FORMATS[a.type]
    shift = format.bias - 1 + format.fraction << format.fraction

    def in_units(x: Val) -> Val:
        size = magnitude(x)
        return copysign(
            select(size < 1 << format.fraction, size.to(x.type), (size + shift).bitcast(x.type)), x
        )

    total = in_units(a) + in_units(b)
    size = select(is_below(total, format.fraction), abs(total).to(a.bits.type), magnitude(total) - shift)
    both_small = is_below(a, safe_exponent(a) + 2) & is_below(b, safe_exponent(a) + 2)
    return select(both_small, (size | sign_bit(total)).bitcast(a.type), a + b)


@routine
def multiply(a: Val, b: Val) -> Val:
    x, y = split(a), split(b)
    digits = _sticky(multiply_high(x.digits, y.digits), x.digits * y.digits)
    size = Parts(digits, x.exponent + y.exponent + 1).normalised().rounded(a.type)
    rough = _stand_in(a) * _stand_in(b)
    return select(_is_ordinary(a) & _is_ordinary(b), copysign(size, rough), rough)


def _refinements(kind: OpDef, x: Val) -> range:
    """Newton steps after an instruction. Vulkan promises no more precision for an f64 than for an f32."""
    return range(2 if x.type is F64 and (kind, F64, F64) not in x.f.adapter.exact_on_normals else 0)


def rough_quotient(a: Val, b: Val) -> Val:
    """Right to a few last places, for numbers of moderate size."""
    quotient = a / b
    for _ in _refinements(ops.DIV, a):
        quotient += (a - quotient * b) / b
    return quotient


def _rough_root(x: Val) -> Val:
    root = x.f.glsl("Sqrt", x)
    for _ in _refinements(ops.SQRT, x):
        root += (x - root * root) / (root * 2.0)
    return root


@routine
def divide(a: Val, b: Val) -> Val:
    """The remainder mends the last places of a rough quotient."""
    type, places = a.type, FORMATS[a.type].fraction + 3
    x, y = split(a), split(b)
    divisor = y.integer(type).signed
    guess = (rough_quotient(x.mantissa(type), y.mantissa(type)) * 2.0**places).to(divisor.type)
    correction, lost = floor_divmod((x.integer(type).signed << places) - guess * divisor, divisor)
    digits = _sticky((guess + correction).bits << 1, lost)
    size = Parts(digits, x.exponent - y.exponent + (type.bits - 2 - places)).normalised().rounded(type)
    size = select(is_zero(a) | is_infinite(b), 0.0, select(is_infinite(a) | is_zero(b), math.inf, size))
    undefined = is_nan(a) | is_nan(b) | (is_zero(a) & is_zero(b)) | (is_infinite(a) & is_infinite(b))
    return select(undefined, math.nan, negated_if(is_negative(a) ^ is_negative(b), size))


@routine
def square_root(a: Val) -> Val:
    type, fraction = a.type, FORMATS[a.type].fraction
    x = split(a)
    odd = x.exponent & 1
    square = x.integer(type).signed << odd + (fraction + 2)
    mantissa = x.mantissa(type)
    root = (_rough_root(select(odd.eq(0), mantissa, mantissa * 2.0)) * 2.0 ** (fraction + 1)).to(square.type)
    root += floor_divmod(square - root * root, root << 1)[0]
    root -= (square - root * root < 0).to(root.type)
    digits = _sticky(root.bits << type.bits - 2 - fraction, square - root * root)
    size = select(_is_ordinary(a), Parts(digits, x.exponent >> 1).rounded(type), a)
    return select(is_negative(a) & ~is_zero(a), math.nan, size)


class _Wide(NamedTuple):
    """An unsigned integer of two words."""

    high: Val
    low: Val

    def shifted_right(self, count: Val) -> _Wide:
        """Sets the last bit if any is lost."""
        width = self.low.type.bits
        far = count >= width
        near = _Wide(select(far, 0, self.high), select(far, _sticky(self.high, self.low), self.low))
        count = least(select(far, count - width, count), width).to(self.low.type)
        low = shift_right(near.low, count) | shift_left(near.high, width - count)
        return _Wide(shift_right(near.high, count), _sticky(low, shift_left(near.low, width - count)))

    def plus(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(self.high + other.high + (low < other.low).to(low.type), low)

    def negated_if(self, condition: Val) -> _Wide:
        high = ~self.high + self.low.eq(0).to(self.low.type)
        return _Wide(select(condition, high, self.high), select(condition, -self.low, self.low))

    def parts(self, exponent: Val) -> Parts:
        width, short = self.low.type.bits, self.high.eq(0)
        high, low = select(short, self.low, self.high), select(short, 0, self.low)
        spare = leading_zeros(high)
        digits = _sticky(high << spare | low >> 1 >> width - 1 - spare, low << spare)
        return Parts(digits, select(short, exponent - width, exponent) - spare)


@routine
def multiply_add(a: Val, b: Val, c: Val) -> Val:
    """Both terms get two spare bits on top, for the carry and the sign."""
    x, y, z = split(a), split(b), split(c)
    first, second = x.digits >> 1, y.digits >> 1
    product, product_exponent = (
        _Wide(multiply_high(first, second), first * second),
        x.exponent + y.exponent + 3,
    )
    addend = _Wide(select(is_zero(c), 0, z.digits >> 2), first.like(0))
    addend_exponent = select(is_zero(c), product_exponent, z.exponent + 2)
    exponent = greatest(product_exponent, addend_exponent)
    total = (
        product.shifted_right(exponent - product_exponent)
        .negated_if(is_negative(a) ^ is_negative(b))
        .plus(addend.shifted_right(exponent - addend_exponent).negated_if(is_negative(c)))
    )
    negative = total.high.signed < 0
    size = total.negated_if(negative).parts(exponent).rounded(a.type)
    result = select((total.high | total.low).eq(0), 0.0, negated_if(negative, size))
    rough = _stand_in(a) * _stand_in(b)
    special = select(is_zero(rough) & ~is_zero(c), c, rough + _stand_in(c))
    return select(_is_ordinary(rough) & is_finite(c), result, special)


@routine
def remainder(a: Val, b: Val) -> Val:
    """C's `fmod`, by long division that takes as many digits at a time as a word has to spare."""
    f, type = Function.of(a), a.type
    spare = type.bits - 1 - FORMATS[type].fraction
    x, y = split(a), split(b)
    undefined = ~is_finite(a) | is_nan(b) | is_zero(b)
    trivial = undefined | (magnitude(a) < magnitude(b))
    divisor = y.integer(type) | 1 << FORMATS[type].fraction
    rest, places = Cell(x.integer(type) % divisor), Cell(select(trivial, 0, x.exponent - y.exponent))
    with f.loop() as loop:
        f.jump_if(places.value <= 0, loop.end)
        rest.value = (rest.value << least(places.value, spare)) % divisor
        places.value -= spare
    size = select(rest.value.eq(0), 0.0, Parts(rest.value, y.exponent + spare).normalised().rounded(type))
    return select(undefined, math.nan, select(trivial, a, copysign(size, a)))
