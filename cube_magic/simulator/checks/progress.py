"""Shows how far a long check has come, and the line that it is at, in case it is stuck there."""

from __future__ import annotations

from collections.abc import Callable
from io import StringIO
from time import monotonic
from typing import Any

from cube_magic.simulator.batch import Batch

Show = Callable[[str], object]
"""Is given the bar's text, in place of stderr, and "" once that is to be cleared."""

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN = 1.0


class Progress:
    """A short check makes no bar at all, since tqdm starts a thread for one."""

    def __init__(self, show: Show | None) -> None:
        self._show = show
        self._due = monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def update(self, batch: Batch, line: int) -> None:
        if (now := monotonic()) < self._due:
            return
        self._due = now + _SECONDS_BETWEEN
        if self._bar is None:
            from tqdm import tqdm

            title, total = f"checking `{batch.grid.kernel.name}`", len(batch.grid.cubes)
            file = StringIO() if self._show else None
            self._bar = tqdm(None, title, total, leave=False, file=file, unit="cube", initial=batch.first)
        self._bar.n = batch.first
        self._bar.set_postfix_str(f"at line {line}")
        if self._show:
            self._show(str(self._bar))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            if self._show:
                self._show("")
