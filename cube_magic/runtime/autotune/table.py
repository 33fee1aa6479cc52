"""What a search found, as `tuned.tuning` shows it."""

from __future__ import annotations

from dataclasses import dataclass

from cube_magic.runtime.autotune.space import Config
from cube_magic.runtime.benchmark import Timing, duration


@dataclass(frozen=True)
class Trial:
    config: Config
    timing: Timing | None
    shared_bytes: int | None = None
    dropped: str = ""
    """Why it has no timing."""


@dataclass(frozen=True, repr=False)
class Tuning:
    """The trials for one problem on one device, the fastest first."""

    kernel: str
    trials: tuple[Trial, ...]

    def __repr__(self) -> str:
        names = list(dict.fromkeys(name for trial in self.trials for name in trial.config))
        rows = [[*names, "shared B", "median", "spread", ""]]
        for trial in self.trials:
            times = (trial.timing.median, trial.timing.spread) if trial.timing else ()
            rows.append([
                *(str(trial.config.get(name, "")) for name in names),
                "" if trial.shared_bytes is None else f"{trial.shared_bytes:,}",
                *([*map(duration, times)] or ["", ""]),
                "fastest" if trial is self.trials[0] else trial.dropped,
            ])  # fmt: skip
        widths = [*(max(map(len, column)) for column in list(zip(*rows))[:-1]), 0]
        lines = ("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
        assert self.trials[0].timing
        return "\n".join([f"{self.kernel} on {self.trials[0].timing.where}", *lines])
