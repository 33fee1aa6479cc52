"""The one list of what a kernel is specialised on, beyond the types of its arguments and compile-time values.

The slow path runs the list on a launch's numbers, for its variant's key. The fast path runs it on symbols that stand
for those numbers, and each decision becomes a guard. So a new trait is a function here, and nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

from cube_magic.ir.memory import INDEX_LIMIT, ScalarParam
from cube_magic.ir.types import I32, I64, WIDEST_ACCESS, Scalar
from cube_magic.runtime.arrays.arguments import Number
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.launch.symbols import unguarded


class Geometry(NamedTuple):
    """All that a trait may know of an array. The fields are a View's."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    stop: int
    reach: int

    @staticmethod
    def of(view: View) -> Geometry:
        return Geometry(view.address, view.shape, view.strides, view.start, view.stop, view.reach)


@dataclass(slots=True)
class Facts:
    """A trait reads the launch's numbers, and changes `params` and `index_type`, which are the key."""

    params: dict[str, Any]
    arrays: Mapping[str, Geometry]
    scalars: Mapping[str, Number]
    units: int
    """Of the whole launch."""
    written: Collection[str]
    """The arrays that the kernel may write: all, until it is compiled."""
    index_type: Scalar = I32

    def settle(self, name: str, field: str, value: object) -> None:
        if getattr(self.params[name], field) != value:
            self.params[name] = replace(self.params[name], **{field: value})


def alignment(facts: Facts) -> None:
    for name, array in facts.arrays.items():
        facts.settle(name, "aligned", not array.address % WIDEST_ACCESS)


def contiguous_last_axis(facts: Facts) -> None:
    for name, array in facts.arrays.items():
        param = facts.params[name]
        facts.settle(
            name, "unit_stride", not param.rank or array.strides[param.rank - 1] == param.element.size
        )


def overlaps(facts: Facts) -> None:
    """Arrays whose memory may overlap, directly or through others, take the number of the first of them."""
    groups = {name: number for number, name in enumerate(facts.arrays)}
    for (first, a), (second, b) in combinations(facts.arrays.items(), 2):
        meet = (a.start < b.stop) & (b.start < a.stop)
        # The code is right whether or not two arrays overlap that it only reads.
        if meet if first in facts.written or second in facts.written else unguarded(meet):
            joined = groups[first], groups[second]
            for name in groups:
                if groups[name] in joined:
                    groups[name] = min(joined)
                    facts.settle(name, "overlap", min(joined))


def index_width(facts: Facts) -> None:
    indices = [name for name, p in facts.params.items() if isinstance(p, ScalarParam) and p.typing == "index"]
    if not (
        facts.units < INDEX_LIMIT
        and all(array.reach < INDEX_LIMIT for array in facts.arrays.values())
        and all(-INDEX_LIMIT < facts.scalars.get(name, 0) < INDEX_LIMIT for name in indices)
    ):
        facts.index_type = I64
        for name in indices:
            facts.settle(name, "type", I64)


TRAITS: list[Callable[[Facts], None]] = [alignment, contiguous_last_axis, overlaps, index_width]


def key_from(facts: Facts) -> tuple[tuple[Any, ...], Scalar]:
    for trait in TRAITS:
        trait(facts)
    return tuple(facts.params.values()), facts.index_type
