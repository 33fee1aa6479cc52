"""Tensor cores and asynchronous copies."""

from __future__ import annotations

from cube_magic.backends.cuda.rules.memory import address_of, define_lanes, guarded_statement
from cube_magic.backends.cuda.rules.reports import report_before_waiting
from cube_magic.backends.cuda.syntax import Expr, call, choice, infix
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import TRUE, Op, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F32
from cube_magic.targets import FIRST_TO_MULTIPLY


def shared_address(w: Writer, reference: Value, offset: Expr, unit: int) -> Expr:
    return infix(call("shared_address", w[reference]), "+", infix(offset, "*", Expr(str(unit))))


def _copy(w: Writer, op: Op) -> None:
    target, offset, _, source, source_offset, source_guard = op.operands
    unit, source_unit, size = op.attr
    to = shared_address(w, target, w[offset], unit)
    ok = [] if source_guard == TRUE else [w[source_guard]]
    guarded_statement(
        w, op, f"{call(f'copy_async<{size}>', to, address_of(w, source, source_offset, source_unit), *ok)};"
    )


def _on_each_queue(w: Writer, action: str) -> None:
    """The hardware counts groups of tiles apart from those of elements. Committing both keeps them in step."""
    stores_tiles = ops.TILE_STORE in w.plan.kinds
    if ops.COPY_ASYNC in w.plan.kinds or not stores_tiles:
        w.statement(f"copy_{action}();")
    if stores_tiles:
        w.statement(f"tiles_{action}();")


def _load_matrices(w: Writer, op: Op) -> None:
    """All lanes must load together, so one whose guard is false names the buffer's first row."""
    report_before_waiting(w)
    reference, offset, guard = op.operands
    row = w[offset] if guard == TRUE else choice(w[guard], w[offset], Expr("0"))
    define_lanes(w, op, call(op.kind.name, shared_address(w, reference, row, op.attr)))


def _mma(w: Writer, op: Op) -> None:
    name = "tf32" if op.attr is F32 else op.attr.name
    if w.plan.target.capability < (first := FIRST_TO_MULTIPLY[name]):
        raise CompileError(
            op.span,
            f"the tensor cores of {w.plan.target.name} do not multiply {name}; that needs sm_{first} or later",
            "Convert both sides with f16(...).",
        )
    report_before_waiting(w)
    define_lanes(w, op, call(f"mma_{name}", *(w[operand] for operand in op.operands)))


RULES: dict[OpDef, Rule] = {
    **dict.fromkeys(ops.MATRIX_LOADS, _load_matrices),
    ops.MMA: _mma,
    ops.COPY_ASYNC: _copy,
    ops.COPY_COMMIT: lambda w, op: _on_each_queue(w, "commit"),
    ops.COPY_WAIT: lambda w, op: _on_each_queue(w, f"wait<{op.attr}>"),
}
