"""The four answers at the top of the picture, in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from cube_magic.inspector import words
from cube_magic.inspector.picture import Headline, Picture

_MOST_PIPS = 16


@dataclass(frozen=True)
class Card:
    title: str
    value: str
    details: tuple[str, ...]
    remark: str = ""
    tone: Literal["", "good", "bad"] = ""
    pips: tuple[Literal["kept", "won", "empty"], ...] = ()


def cards(picture: Picture) -> tuple[Card, ...]:
    head, buffers = picture.headline, sum(buffer.size > 0 for buffer in picture.buffers)
    return _kernel(head), _memory(head, buffers), _occupancy(head), _limit(head)


def _kernel(head: Headline) -> Card:
    status = "Compiled, not launched"
    if head.ran_on:
        status = f"Ran on {head.ran_on}"
    elif head.guessed:
        status = "Preview: the cube’s size is a guess"
    return Card("Kernel", head.name, (" · ".join([words.units(head.cube_dim), *head.comptime]), status))


def _memory(head: Headline, buffers: int) -> Card:
    title = "Shared memory per cube"
    limit = f"{words.rounded(head.target.max_shared_per_cube)} on {head.target.name}"
    if not head.size:
        return Card(title, "None", ("No buffer takes any bytes", f"A cube may have {limit}"))
    size, parts = words.rounded(head.size), words.counted(buffers, "buffer")
    if head.size_with_reuse is not None:
        parts += ", reuse is off"
    elif head.size < head.unshared_size:
        parts += f", {words.rounded(head.unshared_size)} end to end"
    if head.excess:
        over = f"{words.rounded(head.excess)} too much"
        return Card(title, size, (parts, f"Does not fit in {limit}"), over, "bad")
    details = (parts, f"Fits in {limit}")
    if head.size < head.unshared_size:
        saved = words.percent(1 - head.size / head.unshared_size)
        return Card(title, size, details, f"{saved} saved by reuse", "good")
    if head.size_with_reuse is not None and head.size_with_reuse < head.size:
        return Card(
            title, size, details, f"reuse would save {words.percent(1 - head.size_with_reuse / head.size)}"
        )
    return Card(title, size, details)


def _occupancy(head: Headline) -> Card:
    now, before = head.occupancy_at(head.size), head.occupancy_at(head.unshared_size)
    won = now.cubes - before.cubes
    step = -(-now.max_cubes // _MOST_PIPS) or 1
    pips: tuple[Literal["kept", "won", "empty"], ...] = tuple(
        "kept" if cube < before.cubes else "won" if cube < now.cubes else "empty"
        for cube in range(0, now.max_cubes, step)
    )
    remark = f"up from {words.percent(before.fraction)}" if won else "" if now.cubes else "cannot launch"
    detail = f"{now.cubes} of {words.counted(now.max_cubes, 'cube')} per SM"
    tone: Literal["good", "bad"] = "good" if now.cubes else "bad"
    return Card("Theoretical occupancy", words.percent(now.fraction), (detail,), remark, tone, pips)


def _limit(head: Headline) -> Card:
    now = head.occupancy_at(head.size)
    limit = "Nothing" if now.fraction == 1 else now.limited_by.capitalize()
    if head.registers is None:
        return Card("Limited by", limit, ("Registers not counted",))
    spills = f"{words.exact(head.spill_bytes)} spilled" if head.spill_bytes else "No spills"
    return Card("Limited by", limit, (f"{words.counted(head.registers, 'register')} per unit", spills))
