"""Threads that run native code, so that the one that launched stays free to notice Ctrl-C.

A launch takes idle workers or starts new ones, and so never queues behind another thread's launch.
`concurrent.futures` would do but for its threads, which hold up the interpreter's exit and refuse work during
it.
"""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from queue import SimpleQueue

from cube_magic import forking
from cube_magic.runtime.errors import ArgumentValueError

_WAKE_EVERY = 0.05
"""Seconds. A signal may land on any thread, and on Windows it never ends a wait."""
_LEAST_STACK = 16 << 20

_idle: defaultdict[int, list[SimpleQueue[Job]]] = defaultdict(list)
"""By the size of their stacks, a power of two."""
_starting = forking.Lock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def thread_count() -> int:
    chosen = os.environ.get("CUBE_CPU_THREADS", "").strip()
    if not chosen:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise ArgumentValueError(f"CUBE_CPU_THREADS is {chosen!r}, and must be a whole number above 0")
    return int(chosen)


class Job:
    """Runs on a worker once it is started, with at least `stack_bytes` of stack to spare."""

    def __init__(self, work: Callable[[], None], stack_bytes: int) -> None:
        self._stack = 1 << (_LEAST_STACK + stack_bytes).bit_length()
        self._work: Callable[[], None] | None = work
        self._running = threading.Lock()

    def start(self) -> None:
        try:
            inbox = _idle[self._stack].pop()
        except IndexError:
            inbox = _new_worker(self._stack)
        self._running.acquire()
        inbox.put(self)

    def run(self, inbox: SimpleQueue[Job]) -> None:
        try:
            assert self._work is not None
            self._work()
        finally:
            self._work = None
            _idle[self._stack].append(inbox)
            self._running.release()

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        while self._work is not None and not self._running.acquire(timeout=_WAKE_EVERY):
            meanwhile()


def _new_worker(stack: int) -> SimpleQueue[Job]:
    """The size of a new thread's stack is one setting for the whole process."""
    inbox: SimpleQueue[Job] = SimpleQueue()
    with _starting:
        usual = threading.stack_size(stack)
        try:
            threading.Thread(target=_serve, args=(inbox,), name="cube_magic worker", daemon=True).start()
        finally:
            threading.stack_size(usual)
    return inbox


def _serve(inbox: SimpleQueue[Job]) -> None:
    while True:
        inbox.get().run(inbox)
