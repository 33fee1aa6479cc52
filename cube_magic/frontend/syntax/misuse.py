"""The language's own names, used as another tool would have them. Each error rewrites what was typed."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import View
from cube_magic.frontend.trace.variables import outer_value
from cube_magic.language import EXPORTS
from cube_magic.language.intrinsics import POSITIONS, Intrinsic

_AXES = {"0": "_X", "1": "_Y", "2": "_Z", "x": "_X", "y": "_Y", "z": "_Z"}
_DECLARATIONS = ("SharedMemory", "LocalArray")


def refuse_form(t: Tracer, node: ast.Call | ast.Subscript | ast.Attribute) -> None:
    """Before anything in `node` is evaluated."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")))):
            raise t.error(
                "a `%magic`, a `!command` or a `name?` is IPython's, and cannot run in a kernel",
                "Move it out of the function. To time a launch, write kernel.benchmark[cube_count, cube_dim](...).",
            )
        case ast.Call(ast.Name(name), axes) if name in POSITIONS and _is_ours(t, name):
            raise t.error(
                f"`{name}` is a number, not a function", _position(name, *map(ast.unparse, axes[:1]))
            )
        case ast.Subscript(ast.Name(name), axis) if name in POSITIONS and _is_ours(t, name):
            raise t.error(f"`{name}` is a number, and cannot be indexed", _position(name, ast.unparse(axis)))
        case ast.Attribute(ast.Name(name), "x" | "y" | "z") if name in POSITIONS and _is_ours(t, name):
            raise t.error(f"`{name}` is a number, and has no `.{node.attr}`", _position(name, node.attr))
        case ast.Call(ast.Name("Array" | "Tensor" as name), args) if _is_ours(t, name):
            _refuse_annotation(t, name, args)
        case ast.Call(ast.Subscript(ast.Name("Array" | "Tensor" as name), inside), rest) if _is_ours(t, name):
            _refuse_annotation(t, name, [_items(inside)[0], *rest])
        case ast.Call(ast.Subscript(ast.Name(name), inside), rest) if _is_ours(t, name):
            _refuse_brackets(t, name, inside, rest)
        case ast.Subscript(ast.Name(name), inside) if _is_ours(t, name):
            _refuse_brackets(t, name, inside, [])


def refuse_arguments(t: Tracer, callee: Any, node: ast.Call, args: Sequence[Any]) -> None:
    """Numbers that belong together in a tuple or an index, but are given one by one."""
    if type(callee) is not Intrinsic or not 2 < len(args) == len(node.args):
        return
    name = callee.__name__
    if name in _DECLARATIONS and isinstance(args[1], int) and args[2] is not None:
        alignment = " An alignment goes by name: `align=`." * (name == "SharedMemory")
        raise t.error("a shape is one argument", f"Write `{_call(name, node.args)}`.{alignment}")
    if name.startswith("atomic_") and isinstance(args[0], View) and args[0].shape:
        buffer, index, *rest = node.args
        raise t.error(
            f"`{name}` takes the element itself, not a buffer and an index",
            f"Write `{_call(name, [ast.Subscript(buffer, index), *rest])}`.",
        )


def _is_ours(t: Tracer, name: str) -> bool:
    return name in EXPORTS and not t.scope.owner_of(name) and outer_value(t, name) is EXPORTS[name]


def _position(name: str, axis: str = "") -> str:
    along = name + _AXES.get(axis, "")
    return f"Write `{along if along in POSITIONS else name}`."


def _refuse_brackets(t: Tracer, name: str, inside: ast.expr, rest: list[ast.expr]) -> None:
    if type(EXPORTS[name]) is Intrinsic:
        args = [*_items(inside), *rest]
        raise t.error(f"`{name}` is a function, and takes no `[...]`", f"Write `{_call(name, args)}`.")


def _refuse_annotation(t: Tracer, name: str, args: list[ast.expr]) -> None:
    args = args or [ast.Name("f32"), ast.Name("shape")]
    raise t.error(
        f"`{name}` only annotates a parameter",
        f"Write `{_call('LocalArray', args)}` for each unit's own, or `{_call('SharedMemory', args)}` for the cube's.",
    )


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _call(name: str, args: list[ast.expr]) -> str:
    if name in _DECLARATIONS and len(args) > 2:
        args = [args[0], ast.Tuple(args[1:])]
    return f"{name}({', '.join(map(ast.unparse, args))})"
