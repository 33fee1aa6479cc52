"""Which units may touch which bytes of a shared buffer, as far as their positions tell."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from cube_magic.analysis.positions import Numbers, Positions
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Access, Constant, KernelIR, Op, Value
from cube_magic.ir.types import BOOL

_MOST_CHOICES = 1024
_DEEPEST = 32
_LONGEST_SUM = 8
_LARGEST_MODULUS = 1 << 30


class Footprints:
    def __init__(self, kernel: KernelIR, positions: Positions) -> None:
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
            offsets = extent and _Choices(self._positions, access).below(
                extent.offset, buffer.size // extent.unit
            )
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

    def below(self, value: Value, limit: int) -> Numbers | None:
        """At least those from 0 up to the limit."""
        self._lengths.setdefault(value, limit)
        return self._of(value, _DEEPEST)

    def _of(self, value: Value, depth: int) -> Numbers | None:
        if value not in self._known:
            choices = self._derived(value, depth) if depth else None
            length = 2 if value.type is BOOL else self._lengths.get(value) or _bound(value)
            if choices is None and length > 0:
                choices = self._any_below(value, length)
            self._known[value] = choices
        return self._known[value]

    def _any_below(self, value: Value, length: int) -> Numbers | None:
        residues, modulus = self._congruence(value, _LONGEST_SUM)
        if length > modulus * _MOST_CHOICES:
            return None
        return (residues + np.arange(0, length, modulus)[:, None]).astype(value.scalar.dtype)

    def _congruence(self, value: Value, depth: int) -> tuple[Numbers, int]:
        """Each unit's remainder and the modulus, as of `top * CUBE_DIM + UNIT_POS` for any `top`.

        The modulus is a power of two, so that it survives wrapping.
        """
        op, modulus = value.op, min(_LARGEST_MODULUS, 1 << 8 * value.scalar.size)
        if value.scalar.is_float or value.type is BOOL:
            return np.array(0), 1
        if (numbers := self._positions.numbers(value)) is not None:
            return numbers.astype(np.int64) % modulus, modulus
        if not depth or op is None or op.kind not in (ops.ADD, ops.SUB, ops.MUL, ops.CAST):
            return np.array(0), 1
        (residues, first), *rest = (self._congruence(each, depth - 1) for each in op.operands)
        for others, second in rest:
            if op.kind is ops.MUL:
                factors = math.gcd(second, *others.flat), math.gcd(first, *residues.flat)
                residues, first = residues * others, math.gcd(first * factors[0], second * factors[1])
            else:
                residues = residues + others if op.kind is ops.ADD else residues - others
                first = math.gcd(first, second)
        modulus = math.gcd(modulus, first)
        return residues % modulus, modulus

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


def _bound(value: Value) -> int:
    """What a remainder or a masked value stays below, or 0."""
    op = value.op
    if op and op.kind in (ops.MOD, ops.AND) and isinstance(constant := op.operands[1], Constant):
        return int(constant.number) + (op.kind is ops.AND)
    return 0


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
