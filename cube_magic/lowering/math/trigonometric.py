"""The trigonometric functions and their inverses."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from itertools import pairwise

from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import I32, integer_type
from cube_magic.lowering.math.terms import (
    Term,
    copysign,
    is_below,
    is_infinite,
    is_nan,
    is_negative,
    is_zero,
    magnitude,
    near_zero,
    negated_if,
    select,
    series,
    split,
)

_PI_BITS = 1400


@functools.cache
def _turns_per_radian(width: int, count: int) -> list[int]:
    """1 / (2 pi) in words, of which the first is before the point. Pi comes from Machin's formula."""

    def arccot(x: int) -> int:
        terms = ((1 << _PI_BITS) // (x ** (2 * n + 1) * (2 * n + 1)) for n in range(_PI_BITS // 4))
        return sum(-term if n % 2 else term for n, term in enumerate(terms))

    digits = (1 << _PI_BITS + width * (count - 1)) // (8 * (4 * arccot(5) - arccot(239)))
    return [digits >> width * at & (1 << width) - 1 for at in reversed(range(count))]


def _fraction_of_turn(x: Term) -> tuple[Term, Term]:
    """Two words of |x| / (2 pi) after the point, as Payne and Hanek do: only three words of the factor matter."""
    width, unsigned = x.type.bits, integer_type(x.type.bits, signed=False)
    mantissa, exponent = split(abs(x))
    start = (exponent + (width - x.fraction)).to(unsigned)
    first, shift = start >> width.bit_length() - 1, start & width - 1
    table = _turns_per_radian(width, x.bias // width + 5)
    words = [start.like(word) for word in table[:4]]
    for at in range(1, len(table) - 3):
        here = first.eq(at)
        words = [select(here, new, old) for new, old in zip(table[at:], words)]
    a, b, c = (word << shift | after >> width - shift for word, after in pairwise(words))
    digits = mantissa.bitcast(unsigned) - (x.bias - 1 << x.fraction)
    carried = digits.apply(ops.MUL_HI, c)
    low = digits * b + carried
    return digits * a + digits.apply(ops.MUL_HI, b) + (low < carried).to(unsigned), low


def _reduced(x: Term) -> tuple[Term, Term, Term]:
    """(sin r, cos r, n), with |x| = r + n * pi / 2 and r as near to 0 as can be."""
    width = x.type.bits
    high, low = _fraction_of_turn(x)
    quarters = (high + (1 << width - 3) >> width - 2).to(I32)
    high, low = high << 2 | low >> width - 2, low << 2
    back = high.bits < 0
    size = select(back, ~high, high).to(x.type) + select(back, ~low, low).to(x.type) * 2.0**-width
    small = is_below(x, 0.5)
    r = select(small, abs(x), negated_if(back, size * (math.pi / 2 * 2.0**-width)))
    square = r * r
    sine = r - r * square * series(square, lambda n: (-1) ** n / math.factorial(2 * n + 3), 0.62)
    cosine = 1.0 - square * series(square, lambda n: (-1) ** n / math.factorial(2 * n + 2), 0.62)
    return sine, cosine, select(small, 0, quarters)


def _in_quarter(sine: Term, cosine: Term, quarters: Term) -> Term:
    return negated_if((quarters & 2).ne(0), select((quarters & 1).eq(0), sine, cosine))


def _odd(x: Term, of_size: Term) -> Term:
    return near_zero(x, select(is_below(x, math.inf), negated_if(is_negative(x), of_size), math.nan))


def sin(x: Term) -> Term:
    return _odd(x, _in_quarter(*_reduced(x)))


def cos(x: Term) -> Term:
    sine, cosine, quarters = _reduced(x)
    return select(is_below(x, math.inf), _in_quarter(sine, cosine, quarters + 1), math.nan)


def tan(x: Term) -> Term:
    sine, cosine, quarters = _reduced(x)
    return _odd(
        x, _in_quarter(sine, cosine, quarters).apply(ops.DIV, _in_quarter(sine, cosine, quarters + 1))
    )


def atan2(y: Term, x: Term) -> Term:
    steep = magnitude(y) > magnitude(x)
    small, large = abs(select(steep, x, y)), abs(select(steep, y, x))
    ratio = select(is_zero(small), 0.0, select(is_infinite(small), 1.0, small.apply(ops.DIV, large)))
    far = ratio.bits > x.like(0.5).bits
    t = select(far, (ratio - 1.0) / (ratio + 1.0), ratio)
    square = t * t
    angle = near_zero(t, t - t * square * series(square, lambda n: (-1) ** n / (2 * n + 3), 0.25))
    angle = select(far, angle + math.pi / 4, angle)
    angle = select(steep, math.pi / 2 - angle, angle)
    angle = select(is_negative(x), math.pi - angle, angle)
    return select(is_nan(x) | is_nan(y), math.nan, copysign(angle, y))


def _other_side(x: Term) -> Term:
    return ((1.0 - x) * (x + 1.0)).apply(ops.SQRT)


EXPANSIONS: dict[OpDef, Callable[..., Term]] = {
    ops.SIN: sin,
    ops.COS: cos,
    ops.TAN: tan,
    ops.ATAN2: atan2,
    ops.ATAN: lambda x: x.apply(ops.ATAN2, 1.0),
    ops.ASIN: lambda x: x.apply(ops.ATAN2, _other_side(x)),
    ops.ACOS: lambda x: _other_side(x).apply(ops.ATAN2, x),
}
