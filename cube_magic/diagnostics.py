"""Places in the user's source, and the errors, warnings and faults that point at them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

_TAB_WIDTH = 4
_LONGEST_QUOTE = 200


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    """The text of one function. Its lines keep the numbers that they have in their file or cell."""

    function: str
    origin: str
    """Where a person finds it: a path, or `cell [3]`."""
    first_line: int
    lines: tuple[str, ...]

    def text_of(self, line: int) -> str:
        return self.lines[line - self.first_line]


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one line, in characters, and the helper call that inlined it."""

    source: Source
    line: int
    column: int = 0
    end_column: int = 0
    caller: Span | None = None

    @property
    def text(self) -> str:
        return self.source.text_of(self.line)[self.column : self.end_column]

    @property
    def outermost(self) -> Span:
        """The place in the kernel itself."""
        *_, last = self.chain()
        return last

    def chain(self) -> Iterator[Span]:
        """This span, then each call that led to it."""
        span: Span | None = self
        while span is not None:
            yield span
            span = span.caller

    def quote(self) -> str:
        """The line with a caret under the span, then the helper calls that led there."""
        text = self.source.text_of(self.line)
        indent = len(text) - len(text.lstrip())
        start = max(indent, self.column - _LONGEST_QUOTE // 2)
        end = start + _LONGEST_QUOTE
        lead = _width(text[start : self.column])
        marked = max(1, _width(text[self.column : min(end, self.end_column)]))
        shown = text[start:end].replace("\t", " " * _TAB_WIDTH)
        rows = [f"  {self._place()}", f"    {shown}", f"    {' ' * lead}{'^' * marked}"]
        for call, repeats in groupby(list(self.chain())[1:], key=Span._as_call):
            count = len(list(repeats))
            rows.append(call if count == 1 else f"{call}  ({count} times)")
        return "\n".join(rows)

    def _place(self) -> str:
        return f"{self.source.origin}, line {self.line}, in {self.source.function}"

    def _as_call(self) -> str:
        return f"  called from {self._place()}: {self.source.text_of(self.line).strip()[:_LONGEST_QUOTE]}"


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide + (_TAB_WIDTH - 1) * text.count("\t")


def _explain(message: str, span: Span | None, hint: str) -> str:
    return "\n".join(part for part in (message, span.quote() if span else "", hint) if part)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A warning about a kernel that compiles."""

    span: Span
    message: str

    @property
    def line(self) -> int:
        return self.span.line

    def __str__(self) -> str:
        return _explain(self.message, self.span, "")


class SourceError(Exception):
    """An error that is about a line of the user's kernel, and so shows that line and no frames of ours."""

    def __init__(self, span: Span | None, message: str, hint: str = "") -> None:
        super().__init__(span, message, hint)
        self.span = span
        self.message = message
        self.hint = hint

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    def __str__(self) -> str:
        return _explain(self.message, self.span, self.hint)

    def _render_traceback_(self) -> list[str]:
        return f"{type(self).__name__}: {self}".splitlines()


class CompileError(SourceError):
    """The kernel cannot be compiled: `message` says why, and `hint` what to write.

    >>> @cube
    ... def wrong(x: Array[f32]):
    ...     x[0] = missing
    >>> try:
    ...     wrong.compile()
    ... except CompileError as error:
    ...     print(error.message)
    `missing` is not defined
    """


class UnsupportedError(CompileError):
    """The kernel is sound, but this back end or device cannot run it."""


class KernelFault(SourceError):
    """A running kernel did something that Python would have raised for.

    It is also an `IndexError`, a `ZeroDivisionError` or an `AssertionError`.

    >>> @cube
    ... def overrun(x):
    ...     x[UNIT_POS] = 1
    >>> try:
    ...     overrun[1, 5](np.zeros(4))
    ... except KernelFault as fault:
    ...     print(isinstance(fault, IndexError))
    True
    """


class KernelIndexError(KernelFault, IndexError):
    pass


class KernelZeroDivisionError(KernelFault, ZeroDivisionError):
    pass


class KernelAssertionError(KernelFault, AssertionError):
    pass


class InternalError(Exception):
    """A bug in cube_magic itself, never in the user's kernel."""
