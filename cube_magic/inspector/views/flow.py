"""The control-flow graph: blocks in the order of the source, with loops on the left and skips on the right."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from cube_magic.inspector.markup import Content, Markup, prose, tag, variables
from cube_magic.inspector.picture import Block, Picture
from cube_magic.inspector.views.source import source, width_of

_ROW, _PADDING, _GAP, _INDENT, _LANE = 20, 5, 16, 22, 11
_MOST_ROWS = 4

Edge = tuple[int, int]


def render(picture: Picture, blocks: Sequence[Block]) -> Markup:
    heights = [_ROW * max(1, min(len(block.rows), _MOST_ROWS)) + 2 * _PADDING for block in blocks]
    tops = list(accumulate((height + _GAP for height in heights), initial=0))
    edges = [(start, end) for start, block in enumerate(blocks) for end in block.successors]
    loops = _lanes([(start, end) for start, end in edges if end <= start])
    skips = _lanes([(start, end) for start, end in edges if end > start + 1])
    margin, right = (_LANE * max(lanes.values(), default=0) + 14 for lanes in (loops, skips))

    def left(block: int) -> int:
        return margin + _INDENT * blocks[block].depth

    def leaves(block: int) -> int:
        return tops[block] + heights[block] - 9

    steps = [
        _down(max(left(start), left(end)) + 24, tops[end] - _GAP) for start, end in edges if end == start + 1
    ]
    back = [
        _around(left(a), leaves(a), margin - 8 - _LANE * lane, left(b), tops[b] + 10)
        for (a, b), lane in loops.items()
    ]
    forward = [_around(0, leaves(a), 8 + _LANE * lane, 0, tops[b] + 10) for (a, b), lane in skips.items()]
    arrows = [
        tag(
            "svg",
            "",
            tag("path", "", d="".join(steps)),
            tag("path", "back", d="".join(back)),
            aria_hidden="true",
        ),
        tag("svg", "skips", tag("path", "", d="".join(forward)), aria_hidden="true"),
    ]
    boxes = [_block(picture, block, left(index)) for index, block in enumerate(blocks)]
    style = variables(right=right, chars=width_of(picture.rows))
    return tag("div", "scroll", tag("div", "flow", tag("div", "", boxes, arrows), style=style))


def legend() -> Content:
    keys = [("block", "every unit"), ("block divergent", "divergent: only some units")]
    return [tag("span", "", tag("i", classes), text) for classes, text in keys]


def _block(picture: Picture, block: Block, left: int) -> Markup:
    lines = [tag("div", "line", source(picture.rows[row])) for row in block.rows]
    if len(lines) > _MOST_ROWS:
        more = tag("div", "line more", f"{len(lines) - _MOST_ROWS + 1} more lines")
        lines = [*lines[: _MOST_ROWS - 2], more, lines[-1]]
    remark = tag("div", "aside", tag("span", "", prose(block.remark))) if block.remark else None
    content = lines or tag("div", "line more", block.label)
    classes = "block" + " divergent" * block.divergent
    return tag("div", classes, content, remark, style=variables(left=left), title=block.remark or None)


def _lanes(edges: list[Edge]) -> dict[Edge, int]:
    """Short edges get the inner lanes. Edges to one block may run together."""
    lanes: dict[Edge, int] = {}
    for edge in sorted(edges, key=lambda edge: abs(edge[0] - edge[1])):
        crossed = [
            lane
            for other, lane in lanes.items()
            if other[1] != edge[1]
            and min(other) < max(edge) + (other[0] == other[1])
            and min(edge) <= max(other)
        ]
        lanes[edge] = max(crossed, default=0) + 1
    return lanes


def _down(x: int, y: int) -> str:
    return f"M{x} {y}v{_GAP - 1}m-3.5-4 3.5 4 3.5-4"


def _around(start_x: int, start_y: int, lane_x: int, end_x: int, end_y: int) -> str:
    """Out to a lane, along it, and back in to an arrowhead."""
    out, along = (5 if lane_x > start_x else -5), (5 if end_y > start_y else -5)
    return (
        f"M{start_x} {start_y}H{lane_x - out}q{out} 0 {out} {along}V{end_y - along}q0 {along} {-out} {along}"
        f"H{end_x + out // 5}m{out} -3.5 {-out} 3.5 {out} 3.5"
    )
