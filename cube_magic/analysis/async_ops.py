"""Where asynchronous ops may still be touching their buffers."""

from __future__ import annotations

from collections.abc import Mapping

from cube_magic.analysis.flow import Flow
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.ops import OpDef


def in_flight(flow: Flow, accesses: Mapping[Op, int]) -> dict[Op, int]:
    """For the ops that an access may outlast, its buffers. `accesses` gives each one's buffers as a bitset."""

    def of(*kinds: OpDef) -> dict[Op, int]:
        return {op: buffers for op, buffers in accesses.items() if op.kind in kinds}

    found: dict[Op, int] = {}
    for pending in (
        unfinished(flow, of(ops.COPY_ASYNC, ops.TILE_STORE), ops.COPY_COMMIT, ops.COPY_WAIT),
        unfinished(flow, of(ops.WGMMA), ops.WGMMA, ops.WGMMA_WAIT),
        _until_freed(flow, of(ops.TILE_LOAD, ops.BARRIER_INIT)),
    ):
        # A unit waits for its own copies only, so nobody completes those of a unit that has left.
        left = {op: buffers for op, buffers in pending.items() if op.kind is ops.RETURN}
        for op, abandoned in (flow.spread(left, {}) if pending else {}).items():
            if buffers := pending[op] | abandoned:
                found[op] = found.get(op, 0) | buffers
    return found


def unfinished(flow: Flow, started: Mapping[Op, int], commit: OpDef, wait: OpDef) -> dict[Op, int]:
    """At each op, the bits of the ops in `started` that no wait has surely completed, itself included.

    The state has one such set for each age: 0 until an op is committed, and one more for each commit.
    """
    if not started:
        return {}
    width = max(started.values()).bit_length()
    oldest = 1 + max((op.attr for op in flow.walk() if op.kind is wait), default=0)

    def up_to(age: int) -> int:
        return (1 << (age + 1) * width) - 1

    def transfer(op: Op, state: int) -> int:
        state |= started.get(op, 0)
        if op.kind is commit:
            return state << width & up_to(oldest) | state & ~up_to(oldest - 1)
        return state & up_to(op.attr) if op.kind is wait else state

    def of_any_age(state: int) -> int:
        bits = 0
        while state:
            bits |= state & up_to(0)
            state >>= width
        return bits

    states = flow.solve(transfer).items()
    return {op: of_any_age(transfer(op, state) if op.kind is wait else state) for op, state in states}


def _until_freed(flow: Flow, started: Mapping[Op, int]) -> dict[Op, int]:
    """Which phase of a barrier completes a copy is only known at run time, so we trust `free()`."""
    if not started:
        return {}
    bits = {op.operand("box"): buffers for op, buffers in started.items() if op.kind is ops.TILE_LOAD}
    frees = {op: bits.get(op.operand("buffer"), 0) for op in flow.walk() if op.kind is ops.FREE}
    return {op: buffers & ~frees.get(op, 0) for op, buffers in flow.spread(started, frees).items()}
