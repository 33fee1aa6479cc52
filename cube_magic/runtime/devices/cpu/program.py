"""One launch of native code: its block of words, each worker's memory, and what the kernel reported."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from cube_magic import printing
from cube_magic.backends.cpu.launch import ARENA_SLACK, Word
from cube_magic.backends.cpu.llvm import CACHE_LINE
from cube_magic.backends.cpu.pacing import work
from cube_magic.float_mode import in_default_mode
from cube_magic.ir import records
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.nodes import Kernel
from cube_magic.runtime.arguments import Arguments
from cube_magic.runtime.devices.cpu.loader import Library
from cube_magic.runtime.devices.cpu.workers import Job, thread_count
from cube_magic.runtime.shapes import Dim3

# In ops on a plane, each of which takes about a nanosecond.
_WORTH_A_THREAD = 50_000
_TOO_LONG_FOR_THE_CALLER = 10_000_000
_TURNS_PER_WORKER = 32
"""More turns even out the load; fewer keep each worker on neighbouring memory."""
_POISON = np.uint64(0xFFF7_FFF7_FFF7_FFF7)
"""What an arena starts as, as in the simulator: NaNs of every float type. Frames need none, since the code
zeroes a local array and reads nothing else there before it has written it."""


def _rounded(size: int) -> int:
    return size + -size % CACHE_LINE


class _Memory:
    """Words that start on a cache line."""

    def __init__(self, size: int, allocate: Callable[..., np.typing.NDArray[np.uint64]] = np.zeros) -> None:
        whole = allocate(_rounded(size + CACHE_LINE) // 8, np.uint64)
        start = whole.ctypes.data
        self.address = _rounded(start)
        self.words = whole[(self.address - start) // 8 :]


class NativeProgram:
    @in_default_mode
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.library = Library(kernel)
        self.layout = ArgumentLayout.of(kernel)
        self.packer = self.layout.packer
        self.prints = any(field.role is Role.PRINT_LOG for field in self.layout.fields)
        self.frames_at = ARENA_SLACK + _rounded(kernel.arena_size) + ARENA_SLACK
        self.worker_bytes = self.frames_at + _rounded(self.library.frame_bytes) + ARENA_SLACK
        self._work = work(kernel.body) * math.ceil(kernel.units / kernel.plane_dim)

    @in_default_mode
    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        """Workers start from here, and keep the floating-point mode that they start in."""
        cubes = math.prod(cube_count)
        effort = cubes * self._work
        threads = min(thread_count(), cubes if effort > _WORTH_A_THREAD else 1)
        launch = _Launch(self, cube_count, arguments, threads)
        try:
            launch.run(caller_helps=effort < _TOO_LONG_FOR_THE_CALLER and not self.library.stack_bytes)
        finally:
            launch.print()
        launch.raise_fault()


class _Launch:
    """Holds all that the native code touches. Workers hold it in turn, should the caller be torn away."""

    def __init__(self, program: NativeProgram, cube_count: Dim3, arguments: Arguments, threads: int) -> None:
        self._program, self._arguments, self._threads = program, arguments, threads
        self._record = Word.ARGUMENTS + program.packer.size // 8
        claim = self._record + records.FAULT_WORDS
        self._block = block = _Memory(8 * (claim + 1))
        self._private = _Memory(threads * program.worker_bytes, np.empty)
        self._log = np.zeros(records.PRINT_LOG_WORDS, np.uint64) if program.prints else None
        cubes = math.prod(cube_count)
        at_once = max(1, cubes // (threads * _TURNS_PER_WORKER))
        block.words[Word.CUBES : Word.COUNT_Z + 1] = cubes, at_once, *cube_count
        reports = {
            Role.FAULT_RECORD: block.address + 8 * self._record,
            Role.FAULT_CLAIM: block.address + 8 * claim,
            Role.FAULT_TAG: 0,
            Role.PRINT_LOG: 0 if self._log is None else self._log.ctypes.data,
        }
        program.packer.pack_into(
            block.words.data, 8 * Word.ARGUMENTS, *arguments.numbers(program.layout, reports)
        )

    def _work(self, worker: int) -> None:
        program = self._program
        first = worker * program.worker_bytes
        if program.kernel.arena_size:
            self._private.words[first // 8 : (first + program.frames_at) // 8] = _POISON
        start = self._private.address + first
        program.library.run(self._block.address, start + ARENA_SLACK, start + program.frames_at)

    def run(self, *, caller_helps: bool) -> None:
        """The caller notices no signal while it runs native code, so it only helps with what ends soon."""
        started = []
        try:
            for worker in range(caller_helps, self._threads):
                job = Job(partial(self._work, worker), self._program.library.stack_bytes)
                job.start()
                started.append(job)
            if caller_helps:
                self._work(0)
            for job in started:
                job.wait()
        except BaseException:
            self._block.words[[Word.INTERRUPTED, Word.LEAVE]] = 1
            for job in started:
                job.wait()
            raise

    def print(self) -> None:
        if self._log is not None:
            printing.write(records.read_print_log(self._program.kernel, self._log))

    def raise_fault(self) -> None:
        if self._block.words[self._record]:
            raise records.read_fault(self._program.kernel, self._block.words[self._record :].tolist())
