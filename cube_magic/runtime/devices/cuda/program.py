"""A kernel that is loaded on a GPU, and its launches."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from cupy.cuda import driver, runtime

from cube_magic import printing
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.records import PRINT_LOG_WORDS, read_print_log
from cube_magic.runtime.arrays.arguments import Arguments, Number
from cube_magic.runtime.arrays.copies import Copies, at_risk
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.cuda import streams, timing
from cube_magic.runtime.devices.cuda.context import Context, Function
from cube_magic.runtime.devices.cuda.tiles import TilePacker
from cube_magic.runtime.devices.cuda.transfers import Upload
from cube_magic.runtime.devices.interface import Program, Repeat, Stopwatch
from cube_magic.runtime.errors import ArgumentValueError
from cube_magic.runtime.shapes import Dim3
from cube_magic.runtime.system import nvidia

_STREAM_ORDERED = frozenset({"cupy", "torch"})
"""Libraries that reuse an array's memory only for later work on its stream."""
_MOST_PARAMETER_BYTES = 1 << 15
_KEPT_ALIGNMENT = 256  # speed depends on more of an address than the code does
_PRINT_LOG_SIZE = 8 * PRINT_LOG_WORDS


class _Parameters(threading.local):
    """The struct that goes to the driver. Each thread has its own, since a launch releases the GIL."""

    def __init__(self) -> None:
        block = (ctypes.c_char * _MOST_PARAMETER_BYTES)()
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(block))
        self.both = block, ctypes.addressof(self._pointers)
        runtime.setDevice(runtime.getDevice())  # a new thread has no context yet


