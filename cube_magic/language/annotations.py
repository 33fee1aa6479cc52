"""What a function's annotations mean, whether Python evaluated them or kept their text."""

from __future__ import annotations

import ast
import builtins
import re
import sys
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FrameType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from cube_magic.diagnostics import CompileError
from cube_magic.ir.types import VectorType
from cube_magic.language import TYPE_NAMES
from cube_magic.language.snapshot import MISSING, Snapshot
from cube_magic.language.source import definition_of_code
from cube_magic.language.syntax_trees import FunctionNode, codes_in
from cube_magic.language.types import spec_of

_KEPT = "_cube_enclosing"
"""An attribute of the function, so that it is pickled with it."""

_evaluated: WeakKeyDictionary[FunctionType, tuple[CodeType, dict[str, object]]] = WeakKeyDictionary()


class LostName(NameError):
    """An annotation names a variable of an enclosing function, and Python did not keep its value."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"`{name}` is a variable of an enclosing function, and Python keeps none for a postponed annotation. "
            f"Name it in the function's body too, as in `_ = {name}`"
        )


def annotations_of(function: FunctionType) -> dict[str, object]:
    """By parameter, and under "return". One that cannot be evaluated is the exception that it raised."""
    code = function.__code__
    if _evaluated.get(function, (None,))[0] is not code:
        _evaluated[function] = code, dict(_evaluate(function))
    return _evaluated[function][1]


def _evaluate(function: FunctionType) -> Iterator[tuple[str, object]]:
    written: dict[str, str] = {}
    pythons: dict[str, object] = {}
    with suppress(CompileError):
        written.update(_written(definition_of_code(function.__code__, function.__globals__).tree))
    with suppress(NameError):  # Since Python 3.14 they are evaluated here.
        pythons.update(function.__annotations__)
    for name, annotation in (written | pythons).items():
        value = _meaning(annotation, function)
        if not is_ours(value) and name in written and is_ours(other := _meaning(written[name], function)):
            value = other
        yield name, value


def is_ours(annotation: object) -> bool:
    return isinstance(annotation, VectorType) or spec_of(annotation) is not None


def _written(tree: FunctionNode) -> Iterator[tuple[str, str]]:
    for node in ast.iter_child_nodes(tree.args):
        if isinstance(node, ast.arg) and node.annotation:
            yield node.arg, ast.unparse(node.annotation)
    if returns := getattr(tree, "returns", None):
        yield "return", ast.unparse(returns)


def _meaning(annotation: object, function: FunctionType, reads: Snapshot | None = None) -> object:
    """The user's names come first, as in Python. If they make none of our types, the language's names win."""
    if not isinstance(annotation := unaliased(annotation), str):
        return annotation
    for first in ({}, TYPE_NAMES):
        scope = _Names(function, first, reads or Snapshot())
        try:
            value = eval(annotation, {}, scope)
            value = unaliased(eval(value, {}, scope) if isinstance(value, str) else value)
        except Exception as error:
            value = error.with_traceback(None)
        if is_ours(value) or isinstance(value, LostName):
            break
    return value


def meaning_inside(annotation: ast.expr, function: FunctionType, reads: Snapshot) -> object:
    """Of an annotation in the function's body, which is evaluated when the kernel is compiled."""
    return _meaning(ast.unparse(annotation), function, reads)


def unaliased(annotation: Any) -> Any:
    """Sees through `Annotated[T, ...]`, `Final[T]`, `NewType` and the `type` statement."""
    if typing.get_origin(annotation) in (typing.Annotated, typing.Final):
        return unaliased(typing.get_args(annotation)[0])
    if isinstance(annotation, typing.NewType):
        return unaliased(annotation.__supertype__)
    return unaliased(annotation.__value__) if type(annotation).__name__ == "TypeAliasType" else annotation


class _Names(dict[str, Any]):
    """The names that Python would have seen where the function is defined, under some that hide them."""

    def __init__(self, function: FunctionType, first: Mapping[str, Any], reads: Snapshot) -> None:
        super().__init__(first)
        self._function, self._reads = function, reads

    def __missing__(self, name: str) -> Any:
        function = self._function
        if name in function.__code__.co_freevars:
            assert function.__closure__ is not None
            (value,) = self._reads.contents(function.__closure__[function.__code__.co_freevars.index(name)])
            return value
        if name in (kept := getattr(function, _KEPT, {})):
            return kept[name]
        if (binding := _binding_outside(function, name)) is not None:
            # A class or a function is none of our types, so its annotation is for a type checker.
            raise LostName(name) if isinstance(binding, ast.Name | ast.arg) else NameError(name)
        value = self._reads.item(function.__globals__, name)
        return vars(builtins)[name] if value is MISSING else value


def _binding_outside(function: FunctionType, name: str) -> ast.AST | None:
    with suppress(CompileError):
        for outer in definition_of_code(function.__code__, function.__globals__).enclosing:
            pending = list(ast.iter_child_nodes(outer))
            while pending:
                match node := pending.pop():
                    case ast.arg(bound) | ast.Name(bound, ast.Store()) | ast.ClassDef(bound) if bound == name:
                        return node
                    case ast.ClassDef() | ast.FunctionDef() | ast.Lambda():
                        continue
                pending += ast.iter_child_nodes(node)
    return None


def keep_enclosing_names(function: FunctionType) -> None:
    """Saves the variables that its annotations name, while the functions that define it are still running."""
    if hasattr(function, _KEPT) or "." not in function.__code__.co_qualname:
        return
    tree = definition_of_code(function.__code__, function.__globals__).tree
    annotations = (getattr(node, "annotation", getattr(node, "returns", None)) for node in ast.walk(tree))
    text = " ".join(ast.unparse(annotation) for annotation in annotations if annotation)
    words = set(re.findall(r"\w+", text))
    kept: dict[str, Any] = {}
    code, frame = function.__code__, typing.cast("FrameType | None", sys._getframe())
    while frame is not None and words:
        if any(inner is code for inner in codes_in(frame.f_code)):
            code, variables = frame.f_code, frame.f_locals
            if variables is not frame.f_globals:
                kept = {name: variables[name] for name in sorted(words) if name in variables} | kept
        frame = frame.f_back
    if kept:
        setattr(function, _KEPT, kept)
