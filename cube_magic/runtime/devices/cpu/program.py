"""One launch of native code: its block of words, each worker's memory, and what the kernel reported."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from cube_magic import printing
from cube_magic.backends.cpu.launch import ARENA_SLACK, Word, exits
from cube_magic.backends.cpu.llvm import CACHE_LINE
from cube_magic.backends.cpu.preemption import work
from cube_magic.float_mode import in_default_mode
from cube_magic.ir import records
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.nodes import KernelIR
from cube_magic.lowering.sections import may_spin
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.devices.cpu.loader import Library
from cube_magic.runtime.devices.cpu.workers import Job, thread_count
from cube_magic.runtime.devices.interface import Program
from cube_magic.runtime.shapes import Dim3

# In ops on a plane, each of which takes about a nanosecond.
_WORTH_A_THREAD = 50_000
_TOO_LONG_FOR_THE_CALLER = 10_000_000
_TURNS_PER_WORKER = 32
"""More turns even out the load; fewer keep each worker on neighbouring memory."""
_STALLS_BEFORE_MORE_WORKERS = 2
_MOST_WORKERS = 512
"""As many cubes as the checker runs at once, so a launch in which it finds no deadlock has none here."""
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


class NativeProgram(Program):
    @in_default_mode
    def __init__(self, kernel: KernelIR) -> None:
        self.kernel = kernel
        self.library = Library(kernel)
        self.layout = ArgumentLayout.of(kernel)
        self.packer = self.layout.packer
        self.prints = any(field.role is Role.PRINT_LOG for field in self.layout.fields)
        self.spins = any(map(may_spin, kernel.walk()))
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
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(launch.whereabouts())
            raise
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
        self._jobs: list[Job] = []
        self._taken = self._stalls = 0
        self._log = np.zeros(records.PRINT_LOG_WORDS, np.uint64) if program.prints else None
        cubes = math.prod(cube_count)
        at_once = 1 if program.spins else max(1, cubes // (threads * _TURNS_PER_WORKER))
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

    def _work(self, private: _Memory) -> None:
        program = self._program
        if program.kernel.arena_size:
            private.words[: program.frames_at // 8] = _POISON
        arena, frames = private.address + ARENA_SLACK, private.address + program.frames_at
        program.library.run(self._block.address, arena, frames)

    def run(self, *, caller_helps: bool) -> None:
        """The caller notices no signal while it runs native code, so it only helps with what ends soon."""
        try:
            self._start(self._threads - caller_helps)
            if caller_helps:
                self._work(_Memory(self._program.worker_bytes, np.empty))
            for job in self._jobs:
                job.wait(self._start_more_if_stalled)
        except BaseException:
            self._block.words[[Word.INTERRUPTED, Word.LEAVE]] = 1
            for job in self._jobs:
                job.wait()
            raise

    def _start(self, workers: int) -> None:
        for _ in range(workers):
            private = _Memory(self._program.worker_bytes, np.empty)
            job = Job(partial(self._work, private), self._program.library.stack_bytes)
            job.start()
            self._jobs.append(job)

    def _start_more_if_stalled(self) -> None:
        """Cubes that spin may be waiting for one that has no worker yet, as at a barrier for the whole grid."""
        words, workers = self._block.words, len(self._jobs)
        taken = int(words[Word.NEXT_CUBE])
        self._stalls = self._stalls + 1 if words[Word.SPINNING] and taken == self._taken else 0
        words[Word.SPINNING], self._taken = 0, taken
        if self._stalls >= _STALLS_BEFORE_MORE_WORKERS:
            self._start(min(workers, _MOST_WORKERS - workers, int(words[Word.CUBES]) - taken))

    def whereabouts(self) -> str:
        """After an interrupt. One that came between two cubes has no line."""
        kernel, left_at = self._program.kernel, int(self._block.words[Word.LEFT_AT])
        place = f", at\n{exits(kernel)[left_at - 1].span.quote()}" if left_at else ""
        return f"The CPU was running `{kernel.name}`{place}"

    def print(self) -> None:
        if self._log is not None:
            printing.write(records.read_print_log(self._program.kernel, self._log))

    def raise_fault(self) -> None:
        if self._block.words[self._record]:
            raise records.read_fault(self._program.kernel, self._block.words[self._record :].tolist())
