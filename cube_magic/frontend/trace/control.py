"""Run-time control flow: branches, blocks and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from cube_magic.frontend.trace.emitter import NeedsDevice
from cube_magic.frontend.trace.joins import (
    Fixed,
    Join,
    NumberCell,
    Pattern,
    cells,
    chosen,
    same_pattern,
)
from cube_magic.frontend.trace.limits import ITEMS_IN_A_STEP, STEPS_FOR_A_LOOP
from cube_magic.frontend.trace.protocol import rule_for
from cube_magic.frontend.trace.scope import Edge, LoopNames, Target
from cube_magic.frontend.trace.slots import Slots
from cube_magic.frontend.trace.tracer import Left, Tracer
from cube_magic.frontend.trace.unbound import PartlySet, partly_set, unset_on_a_path
from cube_magic.frontend.trace.values import Unset
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Region, Value
from cube_magic.ir.rewrite import constant_passes
from cube_magic.language.snapshot import MISSING


def jump(t: Tracer, target: Target, value: Any = None) -> NoReturn:
    target.edges.append(Edge(t.emit(target.kind, attr=target.op), dict(t.scope.variables), value))
    target.last_jump = t.tick()
    raise Left


def leave_kernel(t: Tracer) -> NoReturn:
    t.emit(ops.RETURN)
    t.last_return = t.tick()
    raise Left


def nothing() -> None:
    pass


def branch(
    t: Tracer, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = nothing
) -> Any:
    """Runs one of two arms, and gives its value."""
    if isinstance(condition, Constant):
        return then() if condition.number else otherwise()
    since = t.clock
    op = t.emit(ops.IF, [condition], regions=(Region(), Region()))
    scope, before = t.scope, t.scope.variables
    ends: list[tuple[Region, Edge]] = []
    for region, arm in zip(op.regions, (then, otherwise)):
        scope.variables = dict(before)
        with _controlled(t, region), suppress(Left):
            value = arm()
            ends.append((region, Edge(t.emit(ops.YIELD), scope.variables, value)))
    if not ends:
        leave_kernel(t)
    if len(ends) == 2:
        return _merge(t, op, since, [edge for _, edge in ends], before)
    # Only the units of this arm go on, so it can follow the `if`, where what it computed stays visible.
    ((region, edge),) = ends
    t.region.ops += region.ops[:-1]
    del region.ops[:-1]
    scope.variables = edge.variables
    return edge.value


def block(t: Tracer, body: Callable[[Target], Any], *, keeps_variables: bool = True) -> Any:
    """Runs code that may jump to its own end. It only becomes a `block` op if it does so at run time."""
    region, start = t.region, len(t.region.ops)
    target = Target(ops.BREAK, Op(ops.BLOCK, (), (), t.span))
    edges = target.edges
    t.targets.append(target)
    try:
        value = body(target)
    except Left:
        if not edges:
            raise
        if len(edges) == 1 and region.ops[-1] is edges[0].op:
            region.ops.pop()
            t.scope.variables = edges[0].variables
            return edges[0].value
    else:
        if not edges:
            return value
        edges.append(Edge(t.emit(ops.YIELD), t.scope.variables, value))
    finally:
        t.targets.pop()
    # What comes before the first jump stays outside and visible, as it must if it was put in an outer list.
    while not _holds(region.ops[start], edges[0].op):
        start += 1
    t.born[target.op] = t.born[region.ops[start]]
    target.op.regions = (Region((), region.ops[start:]),)
    region.ops[start:] = [target.op]
    if not keeps_variables:
        edges = [Edge(edge.op, {}, edge.value) for edge in edges]
    return _merge(t, target.op, t.born[target.op] - 1, edges, {})


def _holds(op: Op, inner: Op) -> bool:
    return op is inner or any(_holds(part, inner) for region in op.regions for part in region.ops)


@contextmanager
def _controlled(t: Tracer, region: Region) -> Iterator[None]:
    outer, t.controlled_since = t.controlled_since, t.tick()
    try:
        with t.inside(region):
            yield
    finally:
        t.controlled_since = outer


def _merge(t: Tracer, op: Op, since: int, edges: Sequence[Edge], before: dict[str, Any]) -> Any:
    """Joins the variables and the value of the paths that meet after `op`. What is as it was `before` needs no join."""
    join = Join(t, since, t.on_trial)
    t.step(sum(len(edge.variables) for edge in edges) // (2 * ITEMS_IN_A_STEP))
    changed = {
        name: None
        for edge in edges
        for name, value in edge.variables.items()
        if name not in before or before[name] is not value
    }
    variables = dict(before)
    for name in changed:
        arrivals = [(edge.op, edge.variables.get(name, MISSING)) for edge in edges]
        if any(value is MISSING or isinstance(value, PartlySet) for _, value in arrivals):
            variables[name] = partly_set(t, op, join, arrivals)
        else:
            variables[name] = _carried(t, join, op, name, arrivals)
    t.scope.variables = variables
    value = _carried(t, join, op, "", [(edge.op, edge.value) for edge in edges])
    if isinstance(value, Unset):
        raise t.error(f"the result {value.why}", value.hint)
    return value


def _carried(t: Tracer, join: Join, op: Op, name: str, arrivals: list[tuple[Op, Any]]) -> Any:
    t.step()
    t.look_through(arrivals[0][1])
    pattern = join.pattern([value for _, value in arrivals])
    if isinstance(pattern, Fixed):
        return pattern.value
    slots = Slots(t, op, name, pattern)
    for end, value in arrivals:
        slots.store(end, value)
    return slots.load()


def choose(t: Tracer, condition: Value, a: Any, b: Any) -> Any:
    """`a` where the condition holds and `b` elsewhere, with no branch."""
    if isinstance(condition, Constant):
        return a if condition.number else b
    return chosen(t, condition, a, b, keep_literals=t.on_trial)


LoopBody = Callable[[Op, Target, Target], None]
"""Takes the loop's op, and the targets of `break` and `continue`."""


