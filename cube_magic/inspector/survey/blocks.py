"""The control flow as the source has it: a loop's header is a block, and a choice within one line is not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.inspector.picture import Block
from cube_magic.inspector.survey.listing import Listing
from cube_magic.inspector.survey.lives import prologue
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region
from cube_magic.ir.ops import OpDef

_CAUSES: tuple[tuple[Callable[[OpDef], object], str], ...] = (
    (lambda kind: kind is ops.UNIT_POS, "the unit’s position"),
    (lambda kind: kind.atomic, "an atomic’s result"),
    (lambda kind: kind.among is ops.Among.PLANE, "a plane’s result"),
    (lambda kind: kind.reads, "memory that may change"),
)


@dataclass(eq=False)
class _Node:
    depth: int
    divergent: bool
    rows: set[int] = field(default_factory=set)
    successors: list[_Node] = field(default_factory=list)
    remark: str = ""


def blocks(kernel: KernelIR, listing: Listing) -> list[Block]:
    chart = _Chart(Uniformity(kernel), listing)
    chart.region(kernel.body, 0, [])
    end = chart.node(chart.waiting.get(None, []), 0, divergent=False)
    number = {node: position for position, node in enumerate(chart.nodes)}
    return [
        Block(
            tuple(sorted(node.rows)),
            node.depth,
            tuple(sorted({number[successor] for successor in node.successors})),
            node.divergent,
            node.remark,
            "end" * (node is end),
        )
        for node in chart.nodes
    ]


class _Chart:
    """Methods take the nodes from which control arrives, and give those from which it goes on."""

    def __init__(self, uniformity: Uniformity, listing: Listing) -> None:
        self.uniformity = uniformity
        self.listing = listing
        self.hoisted = prologue(uniformity.kernel, listing.row_of)
        self.nodes: list[_Node] = []
        self.headers: dict[Op, _Node] = {}
        self.waiting: dict[Op | None, list[_Node]] = {}
        """The nodes that break out of each loop or block, and under None those that return."""

    def node(self, sources: list[_Node], depth: int, divergent: bool) -> _Node:
        self.nodes.append(node := _Node(depth, divergent))
        for source in sources:
            source.successors.append(node)
        return node

    def region(
        self, region: Region, depth: int, sources: list[_Node], header: int | None = None
    ) -> list[_Node]:
        current: _Node | None = None
        for op in region.ops:
            row = 0 if op in self.hoisted else self.listing.row_of(op.span)
            splits = bool(op.regions) and not self._is_within_line(op)
            if splits and op.kind is ops.IF and sources and self._is_test_of(sources[0], row):
                current = sources[0]
            if splits and op.kind in ops.LOOPS:
                sources, current = self._loop(op, depth, sources, current), None
                continue
            if splits or self._is_written(op, row, header):
                current = current or self.node(sources, depth, not self.uniformity.is_proved(op))
                current.rows.add(row)
                sources = [current]
            if splits and current:
                current.remark = current.remark or (self._remark(op) if op.kind is ops.IF else "")
                inner = depth + (op.kind is ops.IF)
                ends = [end for arm in op.regions for end in self.region(arm, inner, sources, row)]
                sources, current, header = [*ends, *self.waiting.pop(op, [])], None, row
        return self._jump(region.terminator, sources)

    def _is_test_of(self, node: _Node, row: int) -> bool:
        """A `while` tests its condition in its header."""
        return node.rows == {row} and node in self.headers.values()

    def _is_written(self, op: Op, row: int, header: int | None) -> bool:
        """False for the compiler's own jumps, and for what it computes on behalf of a header."""
        if op.kind.is_terminator:
            return any(t.kind == "keyword" and t.text == op.kind.name for t in self.listing.rows[row].tokens)
        return row != header

    def _loop(self, op: Op, depth: int, sources: list[_Node], before: _Node | None) -> list[_Node]:
        row = self.listing.row_of(op.span)
        if before and before.rows == {row}:
            header = before
        else:
            if before:
                before.rows.discard(row)
            header = self.node(sources, depth, not self.uniformity.is_proved(op))
        header.rows, header.remark = {row}, self._remark(op)
        self.headers[op] = header
        self.region(op.regions[0], depth + 1, [header], row)
        return [header] * (op.kind is ops.FOR) + self.waiting.pop(op, [])

    def _jump(self, op: Op, sources: list[_Node]) -> list[_Node]:
        if op.kind is ops.YIELD:
            return sources
        if op.kind is ops.CONTINUE:
            for source in sources:
                source.successors.append(self.headers[op.attr])
        else:
            self.waiting.setdefault(op.attr, []).extend(sources)
        return []

    def _is_within_line(self, op: Op) -> bool:
        inside = [inner for region in op.regions for inner in region.walk()]
        targets = {op, *inside}
        leaves = any(
            i.kind.is_terminator and i.kind is not ops.YIELD and i.attr not in targets for i in inside
        )
        row = self.listing.row_of(op.span)
        return not leaves and all(self.listing.row_of(inner.span) == row for inner in inside)

    def _remark(self, op: Op) -> str:
        if not self.uniformity.is_divergent(op):
            return (
                "All units here go the same way"
                if op.kind is ops.IF
                else "All units here make the same passes"
            )
        tested = op.operands[:1] if op.kind is ops.IF else op.operands[:3] if op.kind is ops.FOR else []
        origins = [origin.kind for value in tested if (origin := self.uniformity.origin(value))]
        cause = next((cause for applies, cause in _CAUSES if any(map(applies, origins))), None)
        what = "Units part here" if op.kind is ops.IF else "Passes differ by unit"
        return f"{what}: it depends on {cause}" if cause else what
