"""The one list of stages, from a cube function to IR that a back end can print."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from cube_magic import forking
from cube_magic.allocator.allocation import Allocation, allocate
from cube_magic.backends import SIMULATOR, Backend
from cube_magic.diagnostics import CompileError, Diagnostic, UnsupportedError
from cube_magic.float_mode import in_default_mode
from cube_magic.frontend import translate
from cube_magic.frontend.host.bytecode import names_read
from cube_magic.ir import ops
from cube_magic.ir.hopper import NAMED_BARRIERS, require_hopper
from cube_magic.ir.memory import Param
from cube_magic.ir.nodes import Constant, KernelIR, Op
from cube_magic.ir.rewrite import expand
from cube_magic.ir.types import I32, Scalar
from cube_magic.ir.verifier import verify
from cube_magic.language.function import CubeFunction
from cube_magic.language.parameters import Comptime
from cube_magic.language.snapshot import Snapshot
from cube_magic.lint import lint, refuse_unawaited_copies
from cube_magic.optimizer import PASSES, promote_slots, register_warnings
from cube_magic.synchronization import (
    check_convergence,
    commit_before_waits,
    separate_lifetimes,
)
from cube_magic.synchronization.proxy_fences import fence_sites
from cube_magic.targets import DEFAULT_TARGET, Target


@dataclass(frozen=True)
class Options:
    checked: bool = True
    fast_math: bool = False
    reuse: bool = True
    max_registers: int | None = None
    checks_everything: bool = False
    """Even accesses through `.unchecked`."""


@dataclass(frozen=True)
class Specialisation:
    """Everything that a compiled kernel depends on, besides its source and the globals that it reads."""

    arguments: tuple[Param | Comptime, ...]
    """One for each parameter, in order."""
    cube_dim: tuple[int, int, int] | None
    """None leaves it to the compiler."""
    index_type: Scalar = I32
    target: Target = DEFAULT_TARGET
    options: Options = field(default_factory=Options)
    backend: Backend = SIMULATOR

    def with_every_check(self) -> Specialisation:
        return replace(self, options=replace(self.options, checks_everything=True))


@dataclass(frozen=True, eq=False)
class Compiled:
    """A kernel after the last stage. It may need more shared memory than the target has."""

    function: CubeFunction
    specialisation: Specialisation
    """As it was asked for."""
    kernel: KernelIR
    """Not lowered, so the simulator and any back end with planes of its size can take it."""
    allocation: Allocation
    warnings: tuple[Diagnostic, ...]
    dependencies: Snapshot

    @property
    def cube_dim(self) -> tuple[int, int, int]:
        """The one that was asked for, or else chosen."""
        return self.kernel.cube_dim

    def for_backend(self, backend: Backend) -> Compiled:
        """Compiled again if that back end has planes of another size, since the size is folded into the IR."""
        if backend.plane_dim == self.kernel.plane_dim:
            return self
        if not self.dependencies.hold():
            raise UnsupportedError(
                self.kernel.span,
                f"`{self.kernel.name}` was compiled for planes of {self.kernel.plane_dim} units and has changed "
                f"since, so it has no code for planes of {backend.plane_dim}",
                "Call `.compile()` again.",
            )
        return compile_kernel(self.function, replace(self.specialisation, backend=backend))

    def lowered(self, backend: Backend) -> KernelIR:
        """A copy that the back end can print."""
        return lower(self.for_backend(backend).kernel.copy(), backend)

    @property
    def barriers(self) -> int:
        """How many the hardware sets aside for a cube: up to the highest number that the kernel may name."""
        numbers = (op.operands[0] for op in self.kernel.walk() if op.kind in ops.NAMED_OPS)
        return max(
            (int(n.number) + 1 if isinstance(n, Constant) else NAMED_BARRIERS for n in numbers), default=1
        )


Observer = Callable[[str, KernelIR], None]
"""Is shown the kernel after each stage, by the stage's name. The next stage changes that same object."""


