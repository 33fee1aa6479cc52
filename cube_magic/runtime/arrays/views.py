"""An array of any library, as the memory that it covers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class View:
    owner: object
    """Keeps the memory alive."""
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    writable: bool = True
    gpu: int | None = None
    """The number of the CUDA device that holds it; None in the host's memory."""
    stream: int | None = None
    """The CUDA stream on which its library works now, if that is known."""
    library: str = ""
    start: int = field(init=False)
    stop: int = field(init=False)
    """It lies within the addresses from `start` up to `stop`, which are equal if it is empty."""

    def __post_init__(self) -> None:
        self.start = self.stop = self.address
        if 0 not in self.shape:
            self.stop += self.dtype.itemsize
            for extent, stride in zip(self.shape, self.strides):
                if stride < 0:
                    self.start += (extent - 1) * stride
                else:
                    self.stop += (extent - 1) * stride

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def reach(self) -> int:
        """The largest number that indexing it takes. The optimizer bounds each axis even of an empty array."""
        axes = (max(extent - 1, 1) * abs(stride) for extent, stride in zip(self.shape, self.strides))
        return max(self.stop - self.start, self.nbytes, *self.shape, *axes)

    @property
    def needs_a_wait(self) -> bool:
        """Whether it is on a GPU, where its library may go on to use it on a stream that it does not name."""
        return self.gpu is not None and (self.stream is None or self.library == "dlpack")

    def moved(self, distance: int, owner: object, gpu: int | None = None) -> View:
        """The same elements in a copy of the memory that lies `distance` bytes further on."""
        return replace(self, owner=owner, address=self.address + distance, gpu=gpu)

    def numpy(self) -> NDArray[Any]:
        """The same memory as a NumPy array. Only one in the host's memory may be read."""
        if self.start == self.stop:
            return np.empty(self.shape, self.dtype)
        interface = {
            "version": 3,
            "data": (self.address, not self.writable),
            "typestr": f"u{self.dtype.itemsize}",  # the protocol has no name for bf16
            "shape": self.shape,
            "strides": self.strides,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner)).view(self.dtype)

    def overlaps_itself(self) -> bool:
        if self.start == self.stop or self._axes_nest():
            return False
        # Two positions that meet first differ on some axis, and can be moved together to the start of it.
        array = self.numpy()
        while array.ndim:
            if np.shares_memory(array[:1], array[1:]):
                return True
            array = array[0, ...]
        return False

    def _axes_nest(self) -> bool:
        """Each axis steps over all the narrower ones, as in any array that slicing and transposing give."""
        covered = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape)):
            if extent > 1 and stride < covered:
                return False
            covered += (extent - 1) * stride
        return True


def contiguous_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(slots=True)
class Stretch:
    """Addresses that some arrays cover between them, with no break."""

    start: int
    stop: int
    names: list[str]


def stretches(views: Iterable[tuple[str, View]]) -> list[Stretch]:
    """Groups the arrays whose memory may overlap. An empty array is in no group."""
    found: list[Stretch] = []
    for start, stop, name in sorted((view.start, view.stop, name) for name, view in views):
        if start == stop:
            continue
        if found and start < found[-1].stop:
            found[-1].stop = max(found[-1].stop, stop)
            found[-1].names.append(name)
        else:
            found.append(Stretch(start, stop, [name]))
    return found
