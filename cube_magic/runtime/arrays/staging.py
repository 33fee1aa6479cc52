"""The host's side of a launch on a GPU: what is sent of its arrays, and what is taken back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.runtime.arrays.copies import HOST, bits, bytes_of, is_thin
from cube_magic.runtime.arrays.views import View

Bytes = NDArray[np.uint8]

_OVERLAP_EFFORT = 10_000
_MERGED_AT_ONCE = 1 << 16
"""Elements: few enough to be copied while the comparison still has them in the cache."""


class StagingBlock:
    """Host arrays whose memory may overlap, as one `block` of bytes in which `views` lie.

    Only what the kernel changed comes back, since other threads and processes may be writing the rest. So whoever
    sends a block that is `written` keeps a copy of what was sent.
    """

    def __init__(self, originals: Mapping[str, View], written: Collection[str], may_pack: bool) -> None:
        self._originals = originals
        self.written = [name for name, view in originals.items() if name in written and view.nbytes]
        self.block, self.views = bytes_of(originals.values()), originals
        if may_pack and is_thin(originals.values()) and not self._aliases_in_part():
            self._pack()

    def views_in(self, copy: View) -> dict[str, View]:
        """The arrays in a copy of the block."""
        distance = copy.start - self.block.start
        return {name: view.moved(distance, copy.owner, copy.gpu) for name, view in self.views.items()}

    def take_back(self, pieces: Iterable[tuple[Bytes, Bytes]]) -> None:
        """Takes the block in order, each piece as it was sent and as the kernel left it."""
        is_packed = self.views is not self._originals
        block = self.block.numpy().copy() if is_packed else self.block.numpy()
        word, start = f"u{min(view.dtype.itemsize for view in self.views.values())}", 0
        for before, after in pieces:
            _merge(*(part.view(word) for part in (block[start : start + len(before)], before, after)))
            start += len(before)
        if is_packed:
            results = self.views_in(View(block, block.ctypes.data, block.dtype, block.shape, (1,)))
            for name in self.written:
                _merge(bits(self._originals[name]), bits(self.views[name]), bits(results[name]))

    def _aliases_in_part(self) -> bool:
        """Whether a write shows through another view. Two columns of a matrix interleave, but do not alias."""
        return any(
            (first in self.written or second in self.written)
            and _identity(a) != _identity(b)
            and np.may_share_memory(a.numpy(), b.numpy(), max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
            for (first, a), (second, b) in combinations(self._originals.items(), 2)
        )

    def _pack(self) -> None:
        places, size = {}, 0
        for identity, view in {_identity(view): view for view in self._originals.values()}.items():
            packed = replace(view, strides=_closed_up(view), writable=True)
            start = size + (packed.start - size) % WIDEST_ACCESS
            places[identity] = packed.moved(start - packed.start, None)
            size = places[identity].stop
        self.block = block = _room(size, 0)
        self.views = {
            name: places[_identity(view)].moved(block.start, block) for name, view in self._originals.items()
        }
        for name, view in self.views.items():
            np.copyto(bits(view), bits(self._originals[name]))


def _identity(view: View) -> tuple[object, ...]:
    return view.address, view.dtype, view.shape, view.strides


def _room(size: int, aligned_as: int) -> View:
    owner, base = HOST.allocate(size + WIDEST_ACCESS)
    return View(owner, base + (aligned_as - base) % WIDEST_ACCESS, np.dtype(np.uint8), (size,), (1,))


def _closed_up(view: View) -> tuple[int, ...]:
    """The least strides of the same order, signs and alignment: all that compiled code relies on."""
    strides, covered = list(view.strides), view.dtype.itemsize
    for axis in sorted(range(len(strides)), key=lambda axis: (abs(view.strides[axis]), -axis)):
        if view.shape[axis] > 1 and strides[axis]:
            step = covered + (abs(strides[axis]) - covered) % WIDEST_ACCESS
            strides[axis] = step if strides[axis] > 0 else -step
            covered = step * view.shape[axis]
    return tuple(strides)


def _merge(target: NDArray[Any], before: NDArray[Any], after: NDArray[Any]) -> None:
    """It is cut along its widest axis, since NumPy's buffered iterator would write whole pieces back."""
    if target.size <= _MERGED_AT_ONCE:
        changed = before != after
        if count := np.count_nonzero(changed):
            np.copyto(target, after, where=count == changed.size or changed)
        return
    axis = max(range(target.ndim), key=lambda axis: (target.shape[axis] > 1, abs(target.strides[axis])))
    pieces = min(target.shape[axis], -(-target.size // _MERGED_AT_ONCE))
    for piece in zip(*(np.array_split(array, pieces, axis) for array in (target, before, after))):
        _merge(*piece)
