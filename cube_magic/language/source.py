"""Finds the syntax tree and the text of a Python function."""

from __future__ import annotations

import ast
import linecache
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType

from cube_magic.diagnostics import CompileError, Source, Span

MAX_SOURCE_CHARACTERS = 200_000

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class Definition:
    tree: FunctionNode
    source: Source


rewrite: ContextVar[Callable[[Definition], Definition] | None] = ContextVar("rewrite", default=None)
"""While it is set, the compiler reads each function as this changes it. Advice is tried so."""

_origins: dict[str, str] = {}
# By identity: code objects compare equal across files, and whatever their annotations say.
_definitions: dict[int, Definition] = {}


def name_origin(filename: str, origin: str) -> None:
    """Says what messages should call a file that is really a notebook cell."""
    _origins[filename] = origin


def origin_of(filename: str) -> str:
    return _origins.get(filename, filename)


def span_of(
    node: ast.expr | ast.stmt | ast.arg | ast.pattern, source: Source, caller: Span | None = None
) -> Span:
    """The part of a node that is on its first line."""
    text = source.text_of(node.lineno)
    start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
    if not text.isascii():
        # The parser counts UTF-8 bytes.
        start, end = (len(text.encode()[:column].decode()) for column in (start, end))
    return Span(source, node.lineno, start, len(text) if end is None else end, caller)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    if id(code) not in _definitions:
        _definitions[id(code)] = _read(function)
        weakref.finalize(code, _definitions.pop, id(code))
    definition, change = _definitions[id(code)], rewrite.get()
    return change(definition) if change else definition


def _read(function: FunctionType) -> Definition:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    # Since Python 3.13, `<string>` may hold the text of `python -c`, which is not that of an `exec`.
    key = code.co_name, code.co_firstlineno
    if not lines or (code.co_filename == "<string>" and key not in _functions_in("".join(lines))):
        raise CompileError(
            None,
            f"Python kept no source text for `{code.co_name}`, so it cannot be compiled",
            "Define it in a file or a notebook cell, not through `exec` or standard input.",
        )
    last_line = max((line for _, _, line in code.co_lines() if line), default=code.co_firstlineno)
    origin = origin_of(code.co_filename)
    if sum(map(len, lines[code.co_firstlineno - 1 : last_line])) > MAX_SOURCE_CHARACTERS:
        header = Source(code.co_name, origin, code.co_firstlineno, (lines[code.co_firstlineno - 1].rstrip(),))
        raise CompileError(
            Span(header, code.co_firstlineno),
            f"`{code.co_name}` is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters",
            "Write what repeats as a loop, and pass data as arrays.",
        )
    functions = _functions_in("".join(lines))
    candidates = functions.get(key) or _compiled_alone(functions, code)
    if not candidates:
        raise CompileError(
            None,
            f"`{code.co_name}` is no longer at line {code.co_firstlineno} of {origin}",
            "The file has changed since it was imported: reload it.",
        )
    tree = _innermost(candidates, code)
    text = tuple(line.rstrip("\r\n") for line in lines[tree.lineno - 1 : tree.end_lineno])
    return Definition(tree, Source(code.co_name, origin, tree.lineno, text))


@lru_cache(maxsize=16)
def _functions_in(text: str) -> dict[tuple[str, int], list[FunctionNode]]:
    """The functions of a file, by what their code objects know: a name and a first line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError:
        return {}
    found: dict[tuple[str, int], list[FunctionNode]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            for line in {first.lineno, node.lineno}:
                found.setdefault((node.name, line), []).append(node)
    return found


def _compiled_alone(
    functions: dict[tuple[str, int], list[FunctionNode]], code: CodeType
) -> list[FunctionNode]:
    """IPython 9's `%autoreload` compiles a changed function by itself, so its code has lost its line numbers."""
    named = (node for (name, _), nodes in functions.items() if name == code.co_name for node in nodes)
    for node in named:
        with suppress(SyntaxError):  # a `nonlocal` cannot stand alone
            if code in compile(ast.unparse(node), "", "exec", dont_inherit=True).co_consts:
                return [node]
    return []


def _innermost(candidates: list[FunctionNode], code: CodeType) -> FunctionNode:
    """Of the lambdas on one line, the last whose body holds all the instructions of `code`."""
    places = [
        (line, start) for line, _, start, end in code.co_positions() if line and start is not None and end
    ]

    def holds(node: FunctionNode) -> bool:
        body = node.body
        if isinstance(body, list):
            return True
        end = (body.end_lineno or 0, body.end_col_offset or 0)
        names = tuple(arg.arg for arg in (*node.args.posonlyargs, *node.args.args))
        inside = all((body.lineno, body.col_offset) <= place < end for place in places)
        return inside and names == code.co_varnames[: code.co_argcount]

    return [node for node in candidates if len(candidates) == 1 or holds(node)][-1]