def loop(t: Tracer, names: LoopNames, body: LoopBody, bounds: Sequence[Value] = ()) -> None:
    """A `for` over `bounds`, or without them a loop that only a jump ends.

    What a variable is at the top of the body depends on what the body makes of it, so the body is traced until
    that settles. At first a literal stays one, to find out what it meets.
    """
    if t.compile_time_only:
        raise NeedsDevice
    entry, outer_trial = t.scope.variables, t.on_trial
    carried = [
        name
        for name, value in entry.items()
        if name in names.assigned or (name in names.updated and rule_for(value, "with_item"))
    ]
    join = Join(t, t.clock, keep_literals=True)
    patterns = {name: join.pattern([entry[name]], varying=True) for name in carried}
    while True:
        t.step(STEPS_FOR_A_LOOP + len(entry) // ITEMS_IN_A_STEP + len(carried))
        undo, kept = t.undo_point(), t.steps - t.steps_retraced
        undecided = any(
            isinstance(c, NumberCell) and c.typing.literal for p in patterns.values() for c in cells(p)
        )
        t.on_trial = outer_trial or undecided
        try:
            attempt = _Pass(t, entry, patterns, names, body, bounds)
        finally:
            t.on_trial = outer_trial
        seen = attempt.patterns_seen(join)
        if all(same_pattern(seen[name], patterns[name]) for name in carried):
            if outer_trial or not undecided:
                return attempt.finish(join.since)
            join = Join(t, join.since)
            seen = attempt.patterns_seen(join)
        patterns = seen
        undo()
        t.steps_retraced = t.steps - kept


class _Pass:
    """One tracing of a loop's body, with its variables as `patterns` describe them."""

    def __init__(
        self,
        t: Tracer,
        entry: dict[str, Any],
        patterns: dict[str, Pattern],
        names: LoopNames,
        body: LoopBody,
        bounds: Sequence[Value],
    ) -> None:
        self.t, self.entry, self.names = t, entry, names
        region = Region()
        op = self.op = t.emit(ops.FOR if bounds else ops.LOOP, bounds, regions=(region,))
        region.args = [Value(bounds[0].type, op)] if bounds else []
        self.slots = {name: Slots(t, op, name, pattern) for name, pattern in patterns.items()}
        self.breaks, self.continues = Target(ops.BREAK, op), Target(ops.CONTINUE, op)
        t.targets += (self.breaks, self.continues)
        try:
            with _controlled(t, region), suppress(Left):
                self.top = {name: slots.load() for name, slots in self.slots.items()}
                unset = {name: unset_on_a_path(op) for name in sorted(names.assigned)}
                t.scope.variables = unset | entry | self.top
                body(op, self.breaks, self.continues)
                jump(t, self.continues)
        finally:
            del t.targets[-2:]
        self.edges = self.continues.edges + self.breaks.edges

    def patterns_seen(self, join: Join) -> dict[str, Pattern]:
        return {
            name: join.pattern(
                [self.entry[name], top, *(edge.variables[name] for edge in self.edges)], varying=True
            )
            for name, top in self.top.items()
        }

    def finish(self, since: int) -> None:
        t, op = self.t, self.op
        for name, slots in self.slots.items():
            slots.store(op, self.entry[name])
            for edge in self.edges:
                slots.store(edge.op, edge.variables[name])
        if op.kind is ops.LOOP and not self.breaks.edges:
            leave_kernel(t)
        variables = {name: unset_on_a_path(op) for name in sorted(self.names.assigned)} | self.entry
        variables |= {name: slots.load() for name, slots in self.slots.items()}
        exits = self.breaks.edges if op.kind is ops.LOOP else self.edges if constant_passes(op) else []
        join = Join(t, since, t.on_trial)
        for name in sorted(self.names.read_later) if exits else ():
            if isinstance(variables[name], Unset):
                variables[name] = _carried(
                    t, join, op, name, [(edge.op, edge.variables[name]) for edge in exits]
                )
        t.scope.variables = variables
