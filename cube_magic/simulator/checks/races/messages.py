"""Puts a race into words, and says what would cure it."""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.simulator.checks.async_copies.copy_async import EarlyAccess
from cube_magic.simulator.checks.findings import finding, line_text
from cube_magic.simulator.checks.ordering.clock import Apart, Clock
from cube_magic.simulator.checks.races import barrier_place
from cube_magic.simulator.checks.races.detector import Race
from cube_magic.simulator.machine import Machine
from cube_magic.simulator.memory import Mode
from cube_magic.simulator.report import Finding

_BETWEEN_CUBES = (
    "No barrier orders two cubes: use an atomic for both, pass the data on with `fence()` and an atomic, "
    "or use two launches"
)
_AFTER_A_RELAXED_ATOMIC = (
    "A relaxed atomic read the other unit's signal, but a GPU may still show stale data: "
    "put `fence()` between that atomic and {later}"
)
_BETWEEN_ROLES = (
    "Order them with a barrier that both units reach, such as `sync_named`, or `.arrive()` after {first} and "
    "`.wait(phase)` before {second}. An arrival releases only its own unit's accesses, "
    "unless `sync_plane()` comes first"
)
_ONE_STORE = "No barrier can order one store: give each unit its own element, or use an atomic"


def describe(race: Race, clock: Clock, machine: Machine) -> Finding:
    earlier, access = race.earlier, race.access
    block, span = access.block, access.op.span
    alias = "" if earlier.name == block.name else f", as part of `{earlier.name}`,"
    what = (
        f"{clock.name_of(race.unit)} {access.mode.value} `{block.element_at(race.offset)}` at {line_text(span)}, "
        f"and {clock.name_of(race.earlier_unit)} {earlier.mode.value} it{alias} at {line_text(earlier.span)}, "
        "with nothing to order them"
    )
    return finding("race", block.name, (earlier.span, span), what, _cure(race, machine))


def describe_early_access(early: EarlyAccess, clock: Clock) -> Finding:
    access, copy = early.access, early.copy.span
    block, span = access.block, access.op.span
    what = (
        f"{clock.name_of(early.unit)} {access.mode.value} `{block.element_at(early.offset)}` "
        f"at {line_text(span)}, before {clock.name_of(early.copying_unit)} has waited for its copy "
        f"at {line_text(copy)}"
    )
    hint = f"Before {line_text(span)}, wait for it with `copy_wait()`, or commit it and wait for its group"
    if early.unit != early.copying_unit:
        hint += ", then `sync_cube()`"
    return finding("race", block.name, (copy, span), what, hint)


def _cure(race: Race, machine: Machine) -> str:
    if race.lacks_a_fence:
        return _AFTER_A_RELAXED_ATOMIC.format(later=line_text(race.access.op.span))
    if race.apart is Apart.CUBES:
        return _BETWEEN_CUBES
    if race.simultaneous:
        return _ONE_STORE
    barrier = "`sync_plane()` or `sync_cube()`" if race.apart is Apart.UNITS else "`sync_cube()`"
    if _is_in_a_role(race, machine):
        return _BETWEEN_ROLES.format(
            first=line_text(race.earlier.span), second=line_text(race.access.op.span)
        )
    if race.earlier.is_copy:
        return f"Put {barrier} between the `copy_wait()` and {line_text(race.access.op.span)}"
    earlier = race.earlier
    return barrier_place.cure(
        barrier, earlier.span, earlier.place, earlier.mode is Mode.READ, race.access.op.span, machine
    )


def _is_in_a_role(race: Race, machine: Machine) -> bool:
    """Whether only a part of the cube runs either access, in a kernel that has the means for that."""
    if not machine.hopper.barriers:
        return False
    places = race.earlier.place, machine.strand.place
    steps = machine.program.steps
    return any(len(place) > 1 and steps[place[0]].kind is ops.IF for place in places)
