"""The picture for a terminal. It holds nothing that depends on the machine, so tests can compare it."""

from __future__ import annotations

from cube_magic.inspector import words
from cube_magic.inspector.markup import printable
from cube_magic.inspector.picture import Barrier, Picture, SharedBuffer

_BAR = 24


def render(picture: Picture) -> str:
    head = picture.headline
    cube = words.units(head.cube_dim) + (" (preview)" if head.guessed else "")
    lines = [f"{head.name}: {', '.join([cube, *head.comptime])}", _summary(picture), *_table(picture)]
    added = [row for row in picture.rows if row.barrier is Barrier.ADDED]
    lines += [f"barrier added on line {row.line}: {row.text}" for row in added]
    lines += [": ".join(filter(None, [note.kind, note.place, note.message])) for note in picture.notes]
    return printable("\n".join(lines))


def _summary(picture: Picture) -> str:
    head = picture.headline
    if not head.size:
        return "no shared memory"
    summary = f"{words.exact(head.size)} of shared memory"
    if head.size_with_reuse is not None:
        return f"{summary}, with reuse off"
    return summary + (f", {words.exact(head.unshared_size)} end to end" * (head.size < head.unshared_size))


def _table(picture: Picture) -> list[str]:
    if not picture.buffers:
        return []
    cells = [("buffer", "type", "offset", "size", "arena", "alive")] + [
        (
            buffer.name,
            buffer.type,
            f"{buffer.offset:,}",
            f"{buffer.size:,}",
            _bar(buffer, picture),
            buffer.when,
        )
        for buffer in picture.buffers
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>><<", widths)).rstrip()
        for row in cells
    ]


def _bar(buffer: SharedBuffer, picture: Picture) -> str:
    if not buffer.size:
        return "·" * _BAR
    start = min(_BAR - 1, round(_BAR * buffer.offset / picture.headline.size))
    end = max(start + 1, round(_BAR * buffer.end / picture.headline.size))
    return "·" * start + "█" * (end - start) + "·" * (_BAR - end)
