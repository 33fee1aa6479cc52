"""Picks the configuration for a launch, and remembers it in this process and on disk."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cube_magic import forking
from cube_magic.language.source import definition_of
from cube_magic.runtime.autotune.candidates import Candidate, Unsuitable
from cube_magic.runtime.autotune.problems import Classifier, Problem
from cube_magic.runtime.autotune.search import search, still_serves
from cube_magic.runtime.autotune.space import Configured, Space
from cube_magic.runtime.autotune.table import Tuning
from cube_magic.runtime.compile.variants import Variant
from cube_magic.runtime.errors import ArgumentValueError
from cube_magic.runtime.system import cache

MOST_REMEMBERED = 256


class _Winner(NamedTuple):
    number: int
    variant: Variant
    """The winner stands for as long as this is current."""


class Winners:
    """Holds two kinds: the fastest of each bucket, and the one that was seen to serve each problem.

    Copies of a tuned kernel with other options share one, since the options are part of a bucket.
    """

    def __init__(self, space: Space) -> None:
        self._classifier = Classifier(space.configs)
        self._known: dict[Hashable, _Winner] = {}
        self._lock = forking.Lock()

    def pick(
        self, space: Space, shape: Any, arguments: dict[str, Any], quiet: bool
    ) -> tuple[Configured | None, Tuning | None]:
        """The launch to make, unless no configuration has any cubes; and the search, if it took one."""
        problem, device = self._classifier.classify(space, shape, arguments)
        if (known := self._known.get(problem)) and known.variant.is_current():
            launch = space.configured(space.configs[known.number], shape, arguments)
            if not launch.has_no_cubes:
                return launch, None
        launches = space.each(shape, arguments)
        if all(launch.has_no_cubes for launch in launches):
            return None, None
        with self._lock:
            winner, tuning = self._choose(space, problem, launches, device.is_capturing(), quiet)
        return winner.launch, tuning

    def _choose(
        self, space: Space, problem: Problem, launches: Sequence[Configured], is_capturing: bool, quiet: bool
    ) -> tuple[Candidate, Tuning | None]:
        text = (*definition_of(space.kernel.function).source.lines, repr(space.configs), repr(problem.bucket))
        of_bucket = problem.bucket, ("tuning 1", *text)
        of_problem = problem, ("tuning fit 1", *text, repr(problem.fit), repr(space.may_differ))
        with suppress(Unsuitable):
            if winner := self._recall(*of_problem, launches):
                return winner, None
        with suppress(Unsuitable):
            winner = self._recall(*of_bucket, launches)
            if winner and is_capturing:  # nothing can be run and read now
                return winner, None
            if winner and still_serves(space, winner, launches):
                self._remember(*of_problem, launches, winner)
                return winner, None
        if is_capturing:
            raise ArgumentValueError(
                f"`{space.kernel.name}` cannot be tuned while a CUDA graph is being captured. Launch it once before"
            )
        winner, tuning = search(space, launches, quiet)
        self._remember(*of_problem, launches, winner)
        if problem.bucket not in self._known:  # else its winner stays, for the arrays that it can take
            self._remember(*of_bucket, launches, winner)
        return winner, tuning

    def _recall(self, key: Hashable, record: cache.Key, launches: Sequence[Configured]) -> Candidate | None:
        """A record is a configuration's number and a hash of its IR, and stands if that is still the same."""
        if known := self._known.get(key):
            if known.variant.is_current():
                return Candidate(launches[known.number])
            del self._known[key]
        if stored := cache.load(record):
            number, digest = json.loads(stored)
            if (winner := Candidate(launches[number])).digest == digest:
                self._keep(key, _Winner(number, winner.variant))
                return winner
        return None

    def _remember(
        self, key: Hashable, record: cache.Key, launches: Sequence[Configured], winner: Candidate
    ) -> None:
        number = next(number for number, launch in enumerate(launches) if launch is winner.launch)
        self._keep(key, _Winner(number, winner.variant))
        cache.store(record, json.dumps([number, winner.digest]).encode())

    def _keep(self, key: Hashable, winner: _Winner) -> None:
        self._known[key] = winner
        if len(self._known) > MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
