"""A lane for each buffer and variable beside the source, and the graph of conflicts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from cube_magic.inspector import words
from cube_magic.inspector.highlight import colour
from cube_magic.inspector.markup import Content, Markup, join, tag, variables
from cube_magic.inspector.picture import Life, Picture, Variable
from cube_magic.inspector.survey.lives import runs
from cube_magic.inspector.views.memory import life_classes
from cube_magic.inspector.views.source import source, width_of

_MOST_VARIABLES = 24
_MOST_IN_A_RING = 8
_MOST_CELLS = 300
"""That can be pointed at. More conflicts are drawn in runs."""
_CELL = 14


def render(picture: Picture, locals_: Sequence[Variable]) -> Markup:
    longest = sorted(locals_, key=lambda variable: -sum(len(life.rows) for life in variable.lives))
    shown = sorted(longest[:_MOST_VARIABLES], key=locals_.index)
    lanes = [
        (f"t{index} {colour(index)}", buffer.name, buffer.type, buffer.lives)
        for index, buffer in enumerate(picture.buffers)
        if buffer.lives
    ]
    lanes += [("varies" if v.divergent else "uniform", v.name, v.type, v.lives) for v in shown]
    names = [
        tag("span", classes, words.clipped(name, 12), title=f"{name}: {kind}")
        for classes, name, kind, _ in lanes
    ]
    bars = [_lane(classes, f"{name}: {kind}", lives) for classes, name, kind, lives in lanes]
    rows = [tag("div", "row", source(row)) for row in picture.rows]
    head = tag("div", "head", tag("span", "", "Source"), tag("div", "lanes", names))
    body = tag("div", "rows", rows, tag("div", "lanes", bars))
    chart = tag("div", "lives", head, body, style=variables(chars=width_of(picture.rows), lanes=len(lanes)))
    left_out = len(locals_) - len(shown)
    remark = tag("div", "remark", f"Not shown: {words.counted(left_out, 'variable')} with shorter lifetimes.")
    return join(tag("div", "scroll", chart), remark if left_out else None, _conflicts(picture))


def legend() -> Content:
    keys = [("c0", "shared"), ("varies", "differs by unit"), ("uniform", "same in all")]
    return [tag("span", classes, tag("i", "life"), text) for classes, text in keys]


def _lane(classes: str, title: str, lives: tuple[Life, ...]) -> Markup:
    bars = [tag("i", life_classes(life), style=variables(y=life.first, h=len(life.rows))) for life in lives]
    return tag("div", classes, bars, title=title)


def _conflicts(picture: Picture) -> Content:
    used = [index for index, buffer in enumerate(picture.buffers) if buffer.size]
    if len(used) < 2:
        return None
    is_small = len(used) <= _MOST_IN_A_RING
    pairs = len(used) * (len(used) - 1) // 2
    explanation = (
        f"{'A line joins' if is_small else 'A square marks'} two buffers that may not share bytes, because one "
        "is alive where the other is used or because no barrier stands between them. "
        f"That holds for {len(picture.conflicts):,} of {words.counted(pairs, 'pair')}. "
        f"Point at {'a line' if is_small else 'a square'} for its reason, or click one buffer and point at another."
    )
    text = tag("div", "", tag("strong", "", "Conflicts"), tag("div", "", explanation))
    graph = _ring(picture, used) if is_small else tag("div", "scroll", _matrix(picture, used))
    return tag("div", "conflicts", text, graph)


def _ring(picture: Picture, used: list[int]) -> Markup:
    half_width, half_height = (150, 0) if len(used) == 2 else (170, 18 * len(used))
    turn = 2 * math.pi / len(used)
    start = math.pi if len(used) == 2 else -math.pi / 2 - turn / 2
    at = {
        index: (
            round(half_width * math.cos(start + turn * k)),
            round(half_height * math.sin(start + turn * k)),
        )
        for k, index in enumerate(used)
    }
    edges = [_edge(f"edge t{a} t{b}", *at[a], *at[b]) for a, b in sorted(picture.conflicts)]
    nodes = []
    for index, (x, y) in at.items():
        buffer = picture.buffers[index]
        box = tag("rect", "", x=x - 50, y=y - 19, width=100, height=38, rx=6)
        name = tag("text", "name", words.clipped(buffer.name, 12), x=x, y=y - 2)
        size = tag("text", "", words.rounded(buffer.size), x=x, y=y + 12)
        nodes.append(tag("g", f"node t{index} {colour(index)}", box, name, size, tabindex=0))
    left, right = min(x for x, _ in at.values()) - 54, max(x for x, _ in at.values()) + 54
    top, bottom = min(y for _, y in at.values()) - 23, max(y for _, y in at.values()) + 23
    return _drawing(left, top, right - left, bottom - top, edges, nodes)


def _edge(classes: str, x1: int, y1: int, x2: int, y2: int) -> Markup:
    """With a wide stroke that takes the pointer, and a knob off the middle, where other edges cross it."""
    line, knob = (
        f"M{x1} {y1}L{x2} {y2}",
        tag("circle", cx=x1 + (x2 - x1) * 0.42, cy=y1 + (y2 - y1) * 0.42, r=3.5),
    )
    return tag("g", classes, tag("path", "reach", d=line), tag("path", d=line), knob, tabindex=0)


def _matrix(picture: Picture, used: list[int]) -> Markup:
    """The lower triangle, with each name at the diagonal, where it labels both its row and its column."""
    at = {index: position * _CELL for position, index in enumerate(used)}
    empty = "".join(f"M1 {y + 7}h{y}" for y in at.values())
    names = [
        tag(
            "g",
            f"node t{index} {colour(index)}",
            tag("rect", "", x=place + 1, y=place + 1, width=12, height=12, rx=3),
            tag("text", "name", words.clipped(picture.buffers[index].name, 14), x=place + 20, y=place + 11),
            tabindex=0,
        )
        for index, place in at.items()
    ]
    side = len(used) * _CELL
    cells = [tag("path", "cells", d=empty), _marks(picture, at)]
    return _drawing(0, 0, side + 110, side, cells, tag("g", "matrix", names))


def _marks(picture: Picture, at: dict[int, int]) -> Content:
    if len(picture.conflicts) <= _MOST_CELLS:
        return [
            tag("path", f"cells set t{a} t{b}", d=f"M{at[a] + 1} {at[b] + 7}h12")
            for a, b in sorted(picture.conflicts)
        ]
    columns = defaultdict(list)
    for a, b in picture.conflicts:
        columns[at[b]].append(at[a] // _CELL)
    strokes = (
        f"M{run.first * _CELL + 1} {y + 7}h{len(run.rows) * _CELL}"
        for y in sorted(columns)
        for run in runs(columns[y])
    )
    return tag("path", "cells set", d="".join(strokes))


def _drawing(left: int, top: int, width: int, height: int, *content: Content) -> Markup:
    box = f"{left} {top} {width} {height}"
    return tag("svg", "", content, viewBox=box, width=width, role="img", aria_label="The conflict graph")
