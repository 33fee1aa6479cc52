"""Gathers many occurrences into one finding each."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from cube_magic.diagnostics import Source, Span
from cube_magic.simulator.report import Finding, Kind


def line_of(span: Span) -> tuple[Source, int]:
    return span.source, span.line


def line_text(span: Span) -> str:
    return f"line {span.line} of `{span.source.function}`" if span.caller else f"line {span.line}"


def finding(kind: Kind, buffer: str, spans: tuple[Span, ...], what: str, hint: str = "") -> Finding:
    return Finding(kind, buffer, spans, f"{what}. {hint}." if hint else what, hint=hint and f"{hint}.")


@dataclass
class _Entry:
    first: Finding
    gravity: int
    buffers: dict[str, None]
    count: int = 0

    def finding(self) -> Finding:
        others = ", ".join(f"`{name}`" for name in self.buffers if name != self.first.buffer)
        message, hint = self.first.message, self.first.hint
        if others:
            message = f"{message.removesuffix(hint)}The same happens with {others}. {hint}"
        return replace(self.first, message=message, count=self.count)


class Findings:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self.notes: dict[str, None] = {}

    def add(
        self, key: Hashable, count: int, describe: Callable[[], Finding], buffer: str = "", gravity: int = 0
    ) -> None:
        """Occurrences with one key are described by the first of the gravest."""
        entry = self._entries.get(key)
        if entry is None:
            entry = self._entries[key] = _Entry(describe(), gravity, {})
        elif gravity > entry.gravity:
            entry.first, entry.gravity = describe(), gravity
        entry.count += count
        if buffer:
            entry.buffers[buffer] = None

    def note(self, text: str) -> None:
        self.notes[text] = None

    def all(self) -> list[Finding]:
        return [entry.finding() for entry in self._entries.values()]
