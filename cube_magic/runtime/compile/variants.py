"""The compiled variants of one kernel: found again while they are current, and few enough to keep."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from cube_magic import forking
from cube_magic.diagnostics import Diagnostic
from cube_magic.language.parameters import Comptime
from cube_magic.language.snapshot import fingerprint
from cube_magic.pipeline import Specialisation, compile_kernel
from cube_magic.runtime.compile.compiled import CompiledKernel
from cube_magic.runtime.errors import CompileWarning
from cube_magic.runtime.launch.interception import Launch

if TYPE_CHECKING:
    from cube_magic.runtime.kernel import Kernel

MOST_VARIANTS = 128


class Variants:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.last: tuple[Any, ...] = ()
        """The fields of `latest`, which cost less to set."""
        self.dropped = 0
        """Counts the variants let go, so that whoever else holds some knows when to let go too."""
        self._compiled: dict[Hashable, CompiledKernel] = {}
        self._clock = itertools.count()
        self._shown: set[tuple[str, int, str]] = set()
        self._lock = forking.Lock()

    @property
    def latest(self) -> Launch | None:
        return Launch(*self.last) if self.last else None

    def get(self, specialisation: Specialisation) -> CompiledKernel:
        """Takes no lock for one that is current, so that a launch never waits for another thread's compile."""
        key = key_of(specialisation)
        found = self._compiled.get(key)
        if found is None or not found.is_current():
            return self._compile(key, specialisation)
        found.last_used = next(self._clock)
        return found

    def _compile(self, key: Hashable, specialisation: Specialisation) -> CompiledKernel:
        with self._lock:
            compiled = self._compiled
            old = compiled.get(key)
            if old is not None and old.is_current():
                return old  # another thread was first
            new = CompiledKernel(self, compile_kernel(self.kernel, specialisation))
            new.last_used = next(self._clock)
            compiled[key] = new
            self.dropped += old is not None
            if len(compiled) > MOST_VARIANTS:
                del compiled[min(compiled.items(), key=lambda item: item[1].last_used)[0]]
                self.dropped += 1
            return new

    def show_warnings(self, found: Iterable[Diagnostic]) -> None:
        """Each is shown once, however many variants have it."""
        for warning in found:
            identity = (warning.span.source.origin, warning.line, warning.message)
            if identity not in self._shown:
                warnings.warn_explicit(
                    str(warning), CompileWarning, f"<kernel {self.kernel.name}>", warning.line
                )
                self._shown.add(identity)


def key_of(specialisation: Specialisation) -> Hashable:
    """Unlike the specialisation itself, it tells a compile-time 1 from 1.0 and True."""
    arguments, *rest = vars(specialisation).values()
    return (*(fingerprint(a.value) if isinstance(a, Comptime) else a for a in arguments), *rest)
