"""Warnings for statements that are valid Python, and lose the result that they were meant to keep."""

from __future__ import annotations

import ast
from typing import Any

from cube_magic.frontend.operators import is_numeric
from cube_magic.frontend.tracer import Tracer
from cube_magic.frontend.values import View
from cube_magic.language.intrinsics import Intrinsic


def warn_if_dropped(t: Tracer, node: ast.expr, callee: Any, value: Any) -> None:
    """`node` is a whole statement. A helper or an atomic may be called for its effect alone."""
    if not is_numeric(value):
        return
    if isinstance(callee, Intrinsic) and not callee.name.startswith("atomic_"):
        t.warn(f"the result of `{callee.name}` is lost, since it changes none of its arguments: assign it")
    elif isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
        t.warn("this result is lost: to change a variable or an element, write `=` or `+=`")


def warn_if_not_stored(t: Tracer, statement: ast.Assign, name: str, value: Any) -> None:
    """`total = x` for a buffer `total`. It is only a reuse of the name if both meanings are read."""
    buffer = t.scope.variables.get(name)
    if not isinstance(buffer, View) or not is_numeric(value):
        return
    end = statement.end_lineno, statement.end_col_offset
    comes_later = {
        (node.lineno, node.col_offset) > end
        for node in ast.walk(t.scope.frame.tree)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
    }
    if True not in comes_later or (False not in comes_later and buffer.name == name):
        place = f"{name}[i]" if buffer.shape else f"{name}.value"
        t.warn(f"this rebinds the name `{name}`, and stores nothing in its buffer: write {place} = ...")
