"""Exponentials, logarithms, and what is made of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F32, I32, integer_type
from cube_magic.lowering.math.terms import (
    Term,
    at_most,
    copysign,
    is_below,
    is_infinite,
    is_nan,
    is_negative,
    is_zero,
    magnitude,
    multiply_add,
    near_zero,
    negated_if,
    polynomial,
    power_of_two,
    select,
    series,
    split,
)

_LN2 = Fraction(Decimal(2).ln())
_LN2_HIGH = 355 / 512
"""Has so few bits that its product with any exponent is exact."""
_LN2_LOW = float(_LN2 - Fraction(_LN2_HIGH))
_ERF_IS_ONE = 6.0
_ERF_SERIES_ENDS = 1.125
"""The fit that takes over starts at 1, but is 6 last places off there."""


def _limited(x: Term, limit: float) -> Term:
    return copysign(at_most(x, limit), x)


def _capped(x: Term, limit: float) -> Term:
    """Keeps a NaN."""
    return select(x > limit, limit, x)


def _saturating(x: Term) -> int:
    """2 ** this is infinite, and 2 ** -this is 0."""
    return x.bias + x.fraction + 1


def _nearest(x: Term, factor: float) -> tuple[Term, Term]:
    """The whole number nearest to `x * factor`, as a float and as an integer."""
    rounder = x.like(
        1.5 * 2.0**x.fraction
    )  # Next to it the last place is 1, so the sum's low bits are the integer.
    shifted = multiply_add(x, factor, rounder)
    return shifted - rounder, (shifted.bits - rounder.bits).to(I32)


def _small_expm1(x: Term) -> Term:
    return multiply_add(x * x, series(x, lambda n: 1 / math.factorial(n + 2), 0.35, weight=0.35), x)


def _split_exp(x: Term, tail: Term | None = None) -> tuple[Term, Term]:
    """(m, n) with exp(x + tail) = (1 + m) * 2 ** n, for an x of moderate size."""
    whole, exponent = _nearest(x, 1 / math.log(2))
    rest = multiply_add(whole, -_LN2_HIGH, x)
    rest = multiply_add(whole, -_LN2_LOW, rest) if tail is None else rest - (whole * _LN2_LOW - tail)
    return _small_expm1(rest), exponent


def _split_exp2(x: Term) -> tuple[Term, Term]:
    whole, exponent = _nearest(x, 1.0)
    return _small_expm1((x - whole) * math.log(2)), exponent


def _scaled(rest: Term, exponent: Term) -> Term:
    return (rest + 1.0).apply(ops.LDEXP, exponent)


def _exponential(base: float, parts: Callable[[Term], tuple[Term, Term]]) -> Callable[[Term], Term]:
    """Computes nothing small for inputs such as -inf, since an underflow is slow on some processors."""

    def compute(x: Term) -> Term:
        limit = _saturating(x) / math.log2(base)
        vanishes = x < -limit
        return select(vanishes, 0.0, _scaled(*parts(select(vanishes, 0.0, _capped(x, limit)))))

    return compute


def _minus_one(rest: Term, exponent: Term) -> Term:
    scale = power_of_two(exponent, rest)
    return multiply_add(scale, rest, scale - 1.0)


def expm1(x: Term) -> Term:
    rest, exponent = _split_exp(
        select(is_negative(x), -at_most(x, 40.0), at_most(x, _saturating(x) * math.log(2)))
    )
    return near_zero(x, select(exponent > 60, _scaled(rest, exponent), _minus_one(rest, exponent)))


def _near_one(x: Term) -> tuple[Term, Term]:
    """(d, n) with x = (1 + d) * 2 ** n, and d as near to 0 as can be."""
    mantissa, exponent = split(x, math.sqrt(0.5))
    return mantissa - 1.0, exponent.to(x.type)


def _logarithm(combine: Callable[[Term, Term], Term]) -> Callable[[Term], Term]:
    """By log(1 + d) = 2 atanh(d / (d + 2)). `combine` gets that and the exponent."""

    def compute(x: Term) -> Term:
        d, exponent = _near_one(x)
        s = d / (d + 2.0)
        square = s * s
        tail = square * series(square, lambda n: 2 / (2 * n + 3), 0.03, weight=0.015)
        result = select(x.bits < x.like(math.inf).bits, combine(multiply_add(s, tail - d, d), exponent), x)
        return select(x.bits > 0, result, select(is_zero(x), x.like(-math.inf), math.nan))

    return compute


def log1p(x: Term) -> Term:
    total = x + 1.0
    lost = select(is_zero(total) | ~is_below(total, 2.0**60), 0.0, (x - (total - 1.0)) / total)
    return near_zero(x, total.apply(ops.LOG) + lost)


class _Pair(NamedTuple):
    """A number of twice the precision, as the sum of two."""

    high: Term
    low: Term

    @staticmethod
    def of(model: Term, number: Fraction) -> _Pair:
        high = float(model.type(float(number)))
        return _Pair(model.like(high), model.like(float(number - Fraction(high))))

    @staticmethod
    def sum(a: Term, b: Term) -> _Pair:
        high = a + b
        from_b = high - a
        return _Pair(high, (a - (high - from_b)) + (b - from_b))

    @staticmethod
    def product(a: Term, b: Term) -> _Pair:
        upper = -1 << (a.fraction + 2) // 2
        a_high, b_high = ((x.bits & upper).bitcast(x.type) for x in (a, b))
        a_low, b_low, high = a - a_high, b - b_high, a * b
        return _Pair(high, a_high * b_high - high + a_high * b_low + a_low * b_high + a_low * b_low)

    def plus(self, other: _Pair) -> _Pair:
        high, low = _Pair.sum(self.high, other.high)
        return _Pair.sum(high, low + self.low + other.low)

    def times(self, other: _Pair) -> _Pair:
        high, low = _Pair.product(self.high, other.high)
        return _Pair(high, low + self.high * other.low + self.low * other.high)


def _precise_log(x: Term) -> _Pair:
    d, exponent = _near_one(x)
    zero, divisor = x.like(0.0), _Pair.sum(d, x.like(2.0))
    rough = d / divisor.high
    back = divisor.times(_Pair(rough, zero))
    s = _Pair(rough, (d - back.high - back.low) / divisor.high)
    square = s.times(s)
    tail = _Pair(square.high * series(square.high, lambda n: 2 / (2 * n + 5), 0.03), zero)
    factor = square.times(_Pair.of(x, Fraction(2, 3)).plus(tail)).plus(_Pair(x.like(2.0), zero))
    return s.times(factor).plus(_Pair.of(x, _LN2).times(_Pair(exponent, zero)))


def power(x: Term, y: Term) -> Term:
    high, low = _precise_log(abs(x)).times(_Pair(_limited(y, 2.0**70), y.like(0.0)))
    rest, exponent = _split_exp(
        _limited(high, (_saturating(x) + 2) * math.log(2)), select(is_below(high, 1024.0), low, 0.0)
    )
    extreme = select(is_zero(x) ^ is_negative(y), x.like(0.0), math.inf)
    size = select(is_zero(x) | is_infinite(x), extreme, _scaled(rest, exponent))
    is_whole = y.apply(ops.TRUNC).bits.eq(y.bits)
    is_odd = is_whole & (y * 0.5).apply(ops.TRUNC).bits.ne((y * 0.5).bits)
    undefined = is_nan(x) | is_nan(y) | (is_negative(x) & is_below(x, math.inf) & ~is_zero(x) & ~is_whole)
    result = select(undefined, math.nan, negated_if(is_negative(x) & is_odd, size))
    return select(is_zero(y) | x.bits.eq(x.like(1.0).bits), 1.0, result)


def hypot(a: Term, b: Term) -> Term:
    swap = magnitude(a) < magnitude(b)
    large, small = abs(select(swap, b, a)), abs(select(swap, a, b))
    (first, exponent), (second, lesser) = split(large, 0.5), split(small, 0.5)
    second *= power_of_two((lesser - exponent).apply(ops.MAX, -60), a)
    size = (first * first + second * second).apply(ops.SQRT).apply(ops.LDEXP, exponent)
    size = select(is_zero(small) | is_nan(large), large, size)
    return select(is_infinite(a) | is_infinite(b), math.inf, size)


def _half_exp(x: Term) -> Term:
    """Of |x|. It is finite where the exponential itself is not."""
    rest, exponent = _split_exp(at_most(x, _saturating(x) * math.log(2)))
    return _scaled(rest, exponent - 1)


def sinh(x: Term) -> Term:
    t = abs(x).apply(ops.EXPM1)
    return near_zero(x, copysign(select(is_below(x, 32.0), (t + t / (t + 1.0)) * 0.5, _half_exp(x)), x))


def cosh(x: Term) -> Term:
    half = _half_exp(x)
    return select(is_below(x, 32.0), half + x.like(0.25) / half, select(is_nan(x), x, half))


def tanh(x: Term) -> Term:
    """t / (t + 2), for t = expm1(2|x|). The bounds make it x near 0, and 1 far out however rough the quotient."""
    size, huge = _capped(abs(x), 20.0), 2.0 ** (x.fraction + 3)
    whole, exponent = _nearest(size, 2 / math.log(2))
    # One step reduces it well enough, since a large t hardly shows in the quotient.
    t = _minus_one(_small_expm1(multiply_add(whole, -math.log(2), size * 2.0)), exponent)
    ratio = _capped(t / _by_bits(ops.MIN, t + 2.0, huge), 1.0)
    return copysign(_by_bits(ops.MAX, ratio, _by_bits(ops.MIN, size, 1 / huge)), x)


def _by_bits(kind: OpDef, a: Term, b: Term | float) -> Term:
    """`min` or `max` of floats that are not negative, where a NaN is the greatest."""
    unsigned = integer_type(a.type.bits, signed=False)
    return a.bitcast(unsigned).apply(kind, a.like(b).bitcast(unsigned)).bitcast(a.type)


def _log_of_double(x: Term, otherwise: Term) -> Term:
    """log(2x) for a huge x, and else log(1 + otherwise)."""
    moderate = is_below(x, 2.0**30)
    return select(moderate, otherwise, x - 1.0).apply(ops.LOG1P) + select(moderate, x.like(0.0), math.log(2))


def asinh(x: Term) -> Term:
    size, square = abs(x), x * x
    excess = square / ((square + 1.0).apply(ops.SQRT) + 1.0)
    return near_zero(x, copysign(_log_of_double(size, size + excess), x))


def acosh(x: Term) -> Term:
    t = x - 1.0
    return select(is_negative(t), math.nan, _log_of_double(x, t + (t * (t + 2.0)).apply(ops.SQRT)))


def atanh(x: Term) -> Term:
    ratio = (abs(x) * 2.0).apply(ops.DIV, 1.0 - abs(x))
    size = select(is_below(x, 2.0), ratio.apply(ops.LOG1P) * 0.5, math.nan)
    return near_zero(x, copysign(size, x))


@functools.cache
def _erfc_fit(degree: int) -> list[float]:
    """erfc(x) * exp(x * x), as a polynomial in t = 2.4 / x - 1.4, which goes from 1 to -1."""
    curve = np.vectorize(lambda t: math.erfc(x := 2.4 / (t + 1.4)) * math.exp(x * x))
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(curve, degree)))


def erf(x: Term) -> Term:
    size = at_most(x, _ERF_IS_ONE)
    square = size * size
    slope = series(
        square,
        lambda n: 2 / math.sqrt(math.pi) / (math.factorial(n) * (2 * n + 1) * (-1) ** n),
        _ERF_SERIES_ENDS**2,
    )
    t = x.like(2.4) / size - 1.4
    far = 1.0 - (-square).apply(ops.EXP) * polynomial(t, _erfc_fit(10 if x.type is F32 else 24))
    return select(
        is_nan(x), x, select(is_below(x, _ERF_SERIES_ENDS), x.apply(ops.MUL, slope), copysign(far, x))
    )


EXPANSIONS: dict[OpDef, Callable[..., Term]] = {
    ops.EXP: _exponential(math.e, _split_exp),
    ops.EXP2: _exponential(2, _split_exp2),
    ops.EXPM1: expm1,
    ops.LOG: _logarithm(lambda rest, n: multiply_add(n, _LN2_HIGH, multiply_add(n, _LN2_LOW, rest))),
    ops.LOG2: _logarithm(lambda rest, n: multiply_add(rest, 1 / math.log(2), n)),
    ops.LOG10: _logarithm(lambda rest, n: n * math.log10(2) + rest * math.log10(math.e)),
    ops.LOG1P: log1p,
    ops.POW: power,
    ops.RSQRT: lambda x: x.like(1.0).apply(ops.DIV, x.apply(ops.SQRT)),
    ops.HYPOT: hypot,
    ops.SINH: sinh,
    ops.COSH: cosh,
    ops.TANH: tanh,
    ops.ASINH: asinh,
    ops.ACOSH: acosh,
    ops.ATANH: atanh,
    ops.ERF: erf,
}
