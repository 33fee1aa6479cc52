"""What `check` found: plain data, and its text."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NoReturn

from cube_magic.diagnostics import Span

BANKS = 32
BANK_WIDTH = 4
SECTOR = 32
"""Bytes in one transaction with global memory."""

_MOST_CAUSES = 8
_MOST_OF_A_CAUSE = 3

Kind = Literal[
    "race", "uninitialized", "out-of-bounds", "divergent-barrier", "deadlock", "division-by-zero", "assertion"
]


@dataclass(frozen=True, repr=False)
class Finding:
    """One mistake, however often it happened. `message` describes the first time."""

    kind: Kind
    buffer: str
    """Empty where no buffer is involved."""
    spans: tuple[Span, ...]
    """For a race, the access that ran first, then the other. Either may lie in a helper."""
    message: str
    count: int = 1
    hint: str = ""
    """What to write instead. `message` ends with it."""

    @property
    def lines(self) -> tuple[int, ...]:
        """Ascending, each once."""
        return tuple(sorted({span.line for span in self.spans}))

    def __repr__(self) -> str:
        return f"<{self.kind} at {_lines(self.lines)}: {self.message}>"

    def __str__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        quotes = dict.fromkeys(span.quote() for span in self.spans)
        return "\n".join([f"{self.kind}{times}: {self.message}", *quotes])


class Others(Finding):
    """Stands for findings of one kind that are too many to show."""

    @staticmethod
    def of(findings: Sequence[Finding]) -> Others:
        spans = {(span.source, span.line): span for finding in findings for span in finding.spans}
        lines = sorted({line for _, line in spans})
        buffers = {finding.buffer for finding in findings}
        buffer = findings[0].buffer if len(buffers) == 1 else ""
        on = f" on `{buffer}`" if buffer else f" on {len(buffers):,} buffers" if len(buffers) > 1 else ""
        at = _lines(lines) if len(lines) <= 2 else f"{len(lines):,} lines from {lines[0]} to {lines[-1]}"
        message = f"{len(findings):,} more of this kind{on}, at {at}. The report's `findings` lists each."
        return Others(findings[0].kind, buffer, tuple(spans.values()), message)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True)
class LaneAccess:
    """One unit's part in a plane's access to shared memory."""

    lane: int
    offset: int
    """In bytes, from the start of the buffer."""
    element: str
    """As the user would write it: `tile[3, 4]`."""
    phase: int
    """Wide accesses are served a part of the plane at a time. Only lanes of one phase can conflict."""

    @property
    def word(self) -> int:
        """The first that it touches. Lanes that touch the same word do not conflict."""
        return self.offset // BANK_WIDTH

    @property
    def bank(self) -> int:
        return self.word % BANKS


@dataclass(frozen=True)
class BankMap:
    """The worst request that a plane made."""

    cube: int
    plane: int
    width: int
    """Bytes for each lane, which cover `ceil(width / BANK_WIDTH)` banks."""
    lanes: tuple[LaneAccess, ...]


@dataclass(frozen=True)
class Traffic:
    """The reads, or the writes, of one buffer on one line."""

    span: Span
    buffer: str
    space: Literal["shared", "global"]
    access: Literal["read", "write", "atomic"]
    accesses: int
    """By single units."""
    requests: int
    """By whole planes."""
    transactions: int
    """Passes through the banks of shared memory, or sectors of global memory."""
    least: int
    """The transactions that the same bytes would take if they were ideally placed."""
    ways: int = 1
    """In shared memory, the most words that one bank had to serve in one phase."""
    bank_map: BankMap | None = field(default=None, repr=False)
    hint: str = ""
    """How to be rid of a bank conflict."""

    @property
    def line(self) -> int:
        return self.span.line


@dataclass(frozen=True, repr=False)
class Report:
    """What `kernel.check[...](...)` returns. In a test, write `assert not report.findings, report`.

    - `findings`: the mistakes, each with `kind`, `buffer`, `lines`, `count`, `message` and `hint`
    - `notes`: what limits this report, such as cubes that did not run
    - `traffic`: the accesses, by line, buffer and kind
    - `cubes_checked`, `cube_count`: how many cubes ran, of how many

    >>> @cube
    ... def racy(x):
    ...     x[0] = UNIT_POS
    >>> report = racy.check[1, 2](np.zeros(1, int))
    >>> [(finding.kind, finding.buffer) for finding in report.findings]
    [('race', 'x')]
    """

    kernel: str
    cube_count: int
    cubes_checked: int
    units: int
    """In each cube."""
    findings: list[Finding]
    traffic: list[Traffic]
    notes: list[str]
    """What limits this report. A mistake is never a note."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a report is neither true nor false. Write `assert not report.findings, report`")

    @property
    def digest(self) -> list[Finding]:
        """The findings as they are shown: a few for each cause, which is a kind and a buffer, then the rest as one."""
        by_cause = _grouped(self.findings, lambda finding: (finding.kind, finding.buffer))
        parts = [(each[:_MOST_OF_A_CAUSE], each[_MOST_OF_A_CAUSE:]) for each in by_cause[:_MOST_CAUSES]]
        beyond = chain.from_iterable(by_cause[_MOST_CAUSES:])
        parts += [([], each) for each in _grouped(beyond, lambda finding: finding.kind)]
        return [one for first, rest in parts for one in first + ([Others.of(rest)] if rest[1:] else rest)]

    @property
    def bank_conflicts(self) -> dict[int, int]:
        """The worst number of ways, for each line with a conflict.

        >>> @cube
        ... def column():
        ...     SharedMemory(f32, (32, 32))[UNIT_POS, 0] = 1
        >>> list(column.check[1, 32]().bank_conflicts.values())
        [32]
        """
        conflicts = sorted((row.line, row.ways) for row in self.traffic if row.ways > 1)
        return dict(conflicts)

    @property
    def global_transactions(self) -> dict[int, tuple[int, int]]:
        """The transactions made and the least possible, for each line that touches global memory.

        >>> @cube
        ... def strided(x):
        ...     x[2 * UNIT_POS] = 1
        >>> list(strided.check[1, 32](np.zeros(64, np.float32)).global_transactions.values())
        [(8, 4)]
        """
        totals: dict[int, tuple[int, int]] = {}
        for row in self.traffic:
            if row.space == "global":
                made, least = totals.get(row.line, (0, 0))
                totals[row.line] = (made + row.transactions, least + row.least)
        return totals

    @property
    def per_unit(self) -> dict[str, float]:
        """Mean accesses for each unit, under keys such as `global reads` and `shared atomics`.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.check[1, 4](np.ones(4, np.float32)).per_unit
        {'global reads': 1.0, 'global writes': 1.0}
        """
        totals: dict[str, int] = {}
        for row in sorted(self.traffic, key=lambda row: (row.space, row.access)):
            key = f"{row.space} {row.access}s"
            totals[key] = totals.get(key, 0) + row.accesses
        return {key: total / (self.cubes_checked * self.units) for key, total in totals.items()}

    def bank_map(self, line: int) -> Traffic | None:
        """The shared access with the worst conflict on a line."""
        rows = [row for row in self.traffic if row.line == line and row.bank_map]
        return max(rows, key=lambda row: row.ways, default=None)

    @property
    def summary(self) -> str:
        found = _count(len(self.findings), "finding") if self.findings else "no findings"
        cubes = _count(self.cube_count, "cube")
        scope = cubes if self.cubes_checked == self.cube_count else f"{self.cubes_checked:,} of {cubes}"
        return f"{self.kernel}: {found} in {scope} of {_count(self.units, 'unit')}"

    def __repr__(self) -> str:
        parts = [self.summary, *map(str, self.digest), *(f"note: {note}" for note in self.notes)]
        if self.traffic:
            means = ", ".join(f"{round(mean, 2):,g} {key}" for key, mean in self.per_unit.items())
            parts.append(f"{self._table()}\nper unit: {means}")
            parts += dict.fromkeys(row.hint for row in self.traffic if row.hint)
        return "\n\n".join(parts)

    def _table(self) -> str:
        rows = [("line", "buffer", "access", "transactions", "least", "")]
        for row in self.traffic:
            helper = f" in {row.span.source.function}" if row.span.caller else ""
            cost = f"{row.transactions:,}", f"{row.least:,}"
            remark = f"{row.ways}-way bank conflict" if row.ways > 1 else ""
            rows.append((f"{row.line}{helper}", row.buffer, f"{row.space} {row.access}", *cost, remark))
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join(
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>><", widths)).rstrip()
            for row in rows
        )


def _grouped(findings: Iterable[Finding], key: Callable[[Finding], Hashable]) -> list[list[Finding]]:
    groups: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(key(finding), []).append(finding)
    return list(groups.values())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _lines(lines: Iterable[int]) -> str:
    numbers = [str(line) for line in lines]
    return f"line{'s' if len(numbers) > 1 else ''} {' and '.join(numbers)}"
