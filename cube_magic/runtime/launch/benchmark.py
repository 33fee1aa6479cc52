"""`kernel.benchmark[cube_count, cube_dim](*args)`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from cube_magic import printing
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import HOST, Mirror, at_risk
from cube_magic.runtime.errors import ArgumentValueError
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
    """Every run starts from the arrays as they were given, and works on copies of those that it writes."""
    launcher = launcher.steered()
    request = launcher.request(shape, args, kwargs)
    if 0 in request.cube_count:
        raise ArgumentValueError("a cube count of zero leaves nothing to time")
    compiled = launcher.compile(request)
    program = compiled.program(request.device)

    def on_gpu(arguments: Arguments) -> tuple[float, ...]:
        from cube_magic.runtime.devices.cuda.timing import stopwatch

        with stopwatch(cast(Any, program), request.cube_count, arguments) as run:
            return _sample(run)

    def on_vulkan(arguments: Arguments) -> tuple[float, ...]:
        with cast(Any, program).stopwatch(request.cube_count, arguments) as run:
            return _sample(run)

    def on_host(arguments: Arguments) -> tuple[float, ...]:
        scratch = Mirror(at_risk(arguments.arrays, compiled.written), HOST, align=64)
        copies = arguments.with_arrays(scratch.views)

        def once() -> float:
            scratch.fill()
            start = time.perf_counter()
            program.run(request.cube_count, copies)
            return time.perf_counter() - start

        return _sample(lambda count: [once() for _ in range(count)])

    measure = {"cuda": on_gpu, "vulkan": on_vulkan}.get(request.device.name, on_host)
    with printing.muted():
        times = request.run(measure, written=())
    return Timing(times, request.device.description)


def _sample(run: Callable[[int], list[float]]) -> tuple[float, ...]:
    def runs_in(seconds: float, each: float) -> int:
        return min(MOST_RUNS, int(seconds / max(each, 1e-9)))

    (first,) = run(1)
    warm = statistics.median([first, *run(runs_in(WARM_UP_SECONDS, first))])
    return tuple(run(max(FEWEST_RUNS, runs_in(MEASURED_SECONDS, warm))))
