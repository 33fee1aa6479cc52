"""The ops that a cube, a plane or a group of planes must run together, and the branches that may prevent it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from cube_magic.analysis.divergence import Divergence
from cube_magic.analysis.positions import Positions
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.bitsets import members
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.ops import Among, OpDef


@dataclass(frozen=True)
class Collective:
    """The ops that need the same units."""

    among: Among
    name: str
    divergence: Callable[[Uniformity], Divergence]
    is_whole: bool
    """It also needs the units that have returned."""
    hint: str

    def must_run(self, kind: OpDef) -> bool:
        """A plane op takes whichever units are there, unless it is a barrier."""
        return kind.among is self.among and (self.is_whole or kind.synchronizes)

    def demand(self, op: Op) -> str:
        what = f"this {_NAMES.get(op.kind, f'`{op.kind}`')}"
        if op.kind in (ops.BARRIER, ops.PLANE_BARRIER) and op.attr:  # the user wrote none on this line
            what = f"this line and the {_NAMES[op.kind]} beside it"
        return f"all the units of {self.name} must reach {what} together"


_NAMES = {
    ops.BARRIER: "`sync_cube()`",
    ops.PLANE_BARRIER: "`sync_plane()`",
    **dict.fromkeys(ops.MATRIX_OPS, "matrix operation"),
    **dict.fromkeys(ops.NAMED_OPS, "`sync_named`"),
}
_MOVE_IT = "Move it to where they all reach it, or let the other units `return` before it."

CUBE = Collective(Among.CUBE, "a cube", lambda uniformity: uniformity.cube, False, _MOVE_IT)
PLANE = Collective(Among.PLANE, "a plane", lambda uniformity: uniformity.planes, False, _MOVE_IT)
WHOLE_PLANE = Collective(
    Among.WHOLE_PLANE,
    "a plane",
    lambda uniformity: uniformity.planes,
    True,
    "Branch on `PLANE_POS`, or guard only the accesses.",
)
GROUP = Collective(
    Among.GROUP,
    "a group",
    lambda uniformity: uniformity.groups,
    True,
    "A group is four planes: branch on `PLANE_POS // 4`.",
)
COLLECTIVES = CUBE, PLANE, WHOLE_PLANE, GROUP

Unproved = Mapping[Collective, Mapping[Op, Op]]
"""What `unproved` gives for each."""


def unproved(uniformity: Uniformity, collective: Collective) -> dict[Op, Op]:
    """Each op that only some of its units may reach, with the branch that may keep the rest away."""
    flow = uniformity.flow
    together = [op for op in flow.walk() if collective.must_run(op.kind)]
    if not together:
        return {}
    divergence = collective.divergence(uniformity)
    positions = divergence.positions
    exits = [
        op for op in flow.walk() if collective.is_whole and op.kind is ops.RETURN and divergence.away[op]
    ]
    passed = flow.spread({op: 1 << number for number, op in enumerate(exits)}, {}) if exits else {}

    def culprits(op: Op) -> Iterator[Op]:
        for parted in (op, *(exits[number] for number in reversed(members(passed.get(op, 0))))):
            for place, branch in divergence.away[parted].items():
                groups = positions.groups_at(op) & positions.groups_at(parted)
                # `away` names only the first branch that jumps to a place, so a jump may split any group.
                if groups and (place is not branch or groups & _groups_split_by(branch, positions)):
                    yield branch

    return {op: branch for op in together if (branch := next(culprits(op), None))}


def _groups_split_by(branch: Op, positions: Positions) -> set[int]:
    if branch.kind is not ops.IF:
        return positions.groups_at(branch)
    then, otherwise = (positions.groups_at(arm.ops[0]) for arm in branch.regions)
    return then & otherwise
