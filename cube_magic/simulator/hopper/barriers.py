"""Rules for barrier objects, named barriers and the registers of roles: all that a unit may block on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from cube_magic.diagnostics import KernelFault, KernelIndexError
from cube_magic.ir import ops
from cube_magic.ir.hopper import BARRIER_BYTES, GROUP, registers_at_entry
from cube_magic.ir.nodes import Op
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.hopper.state import BulkOp, Phases
from cube_magic.simulator.machine import Machine, Rules
from cube_magic.simulator.matrices import require_whole_planes
from cube_magic.simulator.scheduler import Meeting


def _init(machine: Machine, op: Op) -> None:
    arrivals, count = op.attr
    for block, mask in machine.memory.referents(machine.registers[op.operands[0]], machine.strand.mask):
        for row, unit in machine.hopper.each(mask):
            if (block, row, 0) not in machine.hopper.barriers:
                machine.watcher.bulk_began(BulkOp(op, row, unit, block, (0,), count * BARRIER_BYTES))
                for number in range(count):
                    name = block.element_at(number * BARRIER_BYTES).removesuffix(".value")
                    machine.hopper.barriers[block, row, number] = Phases(
                        f"`{name}`", row, arrivals, block.name
                    )


def barriers_at(machine: Machine, op: Op, address: Sequence[Lanes]) -> Iterator[tuple[Phases, Lanes]]:
    """Each barrier object that running units name, with those units."""
    batch, (reference, offset, guard) = machine.batch, address
    for block, mask in machine.memory.referents(reference, machine.strand.mask & guard):
        named, numbers = batch.spread(mask), batch.spread(offset)
        for row in np.flatnonzero(named.any(axis=1)).tolist():
            for number in np.unique(numbers[row, named[row]]).tolist():
                units = np.flatnonzero(named[row] & (numbers[row] == number))
                if phases := machine.hopper.barriers.get((block, row, number)):
                    yield phases, units
                else:
                    problem = f"an unchecked access is out of bounds for `{block.name}`, at barrier {number}"
                    fault(machine, KernelIndexError, op, problem, row, units[0], block.name)


def fault(
    machine: Machine, kind: type[KernelFault], op: Op, problem: str, row: int, unit: int, buffer: str = ""
) -> None:
    batch = machine.batch
    message = f"{problem} ({batch.name_of(row, unit)}, in kernel `{machine.kernel.name}`)"
    machine.watcher.fault(kind(op.span, message), buffer, (batch.row == row) & (batch.unit == unit))


def arrive(machine: Machine, phases: Phases, units: Lanes) -> None:
    while len(units):
        room = phases.needed - phases.arrived
        counted, units = units[:room], units[room:]
        phases.arrived += len(counted)
        machine.watcher.arrived(phases, counted)
        if phases.arrived == phases.needed:
            machine.watcher.phase_ended(phases)
            phases.due += phases.loads
            phases.number, phases.arrived, phases.loads = phases.number + 1, 0, []
            machine.scheduler.wake()


def _arrive(machine: Machine, op: Op) -> None:
    for phases, units in barriers_at(machine, op, machine.read(op.operands)):
        arrive(machine, phases, units)


def _wait(machine: Machine, op: Op) -> bool:
    *address, parity = machine.read(op.operands)
    held = np.zeros(machine.batch.shape, bool)
    for phases, units in barriers_at(machine, op, address):
        is_early = machine.batch.spread(parity)[phases.row, units] == phases.number % 2
        held[phases.row, units[is_early]] = True
        if not is_early.all():
            while phases.due:
                phases.due.pop(0).finish()
            machine.watcher.waited(phases, units[~is_early])
    return machine.scheduler.block(machine.strand, held)


def planes_meet(machine: Machine, op: Op) -> bool:
    if not machine.scheduler.meet(machine.strand, Meeting.PLANE_OP):
        return False
    require_whole_planes(machine, op, "a named barrier" if op.kind in ops.NAMED_OPS else f"`{op.kind}`")
    return True


def _named(machine: Machine, op: Op) -> bool:
    if not planes_meet(machine, op):
        return True
    state, plane = machine.hopper, machine.batch.plane_dim
    name, guard = machine.read(op.operands)
    here = []
    for row, first, number in state.each(machine.strand.mask & guard, name, every=plane):
        phases = state.barriers.setdefault(
            (None, row, number), Phases(f"named barrier {number}", row, op.attr)
        )
        if (row, first) not in state.tickets:
            _join(machine, op, phases, first)
        here.append((phases, first))
    held = np.zeros(machine.batch.shape, bool)
    for phases, first in here if op.kind is ops.NAMED_SYNC else ():
        if state.tickets[phases.row, first] == phases.number:
            held[phases.row, first : first + plane] = True
        else:
            del state.tickets[phases.row, first]
    return machine.scheduler.block(machine.strand, held)


def _join(machine: Machine, op: Op, phases: Phases, first: int) -> None:
    if not phases.arrived:
        phases.needed = op.attr
    elif phases.needed != op.attr:
        problem = f"{phases.name} is for {op.attr} units here, and for {phases.needed} where others arrived"
        fault(machine, KernelFault, op, problem, phases.row, first)
    if op.kind is ops.NAMED_SYNC:
        machine.hopper.tickets[phases.row, first] = phases.number
        phases.waiting.append(first)
    lanes = np.arange(machine.batch.plane_dim)
    arrive(machine, phases, first + lanes)
    if phases.waiting and not phases.arrived:
        # They run on later, perhaps after more phases, of which they learn nothing.
        machine.watcher.waited(phases, np.add.outer(phases.waiting, lanes).ravel())
        phases.waiting.clear()


def _set_registers(machine: Machine, op: Op) -> bool:
    if not planes_meet(machine, op):
        return True
    state, plane = machine.hopper, machine.batch.plane_dim
    more = op.attr - registers_at_entry(machine.kernel.units)
    held = np.zeros(machine.batch.shape, bool)
    for row, first in state.each(machine.strand.mask, every=plane):
        if more > state.spare_registers[row]:
            held[row, first : first + plane] = True
        else:
            state.spare_registers[row] -= more
            machine.scheduler.wake()
    count_run(machine, op, machine.strand.mask & ~held)
    return machine.scheduler.block(machine.strand, held)


def count_run(machine: Machine, op: Op, mask: Mask) -> None:
    machine.hopper.runs[op] = machine.hopper.runs.get(op, 0) + machine.batch.spread(mask)


def report_split_groups(machine: Machine) -> None:
    for op, runs in machine.hopper.runs.items():
        groups = runs.reshape(len(runs), -1, GROUP)
        if (short := (groups < groups.max(axis=2, keepdims=True)).reshape(runs.shape)).any():
            problem = f"`{op.kind}` needs all four planes of a group, and one is left out"
            fault(machine, KernelFault, op, problem, *machine.batch.first_of(short))


BARRIER_RULES: Rules = {
    ops.BARRIER_INIT: _init,
    ops.BARRIER_ARRIVE: _arrive,
    ops.BARRIER_WAIT: _wait,
    **dict.fromkeys(ops.NAMED_OPS, _named),
    ops.SET_REGISTERS: _set_registers,
    ops.PROXY_FENCE: lambda machine, op: None,
}
