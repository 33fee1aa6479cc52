"""Turns jumps into flags, so that all units that enter a branch, loop or block come out at its end.

A `return` stays a jump. A barrier waits for every unit that has not left the kernel, so a unit that only
carried a flag could be waiting for its plane while its plane waits for it.
"""

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import FALSE, TRUE, Constant, Op, Region, Value
from cube_magic.ir.rewrite import exits_from
from cube_magic.ir.types import Scalar, Type


def jumps_in(op: Op) -> list[Op]:
    """Every `break` and `continue` inside an op."""
    inner = (each for region in op.regions for each in region.walk())
    return [each for each in inner if each.kind is ops.BREAK or each.kind is ops.CONTINUE]


def jumps_out_of(op: Op) -> list[Op]:
    """Those whose targets are around it."""
    return [jump for jump in exits_from(op) if jump.kind is not ops.RETURN]


def contain(op: Op) -> list[Op]:
    """What to put in the place of `op`: one that no `break` or `continue` leaves, then `if flag: jump`s."""
    if op.kind is ops.IF:
        op = _in_block(op)
    exits: dict[tuple[ops.OpDef, Op], list[Op]] = {}
    for jump in jumps_out_of(op):
        exits.setdefault((jump.kind, jump.attr), []).append(jump)
    before = Builder(Region(), op.span)
    after = [_flag(jumps, op, before) for jumps in exits.values()]
    return [*before.region.ops, op, *after]


def add_result(op: Op, otherwise: Value, name: str = "") -> Value:
    """Gives a block one more result, or a loop one more carried value, which is always `otherwise`."""
    (region,) = op.regions
    if op.kind in ops.LOOPS:
        op.operands.append(otherwise)
        region.args.append(Value(otherwise.type, op, name))
    elif region.terminator.kind is ops.YIELD:
        region.terminator.operands.append(otherwise)
    for jump in jumps_in(op):
        if jump.attr is op:
            jump.operands.append(otherwise)
    op.results.append(Value(otherwise.type, op, name))
    return op.results[-1]


def merge_continues(loop: Op) -> None:
    """Leaves the loop one `continue`, at the end of its body, where all units that go on meet."""
    (body,) = loop.regions
    continues = {jump for jump in jumps_in(loop) if jump.kind is ops.CONTINUE and jump.attr is loop}
    first = next(at for at, op in enumerate(body.ops) if not continues.isdisjoint([op, *jumps_in(op)]))
    block = _block(body.ops[first:], loop.carried, loop.span)
    for jump in continues:
        jump.kind, jump.attr = (ops.YIELD, None) if jump is body.terminator else (ops.BREAK, block)
    body.ops[first:] = [block, Op(ops.CONTINUE, block.results, (), loop.span, loop)]


def _flag(jumps: Sequence[Op], op: Op, before: Builder) -> Op:
    """Makes jumps to one place leave `op` instead. Returns the branch that takes them on from there."""
    kind, target, span = jumps[0].kind, jumps[0].attr, jumps[0].span
    unused = [_filler(before, result.type) for result in op.results]
    flag = add_result(op, FALSE, f"will_{kind}")
    passed = [add_result(op, _filler(before, value.type), value.name) for value in jumps[0].operands]
    for jump in jumps:
        jump.kind, jump.attr, jump.operands = ops.BREAK, op, [*unused, TRUE, *jump.operands]
    arms = Op(kind, passed, (), span, target), Op(ops.YIELD, (), (), span)
    return Op(ops.IF, [flag], (), span, regions=[Region((), [arm]) for arm in arms])


def _filler(out: Builder, type: Type) -> Value:
    return Constant(type, 0) if isinstance(type, Scalar) else out.value(ops.NULL, type=type)


def _in_block(branch: Op) -> Op:
    """The block takes over the branch's results, so their users need no change."""
    block = _block([branch], branch.results, branch.span)
    block.results, branch.results = branch.results, block.results
    for op in (block, branch):
        for result in op.results:
            result.op = op
    block.regions[0].ops.append(Op(ops.YIELD, branch.results, (), branch.span))
    return block


def _block(body: Sequence[Op], like: Sequence[Value], span: Span) -> Op:
    block = Op(ops.BLOCK, (), (), span, regions=[Region((), body)])
    block.results = [Value(value.type, block, value.name) for value in like]
    return block