class CudaProgram(Program):
    def __init__(self, gpu: Context, function: Function, kernel: KernelIR, written: frozenset[str]) -> None:
        self.gpu = gpu
        self.kernel = kernel
        self.written = written
        self.layout = ArgumentLayout.of(kernel)
        self._function = function
        self._tag = function.tag
        self._packer = TilePacker(self.layout) if self.layout.tile_maps else self.layout.packer
        self._prints = any(field.role is Role.PRINT_LOG for field in self.layout.fields)

    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        gpu = self.gpu
        on_host = {name: view for name, view in arguments.arrays.items() if view.gpu is None}
        involved = streams.streams_of(arguments, self.written, gpu.number, bool(on_host) or self._prints)
        with gpu.current(), streams.joined(involved) as stream:
            if streams.is_capturing(stream):
                return self._capture(cube_count, arguments, on_host, stream)
            views = arguments.arrays.values()
            waits = on_host or self._prints or not views or any(view.needs_a_wait for view in views)
            if waits:
                runtime.streamSynchronize(stream)  # or it would hand back what a faulting kernel is writing
            gpu.raise_earlier_fault(not_run=self.kernel.name)
            if waits:
                return self._run_and_wait(cube_count, arguments, on_host, stream)
            self.enqueue(cube_count, arguments, gpu.mailbox.fields(self._tag), stream)
            gpu.release_borrowed()
            if owners := [view.owner for view in views if view.library not in _STREAM_ORDERED]:
                gpu.borrow(owners, stream)
        return None

    def enqueue(
        self, cube_count: Dim3, arguments: Arguments, reports: Mapping[Role, int], stream: int
    ) -> None:
        block, pointers = _parameters().both
        self._packer.pack_into(block, 0, *arguments.numbers(self.layout, reports))
        kernel = self.kernel
        driver.launchKernel(
            self._function.handle, *cube_count, *kernel.cube_dim, kernel.arena_size, stream, pointers, 0
        )

    def repeat(self, arguments: Arguments) -> Repeat | None:
        views = arguments.arrays.values()
        if self._prints or not views or any(v.gpu is None or v.library not in _STREAM_ORDERED for v in views):
            return None
        gpu, function, shared, pack = (
            self.gpu,
            self._function.handle,
            self.kernel.arena_size,
            self._packer.pack_into,
        )
        dx, dy, dz = self.kernel.cube_dim
        number, fault, captured, parameters = gpu.number, gpu.mailbox.words, gpu.captured, _parameters()
        stream_of, *others = map(streams.reader_of, {view.library for view in views})
        launch, current, is_capturing = driver.launchKernel, runtime.getDevice, runtime.streamIsCapturing
        alone = len(nvidia.driver().cards) == 1

        def enqueue(cx: int, cy: int, cz: int, *numbers: Number) -> bool:
            stream = stream_of(number)
            if fault[0] or (others and others[0](number) != stream) or not (alone or current() == number):
                return False
            block, pointers = parameters.both
            try:
                pack(block, 0, *numbers)
            except (struct.error, OverflowError, TypeError, ValueError):  # a number does not fit
                return False
            launch(function, cx, cy, cz, dx, dy, dz, shared, stream, pointers, 0)
            if stream and is_capturing(stream):
                captured.add(self._tag)
            return True

        first = arguments.numbers(self.layout, gpu.mailbox.fields(self._tag))
        return Repeat(dict(zip(self.layout.fields, first)), enqueue)

    @contextmanager
    def stopwatch(
        self, cube_count: Dim3, arguments: Arguments, written: Collection[str]
    ) -> Iterator[Stopwatch]:
        gpu, name = self.gpu, self.kernel.name
        on_host = {name: view for name, view in arguments.arrays.items() if view.gpu is None}
        with (
            gpu.current(),
            streams.joined(streams.streams_of(arguments, written, gpu.number, True)) as stream,
        ):
            if streams.is_capturing(stream):
                raise ArgumentValueError(f"`{name}` cannot be timed while a CUDA graph is being captured")
            gpu.raise_earlier_fault(not_run=name)
            runtime.streamSynchronize(stream)  # it may still be filling a host array
            upload = self._upload(on_host, stream)
            originals = arguments.with_arrays(upload.views)
            scratch = Copies(at_risk(originals.arrays, written), gpu.memory, _KEPT_ALIGNMENT)
            copies, flush = originals.with_arrays(scratch.views), timing.CacheFlush(gpu, stream)

            def run(count: int) -> list[float]:
                with timing.event_pairs(count) as events:
                    with self.reporting(stream) as reports:
                        for start, stop in events:
                            scratch.fill(streams.mover(stream))
                            flush()
                            runtime.eventRecord(start, stream)
                            self.enqueue(cube_count, copies, reports, stream)
                            runtime.eventRecord(stop, stream)
                    return [runtime.eventElapsedTime(start, stop) / 1000 for start, stop in events]

            yield run

    def _upload(self, on_host: Mapping[str, View], stream: int) -> Upload:
        return Upload(on_host, self.written, not self.kernel.reads_strides, self.gpu.memory, stream)

    def _run_and_wait(
        self, cube_count: Dim3, arguments: Arguments, on_host: dict[str, View], stream: int
    ) -> None:
        upload = self._upload(on_host, stream)
        with self.reporting(stream) as reports:
            self.enqueue(cube_count, arguments.with_arrays(upload.views), reports, stream)
            upload.take_back()

    @contextmanager
    def reporting(self, stream: int) -> Iterator[dict[Role, int]]:
        """Gives launches their fields for faults and text. Then it waits for them, prints, and raises."""
        with self.gpu.own_mailbox(self.kernel, stream) as mailbox:
            if not self._prints:
                yield mailbox.fields(self._tag)
                return
            _owner, address = self.gpu.memory.allocate(_PRINT_LOG_SIZE)
            runtime.memsetAsync(address, 0, _PRINT_LOG_SIZE, stream)
            yield mailbox.fields(self._tag) | {Role.PRINT_LOG: address}
            log = np.empty(PRINT_LOG_WORDS, np.uint64)
            streams.mover(stream)(log.ctypes.data, address, _PRINT_LOG_SIZE)
            runtime.streamSynchronize(stream)
            printing.write(read_print_log(self.kernel, log))

    def _capture(self, cube_count: Dim3, arguments: Arguments, on_host: dict[str, View], stream: int) -> None:
        if on_host:
            raise ArgumentValueError(
                f"`{self.kernel.name}` is launched while a CUDA graph is being captured, but "
                f"`{next(iter(on_host))}` is in the host's memory. Pass an array on the GPU"
            )
        if self._prints:
            raise ArgumentValueError(
                f"`{self.kernel.name}` is launched while a CUDA graph is being captured, but it prints, and "
                "a graph cannot show text. Remove the `print`, or store the values in an array"
            )
        self.gpu.captured.add(self._tag)
        self.enqueue(cube_count, arguments, self.gpu.mailbox.fields(self._tag), stream)


_parameters = functools.cache(_Parameters)
