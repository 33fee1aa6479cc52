"""Refuses statements that are valid Python, and can only have been meant to store."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import MethodType
from typing import Any

from cube_magic.frontend.numbers.arithmetic import is_numeric
from cube_magic.frontend.python.special_methods import is_generated
from cube_magic.frontend.trace.tracer import FUNCTIONS, Tracer
from cube_magic.frontend.trace.values import Method, View
from cube_magic.ir.nodes import Op, Region
from cube_magic.ir.ops import Effect
from cube_magic.language.intrinsics import Intrinsic
from cube_magic.language.syntax_trees import FunctionNode
from cube_magic.language.types import element_of

_ABOUT_THE_SHAPE = frozenset({"shape", "size", "ndim", "dtype", "strides"})


def refuse_if_dropped(t: Tracer, node: ast.expr, callee: Any, value: Any, emitted: Sequence[Op]) -> None:
    """`node` is a whole statement. A helper, or whatever writes or prints, may be called for its effect alone."""
    if isinstance(value, Intrinsic | Method):
        raise t.error(f"this does nothing, since it is not called: write {t.span.text}()")
    if value is None or (isinstance(callee, Intrinsic) and callee.__name__.startswith("atomic_")):
        return
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
        message = "this result is lost: to change a variable or an element, write `=` or `+=`"
        is_lost = is_numeric(value)
    else:
        name = t.span.text.partition("(")[0]
        message = f"the result of `{name}` is lost, since it changes none of its arguments: assign it"
        is_copy = isinstance(callee, MethodType) and is_generated(callee)
        is_known = id(callee) in FUNCTIONS or element_of(callee) is not None
        is_lost = is_copy or (is_known and (is_numeric(value) or name.endswith(("replace", "sorted"))))
    if is_lost and (isinstance(callee, Intrinsic) or not _may_act(node, emitted)):
        raise t.error(message)


def _may_act(node: ast.expr, emitted: Sequence[Op]) -> bool:
    """As in `any(f(i) for i in range(n))`."""
    writes = any(Effect.WRITE in op.kind.effects for op in Region((), list(emitted)).walk())
    return writes or any(
        isinstance(inner, ast.GeneratorExp | ast.ListComp | ast.Lambda) for inner in ast.walk(node)
    )


def refuse_if_not_stored(t: Tracer, statement: ast.Assign | ast.AugAssign, name: str, value: Any) -> None:
    """`total = x` or `total += x`, where the old `total` was the caller's and the new one is never read."""
    tree, old = t.scope.frame.tree, t.scope.variables.get(name)
    if isinstance(old, View) and (is_numeric(value) or isinstance(value, View)):
        before, after = _reads_round(statement, name, tree)
        is_untouched = not before and old.name == name
        if is_untouched or not after if is_numeric(value) else is_untouched and not after:
            place = (
                f"{name}[:]" if isinstance(value, View) else f"{name}[i]" if old.shape else f"{name}.value"
            )
            raise t.error(
                f"this rebinds the name `{name}`, and stores nothing in its buffer: write {place} = ..."
            )
    elif (
        is_numeric(old, value) and name in _parameters(tree) and not any(_reads_round(statement, name, tree))
    ):
        if t.scope.frame.depth and not isinstance(statement, ast.AugAssign):
            return
        in_helper = "Return the new value, and assign it where the helper is called."
        in_kernel = (
            f"Pass an array, and write {name}[0] = ..., or atomic_add({name}[0], ...) from several units."
        )
        raise t.error(
            f"`{name}` is a copy of the caller's number, and is never read, so this change is lost",
            in_helper if t.scope.frame.depth else in_kernel,
        )
    elif is_numeric(old, value) and name in _unread_elements(tree, isinstance(statement, ast.AugAssign)):
        raise t.error(
            f"`{name}` is a copy of an element, and is never read, so this change is lost",
            f"Store it, as in b[i] = {name}, or change the element itself.",
        )


@lru_cache(maxsize=256)
def _unread_elements(function: FunctionNode, assigned_too: bool) -> frozenset[str]:
    """The names that are given one by `for v in b`, or by `v = b[i]` too, and that nothing reads."""
    names = set()
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(name)], ast.Subscript()) if assigned_too:
                names.add(name)
            case ast.For(ast.Name(name), ast.Name() | ast.Subscript()):
                names.add(name)
    return frozenset(name for name in names - {"_"} if not any(_reads(function, name)))


@lru_cache(maxsize=256)
def _parameters(function: FunctionNode) -> frozenset[str]:
    return frozenset(node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))


@lru_cache(maxsize=1024)
def _reads_round(statement: ast.stmt, name: str, function: FunctionNode) -> tuple[bool, bool]:
    """Whether the old value is used above the statement or in it, and whether the new one may be used."""
    loops = [
        node
        for node in ast.walk(function)
        if isinstance(node, ast.For | ast.While) and node.lineno <= statement.lineno <= (node.end_lineno or 0)
    ]
    again_from = min((loop.lineno for loop in loops), default=None)
    end = statement.end_lineno or 0, statement.end_col_offset or 0
    before = after = False
    for node, role in _reads(function, name):
        is_below = (node.lineno, node.col_offset) > end
        before |= not is_below and role != "shape"
        after |= is_below or role == "closure" or (again_from is not None and node.lineno >= again_from)
    return before, after


def _reads(root: ast.AST, name: str, role: str = "value") -> Iterator[tuple[ast.Name, str]]:
    """Each with whether it is for the `value`, only for its `shape`, or in a `closure` that may run at any time."""
    pending = [(child, role) for child in ast.iter_child_nodes(root)]
    while pending:
        node, role = pending.pop()
        match node:
            case ast.Name(found, ast.Load()) if found == name:
                yield node, role
            case ast.Assign([ast.Name(found)], ast.BinOp(ast.Name(left), _, right)) if found == left == name:
                pending.append((right, role))  # As `+=` does, this reads it only to change it.
                continue
            case ast.FunctionDef() | ast.Lambda():
                role = "closure"
            case ast.Call(ast.Name("len"), [ast.Name()]) if role == "value":
                role = "shape"
            case ast.Attribute(ast.Name(), attribute) if role == "value" and attribute in _ABOUT_THE_SHAPE:
                role = "shape"
        pending += [(child, role) for child in ast.iter_child_nodes(node)]
