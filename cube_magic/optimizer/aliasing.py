"""Which ops can change what a load gives.

Memory is told apart by whole buffers, never by offsets or by types, so views need no care.
"""

from __future__ import annotations

from collections.abc import Hashable

from cube_magic.analysis.references import referents, storage_of
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.ir.ops import Effect
from cube_magic.ir.types import Space

Location = Hashable
"""A buffer, a group of arguments that may overlap, or a whole space."""


def is_plain_load(op: Op) -> bool:
    """It only reads, and needs no other unit."""
    kind = op.kind
    return kind.is_access and not (kind.is_observable or kind.convergent)


class Aliasing:
    def __init__(self, kernel: KernelIR) -> None:
        self._places = {value: tuple(map(storage_of, found)) for value, found in referents(kernel).items()}

    def places(self, reference: Value) -> tuple[Location, ...]:
        return self._places.get(reference, ())

    def watched_by(self, load: Op) -> tuple[Location, ...]:
        """A plain load gives the same again as long as none of these is disturbed."""
        reference = load.operand("reference")
        return (reference.type, *self.places(reference)) if load.kind.effects else ()

    def disturbed_by(self, op: Op) -> tuple[Location, ...]:
        """For an op that changes memory."""
        written = tuple(place for reference in op.written for place in self.places(reference))
        if op.kind.synchronizes:
            return Space.GLOBAL, Space.SHARED, *written
        if Effect.LIFETIME not in op.kind.effects:
            return written
        # The allocator may put a barrier at a `free`, or hand a dead buffer's bytes to a new one.
        return (op.attr,) if op.kind is ops.LOCAL else (Space.SHARED,)

    def disturbed_inside(self, loop: Op) -> set[Location]:
        return {
            place
            for op in loop.regions[0].walk()
            if op.kind.changes_memory
            for place in self.disturbed_by(op)
        }
