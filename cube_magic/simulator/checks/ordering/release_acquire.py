"""The order that fences and atomics give: vector clocks, kept small.

A fact says that what some neighbouring units did before some time is done. A unit releases facts into the
place of an atomic, and another learns them by reading that place. Facts are numbered as they arise, and what
a unit or a place knows is a set of runs of those numbers, so a chain through any number of cubes stays a few
runs long.

A fence releases what came before it, which leaves out the atomic that carries the news. That atomic is a fact
of its own, so that whoever acquires it may also overwrite it, as the holder of the last ticket does.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import chain

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.types import Space
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.ordering.clock import Clock, time_of, unit_of
from cube_magic.simulator.hopper.state import Phases
from cube_magic.simulator.memory import BatchAccess, Owner
from cube_magic.simulator.scheduler import Meeting

Known = tuple[int, ...]
"""The start and the end of each run, in order."""
Address = tuple[Owner | None, int]
"""A shared buffer and an offset in the batch, or no buffer and an address."""

_NUMBERS_FOR_A_PLACE = 1 << 48
_FEW_FACTS = 1 << 10


def _union(a: Known, b: Known) -> Known:
    """Splices the fewer runs into the more."""
    if len(a) < len(b):
        a, b = b, a
    if a is b or not b:
        return a
    bounds = list(a)
    for start, end in zip(b[::2], b[1::2]):
        low, high = bisect_left(bounds, start), bisect_right(bounds, end)
        bounds[low:high] = [start] * (low % 2 == 0) + [end] * (high % 2 == 0)
    return tuple(bounds)


def _union_of(sets: Iterable[Known]) -> Known:
    return reduce(_union, set(sets), ())


def _merged(sets: Iterable[Known]) -> Known:
    """The union of very many, by one sort."""
    bounds: list[int] = []
    for start, end in sorted(chain.from_iterable(zip(known[::2], known[1::2]) for known in sets)):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        else:
            bounds += start, end
    return tuple(bounds)


def _holds(known: Known, number: int) -> bool:
    return bisect_right(known, number) % 2 == 1


class ReleaseAcquire:
    """Arrays here have an entry for each unit of the batch, by its number less the batch's first."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._numbered = 0
        self._facts: defaultdict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        """The time and the number of each fact, by its first unit and the count of its units."""
        self._atomics: dict[tuple[int, int], int] = {}
        """The number of each atomic that released, by its unit and its time."""
        self._last_atomic: dict[Address, int] = {}
        """Those of one place are numbered in a row, far from all else, and so are one run."""
        self._in_global: dict[Address, Known] = {}
        self._kept = _FEW_FACTS

    def begin(self) -> None:
        if len(self._facts) + len(self._atomics) > 2 * self._kept:
            self._forget_the_unreachable()
        count = self._clock.batch.shape[0] * self._clock.cube_size
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._in_shared: dict[Address, Known] = {}
        self.heard = np.empty(count, object)
        """What any atomic has told it."""
        self.heard.fill(())
        self.acquired = self.heard.copy()
        """The part of that which an `atomic_load` or a later fence has made safe to rely on."""
        self._outgoing = self.heard.copy()
        self._fenced = np.zeros((count, 3), np.int64)
        """The `_progress` at a fence whose facts are not yet in `_outgoing`."""
        self._releases = np.zeros(count, bool)
        self._has_news = np.zeros(count, bool)
        self._gathered: dict[Phases, list[Known]] = {}
        """What arrivals have left at a barrier object, for each of `_knowledge`."""
        self._published: dict[Phases, list[Known]] = {}

    def _forget_the_unreachable(self) -> None:
        """The units of earlier batches are gone, so a fact can only be learnt from a place that holds it."""
        reachable = _merged(self._in_global.values())
        facts, self._facts = self._facts, defaultdict(list)
        for units, each in facts.items():
            if left := [(time, number) for time, number in each if _holds(reachable, number)]:
                self._facts[units] = left
        self._atomics = {key: number for key, number in self._atomics.items() if _holds(reachable, number)}
        self._kept = max(_FEW_FACTS, len(self._facts) + len(self._atomics))

    @property
    def _knowledge(self) -> tuple[Lanes, Lanes, Lanes]:
        return self.heard, self.acquired, self._outgoing

    def fence(self, mask: Mask) -> None:
        units = self._units(mask)
        self._fenced[units] = self._progress(units)
        self._outgoing[units] = self.acquired[units] = self.heard[units]
        self._releases[units] = self._has_news[units] = True

    def barrier(self, meeting: Meeting, present: Mask) -> None:
        """Those who meet pool what they know. A fence before the barrier serves an atomic after it."""
        size = self._clock.cube_size if meeting is Meeting.CUBE else self._clock.plane_size
        groups = np.flatnonzero(self._has_news.reshape(-1, size).any(axis=1))
        for group in np.intersect1d(groups, self._units(present) // size).tolist() if groups.size else ():
            members = slice(group * size, (group + 1) * size)
            self._outgoing[members.start] = _union(self._outgoing[members.start], self._take_fences(members))
            for known in self._knowledge:
                known[members].fill(_union_of(known[members]))
            self._releases[members] = self._releases[members].any()
            self._has_news[members] = meeting is Meeting.PLANE

    def arrived(self, phases: Phases, units: Lanes) -> None:
        """Like a barrier, but one way: so a waiter can release what the arrivals did, and use what they acquired."""
        units = units + phases.row * self._clock.cube_size
        times = self._progress(units).tolist()
        done = _union_of(self._done(unit, 1, *own) for unit, own in zip(units.tolist(), times))
        for unit in units[self._fenced[units, 0] > 0].tolist():
            self._outgoing[unit] = _union(self._outgoing[unit], self._take_fences(slice(unit, unit + 1)))
        before = self._gathered.get(phases, [()] * 3)
        self._gathered[phases] = [
            _union_of([*known[units], old, new])
            for known, old, new in zip(self._knowledge, before, (done, done, ()))
        ]

    def phase_ended(self, phases: Phases) -> None:
        self._published[phases] = self._gathered[phases]

    def waited(self, phases: Phases, units: Lanes) -> None:
        units = units + phases.row * self._clock.cube_size
        for known, news in zip(self._knowledge, self._published.get(phases, ())):
            grown = {old: _union(old, news) for old in set(known[units])}
            for unit in units.tolist():
                known[unit] = grown[known[unit]]
        self._releases[units] |= self._outgoing[units].astype(bool)
        self._has_news[units] = True

    def atomic(self, access: BatchAccess, result_is_used: bool, can_race: bool) -> None:
        block, batch, units = access.block, self._clock.batch, self._units(access.mask)
        shared = block.space is Space.SHARED
        places = self._in_shared if shared else self._in_global
        stores, loads = access.op.kind is ops.ATOMIC_STORE, access.op.kind is ops.ATOMIC_LOAD
        releases = (self._releases[units] | stores) & access.mode.writes
        if not releases.any() and not (result_is_used and places):
            return
        addresses = batch.pick(access.offset + (block.origin if shared else block.address), access.mask)
        progress = self._progress(units)
        for index, (unit, address) in enumerate(zip(units.tolist(), addresses.tolist())):
            place = (block.owner if shared else None, address)
            there = places.get(place, ())
            if there and result_is_used:
                self._hear(unit, there, acquires=loads)
            if stores:
                places[place] = self._tell(unit, self._done(unit, 1, *progress[index].tolist()), self.heard)
            elif releases[index]:
                facts = self._take_fences(slice(unit, unit + 1))
                self._outgoing[unit] = self._tell(unit, facts, self._outgoing)
                itself = self._atomic_done(unit, place) if can_race else ()
                places[place] = _union(_union(there, itself), self._outgoing[unit])

    def covers(self, known: Lanes, stamps: Lanes, units: Lanes) -> Mask:
        """Whether each unit knows that the stamped access is done."""
        sets = known[units - self._clock.first_unit].tolist()
        questions = list(zip(sets, unit_of(stamps).tolist(), time_of(stamps).tolist()))
        answers = {question: self._knows(*question) for question in set(questions) if question[0]}
        return np.array([answers.get(question, False) for question in questions], bool)

    def know_of_any(self, stamps: Lanes, units: Lanes) -> Mask:
        """Whether each unit has acquired that one or another of the stamped moments is past."""
        moments = list(zip(unit_of(stamps).tolist(), time_of(stamps).tolist()))
        sets = self.acquired[units - self._clock.first_unit].tolist()
        answers = {
            known: any(self._knows(known, *moment) for moment in moments) for known in set(sets) if known
        }
        return np.array([answers.get(known, False) for known in sets], bool)

    def _knows(self, known: Known, unit: int, time: int) -> bool:
        return _holds(known, self._atomics.get((unit, time), -1)) or any(
            done > time and _holds(known, number)
            for count in (self._clock.cube_size, self._clock.plane_size, 1)
            for done, number in reversed(self._facts.get((unit - unit % count, count), ()))
        )

    def _hear(self, unit: int, there: Known, acquires: bool) -> None:
        self.heard[unit] = _union(self.heard[unit], there)
        if acquires:
            self.acquired[unit] = _union(self.acquired[unit], there)
        self._has_news[unit] = True

    def _tell(self, unit: int, facts: Known, besides: Lanes) -> Known:
        """A unit remembers its own facts, so that its later releases leave no holes between runs."""
        self.heard[unit] = _union(self.heard[unit], facts)
        return _union(besides[unit], facts)

    def _take_fences(self, members: slice) -> Known:
        """The facts that these units' fences have established. A plane that fenced as one needs only one."""
        plane = self._clock.plane_size
        fences = self._fenced[members].tolist()
        self._fenced[members] = 0
        facts = []
        for start in range(0, len(fences), plane):
            first, lanes = members.start + start, fences[start : start + plane]
            if lanes[0][0] and lanes.count(lanes[0]) == plane:
                facts.append(self._done(first, plane, *lanes[0]))
            else:
                facts += [self._done(unit, 1, *times) for unit, times in enumerate(lanes, first) if times[0]]
        return _union_of(facts)

    def _done(self, unit: int, count: int, now: int, plane_met: int, cube_met: int) -> Known:
        """What a release says: its units are done until now, their plane and cube until they last met."""
        known: Known = ()
        for size, time in (
            (self._clock.cube_size, cube_met),
            (self._clock.plane_size, plane_met),
            (count, now),
        ):
            if time:
                number = self._fact(self._clock.first_unit + unit - unit % size, size, time)
                known = _union(known, (number, number + 1))
        return known

    def _fact(self, first: int, count: int, time: int) -> int:
        if (first, count, time) not in self._numbers:
            self._numbers[first, count, time] = self._numbered
            self._facts[first, count].append((time, self._numbered))
            self._numbered += 1
        return self._numbers[first, count, time]

    def _atomic_done(self, unit: int, place: Address) -> Known:
        number = 1 + self._last_atomic.get(place, (1 + len(self._last_atomic)) * _NUMBERS_FOR_A_PLACE)
        self._last_atomic[place] = self._atomics[self._clock.first_unit + unit, self._clock.now] = number
        return number, number + 1

    def _units(self, mask: Mask) -> Lanes:
        return self._clock.batch.pick(self._clock.units, mask) - self._clock.first_unit

    def _progress(self, units: Lanes) -> Lanes:
        """For each unit, the times before which it, its plane and its cube have done everything."""
        clock = self._clock
        met = clock.plane_met.ravel()[units // clock.plane_size], clock.cube_met[units // clock.cube_size]
        return np.stack([np.full(len(units), clock.now + 1), *met], axis=1)
