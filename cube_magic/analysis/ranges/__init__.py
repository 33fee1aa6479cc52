"""The values that each integer and bool can take, at each op that uses it.

They follow from types, the cube's size, INDEX_LIMIT, the guards around an op and the early exits before it,
and the bounds of loops. A `check` teaches nothing, since a unit goes on after one that fails.

An answer is about an op where it stands. It may rest on a guard, so it is void once the op has moved.
"""

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.analysis.ranges.induction import Guess
from cube_magic.analysis.ranges.intervals import Interval
from cube_magic.analysis.ranges.survey import Survey
from cube_magic.ir.nodes import KernelIR, Op

__all__ = ["Interval", "Ranges"]

_MOST_GUESSING_ROUNDS = 4


class Ranges:
    def __init__(self, kernel: KernelIR) -> None:
        self._survey = _settled_survey(kernel)

    def operands(self, op: Op) -> Sequence[Interval | None]:
        """For each operand its least and greatest value at `op`, or None for a float or a reference."""
        return self._survey.operands[op]

    def at(self, op: Op, position: int) -> Interval:
        """The same for one operand, which is an integer or a bool."""
        interval = self._survey.operands[op][position]
        assert interval is not None
        return interval

    def cannot_wrap(self, op: Op) -> bool:
        """Whether an integer op's true result fits its type.

        For a `for`: whether its step is positive or a negative constant, and adding it to the counter fits.
        """
        return op in self._survey.unwrapped

    def is_in_bounds_unless_empty(self, op: Op) -> bool:
        """Whether an `in_bounds` is true just when its length is not 0."""
        return op in self._survey.in_bounds_unless_empty


def _settled_survey(kernel: KernelIR) -> Survey:
    """Drops the guesses about loops that fail, until those that are left prove each other."""
    doubted: set[Guess] = set()
    for _ in range(_MOST_GUESSING_ROUNDS):
        survey = Survey(kernel, doubted)
        if not survey.refuted:
            return survey
        doubted |= survey.refuted
    return Survey(kernel, None)
