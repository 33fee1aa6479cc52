"""`tuned.check`: the checking simulator on every configuration that could win."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cube_magic.runtime import devices
from cube_magic.runtime.autotune.candidates import Candidate, Unsuitable
from cube_magic.runtime.autotune.space import Config, Configured
from cube_magic.simulator import Report


def check_each(
    launches: Sequence[Configured], best: Config | None, write: bool = True, **options: Any
) -> Report:
    def check(launch: Configured, write: bool) -> Report:
        return launch.kernel.check(write=write, **options)[launch.shape](*launch.args, **launch.kwargs)

    simulator = devices.named("sim")
    checked: list[tuple[Configured, Report]] = []
    for launch in launches:
        with suppress(Unsuitable):
            candidate, report = Candidate(launch, simulator), check(launch, False)
            if not any(candidate.is_a_demand(span) for found in report.findings for span in found.spans):
                checked.append((launch, report))
    if not checked:  # the first says why
        launch = next((each for each in launches if not each.has_no_cubes), launches[0])
        launch.require_fit(simulator)
        return check(launch, write)
    launch, report = max(checked, key=lambda pair: (bool(pair[1].findings), pair[0].config == best))
    report = check(launch, True) if write else report
    faulty = sum(bool(other.findings) for _, other in checked)
    note = (
        f"Of {len(launches)} configurations, {len(checked)} could be checked and {faulty} had findings. "
        f"This report is of {launch.config}."
    )
    return replace(report, notes=[*report.notes, note])
