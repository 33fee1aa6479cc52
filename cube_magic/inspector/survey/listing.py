"""The rows of the picture: the kernel's lines, with the lines of its helpers under their calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cube_magic.diagnostics import Source, Span
from cube_magic.inspector.picture import Row
from cube_magic.inspector.survey.outline import Outline
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op

_HELPER_INDENT = 2
_LANDMARKS = frozenset({ops.SHARED, ops.FREE, ops.BARRIER})


@dataclass(eq=False)
class Frame:
    """The kernel, or one call of a helper."""

    source: Source
    outline: Outline
    call: Span | None = None
    indent: int = 0
    rails: tuple[int, ...] = ()
    last_line: int = 0
    rows: dict[int, int] = field(default_factory=dict)
    """The latest row of each line."""
    passes: Counter[int] = field(default_factory=Counter)


class _Step(NamedTuple):
    """One call on the way to an op, or the op itself."""

    span: Span
    outline: Outline

    @property
    def statement(self) -> range:
        return self.outline.statements[self.span.line]


class SourceLine(NamedTuple):
    call: Span | None
    source: Source
    line: int


class Listing:
    """`events` are the ops worth seeing, in the order in which they run.

    A helper is opened if it declares, frees or has a barrier, or if the kernel itself calls it and it has events.
    `outline` gives the same object each time for one source.
    With `repeat`, the body of an unrolled loop is written out for each pass that has events.
    """

    def __init__(
        self,
        source: Source,
        events: Sequence[Op],
        outline: Callable[[Source], Outline],
        *,
        helpers: bool = True,
        repeat: bool = False,
    ) -> None:
        self.rows: list[Row] = []
        self.frames: list[Frame] = []
        self.places: list[SourceLine] = []
        self.event_rows: dict[Op, int] = {}
        self._outline = outline
        self._helpers = helpers
        self._landmark_calls = {
            span.caller for op in events if op.kind in _LANDMARKS for span in op.span.chain()
        }
        self._first: dict[SourceLine, int] = {}
        self._open = [Frame(source, self._outline(source), last_line=source.first_line - 1)]
        paths = [(op, self._path(op.span)) for op in events]
        for op, path in paths if repeat else self._in_reading_order(paths):
            self.event_rows[op] = self._visit(path)
        self._close(0)

    def row_of(self, span: Span) -> int:
        """The first row of that line, or of the call that led there if its helper is not shown."""
        places = (SourceLine(part.caller, part.source, part.line) for part in span.chain())
        return next((self._first[place] for place in places if place in self._first), 0)

    def last_row_under(self, header: int) -> int:
        last = header
        for position in range(header + 1, len(self.rows)):
            row = self.rows[position]
            if row.tokens and row.tokens[0].kind != "comment":
                if row.indent <= self.rows[header].indent and not row.text.startswith(")"):
                    break
                last = position
        return last

    def kernel_line(self, row: int) -> int:
        call, _, line = self.places[row]
        return call.outermost.line if call else line

    def _path(self, span: Span) -> list[_Step]:
        """From the kernel inwards, as far as helpers are shown."""
        own, *inner = list(span.chain())[::-1]
        path = [_Step(own, self._outline(own.source))]
        for part in inner if self._helpers else ():
            outline = self._outline(part.source).of_helper_at(part)
            if outline is None or (len(path) > 1 and part.caller not in self._landmark_calls):
                break
            path.append(_Step(part, outline))
        return path

    def _in_reading_order(self, paths: list[tuple[Op, list[_Step]]]) -> Iterable[tuple[Op, list[_Step]]]:
        seen: dict[tuple[Span | None, Outline], int] = {}

        def position(step: _Step) -> tuple[int, int]:
            return seen.setdefault((step.span.caller, step.outline), len(seen)), step.statement.start

        return sorted(paths, key=lambda entry: list(map(position, entry[1])))

    def _visit(self, path: list[_Step]) -> int:
        shared = 1
        for frame, step in zip(self._open[1:], path[1:]):
            if (frame.call, frame.outline) != (step.span.caller, step.outline):
                break
            shared += 1
        self._close(shared)
        self._rewind(path)
        for depth, step in enumerate(path):
            if depth == len(self._open):
                self._enter(step)
            self._write(self._open[depth], step.statement[-1])
        return self._open[-1].rows[path[-1].span.line]

    def _rewind(self, path: list[_Step]) -> None:
        """Starts another pass of the innermost loop that explains a step backwards."""
        moves = [step.statement[-1] - frame.last_line for frame, step in zip(self._open, path)]
        depth = next((depth for depth, move in enumerate(moves) if move), 0)
        if moves[depth] >= 0:
            return
        for outer in reversed(range(depth + 1)):
            frame = self._open[outer]
            for loop in reversed(frame.outline.loops):
                if path[outer].span.line in loop and frame.last_line in loop:
                    self._close(outer + 1)
                    self._repeat(frame, loop)
                    return
        self._close(max(1, depth))

    def _repeat(self, frame: Frame, loop: range) -> None:
        self._write(frame, loop[-1])
        frame.passes = Counter({line: count for line, count in frame.passes.items() if line <= loop.start})
        frame.passes[loop.start] += 1
        frame.last_line = loop.start - 1

    def _enter(self, step: _Step) -> None:
        call, caller = step.span.caller, self._open[-1]
        assert call is not None
        rail = caller.indent + caller.outline.indents[caller.outline.statements[call.line].start]
        indent, rails = rail + _HELPER_INDENT, (*caller.rails, rail)
        self._open.append(
            Frame(step.span.source, step.outline, call, indent, rails, step.outline.numbers[0] - 1)
        )

    def _close(self, depth: int) -> None:
        while len(self._open) > depth:
            self._write(self._open[-1], self._open[-1].outline.numbers[-1])
            self._open.pop()

    def _write(self, frame: Frame, last_line: int) -> None:
        text = frame.outline
        for line in range(frame.last_line + 1, last_line + 1):
            if frame.call and (line in text.docstring or not text.tokens[line]):
                continue
            place = SourceLine(frame.call, frame.source, line)
            frame.rows[line] = len(self.rows)
            self._first.setdefault(place, len(self.rows))
            function = text.source.function if frame.call else ""
            indent = frame.indent + text.indents[line]
            self.rows.append(
                Row(line, text.tokens[line], indent, frame.rails, function, self._caption(frame, line))
            )
            self.frames.append(frame)
            self.places.append(place)
        frame.last_line = max(frame.last_line, last_line)

    def _caption(self, frame: Frame, line: int) -> str:
        if frame.passes[line]:
            return f"pass {frame.passes[line] + 1}"
        is_elsewhere = frame.source.origin != self._open[0].source.origin
        if is_elsewhere and line == frame.outline.numbers[0]:
            return frame.source.origin.replace("\\", "/").rpartition("/")[2]
        return ""
