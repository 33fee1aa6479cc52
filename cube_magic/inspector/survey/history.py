"""What each pass did to the IR."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from cube_magic.inspector.picture import IrHistory, IrRun

_LONGEST_RUN = 40
_LARGEST_GAP = 200 * 200
"""The pairs of lines that difflib, which takes quadratic time, is given at once."""


@dataclass(eq=False)
class _Line:
    text: str
    made: int
    removed: int | None = None


def history(stages: Sequence[tuple[str, str]]) -> IrHistory:
    """From the name of each stage and the text of the IR after it."""
    lines: list[_Line] = []
    for stage, (_, text) in enumerate(stages):
        if not stage or text != stages[stage - 1][1]:
            lines = _merge(lines, list(_split(text)), stage)
    runs = []
    for (made, removed), group in groupby(lines, key=lambda line: (line.made, line.removed)):
        texts = tuple(line.text for line in group)
        runs += [
            IrRun(texts[n : n + _LONGEST_RUN], made, removed) for n in range(0, len(texts), _LONGEST_RUN)
        ]
    return IrHistory(tuple(name for name, _ in stages), tuple(runs))


def _split(text: str) -> Iterator[str]:
    """Line numbers get lines of their own, or an op would seem to change when the one before it goes."""
    for line in text.removesuffix("\n").split("\n"):
        op, _, place = line.rpartition(" # line ")
        if op and '"' not in place:
            yield from (f"{line[: len(line) - len(line.lstrip())]}# line {place}", op.rstrip())
        else:
            yield line


def _merge(lines: list[_Line], texts: list[str], stage: int) -> list[_Line]:
    present = [line for line in lines if line.removed is None]
    inserted: dict[_Line | None, list[_Line]] = {}
    for old, new in _changes([line.text for line in present], texts):
        for line in present[old]:
            line.removed = stage
        after = present[old.stop - 1] if old.stop else None
        inserted[after] = [_Line(text, stage) for text in texts[new]]
    return [*inserted.get(None, []), *(each for line in lines for each in (line, *inserted.get(line, [])))]


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """A patience diff. Values keep their names, so most lines are anchors, and the gaps between those are short."""
    for (i, j), (old_end, new_end) in pairwise([(-1, -1), *_anchors(old, new), (len(old), len(new))]):
        before, after = old[i + 1 : old_end], new[j + 1 : new_end]
        if before == after:
            continue
        if not 0 < len(before) * len(after) <= _LARGEST_GAP:
            yield slice(i + 1, old_end), slice(j + 1, new_end)
            continue
        for change, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes():
            if change != "equal":
                yield slice(i + 1 + a, i + 1 + b), slice(j + 1 + c, j + 1 + d)


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest sequence of lines that stand once in each text, and in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {text: j for j, text in enumerate(new) if old_counts[text] == new_counts[text] == 1}
    ends: list[int] = []
    lengths = []
    for i, j in ((i, places[text]) for i, text in enumerate(old) if text in places):
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append((length, i, j))
    chain: list[tuple[int, int]] = []
    for length, i, j in reversed(lengths):
        if length == len(ends) - 1 - len(chain):
            chain.append((i, j))
    return chain[::-1]
