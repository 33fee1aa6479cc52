"""What it takes to time launches with the GPU's own events."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cupy.cuda import runtime

from cube_magic.runtime.devices.cuda.context import Context

_L2_CACHE_SIZE = 38
_FLUSH_FACTOR = 4


class CacheFlush:
    """Empties the L2 cache. That keeps the GPU busy while the host gets ahead, so events see no gap before a kernel."""

    def __init__(self, gpu: Context, stream: int) -> None:
        self._stream = stream
        self._size = _FLUSH_FACTOR * runtime.deviceGetAttribute(_L2_CACHE_SIZE, gpu.number)
        self._owner, self._address = gpu.memory.allocate(self._size)

    def __call__(self) -> None:
        runtime.memsetAsync(self._address, 0, self._size, self._stream)


@contextmanager
def event_pairs(count: int) -> Iterator[list[tuple[int, int]]]:
    events = [(runtime.eventCreate(), runtime.eventCreate()) for _ in range(count)]
    try:
        yield events
    finally:
        for start, stop in events:
            runtime.eventDestroy(start)
            runtime.eventDestroy(stop)
