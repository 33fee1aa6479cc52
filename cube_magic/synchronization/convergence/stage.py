"""Sees to it that no collective op runs with units missing: that is refused where it is proved, and else a fault."""

from __future__ import annotations

from collections.abc import Mapping

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.rewrite import stretches
from cube_magic.lint.collectives import COLLECTIVES, CUBE, GROUP, PLANE, Collective, Unproved, unproved
from cube_magic.lint.divergent_collectives import refuse_sure_divergence, refuse_unproved
from cube_magic.synchronization.convergence.arrivals import ArrivalCheck, GroupArrivalCheck
from cube_magic.synchronization.convergence.instrumentation import Instrumentation
from cube_magic.synchronization.convergence.lane_counts import count_at_barriers, count_whole_planes
from cube_magic.synchronization.convergence.uniform_values import check_uniforms
from cube_magic.wording import place


def check_convergence(kernel: KernelIR, *, at_run_time: bool) -> None:
    kinds = {op.kind for op in kernel.walk()}
    if ops.UNIFORM not in kinds and not any(
        collective.must_run(kind) for collective in COLLECTIVES for kind in kinds
    ):
        return
    uniformity = Uniformity(kernel)
    doubts = {collective: unproved(uniformity, collective) for collective in COLLECTIVES}
    if any(doubts.values()):
        refuse_sure_divergence(uniformity, doubts)
    if at_run_time:
        if ops.NAMED_SYNC in kinds:
            refuse_unproved(uniformity, doubts)
        patches = Instrumentation(kernel)
        has_plane_ops = any(kind.among not in (None, ops.Among.CUBE) for kind in kinds)
        _add_tests(patches, uniformity, doubts, has_plane_ops)
        check_uniforms(patches, has_plane_ops)
        patches.apply()


def _add_tests(
    patches: Instrumentation, uniformity: Uniformity, doubts: Unproved, has_plane_ops: bool
) -> None:
    cube, plane, whole_plane, group = (
        _faults(patches.kernel, collective, doubts[collective]) for collective in COLLECTIVES
    )
    if has_plane_ops and cube:
        split = {op: message for op, message in cube.items() if not uniformity.is_proved_in_plane(op)}
        count_at_barriers(patches, split, uniformity.planes)
    count_whole_planes(patches, whole_plane | group)
    for check, collective, faults in (
        (ArrivalCheck, CUBE, cube),
        (ArrivalCheck, PLANE, plane),
        (GroupArrivalCheck, GROUP, group),
    ):
        if faults:
            check(patches, faults, collective.divergence(uniformity)).add(
                f"barrier check of {collective.name}"
            )


def _faults(kernel: KernelIR, collective: Collective, branches: Mapping[Op, Op]) -> dict[Op, str]:
    """The ops to test, with their messages. Units that all came to one op stay together until some can jump away."""
    stretch_of = stretches(kernel) if branches else {}
    first: dict[Op, Op] = {}
    for op in branches:
        first.setdefault(stretch_of[op], op)
    return {
        op: f"{collective.demand(op)}, but only some did: they can diverge on {place(branches[op].span)}"
        for op in first.values()
    }
