"""Keeps a local array in registers, one value for each lane of each element, if its indices are all known."""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import TRUE, Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import adopt_results, expand, lanes_moved
from cube_magic.ir.types import Scalar, SlotType
from cube_magic.optimizer.dead_code import remove_dead_code
from cube_magic.optimizer.local_uses import can_split, local_array_uses
from cube_magic.optimizer.simplification import simplify
from cube_magic.optimizer.slots import promote_slots


def split_local_arrays(kernel: KernelIR) -> None:
    """Goes round again, since what one array held may have been the index into another."""
    while arrays := {op: uses for op, uses in local_array_uses(kernel).items() if can_split(op, uses)}:
        expansions: dict[Op, list[Op]] = {}
        for declaration, uses in arrays.items():
            expansions |= _Splitter(declaration).split(uses)
        expand(kernel, expansions.get)
        promote_slots(kernel)
        simplify(kernel)
        remove_dead_code(kernel)


class _Splitter:
    """Rewrites the accesses to one array as accesses to slots, which start as zero."""

    def __init__(self, declaration: Op) -> None:
        self.declaration = declaration
        self.buffer: Buffer = declaration.attr
        self.element = self.buffer.element.scalar
        self.declare = Builder(Region(), declaration.span)
        self.slots: dict[int, Value] = {}

    def split(self, accesses: list[Op]) -> dict[Op, list[Op]]:
        expansions = {access: self.access(access) for access in accesses}
        return expansions | {self.declaration: self.declare.region.ops}

    def access(self, op: Op) -> list[Op]:
        build = Builder(Region(), op.span)
        _, offset, guard, *_ = op.operands
        assert isinstance(offset, Constant)
        first = int(offset.number) * op.attr // self.element.size
        for index, lane in enumerate(lanes_moved(op), first):
            slot = self.slot(index)
            if op.kind is ops.STORE:
                value = self.as_type(build, lane, self.element)
                if guard != TRUE:
                    value = build.value(ops.SELECT, guard, value, self.load(build, slot))
                build.emit(ops.SLOT_STORE, [slot, value])
            else:
                value = self.as_type(build, self.load(build, slot), lane.scalar)
                if guard != TRUE:
                    build.value(ops.SELECT, guard, value, Constant(lane.scalar, 0))
                adopt_results(build.region.ops[-1], [lane])
        return build.region.ops

    def slot(self, index: int) -> Value:
        if index not in self.slots:
            slot = self.slots[index] = self.declare.value(ops.SLOT, type=SlotType(self.element))
            slot.name = f"{self.buffer.name}_{index}"
        return self.slots[index]

    def load(self, build: Builder, slot: Value) -> Value:
        return build.value(ops.SLOT_LOAD, slot, type=self.element)

    @staticmethod
    def as_type(build: Builder, value: Value, type: Scalar) -> Value:
        return value if value.type is type else build.value(ops.BITCAST, value, type=type)
