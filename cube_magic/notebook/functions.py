"""Makes the top-level functions of a cell cube functions, in its syntax tree, and tells which are kernels."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cube_magic.runtime.autotune import Tuned
from cube_magic.runtime.kernel import Kernel

DECORATOR = "_cube_function"
_FOREIGN = ("cuda.jit", "triton.jit", "jit.rawkernel", "wp.kernel")


@dataclass(frozen=True)
class CellCode:
    names: frozenset[str]
    """Every name that the cell reads, but for Python's builtins."""
    binds: frozenset[str]
    """The variables, functions and classes that it defines."""
    not_kernels: frozenset[str]
    """Its helpers, and its functions for the host."""
    foreign: tuple[str, ...]
    """Decorators of other compilers, such as `cuda.jit`."""


def is_cube_cell(module: ast.Module) -> bool:
    match module.body:
        case [ast.Expr(ast.Call(ast.Attribute(attr="run_line_magic"), [ast.Constant("cube"), _])), *_]:
            return True
    return False


def mark_functions(module: ast.Module, namespace: Mapping[str, object]) -> CellCode:
    """Changes `module` in place."""
    functions = [statement for statement in module.body if isinstance(statement, ast.FunctionDef)]
    decorators = [
        ast.unparse(getattr(d, "func", d)) for function in functions for d in function.decorator_list
    ]
    code = CellCode(
        frozenset({*_names_read(module), *_names_in_magics(module)} - vars(builtins).keys()),
        frozenset(_names_bound(module)),
        frozenset(_not_kernels(module, functions, namespace)),
        tuple(name for name in decorators if name.endswith(_FOREIGN)),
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


def _not_kernels(
    module: ast.Module, functions: Sequence[ast.FunctionDef], namespace: Mapping[str, object]
) -> Iterator[str]:
    """Those that return something or launch a kernel, that the host calls, or that device code uses."""
    kernels = {function.name for function in functions}
    kernels |= {name for name, value in namespace.items() if issubclass(type(value), Kernel | Tuned)}
    for statement in module.body:
        calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
        called = {callee.id for callee in calls if isinstance(callee, ast.Name)}
        if not isinstance(statement, ast.FunctionDef):
            yield from called
        elif any(isinstance(callee, ast.Subscript) and _root(callee) in kernels for callee in calls):
            yield from (statement.name, *called)
        else:
            yield from _names_read(statement) - {statement.name} - _locals(statement)
            yield from [statement.name] * _returns_something(statement)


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


def _locals(function: ast.FunctionDef) -> set[str]:
    stored = {n.id for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {n.arg for n in ast.walk(function) if isinstance(n, ast.arg)}


def _returns_something(node: ast.AST) -> bool:
    if isinstance(node, ast.Return):
        return node.value is not None and ast.unparse(node.value) != "None"
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.FunctionDef))
    return any(map(_returns_something, inner))
