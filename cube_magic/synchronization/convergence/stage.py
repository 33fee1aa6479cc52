"""Sees to it that no op runs with only a part of its team: that is refused where it is proved, and else a fault."""

from __future__ import annotations

from collections.abc import Mapping

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Kernel, Op
from cube_magic.ir.rewrite import stretches
from cube_magic.lint.collectives import COLLECTIVES, CUBE, GROUP, PLANE, Collective, unproved
from cube_magic.lint.divergence_causes import why_divergent
from cube_magic.lint.divergent_collectives import Absences
from cube_magic.synchronization.convergence.arrivals import ArrivalCheck, GroupArrivalCheck
from cube_magic.synchronization.convergence.instrumentation import Instrumentation
from cube_magic.synchronization.convergence.lane_counts import count_at_barriers, count_whole_planes
from cube_magic.synchronization.convergence.uniform_values import check_uniforms
from cube_magic.wording import place

_Doubts = Mapping[Collective, Mapping[Op, Op]]
"""For each team its unproved ops, and the branch that may part it there."""


def check_convergence(kernel: Kernel, *, at_run_time: bool) -> None:
    kinds = {op.kind for op in kernel.walk()}
    if ops.UNIFORM not in kinds and not any(team.must_run(kind) for team in COLLECTIVES for kind in kinds):
        return
    uniformity = Uniformity(kernel)
    doubts = {team: unproved(uniformity, team) for team in COLLECTIVES}
    if any(doubts.values()):
        _refuse_absences(uniformity, doubts)
    if at_run_time:
        if ops.NAMED_SYNC in kinds:
            _refuse_doubts(uniformity, doubts)
        added = Instrumentation(kernel)
        has_plane_ops = any(kind.among not in (None, ops.Among.CUBE) for kind in kinds)
        _add_tests(added, uniformity, doubts, has_plane_ops)
        check_uniforms(added, has_plane_ops)
        added.apply()


def _refuse_absences(uniformity: Uniformity, doubts: _Doubts) -> None:
    absences = Absences(uniformity)
    for team, branches in doubts.items():
        for op, branch in branches.items():
            if units := absences.at(op, team):
                message = f"{team.demand(op)}, but unit {units[0]} does so without unit {units[1]}"
                raise CompileError(op.span, f"{message}: {why_divergent(uniformity, branch)}", team.cure)


def _refuse_doubts(uniformity: Uniformity, doubts: _Doubts) -> None:
    """Units that fail a test return, and on a GPU a named barrier would wait for them for ever."""
    for team, branches in doubts.items():
        for op, branch in branches.items():
            raise CompileError(
                op.span,
                f"{team.demand(op)}, and in a kernel with `sync_named` that must be proved, but "
                f"{why_divergent(uniformity, branch)}",
                f"{team.cure} If the condition is the same in every unit, say so with `uniform(...)`.",
            )


def _add_tests(added: Instrumentation, uniformity: Uniformity, doubts: _Doubts, has_plane_ops: bool) -> None:
    cube, plane, whole_plane, group = (_faults(added.kernel, team, doubts[team]) for team in COLLECTIVES)
    if has_plane_ops and cube:
        split = {op: message for op, message in cube.items() if not uniformity.is_proved_in_plane(op)}
        count_at_barriers(added, split, uniformity.planes)
    count_whole_planes(added, whole_plane | group)
    for call, team, faults in (
        (ArrivalCheck, CUBE, cube),
        (ArrivalCheck, PLANE, plane),
        (GroupArrivalCheck, GROUP, group),
    ):
        if faults:
            call(added, faults, team.divergence(uniformity)).add(f"barrier check of {team.name}")


def _faults(kernel: Kernel, team: Collective, branches: Mapping[Op, Op]) -> dict[Op, str]:
    """The ops to test, with their messages. A team that was whole at one op stays so to the end of its stretch."""
    stretch_of = stretches(kernel) if branches else {}
    first: dict[Op, Op] = {}
    for op in branches:
        first.setdefault(stretch_of[op], op)
    return {
        op: f"{team.demand(op)}, but only some did: they can part on {place(branches[op].span)}"
        for op in first.values()
    }
