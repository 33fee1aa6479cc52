"""The functions in a text, and whether one of them is what a code object was compiled from."""

from __future__ import annotations
import __future__

import ast
import copy
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from cube_magic.float_mode import in_default_mode

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_FILENAME = "<cube_magic source>"


@dataclass(frozen=True, eq=False)
class Found:
    tree: FunctionNode
    enclosing: tuple[FunctionNode, ...]
    """The functions that it is defined in, the innermost first."""
    imports: frozenset[str]
    """The names that its file imports at the top level."""

    def starts_on(self, line: int) -> bool:
        return any(node.lineno == line for node in (self.tree, *getattr(self.tree, "decorator_list", ())[:1]))


@in_default_mode
def parse(text: str) -> ast.Module:
    warnings.filterwarnings("ignore", module=_FILENAME)  # Python has shown them once already.
    return ast.parse(text, _FILENAME)


@lru_cache(maxsize=16)
def functions_in(text: str) -> dict[str, list[Found]]:
    """By the names of their code objects. Private names in a class are spelled out, as Python compiles them."""
    try:
        module = parse(text)
    except SyntaxError:
        return {}
    imports: set[str] = set()
    functions: list[tuple[FunctionNode, tuple[FunctionNode, ...]]] = []
    pending: list[tuple[ast.AST, tuple[FunctionNode, ...], str]] = [(module, (), "")]
    while pending:
        node, enclosing, owner = pending.pop()
        if isinstance(node, ast.ClassDef):
            owner = node.name.lstrip("_")
        elif isinstance(node, FunctionNode):
            functions.append((node, enclosing))
            enclosing = (node, *enclosing)
        elif isinstance(node, ast.alias) and not (enclosing or owner or node.name == "*"):
            imports.add(node.asname or node.name.partition(".")[0])
        elif owner and (field := _NAME_FIELDS.get(type(node))):
            name = getattr(node, field)
            if name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{owner}{name}")
        pending += [(child, enclosing, owner) for child in ast.iter_child_nodes(node)]
    found: dict[str, list[Found]] = {}
    imported = frozenset(imports)
    for tree, enclosing in reversed(functions):
        found.setdefault(getattr(tree, "name", "<lambda>"), []).append(Found(tree, enclosing, imported))
    return found


_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}


@in_default_mode
def compiles_to(found: Found, code: CodeType) -> bool:
    """A call through an imported name compiles differently, and a notebook compiles each statement by itself.

    IPython's `%autoreload` also prints a function anew, and a few instructions depend on where its lines end.
    """
    wanted = _essence(code)
    return any(
        _essence(candidate) == wanted
        for tree, imports in _ways_to_compile(found, code)
        for candidate in _compiled(tree, code, imports)
    )


def _ways_to_compile(found: Found, code: CodeType) -> Iterator[tuple[FunctionNode, Iterable[str]]]:
    yield found.tree, found.imports
    yield found.tree, ()
    if not isinstance(found.tree, ast.Lambda) and not code.co_freevars:
        printed = parse(ast.unparse(found.tree)).body[0]
        assert isinstance(printed, ast.FunctionDef | ast.AsyncFunctionDef)
        yield printed, ()


def _compiled(tree: FunctionNode, like: CodeType, imports: Iterable[str]) -> list[CodeType]:
    """The function alone, in one that has the variables that `like` takes from enclosing functions."""
    tree = copy.copy(tree)
    vars(tree).update(decorator_list=[], type_params=[])
    declarations = "" if like.co_name in (*like.co_freevars, "<lambda>") else f"global {like.co_name};"
    text = "".join(f"import {name}\n" for name in imports)
    module = parse(f"{text}def outer({', '.join(like.co_freevars)}): {declarations} pass")
    outer = module.body[-1]
    assert isinstance(outer, ast.FunctionDef)
    outer.body.append(ast.copy_location(ast.Expr(tree), tree) if isinstance(tree, ast.Lambda) else tree)
    try:
        flags = like.co_flags & __future__.annotations.compiler_flag
        compiled = compile(module, _FILENAME, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return []
    return [inner for outer in codes_in(compiled) for inner in codes_in(outer)]


def codes_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _essence(code: CodeType) -> CodeType:
    """Without what tells where it stood."""
    constants = tuple(
        _essence(part) if isinstance(part, CodeType) else None if part is code.co_qualname else part
        for part in code.co_consts
    )
    return code.replace(co_consts=constants, co_flags=0, co_firstlineno=1, co_linetable=b"")


def returns_something(node: ast.AST) -> bool:
    if isinstance(node, ast.Return):
        return node.value is not None and ast.unparse(node.value) != "None"
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.FunctionDef))
    return any(map(returns_something, inner))
