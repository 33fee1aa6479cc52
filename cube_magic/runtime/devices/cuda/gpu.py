"""One GPU: the modules loaded on it, and the faults of the kernels that nobody waited for."""

from __future__ import annotations

import atexit
import itertools
import sys
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cupy
from cupy.cuda import driver, runtime

from cube_magic.backends.cuda import CUDA
from cube_magic.diagnostics import KernelFault
from cube_magic.ir.nodes import Kernel
from cube_magic.ir.records import read_fault
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import HOST, Memory, Mirror, bytes_of
from cube_magic.runtime.compile.compiled import CompiledKernel
from cube_magic.runtime.devices.cuda import streams, transfers
from cube_magic.runtime.devices.cuda.mailbox import Mailbox
from cube_magic.runtime.devices.cuda.program import CudaProgram
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError, fail_at_exit
from cube_magic.runtime.system import nvidia
from cube_magic.targets import SHARED_WITHOUT_OPT_IN

UNLOAD_BATCH = 32
"""Unloading waits for the GPU, so it is left until this many modules are out of use."""
_MAX_DYNAMIC_SHARED_SIZE = 8
_tags = itertools.count(1)


def current_number() -> int:
    number: int = runtime.getDevice()
    return number


class Gpu:
    name = "cuda"
    backend = CUDA

    def __init__(self, number: int, card: nvidia.Card) -> None:
        self.number = number
        self.description = card.name
        self.target = card.target
        self.memory = Memory(_allocate, number)
        with self.current():
            self.mailbox = Mailbox()
        self.captured: set[int] = set()
        """The tags of kernels that are in some graph, and so must stay loaded."""
        self._loaded: dict[int, tuple[int, Kernel]] = {}
        self._unused: deque[int] = deque()
        self._spare_mailboxes: list[Mailbox] = []
        self._borrowed: deque[tuple[int, list[object]]] = deque()
        self._lock = threading.RLock()
        atexit.register(self._report_last_fault)

    @contextmanager
    def current(self) -> Iterator[None]:
        previous = runtime.getDevice()
        runtime.setDevice(self.number)  # even if it is the same: a new thread has no context yet
        try:
            yield
        finally:
            if previous != self.number:
                runtime.setDevice(previous)

    def load(self, compiled: CompiledKernel) -> CudaProgram:
        if compiled.layout.size > self.target.max_shared_per_cube:  # it was laid out for a larger GPU
            compiled.vary(arch=self.target).require_fit()
        source = compiled.cuda(self.target)
        cubin = compiled.binary(self.target, source).cubin
        with self.current(), nvidia.beside_any_capture():
            self._unload_unused()
            module = _load_module(cubin)
            function = driver.moduleGetFunction(module, source.entry)
            if compiled.kernel.arena_size > SHARED_WITHOUT_OPT_IN:
                driver.funcSetAttribute(function, _MAX_DYNAMIC_SHARED_SIZE, compiled.kernel.arena_size)
        tag = next(_tags)
        self._loaded[tag] = module, compiled.kernel
        program = CudaProgram(self, function, tag, compiled.kernel, compiled.written)
        weakref.finalize(program, self._unused.append, tag)
        return program

    def _unload_unused(self) -> None:
        with self._lock:
            if len(self._unused) < UNLOAD_BATCH or self.is_capturing():
                return
            count = len(self._unused)
            runtime.deviceSynchronize()
            for tag in [self._unused.popleft() for _ in range(count)]:
                if tag == self.mailbox.words[0] >> 32:
                    self._unused.append(tag)  # its fault is still to be told
                elif tag not in self.captured:
                    driver.moduleUnload(self._loaded.pop(tag)[0])

    def is_capturing(self) -> bool:
        return streams.any_is_capturing(self.number)

    def synchronize(self) -> None:
        with self.current():
            if not self.is_capturing():
                runtime.deviceSynchronize()
                self.release_borrowed()
                self.raise_earlier_fault()

    def raise_earlier_fault(self, not_run: str = "") -> None:
        """`not_run` names the kernel whose launch this stops."""
        fault = self._take_fault() if self.mailbox.words[0] else None
        if fault is not None:
            hint = (
                "This comes from an earlier launch. What it and the launches since then wrote is unspecified."
            )
            hint += f" This launch of `{not_run}` did not run." if not_run else ""
            raise type(fault)(fault.span, fault.message, hint)

    def _take_fault(self) -> KernelFault | None:
        with self._lock:
            runtime.deviceSynchronize()
            words = list(self.mailbox.words)
            if not words[0]:
                return None  # another thread took it
            self.mailbox.clear()
            return read_fault(self._loaded[words[0] >> 32][1], words)

    def _report_last_fault(self) -> None:
        try:
            with suppress(runtime.CUDARuntimeError):  # as in a forked child, which cannot reach the GPU
                self.synchronize()
        except KernelFault as fault:
            print(f"{type(fault).__name__}: {fault}", file=sys.stderr)
            fail_at_exit()

    @contextmanager
    def own_mailbox(self, kernel: Kernel, stream: int) -> Iterator[Mailbox]:
        """Waits for the stream and raises the fault. No other launch can raise it, or be stopped by it."""
        with self._lock:
            mailbox = self._spare_mailboxes.pop() if self._spare_mailboxes else Mailbox()
        try:
            yield mailbox
        finally:
            runtime.streamSynchronize(stream)
            words = list(mailbox.words)
            if words[0]:
                mailbox.clear()
            self._spare_mailboxes.append(mailbox)
        if words[0]:
            raise read_fault(kernel, words)

    def borrow(self, owners: list[object], stream: int) -> None:
        """Keeps arrays alive until the stream gets here: their library might reuse the memory before."""
        self._borrowed.append((streams.mark(stream), owners))

    def release_borrowed(self) -> None:
        with self._lock, nvidia.beside_any_capture():
            while self._borrowed and runtime.eventQuery(self._borrowed[0][0]) == 0:
                runtime.eventDestroy(self._borrowed.popleft()[0])

    def holder_of(self, address: int) -> int:
        """The number of the GPU that holds an address."""
        number: int = runtime.pointerGetAttributes(address).device if address else self.number
        if number < 0:
            raise ArgumentTypeError("it has a CUDA array interface, but CUDA does not know its memory")
        return number

    @contextmanager
    def on_host(self, arguments: Arguments, written: Collection[str]) -> Iterator[Arguments]:
        """Copies of the device arrays, for a back end that cannot reach them. What it changes goes back."""
        mirror = Mirror({name: view for name, view in arguments.arrays.items() if view.gpu is not None}, HOST)
        with (
            self.current(),
            streams.joined(streams.streams_of(arguments, written, self.number, False)) as stream,
        ):
            if streams.is_capturing(stream):
                raise ArgumentValueError(
                    "only the `cuda` back end can run while a CUDA graph is being captured"
                )
            mirror.fill(streams.mover(stream))
            runtime.streamSynchronize(stream)
            self.raise_earlier_fault()
            outputs = {
                name: bytes_of([copy])
                for name, copy in mirror.views.items()
                if name in written and copy.nbytes
            }
            before = Mirror(outputs, HOST).fill().views
            yield arguments.with_arrays(mirror.views)
            for name, after in outputs.items():
                transfers.send_changes(self, bytes_of([arguments.arrays[name]]), before[name], after)


def _allocate(size: int) -> tuple[object, int]:
    block = cupy.cuda.alloc(size)
    return block, block.ptr


def _load_module(cubin: bytes) -> int:
    """The handle is ours to unload: CuPy remembers each path's module for ever, and would never do so."""
    try:
        with tempfile.TemporaryDirectory(prefix="cube_magic_") as folder:
            path = Path(folder, f"{next(_tags)}.cubin")
            path.write_bytes(cubin)
            module = cupy.RawModule(path=str(path)).module
    except OSError:  # no room on the disk
        module = cupy.cuda.Module()
        module.load(cubin)
    handle: int = module.ptr
    module.ptr = 0
    return handle
