"""An exported module as a list of statements, with the text between them, and the records of who wrote what.

The records are comments at the end. A file that has the header and no records is of format 1.
"""

from __future__ import annotations

import ast
import hashlib
import io
import re
import symtable
import textwrap
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from IPython.core.error import UsageError

from cube_magic.notebook.export.verification import meaning_of

FORMAT = 2
_HEADER = "Kernels exported from a notebook by `%%cube --export`."
_EMPTY = f'"""{_HEADER}"""\n\nfrom __future__ import annotations\n'
_LEGEND = f"# export format {FORMAT}: by these lines `%%cube --export` tells its own work from yours."
_FORMAT_LINE = re.compile(r"^# export format (\d+):.*\n", re.MULTILINE)
_RECORD_LINE = re.compile(r"^# export (\w+) (kernels|sets|wrote):(.*)\n", re.MULTILINE)
_WIDTH = 100


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


@dataclass
class Record:
    """What one cell has exported."""

    kernels: set[str] = field(default_factory=set)
    sets: set[str] = field(default_factory=set)
    """The names that the cell itself binds. It took the others from the notebook."""
    wrote: dict[str, str] = field(default_factory=dict)
    """The `Statement.digest` of each name."""


@dataclass(eq=False)
class Statement:
    """Whole lines, so several statements if semicolons join them."""

    text: str
    above: str = "\n\n"
    """The blank lines and comments that precede it."""

    @cached_property
    def _tree(self) -> ast.Module:
        return _parse(self.text)

    @cached_property
    def comments(self) -> list[str]:
        tokens = tokenize.generate_tokens(io.StringIO(self.text).readline)
        return [
            word for token in tokens if token.type == tokenize.COMMENT for word in token.string[1:].split()
        ]

    @cached_property
    def imports(self) -> dict[str, str]:
        """If it is an import, one import for each name."""
        match self._tree.body:
            case [ast.Import(aliases)]:
                start = "import"
            case [ast.ImportFrom(module, aliases, level)]:
                start = f"from {'.' * level}{module or ''} import"
            case _:
                return {}
        return {alias.asname or alias.name: f"{start} {ast.unparse(alias)}" for alias in aliases}

    @cached_property
    def binds(self) -> set[str]:
        symbols = _symbols(self.text).get_symbols()
        return set(self.imports) or {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}

    @cached_property
    def reads(self) -> set[str]:
        """The globals, also those that its functions read when they are called."""
        tables = [_symbols(self.text)]
        for table in tables:
            tables += table.get_children()
        symbols = (symbol for table in tables for symbol in table.get_symbols())
        return {symbol.get_name() for symbol in symbols if symbol.is_global() and symbol.is_referenced()}

    def meaning(self, name: str) -> object:
        return self.imports.get(name) or meaning_of(self._tree)

    def digest(self, name: str) -> str:
        """A formatter leaves it as it is, and an edit does not, even of a comment."""
        return digest(self.meaning(name), self.comments)


