"""Each back end prints lowered IR as source or as a binary. None of them runs anything."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from cube_magic.diagnostics import UnsupportedError
from cube_magic.ir import ops
from cube_magic.ir.hopper import needs_hopper
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.rows import OpDef


class Lack(NamedTuple):
    """Ops that a back end cannot run, and the error that a kernel with one gets."""

    kinds: frozenset[OpDef]
    message: str
    hint: str

    @staticmethod
    def of_hopper(where: str) -> Lack:
        return Lack(frozenset(ops.kinds(lambda kind: kind.hopper)), *needs_hopper(where))


@dataclass(frozen=True)
class Backend:
    """What the compiler knows of where a kernel will run. A device supplies it."""

    name: str
    plane_dim: int = 32
    lacks: tuple[Lack, ...] = field(default=(), repr=False)
    """A stage that has a choice must not emit these."""
    lowerings: tuple[Callable[[KernelIR], None], ...] = field(default=(), repr=False)
    """The passes that turn the final IR into what it prints, in order."""

    def require_support(self, kernel: KernelIR) -> None:
        for lack in self.lacks:
            if op := next((op for op in kernel.walk() if op.kind in lack.kinds), None):
                raise UnsupportedError(op.span, lack.message, lack.hint)


SIMULATOR = Backend("sim")
