"""A value's vector shape: how it differs between the lanes of a plane. And how each op changes that.

Most values are the same in every lane, or count up with it. Those stay in scalar registers, and an access
through one is a plain vector load. In a cube such as (16, 16) that holds only within each half of a plane,
so a shape cuts the plane into rows.

A shape describes all 32 lanes, whether they are running or not, in the wrapping arithmetic of the value's
type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Scalar, Type

LANES = 32
NARROWEST_ROW = 8
LONGEST_STEP = 1 << 24
"""So that a row that holds one offset in bounds cannot wrap."""
_MOST_ZEROS = 30


class Shape(NamedTuple):
    """In each row of `width` lanes, lane i has the row's base + i * `step`."""

    width: int
    step: int = 0
    zeros: int = 0
    """So many low bits of each base are 0."""
    number: int | None = None
    """Set for an integer constant."""

    @property
    def rows(self) -> int:
        return LANES // self.width

    @property
    def is_varying(self) -> bool:
        return self.width == 1

    @property
    def is_flat(self) -> bool:
        """The same all along each row."""
        return self.width > 1 and self.step == 0

    @property
    def is_uniform(self) -> bool:
        return self.width == LANES and self.step == 0

    def narrowed(self, width: int) -> Shape:
        if width >= self.width:
            return self
        return Shape(width, self.step, min(self.zeros, _zeros_of(self.step * width)), self.number)

    def stays_in_block(self, zeros: int = _MOST_ZEROS) -> bool:
        """Whether each row lies within one aligned block of 2 ** `zeros` numbers, and so does not wrap."""
        return self.width > 1 and 0 <= self.step * (self.width - 1) < 1 << min(zeros, self.zeros)


VARYING = Shape(1)
UNIFORM = Shape(LANES)
LANE = Shape(LANES, 1, _MOST_ZEROS)
FLAT_POSITION = Shape(LANES, 1, 5)
"""A unit's position in its cube."""


def _zeros_of(number: int) -> int:
    return min((number & -number).bit_length() - 1, _MOST_ZEROS) if number else _MOST_ZEROS


def of_number(number: int) -> Shape:
    return Shape(LANES, 0, _zeros_of(number), number)


def of_constant(constant: Constant) -> Shape:
    return UNIFORM if constant.scalar.is_float else of_number(int(constant.number))


def join(a: Shape, b: Shape) -> Shape:
    """The shape of a value that is one or the other, by a choice that is the same in all lanes."""
    if a == b:
        return a
    a, b = a.narrowed(b.width), b.narrowed(a.width)
    return _affine(a.width, a.step, min(a.zeros, b.zeros)) if a.step == b.step else VARYING


def flat(*operands: Shape) -> Shape:
    """The shape of any function of the operands."""
    width = min(shape.width for shape in operands)
    return VARYING if any(shape.step for shape in operands) else Shape(width)


def of_result(kind: OpDef, operands: Sequence[Shape], source: Type, result: Type) -> Shape:
    """Of an elementwise op whose first operand is a `source`. Its bases are the op on the operands' bases."""
    width = min(shape.width for shape in operands)
    if width == 1:
        return VARYING
    operands = [shape.narrowed(width) for shape in operands]
    if kind is ops.CAST or kind is ops.BITCAST:
        return _converted(operands[0], source, result)
    rule = _RULES.get(kind)
    return (rule and rule(*operands)) or flat(*operands)


def _affine(width: int, step: int, zeros: int) -> Shape:
    return Shape(width, step, min(zeros, _MOST_ZEROS)) if width > 1 and abs(step) <= LONGEST_STEP else VARYING


def _converted(x: Shape, source: Type, result: Type) -> Shape:
    assert isinstance(source, Scalar) and isinstance(result, Scalar)
    integers = source.is_integer and result.is_integer and result.bits >= 32
    if integers and (result.bits <= source.bits or x.stays_in_block()):
        return Shape(x.width, x.step, x.zeros)
    return flat(x)


def _product(a: Shape, b: Shape) -> Shape | None:
    if (a.step and b.number is None) or (b.step and a.number is None):
        return None
    return _affine(a.width, a.step * (b.number or 0) + b.step * (a.number or 0), a.zeros + b.zeros)


def _power_of_two(count: Shape) -> Shape | None:
    known = count.number is not None and 0 <= count.number <= _MOST_ZEROS
    return of_number(1 << (count.number or 0)) if known else None


def _in_blocks(x: Shape, zeros: int) -> Shape | None:
    """`x` cut into the widest rows that never straddle a multiple of 2 ** `zeros`."""
    while x.width > NARROWEST_ROW and not x.stays_in_block(zeros):
        x = x.narrowed(x.width // 2)
    return x if x.stays_in_block(zeros) else None


def _quotient(x: Shape, divisor: Shape | None) -> Shape | None:
    rows = _in_blocks(x, divisor.zeros) if divisor and (divisor.number or 0) > 0 else None
    return rows and Shape(rows.width)


def _remainder(x: Shape, divisor: Shape) -> Shape | None:
    rows = _in_blocks(x, divisor.zeros) if (divisor.number or 0) > 0 else None
    return rows and Shape(rows.width, rows.step, min(rows.zeros, divisor.zeros))


def _masked(x: Shape, mask: Shape) -> Shape | None:
    if mask.step:
        x, mask = mask, x
    if mask.step:
        return None
    if mask.number is not None and mask.number & 1:
        return _remainder(x, of_number(1 << _zeros_of(~mask.number)))
    rows = _in_blocks(x, mask.zeros)
    return rows and Shape(rows.width, 0, max(rows.zeros, mask.zeros))


def _below(x: Shape, limit: Shape) -> Shape | None:
    rows = _in_blocks(x, limit.zeros) if limit.is_flat else None
    return rows and Shape(rows.width)


def _either(a: Shape, b: Shape) -> Shape | None:
    return join(a, b) if a.is_flat and b.is_flat else None


# Each gets operands of one width. Where it gives None, `flat` decides.
_RULES: dict[OpDef, Callable[..., Shape | None]] = {
    ops.ADD: lambda a, b: _affine(a.width, a.step + b.step, min(a.zeros, b.zeros)),
    ops.SUB: lambda a, b: _affine(a.width, a.step - b.step, min(a.zeros, b.zeros)),
    ops.NEG: lambda a: _affine(a.width, -a.step, a.zeros),
    ops.MUL: _product,
    ops.SHL: lambda x, count: (factor := _power_of_two(count)) and _product(x, factor),
    ops.SHR: lambda x, count: _quotient(x, _power_of_two(count)),
    ops.FLOOR_DIV: _quotient,
    ops.QUOTIENT: _quotient,
    ops.MOD: _remainder,
    ops.REMAINDER: _remainder,
    ops.AND: _masked,
    ops.LT: _below,
    ops.GE: _below,
    ops.IN_BOUNDS: _below,
    ops.GT: lambda limit, x: _below(x, limit),
    ops.LE: lambda limit, x: _below(x, limit),
    ops.MIN: _either,
    ops.MAX: _either,
    ops.SELECT: lambda condition, a, b: join(a, b) if condition.is_flat else None,
}
