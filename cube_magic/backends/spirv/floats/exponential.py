"""Exponentials, logarithms, and what is made of them.

Vulkan has these only for f32, loosely, and with no promise at the edges. So each is a series here, for either
width. Nothing inside a series is denormal unless it is too small to matter.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from cube_magic.backends.spirv.floats import exact
from cube_magic.backends.spirv.floats.formats import (
    FORMATS,
    copysign,
    is_below,
    is_finite,
    is_infinite,
    is_nan,
    is_negative,
    is_zero,
    magnitude,
    negated_if,
    power_of_two,
    scaled,
    split,
)
from cube_magic.backends.spirv.floats.soft import rough_quotient
from cube_magic.backends.spirv.function import routine
from cube_magic.backends.spirv.values import Val, greatest, select
from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F32, I32

_LN2 = Fraction(Decimal(2).ln())
_LN2_HIGH = 355 / 512
"""Has so few bits that its product with any exponent is exact."""
_LN2_LOW = float(_LN2 - Fraction(_LN2_HIGH))
_ERF_IS_ONE = 6.0


def polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """The driver may fuse its steps or not."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = x.f.glsl("Fma", total, x, x.like(coefficient))
    return total


def series(x: Val, coefficient: Callable[[int], float], largest: float) -> Val:
    """As many terms as matter for |x| <= largest."""
    negligible = abs(coefficient(0)) * 2.0 ** -(FORMATS[x.type].fraction + 2)
    count = next(n for n in range(1, 99) if abs(coefficient(n)) * largest**n < negligible)
    return polynomial(x, [coefficient(n) for n in range(count)])


def near_zero(x: Val, result: Val) -> Val:
    """For a function that leaves a NaN alone, and a number that is tiny too."""
    return select(is_below(x, -FORMATS[x.type].fraction - 2) | is_nan(x), x, result)


def _limited(x: Val, limit: float) -> Val:
    return select(magnitude(x) < x.like(limit).bits, x, copysign(x.like(limit), x))


def _overflowing(x: Val) -> float:
    """2 ** this is infinite and 2 ** -this is 0, with room to spare."""
    return 1.25 * FORMATS[x.type].bias


def _nearest(x: Val) -> Val:
    return (x + copysign(x.like(0.5), x)).to(I32)


def _small_expm1(x: Val) -> Val:
    return x + x * x * series(x, lambda n: 1 / math.factorial(n + 2), 0.35)


def _split_exp(x: Val, tail: Val | None = None) -> tuple[Val, Val]:
    """(m, n) with exp(x + tail) = (1 + m) * 2 ** n."""
    x = _limited(x, _overflowing(x) * math.log(2))
    exponent = _nearest(x * (1 / math.log(2)))
    whole = exponent.to(x.type)
    low = whole * _LN2_LOW if tail is None else whole * _LN2_LOW - tail
    return _small_expm1(x - whole * _LN2_HIGH - low), exponent


@routine
def exp(x: Val, *, halved: bool = False) -> Val:
    rest, exponent = _split_exp(x)
    return select(is_nan(x), x, scaled(rest + 1.0, exponent - halved))


@routine
def exp2(x: Val) -> Val:
    limited = _limited(x, _overflowing(x))
    exponent = _nearest(limited)
    rest = _small_expm1((limited - exponent.to(x.type)) * math.log(2))
    return select(is_nan(x), x, scaled(rest + 1.0, exponent))


@routine
def expm1(x: Val) -> Val:
    rest, exponent = _split_exp(greatest(x, -40.0))
    scale = power_of_two(exponent, x.type)
    return near_zero(x, select(exponent > 60, scaled(rest + 1.0, exponent), scale * rest + (scale - 1.0)))


def _near_one(x: Val) -> tuple[Val, Val]:
    """(d, n) with |x| = (1 + d) * 2 ** n, and d as near to 0 as can be."""
    parts = split(x)
    mantissa = parts.mantissa(x.type)
    high = mantissa > math.sqrt(2)
    return select(high, mantissa * 0.5, mantissa) - 1.0, (parts.exponent + high.to(I32)).to(x.type)


