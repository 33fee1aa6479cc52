"""Where the lanes of a plane may part."""

from __future__ import annotations

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op


class Splits:
    """Which branches and jumps may part a plane. A branch that was made later is taken to."""

    def __init__(self, uniformity: Uniformity) -> None:
        self._agreed = {
            op
            for op in uniformity.kernel.walk()
            if op.kind in (ops.IF, ops.FOR)
            and all(uniformity.is_plane_uniform(value) for value in op.operands[:3])
        }

    def at(self, op: Op) -> bool:
        return op.kind in (ops.IF, ops.FOR) and op not in self._agreed

    def inside(self, op: Op) -> dict[Op, bool]:
        """The jumps out of the regions of `op`, and whether each may take only some of their lanes."""
        jumps: dict[Op, bool] = {}
        for region in op.regions:
            for inner in region.ops:
                if inner.regions:
                    jumps |= self.leaving(inner)
            if region.terminator.kind is not ops.YIELD:
                jumps[region.terminator] = False
        return jumps

    def leaving(self, op: Op) -> dict[Op, bool]:
        """The jumps out of `op`, and whether each may take only some of the lanes that reached it."""
        jumps = self.inside(op)
        ragged = self.at(op) or any(splits for jump, splits in jumps.items() if jump.attr is op)
        return {jump: splits or ragged for jump, splits in jumps.items() if jump.attr is not op}
