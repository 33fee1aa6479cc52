"""What this process keeps on one GPU: its modules, and the faults of the kernels that nobody waited for."""

from __future__ import annotations

import atexit
import itertools
import sys
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cupy
from cupy.cuda import driver, runtime

from cube_magic.diagnostics import KernelFault
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.records import read_fault
from cube_magic.runtime.arrays.copies import Memory
from cube_magic.runtime.arrays.cuda import using
from cube_magic.runtime.devices.cuda import streams
from cube_magic.runtime.devices.cuda.mailbox import Mailbox
from cube_magic.runtime.errors import fail_at_exit
from cube_magic.runtime.system import nvidia
from cube_magic.targets import SHARED_WITHOUT_OPT_IN

UNLOAD_BATCH = 32
"""Unloading waits for the GPU, so it is left until this many modules are out of use."""
_MAX_DYNAMIC_SHARED_SIZE = 8
_tags = itertools.count(1)


@dataclass(frozen=True)
class Function:
    """A loaded kernel. Its module may be unloaded once nothing holds this."""

    handle: int
    tag: int
    """Names it in a fault record."""


class Context:
    def __init__(self, number: int) -> None:
        self.number = number
        self.memory = Memory(_allocate, number)
        with self.current():
            self.mailbox = Mailbox()
        self.captured: set[int] = set()
        """The tags of kernels that are in some graph, and so must stay loaded."""
        self._loaded: dict[int, tuple[int, KernelIR]] = {}
        self._unused: deque[int] = deque()
        self._spare_mailboxes: list[Mailbox] = []
        self._borrowed: deque[tuple[int, list[object]]] = deque()
        self._lock = threading.RLock()
        atexit.register(self._report_last_fault)

    def current(self) -> AbstractContextManager[None]:
        return using(self.number)

    def load_function(self, cubin: bytes, entry: str, kernel: KernelIR) -> Function:
        with self.current(), nvidia.beside_any_capture():
            self._unload_unused()
            module = _load_module(cubin)
            function = Function(driver.moduleGetFunction(module, entry), next(_tags))
            if kernel.arena_size > SHARED_WITHOUT_OPT_IN:
                driver.funcSetAttribute(function.handle, _MAX_DYNAMIC_SHARED_SIZE, kernel.arena_size)
        self._loaded[function.tag] = module, kernel
        weakref.finalize(function, self._unused.append, function.tag)
        return function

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
    def own_mailbox(self, kernel: KernelIR, stream: int) -> Iterator[Mailbox]:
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
