"""Branches, loops and jumps as SPIR-V's structured selections and loops.

SPIR-V can leave or repeat only the innermost loop. A jump that goes further notes its destination in the cell
`bound_for` and leaves that loop, and is taken up again after it. A `block` is a loop that runs once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from cube_magic.backends.spirv.emitter import Emitter
from cube_magic.backends.spirv.function import Cell, Join, Loop
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Region, Value
from cube_magic.ir.ops import OpDef

Destination = tuple[OpDef, Op | None]
LEAVING: Destination = (ops.RETURN, None)
HANDLED = frozenset({ops.IF, ops.BLOCK, ops.POLL}).union(
    ops.LOOPS, ops.kinds(lambda kind: kind.is_terminator)
)


@dataclass
class _Frame:
    owner: Op | None
    loop: Loop
    passing: dict[Destination, None] = field(default_factory=dict)
    """The jumps that leave it on their way further out."""

    def join_for(self, kind: OpDef) -> Join:
        return self.loop.again if kind is ops.CONTINUE else self.loop.end


class Counter:
    """Counts as `range` does. Unless the step is proved harmless, it counts the passes down beside that."""

    def __init__(self, e: Emitter, loop: Op) -> None:
        start, self._stop, self._step = (e[bound] for bound in loop.operands[:3])
        self._cell = Cell(start)
        self._down = (self._step.known or 0) < 0
        step, stop = self._step.known, self._stop.known
        ends_in_range = step and stop is not None and start.type.min <= stop + step <= start.type.max
        self._left = (
            None if loop.attr is True or step in (1, -1) or ends_in_range else Cell(self._passes(start))
        )

    def _passes(self, start: Val) -> Val:
        up = self._step > 0
        low, high = select(up, start, self._stop), select(up, self._stop, start)
        stride = abs(self._step).bits
        return select(
            (low < high) & stride.ne(0), ((high - low).bits - 1) // select(stride.eq(0), 1, stride) + 1, 0
        )

    @property
    def value(self) -> Val:
        return self._cell.value

    @property
    def is_over(self) -> Val:
        if self._left:
            return self._left.value.eq(0)
        return self.value <= self._stop if self._down else self.value >= self._stop

    def advance(self) -> None:
        self._cell.value += self._step
        if self._left:
            self._left.value -= 1

    def drop(self) -> None:
        for cell in filter(None, (self._cell, self._left)):
            cell.take()


class Control:
    def __init__(self, emitter: Emitter) -> None:
        self.e = emitter
        self.f = emitter.f
        self.bound_for = Cell(self.f.u32(0))
        """The code of the jump that this unit is in the middle of, or 0."""
        self._codes: dict[Destination, int] = {}
        self._cells: dict[Op, list[Cell]] = {}
        self._frames: list[_Frame] = []

    def code(self, destination: Destination) -> int:
        return self._codes.setdefault(destination, len(self._codes) + 1)

    def run(self, some: Sequence[Op], owner: Op | None = None) -> None:
        """`owner` is the op whose region they are in."""
        for op in some:
            if not self.f.is_reachable:
                return
            if op.kind is ops.YIELD:
                self.assign(owner, op.operands)
            elif op.kind.is_terminator:
                self.assign(op.attr, op.operands)
                self._jump((op.kind, op.attr))
            elif op.kind is ops.POLL:
                self._poll()
            elif op.regions:
                with self.results_of(op):
                    {ops.IF: self._branch, ops.BLOCK: self._block}.get(op.kind, self._loop)(op)
            else:
                self.e.perform(op)

    @contextmanager
    def results_of(self, op: Op) -> Iterator[None]:
        """Gives its results cells, which are also those of a loop's carried values."""
        e = self.e
        initial = [e[x] for x in op.initial] if op.kind in ops.LOOPS else [e.zero(x.type) for x in op.results]
        self._cells[op] = [Cell(value) for value in initial]
        yield
        e.values.update(zip(op.results, (cell.take() for cell in self._cells.pop(op))))

    def assign(self, target: Op | None, values: Sequence[Value]) -> None:
        for cell, value in zip(self._cells[target] if target else (), values):
            cell.value = self.e[value]

    def start_pass(self, loop: Op, counter: Counter | None) -> Region:
        (body,) = loop.regions
        carried = [cell.value for cell in self._cells[loop]]
        self.e.values.update(zip(body.args, [counter.value, *carried] if counter else carried))
        return body

    @contextmanager
    def counting(self, loop: Op) -> Iterator[tuple[Counter | None, Callable[[], None]]]:
        """A `for` loop's counter, and what to do between passes."""
        counter = Counter(self.e, loop) if loop.kind is ops.FOR else None
        yield counter, counter.advance if counter else lambda: None
        if counter:
            counter.drop()

    @contextmanager
    def frame(self, owner: Op | None, advance: Callable[[], None] | None = None) -> Iterator[Loop]:
        """With no owner, it stops every jump that comes from inside, and leaves `bound_for` set."""
        with self.f.loop(advance, once=False) if advance else self.f.loop(once=True) as loop:
            self._frames.append(_Frame(owner, loop))
            yield loop
            passing = self._frames.pop().passing
        if owner and passing and self.f.is_reachable:
            self._take_up(list(passing))

    def _branch(self, op: Op) -> None:
        with self.f.selection(self.e[op.operands[0]]) as otherwise:
            self.run(op.regions[0].ops, op)
            otherwise()
            self.run(op.regions[1].ops, op)

    def _block(self, op: Op) -> None:
        (body,) = op.regions
        if any(inner.attr is op for inner in body.walk()):
            with self.frame(op):
                self.run(body.ops, op)
        else:
            self.run(body.ops, op)

    def _loop(self, op: Op) -> None:
        with self.counting(op) as (counter, advance), self.frame(op, advance) as loop:
            if counter:
                self.f.jump_if(counter.is_over, loop.end)
            self.run(self.start_pass(op, counter).ops, op)

    def _poll(self) -> None:
        if self.e.reports.polls:
            with self.f.selection(self.e.reports.must_leave()):
                self._jump(LEAVING)

    def _jump(self, destination: Destination) -> None:
        kind, target = destination
        frame = self._frames[-1] if self._frames else None
        if frame and target and frame.owner is target:
            self.f.jump(frame.join_for(kind))
            return
        self.bound_for.value = self.code(destination)
        if frame:
            frame.passing[destination] = None
            self.f.jump(frame.loop.end)

    def _take_up(self, destinations: list[Destination]) -> None:
        frame = self._frames[-1]
        for kind, target in destinations:
            if target and target is frame.owner:
                with self.f.selection(self.bound_for.value.eq(self.code((kind, target)))):
                    self.bound_for.value = 0
                    self.f.jump(frame.join_for(kind))
        if further := [each for each in destinations if not each[1] or each[1] is not frame.owner]:
            frame.passing |= dict.fromkeys(further)
            self.f.jump_if(self.bound_for.value.ne(0), frame.loop.end)
        self.bound_for.value = 0
