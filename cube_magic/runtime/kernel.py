"""`@cube`, and the object that it makes. The compiler is not imported until a kernel needs it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, overload

from cube_magic import forking
from cube_magic.diagnostics import SourceError
from cube_magic.language.annotations import annotations_of
from cube_magic.language.function import CubeFunction
from cube_magic.language.types import spec_of
from cube_magic.runtime.errors import ArgumentTypeError, Refusal, without_our_frames
from cube_magic.runtime.methods import Launching
from cube_magic.runtime.settings import KernelOptions, Settings
from cube_magic.runtime.subscripts import Launchable
from cube_magic.runtime.subscripts import Shaped as Shaped  # pickles of format 1 name it here

if TYPE_CHECKING:
    from cube_magic.inspector import Inspection
    from cube_magic.runtime.benchmark import Timing
    from cube_magic.runtime.compile.compiled import CompiledKernel
    from cube_magic.runtime.launch.launcher import Launcher
    from cube_magic.simulator import Report

_NO_SETTINGS = Settings()


class Kernel(Launching, CubeFunction):
    """What `@cube` makes. `kernel[cube_count, cube_dim](*args)` launches it, and a kernel can call it as a helper.

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> double.name
    'double'
    """

    def __init__(
        self, function: Callable[..., Any], settings: Settings = _NO_SETTINGS, original: Kernel | None = None
    ) -> None:
        super().__init__(function)
        self._show_as(function)
        self._settings = settings
        self._original: Kernel = original or self
        """The kernel of which this is a copy with other options. They share their compiled variants."""
        self._copies: dict[Settings, Kernel] = original._copies if original else {settings: self}

    def on(self, backend: str) -> Kernel:
        """This kernel on one back end: "cuda", "vulkan", "cpu" or "sim".

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.on("sim")
        <kernel double backend=sim>
        """
        return self.options(backend=backend)

    @without_our_frames
    def options(self, **options: Unpack[KernelOptions]) -> Kernel:
        """A copy with some of the options of `@cube(...)` changed.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.options(checked=False)
        <kernel double checked=False>
        """
        settings = Settings.of(**options).over(self._settings)
        known = self._copies.get(settings)
        return known or self._copies.setdefault(settings, Kernel(self.function, settings, self._original))

    @without_our_frames
    def compile(self, /, *args: Any, cube_dim: Any = None, arch: Any = None, **kwargs: Any) -> CompiledKernel:
        """Compiles for example arguments, with no GPU and no launch.

        Arguments may be left out where annotations or defaults say enough. The keywords `cube_dim` and `arch`
        are as in `@cube(...)`.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile(cube_dim=64, arch="sm_86")
        <compiled kernel double: 64 units, 0 B of shared memory, for sm_86>
        """
        variant = self._launcher.preview(*args, cube_dim=cube_dim, arch=arch, **kwargs).require_fit()
        with forking.deferred:
            from cube_magic.runtime.compile.compiled import compiled_kernel
        return compiled_kernel(variant)

    @property
    def check(self) -> Launchable[Report]:
        """`kernel.check[cube_count, cube_dim](*args)` runs the kernel as written, and reports what is wrong.

        `kernel.check(cubes=[0, 7])[...]` runs only those cubes, and `write=False` leaves the arrays alone.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> [finding.kind for finding in double.check[1, 5](np.ones(4, np.float32)).findings]
        ['out-of-bounds']
        """
        return Launchable(self, "check", self._launcher.check)

    @property
    @forking.deferred
    def benchmark(self) -> Launchable[Timing]:
        """`kernel.benchmark[cube_count, cube_dim](*args)` times the kernel, and leaves the arrays alone.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.benchmark[1, 4](np.ones(4, np.float32)).median > 0  # in seconds
        True
        """
        from cube_magic.runtime.benchmark import benchmark

        return Launchable(self, "benchmark", partial(benchmark, self._launcher))

    def inspect(self, /, *examples: Any) -> Inspection:
        """The picture of the last launch, or else of what the annotations and `examples` compile to.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> "tile" in reverse.inspect().text()
        True
        """
        return self._launcher.inspect(examples, as_launched=self is self._original)

    @forking.cached_property
    def _launcher(self) -> Launcher:
        from cube_magic.runtime.launch.launcher import Launcher

        original = self._original
        return (
            Launcher(self, self._settings) if self is original else original._launcher.under(self._settings)
        )

    @forking.cached_property
    def _launch(self) -> Callable[..., None]:
        return self._launcher.launch

    @forking.deferred
    def __reduce__(self) -> str | tuple[Any, ...]:
        from cube_magic.runtime import pickling

        if self is not self._original:
            return pickling._copy, (self._original, self._settings)
        return self.function.__qualname__ if pickling.is_importable(self) else pickling.by_value(self)

    def _reduce_to_parts(self) -> str | tuple[Any, ...]:
        from cube_magic.runtime import pickling

        if self is not self._original or pickling.is_importable(self):
            return self.__reduce__()
        # In two steps, since helpers may refer to one another and to themselves.
        annotations = {name: a for name, a in annotations_of(self.function).items() if spec_of(a) is not None}
        state = (self.function, self._settings, annotations)
        return object.__new__, (Kernel,), state, None, None, pickling._initialise

    def __repr__(self) -> str:
        options = (
            f" {name}={getattr(value, 'name', value)}" for name, value in self._settings.given().items()
        )
        return f"<kernel {self.name}{''.join(options)}>"

    @forking.deferred
    def _repr_mimebundle_(self, **choices: object) -> dict[str, str]:
        try:
            return self.inspect().mimebundle()
        except (SourceError, Refusal) as error:
            return {"text/plain": f"{self!r}: {error}"}


@overload
def cube(function: Callable[..., Any], /, **options: Unpack[KernelOptions]) -> Kernel: ...
@overload
def cube(**options: Unpack[KernelOptions]) -> Callable[[Callable[..., Any]], Kernel]: ...
def cube(function: Callable[..., Any] | None = None, /, **options: Unpack[KernelOptions]) -> Any:
    """Makes a function a kernel: `@cube`, or `@cube(...)` with options.

    - `backend`: "cuda", "vulkan", "cpu" or "sim"
    - `arch`: the GPU to lay shared memory out for, such as "sm_86"
    - `cube_dim`: the cube's size for compiling without a launch
    - `checked`: False drops the bounds checks
    - `fast_math`: True allows approximate math functions, and flushes denormals
    - `max_registers`: a cap on the registers of one unit
    - `reuse`: False lays shared buffers end to end

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> x = np.ones(4, np.float32)
    >>> double[1, 4](x)
    >>> x.tolist()
    [2.0, 2.0, 2.0, 2.0]
    """
    settings = Settings.of(**options)
    if function is None:
        return functools.partial(cube, **options)
    if isinstance(function, Kernel):
        return Kernel(function.function, settings.over(function._settings))
    if not hasattr(function, "__code__"):
        raise ArgumentTypeError(
            f"`cube` takes a function made by `def`, not {function!r}. "
            "Options go by name, as in `@cube(backend='cpu')`"
        )
    return Kernel(function, settings)
