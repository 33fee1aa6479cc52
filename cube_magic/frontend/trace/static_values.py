"""Demands that a value be known at compile time, and says what made it a run-time one if it is not."""

from __future__ import annotations

from collections import deque

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.numbers.promotion import integer, known_integer
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import Lanes, Number, describe, is_static, run_time_part
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Value
from cube_magic.ir.types import INDEX, Element
from cube_magic.language.types import element_of


def static_integer(e: Emitter, value: object, what: str) -> int:
    known = known_integer(integer(e, value, what))
    if known is None:
        raise not_known(e, value, what)
    return known


def static_key(e: Emitter, value: object) -> None:
    """Python would have to hash it or count with it."""
    if not is_static(value):
        raise not_known(e, value, "a key, an item of a set or a position in a list")


def static_element(e: Emitter, value: object, what: str) -> Element:
    element = element_of(value)
    if element is None:
        raise e.error(
            f"{what} must be one of the language's types, not {describe(value)}",
            "Write one such as f32, i32, u8 or Vector[f32, 4], or x.dtype for the type of a buffer.",
        )
    return e.index_type if element is INDEX else element


def not_known(e: Emitter, value: object, what: str, hint: str = "") -> CompileError:
    part = run_time_part(value)
    part = part.lanes[0] if isinstance(part, Lanes) else part
    cause, cure = _blame(part.value) if isinstance(part, Number) else (f"it is {describe(part)}", "")
    sentence = f"{what} must be known at compile time, but {cause}"
    return e.error(f"{sentence}: {cure}" if cure else sentence, hint)


def _blame(value: Value) -> tuple[str, str]:
    """The nearest source of run-time data that a value is computed from, and the cure if there is one."""
    pending, seen = deque([value]), {value}
    while pending:
        op = pending.popleft().op
        if op is not None and op.kind.evaluate is None:
            return _source(op)
        for operand in op.operands if op else ():
            if operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return "it has a device type", "leave out the conversion"


def _source(op: Op) -> tuple[str, str]:
    line = op.span.line
    if op.kind is ops.SCALAR:
        return f"`{op.attr.name}` is a run-time argument", f"annotate it `{op.attr.name}: comptime`"
    if op.kind in (ops.EXTENT, ops.STRIDE):
        return (
            f"the shape of `{op.attr[0].name}` is only known at the launch",
            "pass the size as a `comptime` parameter",
        )
    if op.kind in (ops.UNIT_POS, ops.CUBE_POS, ops.CUBE_COUNT):
        return (
            f"it depends on {op.kind.name.upper()}",
            "of the positions, only CUBE_DIM and PLANE_DIM are known",
        )
    if op.kind is ops.FOR:
        return f"it depends on the counter of the loop on line {line}", "write that loop with `unroll(...)`"
    if op.kind is ops.SLOT_LOAD:
        name = f"`{op.result.name}`" if op.result.name else "it"
        cure = "use `unroll(...)` for a loop, and compile-time values for a condition"
        return f"{name} is assigned under the run-time control of line {line}", cure
    if op.kind.is_access:
        return f"it is read from memory on line {line}", "pass it as a `comptime` parameter"
    return f"it comes from `{op.kind}` on line {line}", ""
