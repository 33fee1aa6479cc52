"""Where paths meet: one value from several.

A pattern describes every value that may arrive. What is the same on each path stays as it is, known at compile
time or not; each number or reference that differs is a cell, and travels through a slot or a `select`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, cast

import numpy as np

from cube_magic.frontend.numbers.promotion import (
    Operand,
    Typing,
    as_type,
    common,
    fits,
    is_literal,
    operand_of,
    type_alone,
)
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import (
    Deferred,
    Number,
    RunTime,
    Unset,
    View,
    describe,
    is_static,
    on_two_paths,
)
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import F32, I32, Scalar, Space
from cube_magic.language.snapshot import MISSING, fingerprint
from cube_magic.language.trees import is_atom, is_mutable, layout_of, parts_of, rebuilt
from cube_magic.language.types import widened

_OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and or xor neg invert abs bool eq lt"


@dataclass(frozen=True, eq=False)
class Fixed:
    value: Any


@dataclass(frozen=True)
class NumberCell:
    typing: Typing


@dataclass(frozen=True)
class RawCell:
    """A part of a view."""

    type: Scalar | Space


@dataclass(frozen=True, eq=False)
class Composite:
    model: Any
    parts: tuple[Pattern, ...]


@dataclass(frozen=True, eq=False)
class Unjoinable:
    unset: Unset


Pattern = Fixed | NumberCell | RawCell | Composite | Unjoinable


@dataclass(frozen=True)
class Join:
    """Makes the patterns for one meeting of paths."""

    e: Emitter
    since: int
    """What was emitted after this time is not visible where the paths meet."""
    keep_literals: bool = False
    """Numbers that are literals on every path stay so, for a trial pass that finds out what they meet."""

    def pattern(self, values: Sequence[Any], *, varying: bool = False) -> Pattern:
        """`varying` makes a cell of each number, even one that is the same in all the values."""
        first = values[0]
        if unset := [value for value in values if isinstance(value, Unset)]:
            return Unjoinable(Unset(unset[0].why, unset[0].hint))
        numbers = [operand_of(value) for value in values]
        varying = varying and not isinstance(first, View)
        agree = all(_same(first, value) for value in values[1:])
        is_made_anew = varying and (
            numbers[0] is not None or (layout_of(first) is not None and parts_of(first))
        )
        if agree and self._visible(first) and not is_made_anew:
            if any(value is not first for value in values):
                self._note_joined(first)
            return Fixed(first)
        if all(number is not None for number in numbers):
            for special in filter(_has_operators_of_its_own, values):
                why = f"is {describe(special)} on one path, whose operators no run-time number has"
                return Unjoinable(
                    Unset(why, "Choose among plain numbers: write int(x) or float(x) on each path.")
                )
            return self._number_cell([number for number in numbers if number is not None])
        if isinstance(first, Value):
            assert isinstance(first.type, Scalar | Space)
            return RawCell(first.type)
        return self._composite(values, varying)

    def _note_joined(self, value: object) -> None:
        if not (is_atom(value) or isinstance(value, RunTime)):
            self.e.objects.note_joined(value)
            for part in parts_of(value):
                if parts_of(part) and not is_mutable(part):
                    self._note_joined(part)

    def _composite(self, values: Sequence[Any], varying: bool) -> Pattern:
        model = next((value for value in values if isinstance(value, RunTime) and value.layout()), values[0])
        layout = layout_of(model)
        for value in values:
            if layout is None or (_filling(value, model) is None and not _same_layout(value, model)):
                other = next((v for v in values if not _same(v, model)), value) if layout is None else value
                return Unjoinable(_mismatch(model, other))
        columns = zip(*(_parts_like(value, model) for value in values))
        parts = tuple(self.pattern(column, varying=varying) for column in columns)
        if unjoinable := next((part for part in parts if isinstance(part, Unjoinable)), None):
            return unjoinable
        for value in filter(is_mutable, values):
            self.e.objects.note_joined(value)
        return Composite(model, parts)

    def _number_cell(self, numbers: list[Operand]) -> Pattern:
        typing = common(numbers, widen=False)
        written = [x for x in numbers if not isinstance(x, Number)]
        if typing.literal and not self.keep_literals:
            integers = [x for x in written if isinstance(x, int)]
            typing = (
                Typing(F32, guessed=True) if typing.type.is_float else Typing(type_alone(self.e, integers))
            )
        if not all(self._holds(typing.type, x) for x in numbers if is_literal(x)):
            typing = dataclasses.replace(typing, type=widened(typing.type))
        for x in written:
            if (
                isinstance(x, int)
                and typing.type.is_integer
                and not typing.literal
                and not fits(self.e, x, typing.type)
            ):
                why = f"is {describe(x)} on one path, which does not fit in the {typing.type} that it is on another"
                cure = f"Write {typing.type}(...) round it to keep its low bits, or pin a wider type: `x: i64 = ...`."
                return Unjoinable(Unset(why, cure))
        return NumberCell(typing)

    def _holds(self, type: Scalar, literal: Operand) -> bool:
        """Whether a literal can yield to a type. A narrow one has to keep its exact value."""
        if type.size >= 4:
            return True
        if isinstance(literal, Number):
            return not literal.type.is_float
        if isinstance(literal, int) and not fits(self.e, literal, I32):
            return False
        return literal != literal or Constant(type, literal).number == literal

    def _visible(self, value: Any) -> bool:
        if isinstance(value, Value):
            return self.e.born.get(value.op, 0) <= self.since
        if isinstance(value, Deferred):
            return value.born <= self.since
        return all(map(self._visible, parts_of(value)))


def _has_operators_of_its_own(number: object) -> bool:
    """As an IntFlag has, and not an IntEnum."""
    if is_atom(number) or isinstance(number, Number | np.generic):
        return False
    plain = int if isinstance(number, int) else float
    names = (f"__{name}__" for name in _OPERATORS.split())
    return any(getattr(type(number), name, None) is not getattr(plain, name, None) for name in names)


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Number) and isinstance(b, Number):
        return a.value == b.value and (a.type, a.literal) == (b.type, b.literal)
    if isinstance(a, Value):
        return bool(a == b)
    # Two lists that are equal now may be changed apart later.
    return not is_mutable(a) and is_static(a) and is_static(b) and _same_constants(a, b)


def _same_constants(a: Any, b: Any) -> bool:
    if parts := parts_of(a):
        return _same_layout(a, b) and all(map(_same, parts, parts_of(b)))
    return not isinstance(a, set | np.ndarray) and fingerprint(a) == fingerprint(b)


def _same_layout(a: object, b: object) -> bool:
    return (layout := layout_of(a)) is not None and bool(layout == layout_of(b))


def _filling(value: Any, model: Any) -> Sequence[Any] | None:
    return model.filled_with(value) if isinstance(model, RunTime) and operand_of(value) is not None else None


def _parts_like(value: Any, model: Any) -> Sequence[Any]:
    return _filling(value, model) or parts_of(value)


def _mismatch(a: Any, b: Any) -> Unset:
    if a is b:
        return Unset(
            f"holds {describe(a)} that was made under run-time control", "Make it before the branch or loop."
        )
    for one, other in ((a, b), (b, a)):
        if isinstance(one, RunTime) and (said := one.mismatch(other)):
            return Unset(*said)
    hint = "Only numbers, vectors, buffers, and tuples of them can be chosen at run time."
    if a is None or b is None:
        hint += " In place of None, use a number such as -1."
    elif isinstance(a, Enum):
        hint += " An IntEnum is a number."
    return Unset(on_two_paths(describe(a), describe(b)), hint)


def cells(pattern: Pattern) -> Iterator[NumberCell | RawCell]:
    if isinstance(pattern, NumberCell | RawCell):
        yield pattern
    elif isinstance(pattern, Composite):
        for part in pattern.parts:
            yield from cells(part)


def cell_type(e: Emitter, cell: NumberCell | RawCell) -> Scalar | Space:
    return cell.type if isinstance(cell, RawCell) else e.stored_as(cell.typing.type)


def same_pattern(a: Pattern, b: Pattern) -> bool:
    if isinstance(a, Composite) and isinstance(b, Composite):
        return _same_layout(a.model, b.model) and all(map(same_pattern, a.parts, b.parts))
    if isinstance(a, Fixed) and isinstance(b, Fixed):
        return _same(a.value, b.value)
    return a == b or (isinstance(a, Unjoinable) and isinstance(b, Unjoinable))


def flatten(e: Emitter, pattern: Pattern, value: Any) -> Iterator[Value]:
    """What one arriving value puts in each cell."""
    if isinstance(pattern, NumberCell):
        number = operand_of(value)
        assert number is not None
        yield as_type(e, number, pattern.typing.type)
    elif isinstance(pattern, RawCell):
        yield value
    elif isinstance(pattern, Composite):
        for part, inner in zip(pattern.parts, _parts_like(value, pattern.model)):
            yield from flatten(e, part, inner)


def assemble(e: Emitter, pattern: Pattern, fill: Callable[[NumberCell | RawCell], Value]) -> Any:
    """The joined value, given the contents of each cell in turn."""
    match pattern:
        case Fixed(value):
            return value
        case NumberCell(typing):
            return typing.number(fill(pattern))
        case RawCell():
            return fill(pattern)
        case Composite(model, parts):
            joined = rebuilt(model, [assemble(e, part, fill) for part in parts])
            if not isinstance(joined, RunTime):
                e.objects.note_joined(joined)
            return joined
    return pattern.unset


def blank(e: Emitter, pattern: Pattern) -> Any:
    """A value of zeros that fits the pattern, or MISSING if it would need a buffer."""
    if not all(isinstance(cell_type(e, cell), Scalar) for cell in cells(pattern)):
        return MISSING
    return assemble(e, pattern, lambda cell: Constant(cast(Scalar, cell_type(e, cell)), 0))


def chosen(e: Emitter, condition: Value, a: Any, b: Any, *, keep_literals: bool = False) -> Any:
    """`a` where the condition holds and `b` elsewhere, with no branch."""
    pattern = Join(e, e.tick(), keep_literals).pattern((a, b))
    pairs = zip(list(flatten(e, pattern, a)), list(flatten(e, pattern, b)))
    result = assemble(e, pattern, lambda _: e.select(condition, *next(pairs)))
    if isinstance(result, Unset):
        raise e.error(f"the result {result.why}", result.hint)
    return result
