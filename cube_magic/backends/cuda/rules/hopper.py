"""Hopper's barriers, roles and tile copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from cube_magic.backends.cuda.rules.matrices import shared_address
from cube_magic.backends.cuda.rules.memory import guarded_statement
from cube_magic.backends.cuda.rules.reports import report_before_waiting
from cube_magic.backends.cuda.syntax import Expr, call, choice, infix
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.ir import ops
from cube_magic.ir.arguments import Role
from cube_magic.ir.hopper import BARRIER_BYTES, TileMap, corner_of, registers_at_entry
from cube_magic.ir.nodes import TRUE, Op, Value
from cube_magic.ir.ops import OpDef

_LOAD = "shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {{{corner}}}], [%{last}]"
_STORE = "global.shared::cta.bulk_group [%1, {{{corner}}}], [%0]"


def _barrier(w: Writer, address: Sequence[Value]) -> Expr:
    return shared_address(w, address[0], w[address[1]], BARRIER_BYTES)


def _init(w: Writer, op: Op) -> Expr:
    (arrivals, count), first = op.attr, w[op.operands[0]]
    earlier = takewhile(lambda other: other is not op, w.plan.kernel.walk())
    some_may_have_left = any(other.kind is ops.RETURN for other in earlier)
    chosen = call("is_elected", first) if some_may_have_left else infix(call("unit_in_cube"), "==", Expr("0"))
    return call(f"barriers_init<{arrivals}, {count}>", call("shared_address", first), chosen)


def _arrive(w: Writer, op: Op) -> None:
    guarded_statement(w, op, f"{call('barrier_arrive', _barrier(w, op.operands))};")


def _wait(w: Writer, op: Op) -> None:
    arguments = _barrier(w, op.operands), w[op.operands[3]]
    if ops.CHECK in w.plan.kinds:
        wait = call("barrier_wait_or_fault", *arguments, "fault", f"args.{w.plan.member(Role.FAULT_CLAIM)}")
    else:
        wait = call("barrier_wait", *arguments)
    guarded_statement(w, op, f"{wait};")


def _named(w: Writer, op: Op) -> None:
    report_before_waiting(w)
    number, guard = op.operands
    with _where(w, guard):
        w.statement(f"{op.kind}<{op.attr}>({w[number]});")


def _set_registers(w: Writer, op: Op) -> Expr:
    verb = "take" if op.attr > registers_at_entry(w.plan.kernel.units) else "give"
    return call(f"{verb}_registers<{op.attr}>")


@contextmanager
def _where(w: Writer, guard: Value) -> Iterator[None]:
    if guard == TRUE:
        yield
        return
    w.statement(f"if ({w[guard]}) {{")
    with w.indented():
        yield
    w.line("}")


def _load(w: Writer, op: Op) -> None:
    guard, size = op.operands[2], Expr(str(op.attr.panels * op.attr.panel_bytes))
    with _where(w, op.operands[6]):
        barrier = w.variable("const u32", "barrier", _barrier(w, op.operands[4:]))
        expected = size if guard == TRUE else choice(w[guard], size, Expr("0"))
        w.statement(f"{call('barrier_expect', barrier, expected)};")
        _copy_panels(w, op, _LOAD, barrier)


def _copy_panels(w: Writer, op: Op, form: str, *barrier: Expr) -> None:
    reference, offset, guard = op.operands[:3]
    tile, (*outer, column) = op.attr, (w[index] for index in corner_of(op))
    rank = 1 + len(outer)
    text = form.format(corner=", ".join(f"%{2 + axis}" for axis in range(rank)), last=2 + rank)
    descriptor = f'"l"(&args.{w.plan.tile_maps[TileMap.of(op)]})'
    start = infix(call("shared_address", w[reference]), "+", w[offset])
    with _where(w, guard):
        for panel in range(tile.panels):
            place = infix(start, "+", Expr(str(panel * tile.panel_stride))) if panel else start
            left = infix(column, "+", Expr(f"{panel * tile.columns}u")) if panel else column
            numbers = ", ".join(f'"r"({number})' for number in (left, *reversed(outer), *barrier))
            w.statement(f'asm volatile("cp.async.bulk.tensor.{rank}d.{text};"')
            w.line(f'             :: "r"({place}), {descriptor}, {numbers} : "memory");')


RULES: dict[OpDef, Rule] = {
    ops.BARRIER_INIT: _init,
    ops.BARRIER_ARRIVE: _arrive,
    ops.BARRIER_WAIT: _wait,
    **dict.fromkeys(ops.NAMED_OPS, _named),
    ops.SET_REGISTERS: _set_registers,
    ops.TILE_LOAD: _load,
    ops.TILE_STORE: lambda w, op: _copy_panels(w, op, _STORE),
    ops.PROXY_FENCE: lambda w, op: call(f"proxy_fence_{op.attr}"),
}
