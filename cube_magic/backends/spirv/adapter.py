"""What the code generator needs to know of an adapter. Nothing here asks a device."""

from __future__ import annotations

from dataclasses import dataclass

from cube_magic.diagnostics import Span, UnsupportedError
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Scalar

Instruction = tuple[OpDef, Scalar, Scalar]
"""A float instruction: its op, the type of its operands and that of its result."""


@dataclass(frozen=True)
class Adapter:
    """The defaults are the least that Vulkan promises."""

    name: str = "this adapter"
    plane_dim: int = 0
    """0 if it has no subgroup operations."""
    max_shared: int = 16_384
    max_buffers: int = 4
    has_int64: bool = False
    has_float64: bool = False
    has_int64_atomics: bool = False
    has_float_atomics: bool = False
    exact: frozenset[Instruction] = frozenset()
    """Those that were seen to round as IEEE 754 does, denormals included."""
    exact_on_normals: frozenset[Instruction] = frozenset()
    cuts_loops_short: bool = False
    """Older lavapipe leaves every loop, in silence, once a plane has made 65,535 passes in all. It also runs
    loops for the lanes that a cube's last plane lacks, where they may never end."""
    fences_are_barriers: bool = False
    """Older lavapipe takes a fence for a cube's barrier, and drops the planes that have not finished with the first."""

    def wording(self, problem: str, cure: str = "") -> tuple[str, str]:
        """An error's message and hint."""
        hint = f"{cure}, or run it on another back end." if cure else "Run it on another back end."
        return f"on {self.name}, the Vulkan back end {problem}", hint

    def refusal(self, span: Span, problem: str, cure: str = "") -> UnsupportedError:
        return UnsupportedError(span, *self.wording(problem, cure))
