"""Spends what value ranges prove: decided conditions, cheaper divisions, and marks on what cannot wrap.

What this pass leaves holds only where it stands, under its guards. So it comes after the passes that move
code, and none of them moves a partial op or a marked one. `simplify` then drops the checks that cannot fail.
"""

from __future__ import annotations

from collections.abc import Callable

from cube_magic.analysis.ranges import Interval, Ranges
from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.rewrite import Replacements, adopt_results, expand

_MARKED = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.SHL, ops.FOR})


def narrow_by_ranges(kernel: KernelIR) -> None:
    ranges = Ranges(kernel)
    replacements = Replacements()
    loops: list[Op] = []

    def rewrite(op: Op) -> list[Op] | None:
        replacements.apply(op)
        for position, interval in enumerate(ranges.operands(op)):
            if interval and interval[0] == interval[1] and op.operands[position].op:
                op.operands[position] = Constant(op.operands[position].scalar, interval[0])
        if op.kind in _MARKED and ranges.cannot_wrap(op):
            op.attr = True
        if op.kind is ops.FOR:
            loops.append(op)
        if op.kind not in _RULES or None in ranges.operands(op):
            return None
        build = Builder(Region(), op.span)
        value = _RULES[op.kind](build, op, ranges)
        if value is None:
            return None
        replacements.add(op.results, [value])
        return build.region.ops

    expand(kernel, rewrite)
    for loop in loops:
        _count_passes(loop, ranges.at(loop, 0))


def _count_passes(loop: Op, start: Interval) -> None:
    """`range(u, 32, 8)` with `u` below 8 always makes four passes. Counting them lets NVRTC unroll it."""
    first, stop, step = loop.operands[:3]
    if isinstance(first, Constant) or not (isinstance(stop, Constant) and isinstance(step, Constant)):
        return
    if start[0] < 0 or step.number <= 1:
        return
    most, fewest = (len(range(low, int(stop.number), int(step.number))) for low in start)
    if most != fewest:
        return
    body, type = loop.regions[0], first.scalar
    counter, body.args[0] = body.args[0], Value(type, loop, "turn")
    loop.operands[:3] = [Constant(type, number) for number in (0, most, 1)]
    loop.attr = True
    build = Builder(Region(), loop.span)
    progress = build.value(ops.MUL, body.args[0], step, attr=True)
    adopt_results(build.emit(ops.ADD, [first, progress], attr=True), [counter])
    body.ops[:0] = build.region.ops


def _extremum(_: Builder, op: Op, ranges: Ranges) -> Value | None:
    for lesser, greater in ((0, 1), (1, 0)):
        if ranges.at(op, lesser)[1] <= ranges.at(op, greater)[0]:
            return op.operands[lesser if op.kind is ops.MIN else greater]
    return None


def _magnitude(_: Builder, op: Op, ranges: Ranges) -> Value | None:
    return op.operands[0] if ranges.at(op, 0)[0] >= 0 else None


def _in_bounds(build: Builder, op: Op, ranges: Ranges) -> Value | None:
    length = op.operands[1]
    return (
        build.value(ops.GT, length, Constant(length.scalar, 0))
        if ranges.is_in_bounds_unless_empty(op)
        else None
    )


def _division(build: Builder, op: Op, ranges: Ranges) -> Value | None:
    dividend, divisor = op.operands
    (least, most), (least_divisor, _) = ranges.at(op, 0), ranges.at(op, 1)
    is_mod = op.kind is ops.MOD
    if is_mod and least >= 0 and most < least_divisor:
        return dividend
    if isinstance(divisor, Constant) and least_divisor > 0 and least_divisor.bit_count() == 1:
        kind, number = (ops.AND, least_divisor - 1) if is_mod else (ops.SHR, least_divisor.bit_length() - 1)
        return build.value(kind, dividend, Constant(divisor.scalar, number))
    if least_divisor < 0:
        return None
    divide = _truncating if least >= 0 else _flooring
    if least_divisor > 0:
        return divide(build, is_mod, dividend, divisor)
    # A zero divisor gives 0, and so does the remainder by 1.
    zero, one = Constant(divisor.scalar, 0), Constant(divisor.scalar, 1)
    result = divide(build, is_mod, dividend, build.value(ops.MAX, divisor, one))
    return result if is_mod else build.value(ops.SELECT, build.value(ops.EQ, divisor, zero), zero, result)


def _truncating(build: Builder, is_mod: bool, dividend: Value, divisor: Value) -> Value:
    return build.value(ops.REMAINDER if is_mod else ops.QUOTIENT, dividend, divisor)


def _flooring(build: Builder, is_mod: bool, dividend: Value, divisor: Value) -> Value:
    """For negative x and positive d, `x // d` is `~(~x // d)`, and `x % d` is `~(~x % d) + d`."""
    sign = build.value(ops.SHR, dividend, Constant(dividend.scalar, dividend.scalar.bits - 1))
    result = build.value(
        ops.XOR, _truncating(build, is_mod, build.value(ops.XOR, dividend, sign), divisor), sign
    )
    return build.value(ops.ADD, result, build.value(ops.AND, divisor, sign)) if is_mod else result


_RULES: dict[OpDef, Callable[[Builder, Op, Ranges], Value | None]] = {
    ops.MIN: _extremum,
    ops.MAX: _extremum,
    ops.ABS: _magnitude,
    ops.IN_BOUNDS: _in_bounds,
    ops.FLOOR_DIV: _division,
    ops.MOD: _division,
}
