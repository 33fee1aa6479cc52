"""What a launch promises about a kernel's inputs, and about the products that indices are made of."""

from __future__ import annotations

from collections import Counter

from cube_magic.analysis.ranges.intervals import WHOLE, Interval
from cube_magic.analysis.ranges.knowledge import Knowledge
from cube_magic.analysis.ranges.prover import is_in_bounds
from cube_magic.ir import ops
from cube_magic.ir.memory import INDEX_LIMIT, ArrayParam
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.ir.types import I32, WIDEST_ACCESS

INPUTS = (ops.UNIT_POS, ops.CUBE_POS, ops.CUBE_COUNT, ops.SCALAR, ops.EXTENT, ops.STRIDE, ops.MISALIGNMENT)

_BEYOND_ANY_MACHINE = 1 << 62
"""More bytes than an address space has, and more units than a launch could ever finish."""

_Polynomial = dict[int, int]
"""In the three cube counts. A term's key has one bit for each axis whose count is a factor of it."""


class Launch:
    def __init__(self, kernel: KernelIR, known: Knowledge) -> None:
        self.kernel = kernel
        self.known = known
        is_narrow = kernel.index_type is I32
        self.largest_index = INDEX_LIMIT - 1 if is_narrow else kernel.index_type.max
        self.largest_total = (INDEX_LIMIT if is_narrow else _BEYOND_ANY_MACHINE) - 1
        self.most_cubes = self.largest_total // kernel.units
        self.extents: dict[tuple[ArrayParam, int], Value] = {}
        self.ceilings: dict[Value, _Polynomial] = {}
        """For values made of cube positions and counts. The counts are limited only by their product."""

    def input(self, op: Op) -> Interval:
        is_narrow = self.kernel.index_type is I32
        signed = (-self.largest_index, self.largest_index) if is_narrow else WHOLE[op.result.type]
        match op.kind:
            case ops.UNIT_POS:
                return 0, self.kernel.cube_dim[op.attr] - 1
            case ops.CUBE_POS:
                self.ceilings[op.result] = {1 << op.attr: 1, 0: -1}
                return 0, self.most_cubes - 1
            case ops.CUBE_COUNT:
                self.ceilings[op.result] = {1 << op.attr: 1}
                return 1, self.most_cubes
            case ops.EXTENT:
                self.extents[op.attr] = op.result
                return 0, self.largest_index
            case ops.MISALIGNMENT:
                return 0, 0 if op.attr.aligned else WIDEST_ACCESS - 1
            case ops.SCALAR if op.attr.typing != "index":
                return WHOLE[op.result.type]
        return signed

    def grid_ceiling(self, op: Op, a: Interval, b: Interval) -> int | None:
        """The most that an `add` or `mul` can give, if cube positions or counts go into it."""
        x, y = op.operands
        if not ((x.op and x in self.ceilings) or (y.op and y in self.ceilings)) or min(a[0], b[0]) < 0:
            return None
        first, second = self.ceilings.get(x, {0: a[1]}), self.ceilings.get(y, {0: b[1]})
        if op.kind is ops.ADD:
            terms = [*first.items(), *second.items()]
        elif any(p & q for p in first for q in second):
            return None
        else:
            terms = [(p | q, first[p] * second[q]) for p in first for q in second]
        ceiling: Counter[int] = Counter()
        for axes, coefficient in terms:
            ceiling[axes] += coefficient
        most = sum(k * self.most_cubes if axes and k > 0 else k for axes, k in ceiling.items())
        if most <= op.result.scalar.max:
            self.ceilings[op.result] = ceiling
        return most

    def stride_reach(self, product: Op) -> int | None:
        """The most, in magnitude, that a `mul` can give if it is of a stride and an index along that axis."""
        for index, stride in (product.operands, product.operands[::-1]):
            if stride.op and stride.op.kind is ops.STRIDE:
                extent = self.extents.get(stride.op.attr)
                if extent and is_in_bounds(self.known, index, extent):
                    return int(self.largest_total // stride.op.attr[0].element.size)
        return None
