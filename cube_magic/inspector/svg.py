"""The cards and the memory view as one SVG, for places that show no stylesheet."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from itertools import groupby, starmap

from cube_magic.inspector import words
from cube_magic.inspector.cards import Card, cards
from cube_magic.inspector.geometry import Scale, held_extent, label_rows, margin_labels, shortened
from cube_magic.inspector.highlight import COLOURS
from cube_magic.inspector.markup import Content, Markup, stylesheet, tag
from cube_magic.inspector.picture import Picture, Row, SharedBuffer
from cube_magic.inspector.views.source import width_of

_HUES = ("#3b82f6", "#10a37f", "#e8890c", "#a66bf0", "#e0608f", "#22b2d6", "#a8a020", "#b07a5c")
_PIPS = {"kept": "#616161", "won": "#10a37f", "empty": "#dedede"}
_WIDTH, _CARDS, _TOP, _ROW, _GUTTER, _SIDE = 1080, 102, 132, 22, 42, 96
_CARD_EDGES = (0, 280, 610, 860, _WIDTH)
_CHARACTER = 7.25
_MOST_NOTES = 6


def render(picture: Picture, most_rows: int | None = None) -> str:
    return _Drawing(shortened(picture, most_rows)).svg()


class _Drawing:
    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.scale = Scale(picture)
        self.right = _WIDTH - _SIDE
        self.left = self.right
        if picture.headline.size:
            self.left = round(_GUTTER + _CHARACTER * min(76, max(30, width_of(picture.rows))))
        self.bottom = self.y(len(picture.rows))

    def x(self, offset: int) -> float:
        return round(self.left + self.scale(offset) * (self.right - self.left), 1)

    def y(self, row: float) -> int:
        return round(_TOP + row * _ROW)

    def svg(self) -> str:
        notes = list(self.notes())
        height = self.bottom + 10 + (20 * len(notes) + 14 if notes else 0)
        return tag(
            "svg",
            "",
            tag("title", "", f"Shared memory of {self.picture.headline.name}"),
            tag("style", "", stylesheet("svg.css")),
            tag(
                "rect",
                x=0.5,
                y=0.5,
                width=_WIDTH - 1,
                height=height - 1,
                rx=10,
                fill="#fff",
                stroke="#dedede",
            ),
            map(_card, cards(self.picture), _CARD_EDGES, _CARD_EDGES[1:]),
            tag("path", "rule", d=f"M0 {_CARDS}H{_WIDTH}" + f"M0 {self.bottom + 10}H{_WIDTH}" * bool(notes)),
            tag("text", "", "Source", x=_GUTTER, y=_TOP - 9),
            self.plot() if self.picture.headline.size else None,
            self.rows(),
            [
                tag("text", kind, line, x=16, y=self.bottom + 31 + 20 * n)
                for n, (kind, line) in enumerate(notes)
            ],
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {_WIDTH} {height}",
            width=_WIDTH,
            height=height,
        )

    def plot(self) -> Iterator[Content]:
        head = self.picture.headline
        yield tag("text", "end", "Alive", x=_WIDTH - 12, y=_TOP - 9)
        for place, text in self.scale.ticks(head.target.max_shared_per_cube):
            x = round(self.left + place * (self.right - self.left))
            yield (
                tag("text", "middle", text, x=x, y=_TOP - 9),
                tag("path", "rule", d=f"M{x} {_TOP}V{self.bottom}"),
            )
        for index, hue in enumerate(_HUES[: len(self.picture.buffers)]):
            stripes = tag("path", d="M0 8 8 0", stroke=hue, opacity=0.3)
            yield tag(
                "pattern", "", stripes, id=f"h{index}", width=8, height=8, patternUnits="userSpaceOnUse"
            )
        buffers = [
            (buffer, index % COLOURS) for index, buffer in enumerate(self.picture.buffers) if buffer.lives
        ]
        yield tag("g", "", starmap(self.hatching, buffers), stroke_opacity=0.3), starmap(self.buffer, buffers)
        if head.excess:
            x = round(self.x(head.target.max_shared_per_cube))
            area = {"x": x, "y": _TOP, "height": self.bottom - _TOP, "fill": "#c33838"}
            yield tag("rect", width=self.right - x, opacity=0.1, **area), tag("rect", width=2, **area)
            yield tag("text", "end bad", "limit", x=x - 5, y=_TOP + 15)

    def extent(self, buffer: SharedBuffer) -> tuple[float, float]:
        x = self.x(buffer.offset) + 1.5
        return x, max(1, self.x(buffer.end) - x - 1)

    def box(self, buffer: SharedBuffer, top: float, height: float, **paint: str) -> Markup:
        x, width = self.extent(buffer)
        return tag("rect", x=x, y=self.y(top), width=width, height=round(height * _ROW), rx=5, **paint)

    def hatching(self, buffer: SharedBuffer, hue: int) -> Content:
        extents = (held_extent(self.picture, life) for life in buffer.held)
        return [self.box(buffer, y, rows, fill=f"url(#h{hue})", stroke=_HUES[hue]) for y, rows in extents]

    def buffer(self, buffer: SharedBuffer, hue: int) -> Content:
        x, width = self.extent(buffer)
        lives = [
            self.box(buffer, life.first, len(life.rows), fill=_tint(_HUES[hue])) for life in buffer.lives
        ]
        centre = x + min(13, width / 2)
        dots = [self.dot(buffer, centre, row) for row in sorted(buffer.reads | buffer.writes)]
        arrows = [
            tag("text", "end", arrow, x=x + width - 5, y=self.y(row) + 15)
            for life in buffer.lives
            for arrow, row, wraps in (("↓", life.first, life.wraps_in), ("↺", life.last, life.wraps_out))
            if wraps and width > 44
        ]
        shapes = tag("g", "", lives, dots, stroke=_HUES[hue], fill=_HUES[hue])
        return shapes, arrows, self.label(buffer, x, width)

    def dot(self, buffer: SharedBuffer, x: float, row: int) -> Content:
        y, reads = self.y(row + 0.5), row in buffer.reads
        half = (
            tag("path", "half", d=f"M{x:g} {y - 4}a4 4 0 0 0 0 8") if reads and row in buffer.writes else None
        )
        return tag("circle", cx=x, cy=y, r=4, fill="#fff" if reads else None), half

    def label(self, buffer: SharedBuffer, x: float, width: float) -> Content:
        room = label_rows(self.picture, buffer)[0]
        middle = self.y(room.first + len(room.rows) / 2)
        fits = int((width - 26) / _CHARACTER)
        if fits < 5:
            name = words.clipped(buffer.name, int(len(room.rows) * _ROW / _CHARACTER))
            return tag(
                "text",
                "name middle upright",
                name,
                transform=f"translate({x + width / 2 - 4:.1f} {middle})rotate(90)",
            )
        size = f"{words.rounded(buffer.size)} · {buffer.type}"
        lines = [buffer.name, size if len(size) <= fits else words.rounded(buffer.size)]
        lines += [f"reuses {words.listed(buffer.reuses, 3)}"] if buffer.reuses else []
        lines = lines[: len(room.rows)]
        return [
            tag(
                "text",
                "" if n else "name",
                words.clipped(line, fits),
                x=x + 24,
                y=middle + 13 - 9 * len(lines) + 18 * n,
            )
            for n, line in enumerate(lines)
        ]

    def rows(self) -> Iterator[Content]:
        for position, (row, (kind, label)) in enumerate(zip(self.picture.rows, margin_labels(self.picture))):
            y = self.y(position) + 15
            start = round(_GUTTER + row.indent * _CHARACTER)
            yield tag("text", "end", "⋯" if row.line is None else str(row.line), x=_GUTTER - 10, y=y)
            yield tag("text", "code", _code(row, int((self.left - start) / _CHARACTER) - 1), x=start, y=y)
            yield [
                tag("path", "rail", d=f"M{round(_GUTTER + 4 + r * _CHARACTER)} {y - 15}v{_ROW}")
                for r in row.rails
            ]
            if label:
                yield tag("text", f"end {kind}", label, x=_WIDTH - 12, y=y)
            if row.barrier:
                end = min(self.left, round(start + (len(row.text) + 1) * _CHARACTER))
                yield tag("path", kind, d=f"M{end} {y - 3.5}H{self.right}")

    def notes(self) -> Iterator[tuple[str, str]]:
        notes = self.picture.notes[:_MOST_NOTES]
        texts = [("", self.picture.peak.sentence)] if self.picture.peak else []
        texts += [(note.kind, ": ".join(filter(None, [note.place, note.message]))) for note in notes]
        if left_out := len(self.picture.notes) - len(notes):
            texts.append(("", f"And {words.counted(left_out, 'more note')}."))
        for kind, text in texts:
            yield from ((kind, line) for line in textwrap.wrap(text.replace("`", ""), 165))


def _card(card: Card, left: int, right: int) -> Iterator[Content]:
    x = left + 16
    remark = tag("tspan", f"remark {card.tone}", card.remark, dx=8) if card.remark else None
    yield tag("path", "rule", d=f"M{left} 0V{_CARDS}") if left else None
    yield tag("text", "", card.title, x=x, y=24)
    yield tag("text", "value", words.clipped(card.value, (right - x) // 12), remark, x=x, y=49)
    for n, detail in enumerate(card.details):
        yield tag("text", "", words.clipped(detail, (right - x) * 2 // 15), x=x, y=70 + 18 * n)
    step = min(18, 150 // max(1, len(card.pips)))
    for n, pip in enumerate(card.pips):
        yield tag("rect", x=x + step * n, y=80, width=step - 2, height=7, rx=2, fill=_PIPS[pip])


def _code(row: Row, room: int) -> Iterator[Content]:
    for kind, run in groupby(row.tokens, key=lambda token: token.kind):
        text = "".join(token.text for token in run)
        shown = words.clipped(text, room)
        if kind == "name" and text in row.names:
            yield tag("tspan", "", shown, fill=_HUES[row.names[text] % COLOURS], font_weight=600)
        else:
            yield shown if kind in ("plain", "name") else tag("tspan", kind, shown)
        if (room := room - len(text)) < 0:
            return


def _tint(hue: str) -> str:
    return "#" + bytes(round(255 - 0.15 * (255 - part)) for part in bytes.fromhex(hue[1:])).hex()
