"""Whether the uses of a local array let it live in registers, and the warning if they do not."""

from __future__ import annotations

from cube_magic.diagnostics import Diagnostic
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Constant, KernelIR, Op
from cube_magic.ir.rewrite import arrivals, lanes_moved
from cube_magic.ir.types import BOOL, Space
from cube_magic.optimizer.known_indices import MOST_PASSES, loops_behind

_TOO_MUCH_TO_UNROLL = "the loops that index it here have too many iterations to unroll"


def local_array_uses(kernel: KernelIR) -> dict[Op, list[Op]]:
    """Each declaration of a local array, with the ops that take its reference."""
    uses: dict[Op, list[Op]] = {}
    for op in kernel.walk():
        if op.kind is ops.LOCAL:
            uses[op] = []
        elif uses:
            for operand in op.operands:
                if operand.type is Space.LOCAL and operand.op in uses:
                    uses[operand.op].append(op)
    return uses


def can_split(declaration: Op, uses: list[Op]) -> bool:
    return not any(_obstacle(declaration.attr, use) for use in uses)


def _obstacle(buffer: Buffer, use: Op) -> str | None:
    """Why this use keeps the array in memory, if it does."""
    if use.kind not in (ops.LOAD, ops.STORE):
        chosen = "a variable chooses between it and another array at run time"
        return f"`{use.kind}` takes it from memory" if use.kind.touched else chosen
    element, lane = buffer.element.scalar, lanes_moved(use)[0].scalar
    if lane is not element and (lane.size != element.size or BOOL in (lane, element)):
        return f"it holds {element} and is viewed as {lane}"
    if not isinstance(use.operand("offset"), Constant):
        return (
            "this index is not known at compile time. "
            f"Use constants, `unroll`, or the counters of constant loops of at most {MOST_PASSES} iterations"
        )
    return None


def register_warnings(kernel: KernelIR) -> list[Diagnostic]:
    """One for each local array that has stayed in memory, at the use that is most to blame."""
    arrays = local_array_uses(kernel)
    jumps = arrivals(kernel.body) if arrays else {}

    def unrolling_would_do(use: Op) -> bool:
        return use.kind.is_access and bool(loops_behind([use.operand("offset")], jumps))

    warnings: dict[Buffer, Diagnostic] = {}
    for declaration, uses in arrays.items():
        buffer: Buffer = declaration.attr
        obstacles = [use for use in uses if _obstacle(buffer, use)]
        if obstacles and buffer not in warnings:
            culprit = next((use for use in obstacles if not unrolling_would_do(use)), None)
            reason = _obstacle(buffer, culprit) if culprit else _TOO_MUCH_TO_UNROLL
            message = f"`{buffer.name}` stays in local memory, which is slower than registers"
            warnings[buffer] = Diagnostic((culprit or obstacles[0]).span, f"{message}: {reason}")
    return list(warnings.values())
