"""Finds the changes that save shared memory by compiling the kernel with them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from cube_magic.advice.edits import Edit, edited
from cube_magic.advice.proposals import Change, could_shrink, propose
from cube_magic.allocator.allocation import allocate
from cube_magic.diagnostics import CompileError, Span
from cube_magic.language import source
from cube_magic.pipeline import Compiled, as_written, compile_kernel
from cube_magic.targets import Occupancy, occupancy
from cube_magic.wording import listed

_BUDGET = 60_000
"""The ops that all trials together may compile. Counted so, advice is the same on every machine."""
_FEWEST_TRIALS, _MOST_TRIALS = 4, 64
_LEAST_SAVING = 128
"""A GPU hands out shared memory in no smaller steps."""

Changes = tuple[Change, ...]


@dataclass(frozen=True)
class Advice:
    """One or more changes that save `saves` bytes if they, and no others, are made."""

    span: Span
    message: str
    saves: int
    occupancy_before: Occupancy
    occupancy_after: Occupancy
    edits: tuple[Edit, ...]
    always_valid: bool
    """False if it discards contents, which only the author can know to be unneeded."""

    @property
    def line(self) -> int:
        return self.span.line

    def __str__(self) -> str:
        return self.message


def advise(compiled: Compiled, registers: int | None = None) -> tuple[Advice, ...]:
    """The greatest saving first. There is none with reuse off, or once a global that the kernel read has
    changed.
    """
    allocation = compiled.allocation
    if not allocation.reuse or len(allocation.buffers) < 2 or not compiled.dependencies.hold():
        return ()
    if not could_shrink(allocation):
        return ()
    proposed = propose(allocate(as_written(compiled.function, compiled.specialisation)))
    trials = _Trials(compiled)
    found = {changes: trials.saving(changes) for changes in trials.search(proposed)}
    ranked = sorted(found, key=lambda changes: (-found[changes], len(changes)))
    advice = (_advice(compiled, changes, found[changes], registers) for changes in ranked)
    return tuple(filter(_matters, advice))


def _matters(advice: Advice) -> bool:
    return advice.saves >= _LEAST_SAVING or advice.occupancy_after.cubes > advice.occupancy_before.cubes


class _Trials:
    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self.savings: dict[Changes, int] = {(): 0}
        size = sum(1 for _ in compiled.kernel.walk())
        self.allowed = min(max(_BUDGET // size, _FEWEST_TRIALS), _MOST_TRIALS)

    def search(self, proposed: list[Change]) -> Iterator[Changes]:
        """The changes that help alone; then the barriers, and then all the changes, if they do better
        together.
        """
        valid = [change for change in proposed[: self.allowed // 2] if self.saving((change,)) >= 0]
        yield from ((change,) for change in valid if self.saving((change,)))
        best = 0
        for group in tuple(change for change in valid if not change.condition), tuple(valid):
            best = max([best, *(self.saving((change,)) for change in group)])
            if self.saving(group) > best:
                best = self.saving(group)
                yield self._fewest(group)

    def _fewest(self, changes: Changes) -> Changes:
        for change in sorted(changes, key=lambda change: not change.condition):
            fewer = tuple(other for other in changes if other is not change)
            if self.saving(fewer) >= self.saving(changes):
                changes = fewer
        return changes

    def saving(self, changes: Changes) -> int:
        """Negative if the changes do harm: an error, a new warning, other buffers or a larger arena."""
        if changes not in self.savings:
            trial = self._compile([edit for change in changes for edit in change.edits])
            before = self.compiled
            if trial is None or _warnings(trial) - _warnings(before) or _buffers(trial) != _buffers(before):
                self.savings[changes] = -1
            else:
                self.savings[changes] = before.allocation.layout.size - trial.allocation.layout.size
        return self.savings[changes]

    def _compile(self, edits: Sequence[Edit]) -> Compiled | None:
        token = source.rewrite.set(cache(partial(edited, edits=edits)))
        try:
            return compile_kernel(self.compiled.function, self.compiled.specialisation)
        except CompileError:
            return None
        finally:
            source.rewrite.reset(token)


def _warnings(compiled: Compiled) -> Counter[str]:
    """Without their numbers, since an edit moves lines."""
    return Counter(re.sub(r"\d+", "", warning.message) for warning in compiled.warnings)


def _buffers(compiled: Compiled) -> Counter[object]:
    return Counter((buffer.element, buffer.shape) for buffer in compiled.allocation.buffers)


def _advice(compiled: Compiled, changes: Changes, saves: int, registers: int | None) -> Advice:
    spec, size = compiled.specialisation, compiled.allocation.layout.size
    before, after = (
        occupancy(spec.target, compiled.kernel.units, arena, registers, compiled.barriers)
        for arena in (size, size - saves)
    )
    changes = tuple(sorted(changes, key=lambda change: change.span.outermost.line))
    action = listed(change.action for change in changes)
    subject = "This saves" if len(changes) == 1 else "Together these save"
    message = f"{action[0].upper()}{action[1:]}. "
    message += f"{subject} {saves:,} B, leaving {size - saves:,} B; {_gain(before, after)}."
    conditions = [change.condition for change in changes if change.condition]
    if conditions:
        message += f" It is valid only if {listed(conditions)}."
    edits = tuple(edit for change in changes for edit in change.edits)
    return Advice(changes[0].span, message, saves, before, after, edits, not conditions)


def _gain(before: Occupancy, after: Occupancy) -> str:
    if after.cubes == before.cubes:
        return f"occupancy stays at {before.fraction:.0%}"
    return f"occupancy rises from {before.fraction:.0%} to {after.fraction:.0%}"