def _logarithm(combine: Callable[[Val, Val], Val]) -> Callable[[Val], Val]:
    """By log(1 + d) = 2 atanh(d / (d + 2)). `combine` gets that and the exponent."""

    @routine
    def compute(x: Val) -> Val:
        d, exponent = _near_one(x)
        s = rough_quotient(d, d + 2.0)
        square = s * s
        result = combine(d - s * (d - square * series(square, lambda n: 2 / (2 * n + 3), 0.03)), exponent)
        result = select(is_negative(x), math.nan, select(is_finite(x), result, x))
        return select(is_zero(x), -math.inf, result)

    return compute


log = _logarithm(lambda rest, exponent: exponent * _LN2_HIGH + (exponent * _LN2_LOW + rest))


@routine
def log1p(x: Val) -> Val:
    total = x + 1.0
    lost = select(is_zero(total) | ~is_below(total, 60), 0.0, rough_quotient(x - (total - 1.0), total))
    return near_zero(x, log(total) + lost)


class _Pair(NamedTuple):
    """A number of twice the precision, as the sum of two."""

    high: Val
    low: Val

    @staticmethod
    def of(model: Val, number: Fraction) -> _Pair:
        high = float(model.type(float(number)))
        return _Pair(model.like(high), model.like(float(number - Fraction(high))))

    @staticmethod
    def sum(a: Val, b: Val) -> _Pair:
        high = a + b
        from_b = high - a
        return _Pair(high, (a - (high - from_b)) + (b - from_b))

    @staticmethod
    def product(a: Val, b: Val) -> _Pair:
        upper = -1 << (FORMATS[a.type].fraction + 2) // 2
        a_high, b_high = ((x.bits & upper).bitcast(x.type) for x in (a, b))
        a_low, b_low, high = a - a_high, b - b_high, a * b
        return _Pair(high, a_high * b_high - high + a_high * b_low + a_low * b_high + a_low * b_low)

    def plus(self, other: _Pair) -> _Pair:
        high, low = _Pair.sum(self.high, other.high)
        return _Pair.sum(high, low + self.low + other.low)

    def times(self, other: _Pair) -> _Pair:
        high, low = _Pair.product(self.high, other.high)
        return _Pair(high, low + self.high * other.low + self.low * other.high)


def _precise_log(x: Val) -> _Pair:
    d, exponent = _near_one(x)
    zero, divisor = x.like(0.0), _Pair.sum(d, x.like(2.0))
    rough = rough_quotient(d, divisor.high)
    back = divisor.times(_Pair(rough, zero))
    s = _Pair(rough, rough_quotient(d - back.high - back.low, divisor.high))
    square = s.times(s)
    tail = _Pair(square.high * series(square.high, lambda n: 2 / (2 * n + 5), 0.03), zero)
    factor = square.times(_Pair.of(x, Fraction(2, 3)).plus(tail)).plus(_Pair(x.like(2.0), zero))
    return s.times(factor).plus(_Pair.of(x, _LN2).times(_Pair(exponent, zero)))


@routine
def power(x: Val, y: Val) -> Val:
    high, low = _precise_log(x).times(_Pair(_limited(y, 2.0**70), y.like(0.0)))
    rest, exponent = _split_exp(high, select(is_below(high, 10), low, 0.0))
    extreme = select(is_zero(x) ^ is_negative(y), x.like(0.0), math.inf)
    size = select(is_zero(x) | is_infinite(x), extreme, scaled(rest + 1.0, exponent))
    is_whole = exact.truncate(y).bits.eq(y.bits)
    is_odd = is_whole & exact.truncate(y * 0.5).bits.ne((y * 0.5).bits)
    undefined = is_nan(x) | is_nan(y) | (is_negative(x) & is_finite(x) & ~is_zero(x) & ~is_whole)
    result = select(undefined, math.nan, negated_if(is_negative(x) & is_odd, size))
    return select(is_zero(y) | x.bits.eq(x.like(1.0).bits), 1.0, result)


