"""Finds the text that a Python function was compiled from, and its syntax tree."""

from __future__ import annotations

import ast
import io
import linecache
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from cube_magic.diagnostics import CompileError, Source, Span
from cube_magic.language.syntax_trees import Found, FunctionNode, compiles_to, functions_in, parse

MAX_SOURCE_CHARACTERS = 200_000

_IMPORTED_AT = time.time()


@dataclass(frozen=True, eq=False)
class Definition:
    tree: FunctionNode
    source: Source
    enclosing: tuple[FunctionNode, ...] = ()
    """The functions that it is defined in, the innermost first."""
    text: str = ""
    """All of the file or the cell."""

    @property
    def span(self) -> Span:
        return span_of(self.tree, self.source)


class _Text(NamedTuple):
    text: str
    origin: str
    trusted: bool = False
    """It is what Python was given, though a tool may have changed the code on the way, as pytest does."""


rewrite: ContextVar[Callable[[Definition], Definition] | None] = ContextVar("rewrite", default=None)
"""While it is set, the compiler reads each function as this changes it. Advice is tried so."""

_origins: dict[str, str] = {}
_earlier_texts: dict[str, str] = {}
"""For each file, the last text in which a function was found."""
# By identity: code objects compare equal across files, and whatever their annotations say.
_definitions: dict[int, Definition] = {}


def name_origin(filename: str, origin: str) -> None:
    """Says what messages should call a file that is really a notebook cell."""
    _origins[filename] = origin


def origin_of(filename: str) -> str:
    return printable(_origins.get(filename, filename))


def printable(text: str) -> str:
    """A file's name may hold bytes that are no characters."""
    return text.encode(errors="backslashreplace").decode()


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
    definition, change = definition_of_code(function.__code__, function.__globals__), rewrite.get()
    return change(definition) if change else definition


def definition_of_code(code: CodeType, namespace: dict[str, Any]) -> Definition:
    if id(code) not in _definitions:
        _definitions[id(code)] = _read(code, namespace)
        weakref.finalize(code, _definitions.pop, id(code), None)
    return _definitions[id(code)]


def _read(code: CodeType, namespace: dict[str, Any]) -> Definition:
    for text, origin, trusted in _texts(code.co_filename, namespace):
        lines = io.StringIO(text, newline=None).readlines()
        if trusted:
            _limit_length(code, lines, origin)
        if found := _find(code, functions_in(text).get(code.co_name, []), trusted):
            tree = found.tree
            own = tuple(line.rstrip("\n") for line in lines[tree.lineno - 1 : tree.end_lineno])
            _limit_length(code, lines, origin)
            _earlier_texts[code.co_filename] = text
            return Definition(tree, Source(code.co_name, origin, tree.lineno, own), found.enclosing, text)
    if os.path.isfile(code.co_filename):
        raise CompileError(
            None,
            f"`{code.co_name}` in {origin_of(code.co_filename)} is no longer the function that Python loaded",
            "The file has changed since it was imported: reload it, or run it again.",
        )
    raise CompileError(
        None,
        f"Python kept no source text for `{code.co_name}`, so it cannot be compiled",
        "Define it in a file or a notebook cell, not through `exec` or standard input.",
    )


def _limit_length(code: CodeType, lines: list[str], origin: str) -> None:
    first = code.co_firstlineno
    last = max((line for _, _, line in code.co_lines() if line), default=first)
    if sum(map(len, lines[first - 1 : last])) > MAX_SOURCE_CHARACTERS:
        raise CompileError(
            Span(Source(code.co_name, origin, first, (lines[first - 1].rstrip(),)), first),
            f"`{code.co_name}` is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters",
            "Write what repeats as a loop, and pass data as arrays.",
        )


def _find(code: CodeType, namesakes: list[Found], trusted: bool) -> Found | None:
    in_place = [found for found in namesakes if found.starts_on(code.co_firstlineno)]
    if trusted and len(in_place) == 1:
        return in_place[0]
    candidates = [*in_place, *(found for found in reversed(namesakes) if found not in in_place)]
    return next((found for found in candidates if compiles_to(found, code)), None)


def _texts(filename: str, namespace: dict[str, Any]) -> Iterator[_Text]:
    """Where the function may be written, the likeliest first."""
    linecache.checkcache(filename)
    text = "".join(linecache.getlines(filename, namespace)).removeprefix("\ufeff")
    yield _Text(text, origin_of(filename), _is_trusted(filename, namespace))
    if filename in _earlier_texts:
        yield _Text(_earlier_texts[filename], origin_of(filename))
    if not os.path.isfile(filename):
        yield from _texts_of_cells()


def _is_trusted(filename: str, namespace: dict[str, Any]) -> bool:
    """A file that Python itself loaded is always compared with the code, since it may have been saved since."""
    if not os.path.isfile(filename):
        # Since Python 3.13, `<string>` may hold the text of `python -c`, which is not that of an `exec`.
        return filename != "<string>"
    loaded_plainly = type(namespace.get("__loader__")) is SourceFileLoader
    return not loaded_plainly and os.path.getmtime(filename) < _IMPORTED_AT


def _texts_of_cells() -> Iterator[_Text]:
    """`%%time` and its kin compile their code with no file, from a string in a cell. The newest come first."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    for filename, entry in reversed(linecache.cache.copy().items()):
        if len(entry) == 4 and entry[1] is None:
            yield from (_Text(body, origin_of(filename)) for body in _in_magics(shell, "".join(entry[2])))
    # IPython breaks the lines of the text that it keeps for tracebacks at form feeds too.
    for number, cell in reversed([*enumerate(shell.history_manager.input_hist_parsed)]):
        yield from (_Text(body, f"cell [{number}]") for body in (cell, *_in_magics(shell, cell)))


def _in_magics(shell: Any, cell: str) -> Iterator[str]:
    """The code that the cell's magics are given, on the lines where it stands."""
    with suppress(SyntaxError):
        for node in ast.walk(parse(cell)) if "_magic(" in cell else ():
            match node:
                case ast.Call(ast.Attribute(attr="run_cell_magic"), [_, _, ast.Constant(str(code))]):
                    lines_above = len(cell) - len(cell.lstrip("\n")) + 1
                case ast.Call(ast.Attribute(attr="run_line_magic"), [_, ast.Constant(str(code))]):
                    lines_above = node.lineno - 1
                case _:
                    continue
            body = "\n" * lines_above + shell.transform_cell(code)
            yield from (body, *_in_magics(shell, body))
