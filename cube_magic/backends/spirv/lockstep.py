"""Keeps every barrier and plane op in uniform control flow.

Vulkan wants all units at each barrier, those that have returned too, and does not say which lanes meet at a plane
op under a branch. So wherever units may have parted, all of them walk through the control flow that surrounds
such an op. A unit whose `bound_for` is not 0 is idle: it skips the stretches of ordinary code, is left out of plane
ops, and wakes where its jump arrives. A loop repeats until a vote finds no unit in it that is awake.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cache, cached_property
from itertools import groupby

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.backends.spirv.binary import Storage
from cube_magic.backends.spirv.control import LEAVING, Control, Destination
from cube_magic.backends.spirv.emitter import Emitter, barrier
from cube_magic.backends.spirv.function import Cell
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Region, Value
from cube_magic.ir.types import U32

VOTE_BYTES = 4


def _walk(some: Iterable[Op]) -> list[Op]:
    return list(Region((), list(some)).walk())


class Lockstep:
    def __init__(self, emitter: Emitter) -> None:
        self.e = emitter
        self.f = emitter.f
        self.control = Control(emitter)
        self.bound_for = self.control.bound_for
        self.holds_votes = False
        """Whether the cube votes, which takes VOTE_BYTES of shared memory."""
        self._uses = collections.Counter(operand for op in emitter.kernel.walk() for operand in op.operands)
        self._common: set[Value] = set()
        """The values that all units have, idle or not, and that are the same in all."""
        self._meetings: Callable[[Op], list[Op]] = cache(
            lambda op: [inner for inner in _walk([op]) if inner.kind.among]
        )

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self.e.kernel)

    def kernel(self) -> None:
        """While no unit has left, an op whose meetings are all proved needs nothing special."""
        e, body = self.e, self.e.kernel.body.ops[:-1]
        all_here = e.invocations == e.kernel.units
        if not all_here:
            self.bound_for.value = select(e.unit < e.kernel.units, self.f.u32(0), self.control.code(LEAVING))
        meets = any(map(self._meetings, body))
        stretch: list[Op] = []
        for op in body:
            all_here = all_here and not (meets and self._loses_units(op))
            if self._meetings(op) and not (all_here and all(map(self._is_proved, self._meetings(op)))):
                self._stretch(stretch, None)
                stretch, before = [], self.bound_for.value
                self._together(op)
                if LEAVING not in self._jumps_out([op]):
                    self.bound_for.value = before
            else:
                stretch.append(op)
        self._stretch(stretch, None)

    def _loses_units(self, op: Op) -> bool:
        return any(
            (inner.kind is ops.RETURN and not self._uniformity.is_proved(inner))
            or (inner.kind is ops.POLL and self.e.reports.polls)
            for inner in _walk([op])
        )

    def _is_proved(self, op: Op) -> bool:
        return (
            self._uniformity.is_proved(op)
            if op.kind is ops.BARRIER
            else self._uniformity.is_proved_in_plane(op)
        )

    def _jumps_out(self, some: Sequence[Op]) -> list[Destination]:
        inside = dict.fromkeys(_walk(some))
        jumps = [(op.kind, op.attr) for op in inside if op.kind.is_terminator and op.kind is not ops.YIELD]
        polls = self.e.reports.polls and any(op.kind is ops.POLL for op in inside)
        return [jump for jump in jumps if jump[1] not in inside] + [LEAVING] * polls

    @property
    def _awake(self) -> Val:
        return self.bound_for.value.eq(0)

    def _send(self, condition: Val, destination: Destination) -> None:
        self.bound_for.value = select(
            self._awake & condition, self.control.code(destination), self.bound_for.value
        )

    def _wake(self, destination: Destination) -> None:
        self.bound_for.value = select(
            self.bound_for.value.eq(self.control.code(destination)), 0, self.bound_for.value
        )

    def _is_common(self, value: Value) -> bool:
        return isinstance(value, Constant) or value in self._common

    def _region(self, region: Region, owner: Op) -> None:
        for meets, some in groupby(region.ops, key=lambda op: bool(self._meetings(op))):
            if meets:
                for op in some:
                    self._together(op)
            else:
                self._stretch(list(some), owner)

    def _stretch(self, some: list[Op], owner: Op | None) -> None:
        """Ordinary code, with real jumps, for the units that are awake."""
        e, own = self.e, []
        for op in some:
            is_input = op.kind.is_pure and op.kind.is_constant
            if is_input or (op.kind.evaluate and all(map(self._is_common, op.operands))):
                e.perform(op)
                self._common.update(op.results)
            else:
                own.append(op)
        if not own:
            return
        inner_uses = collections.Counter(operand for op in _walk(own) for operand in op.operands)
        needed = [value for op in own for value in op.results if self._uses[value] > inner_uses[value]]
        kept = {value: Cell(e.zero(value.type)) for value in needed}
        jumps = self._jumps_out([op for op in own if not op.kind.is_terminator])
        with self.f.when(self._awake), self.control.frame(None) if jumps else nullcontext():
            self.control.run(own, owner)
            for value, cell in kept.items() if self.f.is_reachable else ():
                cell.value = e[value]
        e.values.update((value, cell.take()) for value, cell in kept.items())

    def _together(self, op: Op) -> None:
        if not op.regions:
            everyone, self.e.active = self.e.active, self._awake
            self.e.perform(op)
            self.e.active = everyone
            return
        with self.control.results_of(op):
            {ops.IF: self._branch, ops.BLOCK: self._block}.get(op.kind, self._loop)(op)

    def _block(self, op: Op) -> None:
        self._region(op.regions[0], op)
        self._wake((ops.BREAK, op))

    def _branch(self, op: Op) -> None:
        first, second = op.regions
        condition = self.e[op.operands[0]]
        if self._is_common(op.operands[0]):
            with self.f.selection(condition) as otherwise:
                self._region(first, op)
                otherwise()
                self._region(second, op)
            return
        self._send(~condition, (ops.IF, op))
        self._arm(first, op)
        self._send(condition.like(True), (ops.BREAK, op))
        self._wake((ops.IF, op))
        self._arm(second, op)
        self._wake((ops.BREAK, op))

    def _arm(self, arm: Region, branch: Op) -> None:
        kinds = {meeting.kind for op in arm.ops for meeting in self._meetings(op)}
        can_skip = kinds and ops.BARRIER not in kinds
        with self.f.when(self.e.planes.any_in_subgroup(self._awake)) if can_skip else nullcontext():
            self._region(arm, branch)

    def _loop(self, op: Op) -> None:
        """One vote is enough for a `for` that nothing leaves early and whose bounds all units have."""
        f, control = self.f, self.control
        has_barrier = any(meeting.kind is ops.BARRIER for meeting in self._meetings(op))
        vote = self._any_in_cube if has_barrier else self.e.planes.any_in_subgroup
        ends_early = set(self._jumps_out(op.regions[0].ops)) - {(ops.CONTINUE, op)}
        is_fixed = op.kind is ops.FOR and not ends_early and all(map(self._is_common, op.operands[:3]))
        if is_fixed:
            self._common.add(op.regions[0].args[0])
        with (
            f.when(vote(self._awake)) if is_fixed else nullcontext(),
            control.counting(op) as (counter, advance),
            f.loop(advance) as loop,
        ):
            if counter and not is_fixed:
                self._send(counter.is_over, (ops.BREAK, op))
            f.jump_if(counter.is_over if counter and is_fixed else ~vote(self._awake), loop.end)
            self._region(control.start_pass(op, counter), op)
            self._wake((ops.CONTINUE, op))
        self._wake((ops.BREAK, op))

    @cached_property
    def _ballot_box(self) -> int:
        self.holds_votes = True
        return self.f.module.variable(Storage.WORKGROUP, self.f.module.scalar(U32))

    def _any_in_cube(self, condition: Val) -> Val:
        f, box = self.f, self._ballot_box
        for writes, mark in ((self.e.unit.eq(0), 0), (condition, 1)):
            barrier(f)
            with f.when(writes):
                f.emit("Store", box, f.u32(mark))
        barrier(f)
        return f.op("Load", U32, box).ne(0)
