"""Makes a widget's callback take its turn with the cells.

JupyterLab may send widgets' messages to a subshell, by its setting `commsOverSubshells`. That is a thread
of its own, where a callback would read arrays while a cell writes them, and never get Stop's interrupt.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from IPython.core.getipython import get_ipython


def in_turn(callback: Callable[..., None]) -> Callable[..., None]:
    def called(*args: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            callback(*args)
        else:
            shell: Any = get_ipython()
            shell.kernel.io_loop.add_callback(_interruptibly, callback, *args)

    return called


def _interruptibly(callback: Callable[..., None], *args: Any) -> None:
    """A kernel ignores interrupts while it waits for a message."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):  # One that comes too late would end the kernel's loop.
            callback(*args)
    finally:
        signal.signal(signal.SIGINT, before)
