"""The reference interpreter, in NumPy, and the checks that watch it run.

Arguments map each parameter's name to a number or to an array, of any strides, which is used in place.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from cube_magic import forking
from cube_magic.float_mode import in_default_mode
from cube_magic.ir.nodes import KernelIR
from cube_magic.simulator.batch import Grid, Position, chosen_cubes
from cube_magic.simulator.checks.arena_guard import ArenaGuard, BuffersCollide
from cube_magic.simulator.checks.checker import Checker, CutShort
from cube_magic.simulator.checks.progress import Progress, Show
from cube_magic.simulator.launch import run
from cube_magic.simulator.machine import Watcher
from cube_magic.simulator.report import Finding, Report

__all__ = ["BuffersCollide", "Finding", "Report", "check", "simulate"]


@forking.deferred
@in_default_mode
def simulate(
    kernel: KernelIR,
    cube_count: Position,
    arguments: Mapping[str, Any],
    *,
    shuffle: int | None = None,
    guard_arena: bool = False,
) -> None:
    """Runs a launch, and raises its first fault.

    Shared buffers lie in one poisoned arena at `kernel.offsets`, or in bytes of their own if there are none.
    With a seed for `shuffle`, planes run one at a time, in an order drawn anew at each barrier.
    With `guard_arena`, two buffers that meet on a byte of the arena raise `BuffersCollide`.
    """
    watcher = ArenaGuard(kernel, arguments) if guard_arena and kernel.offsets else Watcher()
    run(Grid(kernel, cube_count, range(math.prod(cube_count))), arguments, watcher, shuffle)


@forking.deferred
@in_default_mode
def check(
    kernel: KernelIR,
    cube_count: Position,
    arguments: Mapping[str, Any],
    cubes: Iterable[int | Sequence[int]] | None = None,
    progress: Show | None = None,
) -> Report:
    """Runs a kernel as it was written, and reports its races, faults and traffic.

    `cubes` picks some of the launch's cubes, by flat position or as (x, y, z). A long run shows a progress
    bar on stderr, or gives its text to `progress`.
    """
    grid = Grid(kernel, cube_count, chosen_cubes(cube_count, cubes))
    with closing(Progress(progress)) as status:
        checker = Checker(grid, arguments, status)
        with suppress(CutShort):
            run(grid, arguments, checker)
    return checker.report()
