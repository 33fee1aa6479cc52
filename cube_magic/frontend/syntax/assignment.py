"""What can stand on the left of `=`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cube_magic.frontend.memory import access
from cube_magic.frontend.python.attributes import locate_attribute
from cube_magic.frontend.python.iteration import each
from cube_magic.frontend.python.special_methods import method_of
from cube_magic.frontend.trace.protocol import rule_for
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Place, View, describe
from cube_magic.frontend.trace.variables import bind


@dataclass(frozen=True)
class Destination:
    """A target whose parts have been evaluated, once, so that `+=` can both read and write it."""

    locate: Callable[[], Any]
    write: Callable[[Any], None]


def assign(t: Tracer, node: ast.expr, value: Any) -> None:
    if isinstance(node, ast.Name):
        bind(t, node.id, value)
        return
    with t.at(node):
        if isinstance(node, ast.Tuple | ast.List):
            _unpack(t, node.elts, value)
        else:
            destination(t, node).write(value)


def _unpack(t: Tracer, targets: list[ast.expr], value: Any) -> None:
    stars = [k for k, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if isinstance(value, View) and value.shape and not stars:
        value = access.with_length(t, value, len(targets))
    items = list(each(t, value))
    if stars and len(items) >= len(targets) - 1:
        rest = slice(stars[0], stars[0] + len(items) - len(targets) + 1)
        items[rest] = [t.own(items[rest])]
    if len(items) != len(targets):
        raise t.error(f"{len(items)} values cannot be unpacked into {len(targets)} names")
    for target, item in zip(targets, items):
        assign(t, target.value if isinstance(target, ast.Starred) else target, item)


def destination(t: Tracer, node: ast.expr) -> Destination:
    if isinstance(node, ast.Name):
        return Destination(lambda: t.evaluate(node), lambda value: bind(t, node.id, value))
    if isinstance(node, ast.Subscript):
        return _item(t, node)
    if isinstance(node, ast.Attribute):
        owner = t.evaluate(node.value)
        if isinstance(owner, View) and node.attr == "value":
            return _in_memory(t, locate_attribute(t, owner, node.attr))
        return Destination(
            lambda: t.objects.read_whole(locate_attribute(t, owner, node.attr)),
            _refusal(t, owner, f"`.{node.attr}`"),
        )
    value = t.evaluate(node)
    return Destination(lambda: value, _refusal(t, value, "a lane"))


def _in_memory(t: Tracer, located: Place | View) -> Destination:
    view = located.view if isinstance(located, Place) else located
    return Destination(lambda: located, lambda value: access.store(t, view, value))


def _item(t: Tracer, node: ast.Subscript) -> Destination:
    with t.at(node.value):
        holder = destination(t, node.value)
        base = holder.locate()
    index = t.evaluate(node.slice)
    if isinstance(base, View | Place):
        if isinstance(base, Place) and isinstance(index, slice):
            raise t.error("a slice of a vector's lanes cannot be assigned", "Assign one lane at a time.")
        return _in_memory(t, access.locate(t, base, index))

    def write(value: Any) -> None:
        if rule_for(base, "with_item"):
            _write_lane(t, node.value, holder, index, value)
        elif setter := method_of(t, base, "__setitem__"):
            setter(index, value)
        else:
            _refusal(t, base, "an item")(value)

    return Destination(lambda: access.locate(t, base, index), write)


def _write_lane(t: Tracer, vector: ast.expr, holder: Destination, index: Any, value: Any) -> None:
    if isinstance(vector, ast.Name) and vector.id not in t.scope.owned:
        raise t.error(
            f"`{vector.id}` is a vector of an enclosing function, so its lanes cannot be assigned here",
            "Pass it as an argument, and return the new vector.",
        )
    old = holder.locate()
    with_item = rule_for(old, "with_item")
    assert with_item is not None
    holder.write(with_item(t, old, index, value))


def _refusal(t: Tracer, owner: Any, part: str) -> Callable[[Any], None]:
    def refuse(value: Any) -> None:
        hint = (
            "For numbers that change, use LocalArray(T, shape)."
            if isinstance(owner, np.ndarray | tuple)
            else ""
        )
        hint = "Make a new one, with `_replace` or `dataclasses.replace`." if part.startswith("`.") else hint
        raise t.error(
            f"{part} of {describe(owner)} cannot be assigned", hint if not isinstance(owner, View) else ""
        )

    return refuse
