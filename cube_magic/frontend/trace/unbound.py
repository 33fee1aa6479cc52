"""Variables that only some paths assign."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cube_magic.frontend.numbers.promotion import boolean, truth
from cube_magic.frontend.trace.joins import Join, Unjoinable, blank
from cube_magic.frontend.trace.slots import Slots
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Unset
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.nodes import FALSE, TRUE, Op
from cube_magic.language.snapshot import MISSING


def unset_on_a_path(op: Op) -> Unset:
    what = "loop" if op.kind in ops.LOOPS else "branch"
    return Unset(
        f"may have no value here, since not every path through the {what} on line {op.span.line} assigns it",
        f"Give it a value before the {what}.",
    )


@dataclass(eq=False, slots=True)
class PartlySet(Unset):
    """Most of these are never read, so the slots that would carry one are made only when it is."""

    op: Op
    join: Join
    arrivals: Sequence[tuple[Op, Any]]
    """The end of each path, and the value there, which may be MISSING."""
    joined_at: int
    slots: Slots | None = None


def partly_set(t: Tracer, op: Op, join: Join, arrivals: Sequence[tuple[Op, Any]]) -> Unset:
    first = arrivals[0][1]
    if (
        isinstance(first, PartlySet)
        and first.joined_at <= join.since
        and all(x is first for _, x in arrivals)
    ):
        return first
    unset = unset_on_a_path(op)
    return PartlySet(unset.why, unset.hint, op, join, arrivals, t.tick())


def read_unset(t: Tracer, name: str, variable: Unset) -> Any:
    """Under a condition of its own, a read may be sound. It is then a fault in a unit that has no value."""
    if isinstance(variable, PartlySet):
        is_guarded = t.controlled_after(variable.joined_at) or t.last_return > variable.joined_at
        if is_guarded and (pair := _flag_and_value(t, name, variable)):
            message = f"`{name}` is read before it has a value"
            t.check(truth(t, pair[0]), Check(Fault.ASSERTION, message=message))
            return pair[1]
    raise t.error(f"`{name}` {variable.why}", variable.hint)


def _flag_and_value(t: Tracer, name: str, variable: Any) -> Any:
    """Whether there is a value, and it or else zeros. None where there is no such pair."""
    if not isinstance(variable, PartlySet):
        return None if isinstance(variable, Unset) else (True, variable)
    if variable.slots is None:
        pairs = {}
        for end, value in variable.arrivals:
            if value is not MISSING:
                with t.inside(t.ahead_of(end)):
                    pairs[end] = _flag_and_value(t, name, value)
        if None in [pair and True for pair in pairs.values()]:
            return None
        pattern = variable.join.pattern([value for _, value in pairs.values()], varying=True)
        if isinstance(pattern, Unjoinable) or (zeros := blank(t, pattern)) is MISSING:
            return None
        arriving = [(end, pairs.get(end, (False, zeros))) for end, _ in variable.arrivals]
        flags = [pair[0] for _, pair in arriving]
        if variable.op.kind is ops.IF and all(isinstance(flag, bool) for flag in flags):
            # The condition itself, so that the optimizer sees that the same guard makes the check needless.
            with t.inside(t.ahead_of(variable.op)):
                flag = t.select(variable.op.operands[0], *(TRUE if flag else FALSE for flag in flags))
            t.born[flag.op] = variable.join.since
            arriving = [(end, (boolean(flag), value)) for end, (_, value) in arriving]
        variable.slots = Slots(t, variable.op, name, variable.join.pattern([pair for _, pair in arriving]))
        for end, pair in arriving:
            variable.slots.store(end, pair)
    return variable.slots.load()
