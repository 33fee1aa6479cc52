"""`kernel.benchmark[cube_count, cube_dim](*args)`."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cube_magic import printing
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.devices.interface import Stopwatch
from cube_magic.runtime.errors import ArgumentValueError

if TYPE_CHECKING:
    from cube_magic.runtime.launch.launcher import Launcher

WARM_UP_SECONDS = 0.025
MEASURED_SECONDS = 0.1
FEWEST_RUNS, MOST_RUNS = 5, 200


@dataclass(frozen=True, repr=False)
class Timing:
    """All in seconds."""

    times: tuple[float, ...]
    where: str

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def spread(self) -> float:
        """The width of the middle half of the times."""
        lower, _, upper = statistics.quantiles(self.times, method="inclusive")
        return upper - lower

    def __repr__(self) -> str:
        return (
            f"{duration(self.median)} (median of {len(self.times)} runs on {self.where}; "
            f"spread {duration(self.spread)})"
        )


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def benchmark(launcher: Launcher, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Timing:
    launcher = launcher.steered()
    request = launcher.request(shape, args, kwargs)
    if 0 in request.cube_count:
        raise ArgumentValueError("a cube count of zero leaves nothing to time")
    variant = launcher.compile(request)
    program = request.device.program(variant)

    def measure(arguments: Arguments) -> tuple[float, ...]:
        with program.stopwatch(request.cube_count, arguments, variant.written) as run:
            return _sample(run)

    with printing.muted():
        return Timing(request.run(measure, written=()), request.device.description)


def _sample(run: Stopwatch) -> tuple[float, ...]:
    def runs_in(seconds: float, each: float) -> int:
        return min(MOST_RUNS, int(seconds / max(each, 1e-9)))

    (first,) = run(1)
    warm = statistics.median([first, *run(runs_in(WARM_UP_SECONDS, first))])
    return tuple(run(max(FEWEST_RUNS, runs_in(MEASURED_SECONDS, warm))))
