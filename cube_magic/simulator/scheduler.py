"""Decides which units run next, and which may pass a barrier.

A strand is a set of units at one place: the same step, reached by the same arms and in the same pass of each
loop. Places are ordered as one unit would visit them. The earliest strand runs first, and strands that meet
merge, which alone gives lockstep execution that reconverges after every branch. Three things break that order:
a strand waits at an op that needs other units; it blocks on a barrier object until some phase ends; and a loop
that may be spinning rests until everything else has had a turn. While units only get in each other's way, they
also rest at random before atomics; see spin_loops.py.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from cube_magic.ir import ops
from cube_magic.simulator.batch import EVERYONE, NOBODY, Batch, Lanes, Mask
from cube_magic.simulator.program import Program

Place = tuple[int, ...]
"""For each enclosing construct its first step, then the arm or the pass; and last the step."""


class Meeting(IntEnum):
    """What a strand can wait for. Narrower meetings are settled first."""

    PLANE_OP = 0
    """Those of its plane that may yet come here."""
    PLANE = 1
    CUBE = 2


@dataclass(slots=True)
class Strand:
    mask: Mask
    step: int = 0
    path: tuple[int, ...] = ()
    passed: tuple[Lanes, ...] = ()
    """The operands of the jump that brought it here."""
    plane: int = 0
    """In a shuffled run, the plane that it is of: strands of different ones never merge. Else 0."""
    admitted: bool = False
    """Its meeting at this step is over."""

    @property
    def place(self) -> Place:
        return (*self.path, self.step)

    def fork(self, mask: Mask, step: int, path: tuple[int, ...], passed: tuple[Lanes, ...] = ()) -> Strand:
        return Strand(mask, step, path, passed, self.plane)


Pool = dict[tuple[int, Place], Strand]
Release = Callable[[Strand, Meeting, Mask], None]
"""Is told of units that pass a barrier, and of those that should have been there with them."""


def _merge(pool: Pool, strand: Strand) -> None:
    there = pool.setdefault((strand.plane, strand.place), strand)
    if there is not strand:
        there.passed = tuple(np.where(strand.mask, new, old) for new, old in zip(strand.passed, there.passed))
        there.mask = there.mask | strand.mask
        there.admitted &= strand.admitted


class Scheduler:
    def __init__(
        self, program: Program, batch: Batch, on_release: Release, shuffle: random.Random | None
    ) -> None:
        self._program = program
        self._batch = batch
        self._on_release = on_release
        self._shuffle = shuffle
        self._ready: Pool = {}
        self._resting: Pool = {}
        self._blocked: Pool = {}
        self._is_woken = False
        self._waiting: dict[Meeting, Pool] = {meeting: {} for meeting in Meeting}
        self._left_ahead: dict[Place, Mask] = {}
        self.live = EVERYONE
        self.out_of_order = False
        """Some units may be ahead of the running ones, and still need the values that they computed."""
        self.dice: np.random.Generator | None = None
        """If set, `delay` holds back a random half of the units."""
        plane = batch.unit // batch.plane_dim
        planes = [plane == number for number in range(plane.max() + 1)] if shuffle else [EVERYONE]
        self._turn = list(range(len(planes)))
        for number, mask in enumerate(planes):
            self.add(Strand(mask, plane=number))
        self._reshuffle()

    def add(self, strand: Strand) -> None:
        _merge(self._ready, strand)

    def rest(self, strand: Strand) -> None:
        _merge(self._resting, strand)

    def block(self, strand: Strand, held: Mask) -> bool:
        """Keeps the units of `held`, to try their step again after a `wake`. True if no unit is left to go on."""
        return self._hold(self._blocked, strand, held)

    def delay(self, strand: Strand) -> bool:
        """May let some units rest before their step. True if no unit is left to go on."""
        if self.dice is None:
            return False
        return self._hold(self._resting, strand, strand.mask & (self.dice.random(self._batch.shape) < 0.5))

    def _hold(self, pool: Pool, strand: Strand, held: Mask) -> bool:
        if not held.any():
            return False
        _merge(pool, replace(strand, mask=held))
        strand.mask = strand.mask & ~held
        self.out_of_order = True
        return not strand.mask.any()

    def wake(self) -> None:
        self._is_woken = True

    def resting(self) -> Collection[Strand]:
        return self._resting.values()

    def stuck(self) -> list[Strand]:
        """Those that wait, the blocked ones first. If nothing else is left, they are in a deadlock."""
        return [s for pool in (self._blocked, *self._waiting.values()) for s in pool.values()]

    def leave(self, strand: Strand) -> None:
        self.live = self.live & ~strand.mask
        if self.out_of_order and any(self.precedes(s.place, strand.place) for s in self._strands()):
            self._left_ahead[strand.place] = self._left_ahead.get(strand.place, NOBODY) | strand.mask

    def next(self, on_lull: Callable[[], None]) -> Strand | None:
        """`on_lull` is called when loops rest and nothing else can run."""
        if not self._ready:
            if self._resting:
                on_lull()
            self._settle()
        if not self._ready:
            return None
        strand = self._ready.pop(min(self._ready, key=lambda key: (self._turn[key[0]], key[1])))
        if self._resting or self._blocked or any(self._waiting.values()) or len(self._turn) > 1:
            self.out_of_order = True
        elif not self._ready:
            self.out_of_order = False
        return strand

    def meet(self, strand: Strand, meeting: Meeting) -> bool:
        """Whether the strand may run its step now. If not it is kept, and comes back to that step."""
        if strand.admitted:
            strand.admitted = False
            return True
        if meeting is Meeting.PLANE_OP and not self.out_of_order:
            return True
        if (self._widen(strand.mask, meeting) & self.live & ~strand.mask).any():
            _merge(self._waiting[meeting], strand)
            return False
        self._announce(strand, meeting, strand.mask)
        return True

    def _strands(self) -> Iterable[Strand]:
        return [*self._ready.values(), *self._resting.values(), *self.stuck()]

    def _widen(self, mask: Mask, meeting: Meeting) -> Mask:
        return self._batch.whole_cubes(mask) if meeting is Meeting.CUBE else self._batch.whole_planes(mask)

    def precedes(self, early: Place, late: Place) -> bool:
        """Whether a unit at one place may later be at the other."""
        for depth, (a, b) in enumerate(zip(early, late)):
            if a != b:
                other_arm = depth % 2 == 1 and self._program.steps[early[depth - 1]].kind is ops.IF
                return a < b and not other_arm
        return len(early) < len(late)

    def _settle(self) -> None:
        """With nothing left to run, ends each meeting that can end, and wakes the loops that rest."""
        for meeting, pool in self._waiting.items():
            free = [replace(s, mask=s.mask & ~self._held_back(s, meeting)) for s in pool.values()]
            free = [strand for strand in free if strand.mask.any()]
            together: dict[Place, Mask] = {}
            for strand in free:
                together[strand.place] = together.get(strand.place, NOBODY) | strand.mask
            for strand in free:
                if strand.place in together:
                    self._announce(strand, meeting, together.pop(strand.place))
                self._admit(pool, strand)
        for strand in self._resting.values():
            self.add(strand)
        self._resting.clear()
        while self._is_woken and self._blocked:
            self.add(self._blocked.popitem()[1])
        self._is_woken = False
        self._reshuffle()

    def _held_back(self, strand: Strand, meeting: Meeting) -> Mask:
        """The planes or cubes in which someone is still to come, or for a barrier, still to leave.

        Units that wait elsewhere or have gone past hold nobody back, so a divergent barrier cannot hang.
        """
        place = strand.place
        awaited = NOBODY
        for other in self._strands():
            if self.precedes(other.place, place):
                awaited = awaited | other.mask
        if meeting is not Meeting.PLANE_OP:
            for other in (*self._ready.values(), *self._resting.values(), *self._blocked.values()):
                if not self.precedes(place, other.place):
                    awaited = awaited | other.mask
        return self._widen(awaited, meeting)

    def _admit(self, pool: Pool, strand: Strand) -> None:
        key = (strand.plane, strand.place)
        pool[key].mask = pool[key].mask & ~strand.mask
        if not pool[key].mask.any():
            del pool[key]
        strand.admitted = True
        self.add(strand)

    def _announce(self, strand: Strand, meeting: Meeting, present: Mask) -> None:
        if meeting is Meeting.PLANE_OP:
            return
        expected = self.live
        for place, mask in self._left_ahead.items():
            if self.precedes(strand.place, place):
                expected = expected | mask
        absent = self._widen(present, meeting) & expected & ~present
        self._on_release(replace(strand, mask=present), meeting, absent)

    def _reshuffle(self) -> None:
        if self._shuffle:
            self._shuffle.shuffle(self._turn)
