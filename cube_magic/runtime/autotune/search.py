"""Tries configurations on one launch: all of them to find the fastest, or a few to see that it still serves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from tqdm.auto import tqdm

from cube_magic.runtime.autotune.candidates import Candidate, Unsuitable
from cube_magic.runtime.autotune.outputs import Referee
from cube_magic.runtime.autotune.problems import sizes_in
from cube_magic.runtime.autotune.space import Configured, Space
from cube_magic.runtime.autotune.table import Trial, Tuning

T = TypeVar("T")


def search(space: Space, launches: Sequence[Configured], quiet: bool) -> tuple[Candidate, Tuning]:
    """Some of the launches must have cubes."""
    name = space.kernel.name
    candidates, timed, dropped = [], [], []

    def shown(items: Sequence[T], doing: str) -> Iterable[T]:
        return items if quiet else tqdm(items, f"{doing} {name}", leave=False)

    for launch in shown(launches, "compiling"):
        try:
            candidates.append(Candidate(launch))
        except Unsuitable as why:
            dropped.append((launch, why))
    referee = Referee(candidates, space.may_differ) if len(candidates) > 1 else None
    for candidate in shown(candidates, "tuning"):
        try:
            with candidate.on_trial():
                if referee:
                    referee.admit(candidate)
                timed.append((candidate, candidate.launch.benchmark()))
        except Unsuitable as why:
            dropped.append((candidate.launch, why))
    if not timed:
        launch, first = next(pair for pair in dropped if not pair[0].has_no_cubes)
        launch.require_fit()
        raise first.error or first
    timed.sort(key=lambda pair: pair[1].median)
    trials = [Trial(candidate.config, timing, candidate.compiled.layout.size) for candidate, timing in timed]
    trials += [Trial(launch.config, None, why.shared_bytes, str(why)) for launch, why in dropped]
    return timed[0][0], Tuning(name, tuple(trials))


def still_serves(space: Space, winner: Candidate, launches: Sequence[Configured]) -> bool:
    """Whether it can take arrays that it was not timed on. It must agree there with two rivals.

    Those have the smallest tiles, which leave the least remainder, and the largest, which hold the most.
    """
    others = [launch for launch in launches if launch.config is not winner.config]
    others.sort(key=lambda launch: math.prod(sizes_in(launch.config)))
    rivals: list[Candidate] = []
    for end in (0, -1):
        while others:
            with suppress(Unsuitable):
                rivals.append(Candidate(others.pop(end)))
                break
    if not rivals:
        return True
    referee = Referee([winner, *rivals], space.may_differ)
    for candidate in (winner, *rivals):
        try:
            with candidate.on_trial():
                referee.admit(candidate)
        except Unsuitable:
            if candidate is winner:
                return False
    return True
