"""The state of one translation, and its dispatch to the rules for each kind of syntax and function.

The frontend runs a kernel's Python once. What is known at compile time is simply evaluated; everything else
leaves ops behind.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from cube_magic.diagnostics import Span
from cube_magic.frontend.numbers.positions import position
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.emitter import Checks, Emitter, NeedsDevice
from cube_magic.frontend.trace.limits import ITEMS_IN_A_STEP
from cube_magic.frontend.trace.scope import Scope, Target
from cube_magic.frontend.trace.values import Deferred, RunTime, View
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Value
from cube_magic.ir.types import Scalar
from cube_magic.language.intrinsics import Position
from cube_magic.language.trees import is_atom, parts_of

Rule = TypeVar("Rule", bound=Callable[..., Any])
V = TypeVar("V")

SYNTAX: dict[type[ast.AST], Callable[..., Any]] = {}
"""A rule takes the tracer and a node."""


def syntax(*kinds: type[ast.AST]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        SYNTAX.update(dict.fromkeys(kinds, rule))
        return rule

    return register


@dataclass(frozen=True)
class Function:
    """What a function that the compiler knows does in a kernel. `rule` takes the tracer, then the arguments."""

    function: object
    rule: Callable[..., Any]
    on_constants: bool
    """The rule also decides calls with no run-time argument, which Python evaluates otherwise."""


FUNCTIONS: dict[int, Function] = {}
"""By identity, since not all that can be called can be hashed."""


def implements(*functions: object, on_constants: bool = True) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FUNCTIONS.update({id(function): Function(function, rule, on_constants) for function in functions})
        return rule

    return register


class Left(Exception):
    """The path that was being traced has jumped away. The construct that began the path catches this."""


class Tracer(Emitter):
    scope: Scope

    def __init__(
        self, span: Span, cube_dim: tuple[int, int, int], plane_dim: int, index_type: Scalar, checks: Checks
    ) -> None:
        super().__init__(span, cube_dim, plane_dim, index_type, checks)
        self.targets: list[Target] = []
        self.controlled_since = 0
        """When the innermost run-time branch or loop began."""
        self.on_trial = False
        """This pass over a loop's body only finds out the types of its variables, and will be thrown away."""
        self.named_at: dict[Buffer, int] = {}
        """The depth of the frame whose variable gave each buffer its name."""
        self.tables: dict[int, tuple[object, View]] = {}
        """By the identity of the tuple that each was made from."""
        self.guessed_tables: set[Value] = set()
        """Those that hold float literals as f32."""
        self.last_return = 0
        """When a path last left the kernel."""
        self.spent: list[Deferred] = []
        """The iterators that have been gone through."""
        self.admitted: set[type] = set()
        """The classes that may hold run-time values."""
        self.unfinished: list[object] = []
        """The records whose `__init__` is being traced."""
        self.reads_strides = False
        self.too_long: set[object] = set()
        """Helpers that were given up on at compile time, and are not tried again."""

    def evaluate(self, node: ast.expr | ast.stmt) -> Any:
        self.step()
        outer, self.span = self.span, self.scope.frame.span_of(node)
        try:
            rule = SYNTAX.get(type(node))
            if rule is None:
                raise self.error(*unsupported.syntax(node))
            return self.on_device(rule(self, node))
        finally:
            self.span = outer

    def on_device(self, value: Any) -> Any:
        return position(self, value.__name__) if type(value) is Position else value

    def execute(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self.evaluate(statement)

    def look_through(self, value: object) -> None:
        """Counts the steps of going through all that `value` holds, so that no such walk outlasts the limit."""
        if is_atom(value) or isinstance(value, RunTime):
            return
        parts = [*parts_of(value)]
        self.step(len(parts) // ITEMS_IN_A_STEP)
        for part in parts:
            if not (is_atom(part) or isinstance(part, RunTime)):
                self.step()
                self.look_through(part)

    def undo_point(self) -> Callable[[], None]:
        """Gives a function that forgets all that is traced from now on."""
        growing: list[list[Any]] = [self.region.ops, self.warnings, self.buffers, self.alignments, self.spent]
        growing += [target.edges for target in self.targets]
        lengths = [len(items) for items in growing]

        def undo() -> None:
            for items, length in zip(growing, lengths):
                del items[length:]

        return undo

    @contextmanager
    def at(self, node: ast.expr | ast.stmt | ast.pattern) -> Iterator[None]:
        outer, self.span = self.span, self.scope.frame.span_of(node)
        try:
            yield
        finally:
            self.span = outer

    @contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def controlled_after(self, moment: int) -> bool:
        """Whether some of the units that passed that moment may not get here."""
        return moment < max([self.controlled_since, *(target.last_jump for target in self.targets)])

    def allow_change(self, container: object) -> None:
        """A list exists only at compile time, so it may change only where every unit that sees it would change it."""
        born, kind = self.objects.made_at(container), type(container).__name__
        if not born or self.objects.is_joined(container):
            raise self.error(
                f"this {kind} cannot be changed, since it comes from outside the kernel or from a run-time choice",
                f"Change a copy of it: {kind}(...). For numbers that change at run time, use a LocalArray.",
            )
        if born < self.compile_time_only:
            raise NeedsDevice  # The attempt may be given up, and this change could not be undone.
        if self.controlled_after(born):
            raise self.error(
                f"a {kind} cannot be changed under run-time control, since it only exists at compile time",
                "Use a LocalArray for numbers that change, or `unroll(...)` for the loop.",
            )

    def own(self, value: V) -> V:
        """Notes that the kernel made `value` here."""
        self.objects.note_made(value, self.tick())
        return value
