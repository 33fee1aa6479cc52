"""Describes a deadlock: what each stuck unit waits for, and the cycle that their waits form."""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx

from cube_magic.ir import ops
from cube_magic.ir.hopper import registers_at_entry
from cube_magic.ir.nodes import Constant, Op
from cube_magic.simulator.machine import Deadlock, Machine
from cube_magic.simulator.program import Program, Seam
from cube_magic.simulator.scheduler import Strand

_MOST_WAITS_SHOWN = 4
_COUNT_ARRIVALS = (
    "Count each phase's arrivals, with one for each `copy_tile`, and see that a wait names its own phase"
)


def report_deadlock(machine: Machine) -> None:
    batch, strands, steps = machine.batch, machine.scheduler.stuck(), machine.program.steps
    row, _ = batch.first_of(strands[0].mask)
    by_step = {strand.step: strand for strand in reversed(strands) if batch.spread(strand.mask)[row].any()}
    waits = [_Wait(machine, strand, row) for _, strand in sorted(by_step.items())]
    message = f"no unit can go on in kernel `{machine.kernel.name}`: "
    message += "; ".join(wait.describe() for wait in waits[:_MOST_WAITS_SHOWN])
    if cycle := "; ".join(_cycle(machine.program, waits)):
        message += f". The waits form a cycle: {cycle}"
    hint = _COUNT_ARRIVALS if any(wait.op.kind is ops.BARRIER_WAIT for wait in waits) else ""
    error = Deadlock(steps[strands[0].step].op.span, message, hint)
    machine.watcher.deadlock(error, [wait.op for wait in waits])


class _Wait:
    """That of a strand's first unit in one cube."""

    def __init__(self, machine: Machine, strand: Strand, row: int) -> None:
        batch, steps = machine.batch, machine.program.steps
        unit = int(batch.spread(strand.mask)[row].argmax())
        self.step, self.op = strand.step, steps[strand.step].op
        self._who, self._registers = batch.name_of(row, unit), registers_at_entry(machine.kernel.units)
        self._block, self._number = None, 0
        if self.op.kind in (ops.BARRIER_WAIT, ops.NAMED_SYNC):
            first, second = (int(batch.spread(x)[row, unit]) for x in machine.read(self.op.operands[:2]))
            is_named = self.op.kind is ops.NAMED_SYNC
            self._block, self._number = (None, first) if is_named else (machine.memory.blocks[first], second)
        self._phases = machine.hopper.barriers.get((self._block, row, self._number))

    def describe(self) -> str:
        who = f"{self._who} waits at line {self.op.span.line}"
        if self.op.kind is ops.SET_REGISTERS:
            return f"{who} for more than its {self._registers} registers, and too few are given back"
        if (phases := self._phases) is None:
            return f"{who} for the others"
        arrivals = f"{phases.arrived} of its {phases.needed} arrivals"
        return f"{who} for {phases.name}, whose phase {phases.number} has {arrivals}"

    def may_end_by(self, signal: Op) -> bool:
        if self.op.kind is ops.SET_REGISTERS:
            return signal.kind is ops.SET_REGISTERS and signal.attr < self._registers
        if self.op.kind is ops.NAMED_SYNC:
            return signal.kind in ops.NAMED_OPS and self._may_name(signal, "number")
        if self._block is None:
            return signal is self.op
        if signal.kind not in (ops.BARRIER_ARRIVE, ops.TILE_LOAD):
            return False
        origin = signal.operand("barrier").op
        is_another = origin is not None and origin.kind is ops.SHARED and origin.attr is not self._block.owner
        return not is_another and self._may_name(signal, "barrier_offset")

    def _may_name(self, signal: Op, operand: str) -> bool:
        return not isinstance(number := signal.operand(operand), Constant) or number.number == self._number


def _cycle(program: Program, waits: list[_Wait]) -> Iterator[str]:
    """In the wait-for graph, one wait points at another if what would end it lies behind that one."""
    flow, waits_for = nx.DiGraph(_flow_edges(program)), nx.DiGraph()
    for blocker in waits:
        role = _role(program, blocker.step)
        later = sorted(nx.descendants(flow, blocker.step))
        signals = [program.steps[step].op for step in later if not role or _role(program, step) in (0, role)]
        for wait in waits:
            ending = (op for op in signals if wait.may_end_by(op) and not op is wait.op is blocker.op)
            if signal := next(ending, None):
                waits_for.add_edge(wait, blocker, signal=signal)
    own = list(nx.selfloop_edges(waits_for))
    of_several = nx.restricted_view(waits_for, [], own)
    for wait, blocker in own[:1] if nx.is_directed_acyclic_graph(of_several) else nx.find_cycle(of_several):
        signal = waits_for.edges[wait, blocker]["signal"]
        yield (
            f"line {wait.op.span.line} needs units to reach line {signal.span.line}, "
            f"and they wait at line {blocker.op.span.line}"
        )


def _role(program: Program, step: int) -> int:
    """The start of the outermost `if` around a step, or 0. A unit is taken to enter only one of those."""
    branches = (each for op, each in program.constructs.items() if op.kind is ops.IF and not each.depth)
    return next((branch.start for branch in branches if branch.start < step < branch.join), 0)


def _flow_edges(program: Program) -> Iterator[tuple[int, int]]:
    for number, step in enumerate(program.steps):
        op, constructs = step.op, program.constructs
        if op.regions and step.kind is not Seam.JOIN:
            targets = constructs[op].regions + [constructs[op].join] * (op.kind is ops.FOR)
        elif op.kind is ops.CONTINUE:
            targets = [constructs[op.attr].latch]
        elif op.kind in (ops.YIELD, ops.BREAK):
            targets = [constructs[op.attr or program.yields_to[op]].join]
        else:
            targets = [number + 1] * (op.kind is not ops.RETURN)
        yield from ((number, target) for target in targets)
