"""What `--check` says of the launches that no picture shows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from cube_magic.language.function import CubeFunction
from cube_magic.notebook.subject import Subject
from cube_magic.simulator import Report


class CheckedLaunches:
    """Keeps only text, once for launches that are alike, since a loop may make thousands."""

    def __init__(self) -> None:
        self._launches: defaultdict[CubeFunction, Counter[tuple[str, ...]]] = defaultdict(Counter)

    def add(self, kernel: CubeFunction, subject: Subject) -> None:
        """Findings are left to the error that they raise."""
        if (report := subject.report) is not None and not report.findings:
            values = "".join(f", {name}={value!r}" for name, value in subject.comptime.items())
            remarks = *_conflicts(report), *(f"note: {note}" for note in report.notes)
            self._launches[kernel][report.summary + values, *remarks] += 1

    def texts(self, *, quiet: bool) -> Iterator[str]:
        """A picture has one launch of its kernel. `quiet` leaves out the pictures, and all that is well."""
        for launches in self._launches.values():
            for (summary, *remarks), count in launches.items():
                if remarks if quiet else launches.total() > 1:
                    yield "\n".join([summary + f" ({count:,} launches)" * (count > 1), *remarks])


def _conflicts(report: Report) -> Iterator[str]:
    rows = [row for row in report.traffic if row.ways > 1]
    for row in rows:
        yield f"{row.ways}-way bank conflict in this {row.access} of `{row.buffer}`\n{row.span.quote()}"
    yield from dict.fromkeys(row.hint for row in rows)