class ModuleFile:
    def __init__(self, text: str, path: Path) -> None:
        self.path = path
        self.statements: list[Statement] = []
        self.records: dict[str, Record] = {}
        """By the digest of the cell's id."""
        text = text.removesuffix("\n") + "\n" if text.strip() else _EMPTY
        tree, lines = _parse(text, str(path)), io.StringIO(text).readlines()
        format = _FORMAT_LINE.search(text)
        if not format and ast.get_docstring(tree, clean=False) != _HEADER and _HEADER not in lines[0]:
            raise UsageError(f"{path} exists and was not written by --export. Choose another name")
        if format and int(format[1]) > FORMAT:
            raise UsageError(f"{path} was written by a newer cube_magic. Upgrade, or choose another name")
        done = 0
        for start, end in _line_ranges(tree, lines):
            above = self._take_records("".join(lines[done:start]))
            self.statements.append(Statement("".join(lines[start:end]), above))
            done = end
        self._below = self._take_records("".join(lines[done:])).rstrip()

    def _take_records(self, comments: str) -> str:
        for cell, kind, words in _RECORD_LINE.findall(comments):
            record = self.records.setdefault(cell, Record())
            getattr(record, kind).update(
                re.findall(r"(\S+)=(\w+)", words) if kind == "wrote" else words.split()
            )
        return _FORMAT_LINE.sub("", _RECORD_LINE.sub("", comments))

    def text(self) -> str:
        body = "".join(statement.above + statement.text for statement in self.statements) + self._below
        lines = [body.rstrip("\n"), "", "", _LEGEND]
        for cell, record in sorted(self.records.items()):
            wrote = {f"{name}={value}" for name, value in record.wrote.items()}
            for kind, words in ("kernels", record.kernels), ("sets", record.sets), ("wrote", wrote):
                lines += _wrapped(" ".join(sorted(words)), f"# export {cell} {kind}: ")
        return "\n".join(lines) + "\n"

    def binding(self, name: str) -> list[Statement]:
        return [statement for statement in self.statements if name in statement.binds]

    def put(self, name: str, new: Statement) -> None:
        """In the place of what binds the name, if that is of its kind."""
        old = next(iter(self.binding(name)), None)
        if old and not old.imports and not new.imports:
            self._replace(old, new.text)
            return
        self.remove(name)
        if new.imports:
            self._add_import(new.imports[name])
        else:
            self.statements.append(Statement(new.text))

    def remove(self, name: str) -> None:
        for old in self.binding(name):
            others = [line for key, line in old.imports.items() if key != name]
            if others:
                self._replace(old, _joined(others))
                continue
            at = self.statements.index(old)
            del self.statements[at]
            kept = old.above if old.above.strip() else ""  # the comments are the user's
            if at < len(self.statements):
                following = self.statements[at]
                following.above = kept + following.above if kept else max(old.above, following.above, key=len)
            else:
                self._below = (kept + self._below).rstrip()

    def move_above(self, name: str, reader: str) -> bool:
        """Says whether it had to."""
        statement, at = self.binding(name)[0], self.statements.index(self.binding(reader)[0])
        if is_below := self.statements.index(statement) > at:
            self.statements.remove(statement)
            self.statements.insert(at, statement)
        return is_below

    def _replace(self, old: Statement, text: str) -> None:
        self.statements[self.statements.index(old)] = Statement(text, old.above)

    def _add_import(self, line: str) -> None:
        at = 0
        for statement in self.statements:
            lines = [*statement.imports.values()]
            if at and not lines:
                break
            is_open = lines and not statement.comments and "*" not in statement.imports
            if is_open and line.startswith("from ") and _start(line) == _start(lines[0]):
                self._replace(statement, _joined([*lines, line]))
                return
            at += 1
        is_first = at <= 1 or "__future__" in self.statements[at - 1].text
        self.statements.insert(at, Statement(f"{line}\n", "\n" * is_first))


def _line_ranges(tree: ast.Module, lines: list[str]) -> Iterator[tuple[int, int]]:
    start = end = 0
    for node in tree.body:
        first = node.lineno - 1
        for decorator in getattr(node, "decorator_list", ())[:1]:
            first = next(n for n in reversed(range(decorator.lineno)) if lines[n].lstrip().startswith("@"))
        if first >= end:
            yield from [(start, end)] * (end > 0)
            start = first
        end = node.end_lineno or node.lineno
    yield from [(start, end)] * (end > 0)


def _start(line: str) -> str:
    return re.split(r"(?<=\bimport) ", line, maxsplit=1)[0]


def _joined(imports: Iterable[str]) -> str:
    """Imports from one module, as one statement."""
    start = _start((lines := sorted(imports))[0])
    names = [line.removeprefix(f"{start} ") for line in lines]
    one_line = f"{start} {', '.join(names)}\n"
    if len(one_line) <= _WIDTH or start == "import":
        return one_line
    return "".join([f"{start} (\n", *(f"    {name},\n" for name in names), ")\n"])


def _wrapped(text: str, start: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=start, subsequent_indent=start, break_long_words=False)


def _parse(text: str, filename: str = "<export>") -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text, filename)


def _symbols(text: str) -> symtable.SymbolTable:
    with warnings.catch_warnings(action="ignore"):
        return symtable.symtable(text, "<export>", "exec")
