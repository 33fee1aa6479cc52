"""Floats taken apart and put together by integer instructions, which no driver rounds or flushes."""

from __future__ import annotations

from typing import NamedTuple

from cube_magic.backends.spirv.integers import leading_zeros
from cube_magic.backends.spirv.values import Val, greatest, select
from cube_magic.ir.types import BF16, F16, F32, F64, I32, Scalar, integer_type


class Format(NamedTuple):
    width: int
    fraction: int
    """The bits after the point."""

    @property
    def bias(self) -> int:
        return (1 << self.width - self.fraction - 2) - 1

    @property
    def sign(self) -> int:
        return 1 << self.width - 1

    @property
    def infinity(self) -> int:
        return self.power(self.bias + 1)

    @property
    def nan(self) -> int:
        return self.infinity | 1 << self.fraction - 1

    def power(self, exponent: int) -> int:
        """The bits of 2 ** exponent."""
        return exponent + self.bias << self.fraction


FORMATS = {F16: Format(16, 10), BF16: Format(16, 7), F32: Format(32, 23), F64: Format(64, 52)}


def magnitude(x: Val) -> Val:
    return x.bits & FORMATS[x.type].sign - 1


def sign_bit(x: Val) -> Val:
    return x.bits & FORMATS[x.type].sign


def is_negative(x: Val) -> Val:
    """True of -0.0 too."""
    return x.signed < 0


def is_nan(x: Val) -> Val:
    return magnitude(x) > FORMATS[x.type].infinity


def is_infinite(x: Val) -> Val:
    return magnitude(x).eq(FORMATS[x.type].infinity)


def is_finite(x: Val) -> Val:
    return magnitude(x) < FORMATS[x.type].infinity


def is_zero(x: Val) -> Val:
    return magnitude(x).eq(0)


def is_below(x: Val, exponent: int) -> Val:
    """|x| < 2 ** exponent."""
    return magnitude(x) < FORMATS[x.type].power(exponent)


def copysign(x: Val, sign: Val) -> Val:
    return (magnitude(x) | sign_bit(sign)).bitcast(x.type)


def negated_if(condition: Val, x: Val) -> Val:
    return select(condition, -x, x)


class Parts(NamedTuple):
    """A positive number. The digits are unsigned, with the point after their highest bit."""

    digits: Val
    exponent: Val

    def normalised(self) -> Parts:
        spare = leading_zeros(self.digits)
        return Parts(self.digits << spare, self.exponent - spare)

    def integer(self, type: Scalar) -> Val:
        """As many digits as the type has."""
        return self.digits >> type.bits - 1 - FORMATS[type].fraction

    def mantissa(self, type: Scalar) -> Val:
        """The digits as a float from 1 up to 2."""
        return (self.integer(type) + FORMATS[type].power(-1)).bitcast(type)

    def rounded_bits(self, type: Scalar) -> Val:
        """The nearest float to normalised parts, whose last digit is set if any were lost."""
        digits, exponent = self
        format, width = FORMATS[type], digits.type.bits
        clamped = greatest(exponent, 1 - format.bias)
        below_half = clamped - exponent + (width - format.fraction - 2)
        halves = digits >> below_half
        past_half = (digits << width - below_half).ne(0).to(digits.type)
        rounded = (halves >> 1) + (halves & (past_half | halves >> 1) & 1)
        bits = ((clamped + (format.bias - 1)).to(digits.type) << format.fraction) + rounded
        return select(exponent > format.bias, format.infinity, select(below_half < width, bits, 0))

    def rounded(self, type: Scalar) -> Val:
        return self.rounded_bits(type).bitcast(type)


def split(x: Val) -> Parts:
    """Of |x|, if that is finite and not 0."""
    format, bits = FORMATS[x.type], magnitude(x)
    biased = (bits >> format.fraction).to(I32)
    digits = bits << format.width - 1 - format.fraction
    digits = select(biased.eq(0), digits, digits | format.sign)
    return Parts(digits, greatest(biased, 1) - format.bias).normalised()


def scaled(x: Val, exponent: Val) -> Val:
    """x * 2 ** exponent, for a positive x that is normal, or a NaN."""
    format = FORMATS[x.type]
    digits = x.bits << format.width - 1 - format.fraction | format.sign
    parts = Parts(digits, (x.bits >> format.fraction).to(I32) + exponent - format.bias)
    return select(is_nan(x), x, parts.rounded(x.type))


def type_of_bits(type: Scalar) -> Scalar:
    return integer_type(max(32, type.bits), signed=False)
