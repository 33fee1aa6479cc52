"""A configuration that is compiled for one launch, and the reasons to pass one over."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from cube_magic.diagnostics import CompileError, KernelFault
from cube_magic.ir import ops
from cube_magic.ir.attributes import Fault
from cube_magic.ir.printer import print_kernel
from cube_magic.ir.types import F16, F64, Scalar
from cube_magic.runtime.autotune.agreement import epsilon_of
from cube_magic.runtime.autotune.roles import Roles, roles_of
from cube_magic.runtime.autotune.space import Configured
from cube_magic.runtime.errors import ArgumentValueError, LimitError

R = TypeVar("R")

_DEMANDS = (Fault.VIEW, Fault.ASSERTION)
"""The checks by which a configuration says what it needs of the arrays. Any other fault is a bug."""


class Unsuitable(Exception):
    """A configuration cannot take this launch."""

    def __init__(self, reason: str, shared_bytes: int | None = None, error: Exception | None = None) -> None:
        super().__init__(reason)
        self.shared_bytes = shared_bytes
        self.error = error
        """What a trial raised, which the user gets if no other configuration serves."""


class Candidate:
    def __init__(self, launch: Configured, checking: bool = False, every_check: bool = False) -> None:
        """Compiles as far as the layout, which says whether it fits. No machine code is built."""
        self.launch, self.config = launch, launch.config
        try:
            self.request = launch.request(checking)
            if 0 in self.request.cube_count:
                raise Unsuitable("it has no cubes")
            asked = self.request.specialisation
            variants = launch.kernel._launcher.variants
            self.variant = variant = variants.get(asked.with_every_check() if every_check else asked)
            if not variant.fits:
                limit = variant.specialisation.target.max_shared_per_cube
                raise Unsuitable(f"over the limit of {limit:,} B", variant.layout.size)
            self.request.admit(variant)
        except (CompileError, ArgumentValueError) as error:
            raise Unsuitable(getattr(error, "message", str(error))) from None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(print_kernel(self.variant.kernel).encode()).hexdigest()

    @cached_property
    def roles(self) -> Roles:
        return roles_of(self.variant.kernel)

    @cached_property
    def epsilon(self) -> float:
        """Of its coarsest floats. The tensor cores cut an f32 to the precision of an f16."""
        steps = list(self.variant.kernel.walk())
        types = {F64, *(value.type for op in steps for value in op.results)}
        types.update(F16 for op in steps if op.kind in (ops.MMA, ops.WGMMA))
        return max(epsilon_of(each.dtype) for each in types if isinstance(each, Scalar) and each.is_float)

    def is_a_demand(self, span: object) -> bool:
        checks = (op for op in self.variant.kernel.walk() if op.kind is ops.CHECK and op.span == span)
        return any(check.attr.fault in _DEMANDS for check in checks)

    def on_trial(self, run: Callable[[Candidate], R]) -> R:
        """For a run on copies. A device may yet refuse it, and so may its own checks."""
        # Not a `contextmanager`: since Python 3.12, an error through one keeps its frames in a cycle.
        size = self.variant.layout.size
        self.request.device.synchronize()  # an earlier launch's fault is not this one's
        try:
            return run(self)
        except (CompileError, LimitError) as error:
            raise Unsuitable(getattr(error, "message", str(error)), size, error) from None
        except KernelFault as fault:
            hint = f"{fault.hint} This was while tuning, with {self.config}.".lstrip()
            named = type(fault)(fault.span, fault.message, hint)
            if self.is_a_demand(fault.span):
                raise Unsuitable(fault.message, size, named) from None
            raise named from None
