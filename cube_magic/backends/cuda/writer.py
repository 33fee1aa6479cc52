"""The lines of a kernel's body as they are written, and the C++ that stands for each value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from cube_magic.backends.cuda.inlining import inlined_values
from cube_magic.backends.cuda.plan import Plan
from cube_magic.backends.cuda.syntax import NULL, Expr, comment, literal, prefix
from cube_magic.diagnostics import Span
from cube_magic.ir.nodes import Constant, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Scalar

_LONGEST_INLINED = 72


class Line(NamedTuple):
    text: str
    depth: int = 0
    span: Span | None = None


Rule = Callable[["Writer", Op], Expr | None]
"""Gives the expression for an op's result or effect, or else writes its statements itself."""


class Writer:
    def __init__(self, plan: Plan, rules: Mapping[OpDef, Rule]) -> None:
        self.plan = plan
        self.lines: list[Line] = []
        self.span = plan.kernel.span
        self.open_ops: list[Op] = []
        """The op that is being written, after those that hold it."""
        self.labels: dict[tuple[OpDef, Op], str] = {}
        """Where `goto` takes a `break` or `continue` of an op, when C++'s own cannot."""
        self.uses = Counter(operand for op in plan.kernel.walk() for operand in op.operands)
        self.inlined: set[Value] = set()
        self.has_just_reported = False
        """No check and no join of paths lies between here and the last report of a fault."""
        self._rules = rules
        self._expressions: dict[Value, Expr] = {}
        self._depth = 1
        self._quoted = _line_of(self.span)

    def __getitem__(self, value: Value) -> Expr:
        if isinstance(value, Constant):
            return literal(value)
        return self._expressions[value]

    def __setitem__(self, value: Value, expression: Expr) -> None:
        self._expressions[value] = expression

    def type_of(self, value: Value) -> str:
        return value.type.name if isinstance(value.type, Scalar) else str(self.plan.pointer(value))

    def converted(self, value: Value, like: Value) -> Expr:
        """A value, for a variable that holds `like`: references to different elements need a cast."""
        if self[value] == NULL or self.type_of(value) == self.type_of(like):
            return self[value]
        return prefix(f"({self.type_of(like)})", self[value])

    def region(self, region: Region) -> None:
        self.inlined |= inlined_values(region, self.uses)
        self.has_just_reported = False
        for op in region.ops:
            self.span = op.span
            self.open_ops.append(op)
            expression = self._rules[op.kind](self, op)
            if expression is not None:
                self._finish(op, expression)
            self.open_ops.pop()
        self.has_just_reported = False

    def _finish(self, op: Op, expression: Expr) -> None:
        if not op.results or not (self.uses[op.result] or op.kind.evaluate):
            self.statement(f"{expression};")
        elif op.result in self.inlined and len(expression.text) <= _LONGEST_INLINED:
            self[op.result] = expression
        else:
            self.inlined.discard(op.result)
            self.define(op.result, expression)

    def define(self, value: Value, expression: Expr, name: str = "t") -> None:
        """Makes a variable for a value, called `name` unless the user gave it one."""
        type = self.type_of(value)
        type = f"const {type}" if isinstance(value.type, Scalar) else type
        self[value] = self.variable(type, value.name or name, expression)

    def variable(self, type: str, wish: str, initial: Expr | None = None) -> Expr:
        name = self.plan.names.fresh(wish)
        self.statement(f"{type} {name};" if initial is None else f"{type} {name} = {initial};")
        return Expr(name)

    def statement(self, text: str) -> None:
        """Writes a line of code, under the user's line if that is a new one."""
        span = self.span
        if _line_of(span) not in (self._quoted, _line_of(self.plan.kernel.span)):
            self._quoted = _line_of(span)
            helper = "" if span.source is self.plan.kernel.span.source else f"{span.source.function}, "
            self.line(comment(f"{helper}{span.line}: {span.source.text_of(span.line).strip()}"))
        self.line(text)

    def line(self, text: str) -> None:
        self.lines.append(Line(text, self._depth, self.span))

    @contextmanager
    def indented(self) -> Iterator[None]:
        span = self.span
        self._depth += 1
        with self.plan.names.scope():
            yield
        self._depth -= 1
        self.span = span


def _line_of(span: Span) -> tuple[object, int]:
    return span.source, span.line
