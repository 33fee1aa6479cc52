"""What ops carry besides their operands, where that is more than a number or a declaration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from cube_magic.ir.types import Scalar


class Fault(Enum):
    INDEX = "index"
    """Details: an index and a length for each axis."""
    SLICE = "slice"
    """Details: the start, the stop and the length."""
    VIEW = "view"
    """A view that the buffer's shape, strides or alignment do not allow."""
    ZERO_DIVISION = "zero_division"
    ASSERTION = "assertion"
    DIVERGENCE = "divergence"
    """Units that must act alike have not."""


@dataclass(frozen=True, slots=True)
class Check:
    """The attribute of a `check` op."""

    fault: Fault
    buffer: str = ""
    message: str = ""
    """For the kinds that have no sentence of their own: a `str.format` template for the details."""

    def describe(self, details: Sequence[int]) -> str:
        if self.fault is Fault.INDEX:
            pairs = list(zip(details[::2], details[1::2]))
            axis, (index, length) = next((a, (i, n)) for a, (i, n) in enumerate(pairs) if not 0 <= i < n)
            where = f"axis {axis} of `{self.buffer}`" if len(pairs) > 1 else f"`{self.buffer}`"
            return f"index {index} is out of bounds for {where}, of length {length}"
        if self.fault is Fault.SLICE:
            start, stop, length = details
            return f"slice {start}:{stop} is out of bounds for `{self.buffer}`, of length {length}"
        return self.message.format(*details)


@dataclass(frozen=True, slots=True)
class Box:
    """A matrix in shared memory, as panels that stand side by side. Each panel is contiguous."""

    element: Scalar
    panels: int
    rows: int
    columns: int
    """Of one panel."""
    panel_stride: int
    """In bytes."""
    swizzled: bool = False
    transposed: bool = False
    """What is meant is the transpose of what is stored."""

    @property
    def row_bytes(self) -> int:
        return self.columns * self.element.size

    @property
    def panel_bytes(self) -> int:
        return self.rows * self.row_bytes

    @property
    def shape(self) -> tuple[int, int]:
        width = self.panels * self.columns
        return (width, self.rows) if self.transposed else (self.rows, width)

    def __str__(self) -> str:
        words = [self.element, self.panels, self.rows, self.columns, self.panel_stride]
        words += ["swizzled"] * self.swizzled + ["transposed"] * self.transposed
        return f"box({', '.join(map(str, words))})"
