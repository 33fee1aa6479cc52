"""Places and lists, as messages name them."""

from __future__ import annotations

from collections.abc import Iterable

from cube_magic.diagnostics import Span


def place(span: Span) -> str:
    """`line 7`, or inside a helper `line 3 of blur (from line 7)`."""
    if span.caller is None:
        return f"line {span.line}"
    return f"line {span.line} of {span.source.function} (from line {span.outermost.line})"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} {conjunction} {last}" if first else last
