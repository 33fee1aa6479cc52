"""Starts read-only loads early: those of several passes of a small loop, and those under a choice.

wgpu adds a counter and a second exit to every loop, so a driver cannot be relied on to unroll it. A unit would
then wait for each load before it started the next.
"""

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import TRUE, Constant, KernelIR, Op, Region, Value, clone_region
from cube_magic.ir.rewrite import adopt_results, constant_passes, expand

_MOST_OPS = 192
_AT_ONCE = 4


def unroll_small_loops(kernel: KernelIR) -> None:
    chosen = {op for op in kernel.walk() if op.kind is ops.FOR and _is_plain(op)}
    expand(kernel, lambda op: _unrolled(op) if op in chosen else None)


def load_ahead_of_choices(kernel: KernelIR) -> None:
    """`a[i] if i < n else 0` loads whatever the condition, so that several such loads can be under way at once."""

    def rewritten(op: Op) -> list[Op] | None:
        if op.kind is not ops.IF or not op.results or any(inner.regions for inner in op.regions[0].ops):
            return None
        out, around = Builder(Region(), op.span), Region((), [op])
        _Prefetch(out, around).loads_in(around, [])
        return [*out.region.ops, op]

    expand(kernel, rewritten)


def _is_plain(loop: Op) -> bool:
    *inside, last = loop.regions[0].walk()
    return last.kind is ops.CONTINUE and last.attr is loop and not any(map(_is_in_the_way, inside))


def _is_in_the_way(op: Op) -> bool:
    jumps = op.kind.is_terminator and op.kind is not ops.YIELD
    return jumps or op.kind.convergent or op.kind in ops.LOOPS or op.kind is ops.BLOCK


def _unrolled(loop: Op) -> list[Op] | None:
    inside = list(loop.regions[0].walk())
    counts = constant_passes(loop)
    out = Builder(Region(), loop.span)
    if counts is not None and not counts[_MOST_OPS // len(inside) :]:
        counters = [Constant(loop.operands[0].scalar, count) for count in counts]
        results = _passes(out, loop, counters, loop.initial)
        block = Op(ops.BLOCK, (), (), loop.span, regions=[out.region])
        out.emit(ops.YIELD, results)
        adopt_results(block, loop.results)
        return [block]
    step = loop.operands[2]
    counts_up = loop.attr is True and not (isinstance(step, Constant) and step.number < 0)
    if (
        counts_up
        and _AT_ONCE * len(inside) <= _MOST_OPS
        and any(op.kind is ops.LOAD_READ_ONLY for op in inside)
    ):
        start, *initial = _in_groups(out, loop).results
        loop.operands = [start, *loop.operands[1:3], *initial]
        return [*out.region.ops, loop]
    return None


def _in_groups(out: Builder, loop: Op) -> Op:
    """Makes the loop's passes while a whole group of them is left. Its results are the counter and the rest."""
    start, stop, step = loop.operands[:3]
    types = [value.type for value in (start, *loop.initial)]
    groups = out.emit(ops.LOOP, [start, *loop.initial], types, regions=[Region()])
    (body,) = groups.regions
    body.args = [Value(type, groups) for type in types]
    with out.inside(body):
        counters, all_left = [body.args[0]], TRUE
        for _ in range(_AT_ONCE):
            all_left = out.value(ops.AND, all_left, out.value(ops.LT, counters[-1], stop))
            counters.append(out.value(ops.ADD, counters[-1], step))
        ends = Op(ops.YIELD, (), (), loop.span), Op(ops.BREAK, body.args, (), loop.span, groups)
        out.emit(ops.IF, [all_left], regions=[Region((), [end]) for end in ends])
        out.emit(ops.CONTINUE, [counters[-1], *_passes(out, loop, counters[:-1], body.args[1:])], attr=groups)
    return groups


def _passes(out: Builder, loop: Op, counters: Sequence[Value], carried: Sequence[Value]) -> Sequence[Value]:
    (body,) = loop.regions
    passes = Region()
    for counter in counters:
        *copies, end = clone_region(body, dict(zip(body.args, [counter, *carried])), {}).ops
        passes.ops += copies
        carried = end.operands
    _Prefetch(out, passes).loads_in(passes, [])
    out.region.ops += passes.ops
    return carried


class _Prefetch:
    """Moves loads ahead of a region, with copies of the arithmetic that they need."""

    def __init__(self, out: Builder, region: Region) -> None:
        self.out = out
        self.inside = set(region.walk())
        self.ahead: dict[Value, Value | None] = {}

    def loads_in(self, region: Region, conditions: list[Value]) -> None:
        for op in list(region.ops):
            if op.kind is ops.IF:
                self.loads_in(op.regions[0], [*conditions, op.operands[0]])
            elif op.kind is ops.LOAD_READ_ONLY and (needed := self.all_early([*op.operands, *conditions])):
                reference, offset, guard, *reached = needed
                for condition in reached:  # else it reads the first element, and nothing looks at that
                    offset = self.out.value(ops.SELECT, condition, offset, Constant(offset.scalar, 0))
                op.operands = [reference, offset, guard]
                region.ops.remove(op)
                self.inside.remove(op)
                self.out.region.ops.append(op)

    def all_early(self, values: Sequence[Value]) -> list[Value] | None:
        found = [early for value in values if (early := self.early(value))]
        return found if len(found) == len(values) else None

    def early(self, value: Value) -> Value | None:
        op = value.op
        if op is None or op not in self.inside:
            return value
        if op.kind is ops.CHECK:
            return self.early(op.operands[0])
        if value not in self.ahead:
            operands = self.all_early(op.operands) if op.kind.evaluate else None
            self.ahead[value] = self.out.value(op.kind, *operands, type=value.type) if operands else None
        return self.ahead[value]
