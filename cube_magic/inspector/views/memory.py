"""Source lines beside byte offsets, with each buffer as a rectangle."""

from __future__ import annotations

from collections.abc import Iterator

from cube_magic.inspector import words
from cube_magic.inspector.geometry import Scale, held_extent, label_rows, margin_labels, shortened
from cube_magic.inspector.highlight import chip, colour
from cube_magic.inspector.markup import Content, Markup, prose, tag, variables
from cube_magic.inspector.picture import Life, Note, Picture, SharedBuffer
from cube_magic.inspector.views.reasons import whereabouts
from cube_magic.inspector.views.source import source, width_of

_MOST_NOTES = 12
_TAG_WIDTH = 14


def render(picture: Picture) -> Markup:
    picture = shortened(picture)
    has_bytes = picture.headline.size > 0
    scale = Scale(picture)
    ticks = scale.ticks(picture.headline.target.max_shared_per_cube) if has_bytes else []
    axis = tag("div", "plot", [tag("span", "", text, style=variables(x=place)) for place, text in ticks])
    head = tag("div", "head", tag("span", "", "Source"), axis, tag("span", "side", "Alive" * has_bytes))
    body = tag("div", "rows", _rows(picture), _plot(picture, scale, ticks) if has_bytes else None)
    chart = tag(
        "div", "chart" + " bare" * (not has_bytes), head, body, style=variables(chars=_width(picture))
    )
    return tag("div", "scroll", chart)


def footer(picture: Picture) -> Content:
    return [_notes(picture.notes), _table(picture)]


def _width(picture: Picture) -> int:
    """With room for the tags on the lines."""
    flagged = {row for note in picture.notes if note.tag for row in note.rows}
    widths = [picture.rows[row].indent + len(picture.rows[row].text) + _TAG_WIDTH for row in flagged]
    return max([width_of(picture.rows), *widths])


def legend(picture: Picture) -> Content:
    if not picture.headline.size:
        return None
    keys = [("dot w", "write"), ("dot r", "read"), ("held", "held between barriers")]
    return [tag("span", "", tag("i", classes), text) for classes, text in keys]


def _notes(shown: tuple[Note, ...]) -> Content:
    items = [
        tag(
            "div",
            f"note {note.kind}",
            tag("strong", "", (note.tag if note.kind == "finding" else note.kind).capitalize()),
            tag("span", "", tag("em", "", note.place) if note.place else None, prose(note.message)),
        )
        for note in shown
    ]
    if len(items) <= _MOST_NOTES:
        return items
    rest = tag("summary", "", f"{len(items) - _MOST_NOTES} more")
    return [items[:_MOST_NOTES], tag("details", "", rest, items[_MOST_NOTES:])]


def _rows(picture: Picture) -> Iterator[Markup]:
    touched = [set(() if row.function else row.names.values()) for row in picture.rows]
    for index, buffer in enumerate(picture.buffers):
        for position in buffer.reads | buffer.writes:
            touched[position].add(index)
    tagged: list[dict[str, str]] = [{} for _ in picture.rows]
    for note in picture.notes:
        for position in note.rows if note.tag else ():
            tagged[position][note.tag] = note.kind
    for position, (row, (kind, label)) in enumerate(zip(picture.rows, margin_labels(picture))):
        tags = tagged[position]
        flags = [tag("em", f"flag {note_kind}", text) for text, note_kind in tags.items()]
        classes = ["row", *(f"r{index}" for index in sorted(touched[position]))]
        classes += ["sync", kind] if row.barrier else [kind]
        classes += ["found"] * ("finding" in tags.values())
        side = tag("span", "side", label) if label else None
        yield tag("div", " ".join(classes), source(row, flags), side)


def _plot(picture: Picture, scale: Scale, ticks: list[tuple[float, str]]) -> Markup:
    lines = [tag("i", "grid", style=variables(x=place)) for place, _ in ticks]
    buffers = [_buffer(picture, scale, index) for index, buffer in enumerate(picture.buffers) if buffer.lives]
    barriers = [
        tag("i", f"bar {row.barrier.value}", style=variables(y=position))
        for position, row in enumerate(picture.rows)
        if row.barrier
    ]
    limit = picture.headline.target.max_shared_per_cube
    beyond = tag("i", "beyond", style=variables(x=scale(limit))) if picture.headline.excess else None
    return tag("div", "plot", lines, buffers, barriers, beyond)


def _buffer(picture: Picture, scale: Scale, index: int) -> Markup:
    buffer = picture.buffers[index]
    top = min(life.first for life in (*buffer.lives, *buffer.held))
    bottom = max(life.last for life in (*buffer.lives, *buffer.held))

    def box(classes: str, y: float, height: float, *content: Content) -> Markup:
        return tag("i", classes, content, style=variables(y=y - top, h=height))

    room, *others = label_rows(picture, buffer)
    name = tag("span", "", tag("strong", "", buffer.name))
    label = (
        "label short" if len(buffer.name) <= 3 and scale(buffer.end) - scale(buffer.offset) > 0.1 else "label"
    )
    parts = [
        [box("held", *held_extent(picture, held)) for held in buffer.held],
        [box(life_classes(life), life.first, len(life.rows)) for life in buffer.lives],
        box(label, room.first, len(room.rows), _label(buffer)),
        [box(label, other.first, len(other.rows), name) for other in others],
        [
            tag("i", dot_classes(buffer, row), style=variables(y=row - top))
            for row in sorted(buffer.reads | buffer.writes)
        ],
    ]
    left = scale(buffer.offset)
    place = variables(x=left, w=scale(buffer.end) - left, y=top, h=bottom + 1 - top)
    spoken = f"{buffer.name}, {whereabouts(buffer)}"
    return tag(
        "div", f"tile t{index} {colour(index)}", parts, style=place, tabindex=0, role="img", aria_label=spoken
    )


def life_classes(life: Life) -> str:
    return "life" + " from" * life.wraps_in + " on" * life.wraps_out


def dot_classes(buffer: SharedBuffer, row: int) -> str:
    return "dot" + " w" * (row in buffer.writes) + " r" * (row in buffer.reads)


def _label(buffer: SharedBuffer) -> Markup:
    size = tag("span", "size", words.rounded(buffer.size), tag("span", "", f" · {buffer.type}"))
    reuses = tag("span", "reuses", f"reuses {words.listed(buffer.reuses, 3)}") if buffer.reuses else None
    return tag("span", "", tag("strong", "", buffer.name), size, reuses)


def _table(picture: Picture) -> Content:
    if not picture.buffers:
        return None
    titles = tag(
        "tr", "", [tag("th", "", title) for title in ("Buffer", "Type", "Offset", "Bytes", "Alive on")]
    )
    rows = [
        tag(
            "tr",
            "",
            [
                tag("td", "", cell)
                for cell in (
                    chip(buffer.name, index),
                    buffer.type,
                    f"{buffer.offset:,}",
                    f"{buffer.size:,}",
                    buffer.when,
                )
            ],
        )
        for index, buffer in enumerate(picture.buffers)
    ]
    table = tag("div", "scroll", tag("table", "", titles, rows))
    return tag("details", "", tag("summary", "", "Offsets and sizes"), table)
