"""Refuses a collective op where positions alone prove that one unit reaches it and another does not.

It follows one way through the kernel, with two masks: the units that surely get to an op, and those that may.
A loop with a run-time count is taken to make a pass, and the cube not to return as a whole. Nothing is sure
under any other run-time condition, since that code may never run.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from cube_magic.analysis.positions import Numbers
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Region
from cube_magic.ir.rewrite import exits_from
from cube_magic.lint.collectives import Collective, Unproved
from cube_magic.lint.divergence_causes import why_divergent


def refuse_sure_divergence(uniformity: Uniformity, doubts: Unproved) -> None:
    absences = _Absences(uniformity)
    for collective, branches in doubts.items():
        for op, branch in branches.items():
            if units := absences.at(op, collective):
                message = f"{collective.demand(op)}, but unit {units[0]} does so without unit {units[1]}"
                raise CompileError(
                    op.span, f"{message}: {why_divergent(uniformity, branch)}", collective.hint
                )


def refuse_unproved(uniformity: Uniformity, doubts: Unproved) -> None:
    """For a kernel with `sync_named`: units that fail a check return, and it would wait for them for ever."""
    for collective, branches in doubts.items():
        for op, branch in branches.items():
            raise CompileError(
                op.span,
                f"{collective.demand(op)}, and in a kernel with `sync_named` that must be proved, but "
                f"{why_divergent(uniformity, branch)}",
                f"{collective.hint} If the condition is the same in every unit, say so with `uniform(...)`.",
            )


class _Absences:
    def __init__(self, uniformity: Uniformity) -> None:
        self._uniformity = uniformity
        self._positions = uniformity.cube.positions
        self._nobody = np.zeros(uniformity.kernel.units, bool)
        self._masks: dict[Op, tuple[Numbers, Numbers]] = {}
        self._follow(uniformity.kernel.body, ~self._nobody, ~self._nobody)
        self._may_return = self._taking(op for op in uniformity.kernel.walk() if op.kind is ops.RETURN)

    def at(self, op: Op, collective: Collective) -> tuple[int, int] | None:
        """A unit that comes to `op`, and one that it needs there and that does not."""
        sure, possible = self._masks[op]
        absent = ~possible if collective.is_whole else ~possible & ~self._may_return
        leaders = collective.divergence(self._uniformity).positions.leaders
        for unit in np.flatnonzero(absent & np.isin(leaders, leaders[sure]))[:1]:
            return int((sure & (leaders == leaders[unit])).argmax()), int(unit)
        return None

    def _follow(self, region: Region, sure: Numbers, possible: Numbers) -> Numbers:
        """Gives the units that may yield."""
        for op in region.ops:
            self._masks[op] = sure, possible
            if op.kind is ops.IF:
                possible = self._branch(op, sure, possible)
            elif op.regions:
                self._follow(op.regions[0], *self._telling_pass(op, sure, possible))
            if op.regions:
                sure = sure & possible & ~self._taking(exits_from(op))
        return possible if region.terminator.kind is ops.YIELD else self._nobody

    def _branch(self, branch: Op, sure: Numbers, possible: Numbers) -> Numbers:
        taken = self._positions.numbers(branch.operands[0])
        if taken is None:
            then = otherwise = self._nobody, possible
        else:
            then, otherwise = (sure & taken, possible & taken), (sure & ~taken, possible & ~taken)
        return self._follow(branch.regions[0], *then) | self._follow(branch.regions[1], *otherwise)

    def _telling_pass(self, op: Op, sure: Numbers, possible: Numbers) -> tuple[Numbers, Numbers]:
        """Who makes the first pass that only some units make, or else the very first."""
        passes = self._positions.passes(op) if op.kind is ops.FOR else None
        if passes is None:
            differs = op.kind is ops.FOR and not all(map(self._uniformity.is_uniform, op.operands[:3]))
            return self._nobody if differs else sure, possible
        counts = np.broadcast_to(passes, possible.shape)[possible]
        number = counts.min() if len(set(counts.tolist())) > 1 else 0
        if number:
            ends = (jump for jump in op.regions[0].walk() if jump.kind is ops.BREAK and jump.attr is op)
            sure = sure & ~self._taking([*exits_from(op), *ends])
        return sure & (passes > number), possible & (passes > number)

    def _taking(self, jumps: Iterable[Op]) -> Numbers:
        """The units that may take one of these jumps, but for a `return` of all that are left."""
        partial = (op for op in jumps if op.kind is not ops.RETURN or not self._uniformity.is_proved(op))
        return np.asarray(np.logical_or.reduce([self._nobody, *map(self._positions.present, partial)]))