@routine
def hypot(a: Val, b: Val) -> Val:
    swap = magnitude(a) < magnitude(b)
    large, small = abs(select(swap, b, a)), select(swap, a, b)
    x, y = split(large), split(small)
    first = x.mantissa(a.type)
    second = y.mantissa(a.type) * power_of_two(greatest(y.exponent - x.exponent, -60), a.type)
    size = scaled(exact.square_root(first * first + second * second), x.exponent)
    size = select(is_zero(small) | is_nan(large), large, size)
    return select(is_infinite(a) | is_infinite(b), math.inf, size)


@routine
def sinh(x: Val) -> Val:
    t = expm1(abs(x))
    size = select(is_below(x, 5), (t + rough_quotient(t, t + 1.0)) * 0.5, exp(abs(x), halved=True))
    return near_zero(x, copysign(size, x))


@routine
def cosh(x: Val) -> Val:
    half = exp(abs(x), halved=True)
    return select(is_below(x, 5), half + rough_quotient(x.like(0.25), half), half)


@routine
def tanh(x: Val) -> Val:
    t = expm1(abs(_limited(x, 20.0)) * 2.0)
    small = is_below(t, 1)
    ratio = rough_quotient(select(small, t, 2.0), t + 2.0)
    return near_zero(x, copysign(select(small, ratio, 1.0 - ratio), x))


def _log_of_double(x: Val, otherwise: Val) -> Val:
    """log(2x) for a huge x, and else log(1 + otherwise)."""
    moderate = is_below(x, 30)
    return log1p(select(moderate, otherwise, x - 1.0)) + select(moderate, x.like(0.0), math.log(2))


@routine
def asinh(x: Val) -> Val:
    size, square = abs(x), x * x
    excess = rough_quotient(square, exact.square_root(square + 1.0) + 1.0)
    return near_zero(x, copysign(_log_of_double(size, size + excess), x))


@routine
def acosh(x: Val) -> Val:
    t = x - 1.0
    return select(is_negative(t), math.nan, _log_of_double(x, t + exact.square_root(t * (t + 2.0))))


@routine
def atanh(x: Val) -> Val:
    size = select(is_below(x, 1), log1p(exact.divide(abs(x) * 2.0, 1.0 - abs(x))) * 0.5, math.nan)
    return near_zero(x, copysign(size, x))


@functools.cache
def _erfc_fit(degree: int) -> list[float]:
    """erfc(x) * exp(x * x), as a polynomial in t = 2.4 / x - 1.4, which goes from 1 to -1."""
    curve = np.vectorize(lambda t: math.erfc(x := 2.4 / (t + 1.4)) * math.exp(x * x))
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(curve, degree)))


@routine
def erf(x: Val) -> Val:
    size = abs(_limited(x, _ERF_IS_ONE))
    square = size * size
    slope = series(
        square, lambda n: 2 / math.sqrt(math.pi) / (math.factorial(n) * (2 * n + 1) * (-1) ** n), 1
    )
    t = rough_quotient(x.like(2.4), size) - 1.4
    far = 1.0 - exp(-square) * polynomial(t, _erfc_fit(10 if x.type is F32 else 24))
    return select(is_nan(x), x, select(is_below(x, 0), exact.multiply(x, slope), copysign(far, x)))


RULES: dict[OpDef, Callable[..., Val]] = {
    ops.EXP: exp,
    ops.EXP2: exp2,
    ops.EXPM1: expm1,
    ops.LOG: log,
    ops.LOG2: _logarithm(lambda rest, exponent: exponent + rest * (1 / math.log(2))),
    ops.LOG10: _logarithm(lambda rest, exponent: exponent * math.log10(2) + rest * math.log10(math.e)),
    ops.LOG1P: log1p,
    ops.POW: power,
    ops.RSQRT: lambda x: exact.divide(x.like(1.0), exact.square_root(x)),
    ops.HYPOT: hypot,
    ops.SINH: sinh,
    ops.COSH: cosh,
    ops.TANH: tanh,
    ops.ASINH: asinh,
    ops.ACOSH: acosh,
    ops.ATANH: atanh,
    ops.ERF: erf,
}
