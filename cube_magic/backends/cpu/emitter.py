"""The state that the rules share while a kernel is printed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from cube_magic.backends.cpu.launch import exits
from cube_magic.backends.cpu.llvm import Block
from cube_magic.backends.cpu.locals import Locals
from cube_magic.backends.cpu.plane import Lanes, Plane
from cube_magic.backends.cpu.schedule import Schedule
from cube_magic.backends.cpu.shape_analysis import ShapeAnalysis
from cube_magic.ir import records
from cube_magic.ir.nodes import Constant, KernelIR, Op, Value
from cube_magic.ir.ops import OpDef

Rule = Callable[["Emitter", Op], Lanes | Sequence[Lanes] | None]
"""Emits an op, and gives its results."""


class Emitter(Plane):
    def __init__(
        self,
        kernel: KernelIR,
        analysis: ShapeAnalysis,
        schedule: Schedule,
        locals: Locals,
        rules: Mapping[OpDef, Rule],
    ) -> None:
        super().__init__(schedule.f, schedule.lanes, kernel.definitions)
        self.kernel = kernel
        self.schedule = schedule
        self.locals = locals
        self.analysis = analysis
        self.sites = {op: number for number, op in enumerate(records.sites(kernel))}
        self.exits = {op: number for number, op in enumerate(exits(kernel))}
        self.idle: Block = schedule.strand_end
        """Where to go once no lane is left here: to the nearest lanes that wait their turn."""
        self.loop_depth = 0
        self._rules = rules
        self._values: dict[Value, Lanes] = {}

    def __getitem__(self, value: Value) -> Lanes:
        return Lanes.of_constant(value) if isinstance(value, Constant) else self._values[value]

    def all(self, values: Sequence[Value]) -> list[Lanes]:
        return [self[value] for value in values]

    def define(self, values: Sequence[Value], as_: Sequence[Lanes]) -> None:
        self._values.update(zip(values, as_, strict=True))

    def emit(self, op: Op) -> None:
        results = self._rules[op.kind](self, op)
        self.define(op.results, [results] if isinstance(results, Lanes) else results or ())
