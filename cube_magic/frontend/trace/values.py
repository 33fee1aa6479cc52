"""What an expression can evaluate to, besides ordinary Python objects.

Python objects are compile-time values. The containers of `language/trees.py` may hold the run-time ones here.
A kind says here what it is made of, and by the rules of `protocol.py` what it does.
"""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NoReturn, Self

from cube_magic.frontend.trace.scope import Scope
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import F32, I32, INDEX, Element, Scalar, Space, VectorType
from cube_magic.language.syntax_trees import FunctionNode
from cube_magic.language.trees import NODES, Node, is_atom, parts_of
from cube_magic.language.types import WIDE_INDEX


class RunTime:
    """Python must never decide anything from one of these, so comparing or hashing it raises."""

    __slots__ = ()

    def describe(self) -> str:
        """A noun phrase for messages."""
        raise NotImplementedError

    def parts(self) -> Sequence[Any]:
        """The values, of the IR or of the language, that it is made of."""
        return ()

    def layout(self) -> object:
        """What two must share to be joined part by part, or None if the kind cannot be chosen at run time."""
        return None

    def rebuilt(self, parts: list[Any]) -> Self:
        raise NotImplementedError

    def filled_with(self, number: object) -> Sequence[Any] | None:
        """The parts that a number stands for where it joins one of these, if it may."""
        return None

    def mismatch(self, other: object) -> tuple[str, str] | None:
        """Why it does not join `other` and what to write, where the kind has more to say than is usual."""
        return None

    def _unknown(self, *_: object) -> NoReturn:
        raise TypeError(f"{self.describe()} is not known at compile time")

    __bool__ = __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __hash__ = __str__ = _unknown


NODES[RunTime] = Node(
    lambda value: value.parts(), lambda value: value.layout(), lambda model, parts: model.rebuilt(parts)
)


@dataclass(eq=False, slots=True)
class Number(RunTime):
    value: Value
    type: Scalar
    """In the language's terms, so it may be an index."""
    literal: bool = False
    """It takes the type of what it meets. `value` is an f64 or an i64."""
    guessed: bool = False
    """An f32 only because it was made of literals and integers alone."""

    @property
    def dtype(self) -> Scalar:
        if self.literal:
            return F32 if self.type.is_float else I32
        return INDEX if self.type is WIDE_INDEX else self.type

    def describe(self) -> str:
        return f"a run-time {self.dtype}"

    def parts(self) -> Sequence[Any]:
        return (self.value,)


@dataclass(eq=False, slots=True)
class Lanes(RunTime):
    """A vector. It is never changed, so assigning one copies it."""

    lanes: tuple[Number, ...]

    @property
    def dtype(self) -> VectorType:
        return VectorType(self.lanes[0].dtype, len(self.lanes))

    def describe(self) -> str:
        return f"a run-time {self.dtype}"

    def parts(self) -> Sequence[Any]:
        return self.lanes

    def layout(self) -> object:
        return Lanes, len(self.lanes)

    def rebuilt(self, parts: list[Any]) -> Self:
        return type(self)(tuple(parts))

    def filled_with(self, number: object) -> Sequence[Any]:
        return (number,) * len(self.lanes)


@dataclass(eq=False, slots=True)
class Fragment(RunTime):
    """One unit's share of a matrix that its plane holds. Like a vector, it is never changed."""

    dtype: Scalar
    held: tuple[int, int]
    """The shape of the matrix that is spread over the plane. An axis of length 1 broadcasts."""
    words: tuple[Number, ...]
    right: bool = False
    """What is held is the transpose, as the right side of a product needs it."""
    tf32: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.held
        return (columns, rows) if self.right else self.held

    def describe(self) -> str:
        return f"a {self.shape[0]} x {self.shape[1]} fragment of {self.dtype}"

    def parts(self) -> Sequence[Any]:
        return self.words

    def layout(self) -> object:
        return Fragment, self.dtype, self.held, self.right, self.tf32

    def rebuilt(self, parts: list[Any]) -> Self:
        return replace(self, words=tuple(parts))

    def mismatch(self, other: object) -> tuple[str, str]:
        hint = "Give each path a fragment of one type and shape. A sum starts from Fragment(f32, shape)."
        return on_two_paths(self.describe(), describe(other)), hint


