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
    candidates, timed, dropped, errors = [], [], [], []

    def shown(items: Sequence[T], doing: str) -> Iterable[T]:
        return items if quiet else tqdm(items, f"{doing} {name}", leave=False)

    def drop(launch: Configured, why: Unsuitable) -> None:
        """Keeps no traceback, through which the arrays would live until the next collection."""
        dropped.append(Trial(launch.config, None, why.shared_bytes, str(why)))
        if not launch.has_no_cubes:
            errors.append((launch, why.error))

    for launch in shown(launches, "compiling"):
        try:
            candidates.append(Candidate(launch))
        except Unsuitable as why:
            drop(launch, why)
    referee = Referee(candidates, space.may_differ) if len(candidates) > 1 else None
    for candidate in shown(candidates, "tuning"):
        try:
            if referee:
                candidate.on_trial(referee.admit)
            timed.append((candidate, candidate.on_trial(lambda tried: tried.launch.benchmark())))
        except Unsuitable as why:
            drop(candidate.launch, why)
    if not timed:
        launch, error = errors[0]
        launch.require_fit()
        assert error is not None
        raise error
    if referee:
        referee.look_past_zeros([candidate for candidate, _ in timed])
    timed.sort(key=lambda pair: pair[1].median)
    trials = [Trial(candidate.config, timing, candidate.variant.layout.size) for candidate, timing in timed]
    return timed[0][0], Tuning(name, (*trials, *dropped))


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
    admitted = []
    for candidate in (winner, *rivals):
        try:
            candidate.on_trial(referee.admit)
            admitted.append(candidate)
        except Unsuitable:
            if candidate is winner:
                return False
    referee.look_past_zeros(admitted)
    return True
