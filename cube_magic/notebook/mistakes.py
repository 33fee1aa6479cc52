"""Mistakes in a `%%cube` cell's functions that the compiler would never get to see. The cell does not start."""

from __future__ import annotations

import ast
from collections.abc import Container, Mapping
from dataclasses import replace

from IPython.core.error import UsageError

from cube_magic.diagnostics import CompileError, Source
from cube_magic.language.intrinsics import needs_device
from cube_magic.language.source import span_of
from cube_magic.notebook.editor.help import Help
from cube_magic.notebook.functions import launches_in, locals_of

_FOREIGN = ("cuda.jit", "njit", "numba.jit", "triton.jit", "triton.autotune", "jit.rawkernel", "wp.kernel")
_HELP = {"pinfo": "?", "pinfo2": "??"}


def refuse_foreign_decorators(function: ast.FunctionDef) -> None:
    decorators = (ast.unparse(getattr(node, "func", node)) for node in function.decorator_list)
    if foreign := [f"`@{name}`" for name in decorators if name.endswith(_FOREIGN)]:
        raise UsageError(
            f"remove {' and '.join(foreign)}: in a `%%cube` cell every top-level `def` is a kernel. "
            f"To leave `{function.name}` to that compiler, move it to a plain cell"
        )


def answer_questions(function: ast.FunctionDef, cell: Source, help: Help) -> None:
    """IPython would wait for the function to be called."""
    for node in ast.walk(function):
        match node:
            case ast.Call(
                ast.Attribute(attr="run_line_magic"), [ast.Constant(str(magic)), ast.Constant(str(name))]
            ) if magic in _HELP:
                print(help.text(name, _HELP[magic], "\n".join(cell.lines[: node.lineno])))
                raise UsageError(f"to run the cell, remove `{name}{_HELP[magic]}` from line {node.lineno}")


def refuse_indented_launch(
    function: ast.FunctionDef, kernels: Container[str], cell: Source, namespace: Mapping[str, object]
) -> None:
    """It would pass for a function of the host, which nothing calls."""
    is_device_code = any(needs_device(namespace.get(name)) for name in _own_globals(function))
    for kernel, launch in launches_in(function, kernels):
        if is_device_code or kernel == function.name:
            raise CompileError(
                span_of(launch, replace(cell, function=function.name)),
                f"this launch is inside the kernel `{function.name}`, so it would never run",
                "Unindent it, with the other lines that are meant for the host.",
            )


def _own_globals(function: ast.FunctionDef) -> set[str]:
    """Not those of the functions that it defines, which may be kernels."""
    inner = [node for node in ast.walk(function) if isinstance(node, ast.FunctionDef | ast.Lambda)][1:]
    theirs = {node for definition in inner for node in ast.walk(definition)}
    names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and node not in theirs}
    return names - locals_of(function)
