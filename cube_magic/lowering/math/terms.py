"""IR values with Python's operators, in which a series reads as its formula.

Float arithmetic is the machine's own. Most tests look at a float's bits, since a GPU's exact comparisons are slow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import Constant, Value, fold
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import I32, Scalar, integer_type


def _operator(kind: OpDef, on_floats: OpDef | None = None) -> Callable[[Term, Term | float], Term]:
    return lambda a, b: a.apply(on_floats if on_floats and a.type.is_float else kind, b)


@dataclass(frozen=True, eq=False)
class Term:
    out: Builder
    value: Value

    @property
    def type(self) -> Scalar:
        return self.value.scalar

    @property
    def fraction(self) -> int:
        """A float's bits after the point."""
        return int(np.finfo(self.type.dtype).nmant)

    @property
    def bias(self) -> int:
        return int(np.finfo(self.type.dtype).maxexp) - 1

    def like(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else Term(self.out, Constant(self.type, other))

    def apply(self, kind: OpDef, *others: Term | float) -> Term:
        return Term(self.out, self.out.value(kind, self.value, *(self.like(x).value for x in others)))

    def to(self, type: Scalar, by: OpDef = ops.CAST) -> Term:
        if isinstance(self.value, Constant):
            return Term(self.out, fold(by, [self.value], type))
        return self if type is self.type else Term(self.out, self.out.value(by, self.value, type=type))

    def bitcast(self, type: Scalar) -> Term:
        return self.to(type, ops.BITCAST)

    @property
    def bits(self) -> Term:
        """As a signed integer."""
        return self.bitcast(integer_type(self.type.bits, signed=True))

    __add__ = _operator(ops.ADD, ops.NATIVE_ADD)
    __sub__ = _operator(ops.SUB, ops.NATIVE_SUB)
    __mul__ = _operator(ops.MUL, ops.NATIVE_MUL)
    __truediv__ = _operator(ops.NATIVE_DIV)
    __and__, __or__, __xor__ = _operator(ops.AND), _operator(ops.OR), _operator(ops.XOR)
    __lshift__, __rshift__ = _operator(ops.SHL), _operator(ops.SHR)
    __lt__, __gt__, eq, ne = _operator(ops.LT), _operator(ops.GT), _operator(ops.EQ), _operator(ops.NE)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __neg__(self) -> Term:
        return self.apply(ops.NEG)

    def __abs__(self) -> Term:
        return self.apply(ops.ABS)

    def __invert__(self) -> Term:
        return self.apply(ops.NOT)

    def __bool__(self) -> bool:
        raise TypeError("a term is only known at run time")


def select(condition: Term, yes: Term | float, no: Term | float) -> Term:
    """One of the two must be a term."""
    model = yes if isinstance(yes, Term) else no
    assert isinstance(model, Term)
    return condition.apply(ops.SELECT, model.like(yes), model.like(no))


def multiply_add(a: Term, b: Term | float, c: Term | float) -> Term:
    return a.apply(ops.NATIVE_FMA, b, c)


def copysign(x: Term, sign: Term) -> Term:
    return x.apply(ops.COPYSIGN, sign)


def negated_if(condition: Term, x: Term) -> Term:
    return select(condition, -x, x)


def magnitude(x: Term) -> Term:
    """An integer in the order of |x|, in which NaNs come last."""
    return abs(x).bits


def is_below(x: Term, limit: float) -> Term:
    """|x| < limit, which a NaN is not."""
    return magnitude(x) < x.like(limit).bits


def at_most(x: Term, limit: float) -> Term:
    """The lesser of |x| and the limit, which is also what a NaN gives."""
    return magnitude(x).apply(ops.MIN, x.like(limit).bits).bitcast(x.type)


def is_negative(x: Term) -> Term:
    """True of -0.0 too."""
    return x.bits < 0


def is_zero(x: Term) -> Term:
    return magnitude(x).eq(0)


def is_infinite(x: Term) -> Term:
    return magnitude(x).eq(x.like(math.inf).bits)


def is_nan(x: Term) -> Term:
    return magnitude(x) > x.like(math.inf).bits


def near_zero(x: Term, result: Term) -> Term:
    """For a function that leaves a NaN alone, and a number that is tiny too."""
    return select(is_below(x, 2.0 ** -(x.fraction + 2)) | is_nan(x), x, result)


def split(x: Term, least: float = 1.0) -> tuple[Term, Term]:
    """(m, n) with x = m * 2 ** n and `least` <= m < 2 * `least`, for a finite x above 0."""
    start, is_denormal = x.like(least).bits, x.bits < 1 << x.fraction
    bits = select(is_denormal, x.bits.to(x.type), x).bits - start
    exponent = (bits >> x.fraction) - select(is_denormal, bits.like(x.bias + x.fraction - 1), 0)
    return ((bits & (1 << x.fraction) - 1) + start).bitcast(x.type), exponent.to(I32)


def power_of_two(exponent: Term, model: Term) -> Term:
    """It must be a normal number of the model's type."""
    return ((exponent + model.bias).to(model.like(0.0).bits.type) << model.fraction).bitcast(model.type)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def series(x: Term, coefficient: Callable[[int], float], largest: float, weight: float | None = None) -> Term:
    """As many terms as matter for |x| <= largest. An error in the sum, times `weight`, is relative to the result."""
    negligible = 2.0 ** -(x.fraction + 2) / (weight or 1 / abs(coefficient(0)))
    count = next(n for n in range(1, 99) if abs(coefficient(n)) * largest**n < negligible)
    return polynomial(x, [coefficient(n) for n in range(count)])
