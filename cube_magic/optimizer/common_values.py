"""Common subexpressions: an op goes if every path to it has run one that gives the same."""

from __future__ import annotations

from collections.abc import Hashable

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region
from cube_magic.ir.rewrite import Replacements
from cube_magic.optimizer.aliasing import Aliasing, Location, is_plain_load


def reuse_common_values(kernel: KernelIR) -> None:
    _Numbering(kernel).region(kernel.body)


def _key(op: Op) -> Hashable:
    """It leaves out the mark that an op cannot wrap: if the earlier op has run, the value is the same."""
    kind, operands = op.kind, op.operands
    if kind.commutative:
        return kind, frozenset(operands)
    if kind.typing:
        return kind, *operands
    if kind is ops.CHECK:
        return kind, operands[0]
    return kind, op.attr, op.results[0].type, len(op.results), *operands


class _Numbering:
    def __init__(self, kernel: KernelIR) -> None:
        self.aliasing = Aliasing(kernel)
        self.replacements = Replacements()
        self.available: dict[Hashable, Op] = {}
        self.clock = 0
        self.loaded_at: dict[Op, int] = {}
        self.disturbed_at: dict[Location, int] = {}

    def region(self, region: Region) -> None:
        kept, keys = [], []
        for op in region.ops:
            self.replacements.apply(op)
            # A check of a condition that has been checked has nothing more to report.
            if op.kind.is_pure or op.kind is ops.CHECK or is_plain_load(op):
                key = _key(op)
                earlier = self.available.setdefault(key, op)
                if earlier is not op:
                    if self.is_fresh(earlier):
                        self.replacements.add(op.results, earlier.results)
                        continue
                    self.available[key] = op
                keys.append(key)
                if op.kind.reads:
                    self.loaded_at[op] = self.clock
            elif op.kind.changes_memory:
                self.disturb(*self.aliasing.disturbed_by(op))
            elif op.kind in ops.LOOPS:
                self.disturb(*self.aliasing.disturbed_inside(op))
            for inner in op.regions:
                self.region(inner)
            kept.append(op)
        region.ops = kept
        for key in keys:
            self.available.pop(key, None)

    def disturb(self, *places: Location) -> None:
        self.clock += 1
        self.disturbed_at |= dict.fromkeys(places, self.clock)

    def is_fresh(self, op: Op) -> bool:
        if not op.kind.reads:
            return True
        return all(
            self.disturbed_at.get(place, 0) <= self.loaded_at[op] for place in self.aliasing.watched_by(op)
        )
