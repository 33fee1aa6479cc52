"""Where paths meet: one value from several.

A pattern describes every value that may arrive. What is the same on each path stays as it is, known at compile
time or not; each number or reference that differs is a cell, and travels through a slot or a `select`.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from cube_magic.frontend.emitter import Emitter
from cube_magic.frontend.numbers import (
    Operand,
    Typing,
    as_type,
    common,
    fits,
    is_literal,
    operand_of,
    type_alone,
)
from cube_magic.frontend.values import (
    Closure,
    Field,
    Fragment,
    Indexed,
    Lanes,
    Method,
    Number,
    Range,
    Text,
    Unset,
    View,
    attributes_of,
    describe,
    held_by,
    is_record,
    is_static,
)
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import F32, I32, Scalar, Space
from cube_magic.language.snapshot import fingerprint
from cube_magic.language.types import widened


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
            return Unjoinable(unset[0])
        numbers = [operand_of(value) for value in values]
        varying = varying and not isinstance(first, View)
        agree = all(_same(first, value) for value in values[1:])
        if agree and self._visible(first) and not (varying and (numbers[0] is not None or _parts(first))):
            return Fixed(first)
        if all(number is not None for number in numbers):
            return self._number_cell([number for number in numbers if number is not None])
        if isinstance(first, Value):
            assert isinstance(first.type, Scalar | Space)
            return RawCell(first.type)
        return self._composite(values, varying)

    def _composite(self, values: Sequence[Any], varying: bool) -> Pattern:
        model = next((value for value in values if isinstance(value, Lanes | Fragment)), values[0])
        layout = _layout(model)
        for value in values:
            if layout is None or (_layout(value) != layout and not _broadcasts(value, model)):
                other = next((v for v in values if not _same(v, model)), value) if layout is None else value
                return Unjoinable(_mismatch(model, other))
        columns = zip(*(_parts_like(value, model) for value in values))
        parts = tuple(self.pattern(column, varying=varying) for column in columns)
        return next((part for part in parts if isinstance(part, Unjoinable)), Composite(model, parts))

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
        match value:
            case Value():
                return self.e.born.get(value.op, 0) <= self.since
            case Number():
                return self._visible(value.value)
            case Closure() | Indexed():
                return value.born <= self.since
            case Method():
                return self._visible(value.view)
            case Text():
                return all(self._visible(part.number) for part in value.parts if isinstance(part, Field))
        return all(self._visible(part) for part in _parts(value) or held_by(value))


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Number) and isinstance(b, Number):
        return a.value == b.value and (a.type, a.literal) == (b.type, b.literal)
    if isinstance(a, Value):
        return bool(a == b)
    # Two lists that are equal now may be changed apart later.
    return (
        not isinstance(a, list | dict) and is_static(a) and is_static(b) and fingerprint(a) == fingerprint(b)
    )


def _layout(value: Any) -> object:
    """What two values must share for their parts to be joined one by one, or None if it has no parts."""
    match value:
        case View():
            return (
                View,
                value.space,
                value.element,
                len(value.shape),
                value.unit,
                value.swizzled_row,
                value.barriers,
            )
        case Fragment():
            return Fragment, value.dtype, value.held, value.right, value.tf32
        case Lanes():
            return Lanes, len(value.lanes)
        case Range():
            return Range
        case tuple() | list():
            return type(value), len(value)
        case dict():
            return type(value), list(value)
    # A copy of a dataclass that can change would not follow it.
    is_frozen = is_record(value) and value.__dataclass_params__.frozen
    return (type(value), attributes_of(value)) if is_frozen else None


def _parts(value: Any) -> Sequence[Any]:
    match value:
        case View():
            return (
                value.reference,
                value.offset,
                value.valid,
                value.misalignment,
                *value.shape,
                *value.strides,
            )
        case Lanes():
            return value.lanes
        case Fragment():
            return value.words
        case Range():
            return value.start, value.stop, value.step
    return list(held_by(value)) if _layout(value) else ()


def _broadcasts(value: Any, model: Any) -> bool:
    return isinstance(model, Lanes) and operand_of(value) is not None


def _parts_like(value: Any, model: Any) -> Sequence[Any]:
    return (value,) * len(model.lanes) if _broadcasts(value, model) else _parts(value)


def _rebuilt(model: Any, parts: list[Any]) -> Any:
    match model:
        case View():
            rank = len(model.shape)
            reference, offset, valid, misalignment = parts[:4]
            shape, strides = tuple(parts[4 : 4 + rank]), tuple(parts[4 + rank :])
            place = {"reference": reference, "offset": offset, "valid": valid, "misalignment": misalignment}
            return dataclasses.replace(
                model, **place, shape=shape, strides=strides, checked=True, sliced=True
            )
        case Lanes():
            return Lanes(tuple(parts))
        case Fragment():
            return dataclasses.replace(model, words=tuple(parts))
        case Range():
            return Range(*parts)
        case tuple():
            return tuple.__new__(type(model), parts)
        case list():
            return parts
        case dict():
            return dict(zip(model, parts))
    record = copy.copy(model)
    for name, part in zip(attributes_of(model), parts):
        object.__setattr__(record, name, part)
    return record


def _mismatch(a: Any, b: Any) -> Unset:
    if isinstance(a, View) and isinstance(b, View):
        kinds = [f"{view.space} {view.element} with {len(view.shape)} axes" for view in (a, b)]
        why = f"is `{a.name}` ({kinds[0]}) on one path and `{b.name}` ({kinds[1]}) on another"
        return Unset(
            why, "A run-time choice is among buffers declared with one type and rank, in one kind of memory."
        )
    if a is b:
        return Unset(
            f"holds {describe(a)} that was made under run-time control", "Make it before the branch or loop."
        )
    hint = "Only numbers, vectors, buffers, and tuples of them can be chosen at run time."
    if isinstance(a, Fragment):
        hint = "Give each path a fragment of one type and shape. A sum starts from Fragment(f32, shape)."
    elif isinstance(a, View) != isinstance(b, View) and any(operand_of(x) is not None for x in (a, b)):
        hint = "Assigning to a buffer's name stores nothing in it: write b[i] = x, or b.value = x."
    elif a is None or b is None:
        hint += " In place of None, use a number such as -1."
    elif isinstance(a, Enum):
        hint += " An IntEnum is a number."
    return Unset(f"is {describe(a)} on one path and {describe(b)} on another", hint)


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
        return _layout(a.model) == _layout(b.model) and all(map(same_pattern, a.parts, b.parts))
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


def assemble(pattern: Pattern, fill: Callable[[NumberCell | RawCell], Value]) -> Any:
    """The joined value, given the contents of each cell in turn."""
    match pattern:
        case Fixed(value):
            return value
        case NumberCell(typing):
            return typing.number(fill(pattern))
        case RawCell():
            return fill(pattern)
        case Composite(model, parts):
            return _rebuilt(model, [assemble(part, fill) for part in parts])
    return pattern.unset


def chosen(e: Emitter, condition: Value, a: Any, b: Any, *, keep_literals: bool = False) -> Any:
    """`a` where the condition holds and `b` elsewhere, with no branch."""
    pattern = Join(e, e.tick(), keep_literals).pattern((a, b))
    pairs = zip(list(flatten(e, pattern, a)), list(flatten(e, pattern, b)))
    result = assemble(pattern, lambda _: e.select(condition, *next(pairs)))
    if isinstance(result, Unset):
        raise e.error(f"the result {result.why}", result.hint)
    return result
