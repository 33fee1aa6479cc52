"""The model of shared memory that the allocator, the lints and the added barriers all work from.

It keeps three kinds of op, on the paths of the whole cube:

- An *access* reads or writes some buffers. An asynchronous one goes on doing so until its wait.
- A declaration or a `free()` *ends* a buffer's lifetime: no contents outlast it.
- A *proved barrier* is one that every unit reaches. It finishes every access before it, so two accesses can run at
  the same time only if a path with no such barrier joins them.

Each table maps ops to sets of buffers. A set is an `int` with one bit for each, in the order of their declarations.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from itertools import compress
from operator import or_

from cube_magic.analysis.async_ops import in_flight
from cube_magic.analysis.flow import EVERYTHING, Flow
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.bitsets import members
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Access, KernelIR, Op, Value


def shared_accesses(op: Op) -> list[Access]:
    return [access for access in op.accesses if access.is_shared] if op.kind.touched else []


class Timeline:
    def __init__(self, kernel: KernelIR) -> None:
        self.uniformity = Uniformity(kernel)
        self.buffers: list[Buffer] = list({op.attr: None for op in kernel.walk() if op.kind is ops.SHARED})
        self.bit = {buffer: 1 << number for number, buffer in enumerate(self.buffers)}
        self.accesses: dict[Op, int] = {}
        self.reads: dict[Op, int] = {}
        self.writes: dict[Op, int] = {}
        self.ends: dict[Op, int] = {}
        self.barriers: list[Op] = []
        """Those that are proved."""
        self.unproved_barriers: list[Op] = []
        for op in self.uniformity.flow.walk():
            self._note(op)
        self.kept_until_freed = reduce(or_, (bits for op, bits in self.writes.items() if op.kind.hopper), 0)
        """Barrier objects, and the targets of bulk copies. Only the run can tell when they are last written."""
        self.running = in_flight(self.uniformity.flow, self.accesses)
        """At each op, the buffers that an asynchronous access may still be touching."""
        self.in_flight = {op: self.running[op] for op in (*self.barriers, *self.ends) if op in self.running}
        """The same, at the barriers and the ends alone."""
        self.touches = self.accesses | self.in_flight
        """The accesses, with a running one repeated at each barrier or end that would otherwise finish it."""
        self.flow = self.uniformity.flow.only(
            {*self.accesses, *self.ends, *self.barriers, *self.unproved_barriers}
        )

    def _note(self, op: Op) -> None:
        for access in shared_accesses(op):
            for table in compress(
                (self.accesses, self.reads, self.writes), (True, access.reads, access.writes)
            ):
                table[op] = table.get(op, 0) | self.candidates(access.reference)
        if op.kind is ops.SHARED:
            self.ends[op] = self.bit[op.attr]
        elif op.kind is ops.BARRIER:
            (self.barriers if self.uniformity.is_proved(op) else self.unproved_barriers).append(op)
        elif op.kind is ops.FREE and self.uniformity.is_proved(op):
            freed = self.candidates(op.operand("buffer"))
            if freed.bit_count() == 1:
                self.ends[op] = freed

    def candidates(self, reference: Value) -> int:
        return sum(self.bit.get(b, 0) for b in self.uniformity.referents[reference] if isinstance(b, Buffer))

    def named(self, buffers: int) -> tuple[Buffer, ...]:
        return tuple(self.buffers[number] for number in members(buffers))

    def at_barriers(self, added: Iterable[Op] = ()) -> dict[Op, int]:
        """The proved barriers and the `added` ones, as a `kill` that stops every set in `Flow.spread`."""
        return dict.fromkeys([*self.barriers, *added], EVERYTHING)

    def alive(self, flow: Flow) -> dict[Op, int]:
        """At each op: what it accesses, and what was accessed before and may be read later."""
        begun = flow.spread(self.touches, self.ends)
        needed = flow.spread(self.reads, self.ends, backward=True)
        return {
            op: begun[op] & (needed[op] | self.kept_until_freed) & ~self.ends.get(op, 0)
            | self.touches.get(op, 0)
            for op in flow.walk()
        }
