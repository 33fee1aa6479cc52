"""The methods of a barrier object."""

from __future__ import annotations

from typing import Any

from cube_magic.frontend.numbers.promotion import convert, integer
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import View, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import I32


def barrier_address(e: Emitter, barrier: Any) -> tuple[Value, Value, Value]:
    if not isinstance(barrier, View) or not barrier.barriers:
        raise e.error(
            f"this needs a barrier object, not {describe(barrier)}", "Declare one with SharedBarrier."
        )
    if barrier.shape:
        raise e.error(f"`{barrier.name}` holds several barriers", f"Choose one: {barrier.name}[i].")
    return barrier.reference, barrier.offset, barrier.valid


def arrive(e: Emitter, _barrier: View) -> None:
    e.emit(ops.BARRIER_ARRIVE, barrier_address(e, _barrier))


def wait(e: Emitter, _barrier: View, phase: Any) -> None:
    parity = e.compute(ops.AND, convert(e, integer(e, phase, "a phase"), I32), Constant(I32, 1))
    e.emit(ops.BARRIER_WAIT, [*barrier_address(e, _barrier), parity])
