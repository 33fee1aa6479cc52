"""Where one unit may be waiting for another, by some means other than `sync_cube()`.

The signal that ends such a wait can stand later in the text, with no proved barrier between the two. A new
barrier there would hang the cube, and a write there can come before a read that stands above it.
"""

from __future__ import annotations

from functools import cached_property

from cube_magic.analysis.timeline import Timeline
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op

_WAITS = frozenset({ops.BARRIER_WAIT, ops.NAMED_SYNC, ops.SET_REGISTERS})
_SIGNALS = ops.NAMED_OPS | {ops.BARRIER_ARRIVE, ops.TILE_LOAD, ops.SET_REGISTERS}
"""Besides atomics."""

# What a wait and its signal have in common, as a bitset: one of these, or above them a shared buffer.
_NAMED_BARRIER, _REGISTERS, _GLOBAL_MEMORY, _FIRST_BUFFER = 1, 2, 4, 8


class Waits:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._uniformity = timeline.uniformity

    def crosses(self, op: Op) -> bool:
        """Whether a unit may be waiting above `op` for a signal that another gives at it, or below it."""
        return op in self._crossed

    @cached_property
    def _crossed(self) -> set[Op]:
        flow, barriers = self._uniformity.flow, self._timeline.at_barriers()
        waits = {op: self._channel(op) for op in flow.walk() if _may_wait(op) and self._can_lag(op)}
        if not waits:
            return set()
        signals = {op: self._channel(op) for op in flow.walk() if _may_signal(op)}
        above, below = flow.spread(waits, barriers), flow.spread(signals, barriers, backward=True)
        return {
            op for op in flow.walk() if op not in barriers and above[op] & (below[op] | signals.get(op, 0))
        }

    def _channel(self, op: Op) -> int:
        if op.kind in ops.NAMED_OPS:
            return _NAMED_BARRIER
        if op.kind is ops.SET_REGISTERS:
            return _REGISTERS
        reference = op.operand("barrier") if op.kind.hopper else op.accesses[0].reference
        return self._timeline.candidates(reference) * _FIRST_BUFFER or _GLOBAL_MEMORY

    def _can_lag(self, wait: Op) -> bool:
        """Whether some units may still be held here when others have gone on."""
        if wait.kind.atomic:
            return wait in self._spinning
        is_alike = self._uniformity.is_proved(wait) and all(map(self._uniformity.is_uniform, wait.operands))
        return not (wait.kind is ops.BARRIER_WAIT and is_alike)

    @cached_property
    def _spinning(self) -> set[Op]:
        """The atomics whose results may decide how long a loop goes on."""
        every = list(self._uniformity.kernel.walk())
        used = {operand for op in every for operand in op.operands}
        repeated = (op for loop in every if _is_open_ended(loop) for op in loop.regions[0].walk())
        return {op for op in repeated if op.kind.atomic and not used.isdisjoint(op.results)}


def _may_wait(op: Op) -> bool:
    return op.kind.reads if op.kind.atomic else op.kind in _WAITS


def _may_signal(op: Op) -> bool:
    return op.kind.writes if op.kind.atomic else op.kind in _SIGNALS


def _is_open_ended(op: Op) -> bool:
    """A `while` loop, or a `for` loop that a unit can leave early, as a spin with a limit on its tries does."""
    if op.kind is not ops.FOR:
        return op.kind is ops.LOOP
    inside = set(op.regions[0].walk())
    return any(
        jump.kind is ops.RETURN or (jump.kind is ops.BREAK and jump.attr not in inside) for jump in inside
    )
