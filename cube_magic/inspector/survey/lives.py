"""From what holds at some ops to the rows on which it holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import TypeVar

from cube_magic.diagnostics import Span
from cube_magic.inspector.picture import Life
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region

T = TypeVar("T", bound=Hashable)


def prologue(kernel: KernelIR, row_of: Callable[[Span], int]) -> set[Op]:
    """The ops that work out positions at the top of a kernel, but carry the line that first needs them."""
    pure = list(takewhile(lambda op: not (op.kind.effects or op.regions), kernel.body.ops))
    rows = [row_of(op.span) for op in kernel.body.ops[: len(pure) + 1]]
    steps_back = [n for n, (row, following) in enumerate(pairwise(rows), 1) if following < row]
    return set(pure[: max(steps_back, default=0)])


def stations(
    region: Region, row_of: Callable[[Op], int | None], last_row_under: Callable[[int], int]
) -> Iterator[tuple[int, Op]]:
    """The ops that have a row, in order. A loop's first op stands for its header, and its last for its end."""
    for op in region.ops:
        row = row_of(op)
        if row is not None:
            yield row, op
        if row is not None and op.kind in ops.LOOPS:
            yield row, op.regions[0].ops[0]
        for inner in op.regions:
            yield from stations(inner, row_of, last_row_under)
        if row is not None and op.kind in ops.LOOPS:
            yield last_row_under(row), op.regions[0].terminator


def covered(points: Sequence[tuple[int, frozenset[T]]]) -> dict[T, set[int]]:
    """What holds at two points in a row holds on the lines between them too."""
    rows: dict[T, set[int]] = defaultdict(set)
    for row, items in points:
        for item in items:
            rows[item].add(row)
    for (start, before), (end, after) in pairwise(points):
        for item in before & after if end > start + 1 else ():
            rows[item].update(range(start, end))
    return rows


def runs(rows: Iterable[int]) -> list[Life]:
    return merged(Life(row, row) for row in rows)


def merged(lives: Iterable[Life]) -> list[Life]:
    joined: list[Life] = []
    for life in sorted(lives, key=lambda life: life.first):
        if joined and life.first <= joined[-1].last + 1:
            joined[-1] = Life(joined[-1].first, max(life.last, joined[-1].last))
        else:
            joined.append(life)
    return joined
