"""Where the text of a kernel's `print` goes. `sys.stdout` belongs to every thread, and so is never swapped."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_muted = ContextVar("is_muted", default=False)


def write(text: str) -> None:
    if not _is_muted.get():
        sys.stdout.write(text)


@contextmanager
def muted() -> Iterator[None]:
    """Drops what the kernels that this thread launches print."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)
