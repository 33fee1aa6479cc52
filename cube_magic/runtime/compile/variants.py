"""The compiled variants of one kernel: found again while they are current, and few enough to keep."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from cube_magic import forking
from cube_magic.analysis.references import written_arrays
from cube_magic.diagnostics import Diagnostic
from cube_magic.float_mode import in_default_mode
from cube_magic.ir.hopper import TileMap, tile_maps
from cube_magic.language.function import CubeFunction
from cube_magic.language.parameters import Comptime
from cube_magic.language.snapshot import fingerprint
from cube_magic.pipeline import Compiled, Specialisation, compile_kernel
from cube_magic.runtime.errors import CompileWarning
from cube_magic.targets import Target

if TYPE_CHECKING:
    from cube_magic.backends import Backend
    from cube_magic.backends.cuda import CudaSource
    from cube_magic.backends.cuda.nvrtc import Binary
    from cube_magic.inspector import Inspection

T = TypeVar("T")
MOST_VARIANTS = 128


class Variant:
    """A kernel that is compiled for one specialisation, with all that has been built from it."""

    def __init__(self, variants: Variants, result: Compiled) -> None:
        self.result = result
        self.kernel = result.kernel
        """The final IR."""
        self.specialisation = result.specialisation
        self.layout = result.allocation.layout
        self.fits = self.layout.size <= self.specialisation.target.max_shared_per_cube
        self.ran_on: str | None = None
        """Where it last ran."""
        self.last_used = 0
        """By the clock of its kernel's variants."""
        self._variants = variants
        self._code = result.function.function.__code__
        self._built: dict[Hashable, Any] = {}
        self._building = forking.Lock()

    @forking.cached_property
    def written(self) -> frozenset[str]:
        """The names of the array parameters that it may write."""
        return frozenset(param.name for param in written_arrays(self.kernel))

    @forking.cached_property
    def tile_maps(self) -> tuple[TileMap, ...]:
        return tile_maps(self.kernel)

    def is_current(self) -> bool:
        """False once the kernel's code, or a global or helper that it read, has changed."""
        return self._code is self.result.function.function.__code__ and self.result.dependencies.hold()

    def require_fit(self) -> Variant:
        """Raises if it needs more shared memory than its architecture has, and else shows its warnings."""
        if not self.fits:
            with forking.deferred:
                from cube_magic.advice import over_limit_error

                error = over_limit_error(self.result)
            assert error is not None
            raise error
        self._variants.show_warnings(self.result.warnings)
        return self

    def varied(self, **changes: Any) -> Variant:
        """The variant with some fields of the specialisation changed. It may not fit."""
        return self._variants.get(replace(self.specialisation, **changes))

    def for_backend(self, backend: Backend) -> Variant:
        result = self.result.for_backend(backend)
        return self if result is self.result else Variant(self._variants, result)

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` gave the first time, which lives as long as the variant."""
        if key not in self._built:
            with self._building:
                if key not in self._built:
                    self._built[key] = in_default_mode(build)()
        built: T = self._built[key]
        return built

    @forking.deferred
    @in_default_mode
    def cuda(self, target: Target) -> CudaSource:
        from cube_magic.backends.cuda import CUDA, generate

        return generate(self.result.lowered(CUDA), target, self.specialisation.options.max_registers)

    def binary(self, target: Target, source: CudaSource | None = None) -> Binary:
        """`source` saves generating the code again."""
        return self.once(target, lambda: self._build(target, source or self.cuda(target)))

    def _build(self, target: Target, source: CudaSource) -> Binary:
        from cube_magic.backends.cuda.remarks import warnings_in
        from cube_magic.runtime.compile.cubins import build

        binary = build(source, target, self.specialisation.options)
        self._variants.show_warnings(warnings_in(binary.remarks, source))
        return binary

    @forking.deferred
    def inspect(self) -> Inspection:
        from cube_magic.backends.cuda import nvrtc
        from cube_magic.inspector import inspect

        @forking.deferred
        def build() -> Binary | None:
            target = self.specialisation.target
            return self.binary(target) if nvrtc.builds_for(target) else None

        return inspect(self.result, ran_on=self.ran_on, build=build)


class Variants:
    def __init__(self, function: CubeFunction) -> None:
        self.function = function
        self.last_launch: tuple[Any, ...] = ()
        """The fields of a Launch, which cost less to set."""
        self.dropped = 0
        """Counts the variants let go, so that whoever else holds some knows when to let go too."""
        self._known: dict[Hashable, Variant] = {}
        self._clock = itertools.count()
        self._shown: set[tuple[str, int, str]] = set()
        self._lock = forking.Lock()

    def get(self, specialisation: Specialisation) -> Variant:
        """Takes no lock for one that is current, so that a launch never waits for another thread's compile."""
        key = key_of(specialisation)
        if found := self._current(key):
            return found
        with self._lock:
            return self._current(key) or self._keep(key, self._compile(specialisation))

    def _current(self, key: Hashable) -> Variant | None:
        found = self._known.get(key)
        if found is None or not found.is_current():
            return None
        found.last_used = next(self._clock)
        return found

    def _compile(self, specialisation: Specialisation) -> Variant:
        result = compile_kernel(self.function, specialisation)
        if specialisation.cube_dim:
            return Variant(self, result)
        # It also serves whoever asks for the size that it chose.
        chosen = replace(specialisation, cube_dim=result.cube_dim)
        key = key_of(chosen)
        return self._current(key) or self._keep(key, Variant(self, replace(result, specialisation=chosen)))

    def _keep(self, key: Hashable, variant: Variant) -> Variant:
        known = self._known
        variant.last_used = next(self._clock)
        self.dropped += key in known
        known[key] = variant
        if len(known) > MOST_VARIANTS:
            del known[min(known.items(), key=lambda item: item[1].last_used)[0]]
            self.dropped += 1
        return variant

    def show_warnings(self, found: Iterable[Diagnostic]) -> None:
        """Each is shown once, however many variants have it."""
        for warning in found:
            identity = (warning.span.source.origin, warning.line, warning.message)
            if identity not in self._shown:
                warnings.warn_explicit(
                    str(warning), CompileWarning, f"<kernel {self.function.name}>", warning.line
                )
                self._shown.add(identity)


def key_of(specialisation: Specialisation) -> Hashable:
    """Unlike the specialisation itself, it tells a compile-time 1 from 1.0 and True."""
    arguments, *rest = vars(specialisation).values()
    return (*(fingerprint(a.value) if isinstance(a, Comptime) else a for a in arguments), *rest)
