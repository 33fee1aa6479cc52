"""Mistakes in a `%%cube` cell's functions that the compiler would never get to see. The cell does not start."""

from __future__ import annotations

import ast
from collections.abc import Container, Mapping
from dataclasses import replace

from IPython.core.error import UsageError

from cube_magic.diagnostics import CompileError, Source
from cube_magic.language.intrinsics import POSITIONS, needs_device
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
    launches = list(launches_in(function, kernels))
    for kernel, launch in launches:
        if kernel == function.name or _is_device_code(function, [call for _, call in launches], namespace):
            raise CompileError(
                span_of(launch, replace(cell, function=function.name)),
                f"this launch is inside the kernel `{function.name}`, so it would never run",
                "Unindent it, with the other lines that are meant for the host.",
            )


def _is_device_code(
    function: ast.FunctionDef, launches: list[ast.Call], namespace: Mapping[str, object]
) -> bool:
    """It uses a position, or calls what only a device has. A host may define kernels, and pass them such names."""
    _, *nodes = ast.walk(function)
    inner = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]
    theirs = {node for part in (*inner, *launches) for node in ast.walk(part)}
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = {
        node.id
        for node in nodes
        if isinstance(node, ast.Name) and node not in theirs and (node in callees or node.id in POSITIONS)
    }
    return any(needs_device(namespace.get(name)) for name in names - locals_of(function))
