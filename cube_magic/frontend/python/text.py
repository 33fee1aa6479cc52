"""f-strings, and what `print` and `assert` make of them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cube_magic.frontend.host.evaluation import by_python, in_python, too_many
from cube_magic.frontend.trace.limits import MAX_UNROLL
from cube_magic.frontend.trace.protocol import rule, rule_for
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import Tracer, implements, syntax
from cube_magic.frontend.trace.values import Number, RunTime, describe, is_static
from cube_magic.ir import ops
from cube_magic.ir.memory import MAX_RANK
from cube_magic.ir.nodes import Value
from cube_magic.ir.types import BOOL
from cube_magic.language.source import printable
from cube_magic.language.trees import parts_of

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


@dataclass(eq=False, slots=True)
class Field:
    number: Number
    spec: str
    spelling: str


@dataclass(eq=False, slots=True)
class Text(RunTime):
    """An f-string with run-time values in it."""

    pieces: tuple[str | Field, ...]

    def describe(self) -> str:
        return "an f-string with run-time values"

    def parts(self) -> Sequence[Any]:
        return [piece.number for piece in self.pieces if isinstance(piece, Field)]


@rule(Text, "__eq__", "__ne__")
def _compared(t: Tracer, text: Text, other: Any) -> Any:
    if isinstance(other, str | Text):
        raise t.error(
            "an f-string with run-time values can only be printed", "Compare the numbers themselves."
        )
    return NotImplemented


@syntax(ast.JoinedStr)
def f_string(t: Tracer, node: ast.JoinedStr) -> str | Text:
    parts: list[str | Field] = []
    for piece in node.values:
        if not isinstance(piece, ast.FormattedValue):
            parts.append(t.evaluate(piece))
            continue
        value = t.evaluate(piece.value)
        t.look_through(value)
        spec = t.evaluate(piece.format_spec) if piece.format_spec else ""
        if not isinstance(spec, str):
            raise not_known(t, spec.parts(), "a format")
        if is_static(value) and piece.conversion in _CONVERSIONS:
            value = by_python(t, _CONVERSIONS[piece.conversion], value)
        parts += printed(t, value, spec, ast.unparse(piece.value))
    literal = [part for part in parts if isinstance(part, str)]
    if len(parts) + sum(map(len, literal)) > MAX_UNROLL:
        raise too_many(t)
    return "".join(literal) if len(literal) == len(parts) else Text(tuple(parts))


def printed(t: Tracer, value: Any, spec: str = "", spelling: str = "?") -> Iterator[str | Field]:
    if is_static(value):
        yield by_python(t, format, value, spec)
    elif found := rule_for(value, "printed"):
        yield from found(t, value, spec, spelling)
    else:
        raise t.error(f"{describe(value)} cannot be printed")


rule(Text, "printed")(lambda t, text, spec, spelling: text.pieces)
rule(Text, "stand_ins")(lambda t, text: [str])


@rule(Number, "printed")
def _number(t: Tracer, number: Number, spec: str, spelling: str) -> Iterator[Field]:
    in_python(t, format, 0.0 if number.type.is_float else 0, spec)
    if "{" in spec or "}" in spec or spec.endswith("c"):
        raise t.error(f"the format `{spec}` cannot be used on a run-time value")
    yield Field(number, spec, spelling)


@rule((tuple, list), "printed")
def _sequence(t: Tracer, items: Any, spec: str, spelling: str) -> Iterator[str | Field]:
    opening, closing = "[]" if isinstance(items, list) else "()"
    yield opening
    yield from _joined((printed(t, item, spec, spelling) for item in parts_of(items)), ", ")
    yield closing


def _joined(groups: Iterable[Iterable[str | Field]], separator: str) -> Iterator[str | Field]:
    for position, group in enumerate(groups):
        if position:
            yield separator
        yield from group


def _template(parts: Iterable[str | Field]) -> tuple[str, list[Value]]:
    template, values = "", []
    for part in parts:
        if isinstance(part, str):
            template += printable(part).replace("{", "{{").replace("}", "}}")
        else:
            template += f"{{:{part.spec}}}" if part.spec else "{}"
            values.append(part.number.value)
    return template, values


@implements(print)
def print_(t: Tracer, *values: Any, sep: Any = " ", end: Any = "\n", flush: Any = False) -> None:
    if not (isinstance(sep, str) and isinstance(end, str)):
        raise t.error("`sep` and `end` must be plain strings")
    template, operands = _template([*_joined((printed(t, value) for value in values), sep), end])
    t.emit(ops.PRINT, operands, attr=template)


def fault_message(t: Tracer, message: Any) -> tuple[str, list[Value]]:
    """A template and its details. A fault record holds a few integers, so any other value is shown by name."""
    parts: list[str | Field] = []
    room = 2 * MAX_RANK
    for part in printed(t, message):
        if isinstance(part, Field):
            recorded = room > 0 and not part.number.type.is_float and part.number.type is not BOOL
            room -= recorded
            part = part if recorded else f"<{part.spelling}>"
        parts.append(part)
    return _template(parts)
