"""Makes the top-level functions of a cell cube functions, in its syntax tree, and tells which are kernels."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from cube_magic.language.syntax_trees import returns_something
from cube_magic.runtime.autotune import Tuned
from cube_magic.runtime.kernel import Kernel

DECORATOR = "_cube_function"


@dataclass(frozen=True)
class CellCode:
    names: frozenset[str]
    """Every name that the cell reads, but for Python's builtins."""
    binds: frozenset[str]
    """The variables, functions and classes that it defines."""
    not_kernels: frozenset[str]
    """Its helpers, and its functions for the host."""
    functions: tuple[ast.FunctionDef, ...]
    launchable: frozenset[str]
    """Its functions, and the notebook's kernels."""


def is_cube_cell(module: ast.Module) -> bool:
    match module.body:
        case [ast.Expr(ast.Call(ast.Attribute(attr="run_line_magic"), [ast.Constant("cube"), _])), *_]:
            return True
    return False


def mark_functions(module: ast.Module, namespace: Mapping[str, object]) -> CellCode:
    """Changes `module` in place."""
    functions = [statement for statement in module.body if isinstance(statement, ast.FunctionDef)]
    launchable = {function.name for function in functions}
    launchable |= {name for name, value in namespace.items() if issubclass(type(value), Kernel | Tuned)}
    code = CellCode(
        frozenset({*_names_read(module), *_names_in_magics(module)} - vars(builtins).keys()),
        frozenset(_names_bound(module)),
        frozenset(_not_kernels(module, launchable)),
        tuple(functions),
        frozenset(launchable),
    )
    for function in functions:
        # They are read from the text, where the language's names win over the notebook's.
        function.returns = None
        for argument in ast.walk(function.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        line = function.lineno
        function.decorator_list.append(
            ast.Name(DECORATOR, ast.Load(), lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
        )
    return code


def _not_kernels(module: ast.Module, launchable: Container[str]) -> Iterator[str]:
    """Those that return something or launch a kernel, that the host calls, or that device code uses."""
    for statement in module.body:
        calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
        called = {callee.id for callee in calls if isinstance(callee, ast.Name)}
        if not isinstance(statement, ast.FunctionDef):
            yield from called
        elif any(launches_in(statement, launchable)):
            yield from (statement.name, *called)
        else:
            yield from _names_read(statement) - {statement.name} - locals_of(statement)
            yield from [statement.name] * returns_something(statement)


def launches_in(function: ast.FunctionDef, launchable: Container[str]) -> Iterator[tuple[str, ast.Call]]:
    """Each with the name of its kernel."""
    hidden = locals_of(function)
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Subscript() | ast.Call(ast.Attribute(attr="over"))):
                if (name := _root(node.func)) and name in launchable and name not in hidden:
                    yield name, node


def _root(node: ast.expr) -> str | None:
    """The `k` of `k.on("cpu").check[...]`."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.Call(inner):
            return _root(inner)
    return None


def _names_read(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def _names_bound(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            yield name
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _names_bound(child)


def _names_in_magics(module: ast.Module) -> Iterator[str]:
    """By now the code after `%timeit` is a string."""
    for node in ast.walk(module):
        match node:
            case ast.Call(ast.Attribute(attr="run_line_magic"), [_, ast.Constant(str(line))]):
                yield from re.findall(r"(?<![\w.-])\w+", line)


def locals_of(function: ast.FunctionDef) -> set[str]:
    stored = {n.id for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {n.arg for n in ast.walk(function) if isinstance(n, ast.arg)}
