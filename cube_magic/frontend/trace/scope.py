"""Variables: which names a function owns, and what they hold."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType
from typing import Any

from cube_magic.diagnostics import Source, Span
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.types import Element
from cube_magic.language.source import span_of
from cube_magic.language.syntax_trees import FunctionNode

_OWN_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Edge:
    """One way to a meeting of paths, which ends just before `op`."""

    op: Op
    variables: dict[str, Any]
    value: Any = None


@dataclass(eq=False)
class Target:
    """Where a jump goes, and those that have gone there."""

    kind: ops.OpDef
    op: Op
    edges: list[Edge] = field(default_factory=list)
    last_jump: int = 0


@dataclass(eq=False)
class Frame:
    """One call that is being inlined, or the kernel itself."""

    tree: FunctionNode
    source: Source
    caller: Span | None
    depth: int
    returns_to: Target | None = None
    loops: list[tuple[Target, Target]] = field(default_factory=list)
    """For each enclosing loop, where `break` and `continue` go."""
    yielded: list[Any] | None = None
    """What an `__iter__` that is a generator has given so far."""
    _spans: dict[ast.AST, Span] = field(default_factory=dict)

    def span_of(self, node: ast.expr | ast.stmt | ast.pattern) -> Span:
        span = self._spans.get(node)
        if span is None:
            span = self._spans[node] = span_of(node, self.source, self.caller)
        return span


@dataclass(eq=False)
class Scope:
    """The variables of a function or a comprehension."""

    frame: Frame
    owned: frozenset[str]
    parent: Scope | None
    function: FunctionType
    """Supplies the globals and the closure cells."""
    variables: dict[str, Any] = field(default_factory=dict)
    pinned: dict[str, Element] = field(default_factory=dict)

    def owner_of(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.owned:
            scope = scope.parent
        return scope


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*_OWN_SCOPES, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            pending.extend(ast.iter_child_nodes(node))


def assigned_in(roots: Iterable[ast.AST]) -> frozenset[str]:
    names = set()
    for node in _own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.MatchAs) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


@lru_cache(maxsize=256)
def locals_of(function: FunctionNode) -> frozenset[str]:
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return assigned_in(function.body if isinstance(function.body, list) else [function.body]) | parameters


@dataclass(frozen=True)
class LoopNames:
    assigned: frozenset[str]
    updated: frozenset[str] = frozenset()
    """Those with `name[k] = ...`, which rebinds a name that holds a vector."""
    read_later: frozenset[str] = frozenset()


@lru_cache(maxsize=1024)
def names_of_loop(loop: ast.For | ast.While, function: FunctionNode) -> LoopNames:
    inside: list[ast.AST] = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
    updated = frozenset(
        node.value.id
        for node in _own_nodes(inside)
        if isinstance(node, ast.Subscript)
        and isinstance(node.ctx, ast.Store)
        and isinstance(node.value, ast.Name)
    )
    end = loop.body[-1].end_lineno or 0
    assigned = assigned_in(inside)
    return LoopNames(
        assigned, updated, frozenset(n for n in assigned if _last_reads(function).get(n, 0) > end)
    )


@lru_cache(maxsize=256)
def _last_reads(function: FunctionNode) -> dict[str, int]:
    last: dict[str, int] = {}
    for node in ast.walk(function):
        name = node.target if isinstance(node, ast.AugAssign) else node
        if isinstance(name, ast.Name) and (name is not node or isinstance(name.ctx, ast.Load)):
            last[name.id] = max(name.lineno, last.get(name.id, 0))
    return last
