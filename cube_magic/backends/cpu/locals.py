"""Where local arrays lie in a plane's frame, which is on the heap: a worker's stack is too small for them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from cube_magic.analysis.references import referents
from cube_magic.backends.cpu.vector_shapes import LANES, LONGEST_STEP
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.rewrite import lanes_moved
from cube_magic.ir.types import WIDEST_ACCESS, Scalar, Space


def scalars_moved(access: Op) -> tuple[Scalar, int]:
    """Their type, and how many each unit moves."""
    moved = lanes_moved(access)
    return moved[0].scalar, len(moved)


@dataclass(frozen=True)
class Locals:
    """If no array is seen as two sizes of scalar, the lanes' copies are interleaved scalar by scalar, so that
    one index in all lanes is a plain vector access. Otherwise each lane has all its arrays in one stretch."""

    offsets: dict[Buffer, int]
    """Within one unit's bytes."""
    unit_bytes: int
    scalar_sizes: dict[Buffer, int]
    interleaved: bool

    @property
    def plane_bytes(self) -> int:
        return self.unit_bytes * LANES

    @staticmethod
    def of(kernel: KernelIR) -> Locals:
        offsets: dict[Buffer, int] = {}
        end = 0
        for op in kernel.walk():
            if op.kind is ops.LOCAL and op.attr not in offsets:
                offsets[op.attr] = end
                end += op.attr.size + -op.attr.size % WIDEST_ACCESS
        assert end <= LONGEST_STEP, "the frontend allows far less"
        sizes = _scalar_sizes(kernel) if offsets else {}
        interleaved = all(len(seen) == 1 for seen in sizes.values())
        return Locals(offsets, end, {buffer: min(sizes.get(buffer, [1])) for buffer in offsets}, interleaved)


def _scalar_sizes(kernel: KernelIR) -> dict[object, set[int]]:
    candidates = referents(kernel)
    sizes = defaultdict(set)
    for op in kernel.walk():
        if op.kind.is_access and op.operands[0].type is Space.LOCAL:
            for buffer in candidates[op.operands[0]]:
                sizes[buffer].add(scalars_moved(op)[0].size)
    return dict(sizes.items())
