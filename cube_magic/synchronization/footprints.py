"""Which units may touch which bytes of a shared buffer, as far as their positions tell."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from cube_magic.analysis.positions import Numbers, Positions
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Access, Constant, Kernel, Op, Value
from cube_magic.ir.types import BOOL

_MOST_CHOICES = 1024
_DEEPEST = 32


class Footprints:
    def __init__(self, kernel: Kernel, positions: Positions) -> None:
        self._units = kernel.units
        self._positions = positions

    def meet(self, buffer: Buffer, these: Iterable[Op], those: Iterable[Op], group: int) -> bool:
        """Whether one group of neighbours may touch a byte in `these` accesses, and another in `those`."""
        (low, high), (other_low, other_high) = self._touchers(buffer, these), self._touchers(buffer, those)
        differ = np.minimum(low, other_low) // group != np.maximum(high, other_high) // group
        return bool((differ & (high >= 0) & (other_high >= 0)).any())

    def _touchers(self, buffer: Buffer, accesses: Iterable[Op]) -> tuple[Numbers, Numbers]:
        """For each byte, the first and the last unit that may touch it. The last is -1 if none does."""
        low, high = np.full(buffer.size, self._units), np.full(buffer.size, -1)
        for access in (access for op in accesses for access in op.accesses if access.is_shared):
            units, extent = np.flatnonzero(self._positions.present(access.op)), access.extent
            offsets = extent and _Choices(self._positions, access).of(extent.offset)
            if extent is None or offsets is None:
                np.minimum(low, units.min(initial=self._units), out=low)
                np.maximum(high, units.max(initial=-1), out=high)
                continue
            _, scale, width = extent
            starts = np.broadcast_to(offsets, (len(offsets), self._units))[:, units].astype(np.int64) * scale
            inside = (starts >= 0) & (starts <= buffer.size - width)
            starts, owners = starts[inside], np.broadcast_to(units, inside.shape)[inside]
            for byte in range(width):
                np.minimum.at(low, starts + byte, owners)
                np.maximum.at(high, starts + byte, owners)
        return low, high


class _Choices:
    """The numbers that values may have at one access: a column for each unit, and a row for each choice."""

    def __init__(self, positions: Positions, access: Access) -> None:
        self._positions = positions
        self._lengths = _checked_indices(access.guard)
        self._known: dict[Value, Numbers | None] = {}

    def of(self, value: Value) -> Numbers | None:
        return self._of(value, _DEEPEST)

    def _of(self, value: Value, depth: int) -> Numbers | None:
        if value not in self._known:
            choices = self._derived(value, depth) if depth else None
            length = 2 if value.type is BOOL else self._lengths.get(value, 0)
            if choices is None and 0 < length <= _MOST_CHOICES:
                choices = np.arange(length).astype(value.scalar.dtype)[:, None]
            self._known[value] = choices
        return self._known[value]

    def _derived(self, value: Value, depth: int) -> Numbers | None:
        if (numbers := self._positions.numbers(value)) is not None:
            return numbers.reshape(1, -1)
        op = value.op
        if op is None or value.scalar.is_float:
            return None
        if op.kind is ops.FOR and value is op.regions[0].args[0]:
            return self._counted(op, value)
        if op.kind.evaluate is None:
            return None
        operands = [choices for each in op.operands if (choices := self._of(each, depth - 1)) is not None]
        counts = [len(choices) for choices in operands]
        if len(operands) < len(op.operands) or np.prod(counts) > _MOST_CHOICES:
            return None
        rows = np.indices(counts).reshape(len(counts), -1)
        return op.evaluate([choices[row] for choices, row in zip(operands, rows)])

    def _counted(self, loop: Op, counter: Value) -> Numbers | None:
        """A unit that makes fewer passes than another repeats its first in the rows that are left."""
        start, stop, step = map(self._positions.numbers, loop.operands[:3])
        if stop is None and counter in self._lengths:
            stop = np.array(self._lengths[counter])
        if start is None or stop is None or step is None or (step <= 0).any():
            return None
        passes = -((int(start.min()) - int(stop.max())) // int(step.min()))
        if passes > _MOST_CHOICES:
            return None
        counts = start + step * np.arange(max(passes, 1))[:, None]
        return np.where(counts < stop, counts, start).astype(counter.scalar.dtype)


def _checked_indices(guard: Value) -> dict[Value, int]:
    """The indices that are in bounds wherever a guard holds, with their lengths."""
    lengths: dict[Value, int] = {}
    pending = [guard]
    for op in (condition.op for condition in pending):
        if op and op.kind in (ops.AND, ops.CHECK):
            pending += op.operands[: 2 if op.kind is ops.AND else 1]
        elif op and op.kind is ops.IN_BOUNDS and isinstance(length := op.operands[1], Constant):
            lengths[op.operands[0]] = int(length.number)
    return lengths
