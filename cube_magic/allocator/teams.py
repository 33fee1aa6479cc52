"""Warns of ops that a whole plane, or a whole group of planes, must run together, where it may not.

Unlike a barrier, such an op also needs the units that have returned.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cube_magic.allocator.packing.problem import members
from cube_magic.allocator.wording import why_divergent
from cube_magic.analysis.divergence import Divergence
from cube_magic.analysis.positions import Positions
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import Diagnostic
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.ops import OpDef


@dataclass(frozen=True)
class _Team:
    kinds: frozenset[OpDef]
    divergence: Callable[[Uniformity], Divergence]
    message: str


_PLANE = (
    "All the units of a plane must run this %s together, but {why}. "
    "Branch on `PLANE_POS`, or guard only the accesses."
)
_GROUP = "All four planes of a group must run `{op}` together, but {why}. Branch on `PLANE_POS // 4`."
_TEAMS = (
    _Team(ops.MATRIX_OPS, lambda uniformity: uniformity.planes, _PLANE % "matrix operation"),
    _Team(ops.NAMED_OPS, lambda uniformity: uniformity.planes, _PLANE % "barrier"),
    _Team(ops.GROUP_OPS, lambda uniformity: uniformity.groups, _GROUP),
)


def split_teams(uniformity: Uniformity) -> Iterator[Diagnostic]:
    """One warning for each branch, at the first op that it may spoil."""
    for team in _TEAMS:
        together = [op for op in uniformity.flow.walk() if op.kind in team.kinds]
        if not together:
            continue
        first_spoiled: dict[Op, Op] = {}
        for op, branch in _splits(uniformity, team.divergence(uniformity), together):
            first_spoiled.setdefault(branch, op)
        for branch, op in first_spoiled.items():
            yield Diagnostic(op.span, team.message.format(op=op.kind, why=why_divergent(uniformity, branch)))


def _splits(uniformity: Uniformity, divergence: Divergence, together: list[Op]) -> Iterator[tuple[Op, Op]]:
    """Each op that only part of a team may reach, with the branch that keeps the rest away."""
    flow, positions = uniformity.flow, divergence.positions
    exits = [op for op in flow.walk() if op.kind is ops.RETURN and divergence.away[op]]
    passed = flow.spread({op: 1 << number for number, op in enumerate(exits)}, {})

    def culprits(op: Op) -> Iterator[Op]:
        for parted in (op, *(exits[number] for number in reversed(members(passed[op])))):
            teams = positions.teams_at(op) & positions.teams_at(parted)
            for place, branch in divergence.away[parted].items() if teams else ():
                # `away` names only the first branch that jumps to a place, so a jump may split any team.
                if place is not branch or teams & _teams_split_by(branch, positions):
                    yield branch

    return ((op, branch) for op in together if (branch := next(culprits(op), None)))


def _teams_split_by(branch: Op, positions: Positions) -> set[int]:
    if branch.kind is not ops.IF:
        return positions.teams_at(branch)
    then, otherwise = (positions.teams_at(arm.ops[0]) for arm in branch.regions)
    return then & otherwise
