"""The state of one batch as it runs, and the hooks through which checks watch it."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cube_magic.diagnostics import KernelFault
from cube_magic.ir.nodes import Constant, Op, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Space
from cube_magic.simulator.batch import NOBODY, Batch, Lanes, Mask
from cube_magic.simulator.hopper.state import BulkOp, HopperState, Phases
from cube_magic.simulator.memory import BatchAccess, Block, Memory
from cube_magic.simulator.program import Program, Seam
from cube_magic.simulator.scheduler import Meeting, Scheduler, Strand


class Deadlock(KernelFault):
    """Units wait for something that no other unit will do."""


class Watcher:
    """Is told what a launch does. This one looks at nothing, and ends the launch at its first fault."""

    def begin(self, machine: Machine) -> None:
        """A batch is about to run."""

    def access(self, access: BatchAccess) -> None:
        """To shared or global memory. It comes before a store has changed anything."""

    def copy_issued(self, access: BatchAccess) -> None:
        """One end of an asynchronous copy, which may be touched at any time from now until it has landed."""

    def copy_landed(self, access: BatchAccess) -> None:
        pass

    def bulk_began(self, bulk: BulkOp) -> None:
        pass

    def bulk_ended(self, bulk: BulkOp, units: Lanes) -> None:
        """Those units of its cube have waited for a product, or for a box to be read. Loads end with phases."""

    def arrived(self, phases: Phases, units: Lanes) -> None:
        pass

    def phase_ended(self, phases: Phases) -> None:
        pass

    def waited(self, phases: Phases, units: Lanes) -> None:
        """They have seen the last phase end."""

    def deadlock(self, error: Deadlock, waits: Sequence[Op]) -> None:
        raise error

    def spinning(self, error: Deadlock) -> None:
        """If this returns, they spin on."""
        raise error

    def end(self) -> None:
        """Every unit of the batch has left."""

    def new_lifetime(self, block: Block) -> None:
        """The running units pass a shared buffer's declaration, or free it."""

    def barrier(self, op: Op, meeting: Meeting, present: Mask, absent: Mask) -> None:
        pass

    def fence(self) -> None:
        pass

    def uniform(self, op: Op, value: Lanes) -> None:
        pass

    def loop_pass(self, op: Op) -> None:
        pass

    def poll(self, op: Op) -> None:
        """A watcher that lets faults pass must end the launch here, sooner or later."""

    def fault(self, error: KernelFault, buffer: str, units: Mask) -> None:
        """`error` describes the first of the units. If this returns, they go on."""
        raise error


Rule = Callable[["Machine", Op], bool | None]
"""Runs a step for the machine's strand. True if it has handed that strand's units to the scheduler."""
Rules = dict[OpDef | Seam, Rule]


class _Registers(dict[Value, Lanes]):
    def __missing__(self, value: Value) -> Lanes:
        assert isinstance(value, Constant), f"{value} is used before it is defined"
        lanes = self[value] = value.array.reshape(1, 1)
        return lanes


class Machine:
    def __init__(
        self,
        program: Program,
        batch: Batch,
        arguments: Mapping[str, Any],
        watcher: Watcher,
        shuffle: random.Random | None,
    ) -> None:
        self.kernel = batch.grid.kernel
        self.program = program
        self.batch = batch
        self.arguments = arguments
        self.watcher = watcher
        self.memory = Memory(self.kernel, batch, arguments)
        self.scheduler = Scheduler(program, batch, self._released, shuffle)
        self.registers = _Registers()
        self.strand = Strand(NOBODY)
        self.commits: Lanes = np.zeros((1, 1), np.int64)
        """How many groups of copies each unit has committed."""
        self.copies: list[tuple[Lanes, BatchAccess]] = []
        """The two ends of each copy under way, with its group."""
        self.hopper = HopperState(batch)
        self.atomics_changed_memory = False
        """Since the `SpinWatch` last looked."""

    def run(self, rules: Rules, on_lull: Callable[[], None]) -> None:
        steps = [(rules[step.kind], step.op, step.last_use_of) for step in self.program.steps]
        self.watcher.begin(self)
        while strand := self.scheduler.next(on_lull):
            self.strand = strand
            while True:
                rule, op, dead = steps[strand.step]
                if rule(self, op):
                    break
                strand.step += 1
                for value in () if self.scheduler.out_of_order else dead:
                    self.registers.pop(value, None)

    @property
    def op(self) -> Op:
        """The one that is running."""
        return self.program.steps[self.strand.step].op

    def read(self, values: Iterable[Value]) -> list[Lanes]:
        return [self.registers[value] for value in values]

    def define(self, value: Value, lanes: Lanes) -> None:
        """In lockstep no other unit needs the old contents, so the value keeps its compact shape."""
        if self.scheduler.out_of_order:
            self.assign(value, lanes)
        else:
            self.registers[value] = lanes

    def assign(self, value: Value, lanes: Lanes) -> None:
        """Changes a register for the running units alone."""
        old = self.registers.get(value)
        if old is not None and not (old.shape == lanes.shape == (1, 1) and old.tobytes() == lanes.tobytes()):
            lanes = np.where(self.strand.mask, lanes, old)
        self.registers[value] = lanes

    def show(self, access: BatchAccess) -> None:
        if access.block.space is Space.SHARED or access.block.space is Space.GLOBAL:
            self.watcher.access(access)

    def _released(self, strand: Strand, meeting: Meeting, absent: Mask) -> None:
        self.watcher.barrier(self.program.steps[strand.step].op, meeting, strand.mask, absent)
