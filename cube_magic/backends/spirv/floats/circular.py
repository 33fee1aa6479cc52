"""The trigonometric functions and their inverses, as series for either width."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from itertools import pairwise

from cube_magic.backends.spirv.floats import exact
from cube_magic.backends.spirv.floats.exponential import near_zero, series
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
    split,
)
from cube_magic.backends.spirv.floats.soft import rough_quotient
from cube_magic.backends.spirv.function import routine
from cube_magic.backends.spirv.integers import multiply_high
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import U32

_PI_BITS = 1400


@functools.cache
def _turns_per_radian(width: int, count: int) -> list[int]:
    """1 / (2 pi) in words, of which the first is before the point. Pi comes from Machin's formula."""

    def arccot(x: int) -> int:
        terms = ((1 << _PI_BITS) // (x ** (2 * n + 1) * (2 * n + 1)) for n in range(_PI_BITS // 4))
        return sum(-term if n % 2 else term for n, term in enumerate(terms))

    digits = (1 << _PI_BITS + width * (count - 1)) // (8 * (4 * arccot(5) - arccot(239)))
    return [digits >> width * at & (1 << width) - 1 for at in reversed(range(count))]


def _fraction_of_turn(x: Val) -> tuple[Val, Val]:
    """Two words of |x| / (2 pi) after the point, as Payne and Hanek do: only three words of the factor matter."""
    format, width = FORMATS[x.type], x.type.bits
    parts = split(x)
    start = (parts.exponent + (width - format.fraction)).bits
    first, shift = start // width, start % width
    table = _turns_per_radian(width, format.bias // width + 5)
    words = [x.bits.like(word) for word in table[:4]]
    for at in range(1, len(table) - 3):
        here = first.eq(at)
        words = [select(here, new, old) for new, old in zip(table[at:], words)]
    a, b, c = (word << shift | after >> 1 >> width - 1 - shift for word, after in pairwise(words))
    digits = parts.integer(x.type)
    carried = multiply_high(digits, c)
    low = digits * b + carried
    return digits * a + multiply_high(digits, b) + (low < carried).to(low.type), low


def _reduced(x: Val) -> tuple[Val, Val, Val]:
    """(sin r, cos r, n), with |x| = r + n * pi / 2 and r as near to 0 as can be."""
    width = x.type.bits
    high, low = _fraction_of_turn(x)
    quarters = (high + (1 << width - 3) >> width - 2).to(U32)
    high, low = high << 2 | low >> width - 2, low << 2
    back = high.signed < 0
    size = select(back, ~high, high).to(x.type) + select(back, ~low, low).to(x.type) * 2.0**-width
    small = is_below(x, -1)
    r = select(small, abs(x), negated_if(back, size * (math.pi / 2 * 2.0**-width)))
    square = r * r
    sine = r - r * square * series(square, lambda n: (-1) ** n / math.factorial(2 * n + 3), 0.62)
    cosine = 1.0 - square * series(square, lambda n: (-1) ** n / math.factorial(2 * n + 2), 0.62)
    return sine, cosine, select(small, 0, quarters)


def _in_quarter(sine: Val, cosine: Val, quarters: Val) -> Val:
    return negated_if((quarters & 2).ne(0), select((quarters & 1).eq(0), sine, cosine))


def _odd(x: Val, of_size: Val) -> Val:
    return near_zero(x, select(is_finite(x), negated_if(is_negative(x), of_size), math.nan))


@routine
def sin(x: Val) -> Val:
    return _odd(x, _in_quarter(*_reduced(x)))


@routine
def cos(x: Val) -> Val:
    sine, cosine, quarters = _reduced(x)
    return select(is_finite(x), _in_quarter(sine, cosine, quarters + 1), math.nan)


@routine
def tan(x: Val) -> Val:
    sine, cosine, quarters = _reduced(x)
    return _odd(x, exact.divide(_in_quarter(sine, cosine, quarters), _in_quarter(sine, cosine, quarters + 1)))


@routine
def atan2(y: Val, x: Val) -> Val:
    steep = magnitude(y) > magnitude(x)
    small, large = abs(select(steep, x, y)), abs(select(steep, y, x))
    ratio = select(is_zero(small), 0.0, select(is_infinite(small), 1.0, exact.divide(small, large)))
    far = ratio > 0.5
    t = select(far, rough_quotient(ratio - 1.0, ratio + 1.0), ratio)
    square = t * t
    angle = near_zero(t, t - t * square * series(square, lambda n: (-1) ** n / (2 * n + 3), 0.25))
    angle = select(far, angle + math.pi / 4, angle)
    angle = select(steep, math.pi / 2 - angle, angle)
    angle = select(is_negative(x), math.pi - angle, angle)
    return select(is_nan(x) | is_nan(y), math.nan, copysign(angle, y))


def _other_side(x: Val) -> Val:
    return exact.square_root((1.0 - x) * (x + 1.0))


RULES: dict[OpDef, Callable[..., Val]] = {
    ops.SIN: sin,
    ops.COS: cos,
    ops.TAN: tan,
    ops.ATAN2: atan2,
    ops.ATAN: lambda x: atan2(x, x.like(1.0)),
    ops.ASIN: lambda x: atan2(x, _other_side(x)),
    ops.ACOS: lambda x: atan2(_other_side(x), x),
}
