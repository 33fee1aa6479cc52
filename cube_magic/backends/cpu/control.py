"""Branches and loops for a plane whose lanes may disagree.

Where they cannot, these are ordinary branches. Elsewhere each way is run in turn under a mask, and skipped if
no lane takes it: a jump leaves its lanes and their values at the gate of its join, and the plane goes on with
others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from cube_magic.backends.cpu.elementwise import apply
from cube_magic.backends.cpu.emitter import Emitter
from cube_magic.backends.cpu.launch import Word
from cube_magic.backends.cpu.llvm import INT32, Block, Reg, Variable, zero
from cube_magic.backends.cpu.plane import Lanes, held_as, part_types
from cube_magic.backends.cpu.preemption import is_short
from cube_magic.backends.cpu.shape_analysis import Join
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Region, Value
from cube_magic.ir.types import BOOL
from cube_magic.lowering.jumps import jumps_out_of

_PATIENCE = 32
"""Passes of a loop that may spin, after which the lanes that wait for it go ahead."""
_STRIDES_AT_ONCE = 4
"""Passes that a plane makes in a striding loop before the next has its turn."""


class Cell:
    """Variables that hold one value of the IR, in its shape."""

    def __init__(self, e: Emitter, value: Value) -> None:
        self._e = e
        self._type, self._shape = held_as(value.type), e.analysis.shape(value)
        self.variables = [e.f.variable(type) for type in part_types(self._type, self._shape)]

    def get(self) -> Lanes:
        return Lanes(self._type, self._shape, tuple(map(self._e.f.get, self.variables)))

    def set(self, value: Lanes, only: Reg | None = None) -> None:
        e = self._e
        for variable, part in zip(self.variables, e.parts(value, self._shape)):
            e.f.set(variable, e.blend(only, part, e.f.get(variable)) if only else part)

    def clear(self) -> None:
        """So that what it last held is not kept alive."""
        for variable in self.variables:
            self._e.f.set(variable, zero(variable.holds))


class Gate:
    """The code for a join."""

    def __init__(self, e: Emitter, join: Join, cells: Sequence[Cell] | None = None) -> None:
        self._e = e
        self.join = join
        self.block = e.f.new_block()
        self.cells = cells or [Cell(e, value) for value in join.values]
        self._mask = e.mask
        self._arrived = e.f.variable(INT32, 0) if join.leaky else None
        if join.divergent and not cells:
            for cell in self.cells:
                cell.clear()

    def deliver(self, lanes: Reg, values: Sequence[Lanes], *, first: bool = False) -> None:
        f = self._e.f
        if self.join.merges and not first and any(value.type is not BOOL for value in values):
            whole = partial(self._set, values, None)
            self._e.if_full(lanes, whole, partial(self._set, values, lanes))
        else:
            self._set(values, lanes if self.join.merges and not first else None)
        if self._arrived:
            f.set(self._arrived, f.op("or", f.get(self._arrived), lanes))

    def _set(self, values: Sequence[Lanes], only: Reg | None) -> None:
        for cell, value in zip(self.cells, values):
            cell.set(value, only)

    def jump(self, values: Sequence[Lanes], *, first: bool = False) -> None:
        self.deliver(self._e.mask, values, first=first)
        self._e.f.jump(self._e.idle if self.join.divergent else self.block)

    @property
    def variables(self) -> list[Variable]:
        """All that jumps leave here."""
        held = [variable for cell in self.cells for variable in cell.variables]
        return [*held, self._arrived] if self._arrived else held

    def open(self) -> None:
        """Goes on with the lanes that arrived."""
        e = self._e
        e.mask = e.f.get(self._arrived) if self._arrived else self._mask
        if self._arrived and self.join.divergent:
            e.f.leave_if(e.none(e.mask), e.idle)

    def values(self) -> list[Lanes]:
        return [cell.get() for cell in self.cells]


class Reunion:
    """The end of a section. Each strand leaves there its lanes of those that entered, and the last takes all."""

    def __init__(self, e: Emitter) -> None:
        self._e = e
        self._entered = e.mask
        self._waiting = e.schedule.common_to_the_plane(INT32)
        e.f.store(zero(INT32), self._waiting)

    def meet(self, variables: Sequence[Variable]) -> None:
        """The frames of those strands differ only in `variables`, which are varying."""
        e, f, schedule = self._e, self._e.f, self._e.schedule
        lanes = schedule.lanes
        own = f.op("and", lanes, self._entered)
        with f.when(f.op("and", e.any(own), f.compare("ne", own, self._entered)), likely=False):
            waiting = f.load(INT32, self._waiting)
            for variable in variables:
                left = schedule.common_to_the_plane(variable.holds)
                merged = e.blend(waiting, f.load(variable.holds, left), f.get(variable))
                f.store(merged, left)
                f.set(variable, merged)
            here = f.op("or", waiting, own)
            f.store(here, self._waiting)
            is_last = f.compare("eq", here, self._entered)
            schedule.set_lanes(f.select(is_last, f.op("or", lanes, here), f.op("xor", lanes, own)))


class Control:
    def __init__(self, e: Emitter) -> None:
        self._e = e
        self._gates: dict[Join, Gate] = {}

    def region(self, region: Region, owner: Op | None = None, *, first: bool = False) -> None:
        """`first` says that no lane has reached the owner's end before this region's `yield`."""
        e = self._e
        *body, jump = region.ops
        for op in body:
            if op.regions:
                e.define(op.results, NESTED[op.kind](self, op))
            else:
                e.emit(op)
        if join := e.analysis.target(jump, owner):
            self._gates[join].jump(e.all(jump.operands), first=first and jump.kind is ops.YIELD)
        else:
            e.f.jump(e.idle)

    @contextmanager
    def _gate(self, op: Op, join: Join, cells: Sequence[Cell] | None = None) -> Iterator[Gate]:
        gate = self._gates[join] = Gate(self._e, join, cells)
        reunion = Reunion(self._e) if join.ends_section else None
        with self._idling(gate.block if join.divergent else self._e.idle):
            yield gate
        self._e.f.start(gate.block)
        if reunion:
            reunion.meet([variable for each in self._gates_out_of(op) for variable in each.variables])
        gate.open()
        self._drop_split_lanes(op)

    def _gates_out_of(self, block: Op) -> list[Gate]:
        analysis = self._e.analysis
        joins = dict.fromkeys(
            [analysis.ends[block], *(analysis.target(j, None) for j in jumps_out_of(block))]
        )
        return [self._gates[join] for join in joins if join]

    def _drop_split_lanes(self, op: Op) -> None:
        """A mask from before a split also holds lanes of another strand."""
        e = self._e
        if op in e.schedule.waits.around_splits:
            e.mask = e.f.op("and", e.mask, e.schedule.lanes)
            e.f.leave_if(e.none(e.mask), e.idle)

    @contextmanager
    def _idling(self, block: Block) -> Iterator[None]:
        outer, self._e.idle = self._e.idle, block
        yield
        self._e.idle = outer

    def block(self, op: Op) -> list[Lanes]:
        with self._gate(op, self._e.analysis.ends[op]) as end:
            self.region(op.regions[0], op)
        return end.values()

    def branch(self, op: Op) -> list[Lanes]:
        with self._gate(op, self._e.analysis.ends[op]) as end:
            if end.join.divergent:
                self._both_arms(op, end)
            else:
                self._one_arm(op)
        return end.values()

    def _one_arm(self, op: Op) -> None:
        e, mask = self._e, self._e.mask
        condition, arms = e[op.operands[0]], [e.f.new_block() for _ in op.regions]
        assert condition.shape.is_uniform
        e.f.branch(condition.parts[0], arms[0], arms[1])
        for arm, region in zip(arms, op.regions):
            e.f.start(arm)
            e.mask = mask
            self.region(region, op)

    def _both_arms(self, op: Op, end: Gate) -> None:
        e, condition = self._e, self._e[op.operands[0]]
        arms = sorted(
            zip(op.regions, (e.where(condition), e.unless(condition))), key=lambda arm: _turn(arm[0])
        )
        for number, (region, lanes) in enumerate(arms):
            if _only_yields(region):
                end.deliver(lanes, e.all(region.terminator.operands), first=number == 0)
                continue
            after = e.f.new_block()
            e.f.leave_if(e.none(lanes), after)
            e.mask = lanes
            with self._idling(after):
                self._drop_split_lanes(op)
                self.region(region, op, first=number == 0)
            e.f.start(after)
        e.f.jump(end.block)

    def loop(self, op: Op) -> list[Lanes]:
        e, f = self._e, self._e.f
        each_pass = e.analysis.passes[op]
        carried = [Cell(e, value) for value in op.carried]
        for cell, value in zip(carried, op.initial):
            cell.set(e[value])
        e.loop_depth += 1
        with self._gate(op, e.analysis.ends[op]) as end:
            counter = Counter(e, op, end) if op.kind is ops.FOR else None
            thins = each_pass.leaky or end.join.divergent or op in e.schedule.waits.around_splits
            running = f.variable(INT32, e.mask) if thins else None
            passes = f.variable(INT32, 0)
            head = f.enter()
            e.mask = f.get(running) if running else e.mask
            e.define(
                op.regions[0].args, [cell.get() for cell in ([counter.cell] if counter else []) + carried]
            )
            with self._gate(op, each_pass, carried) as next_pass:
                self.region(op.regions[0], op)
            if counter:
                counter.advance(next_pass)
            self._pace(op, passes)
            if running:
                f.set(running, e.mask)
            f.jump(head)
        e.loop_depth -= 1
        return end.values()

    def _pace(self, loop: Op, passes: Variable) -> None:
        """Between two passes. A `while` loop looks for an interrupt at its own `poll`."""
        e, f, schedule = self._e, self._e.f, self._e.schedule
        if loop in schedule.waits.spinning:
            made = f.intrinsic("umin", f.op("add", f.get(passes), 1), _PATIENCE)
            f.set(passes, made)
            with f.when(for_long := f.compare("eq", made, _PATIENCE)):
                schedule.set(Word.SPINNING)
            schedule.let_others_run(f.select(for_long, e.mask, schedule.lanes))
            self._drop_split_lanes(loop)
        elif loop in schedule.waits.striding:
            made = f.op("add", f.get(passes), 1)
            f.set(passes, made)
            with f.when(f.compare("eq", made, _STRIDES_AT_ONCE)):
                schedule.let_others_run()
                f.set(passes, 0)
        if loop.regions[0].ops[0].kind is not ops.POLL and not is_short(loop):
            schedule.leave_loop_if(Word.INTERRUPTED, schedule.exit, e.exits[loop])


class Counter:
    """Counts a `for` loop. Another pass follows if the counter is short of `stop - step`, which saturates."""

    def __init__(self, e: Emitter, loop: Op, end: Gate) -> None:
        self._e, self._end = e, end
        self._value = loop.regions[0].args[0]
        start, stop, self._step = e.all(loop.operands[:3])
        self.cell = Cell(e, self._value)
        self.cell.set(start)
        self._last = self._by_direction(self._backed_off(stop, ops.MAX), self._backed_off(stop, ops.MIN))
        self._leave_unless(self._is_short_of(start, stop), e.all(loop.initial), first=True)

    def _backed_off(self, stop: Lanes, limited: ops.OpDef) -> Lanes:
        e, type = self._e, stop.type
        edge = apply(e, ops.ADD, self._step, type.min if limited is ops.MAX else type.max)
        return apply(e, ops.SUB, apply(e, limited, stop, edge), self._step)

    def _by_direction(self, rising: Lanes, falling: Lanes) -> Lanes:
        if self._step.shape.number is not None:
            return rising if self._step.shape.number > 0 else falling
        return apply(self._e, ops.SELECT, apply(self._e, ops.GT, self._step, 0), rising, falling)

    def _is_short_of(self, count: Lanes, limit: Lanes) -> Lanes:
        e = self._e
        falling = apply(e, ops.AND, apply(e, ops.GT, count, limit), apply(e, ops.LT, self._step, 0))
        return self._by_direction(apply(e, ops.LT, count, limit), falling)

    def _leave_unless(self, stays: Lanes, values: Sequence[Lanes], *, first: bool = False) -> None:
        e, f, end = self._e, self._e.f, self._end
        assert stays.shape.is_uniform or end.join.divergent
        leave, stay = f.new_block(), f.new_block()
        if stays.shape.is_uniform:
            f.branch(stays.parts[0], stay, leave)
            f.start(leave)
            end.jump(values, first=first)
        else:
            leaving, e.mask = e.unless(stays), e.where(stays)
            f.branch(e.none(leaving), stay, leave)
            f.start(leave)
            end.deliver(leaving, values, first=first)
            f.branch(e.any(e.mask), stay, end.block)
        f.start(stay)

    def advance(self, next_pass: Gate) -> None:
        count = self._e[self._value]
        self._leave_unless(self._is_short_of(count, self._last), next_pass.values())
        self.cell.set(apply(self._e, ops.ADD, count, self._step))


def _only_yields(region: Region) -> bool:
    return len(region.ops) == 1 and region.terminator.kind is ops.YIELD


def _turn(region: Region) -> int:
    """An arm that waits at a barrier goes last, so that lanes that return instead have done so by then."""
    return 0 if _only_yields(region) else 2 if any(op.kind is ops.BARRIER for op in region.walk()) else 1


NESTED = {ops.IF: Control.branch, ops.BLOCK: Control.block, ops.LOOP: Control.loop, ops.FOR: Control.loop}
