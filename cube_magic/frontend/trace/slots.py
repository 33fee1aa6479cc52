"""The slots that carry a variable to where paths meet. `promote_slots` makes SSA values of them."""

from __future__ import annotations

from typing import Any

from cube_magic.frontend.trace.joins import Pattern, assemble, cell_type, cells, flatten
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Value
from cube_magic.ir.types import SlotType, Space

ACCUMULATOR = "<total>"
"""A variable that no kernel can name."""


class Slots:
    """The slots for one variable's cells, declared ahead of the op that joins it."""

    def __init__(self, t: Tracer, op: Op, name: str, pattern: Pattern) -> None:
        self.t = t
        self.pattern = pattern
        self.name = "" if name == ACCUMULATOR else name
        with t.inside(t.ahead_of(op)):
            self.slots = [t.value(ops.SLOT, type=SlotType(cell_type(t, cell))) for cell in cells(pattern)]
        for slot in self.slots:
            slot.name = self.name

    def store(self, end: Op, value: Any) -> None:
        t = self.t
        with t.inside(t.ahead_of(end)):
            for slot, part in zip(self.slots, flatten(t, self.pattern, value)):
                t.emit(ops.SLOT_STORE, (slot, part))
                if isinstance(part.type, Space):
                    t.stored_in.setdefault(slot, []).append(part)

    def load(self) -> Any:
        slots = iter(self.slots)

        def next_cell(cell: Any) -> Value:
            value = self.t.value(ops.SLOT_LOAD, next(slots), type=cell_type(self.t, cell))
            value.name = self.name
            return value

        return assemble(self.t, self.pattern, next_cell)
