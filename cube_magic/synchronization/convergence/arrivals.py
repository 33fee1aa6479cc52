"""Tests at run time that the units of a group (a cube, a plane or four planes) come to an op together.

The *scope* of an unproved op is the smallest statement round it that the whole group enters and leaves. Each unit
numbers its *events*: arriving at such an op, and leaving such a scope. In a right kernel all units of a group have
the same events in the same order, until they return.

The first unit to get to an event writes into a shared word what the event is, and so decides for the group. A unit
that disagrees faults and returns. So those that arrive never wait for one that went by, whichever came first, and
leaving a scope waits for nobody.

Lanes may also get through a barrier before the others of their plane have moved at all. So a second word names
the last op that the group has passed, and the pass of each loop round it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import chain

from cube_magic.analysis.divergence import Divergence, Rejoin
from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.hopper import GROUP
from cube_magic.ir.nodes import FALSE, TRUE, Constant, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.rewrite import exits_from, holders
from cube_magic.ir.types import I32, U32
from cube_magic.synchronization.convergence.instrumentation import Code, Instrumentation

_MIXER = 0x9E37_79B1


class _Word(IntEnum):
    """A group's shared words. The low bits of the first two are the number of an op, or 0 for none."""

    EVENT = 0
    PASSED = 1
    ARRIVALS = 2
    """For four planes, which have no barrier of its own."""
    RETURNED = 3


def _u32(number: int) -> Value:
    return Constant(U32, number)


class ArrivalCheck:
    """For barriers. `faults` has the message for each op that is to be tested."""

    _WORDS = 2

    def __init__(self, patches: Instrumentation, faults: Mapping[Op, str], divergence: Divergence) -> None:
        self._patches = patches
        self._faults = faults
        self._divergence = divergence
        self._at: defaultdict[Span, list[Op]] = defaultdict(list)
        """The copies that unrolling has made of an op. Their numbers follow one another."""
        for op in faults:
            self._at[op.span].append(op)
        self._numbers = {op: number for number, op in enumerate(chain(*self._at.values()), 1)}
        self._step = 1 << len(faults).bit_length()
        """From one event to the next. The bits below it are for the number of an op."""
        self._event, self._passed = patches.variable(U32, "event"), patches.variable(U32, "passed")
        self._holders = holders(patches.kernel)
        self._pass_counters: dict[Op, Value] = {}

    def add(self, name: str) -> None:
        self._clear_words(name)
        by_scope: defaultdict[Rejoin, list[Op]] = defaultdict(list)
        for op in self._faults:
            scope = self._divergence.scope_of(op) if self._divergence.away[op] else None
            self._arrive(op, [self._pass_counter(loop) for loop in self._loops(op, scope)] if scope else [])
            if scope:
                by_scope[scope].append(op)
        for scope, inside in by_scope.items():
            for code in self._ways_out(scope):
                self._leave(code, inside)

    def _clear_words(self, name: str) -> None:
        patches, units = self._patches, self._divergence.positions.group
        self._words, self._first_word = patches.words_for_each(name, units, U32, self._WORDS)
        code = patches.top(patches.kernel.span)
        for word in list(_Word)[: self._WORDS]:
            self._atomic(code, ops.ATOMIC_STORE, word, _u32(0))
        code.barrier()

    def _atomic(
        self, code: Code, kind: OpDef, word: _Word, *values: Value, guard: Value = TRUE
    ) -> list[Value]:
        offset = code.value(ops.ADD, self._first_word, Constant(I32, int(word)))
        results = [] if kind is ops.ATOMIC_STORE else [U32]
        return code.emit(kind, (self._words, offset, guard, *values), results, U32.size).results

    def _propose(self, code: Code, word: _Word, last: Value, own: Value) -> Value:
        """Moves a word on from `last` to `own`, unless another unit was first. Gives what it then holds."""
        (seen,) = self._atomic(code, ops.ATOMIC_LOAD, word)
        may_be_first = code.value(ops.EQ, seen, last)  # Most units need only read, and that does not queue.
        (found,) = self._atomic(code, ops.ATOMIC_COMPARE_EXCHANGE, word, last, own, guard=may_be_first)
        found = code.value(ops.SELECT, may_be_first, found, seen)
        return code.value(ops.SELECT, code.value(ops.EQ, found, last), own, found)

    def _announce(self, code: Code, number: int) -> tuple[Value, Value]:
        """Gives the unit's next event, and the group's latest."""
        last = code.get(self._event)
        own = code.value(ops.ADD, code.value(ops.OR, last, _u32(self._step - 1)), _u32(1 + number))
        return code.set(self._event, own), self._propose(code, _Word.EVENT, last, own)

    def _arrive(self, op: Op, pass_counters: Sequence[Value]) -> None:
        code, message = self._patches.above(op), self._faults[op]
        own, latest = self._announce(code, self._numbers[op])
        code.leave_if(code.value(ops.NE, latest, own), message)
        code = self._wait(op)
        for counter in pass_counters:
            mixed = code.value(ops.XOR, own, code.get(counter))
            own = code.value(ops.ADD, own, code.value(ops.MUL, mixed, _u32(_MIXER * self._step)))
        passed = self._propose(code, _Word.PASSED, code.get(self._passed), own)
        code.check(code.value(ops.EQ, passed, code.set(self._passed, own)), message)

    def _wait(self, op: Op) -> Code:
        """Gives the place at which the whole group has arrived."""
        return self._patches.below(op)

    def _leave(self, code: Code, inside: Sequence[Op]) -> None:
        """The fault is put at the op that the unit has missed."""
        own, latest = self._announce(code, 0)
        awaited = code.value(ops.SUB, latest, own)
        awaited = code.value(ops.SELECT, code.value(ops.LT, awaited, _u32(self._step)), awaited, _u32(0))
        (passed,) = self._atomic(code, ops.ATOMIC_LOAD, _Word.PASSED)
        is_up_to_date = code.value(ops.EQ, passed, code.get(self._passed))
        missed = code.value(
            ops.SELECT, is_up_to_date, awaited, code.value(ops.AND, passed, _u32(self._step - 1))
        )
        with code.jumping_if(code.value(ops.NE, missed, _u32(0)), ops.RETURN):
            first, *others = dict.fromkeys(op.span for op in inside)
            for span in others:
                code.span, copies = span, self._at[span]
                which = code.value(ops.SUB, missed, _u32(self._numbers[copies[0]]))
                code.check(code.value(ops.GE, which, _u32(len(copies))), self._faults[copies[0]])
            code.span = first
            code.check(FALSE, self._faults[inside[0]])

    def _ways_out(self, scope: Rejoin) -> list[Code]:
        ways = [self._patches.below(scope)] if isinstance(scope, Op) else []
        return ways + [self._patches.above(jump) for jump in exits_from(scope) if jump.kind is not ops.RETURN]

    def _loops(self, op: Op, scope: Rejoin) -> list[Op]:
        """Those round an op, as far out as its scope."""
        loops = []
        while op is not scope and scope not in self._holders[op].regions:
            op = self._holders[op]
            loops += [op] * (op.kind in ops.LOOPS)
        return loops

    def _pass_counter(self, loop: Op) -> Value:
        if loop not in self._pass_counters:
            counter = self._pass_counters[loop] = self._patches.variable(U32, "passes")
            self._patches.above(loop).set(counter, _u32(0))
            code = self._patches.entering(loop.regions[0])
            code.set(counter, code.value(ops.ADD, code.get(counter), _u32(1)))
        return self._pass_counters[loop]


