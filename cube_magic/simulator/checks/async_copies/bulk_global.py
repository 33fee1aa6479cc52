"""Finds accesses to elements of an argument that a bulk copy has not done with.

A copy is over for those who waited for it, or have heard from one who did. But no wait orders one stored box
after another.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.cells import SparseArray, Storage
from cube_magic.simulator.checks.ordering.barrier_objects import NEVER
from cube_magic.simulator.checks.ordering.clock import stamp
from cube_magic.simulator.checks.ordering.happens_before import HappensBefore
from cube_magic.simulator.memory import Block, Owner


@dataclass(frozen=True, eq=False, slots=True)
class Copy:
    op: Op
    cube: int
    """How many cubes ran before its own."""
    awaited_at: Lanes
    """By unit of its cube."""


@dataclass(frozen=True)
class Clash:
    copy: Copy
    op: Op
    block: Block
    offset: int
    unit: int
    count: int
    in_one_cube: bool


class BulkGlobal:
    """Each cell has a list of its loads and one of its stores. Cells that had the same copies share their lists."""

    def __init__(self, storages: dict[Owner, Storage], order: HappensBefore) -> None:
        self._storages = storages
        self._order = order
        self._heads: dict[tuple[Storage, bool], SparseArray] = {}
        """By whether the copies are stores: the number of each cell's latest link, or 0."""
        self._links: dict[int, tuple[Copy, int]] = {}
        """Each with the number of the link before it."""

    def watches(self, block: Block) -> bool:
        return any((self._storages[block.owner], stored) in self._heads for stored in (False, True))

    def add(self, copy: Copy, block: Block, offsets: Lanes) -> None:
        storage, cells = self._storages[block.owner], self._cells(block, offsets)
        key = (storage, copy.op.kind is ops.TILE_STORE)
        if key not in self._heads:
            self._heads[key] = SparseArray(storage.length(block))
        tails, which = np.unique(self._heads[key][cells], return_inverse=True)
        first = len(self._links) + 1
        self._links.update(enumerate(((copy, tail) for tail in tails.tolist()), first))
        self._heads[key][cells] = first + which

    def clashes(self, op: Op, block: Block, offsets: Lanes, units: Lanes, writes: bool) -> Iterator[Clash]:
        """`offsets` and `units` have an entry for each cell that is touched."""
        for copy, at in self._copies(block, offsets, writes):
            both_store = op.kind is copy.op.kind is ops.TILE_STORE
            if (early := at if both_store else at[~self._is_over(copy, units[at])]).size:
                unit, count = int(units[early[0]]), len(np.unique(units[early]))
                in_one_cube = unit // self._order.clock.cube_size == copy.cube
                yield Clash(copy, op, block, int(offsets[early[0]]), unit, count, in_one_cube)

    def _copies(self, block: Block, offsets: Lanes, loads_too: bool) -> Iterator[tuple[Copy, Lanes]]:
        """Each with the positions of offsets that it covers."""
        for stored in (True, False) if loads_too else (True,):
            if heads := self._heads.get((self._storages[block.owner], stored)):
                links = heads[self._cells(block, offsets)]
                for link in np.unique(links[links != 0]).tolist():
                    at = np.flatnonzero(links == link)
                    while link:
                        copy, link = self._links[link]
                        yield copy, at

    def _is_over(self, copy: Copy, units: Lanes) -> Mask:
        over = np.zeros(len(units), bool)
        clock, barrier_objects, atomics = self._order.clock, self._order.barrier_objects, self._order.atomics
        first = copy.cube * clock.cube_size
        if (near := units // clock.cube_size == copy.cube).any():
            over[near] = barrier_objects.know_of(
                copy.awaited_at, copy.cube - clock.batch.first, units[near] - first
            )
        if atomics:
            waiters = np.flatnonzero(copy.awaited_at < NEVER)
            waits = stamp(copy.awaited_at[waiters].astype(np.int64), first + waiters)
            over[~over] = atomics.know_of_any(waits, units[~over])
        return over

    def _cells(self, block: Block, offsets: Lanes) -> Lanes:
        storage = self._storages[block.owner]
        return np.asarray((block.address - storage.low + offsets) // storage.cell_size)
