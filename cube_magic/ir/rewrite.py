"""What passes share. Values keep no list of uses: a pass walks forward and replaces operands as it goes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value


class Replacements(dict[Value, Value]):
    """Values that are going away, and what their uses get instead."""

    def add(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for value, replacement in zip(old, new):
            self[value] = replacement
            if not replacement.name and not isinstance(replacement, Constant):
                replacement.name = value.name

    def apply(self, op: Op) -> None:
        operands = op.operands
        for position, operand in enumerate(operands):
            if operand.op is not None and operand in self:
                operands[position] = self[operand]


def regions_of(kernel: KernelIR) -> Iterator[Region]:
    """Every region, outer ones first. The caller may change the ops of the one that it was just given."""
    pending = [kernel.body]
    while pending:
        region = pending.pop()
        yield region
        pending += [inner for op in region.ops if op.regions for inner in op.regions]


def expand(kernel: KernelIR, expansion: Callable[[Op], list[Op] | None]) -> None:
    """Puts in each op's place the ops that `expansion` gives for it, if it gives any list."""
    for region in regions_of(kernel):
        expanded = []
        for op in region.ops:
            replacement = expansion(op)
            if replacement is None:
                expanded.append(op)
            else:
                expanded += replacement
        region.ops = expanded


def arrivals(region: Region) -> defaultdict[Op, list[Op]]:
    """For each op with regions, the `yield`, `break` and `continue` ops in `region` that pass it values."""
    found: defaultdict[Op, list[Op]] = defaultdict(list)
    pending: list[tuple[Op | None, Region]] = [(None, region)]
    while pending:
        owner, current = pending.pop()
        last = current.terminator
        target = owner if last.kind is ops.YIELD else last.attr
        if target is not None:
            found[target].append(last)
        pending += [(op, inner) for op in current.ops if op.regions for inner in op.regions]
    return found


def holders(kernel: KernelIR) -> dict[Op, Op]:
    """For each nested op, the op in whose region it stands."""
    return {inner: op for op in kernel.walk() for region in op.regions for inner in region.ops}


def exits_from(place: Op | Region) -> list[Op]:
    """The `break`, `continue` and `return` ops that leave a region, or an op with regions."""
    inside = dict.fromkeys((place if isinstance(place, Region) else Region((), [place])).walk())
    return [
        op for op in inside if op.kind.is_terminator and op.kind is not ops.YIELD and op.attr not in inside
    ]


def stretches(kernel: KernelIR) -> dict[Op, Op]:
    """For each op, the first of its stretch: a unit that comes to one op of a stretch comes to all of them."""
    first_of: dict[Op, Op] = {}
    for region in regions_of(kernel):
        first = None
        for op in region.ops:
            first = first_of[op] = first or op
            if op.regions and exits_from(op):
                first = None
    return first_of


def falls_through(op: Op, arriving: Sequence[Op]) -> bool:
    """Whether a unit can get past an op with regions, given the jumps that arrive at it."""
    return op.kind is ops.FOR or any(jump.kind is not ops.CONTINUE for jump in arriving)


def constant_passes(loop: Op) -> range | None:
    """The counter's values, for a `for` whose bounds are all constants."""
    bounds = [int(bound.number) for bound in loop.operands[:3] if isinstance(bound, Constant)]
    if len(bounds) < 3:
        return None
    return range(*bounds) if bounds[2] else range(0)


def lanes_moved(access: Op) -> list[Value]:
    """What a load or an atomic gives, or what a store takes."""
    return access.results or access.operands[3:]


def unreachable_end(op: Op) -> Op:
    """The terminator that follows an op which no unit gets past."""
    return Op(ops.RETURN, (), (), op.span)


def adopt_results(op: Op, results: Sequence[Value]) -> None:
    """Makes `op` the definition of values that another op defined, so that their uses need no change."""
    op.results = list(results)
    for result in results:
        result.op = op


def is_total(op: Op) -> bool:
    """Whether it may run where it would not have. A mark that it does not wrap holds only where it stands."""
    return op.kind.is_pure and not op.kind.partial and op.attr is not True
