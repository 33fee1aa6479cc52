"""Times launches with the GPU's own events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cupy.cuda import runtime

from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import Mirror, at_risk
from cube_magic.runtime.devices.cuda import streams, transfers
from cube_magic.runtime.devices.cuda.program import CudaProgram
from cube_magic.runtime.errors import ArgumentValueError
from cube_magic.runtime.shapes import Dim3

_L2_CACHE_SIZE = 38
_KEPT_ALIGNMENT = 256  # speed depends on more of an address than the code does
_FLUSH_FACTOR = 4


@contextmanager
def stopwatch(
    program: CudaProgram, cube_count: Dim3, arguments: Arguments
) -> Iterator[Callable[[int], list[float]]]:
    """Gives a function that runs the kernel so many times, on copies of its outputs, and returns the times.

    Before each run the copies are restored and the L2 cache is flushed. That also keeps the GPU busy while
    the host gets ahead, so the events see the kernel and not the gap before it.
    """
    gpu = program.gpu
    on_host = {name: view for name, view in arguments.arrays.items() if view.gpu is None}
    with (
        gpu.current(),
        streams.joined(streams.streams_of(arguments, program.written, gpu.number, True)) as stream,
    ):
        if streams.is_capturing(stream):
            raise ArgumentValueError(
                f"`{program.kernel.name}` cannot be timed while a CUDA graph is being captured"
            )
        gpu.raise_earlier_fault(not_run=program.kernel.name)
        move = streams.mover(stream)
        runtime.streamSynchronize(stream)  # it may still be filling a host array
        upload = transfers.Upload(program, on_host, stream)
        originals = arguments.with_arrays(upload.views)
        scratch = Mirror(at_risk(originals.arrays, program.written), gpu.memory, _KEPT_ALIGNMENT)
        copies = originals.with_arrays(scratch.views)
        flush_size = _FLUSH_FACTOR * runtime.deviceGetAttribute(_L2_CACHE_SIZE, gpu.number)
        _owner, flush = gpu.memory.allocate(flush_size)

        def run(count: int) -> list[float]:
            events = [(runtime.eventCreate(), runtime.eventCreate()) for _ in range(count)]
            try:
                with program.reporting(stream) as reports:
                    for start, stop in events:
                        scratch.fill(move)
                        runtime.memsetAsync(flush, 0, flush_size, stream)
                        runtime.eventRecord(start, stream)
                        program.enqueue(cube_count, copies, reports, stream)
                        runtime.eventRecord(stop, stream)
                return [runtime.eventElapsedTime(start, stop) / 1000 for start, stop in events]
            finally:
                for start, stop in events:
                    runtime.eventDestroy(start)
                    runtime.eventDestroy(stop)

        yield run
