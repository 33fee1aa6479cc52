"""The cards and the memory view drawn in characters, for places that show neither a stylesheet nor an image."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle, groupby
from typing import NamedTuple

from cube_magic.inspector import words
from cube_magic.inspector.cards import cards
from cube_magic.inspector.geometry import Scale, label_rows, margin_labels, shortened
from cube_magic.inspector.markup import Content, Markup, join, tag
from cube_magic.inspector.picture import Picture, Row, SharedBuffer

_GUTTER, _SOURCE, _ARENA = 4, 52, 40
_HUES = ("blue", "green", "yellow", "magenta", "red", "cyan")
"""Jupyter's own stylesheet has classes for a terminal's colours."""
_MOST_BUFFERS = 12
"""More would have no room for their names, and the table under the picture shows them better."""
_MARKS = {(True, False): "●", (False, True): "○", (True, True): "◐"}
_LEGEND = "█ alive   ░ held between barriers   ● write   ○ read"


class _Cell(NamedTuple):
    character: str
    hue: str = ""


def render(picture: Picture, most_rows: int) -> Markup:
    lines: list[Content] = [
        f"{card.title}: {' · '.join(filter(None, [card.value, card.remark, *card.details]))}"
        for card in cards(picture)
    ]
    if picture.headline.size and len(picture.buffers) <= _MOST_BUFFERS:
        lines += ["", *_chart(shortened(picture, most_rows)), " " * (_GUTTER + _SOURCE + 2) + _LEGEND]
    return join((line, "\n") for line in lines)


def _chart(picture: Picture) -> Iterator[Content]:
    scale = Scale(picture)
    arena = [[_Cell("-" if row.barrier else " ")] * _ARENA for row in picture.rows]
    # Hatching first, since a buffer may be alive on a line on which another still holds the same bytes.
    for draw in _hatch, _fill:
        for buffer, hue in zip(picture.buffers, cycle(_HUES)):
            if buffer.size and buffer.lives:
                draw(arena, picture, buffer, _columns(scale, buffer), hue)
    yield f"{'':{_GUTTER}} {'Source':{_SOURCE}} 0{words.rounded(scale.size):>{_ARENA - 1}}  Alive"
    for row, cells, (_, label) in zip(picture.rows, arena, margin_labels(picture)):
        yield _source(row), " ", _coloured(cells), f"  {label}".rstrip()


def _columns(scale: Scale, buffer: SharedBuffer) -> range:
    left = min(_ARENA - 1, round(_ARENA * scale(buffer.offset)))
    return range(left, max(left + 1, round(_ARENA * scale(buffer.end))))


def _hatch(
    arena: list[list[_Cell]], picture: Picture, buffer: SharedBuffer, columns: range, hue: str
) -> None:
    for row in (row for held in buffer.held for row in held.rows if not picture.rows[row].barrier):
        _write(arena[row], columns, "░" * len(columns), hue)


def _fill(arena: list[list[_Cell]], picture: Picture, buffer: SharedBuffer, columns: range, hue: str) -> None:
    room = label_rows(picture, buffer)[0].rows
    for row in (row for life in buffer.lives for row in life.rows):
        text = _MARKS.get((row in buffer.writes, row in buffer.reads), "█")
        if row == room[len(room) // 2] and len(columns) > 3:
            text += f" {words.clipped(buffer.name, len(columns) - 2)} "
        _write(arena[row], columns, text.ljust(len(columns), "█"), hue)


def _write(cells: list[_Cell], columns: range, text: str, hue: str) -> None:
    for column, character in zip(columns, text):
        cells[column] = _Cell(character, hue)


def _source(row: Row) -> str:
    return f"{row.line or '…':>{_GUTTER}} {words.clipped(' ' * row.indent + row.text, _SOURCE):{_SOURCE}}"


def _coloured(cells: list[_Cell]) -> Iterator[Content]:
    for hue, run in groupby(cells, key=lambda cell: cell.hue):
        text = "".join(cell.character for cell in run)
        yield tag("span", f"ansi-{hue}-fg", text) if hue else text
