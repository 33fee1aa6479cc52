"""Which stream a launch goes on, and how it keeps its place among the others. A stream is its handle."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

import cupy
from cupy.cuda import runtime

from cube_magic.runtime.arrays import libraries
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.cuda import cupy_stream

_NO_TIMING = 2
_EITHER_WAY = 4  # the direction of a copy follows from its addresses


def is_capturing(stream: int) -> bool:
    return bool(stream and runtime.streamIsCapturing(stream))  # the default stream cannot be captured


def any_is_capturing(gpu: int) -> bool:
    """Whether this thread's current stream, in CuPy or in PyTorch, is being captured."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and is_capturing(reader_of("torch")(gpu)):
        return True
    return is_capturing(cupy_stream(gpu))


def reader_of(library: str) -> Callable[[int], int]:
    """From a GPU's number to the library's current stream there."""
    if library == "torch":
        reader: Callable[[int], int] = libraries.pytorch().tensors.stream_reader()
        return reader
    current = cupy.cuda.get_current_stream
    return lambda gpu: current(gpu).ptr


def streams_of(arguments: Arguments, written: Collection[str], gpu: int, allocates: bool) -> list[int]:
    """The streams that work on the arguments, an output's first. What CuPy allocates belongs to CuPy's."""
    names = sorted(arguments.arrays, key=lambda name: name not in written)
    found = [stream for name in names if (stream := arguments.arrays[name].stream) is not None]
    if allocates or not found:
        found.append(cupy_stream(gpu))
    distinct = list(dict.fromkeys(found))
    # Nothing outside a capture can be ordered with it: the graph's own launch will be.
    return [stream for stream in distinct if is_capturing(stream)] or distinct


@contextmanager
def joined(streams: list[int]) -> Iterator[int]:
    """Work on the first stream follows what the others hold now, and comes before what they get later."""
    main, *others = streams
    for other in others:
        _order(other, [main])
    try:
        yield main
    finally:
        if others:
            _order(main, others)


def _order(first: int, later: Iterable[int]) -> None:
    event = mark(first)
    for stream in later:
        runtime.streamWaitEvent(stream, event)
    runtime.eventDestroy(event)


def mark(stream: int) -> int:
    """A new event after all that the stream holds now."""
    event: int = runtime.eventCreateWithFlags(_NO_TIMING)
    runtime.eventRecord(event, stream)
    return event


def mover(stream: int) -> Callable[[int, int, int], object]:
    return lambda to, source, size: runtime.memcpyAsync(to, source, size, _EITHER_WAY, stream)