class GroupArrivalCheck(ArrivalCheck):
    """For the ops of four planes. Their units wait for one another by spinning, and none may have returned."""

    _WORDS = len(_Word)

    def add(self, name: str) -> None:
        self._due = self._patches.variable(U32, "arrivals")
        super().add(name)
        for code in self._patches.above_returns():
            self._atomic(code, ops.ATOMIC_STORE, _Word.RETURNED, _u32(1))

    def _wait(self, op: Op) -> Code:
        code = self._patches.above(op)
        due = code.set(self._due, code.value(ops.ADD, code.get(self._due), _u32(GROUP)))
        self._atomic(code, ops.ATOMIC_ADD, _Word.ARRIVALS, _u32(1))
        spin = code.emit(ops.LOOP, regions=[Region()])
        with code.inside(spin.regions[0]):
            code.emit(ops.POLL)
            # In this order, so that a unit which arrives and then returns is seen to have arrived.
            (returned,) = self._atomic(code, ops.ATOMIC_LOAD, _Word.RETURNED)
            (arrivals,) = self._atomic(code, ops.ATOMIC_LOAD, _Word.ARRIVALS)
            surplus = code.value(ops.SUB, arrivals, due)
            all_here = code.value(ops.GE, code.value(ops.CAST, surplus, type=I32), Constant(I32, 0))
            with code.jumping_if(all_here, ops.BREAK, spin):
                pass
            code.leave_if(code.value(ops.NE, returned, _u32(0)), self._faults[op])
            code.emit(ops.CONTINUE, attr=spin)
        return code
