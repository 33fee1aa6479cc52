"""Rules for asynchronous copies. Each lands as late as it may, so that a missing wait shows in results."""

from __future__ import annotations

from dataclasses import replace

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.simulator.accesses import accesses, gather
from cube_magic.simulator.hopper.bulk_copies import finish_stores, wait_for_stores
from cube_magic.simulator.machine import Machine, Rules
from cube_magic.simulator.memory import BatchAccess, Mode


def _issue(machine: Machine, op: Op) -> None:
    *to, reference, offset, guard = machine.read(op.operands)
    to_unit, from_unit, _ = op.attr
    reads = list(accesses(machine, op, Mode.READ, (reference, offset, guard & to[2]), from_unit))
    writes = accesses(machine, op, Mode.WRITE, to, to_unit, gather(machine, op, reads))
    for access in (*reads, *writes):
        machine.watcher.copy_issued(access)
        machine.copies.append((machine.commits, access))


def _commit(machine: Machine, op: Op) -> None:
    machine.commits = machine.commits + machine.strand.mask


def _wait(machine: Machine, op: Op) -> None:
    wait_for_stores(machine, op.attr)
    pending, machine.copies, landing = machine.copies, [], []
    for group, access in pending:
        due = machine.strand.mask & (group < machine.commits - op.attr)
        if (lands := access.mask & due).any():
            landing.append(replace(access, mask=lands))
        if (stays := access.mask & ~due).any():
            machine.copies.append((group, replace(access, mask=stays)))
    _land(machine, landing)


def _land(machine: Machine, ends: list[BatchAccess]) -> None:
    for access in ends:
        machine.watcher.copy_landed(access)
        if access.mode.writes:
            access.store(machine.batch)


def finish_copies(machine: Machine) -> None:
    """At the end of a batch, for those that nobody waited for."""
    finish_stores(machine)
    pending, machine.copies = machine.copies, []
    _land(machine, [access for _, access in pending])


COPY_RULES: Rules = {ops.COPY_ASYNC: _issue, ops.COPY_COMMIT: _commit, ops.COPY_WAIT: _wait}
