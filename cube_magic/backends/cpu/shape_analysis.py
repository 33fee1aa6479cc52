"""Finds the shape of every value, and where the lanes of a plane part and meet again.

Unlike `analysis.uniformity` this looks within one plane, and only at lanes that run together: the counter of
`range(UNIT_POS, n, 256)` counts up with the lane in every pass, although lanes leave the loop at different
times.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from cube_magic.backends.cpu import vector_shapes
from cube_magic.backends.cpu.vector_shapes import UNIFORM, VARYING, Shape
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rows import Result
from cube_magic.ir.types import I32, Space


@dataclass(eq=False)
class Join:
    """Where jumps meet: the end of an `if`, a block or a loop, or of one pass of a loop."""

    values: Sequence[Value]
    ends_loop: bool = False
    ends_section: bool = False
    """Lanes may be split at a spin before it, and so run each op there at different times. See lowering/sections.py."""
    divergent: bool = False
    """Lanes that set out together may arrive apart, so a jump leaves its lanes to wait for the rest."""
    leaky: bool = False
    """Some lanes may arrive while others jump past it."""
    jumps: set[Op] = field(default_factory=set)
    repeats: bool = False
    """A jump comes from within a loop or a section."""

    @property
    def merges(self) -> bool:
        """Whether lanes may bring values that were computed apart."""
        return self.divergent and (self.repeats or len(self.jumps) > 1)


def position_steps(cube_dim: Sequence[int], axis: int) -> list[tuple[ops.OpDef, int]]:
    """What turns a unit's flat position into its position along an axis."""
    x, y, z = cube_dim
    below, above = ((1, y * z), (x, z), (x * y, 1))[axis]
    if cube_dim[axis] == 1:
        return [(ops.MUL, 0)]
    return [(ops.QUOTIENT, below)] * (below > 1) + [(ops.REMAINDER, cube_dim[axis])] * (above > 1)


class ShapeAnalysis:
    """Starts from the hope that nothing diverges, and walks the kernel until no fact changes."""

    def __init__(self, kernel: KernelIR) -> None:
        self._cube_dim = kernel.cube_dim
        self._shapes: dict[Value, Shape] = {}
        self._open: list[Join] = []
        self.ends: dict[Op, Join] = {}
        self.passes: dict[Op, Join] = {}
        for op in kernel.walk():
            if op.regions:
                is_section = op.kind is ops.BLOCK and op.attr is True
                self.ends[op] = Join(op.results, op.kind in ops.LOOPS, is_section, divergent=is_section)
            if op.kind in ops.LOOPS:
                self.passes[op] = Join(op.carried)
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(kernel.body)

    def shape(self, value: Value) -> Shape:
        return (
            vector_shapes.of_constant(value)
            if isinstance(value, Constant)
            else self._shapes.get(value, UNIFORM)
        )

    def _visit(self, region: Region, owner: Op | None = None) -> None:
        for op in region.ops:
            if op.regions:
                self._visit_nested(op)
            elif op.kind.is_terminator:
                self._jump(op, self.target(op, owner))
            elif op.results:
                self._shapes.update(dict.fromkeys(op.results, self._shape_of_results(op)))

    def target(self, jump: Op, owner: Op | None) -> Join | None:
        """None for `return`. `owner` is the op whose region the jump ends."""
        if jump.kind is ops.YIELD:
            assert owner is not None
            return self.ends[owner]
        return (self.passes if jump.kind is ops.CONTINUE else self.ends).get(jump.attr)

    def _shape_of_results(self, op: Op) -> Shape:
        operands = [self.shape(operand) for operand in op.operands]
        if op.kind.evaluate:
            return vector_shapes.of_result(op.kind, operands, op.operands[0].type, op.result.type)
        if op.kind is ops.UNIT_POS:
            shape = vector_shapes.FLAT_POSITION
            for kind, number in position_steps(self._cube_dim, op.attr):
                shape = vector_shapes.of_result(kind, [shape, vector_shapes.of_number(number)], I32, I32)
            return shape
        if op.kind in (ops.LOAD, ops.LOAD_READ_ONLY) and op.operands[0].type is not Space.LOCAL:
            return vector_shapes.flat(*operands)
        if op.kind in (ops.CHECK, ops.UNIFORM):
            return operands[0]
        return UNIFORM if op.kind.is_constant or op.kind.result is Result.PER_PLANE else VARYING

    def _visit_nested(self, op: Op) -> None:
        end, depth = self.ends[op], len(self._open)
        self._open.append(end)
        if op.kind is ops.IF and not self.shape(op.operands[0]).is_uniform:
            self._mark(end, "divergent")
        if op.kind in ops.LOOPS:
            for carried, initial in zip(op.carried, op.initial):
                self._widen(carried, self.shape(initial))
            if op.kind is ops.FOR:
                self._count(op)
            self._open.append(self.passes[op])
        for region in op.regions:
            self._visit(region, op)
        del self._open[depth:]

    def _count(self, loop: Op) -> None:
        start, stop, step = (self.shape(bound) for bound in loop.operands[:3])
        counter = loop.regions[0].args[0]
        self._widen(counter, start)
        self._widen(counter, vector_shapes.of_result(ops.ADD, [self.shape(counter), step], I32, I32))
        now = self.shape(counter)
        rising = (step.number or 0) > 0
        test = (
            vector_shapes.of_result(ops.LT, [now, stop], I32, I32)
            if rising
            else vector_shapes.flat(now, stop, step)
        )
        if not test.is_uniform:
            self._mark(self.ends[loop], "divergent")
        self._arrive(loop, self.ends[loop], loop.carried, repeats=True)

    def _jump(self, jump: Op, target: Join | None) -> None:
        apart = repeats = False
        for join in reversed(self._open):
            apart |= join.divergent
            repeats |= join.ends_loop or join.ends_section
            if apart:
                self._mark(join, "divergent" if join is target else "leaky")
            if join is target:
                self._arrive(jump, join, jump.operands, repeats)
                return

    def _arrive(self, jump: Op, join: Join, values: Sequence[Value], repeats: bool) -> None:
        if jump not in join.jumps:
            join.jumps.add(jump)
            join.repeats |= repeats
            self._changed = True
        for receiver, value in zip(join.values, values):
            self._widen(receiver, VARYING if join.merges else self.shape(value))

    def _widen(self, value: Value, shape: Shape) -> None:
        known = self._shapes.get(value)
        self._shapes[value] = vector_shapes.join(known or shape, shape)
        self._changed |= self._shapes[value] != known

    def _mark(self, join: Join, fact: str) -> None:
        self._changed |= not getattr(join, fact)
        setattr(join, fact, True)
