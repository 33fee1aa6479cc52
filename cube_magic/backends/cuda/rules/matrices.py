"""Tensor cores and asynchronous copies."""

from __future__ import annotations

from cube_magic.analysis.references import Storage, storage_of
from cube_magic.backends.cuda.plan import Plan
from cube_magic.backends.cuda.rules.memory import address_of, define_lanes, guarded_statement
from cube_magic.backends.cuda.rules.reports import report_before_waiting
from cube_magic.backends.cuda.syntax import Expr, call, choice, infix
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam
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


def _on_each_queue(w: Writer, for_elements: str, for_tiles: str) -> None:
    """The hardware counts groups of tiles apart from those of elements. Committing both keeps them in step."""
    stores_tiles = ops.TILE_STORE in w.plan.kinds
    if ops.COPY_ASYNC in w.plan.kinds or not stores_tiles:
        w.statement(f"{for_elements}();")
    if stores_tiles:
        w.statement(f"{for_tiles}();")


def _wait(w: Writer, op: Op) -> None:
    """A stored tile need only have been read, unless the kernel could tell that it has not landed."""
    for_tiles = "tiles_land" if _touches_stored_arrays(w.plan) else "tiles_wait"
    _on_each_queue(w, f"copy_wait<{op.attr}>", f"{for_tiles}<{op.attr}>")


def _touches_stored_arrays(plan: Plan) -> bool:
    if ops.TILE_STORE not in plan.kinds:
        return False
    stored: set[Storage] = set()
    touched: set[Storage] = set()
    for op in plan.kernel.walk():
        for reference in (access.reference for access in op.accesses):
            arrays = (each for each in plan.referents[reference] if isinstance(each, ArrayParam))
            (stored if op.kind is ops.TILE_STORE else touched).update(map(storage_of, arrays))
    return not stored.isdisjoint(touched)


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
    ops.COPY_COMMIT: lambda w, op: _on_each_queue(w, "copy_commit", "tiles_commit"),
    ops.COPY_WAIT: _wait,
}