def verifier(stage: str, kernel: KernelIR) -> None:
    try:
        verify(kernel)
    except Exception as error:
        error.add_note(f"The IR of `{kernel.name}` is broken after `{stage}`. This is a bug in cube_magic.")
        raise


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nearly all that a compile allocates stays alive, so collecting would only make large kernels slow."""
    if not gc.isenabled():  # Another thread may have paused it, and will turn it on again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@forking.deferred
@in_default_mode
@collector_paused()
def compile_kernel(
    function: CubeFunction, specialisation: Specialisation, observe: Observer | None = None
) -> Compiled:
    observe = observe or _look_away
    kernel, warnings, dependencies = _translate(function, specialisation, observe)
    refuse_unawaited_copies(kernel)
    _run(check_convergence, kernel, observe, at_run_time=specialisation.options.checked)
    for optimize in PASSES:
        _run(optimize, kernel, observe)
    warnings += register_warnings(kernel)
    allocation = allocate(kernel, reuse=specialisation.options.reuse)
    _apply(allocation, kernel)
    observe("allocate", kernel)
    return Compiled(function, specialisation, kernel, allocation, tuple(warnings), dependencies)


@forking.deferred
@in_default_mode
@collector_paused()
def lower(kernel: KernelIR, backend: Backend, observe: Observer | None = None) -> KernelIR:
    """The last stages, in place. They wait until a device needs code, which advice never does."""
    backend.require_support(kernel)
    for lowering in backend.lowerings:
        _run(lowering, kernel, observe or _look_away)
    return kernel


def choose_cube_dim(function: CubeFunction) -> tuple[int, int, int]:
    reads_rows = names_read(function.function) & {"UNIT_POS_Y", "CUBE_POS_Y", "ABSOLUTE_POS_Y"}
    return (16, 16, 1) if reads_rows else (256, 1, 1)


@forking.deferred
@in_default_mode
def as_written(function: CubeFunction, specialisation: Specialisation) -> KernelIR:
    """The kernel for the checking simulator: not optimized, not allocated, and with every access checked.

    Divergent barriers and missing waits are left for the checker to find, which can say more about them.
    """
    return _translate(function, specialisation.with_every_check(), _look_away)[0]


def _translate(
    function: CubeFunction, spec: Specialisation, observe: Observer
) -> tuple[KernelIR, list[Diagnostic], Snapshot]:
    """The stages that decide errors and warnings, before any optimization can hide one."""
    kernel, warnings, dependencies = translate(
        function,
        spec.arguments,
        cube_dim=spec.cube_dim or choose_cube_dim(function),
        plane_dim=spec.backend.plane_dim,
        index_type=spec.index_type,
        checks="all" if spec.options.checks_everything else "default" if spec.options.checked else "none",
    )
    kernel.fast_math = spec.options.fast_math
    require_hopper(kernel, spec.target)
    observe("frontend", kernel)
    _run(promote_slots, kernel, observe)
    _run(commit_before_waits, kernel, observe)
    lint(kernel)
    _run(separate_lifetimes, kernel, observe)
    return kernel, warnings, dependencies


def _run(stage: Callable[..., object], kernel: KernelIR, observe: Observer, **options: bool) -> None:
    try:
        stage(kernel, **options)
    except CompileError:
        raise
    except Exception as error:
        error.add_note(f"The pass `{stage.__name__}` failed on `{kernel.name}`. This is a bug in cube_magic.")
        raise
    observe(stage.__name__, kernel)


def _apply(allocation: Allocation, kernel: KernelIR) -> None:
    kernel.offsets = dict(allocation.offsets)
    kernel.arena_size = allocation.layout.size
    if sites := allocation.barrier_sites:
        expand(kernel, lambda op: [op, Op(ops.BARRIER, (), (), op.span, attr=True)] if op in sites else None)
    if fences := fence_sites(kernel):
        expand(
            kernel,
            lambda op: [Op(ops.PROXY_FENCE, (), (), op.span, fences[op]), op] if op in fences else None,
        )


def _look_away(stage: str, kernel: KernelIR) -> None:
    pass
