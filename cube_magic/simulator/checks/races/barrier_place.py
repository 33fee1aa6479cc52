"""Says where a barrier parts two accesses, in a place that every unit reaches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cube_magic.diagnostics import Span
from cube_magic.simulator.checks.findings import line_of, line_text
from cube_magic.simulator.machine import Machine
from cube_magic.simulator.scheduler import Place

_ONE_UPDATE = (
    "If units update one element, use an atomic such as `atomic_add`; "
    "otherwise read into a variable, then {barrier}{outside}, then write"
)


class _Statement(NamedTuple):
    """An `if` or a loop round an access."""

    keyword: str
    span: Span

    def __str__(self) -> str:
        return f"the `{self.keyword}` on {line_text(self.span)}"


def cure(barrier: str, earlier: Span, then: Place, is_read: bool, later: Span, machine: Machine) -> str:
    """The later access is the one that the machine is running."""
    now, precedes = machine.strand.place, machine.scheduler.precedes
    if not precedes(then, now) and not precedes(now, then):
        return (
            f"They are in different arms of a branch: split it in two, and put {barrier} between the halves"
        )
    first, second = _parting(earlier, later)
    depth = next((depth for depth, (a, b) in enumerate(zip(then, now)) if a != b), len(now) - 1)
    in_two_passes, level = depth % 2 == 1, depth + depth % 2
    round_first, round_second = (_outermost(place[level:], first, machine) for place in (then, now))
    round_both = [s for s in _statements(now[: level + 1], machine) if s.keyword == "if"]
    guard = round_both[-1] if round_both and not round_second and _leaves_units_out(machine) else None
    if first.line == second.line and is_read:
        guard = guard or round_second
        return _ONE_UPDATE.format(barrier=barrier, outside=f" outside {guard}" if guard else "")
    if guard and in_two_passes:
        return f"Only some units enter {guard}: move it inside the loop, and put {barrier} after it"
    if guard:
        return f"Only some units enter {guard}: split it in two, and put {barrier} between the halves"
    after = f"{round_first}, at its indent" if round_first else line_text(first)
    if first.line == second.line:
        return f"Put {barrier} after {after}, before it runs again"
    if precedes(then, now) and first.line > second.line:
        return f"Put {barrier} after {after}, before the next iteration reaches {line_text(second)}"
    if first.line > second.line:
        first, second, round_first, round_second = second, first, round_second, round_first
    if round_first:
        return f"Put {barrier} after {round_first}, at its indent, and before {round_second or line_text(second)}"
    return (
        f"Put {barrier} between {line_text(first)} and {round_second or line_text(second)}, "
        "where every unit reaches it"
    )


def _statements(place: Place, machine: Machine) -> Iterator[_Statement]:
    """From the outside in. Branches that the source does not spell so, as of an `and`, are left out."""
    for step in place[:-1:2]:
        span = machine.program.steps[step].op.span
        if keyword := re.match(r"\s*(if|for|while)\b", span.source.text_of(span.line)):
            yield _Statement(keyword[1], span)


def _outermost(place: Place, seen_from: Span, machine: Machine) -> _Statement | None:
    return next((s for s in _statements(place, machine) if s.span.caller == seen_from.caller), None)


def _leaves_units_out(machine: Machine) -> bool:
    """Whether in some cube only a part of the units is at this access."""
    here, live = machine.batch.spread(machine.strand.mask), machine.batch.spread(machine.scheduler.live)
    return bool((here.any(axis=1) & (live & ~here).any(axis=1)).any())


def _parting(one: Span, other: Span) -> tuple[Span, Span]:
    """The two places, seen from the innermost call that holds both."""
    for a, b in zip(reversed(list(one.chain())), reversed(list(other.chain()))):
        if line_of(a) != line_of(b) or a.column != b.column:
            break
    return a, b
