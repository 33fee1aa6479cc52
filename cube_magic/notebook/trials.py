"""Runs a launch again under other settings, always on copies of its arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from cube_magic import printing
from cube_magic.analysis.references import referents
from cube_magic.diagnostics import KernelFault
from cube_magic.frontend.host.bytecode import names_read
from cube_magic.inspector import words
from cube_magic.ir.memory import ArrayParam
from cube_magic.notebook.subject import Subject
from cube_magic.pipeline import as_written
from cube_magic.runtime.benchmark import Timing
from cube_magic.runtime.devices import host_copies
from cube_magic.runtime.errors import LimitError
from cube_magic.runtime.launch.binding import bind
from cube_magic.runtime.shapes import Dim3
from cube_magic.simulator import Report, check

_CHECKED_UNITS = 1 << 16
"""The Check button looks at the first and the last cubes of a larger launch."""
_DIFFERS = "its output differs from the launch’s, so it may need another cube count or size"
_GUESSED = "no output shows how many cubes it needs, so the count is a guess"

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Count:
    cubes: Dim3
    doubt: str = ""
    """Empty if these cubes are known to do the work that the cell's launch does."""


class Trials:
    """A tile twice as large needs fewer cubes, and the cell's code that knew so has already run.

    So the count is found again: of those that the changes suggest, the least that gives the launch's output.
    Make one for each click, since it remembers that output and the user may change the arrays.
    """

    def __init__(self, launched: Subject) -> None:
        assert launched.cube_count is not None
        self._launched = launched
        self._count = launched.cube_count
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

    def benchmark(self, subject: Subject) -> tuple[Timing, Count]:
        count = self._count_for(subject)
        self._output(subject, count.cubes)  # raises the fault that an unchecked kernel would not survive
        args, kwargs = subject.call_with(subject.arguments)
        return subject.kernel.benchmark[count.cubes, subject.cube_dim](*args, **kwargs), count

    def check(self, subject: Subject, progress: Callable[[str], None]) -> tuple[Report, Count]:
        count = self._count_for(subject)
        kernel = as_written(subject.kernel._original, subject.compiled.specialisation)
        total, half = math.prod(count.cubes), max(1, _CHECKED_UNITS // kernel.units // 2)
        cubes = None if total <= 2 * half else [*range(half), *range(total - half, total)]
        with printing.muted():
            return check(
                kernel, count.cubes, self._copies() | self._arguments.scalars, cubes, progress
            ), count

    def _count_for(self, subject: Subject) -> Count:
        launched = self._launched
        if (subject.comptime, subject.cube_dim) == (launched.comptime, launched.cube_dim):
            return Count(self._count)
        expected, counts = self._expected, self._suggested(subject)
        # With nothing to compare, the most cubes that run are the likeliest to cover the data.
        for cubes in counts if expected else reversed(counts):
            with suppress(KernelFault, LimitError):
                output = self._output(subject, cubes)
                if not expected:
                    return Count(cubes, _GUESSED)
                if all(_agree(output[name], array) for name, array in expected.items()):
                    return Count(cubes)
        return Count(self._count, _DIFFERS if expected else _GUESSED)

    def _suggested(self, subject: Subject) -> list[Dim3]:
        """Each axis in use stays, or goes inversely with a changed number or with the cube's size."""
        old = self._launched
        changes = [(old.comptime[name], value) for name, value in subject.comptime.items()]
        changes += [
            *zip(old.cube_dim, subject.cube_dim),
            (math.prod(old.cube_dim), math.prod(subject.cube_dim)),
        ]
        ratios = {Fraction(a, b) for a, b in changes if type(a) is type(b) is int and a > 0 and b > 0}
        ratios |= {math.prod(ratios, start=Fraction(1))}
        names = names_read(old.kernel.function)
        axes = [axis == "X" or any(name.endswith(f"POS_{axis}") for name in names) for axis in "XYZ"]
        choices = [{False, is_read or size > 1} for is_read, size in zip(axes, self._count)]
        counts = set()
        for ratio, scaled in product(ratios, product(*choices)):
            x, y, z = (math.ceil(size * ratio) if on else size for size, on in zip(self._count, scaled))
            counts.add((x, y, z))
        return sorted(counts, key=lambda count: (math.prod(count), count[::-1]))

    @cached_property
    def _expected(self) -> Arrays:
        """The launch's output. Empty if it has none, or one that too few cubes would give as well."""
        if not self._launched.compiled.fits:
            return {}
        try:
            after = self._output(self._launched, self._count)
        except KernelFault:
            return {}
        before = self._copies() if self._updated else {}
        # Sorting or clamping in place for a second time changes nothing.
        return {} if any(_agree(after[name], before[name]) for name in self._updated) else after

    def _output(self, subject: Subject, cubes: Dim3) -> Arrays:
        """The written arrays, after a run with every access checked that the kernel does not remember."""
        copies, written = self._copies(), self._launched.compiled.written
        for name in written.difference(self._updated):
            # NaN or -1, so that gaps show even where the output is zero.
            copies[name].view(f"i{copies[name].itemsize}")[...] = -1
        device = subject.kernel._launcher.device(self._arguments.arrays.values())
        args, kwargs = subject.call_with({**subject.arguments, **copies})
        request = subject.kernel.on(device.name)._launcher.request((cubes, subject.cube_dim), args, kwargs)
        guarded = request.specialisation.with_every_check()
        program = request.device.program(request.admit(subject.kernel._launcher.variants.get(guarded)))
        with printing.muted():
            program.run(cubes, request.arguments)
        return {name: copies[name] for name in written}

    def _copies(self) -> Arrays:
        """The launch's arrays as they are now, in the host's memory, with their strides and overlaps."""
        return {
            name: view.numpy() for name, view in host_copies(self._arguments, self._arguments.arrays).items()
        }


def _agree(actual: Any, expected: Any) -> bool:
    """Floats may be summed in another order."""
    if (is_same := np.array_equal(actual, expected)) or actual.dtype.kind in "biu":
        return is_same
    tolerance = 2e-2 if actual.itemsize == 2 else 1e-4
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.abs(expected[np.isfinite(expected)])
    typical = finite.mean() if finite.size else 0
    return bool(np.allclose(actual, expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True))
