"""Runs a launch, a batch of cubes at a time."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from cube_magic.simulator.async_copies import finish_copies
from cube_magic.simulator.batch import Grid
from cube_magic.simulator.hopper.barriers import report_split_groups
from cube_magic.simulator.machine import Machine, Watcher
from cube_magic.simulator.program import Program
from cube_magic.simulator.rules import RULES
from cube_magic.simulator.spin_loops import SpinWatch


def run(grid: Grid, arguments: Mapping[str, Any], watcher: Watcher, shuffle: int | None = None) -> None:
    """Batches run in order, so a cube can wait for any that started before it."""
    program = Program(grid.kernel)
    order = None if shuffle is None else random.Random(shuffle)
    with np.errstate(all="ignore"):
        for batch in grid.batches():
            machine = Machine(program, batch, arguments, watcher, order)
            try:
                machine.run(RULES, SpinWatch(machine).lull)
            except KeyboardInterrupt as interrupt:
                span = machine.op.span
                interrupt.add_note(f"The simulator was running `{grid.kernel.name}`, at\n{span.quote()}")
                raise
            else:
                _finish(machine)
            finally:
                # Its parts point back at it, and such cycles would keep the arrays alive.
                vars(machine).clear()


def _finish(machine: Machine) -> None:
    finish_copies(machine)
    if machine.scheduler.stuck():
        from cube_magic.simulator.deadlocks import report_deadlock  # It imports networkx, which is slow.

        report_deadlock(machine)
    else:
        report_split_groups(machine)
        machine.watcher.end()
