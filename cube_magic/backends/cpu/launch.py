"""What the host and the compiled code agree on.

    void run(launch, arena, frames)

Every worker calls it with the same `launch`, a header of 64-bit words and then the packed arguments, and with
an arena and frames of its own. It takes cubes until none is left. All three are aligned to a cache line.
"""

from __future__ import annotations

from enum import IntEnum

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op

ENTRY = "run"

ARENA_SLACK = 2048
"""Bytes before and after the arena and the frames. A vector access with one lane in bounds reaches no
farther, and leaves them as they were."""


class Word(IntEnum):
    """Places in the header. All start as 0 but for the counts."""

    NEXT_CUBE = 0
    """The first cube that no worker has taken. Workers write it often, so it is far from what they read."""
    SPINNING = 1
    """Set while some unit spins for long. The host clears it, to see whether that still holds."""
    LEFT_AT = 2
    """Where a worker left a loop early: one more than its number in `exits(kernel)`."""
    INTERRUPTED = 8
    """Set by the host, with LEAVE, to end the launch soon."""
    LEAVE = 9
    """Set once there is a fault or an interrupt. A cube that polls it ends."""
    CUBES = 10
    CUBES_AT_ONCE = 11
    COUNT_X = 12
    COUNT_Y = 13
    COUNT_Z = 14
    NULL = 15
    """Stays 0: a base for absolute addresses. LLVM deletes accesses that it knows start at null."""
    ARGUMENTS = 16


def exits(kernel: KernelIR) -> list[Op]:
    """The ops at which an interrupt may be noticed."""
    return [op for op in kernel.walk() if op.kind is ops.POLL or op.kind in ops.LOOPS]
