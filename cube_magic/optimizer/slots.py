"""mem2reg: turns variables into SSA values.

A region gets a result, or a loop a carried value, for each outer slot that is stored inside it. A slot of
a number starts as zero. A slot of a reference has nothing to start as, so it is left out of every join that
some path reaches before it is stored.
"""

from __future__ import annotations

from collections import defaultdict

from cube_magic.diagnostics import InternalError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import Replacements, adopt_results, arrivals, falls_through, unreachable_end
from cube_magic.ir.types import Scalar, SlotType

_State = dict[Value, Value]
"""What each slot holds."""


def promote_slots(kernel: KernelIR) -> None:
    _Promoter(kernel).region(kernel.body, None)


class _Promoter:
    def __init__(self, kernel: KernelIR) -> None:
        self.stored: dict[Op, dict[Value, None]] = {}
        self.find_stores(kernel.body)
        self.held: _State = {}
        self.replacements = Replacements()
        self.arriving: defaultdict[Op, dict[Op, _State]] = defaultdict(dict)

    def find_stores(self, region: Region) -> dict[Value, None]:
        """The outer slots that a region stores, in order."""
        slots: dict[Value, None] = {}
        declared = []
        for op in region.ops:
            if op.kind is ops.SLOT_STORE:
                slots[op.operands[0]] = None
            elif op.kind is ops.SLOT:
                declared.append(op.result)
            elif op.regions:
                inside = self.stored[op] = {}
                for inner in op.regions:
                    inside |= self.find_stores(inner)
                slots |= inside
        for slot in declared:
            slots.pop(slot, None)
        return slots

    def region(self, region: Region, owner: Op | None) -> None:
        original, region.ops = region.ops, []
        for op in original:
            self.replacements.apply(op)
            if op.kind in (ops.SLOT, ops.SLOT_LOAD, ops.SLOT_STORE):
                self.slot_op(op)
            elif op.regions:
                op = self.with_exit_block(op)
                region.ops.append(op)
                if not self.compound(op):
                    region.ops.append(unreachable_end(op))
                    return
            else:
                region.ops.append(op)
        last = region.terminator
        if target := owner if last.kind is ops.YIELD else last.attr:
            self.arriving[target][last] = self.state_for(target)

    def slot_op(self, op: Op) -> None:
        if op.kind is ops.SLOT_STORE:
            slot, value = op.operands
            self.held[slot] = value
        elif op.kind is ops.SLOT_LOAD:
            if op.operands[0] not in self.held:
                raise InternalError(f"{op.operands[0]} is loaded on line {op.span.line} before it is stored")
            self.replacements.add(op.results, [self.held[op.operands[0]]])
        elif isinstance(slot_type := op.result.type, SlotType) and isinstance(slot_type.holds, Scalar):
            self.held[op.result] = Constant(slot_type.holds, 0)

    def state_for(self, op: Op) -> _State:
        return {slot: self.held[slot] for slot in self.stored[op] if slot in self.held}

    def restore(self, op: Op, state: _State) -> None:
        for slot in self.stored[op]:
            self.held.pop(slot, None)
        self.held |= state

    def compound(self, op: Op) -> bool:
        """Promotes inside an op with regions, and tells whether a unit can get past it."""
        entry = self.state_for(op)
        is_loop = op.kind in ops.LOOPS
        if is_loop:
            op.operands += entry.values()
            entry = _joined(op, entry)
            op.regions[0].args += entry.values()
        for region in op.regions:
            self.restore(op, entry)
            self.region(region, op)
        arriving = self.arriving.pop(op, {})
        after = _joined(op, entry if is_loop else _held_in_all(list(arriving.values())))
        for jump, state in arriving.items():
            jump.operands += [state[slot] for slot in after]
        op.results += after.values()
        self.restore(op, after)
        return falls_through(op, list(arriving))

    def with_exit_block(self, op: Op) -> Op:
        """A loop cannot carry out a reference that it was not given, so a block around it does."""
        if op.kind is not ops.LOOP or all(slot in self.held for slot in self.stored[op]):
            return op
        breaks = [jump for jump in arrivals(op.regions[0])[op] if jump.kind is ops.BREAK]
        if not breaks:
            return op
        block = Op(ops.BLOCK, (), (), op.span, regions=[Region((), [op, unreachable_end(op)])])
        adopt_results(block, op.results)
        op.results = [Value(result.type, op) for result in block.results]
        for jump in breaks:
            jump.attr = block
        self.stored[block] = self.stored[op]
        return block


def _held_in_all(states: list[_State]) -> _State:
    first = states[0] if states else {}
    return {slot: value for slot, value in first.items() if all(slot in state for state in states)}


def _joined(op: Op, state: _State) -> _State:
    """A new value of `op` for each slot."""
    return {slot: Value(value.type, op, slot.name) for slot, value in state.items()}
