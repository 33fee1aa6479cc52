"""A copy of some arrays somewhere else, that keeps their strides, their alignment and their overlaps."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.runtime.arrays.views import View, stretches

Move = Callable[[int, int, int], object]
"""Copies bytes: (to, from, how many)."""
_THIN = 8
"""Arrays that fill less than one part in so many of the memory that they span are copied element by element."""


@dataclass(frozen=True)
class Memory:
    """Somewhere to put a copy."""

    allocate: Callable[[int], tuple[object, int]]
    """Gives an owner and an address."""
    gpu: int | None = None


def _allocate_on_host(size: int) -> tuple[object, int]:
    block = np.empty(size, np.uint8)
    return block, block.ctypes.data


def _reserve_on_host(size: int) -> tuple[object, int]:
    """Only the pages that are touched take memory. NumPy would ask for huge ones, and so for all of it."""
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with suppress(OSError):  # a system without huge pages
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    block = np.frombuffer(pages, np.uint8)
    return block, block.ctypes.data


HOST = Memory(_allocate_on_host)


class Copies:
    def __init__(self, originals: Mapping[str, View], memory: Memory, align: int = WIDEST_ACCESS) -> None:
        """Makes room, and copies nothing yet. Addresses keep their remainder modulo `align`."""
        self.originals = originals
        self.views = dict(originals)
        self._moves: list[tuple[int, int, int]] = []
        self._by_element: list[str] = []
        for stretch in stretches(originals.items()):
            size, views = stretch.stop - stretch.start, [originals[name] for name in stretch.names]
            by_element = memory is HOST and views[0].gpu is None and is_thin(views)
            owner, base = (_reserve_on_host if by_element else memory.allocate)(size + align)
            start = base + (stretch.start - base) % align
            if by_element:
                self._by_element += stretch.names
            else:
                self._moves.append((start, stretch.start, size))
            for name in stretch.names:
                self.views[name] = originals[name].moved(start - stretch.start, owner, memory.gpu)

    def fill(self, move: Move = ctypes.memmove) -> Copies:
        for to, source, size in self._moves:
            move(to, source, size)
        for name in self._by_element:
            np.copyto(bits(replace(self.views[name], writable=True)), bits(self.originals[name]))
        return self


def at_risk(views: Mapping[str, View], written: Collection[str]) -> dict[str, View]:
    """The arrays that are written, and those that overlap them."""
    groups = (stretch.names for stretch in stretches(views.items()))
    return {name: views[name] for names in groups if any(name in written for name in names) for name in names}


def bytes_of(views: Collection[View]) -> View:
    """All the memory from the first of their elements to the last."""
    start, stop = min(view.start for view in views), max(view.stop for view in views)
    gpu, stream = next((view.gpu, view.stream) for view in views)
    return View(views, start, np.dtype(np.uint8), (stop - start,), (1,), True, gpu, stream)


def is_thin(views: Collection[View]) -> bool:
    return _THIN * sum(view.nbytes for view in views) < bytes_of(views).nbytes


def bits(view: View) -> NDArray[Any]:
    """Its elements as integers, so that a NaN equals itself and -0.0 differs from 0.0."""
    return view.numpy().view(f"u{view.dtype.itemsize}")
