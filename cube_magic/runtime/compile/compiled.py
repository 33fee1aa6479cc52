"""One variant of a kernel: what `kernel.compile` returns."""

from __future__ import annotations

from dataclasses import fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from cube_magic import forking
from cube_magic.allocator.packing import Layout
from cube_magic.analysis.references import written_arrays
from cube_magic.diagnostics import Diagnostic
from cube_magic.float_mode import in_default_mode
from cube_magic.ir.hopper import TileMap, tile_maps
from cube_magic.ir.printer import print_kernel
from cube_magic.pipeline import Compiled, Options
from cube_magic.runtime.errors import without_our_frames
from cube_magic.runtime.settings import Settings
from cube_magic.runtime.shapes import check_limits
from cube_magic.targets import Target

if TYPE_CHECKING:
    from cube_magic.advice import Advice
    from cube_magic.backends.cuda import CudaSource
    from cube_magic.backends.cuda.nvrtc import Binary
    from cube_magic.inspector import Inspection
    from cube_magic.runtime.compile.variants import Variants
    from cube_magic.runtime.devices import Device, Program


class CompiledKernel:
    """What `kernel.compile` returns: a kernel for one kind of arguments, one cube size and one set of options.

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> double.compile(cube_dim=64, arch="sm_86")
    <compiled kernel double: 64 units, 0 B of shared memory, for sm_86>
    """

    def __init__(self, variants: Variants, result: Compiled) -> None:
        self.result = result
        self.kernel = result.kernel
        """The final IR."""
        self.specialisation = result.specialisation
        self.ran_on: str | None = None
        """Where it last ran."""
        self.last_used = 0
        """By the clock of its kernel's variants."""
        self._variants = variants
        self._code = result.function.function.__code__
        self._programs: dict[Device, Program] = {}
        self._binaries: dict[Target, Binary] = {}
        self._loading = forking.Lock()

    @property
    def layout(self) -> Layout:
        """Where each shared buffer lies, in bytes.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> layout = reverse.compile(cube_dim=64).layout
        >>> layout.size, layout["tile"].offset
        (256, 0)
        """
        return self.result.allocation.layout

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What the compiler warns of, each with its `line` and `message`.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().warnings
        ()
        """
        return self.result.warnings

    @forking.cached_property
    def advice(self) -> tuple[Advice, ...]:
        """Edits that would save shared memory, each with its `line`, its `message` and the bytes that it `saves`.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> reverse.compile().advice
        ()
        """
        from cube_magic.advice import advise

        return advise(self.result)

    @property
    def ir(self) -> str:
        """The optimized intermediate representation, as text.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> "barrier" in reverse.compile().ir
        True
        """
        return print_kernel(self.kernel)

    @property
    def cuda_source(self) -> str:
        """The generated CUDA C++.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> "__global__" in double.compile().cuda_source
        True
        """
        return self.cuda(self.specialisation.target).text

    @property
    def cubin(self) -> bytes:
        """The machine code for the architecture that it is compiled for. This needs NVRTC, and no GPU.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().cubin[1:4]
        b'ELF'
        """
        return self.binary(self.specialisation.target).cubin

    @property
    def registers(self) -> int:
        """The registers of one unit, on the architecture that it is compiled for. This needs NVRTC, and no GPU.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().registers <= 32
        True
        """
        return self.binary(self.specialisation.target).registers

    @forking.cached_property
    def written(self) -> frozenset[str]:
        """The names of the array parameters that it may write."""
        return frozenset(param.name for param in written_arrays(self.kernel))

    @forking.cached_property
    def tile_maps(self) -> tuple[TileMap, ...]:
        return tile_maps(self.kernel)

    @property
    def fits(self) -> bool:
        return self.layout.size <= self.specialisation.target.max_shared_per_cube

    def is_current(self) -> bool:
        """False once the kernel's code, or a global or helper that it read, has changed."""
        return self._code is self.result.function.function.__code__ and self.result.dependencies.hold()

    def require_fit(self) -> CompiledKernel:
        """Raises if it needs more shared memory than its architecture has, and else shows its warnings."""
        if not self.fits:
            with forking.deferred:
                from cube_magic.advice import over_limit_error

                error = over_limit_error(self.result)
            assert error is not None
            raise error
        self._variants.show_warnings(self.warnings)
        return self

    @without_our_frames
    def vary(self, **options: Any) -> CompiledKernel:
        """The variant for the same arguments under other options of `@cube(...)`. It may not fit."""
        settings, old = Settings.of(**options), self.specialisation
        new = replace(
            old,
            cube_dim=settings.cube_dim or old.cube_dim,
            target=settings.arch or old.target,
            options=options_of(settings, old.options),
        )
        check_limits((1, 1, 1), new.cube_dim or self.kernel.cube_dim, new.target)
        return self._variants.get(new)

    @forking.deferred
    def inspect(self) -> Inspection:
        """The inspector: a picture of its shared memory in a notebook, and `text()`, `svg()` or `html()` elsewhere.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> "tile" in reverse.compile().inspect().text()
        True
        """
        from cube_magic.backends.cuda import nvrtc
        from cube_magic.inspector import inspect

        @forking.deferred
        def build() -> Binary | None:
            target = self.specialisation.target
            return self.binary(target) if nvrtc.builds_for(target) else None

        return inspect(self.result, ran_on=self.ran_on, build=build)

    @without_our_frames
    @forking.deferred
    def save(self, path: str | PathLike[str]) -> None:
        """Writes a standalone `.cu` file, or the `.cubin`, as the path's suffix says.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().save("double.cu")
        >>> from pathlib import Path
        >>> "__global__" in Path("double.cu").read_text()
        True
        """
        from cube_magic.runtime.compile.standalone import save

        save(self, path)

    @forking.deferred
    @in_default_mode
    def cuda(self, target: Target) -> CudaSource:
        from cube_magic.backends.cuda import CUDA, generate

        return generate(self.result.lowered(CUDA), target, self.specialisation.options.max_registers)

    @forking.deferred
    @in_default_mode
    def binary(self, target: Target, source: CudaSource | None = None) -> Binary:
        """`source` saves generating the code again."""
        from cube_magic.backends.cuda.remarks import warnings_in
        from cube_magic.runtime.compile.cubins import build

        if target not in self._binaries:
            source = source or self.cuda(target)
            binary = build(source, target, self.specialisation.options)
            self._variants.show_warnings(warnings_in(binary.remarks, source))
            self._binaries[target] = binary
        return self._binaries[target]

    def program(self, device: Device) -> Program:
        return self._programs.get(device) or self._load(device)

    @in_default_mode
    def _load(self, device: Device) -> Program:
        with self._loading:
            if device not in self._programs:
                self._programs[device] = device.load(self)
            return self._programs[device]

    def __dir__(self) -> list[str]:
        """What docs/launching.md promises. The other attributes are for the package itself."""
        return ["advice", "cubin", "cuda_source", "inspect", "ir", "layout", "registers", "save", "warnings"]

    def __repr__(self) -> str:
        spec = self.specialisation
        return (
            f"<compiled kernel {self.kernel.name}: {self.kernel.units} units, "
            f"{self.layout.size:,} B of shared memory, for {spec.target.name}>"
        )

    @forking.deferred
    def _repr_mimebundle_(self, **choices: object) -> dict[str, str]:
        return self.inspect().mimebundle()


def options_of(settings: Settings, defaults: Options) -> Options:
    given = settings.given()
    return replace(defaults, **{f.name: given[f.name] for f in fields(Options) if f.name in given})
