"""Where things go in the memory view, for both the HTML and the still picture."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, count, groupby, pairwise

from cube_magic.inspector import words
from cube_magic.inspector.picture import Barrier, Life, Picture, Row, SharedBuffer, Token

_NARROWEST = 0.045
"""The share of the width that a buffer gets however small it is, so that its name can stand in it."""
_TICK_GAP = 0.22
_LONG_KERNEL = 48
_SHORTEST_FOLD = 4


class Scale:
    """From a byte offset to a fraction of the width. It is linear, but for buffers too small to see."""

    def __init__(self, picture: Picture) -> None:
        buffers = [buffer for buffer in picture.buffers if buffer.size]
        self.size = max((buffer.end for buffer in buffers), default=1)
        self._edges = sorted(
            {0, self.size, *(edge for buffer in buffers for edge in (buffer.offset, buffer.end))}
        )
        widths = [(end - start) / self.size for start, end in pairwise(self._edges)]
        for buffer in sorted(buffers, key=lambda buffer: buffer.size):
            parts = range(self._edges.index(buffer.offset), self._edges.index(buffer.end))
            stretch = max(1, _NARROWEST / sum(widths[part] for part in parts))
            for part in parts:
                widths[part] *= stretch
        total = sum(widths)
        self._places = [place / total for place in accumulate(widths, initial=0.0)]
        self.is_stretched = any(abs(self(edge) - edge / self.size) > 0.01 for edge in self._edges)

    def __call__(self, offset: int) -> float:
        part = min(bisect_right(self._edges, offset), len(self._edges) - 1)
        (start, end), (left, right) = self._edges[part - 1 : part + 1], self._places[part - 1 : part + 1]
        return left + (right - left) * (offset - start) / (end - start)

    def ticks(self, limit: int) -> list[tuple[float, str]]:
        """Both ends, the limit if the arena passes it, and the round offsets that there is room for."""
        step = 1 << max(0, (self.size // 5).bit_length())
        wanted = [limit] * (limit < self.size) + [self.size, 0, *range(step, self.size, step)]
        chosen: list[int] = []
        for offset in wanted:
            gaps = ((abs(self(offset) - self(other)), other % step) for other in chosen)
            # Round offsets have short labels.
            if all(gap >= (_TICK_GAP if is_odd else _TICK_GAP * 0.75) for gap, is_odd in gaps):
                chosen.append(offset)
        return [(self(offset), words.rounded(offset) if offset else "0") for offset in sorted(chosen)]


def held_extent(picture: Picture, held: Life) -> tuple[float, float]:
    """The top and the height, in rows. A barrier lies at the middle of its row."""

    def inset(row: int) -> float:
        return 0.6 if picture.rows[row].barrier in (Barrier.WRITTEN, Barrier.ADDED) else 0.0

    top = held.first + inset(held.first)
    return top, max(0.0, held.last + 1 - inset(held.last) - top)


def label_rows(picture: Picture, buffer: SharedBuffer) -> list[Life]:
    """For each life the tallest part that no barrier crosses. The tallest of all comes first."""
    rooms = []
    for life in buffer.lives:
        parts = groupby(life.rows, key=lambda row: picture.rows[row].barrier is None)
        tallest = max((list(rows) for is_clear, rows in parts if is_clear), key=len, default=life.rows)
        rooms.append(Life(tallest[0], tallest[-1]))
    return sorted(rooms, key=lambda room: -len(room.rows))


def margin_labels(picture: Picture) -> list[tuple[str, str]]:
    """For each row, a class and a text: its barrier, or the live bytes where they change."""
    labels, shown, written = [], "", count(1)
    for position, (row, live) in enumerate(zip(picture.rows, picture.live_bytes())):
        if row.barrier:
            text = f"barrier {next(written)}" if row.barrier is Barrier.WRITTEN else row.barrier.value
            labels.append((row.barrier.value, text))
        elif picture.peak and position == picture.peak.row:
            labels.append(("peak", shown := words.rounded(picture.peak.size)))
        else:
            text = words.rounded(live) if live else ""
            labels.append(("", text * (text != shown)))
            shown = text
    return labels


def shortened(picture: Picture, most_rows: int | None = None) -> Picture:
    """In a long kernel, folds each long run of lines that do nothing to shared memory into one row.

    All that is left beyond `most_rows` is folded into the last.
    """
    if len(picture.rows) <= _LONG_KERNEL:
        return picture
    kept = _eventful_rows(picture)
    runs = [(keep, list(run)) for keep, run in groupby(range(len(picture.rows)), key=kept.__contains__)]
    groups = [
        part for keep, run in runs for part in _groups(run, fold=not keep and len(run) >= _SHORTEST_FOLD)
    ]
    beyond = {old for group in groups[most_rows or len(groups) :] for old in group}
    groups = groups[:most_rows] + [sorted(beyond)] * bool(beyond)
    moved = {old: new for new, group in enumerate(groups) for old in group}
    rows = [picture.rows[group[0]] if len(group) == 1 else _fold(picture, group) for group in groups]

    def move(lives: tuple[Life, ...]) -> tuple[Life, ...]:
        return tuple(
            replace(life, first=moved[life.first], last=moved[life.last])
            for life in lives
            if life.first not in beyond
        )

    buffers = [
        replace(
            buffer,
            lives=move(buffer.lives),
            held=move(buffer.held),
            reads=frozenset(moved[row] for row in buffer.reads - beyond),
            writes=frozenset(moved[row] for row in buffer.writes - beyond),
        )
        for buffer in picture.buffers
    ]
    notes = [replace(note, rows=tuple(moved[row] for row in note.rows)) for note in picture.notes]
    peak = picture.peak and replace(picture.peak, row=moved[picture.peak.row])
    return replace(picture, rows=tuple(rows), buffers=tuple(buffers), notes=tuple(notes), peak=peak)


def _groups(run: list[int], fold: bool) -> list[list[int]]:
    return [run] if fold else [[row] for row in run]


def _fold(picture: Picture, group: list[int]) -> Row:
    first = next((picture.rows[row] for row in group if picture.rows[row].tokens), picture.rows[group[0]])
    return Row(
        None, (Token("comment", f"{len(group)} more lines"),), first.indent, first.rails, first.function
    )


def _eventful_rows(picture: Picture) -> set[int]:
    """Rows with something to show, and the `if`, `for` and `def` lines that they lie under."""
    rows = picture.rows
    kept = {0, *(position for position, row in enumerate(rows) if row.barrier or row.names)}
    kept.update(row for note in picture.notes for row in note.rows)
    for buffer in picture.buffers:
        kept.update(buffer.reads, buffer.writes, *((life.first, life.last) for life in buffer.lives))
    indent = 0
    for position in reversed(range(len(rows))):
        is_header = rows[position].text[:1].isidentifier() and rows[position].indent < indent
        if position in kept or is_header:
            kept.add(position)
            indent = rows[position].indent
    return kept
