"""Tells when the units of a batch spin for ever, on something that none of them will do.

At a lull, every unit that is left rests in a loop or waits. If a later lull finds the same units in the same
loops, with the same memory and the same values to steer them, then that will repeat without end.

If atomics changed memory in between, and changed it back, the cause may be the simulator's regular order: two
units each take one of two locks, both give way, and both try again. A device is less regular. So the units are
first run in a random order for a while, and are reported only if they come back to the same state.
"""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Value
from cube_magic.simulator.batch import NOBODY, Mask
from cube_magic.simulator.machine import Deadlock, Machine
from cube_magic.simulator.program import Program

_FIRST_LOOK = 4
_RANDOM_TURNS = 512
"""Counted by strand, since a random order splits a large batch into many."""
_HIDDEN_STATE = frozenset({ops.COPY_ASYNC, ops.COPY_COMMIT, ops.SLOT_STORE})


class SpinWatch:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._dice = np.random.default_rng(0)
        self._repeated: set[Hashable] = set()
        """The states from which a random order has been tried."""
        self._random_turns_left = 0
        self._lulls = 0
        self._units: Hashable = None
        self._memory: tuple[int, ...] | None = None

    def lull(self) -> None:
        """Looks ever more seldom."""
        scheduler = self._machine.scheduler
        if self._random_turns_left > 0:
            self._random_turns_left -= len(scheduler.resting())
        else:
            self._lulls += 1
            if self._lulls >= _FIRST_LOOK and self._lulls.bit_count() == 1:
                self._look()
        scheduler.dice = self._dice if self._random_turns_left > 0 else None

    def _look(self) -> None:
        """Memory is large, so it is compared only once the units have stood still."""
        machine = self._machine
        units = self._state_of_units()
        is_still = units is not None and units == self._units
        memory = tuple(zlib.crc32(block.data.data) for block in machine.memory.blocks) if is_still else None
        if is_still and memory == self._memory:
            if machine.atomics_changed_memory and (units, memory) not in self._repeated:
                self._repeated.add((units, memory))
                self._random_turns_left, self._lulls, units = _RANDOM_TURNS, 0, None
            else:
                self._report()
        self._units, self._memory = units, memory
        machine.atomics_changed_memory = False

    def _state_of_units(self) -> Hashable:
        """The place of each unit, less the number of its pass, and the values that steer it. None if unsure."""
        machine, batch = self._machine, self._machine.batch
        masks: dict[tuple[int, ...], Mask] = {}
        for strand in machine.scheduler.resting():
            masks[strand.path[:-1]] = masks.get(strand.path[:-1], NOBODY) | strand.mask
        state: set[Hashable] = {(s.place, batch.spread(s.mask).tobytes()) for s in machine.scheduler.stuck()}
        for path, mask in masks.items():
            loop = machine.program.steps[path[-1]].op
            if not self._may_spin(loop):
                return None
            steering = machine.read(_steering(loop, machine.program))
            values = (batch.pick(lanes, mask).tobytes() for lanes in steering)
            state.add((path, batch.spread(mask).tobytes(), *values))
        return frozenset(state)

    def _may_spin(self, loop: Op) -> bool:
        """Whether it may be waiting for another unit, and keeps no state but its carried values and memory."""
        kinds = {op.kind for op in loop.regions[0].walk()}
        may_wait = any(kind.atomic for kind in kinds) or self._absent_cubes() > 0
        return (
            loop.kind is ops.LOOP
            and may_wait
            and not any(kind.hopper or kind in _HIDDEN_STATE for kind in kinds)
        )

    def _absent_cubes(self) -> int:
        batch = self._machine.batch
        return math.prod(batch.grid.cube_count) - batch.first - len(batch.cubes)

    def _report(self) -> None:
        machine, batch = self._machine, self._machine.batch
        strand = min(machine.scheduler.resting(), key=lambda strand: batch.first_of(strand.mask))
        loop = machine.program.steps[strand.path[-2]].op
        message = (
            f"{batch.name_of(*batch.first_of(strand.mask))} spins for ever at line {loop.span.line}, in kernel "
            f"`{machine.kernel.name}`: no running unit will change what it waits for"
        )
        if absent := self._absent_cubes():
            message += (
                f", and {absent:,} of the launch's cubes {'has' if absent == 1 else 'have'} not started"
            )
        machine.watcher.spinning(Deadlock(loop.span, message, self._hint()))

    def _hint(self) -> str:
        grid = self._machine.batch.grid
        if len(grid.cubes) < math.prod(grid.cube_count):
            return "If it waits for a cube that `cubes` leaves out, check that one too"
        if self._absent_cubes():
            return (
                "A device runs only so many cubes at once: wait only for one that is known to have started, "
                "as by a ticket from `atomic_add`, or use two launches"
            )
        return "See that some unit does what ends the loop, and is not held up behind this one"


def _steering(loop: Op, program: Program) -> list[Value]:
    """The carried values that bear on what a pass does. A count of tries that nothing looks at does not."""
    sources: defaultdict[Value, list[Value]] = defaultdict(list)
    needed: list[Value] = []
    for op in loop.regions[0].walk():
        if op.kind.is_terminator:
            for receiver, operand in _passed_on(op, program):
                sources[receiver].append(operand)
        elif op.kind.evaluate:
            sources[op.result] += op.operands
        else:
            needed += op.operands
    for value in needed:
        needed += sources.pop(value, [])
    return [value for value in loop.regions[0].args if value in needed]


def _passed_on(jump: Op, program: Program) -> Iterator[tuple[Value, Value]]:
    """Each operand of a terminator, after a value that may receive it."""
    if jump.operands:
        target = program.yields_to[jump] if jump.kind is ops.YIELD else jump.attr
        yield from zip(target.results, jump.operands)
        if jump.kind is ops.CONTINUE:
            yield from zip(target.regions[0].args[-len(jump.operands) :], jump.operands)
