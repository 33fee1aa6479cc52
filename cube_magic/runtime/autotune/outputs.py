"""Runs configurations on copies of the same arrays, and refuses those that compute different things."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cube_magic import printing
from cube_magic.diagnostics import KernelFault
from cube_magic.ir import ops
from cube_magic.ir.types import SCALAR_OF_DTYPE
from cube_magic.runtime.arrays.copies import HOST, Copies, at_risk, bits
from cube_magic.runtime.arrays.views import View, stretches
from cube_magic.runtime.autotune.agreement import Array, Comparison, Rounding
from cube_magic.runtime.autotune.candidates import Candidate
from cube_magic.runtime.devices import host_copies
from cube_magic.runtime.errors import ArgumentValueError

Results = dict[str, Array]
_MARK = 0xA5A5_A5A5_A5A5_A5A5
_FOR_ZERO = 0.75
"""Few updates leave it as it is, and as an index it is still 0."""


class Referee:
    """Holds each configuration to the first that ran.

    An output that none of them reads starts full of a mark. So a skipped element shows even where the array
    already held the right value, as after an earlier launch or on inputs of zeros.
    """

    def __init__(
        self, candidates: Sequence[Candidate], may_differ: Collection[str], zeros: Collection[str] = ()
    ) -> None:
        """The arrays named in `zeros` hold another number in the trials."""
        self._may_differ, self._zeros = may_differ, zeros
        self._arguments = arguments = candidates[0].request.arguments
        written = {name for each in candidates for name in each.variant.written}
        self._before = host_copies(arguments, at_risk(arguments.arrays, {*written, *zeros}))
        self._compared = [name for name in self._before if name in written and name not in may_differ]
        read = {name for each in candidates for name in each.roles.read}
        alone = {each.names[0] for each in stretches(self._before.items()) if len(each.names) == 1}
        self._marked = (alone - read) & written
        for name in zeros:
            replace(self._before[name], writable=True).numpy()[...] = _FOR_ZERO
        for name in self._marked:
            bits(self._before[name])[...] = _MARK >> 64 - 8 * self._before[name].dtype.itemsize
        self._reference: tuple[Candidate, Results] | None = None

    def admit(self, candidate: Candidate) -> None:
        """Raises what the run raises, or that it disagrees."""
        if found := self.disagreement(candidate):
            assert self._reference
            (name, dispute), (reference, _) = found, self._reference
            if self._zeros:
                dispute += (
                    f" (with {_FOR_ZERO} for the zeros in {', '.join(f'`{each}`' for each in self._zeros)})"
                )
            raise ArgumentValueError(
                f"`{candidate.variant.kernel.name}` gives different results with {reference.config} and "
                f"with {candidate.config}: {dispute}. The one that skips work would win. Round the cube "
                "count up with `cdiv` and guard the last elements, or `assert` what a configuration needs. "
                f'If `{name}` is meant to differ, give `autotune` the option `may_differ=["{name}"]`'
            )

    def look_past_zeros(self, admitted: Sequence[Candidate]) -> None:
        """Zeros that stay zeros, as in a warm-up, hide skipped work. So the trials run again on other numbers.

        Not with a `while` loop, which might never end on numbers that are not the user's.
        """
        if len(admitted) < 2 or not self._changed_nothing():
            return
        if any(op.kind is ops.LOOP for each in admitted for op in each.variant.kernel.walk()):
            return
        if zeros := [name for name, view in self._float_inputs().items() if not view.numpy().any()]:
            referee = Referee(admitted, self._may_differ, zeros)
            for candidate in admitted:
                with suppress(KernelFault):
                    referee.admit(candidate)

    def _changed_nothing(self) -> bool:
        assert self._reference
        results = self._reference[1].items()
        return all(np.array_equal(array, self._before[name].numpy()) for name, array in results)

    def disagreement(self, candidate: Candidate) -> tuple[str, str] | None:
        """The name of an array, and in words how it differs. It raises what the run raises."""
        results = self._run(candidate)
        if self._reference is None:
            self._reference = candidate, results
            return None
        reference, expected = self._reference
        pair = reference, candidate
        names = [name for name in self._compared if not any(name in each.roles.scratch for each in pair)]
        found = {name: self._dispute(name, pair, expected[name], results[name]) for name in names}
        agree_on_another = not all(found.values())
        for name, dispute in found.items():
            if (
                dispute
                and not self._is_log_of_cubes(name, pair, expected[name], results[name], agree_on_another)
                and self._repeats(name, reference, expected)
                and self._repeats(name, candidate, results)
            ):
                return name, dispute
        return None

    def _run(self, candidate: Candidate) -> Results:
        copies, request = Copies(self._before, HOST).fill().views, candidate.request
        run = functools.partial(request.device.program(candidate.variant).run, request.cube_count)
        with printing.muted():
            replace(request, arguments=request.arguments.with_arrays(copies)).run(run, written=())
        return {name: copies[name].numpy() for name in self._compared}

    def _dispute(self, name: str, pair: Sequence[Candidate], first: Array, second: Array) -> str:
        """In words. Empty if they agree."""
        comparison, is_marked = self._compare(name, pair, first, second), name in self._marked
        differences = comparison.differences(is_marked)
        if not differences.any():
            return ""
        if any(name in each.roles.unordered for each in pair):
            ours, theirs = comparison.counts
            return (
                f"they write {ours:,} and {theirs:,} elements of `{name}`"
                if is_marked and ours != theirs
                else ""
            )
        if comparison.are_partial_results(differences):
            return ""
        at = np.unravel_index(differences.argmax(), differences.shape)
        one, other = (
            "not written" if is_marked and not changed[at] else str(array[at])
            for array, changed in zip((first, second), comparison.changed)
        )
        element = f"{name}[{', '.join(map(str, at)) or '()'}]"
        return (
            f"`{element}` is {one} with the first and {other} with the second, "
            f"and in all {differences.sum():,} of {differences.size:,} elements differ"
        )

    def _is_log_of_cubes(
        self, name: str, pair: Sequence[Candidate], first: Array, second: Array, agree_on_another: bool
    ) -> bool:
        """Whether it has an element for each cube, and so only tells how the work was split.

        So has the result of a kernel that leaves rows out. That is ruled out by another output on which the two
        agree, and there is no telling if all the elements are the same, as with partial sums of zeros.
        """
        comparison = self._compare(name, pair, first, second)
        ours, theirs = (math.prod(each.request.cube_count) for each in pair)
        if ours == theirs or comparison.counts != (ours, theirs):
            return False
        written = np.concatenate([first[comparison.changed[0]], second[comparison.changed[1]]])
        return agree_on_another or bool((written == written[0]).all())

    def _repeats(self, name: str, candidate: Candidate, results: Results) -> bool:
        return not self._dispute(name, [candidate], results[name], self._run(candidate)[name])

    def _compare(self, name: str, pair: Sequence[Candidate], first: Array, second: Array) -> Comparison:
        sizes = [math.prod(view.shape) for view in self._arguments.arrays.values()]
        sizes += [math.prod(each.request.cube_count) * each.variant.kernel.units for each in pair]
        epsilon = max(each.epsilon for each in pair)
        return Comparison(
            self._before[name].numpy(),
            first,
            second,
            Rounding(epsilon, max(sizes), lambda: self._mean_size_of_inputs),
        )

    def _float_inputs(self) -> dict[str, View]:
        floats = [
            name
            for name, view in self._arguments.arrays.items()
            if SCALAR_OF_DTYPE[view.dtype].is_float and name not in self._marked
        ]
        return host_copies(self._arguments, floats)

    @functools.cached_property
    def _mean_size_of_inputs(self) -> float:
        total, count = 0.0, 0
        for view in self._float_inputs().values():
            sizes = np.abs(view.numpy()[np.isfinite(view.numpy())])
            total, count = total + float(sizes.sum(dtype=np.float64)), count + len(sizes)
        return total / max(count, 1)
