"""Runs a launch again under other settings, always on copies of its arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from cube_magic import printing
from cube_magic.analysis.references import referents
from cube_magic.diagnostics import KernelFault
from cube_magic.inspector import words
from cube_magic.ir.memory import ArrayParam
from cube_magic.notebook.subject import Subject
from cube_magic.pipeline import as_written
from cube_magic.runtime.autotune.candidates import Candidate, Unsuitable
from cube_magic.runtime.autotune.outputs import Referee
from cube_magic.runtime.autotune.space import Configured
from cube_magic.runtime.benchmark import Timing
from cube_magic.runtime.devices import host_copies
from cube_magic.runtime.errors import Refusal
from cube_magic.runtime.launch.binding import bind
from cube_magic.simulator import Report, check

_CHECKED_UNITS = 1 << 16
"""The Check button looks at the first and the last cubes of a larger launch."""


class Reruns:
    """Make one for each click, since the user may change the arrays between two."""

    def __init__(self, launched: Subject) -> None:
        self._launched = launched
        self._arguments = bind(launched.kernel._original, *launched.call_with(launched.arguments))

    @property
    def reminder(self) -> str:
        """A counter that is not back at zero, or data that is already sorted, can explain a fault or a time."""
        names = words.listed([f"`{name}`" for name in self._updated if self._launched.ran_on])
        return names and f"{names} started with what the launch left there"

    @cached_property
    def _updated(self) -> list[str]:
        """The arrays that the kernel both reads and writes. What they held before the launch is lost."""
        compiled = self._launched.compiled
        candidates = referents(compiled.kernel)
        read = {array for op in compiled.kernel.walk() for source in op.read for array in candidates[source]}
        arrays = (param for param in compiled.kernel.params if isinstance(param, ArrayParam))
        return [a.name for a in arrays if a.name in compiled.written and (a in read or a.overlap is not None)]

    def difference(self, subject: Subject) -> str:
        """How its output differs from the launch's, if it does.

        Every access is checked, so this raises the fault that an unchecked kernel would not survive.
        """
        launch = _launch_of(subject)
        launch.require_fit()
        try:
            candidates = [Candidate(launch, every_check=True)]
        except Unsuitable as reason:
            raise Refusal(str(reason)) from None
        if (subject.compiled, subject.cube_count) != (self._launched.compiled, self._launched.cube_count):
            with suppress(Unsuitable):
                candidates.insert(0, Candidate(_launch_of(self._launched), every_check=True))
        referee = Referee(candidates, may_differ=())
        for reference in candidates[:-1]:
            with suppress(KernelFault):
                referee.disagreement(reference)
        found = referee.disagreement(candidates[-1])
        dispute = found[1] if found else ""
        return dispute.replace("with the first", "in the launch").replace("with the second", "here")

    def time(self, subject: Subject) -> Timing:
        return _launch_of(subject).benchmark()

    def check(self, subject: Subject, progress: Callable[[str], None]) -> Report:
        assert subject.cube_count is not None
        _launch_of(subject).request(checking=True)  # refuses a count that is beyond the limits
        kernel = as_written(subject.kernel._original, subject.compiled.specialisation)
        total, half = math.prod(subject.cube_count), max(1, _CHECKED_UNITS // kernel.units // 2)
        cubes = None if total <= 2 * half else [*range(half), *range(total - half, total)]
        copies = host_copies(self._arguments, self._arguments.arrays)
        values = {name: view.numpy() for name, view in copies.items()} | self._arguments.scalars
        with printing.muted():
            return check(kernel, subject.cube_count, values, cubes, progress)


def _launch_of(subject: Subject) -> Configured:
    args, kwargs = subject.call_with(subject.arguments)
    return Configured({}, subject.kernel, (subject.cube_count, subject.cube_dim), tuple(args), kwargs)
