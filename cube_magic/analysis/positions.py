"""Values that follow from a unit's position alone, worked out for every unit of the cube.

A cube has at most 1,024 units and its size is known, so the question whether `PLANE_POS == 0` can split a
plane is answered by trying, in whatever form the optimizer has left it.
"""

from __future__ import annotations

from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.types import Scalar

Numbers = np.ndarray[Any, Any]

_DEEPEST = 4
"""How far sums and products are taken apart."""


class Positions:
    """Compares units in groups of `group` neighbours: planes, or the whole cube."""

    def __init__(self, kernel: KernelIR, group: int) -> None:
        self._kernel = kernel
        units = np.arange(kernel.units)
        x, y, _ = kernel.cube_dim
        self._axes = (units % x, units // x % y, units // (x * y))
        self.group = group
        self.leaders = units - units % group
        """For each unit, the first of its group."""
        self._known: dict[Value, Numbers | None] = {}

    def agree_on(self, value: Value) -> bool:
        numbers = self.numbers(value)
        return numbers is not None and self._agree(numbers)

    def agree_on_passes(self, loop: Op) -> bool:
        """Whether a `for` makes as many passes in every unit, as `range(UNIT_POS, 1024, CUBE_DIM)` does."""
        passes = self.passes(loop)
        return passes is not None and self._agree(passes)

    def passes(self, loop: Op) -> Numbers | None:
        """How many a `for` makes in each unit."""
        start, stop, step = map(self.numbers, loop.operands[:3])
        if start is None or stop is None or step is None or not step.all():
            return None
        if max(max(-int(bound.min()), int(bound.max())) for bound in (start, stop, step)) >> 62:
            return None
        return np.asarray(np.maximum(-((start.astype(np.int64) - stop) // step), 0))

    def agree_on_quotient(self, op: Op, varying: Container[Value]) -> bool:
        """As on `ABSOLUTE_POS // PLANE_DIM`: a position, plus a common multiple of the group's size, divided
        by another. That size must be a power of two, so that wrapping moves a whole group.
        """
        group, divisor = self.group, _divisor(op)
        if divisor <= 0 or divisor % group or group & (group - 1):
            return False
        position = np.zeros((), np.int64)
        for term in _terms(op.operands[0], _DEEPEST):
            if (numbers := self.numbers(term)) is not None:
                position = position + numbers.astype(np.int64)
            elif term in varying or not _is_multiple(term, group, _DEEPEST):
                return False
        return self._agree(np.asarray(position // group))

    def groups_at(self, op: Op) -> set[int]:
        """The first unit of each group of neighbours from which some unit may get to `op`."""
        return set(self.leaders[self._present[op]].tolist())

    def present(self, op: Op) -> Numbers:
        """A mask of the units that no branch on their positions keeps from `op`."""
        return self._present[op]

    @cached_property
    def _present(self) -> dict[Op, Numbers]:
        present: dict[Op, Numbers] = {}
        nobody = np.zeros(self._kernel.units, bool)

        def follow(region: Region, here: Numbers) -> Numbers:
            for op in region.ops:
                present[op] = here
                if op.kind is ops.IF:
                    taken = self.numbers(op.operands[0])
                    then, otherwise = (here, here) if taken is None else (here & taken, here & ~taken)
                    here = follow(op.regions[0], then) | follow(op.regions[1], otherwise)
                elif op.regions:
                    follow(op.regions[0], here)
            return here if region.terminator.kind is ops.YIELD else nobody

        follow(self._kernel.body, ~nobody)
        return present

    def _agree(self, numbers: Numbers) -> bool:
        return numbers.ndim == 0 or numbers.tobytes() == numbers[self.leaders].tobytes()

    def numbers(self, value: Value) -> Numbers | None:
        """The value in each unit, or in all at once, if it follows from positions."""
        known = self._known
        pending = [value]
        while pending:
            top = pending[-1]
            if top not in known:
                inputs = _inputs(top)
                missing = next((operand for operand in inputs or () if known.get(operand) is None), None)
                if missing is not None and missing not in known:
                    pending.append(missing)
                    continue
                known[top] = None if inputs is None or missing is not None else self._evaluate(top)
            pending.pop()
        return known[value]

    def _evaluate(self, value: Value) -> Numbers:
        if isinstance(value, Constant):
            return value.array
        op = value.op
        assert op is not None
        if op.kind is ops.UNIT_POS:
            axis: int = op.attr
            return self._axes[axis].astype(value.scalar.dtype)
        return op.evaluate([self._known[operand] for operand in op.operands])


def _divisor(op: Op) -> int:
    """0 unless the op divides by a constant."""
    if op.kind not in (ops.FLOOR_DIV, ops.QUOTIENT, ops.SHR) or not isinstance(op.operands[1], Constant):
        return 0
    number = int(op.operands[1].number)
    return number if op.kind is not ops.SHR else 1 << number if 0 <= number < op.result.scalar.bits else 0


def _terms(value: Value, depth: int) -> list[Value]:
    if depth and value.op and value.op.kind is ops.ADD:
        return [term for operand in value.op.operands for term in _terms(operand, depth - 1)]
    return [value]


def _is_multiple(value: Value, factor: int, depth: int) -> bool:
    if isinstance(value, Constant):
        return value.number % factor == 0
    if not depth or value.op is None or value.op.kind not in (ops.ADD, ops.MUL):
        return False
    enough = any if value.op.kind is ops.MUL else all
    return enough(_is_multiple(operand, factor, depth - 1) for operand in value.op.operands)


def _inputs(value: Value) -> list[Value] | None:
    """What a value is computed from, or None if we do not compute it. A GPU may round floats otherwise."""
    if not isinstance(value.type, Scalar) or value.type.is_float:
        return None
    if value.op is None:
        return [] if isinstance(value, Constant) else None
    return value.op.operands if value.op.kind.evaluate or value.op.kind is ops.UNIT_POS else None
