"""Finds accesses to one byte, by two units, that nothing orders.

Two kinds of pair are excused. Two stores of one value do not race. Nor does a read-back, in which a unit reads
what it stored itself and nobody has changed since, race with another store of that value. The second excuse
ends for units that the reader has met at a barrier since its store: there equal values are most likely luck.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cube_magic.ir.types import Space
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.cell_accesses import CellAccesses
from cube_magic.simulator.checks.cells import Storage
from cube_magic.simulator.checks.findings import Findings, line_of
from cube_magic.simulator.checks.ordering.clock import Apart, stamp, unit_of
from cube_magic.simulator.checks.ordering.happens_before import HappensBefore
from cube_magic.simulator.checks.races.history import History
from cube_magic.simulator.checks.races.own_stores import OwnStores
from cube_magic.simulator.machine import Machine
from cube_magic.simulator.memory import BatchAccess, Block, Mode, Owner

_MOST_PAIRS = 500
"""Of lines that race on one buffer. Their number grows as the square of the lines, and more would tell nothing."""


@dataclass(frozen=True)
class Race:
    """Of the pairs in which an access races with an earlier line, the one whose units are furthest apart."""

    earlier: History
    earlier_unit: int
    access: BatchAccess
    unit: int
    offset: int
    apart: Apart
    count: int
    simultaneous: bool
    """The two are one instruction."""
    lacks_a_fence: bool
    """The earlier was released, and the atomic that read of it was not made an acquire."""


class _Verdict(NamedTuple):
    """The touches that no barrier puts after some earlier stamps, by position, sorted by what else saves them."""

    excused: Lanes
    told: Lanes
    racing: Lanes
    stamps: Lanes
    """Those that `racing` race with."""


class Races:
    """With `between_buffers`, reports just the races of two different buffers, whatever values they store."""

    def __init__(
        self,
        storages: dict[Owner, Storage],
        order: HappensBefore,
        findings: Findings,
        report: Callable[[Race], None],
        between_buffers: bool,
    ) -> None:
        self._storages = storages
        self._order = order
        self._clock = order.clock
        self._findings = findings
        self._report = report
        self._between_buffers = between_buffers
        self._histories: dict[Space, defaultdict[Storage, dict[Hashable, History]]] = {
            Space.GLOBAL: defaultdict(dict)
        }
        self._racing_lines: defaultdict[Storage, set[Hashable]] = defaultdict(set)

    def begin(self, machine: Machine) -> None:
        self._machine = machine
        self._histories[Space.SHARED] = defaultdict(dict)
        self._own_stores: dict[Storage, OwnStores] = {}

    def has_seen(self, block: Block) -> bool:
        """Whether any ordinary access to its bytes is on record."""
        return bool(self._histories[block.space].get(self._storages[block.owner]))

    def access(self, access: BatchAccess, compare: bool = True, record: bool = True) -> None:
        """An asynchronous copy is compared with the past when it is issued, and recorded when it lands."""
        storage, space = self._storages[access.block.owner], access.block.space
        if not (storage.written and space is Space.SHARED if self._between_buffers else storage.can_race):
            return
        if len(self._racing_lines[storage]) >= _MOST_PAIRS:
            self._findings.note(f"So many lines race on `{access.block.name}` that no more were looked for.")
            return
        horizon = self._clock.horizon if space is Space.SHARED else 0
        if storage in self._own_stores and self._own_stores[storage].time < horizon:
            del self._own_stores[storage]
        past = [history for history in self._histories[space][storage].values() if history.time > horizon]
        for touches, excused_from in self._by_excuse(CellAccesses(access, storage, self._clock), storage):
            for earlier in past if compare else ():
                if self._can_race(earlier, access):
                    self._compare(earlier, touches, excused_from)
            if record:
                self._record(touches, excused_from, storage, past)

    def _by_excuse(
        self, touches: CellAccesses, storage: Storage
    ) -> Iterator[tuple[CellAccesses, Apart | None]]:
        """Parts of an access, each with its `History.excused_from`."""
        access, clock = touches.access, self._clock
        if self._between_buffers or access.mode.is_atomic or access.op.kind.hopper:
            yield touches, None
        elif access.mode is Mode.WRITE:
            yield touches, Apart.UNITS
        elif (own := self._own_stores.get(storage)) is None or not (times := own.stored_at(touches)).any():
            yield touches, None
        else:
            levels = np.full(clock.batch.shape, -1)
            unmet = clock.nearest_unmet(touches.units[:: touches.each], times)
            levels[clock.batch.spread(access.mask)] = np.where(times > 0, unmet, len(Apart))
            for level, excuse in enumerate([*Apart, None]):
                if (mask := levels == level).any():
                    yield CellAccesses(replace(access, mask=mask), storage, clock), excuse

    def _record(
        self, touches: CellAccesses, excuse: Apart | None, storage: Storage, past: list[History]
    ) -> None:
        access = touches.access
        histories = self._histories[access.block.space][storage]
        key = (access.block.owner, access.mode, excuse, *map(line_of, access.op.span.chain()))
        if key not in histories:
            keeps_crowd = not self._order.has_only_barriers
            histories[key] = History(access, excuse, storage, self._clock, keeps_crowd)
        is_store = access.mode is Mode.WRITE and not self._between_buffers
        for earlier in past if is_store else ():
            if earlier.excused_from is not None:
                earlier.outdate(touches.changed_cells)
        histories[key].add(access, self._machine.strand.place, lazily=access.block.space is Space.SHARED)
        if is_store and touches.may_collide():
            self._compare_within(histories[key], touches)
        if is_store and storage.read:
            self._record_own_store(touches, storage)

    def _record_own_store(self, store: CellAccesses, storage: Storage) -> None:
        """A change that only barriers order need not be noted: those barriers end the excuse of a read-back."""
        if storage not in self._own_stores:
            self._own_stores[storage] = OwnStores(storage, storage.length(store.access.block), self._clock)
        self._own_stores[storage].add(store.access)
        if not self._order.has_only_barriers:
            self._own_stores[storage].outdate(store.changed_cells)

    def _can_race(self, earlier: History, access: BatchAccess) -> bool:
        if self._between_buffers:
            return earlier.owner is not access.block.owner and (earlier.mode.writes or access.mode.writes)
        both_atomic = earlier.mode.is_atomic and access.mode.is_atomic
        return (earlier.mode.writes or access.mode.writes) and not both_atomic

    def _compare(self, earlier: History, touches: CellAccesses, excuse: Apart | None) -> None:
        """The latest stamps first. Where one is excused or told of, the older ones behind it may yet race."""
        judge = partial(self._judge, earlier, touches, excuse)
        everywhere = np.arange(len(touches.cells))
        if not (verdicts := judge((stamps, everywhere) for stamps in earlier.stamps(touches.cells))):
            return
        if (at := _distinct(verdict.excused for verdict in verdicts)).size:
            verdicts += judge((stamps, at) for stamps in earlier.outdated_stamps(touches.cells[at]))
        if (at := _distinct(verdict.told for verdict in verdicts)).size:
            # A store that is ordered after them all stands in for them from now on.
            stamps, positions = earlier.crowd(touches.cells[at], forget=touches.access.mode is Mode.WRITE)
            outdated = [(stamps, at) for stamps in earlier.outdated_stamps(touches.cells[at])]
            verdicts += judge([(stamps, at[positions]), *outdated])
            if earlier.overflowed:
                self._findings.note(_overflowed(earlier))
        if any(verdict.racing.size for verdict in verdicts):
            stamps, at = map(np.concatenate, zip(*((verdict.stamps, verdict.racing) for verdict in verdicts)))
            self._found(earlier, touches, stamps, at, simultaneous=False)

    def _judge(
        self,
        earlier: History,
        touches: CellAccesses,
        excuse: Apart | None,
        pairs: Iterable[tuple[Lanes, Lanes]],
    ) -> list[_Verdict]:
        """Takes stamps with the positions of their touches. Pairs that barriers order need no verdict."""
        verdicts = []
        for stamps, at in pairs:
            if (loose := self._clock.unordered(stamps, touches.units[at])).size:
                stamps, at = stamps[loose], at[loose]
                is_excused = self._is_excused(earlier, touches, excuse, stamps, at)
                excused, stamps, at = at[is_excused], stamps[~is_excused], at[~is_excused]
                told = self._order.told(stamps, touches.units[at])
                verdicts.append(_Verdict(excused, at[told], at[~told], stamps[~told]))
        return verdicts

    def _is_excused(
        self, earlier: History, touches: CellAccesses, excuse: Apart | None, stamps: Lanes, at: Lanes
    ) -> Mask:
        if excuse is None or earlier.excused_from is None:
            return np.zeros(len(at), bool)
        apart = self._clock.apart(unit_of(stamps), touches.units[at])
        differs = touches.changes[at] | earlier.is_outdated(touches.cells[at], stamps)
        return np.asarray(~differs & (apart >= max(excuse, earlier.excused_from)))

    def _compare_within(self, history: History, touches: CellAccesses) -> None:
        order = np.argsort(touches.cells, kind="stable")
        first, second = order[:-1], order[1:]
        differ = (touches.new_words[first] != touches.new_words[second]).any(axis=1)
        clash = (touches.cells[first] == touches.cells[second]) & differ
        if clash.any():
            stamps = stamp(self._clock.now, touches.units[first[clash]])
            self._found(history, touches, stamps, second[clash], simultaneous=True)

    def _found(
        self, earlier: History, touches: CellAccesses, stamps: Lanes, at: Lanes, simultaneous: bool
    ) -> None:
        others, units = unit_of(stamps), touches.units[at]
        apart = self._clock.apart(others, units)
        shown = np.lexsort((at, -apart))[0]
        offset, count = int(touches.offsets[at[shown]]), len(np.unique(units))
        pair = int(others[shown]), touches.access, int(units[shown])
        lines = frozenset(map(line_of, (earlier.span, touches.access.op.span)))
        self._racing_lines[self._storages[earlier.owner]].add(lines)
        lacks_a_fence = self._order.lack_a_fence(stamps, units)
        self._report(Race(earlier, *pair, offset, Apart(apart[shown]), count, simultaneous, lacks_a_fence))


def _distinct(parts: Iterable[Lanes]) -> Lanes:
    return np.unique(np.concatenate([np.empty(0, np.int64), *parts]))


def _overflowed(earlier: History) -> str:
    return (
        f"So many units reach `{earlier.name}` at line {earlier.span.line} that only a few for each element "
        "were checked against the fences and atomics that should order them."
    )
