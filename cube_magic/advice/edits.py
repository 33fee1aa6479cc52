"""Changes to the text of a function, and the statements that they are placed by."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from cube_magic.diagnostics import Source, Span
from cube_magic.language.source import Definition
from cube_magic.language.syntax_trees import parse


@dataclass(frozen=True, slots=True)
class Edit:
    """Puts `inserted` above `line`, and takes `removed` lines away from there. Lines count as before any
    edit.
    """

    source: Source
    line: int
    inserted: tuple[str, ...] = ()
    """Whole lines, with their indentation."""
    removed: int = 0


def apply_edits(lines: Iterable[str], edits: Iterable[Edit], first_line: int = 1) -> list[str]:
    """Lines that are inserted at one place keep the order of their edits."""
    edits = list(edits)
    removed = {line for edit in edits for line in range(edit.line, edit.line + edit.removed)}
    result: list[str] = []
    for number, text in enumerate([*lines, None], first_line):
        above = [edit.inserted for edit in edits if edit.line == number and edit.inserted]
        # What closes a nested body must come before what stands outside it.
        for inserted in sorted(above, key=lambda inserted: -len(indentation(inserted[0]))):
            result += inserted
        if text is not None and number not in removed:
            result.append(text)
    return result


def edited(definition: Definition, edits: Iterable[Edit]) -> Definition:
    """A function as it would read with those of the edits that lie in it."""
    source = definition.source
    ours = [edit for edit in edits if _holds(source, edit.source)]
    if not ours or isinstance(definition.tree, ast.Lambda):
        return definition
    changed = replace(source, lines=tuple(apply_edits(source.lines, ours, source.first_line)))
    tree = _parse(changed)
    return replace(definition, tree=tree, source=changed) if tree else definition


def _holds(outer: Source, inner: Source) -> bool:
    """Whether `inner` is the text of `outer`, or of a function that is nested in it."""
    start = inner.first_line - outer.first_line
    return (
        outer.origin == inner.origin and start >= 0 and outer.lines[start:][: len(inner.lines)] == inner.lines
    )


def indentation(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


@lru_cache(maxsize=64)
def _parse(source: Source) -> ast.FunctionDef | None:
    """The function's tree, with the lines and columns of its file. None for a lambda."""
    indented = bool(indentation(source.lines[0]))
    try:
        (node, *_) = parse("\n".join(("if True:",) * indented + source.lines)).body
    except SyntaxError:
        return None
    node = node.body[0] if isinstance(node, ast.If) else node
    if not isinstance(node, ast.FunctionDef):
        return None
    return ast.increment_lineno(node, source.first_line - 1 - indented)


@dataclass(frozen=True, slots=True)
class Statement:
    """A statement that begins a line, in one inlined call of its function."""

    node: ast.stmt
    span: Span
    """Its first line."""

    @property
    def last_line(self) -> int:
        return self.node.end_lineno or self.node.lineno

    @property
    def indentation(self) -> str:
        return indentation(self.span.source.text_of(self.span.line))

    @property
    def is_alone(self) -> bool:
        """Whether no other statement follows it on its last line, after a semicolon."""
        rest = self.span.source.text_of(self.last_line).encode()[self.node.end_col_offset :]
        return not rest.partition(b"#")[0].strip(b"; \t")

    def holds(self, span: Span) -> bool:
        return any(frame.caller == self.span.caller for frame in self.frames_of(span))

    def frames_of(self, span: Span) -> Iterator[Span]:
        """Of a place and the calls that led to it, those that lie in these lines, in any call of their function."""
        lines = range(self.span.line, self.last_line + 1)
        return (frame for frame in span.chain() if frame.source is self.span.source and frame.line in lines)

    def names_below(self) -> Iterator[ast.Name]:
        """Each use of a variable in the rest of its function."""
        tree = _parse(self.span.source)
        names = (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.Name))
        return (name for name in names if name.lineno > self.last_line)

    def insert_above(self, *lines: str) -> Edit:
        return Edit(self.span.source, self.span.line, tuple(self.indentation + line for line in lines))

    def insert_below(self, line: str) -> Edit:
        return Edit(self.span.source, self.last_line + 1, (self.indentation + line,))


def statements_round(span: Span) -> list[Statement]:
    """The statements that hold a place, from the kernel's own down through its helpers to the innermost."""
    return [statement for frame in reversed(list(span.chain())) for statement in statements_in_frame(frame)]


def statements_in_frame(frame: Span) -> Iterator[Statement]:
    node: ast.AST | None = _parse(frame.source)
    while node is not None:
        node = next(
            (child for child in _bodies(node) if child.lineno <= frame.line <= (child.end_lineno or 0)), None
        )
        if node is not None:
            text = frame.source.text_of(node.lineno)
            if len(indentation(text)) == node.col_offset and text.split()[0].split("(")[0] != "elif":
                yield Statement(
                    node, Span(frame.source, node.lineno, node.col_offset, len(text), frame.caller)
                )


def _bodies(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.match_case):
            yield from child.body