@dataclass(eq=False, slots=True)
class View(RunTime):
    """A buffer or a part of one. Offsets and strides count `unit` bytes."""

    reference: Value
    element: Element
    unit: int
    offset: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    valid: Value
    """False in a unit where making the view was a fault. Such a view touches nothing."""
    misalignment: Value
    """Of the reference, in bytes."""
    memory: Value
    """A number that views share if they may have bytes in common."""
    checked: bool = True
    sliced: bool = False
    """Two views of a buffer that were made by indexing alone are the same or apart. Others may partly overlap."""
    swizzled_row: int = 0
    """In a swizzled buffer, the bytes of a row."""
    barriers: bool = False
    """Its elements are barrier objects."""

    @property
    def space(self) -> Space:
        assert isinstance(self.reference.type, Space)
        return self.reference.type

    @property
    def buffer(self) -> Buffer | None:
        """The declaration, unless it is an argument, a table or a run-time choice."""
        op = self.reference.op
        return op.attr if op and op.kind in (ops.SHARED, ops.LOCAL) else None

    @property
    def name(self) -> str:
        return self.buffer.name if self.buffer else self.reference.name or "table"

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        known = tuple(int(extent.number) for extent in self.shape if isinstance(extent, Constant))
        return known if len(known) == len(self.shape) else None

    def describe(self) -> str:
        return f"the buffer `{self.name}`"

    def parts(self) -> Sequence[Any]:
        return (
            self.reference,
            self.offset,
            self.valid,
            self.misalignment,
            self.memory,
            *self.shape,
            *self.strides,
        )

    def layout(self) -> object:
        return View, self.space, self.element, len(self.shape), self.unit, self.swizzled_row, self.barriers

    def rebuilt(self, parts: list[Any]) -> Self:
        place = dict(zip(("reference", "offset", "valid", "misalignment", "memory"), parts))
        axes, rank = tuple(parts[len(place) :]), len(self.shape)
        return replace(self, **place, shape=axes[:rank], strides=axes[rank:], checked=True, sliced=True)

    def mismatch(self, other: object) -> tuple[str, str] | None:
        if isinstance(other, View):
            kinds = [f"`{v.name}` ({v.space} {v.element} with {len(v.shape)} axes)" for v in (self, other)]
            hint = (
                "A run-time choice is among buffers declared with one type and rank, in one kind of memory."
            )
            return on_two_paths(*kinds), hint
        if isinstance(other, Number | int | float):
            hint = "Assigning to a buffer's name stores nothing in it: write b[i] = x, or b.value = x."
            return on_two_paths(self.describe(), describe(other)), hint
        return None


@dataclass(eq=False, slots=True)
class Place(RunTime):
    """One element, before it is known whether it will be read, written or updated."""

    view: View

    def describe(self) -> str:
        return f"an element of `{self.view.name}`"


@dataclass(eq=False, slots=True)
class Range(RunTime):
    start: Any
    stop: Any
    step: Any

    def describe(self) -> str:
        return "a run-time range"

    def parts(self) -> Sequence[Any]:
        return self.start, self.stop, self.step

    def layout(self) -> object:
        return Range

    def rebuilt(self, parts: list[Any]) -> Self:
        return type(self)(*parts)


@dataclass(eq=False, slots=True)
class Deferred(RunTime):
    """It computes later, from whatever was visible when it was made."""

    born: int


@dataclass(eq=False, slots=True)
class Indexed(Deferred):
    """Items by position, which a run-time loop can go through: `enumerate`, `zip`, `map` or `reversed` of a buffer."""

    length: Any
    item: Callable[[Any], Any]

    def describe(self) -> str:
        return "an iterator"


@dataclass(eq=False, slots=True)
class Generator(Deferred):
    """Items that are unrolled, and computed as they are asked for."""

    start: Callable[[], Iterator[Any]]

    def describe(self) -> str:
        return "an iterator"


@dataclass(eq=False, slots=True)
class Closure(Deferred):
    """A nested `def` or a `lambda`."""

    tree: FunctionNode
    scope: Scope
    signature: inspect.Signature

    def describe(self) -> str:
        return "a function"


@dataclass(eq=False, slots=True)
class Method(RunTime):
    """A rule, bound to the value whose method it is."""

    function: Callable[..., Any]
    owner: Any

    def describe(self) -> str:
        return "a function"

    def parts(self) -> Sequence[Any]:
        return (self.owner,)


@dataclass(eq=False, slots=True)
class Unset(RunTime):
    """Held by a variable that has no usable value. It is an error only to read it."""

    why: str
    hint: str


def on_two_paths(one: str, other: str) -> str:
    return f"is {one} on one path and {other} on another"


def run_time_part(value: object) -> RunTime | None:
    if is_atom(value):
        return None
    if isinstance(value, RunTime):
        return value
    for part in parts_of(value):
        if (found := run_time_part(part)) is not None:
            return found
    return None


def is_static(value: object) -> bool:
    return run_time_part(value) is None


def describe(value: object) -> str:
    """A noun phrase for messages."""
    match value:
        case RunTime():
            return value.describe()
        case Enum():
            return f"`{type(value).__name__}.{value.name}`"
        case None:
            return "None"
        case int() | float() | str():
            return f"the {type(value).__name__} {_short(value)}"
        case Scalar() | VectorType():
            return f"the type {value}"
        case tuple() | list():
            return f"a {type(value).__name__} of {len(parts_of(value))}"
    name = getattr(value, "__name__", None) if is_static(value) else None
    return f"`{name}`" if isinstance(name, str) else f"a {type(value).__name__}"


def _short(value: float | str) -> str:
    too_long = isinstance(value, int) and value.bit_length() > 256
    return "with hundreds of bits" if too_long else reprlib.repr(value)
