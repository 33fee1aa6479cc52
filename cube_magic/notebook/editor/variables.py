"""Tells which of a kernel's variables are buffers, fragments and barriers, from the text above the cursor.

Each gets a stand-in: an instance of its class in `language.values`, which has the attributes and their help.
"""

from __future__ import annotations

import ast
import inspect
import re
from contextlib import suppress

from cube_magic.language import EXPORTS
from cube_magic.language.types import Array, Tensor
from cube_magic.language.values import BarrierValue, BufferValue, FragmentValue

_CLASSES = {kind.__name__: kind for kind in (Array, Tensor, FragmentValue, BarrierValue)}

Variables = dict[str, object | None]
"""None for one of any other kind, which still hides the notebook's variable of that name."""


def variables_at(text: str) -> Variables:
    """Of the top-level function in which `text` ends; none if it ends outside."""
    *above, current = text.split("\n")
    start = max((n for n, line in enumerate(above) if re.match(r"[^\s#)]", line)), default=None)
    if start is None or not above[start].startswith("def ") or not current[:1].isspace():
        return {}
    variables: Variables = {}
    nodes = (node for node in ast.walk(_parsed(above[start:])) if isinstance(node, ast.arg | ast.stmt))
    for node in sorted(nodes, key=lambda node: node.lineno):
        match node:
            case ast.arg(name, None):
                variables[name] = Tensor()
            case ast.arg(name, ast.Subscript(ast.Name(kind)) | ast.Name(kind)) if kind in _CLASSES:
                variables[name] = _CLASSES[kind]()
            case ast.arg(name):
                variables[name] = None
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                variables |= _assigned(target, value, variables)
    return variables


def stand_in_for_end(text: str, variables: Variables) -> object | None:
    """For the longest expression without operators that `text` ends with, such as `tile[i].T`."""
    for start in re.finditer(r"(?<![\w.])[^\W\d]", text):
        with suppress(SyntaxError, ValueError):
            node = ast.parse(text[start.start() :], mode="eval").body
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
                return _stand_in(node, variables)
    return None


def _parsed(lines: list[str]) -> ast.Module:
    """As many of the first lines as are Python. They may end by opening a block."""
    while lines:
        indent = lines[-1].removesuffix(lines[-1].lstrip())
        with suppress(SyntaxError):
            return ast.parse("\n".join([*lines, f"{indent} pass"]))
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as error:
            lines = lines[: min(error.lineno or 1, len(lines)) - 1]
    return ast.Module([], [])


def _assigned(target: ast.expr, value: ast.expr, variables: Variables) -> Variables:
    match target, value:
        case ast.Name(name), _:
            return {name: _stand_in(value, variables)}
        case ast.Tuple(targets), ast.Tuple(values):
            return {k: v for pair in zip(targets, values) for k, v in _assigned(*pair, variables).items()}
    return {}


def _stand_in(node: ast.expr, variables: Variables) -> object | None:
    match node:
        case ast.Name(name):
            return variables.get(name)
        case ast.Call(ast.Name(name)) if name not in variables and callable(EXPORTS.get(name)):
            return _result_of(EXPORTS[name], None)
        case ast.Call(ast.Attribute(inner, name)) | ast.Attribute(inner, name):
            owner = _stand_in(inner, variables)
            member = getattr(type(owner), name, None)
            return _result_of(getattr(member, "fget", member), owner)
        case ast.Subscript(inner, index):
            owner = _stand_in(inner, variables)
            return None if isinstance(owner, Array) and not isinstance(index, ast.Slice) else owner
        case ast.BinOp(left, _, right):
            operands = _stand_in(left, variables), _stand_in(right, variables)
            return next((operand for operand in operands if isinstance(operand, FragmentValue)), None)
        case ast.IfExp(body=chosen):
            return _stand_in(chosen, variables)
    return None


def _result_of(function: object, owner: object | None) -> object | None:
    result = inspect.get_annotations(function).get("return") if callable(function) else None
    if result == "Self":
        return Tensor() if isinstance(owner, BufferValue) else owner  # a reshaped Array has more axes
    return _CLASSES[result]() if result in _CLASSES else None
