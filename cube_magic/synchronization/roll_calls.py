"""Tests at run time that the units of a cube, a plane or a group come to an op together.

The *scope* of an unproved op is the smallest statement round it that the whole team enters and leaves. Each unit
numbers its *events*: arriving at such an op, and leaving such a scope. In a right kernel all units of a team have
the same events in the same order, until they return.

The first unit to get to an event writes into a shared word what the event is, and so decides for the team. A unit
that disagrees faults and returns. So those that arrive never wait for one that went by, whichever came first, and
leaving a scope waits for nobody.

Lanes may also get through a barrier before the others of their plane have moved at all. So a second word names
the last op that the team has passed, and the pass of each loop round it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum

from cube_magic.analysis.divergence import Divergence, Rejoin
from cube_magic.ir import ops
from cube_magic.ir.builder import flat_position
from cube_magic.ir.hopper import GROUP
from cube_magic.ir.nodes import FALSE, TRUE, Constant, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.rewrite import exits_from, holders
from cube_magic.ir.types import I32, U32
from cube_magic.synchronization.patches import Code, Patches

_MIXER = 0x9E37_79B1


class _Word(IntEnum):
    """A team's shared words. The low bits of the first two are the number of an op, or 0 for none."""

    EVENT = 0
    PASSED = 1
    ARRIVALS = 2
    """In a group, which has no barrier of its own."""
    RETURNED = 3


def _u32(number: int) -> Value:
    return Constant(U32, number)


class RollCall:
    """For barriers. `faults` has the message for each op that is to be tested."""

    _WORDS = 2

    def __init__(self, patches: Patches, faults: Mapping[Op, str], divergence: Divergence) -> None:
        self._patches = patches
        self._faults = faults
        self._divergence = divergence
        self._numbers = {op: number for number, op in enumerate(faults, 1)}
        self._span = 1 << len(faults).bit_length()
        """What the number of an event is multiplied by."""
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
        kernel, size = self._patches.kernel, self._divergence.positions.group
        self._words = self._patches.shared(name, U32, math.ceil(kernel.units / size) * self._WORDS)
        code = self._patches.top(kernel.span)
        team = code.value(
            ops.FLOOR_DIV, code.value(ops.CAST, flat_position(code, kernel), type=I32), Constant(I32, size)
        )
        self._first_word = code.value(ops.MUL, team, Constant(I32, self._WORDS))
        for word in list(_Word)[: self._WORDS]:
            self._atomic(code, ops.ATOMIC_STORE, word, _u32(0))
        code.barrier()

    def _atomic(self, code: Code, kind: OpDef, word: _Word, *values: Value) -> Value:
        address = self._words, code.value(ops.ADD, self._first_word, Constant(I32, int(word))), TRUE
        if kind is ops.ATOMIC_STORE:
            code.emit(kind, (*address, *values), attr=U32.size)
            return values[0]
        return code.value(kind, *address, *values, type=U32, attr=U32.size)

    def _announce(self, code: Code, number: int) -> tuple[Value, Value, Value]:
        """Gives the unit's last event, this one, and the team's latest before that."""
        last = code.get(self._event)
        own = code.value(ops.ADD, code.value(ops.OR, last, _u32(self._span - 1)), _u32(1 + number))
        code.set(self._event, own)
        return last, own, self._atomic(code, ops.ATOMIC_COMPARE_EXCHANGE, _Word.EVENT, last, own)

    def _arrive(self, op: Op, pass_counters: Sequence[Value]) -> None:
        code, message = self._patches.above(op), self._faults[op]
        last, own, latest = self._announce(code, self._numbers[op])
        code.leave_if(_is_neither(code, latest, last, own), message)
        code = self._wait(op)
        for counter in pass_counters:
            mixed = code.value(
                ops.MUL, code.value(ops.XOR, own, code.get(counter)), _u32(_MIXER * self._span)
            )
            own = code.value(ops.ADD, own, mixed)
        latest = self._atomic(code, ops.ATOMIC_EXCHANGE, _Word.PASSED, own)
        code.check(code.value(ops.NOT, _is_neither(code, latest, code.get(self._passed), own)), message)
        code.set(self._passed, own)

    def _wait(self, op: Op) -> Code:
        """Gives the place at which the whole team has arrived."""
        return self._patches.below(op)

    def _leave(self, code: Code, inside: Sequence[Op]) -> None:
        """The fault is put at the op that the unit has missed."""
        _, own, latest = self._announce(code, 0)
        awaited = code.value(ops.SUB, latest, own)
        awaited = code.value(ops.SELECT, code.value(ops.LT, awaited, _u32(self._span)), awaited, _u32(0))
        passed = self._atomic(code, ops.ATOMIC_LOAD, _Word.PASSED)
        is_up_to_date = code.value(ops.EQ, passed, code.get(self._passed))
        missed = code.value(
            ops.SELECT, is_up_to_date, awaited, code.value(ops.AND, passed, _u32(self._span - 1))
        )
        with code.jumping_if(code.value(ops.NE, missed, _u32(0)), ops.RETURN):
            for op in reversed(inside):
                code.span = op.span
                holds = FALSE if op is inside[0] else code.value(ops.NE, missed, _u32(self._numbers[op]))
                code.check(holds, self._faults[op])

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


class GroupRollCall(RollCall):
    """For the ops of groups. Their units wait for one another by spinning, and none may have returned."""

    _WORDS = len(_Word)

    def add(self, name: str) -> None:
        self._due = self._patches.variable(U32, "arrivals")
        super().add(name)
        for op in list(self._patches.kernel.walk())[:-1]:
            if op.kind is ops.RETURN:
                self._atomic(self._patches.above(op), ops.ATOMIC_STORE, _Word.RETURNED, _u32(1))

    def _wait(self, op: Op) -> Code:
        code = self._patches.above(op)
        due = code.set(self._due, code.value(ops.ADD, code.get(self._due), _u32(GROUP)))
        self._atomic(code, ops.ATOMIC_ADD, _Word.ARRIVALS, _u32(1))
        spin = code.emit(ops.LOOP, regions=[Region()])
        with code.inside(spin.regions[0]):
            code.emit(ops.POLL)
            # In this order, so that a unit which arrives and then returns is seen to have arrived.
            returned = self._atomic(code, ops.ATOMIC_LOAD, _Word.RETURNED)
            surplus = code.value(ops.SUB, self._atomic(code, ops.ATOMIC_LOAD, _Word.ARRIVALS), due)
            all_here = code.value(ops.GE, code.value(ops.CAST, surplus, type=I32), Constant(I32, 0))
            with code.jumping_if(all_here, ops.BREAK, spin):
                pass
            code.leave_if(code.value(ops.NE, returned, _u32(0)), self._faults[op])
            code.emit(ops.CONTINUE, attr=spin)
        return code


def _is_neither(code: Code, value: Value, one: Value, other: Value) -> Value:
    return code.value(ops.AND, code.value(ops.NE, value, one), code.value(ops.NE, value, other))
