"""`tuned.check`: the checking simulator on every configuration that could win."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cube_magic.runtime.autotune.candidates import Candidate, Unsuitable
from cube_magic.runtime.autotune.space import Config, Configured
from cube_magic.simulator import Report


def check_each(
    launches: Sequence[Configured], best: Config | None, write: bool = True, **options: Any
) -> Report:
    checked = list(reports(launches, **options))
    if not checked:  # the first says why
        launch = next((each for each in launches if not each.has_no_cubes), launches[0])
        launch.require_fit(checking=True)
        return _check(launch, write=write, **options)
    launch, report = max(checked, key=lambda pair: (bool(pair[1].findings), pair[0].config == best))
    report = _check(launch, **options) if write else report
    faulty = sum(bool(other.findings) for _, other in checked)
    note = (
        f"Of {len(launches)} configurations, {len(checked)} could be checked and {faulty} had findings. "
        f"This report is of {launch.config}."
    )
    return replace(report, notes=[*report.notes, note])


def reports(launches: Sequence[Configured], **options: Any) -> Iterator[tuple[Configured, Report]]:
    """Of those that a search would not drop. Nothing is written."""
    for launch in launches:
        with suppress(Unsuitable):
            candidate = Candidate(launch, checking=True)
            report = _check(launch, write=False, **options)
            if not any(candidate.is_a_demand(span) for found in report.findings for span in found.spans):
                yield launch, report


def _check(launch: Configured, **options: Any) -> Report:
    return launch.kernel.check(**options)[launch.shape](*launch.args, **launch.kwargs)
