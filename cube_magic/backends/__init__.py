"""Each back end prints lowered IR as source or as a binary. None of them runs anything."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from cube_magic.ir.nodes import Kernel
from cube_magic.ir.rows import OpDef


@dataclass(frozen=True)
class Backend:
    """What the compiler knows of where a kernel will run. A device supplies it."""

    name: str
    plane_dim: int = 32
    lacks: frozenset[OpDef] = field(default=frozenset(), repr=False)
    """The ops that it refuses, which a stage that has a choice must not emit."""
    lowerings: tuple[Callable[[Kernel], None], ...] = field(default=(), repr=False)
    """The passes that turn the final IR into what it prints, in order."""


SIMULATOR = Backend("sim")
