"""Makes `fork` wait for other threads to leave the code that a child could not take over.

A child has only the thread that forked. Whatever another one held stays held for ever: a lock of ours, of LLVM
or of NVRTC, that of a module half imported, or on Python 3.11 that of a `cached_property`. So all code that
compiles, imports late or takes a lock runs under `deferred`, which any number of threads may be in at once.
"""

from __future__ import annotations

import functools

# Hooks run last registered first, and `logging` must not take its lock while ours waits for an import.
import logging  # noqa: F401
import os
import threading
from collections import Counter
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, TypeVar

T = TypeVar("T")

_GIVE_WAY_SECONDS = 5.0
"""How long a thread stays out for a fork. Not for ever, since one that is inside may be waiting for it."""


class _Gate(ContextDecorator):
    def __init__(self) -> None:
        self._depths: Counter[int] = Counter()
        """Of the threads that are inside."""
        self.after_fork_in_child()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._changed:
            if me not in self._depths:
                self._changed.wait_for(lambda: not self._forking - {me}, _GIVE_WAY_SECONDS)
            self._depths[me] += 1

    def __exit__(self, *exception: object) -> None:
        me = threading.get_ident()
        with self._changed:
            self._depths[me] -= 1
            if not self._depths[me]:
                del self._depths[me]
                self._changed.notify_all()

    def before_fork(self) -> None:
        me = threading.get_ident()
        self._changed.acquire()
        self._forking.add(me)
        self._changed.wait_for(lambda: self._depths.keys() <= {me})

    def after_fork_in_parent(self) -> None:
        self._forking.discard(threading.get_ident())
        self._changed.notify_all()
        self._changed.release()

    def after_fork_in_child(self) -> None:
        self._changed = threading.Condition()
        self._forking: set[int] = set()


deferred = _Gate()
"""`with deferred:` or `@deferred`. No other thread forks meanwhile."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=deferred.before_fork,
        after_in_parent=deferred.after_fork_in_parent,
        after_in_child=deferred.after_fork_in_child,
    )


class Lock:
    """A reentrant lock that a forked child finds free."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        deferred.__enter__()
        try:
            self._lock.acquire()
        except BaseException:
            deferred.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
        deferred.__exit__()


class cached_property(functools.cached_property[T]):
    """For one that is computed outside `deferred`. Python's own takes its lock before it calls the function."""

    if not TYPE_CHECKING:  # the types are the base's
        __get__ = deferred(functools.cached_property.__get__)
