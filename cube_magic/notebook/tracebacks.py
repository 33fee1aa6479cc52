"""Errors of any cell that are the user's to mend: they lose our frames, and those of Python gain a cure."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Callable
from types import FunctionType, TracebackType
from typing import Any

from cube_magic.language import EXPORTS
from cube_magic.language.function import NotLaunchedError
from cube_magic.language.intrinsics import DeviceOnlyError, needs_device
from cube_magic.notebook.cells import LANGUAGE
from cube_magic.runtime.errors import Refusal

_ADD_THE_MAGIC = "put `%%cube` on the first line of the cell with its `def`"


def show_traceback(show: Callable[..., None], exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
    """Round the shell's `showtraceback`."""
    kind, error, trace = exc_tuple or sys.exc_info()
    if isinstance(error, DeviceOnlyError | NotLaunchedError | Refusal | KeyboardInterrupt):
        exc_tuple = kind, error, _without_ours(trace)
    elif error and trace and (cure := _cure(error, trace)) and cure not in getattr(error, "__notes__", ()):
        error.add_note(cure)
    show(exc_tuple, *args, **kwargs)


def _without_ours(trace: TracebackType | None) -> TracebackType | None:
    """Drops the frames of this package, and of the libraries that it called."""
    if trace is None:
        return None
    rest = trace.tb_next
    if _package_of(trace) != "cube_magic":
        return TracebackType(_without_ours(rest), trace.tb_frame, trace.tb_lasti, trace.tb_lineno)
    while rest and _package_of(rest) != "__main__":
        rest = rest.tb_next
    return _without_ours(rest)


def _package_of(trace: TracebackType) -> str:
    return str(trace.tb_frame.f_globals.get("__name__")).partition(".")[0]


def _cure(error: BaseException, trace: TracebackType) -> str | None:
    while trace.tb_next:
        trace = trace.tb_next
    if isinstance(error, NameError) and error.name in LANGUAGE and _package_of(trace) == "__main__":
        name = error.name
        importing = f"`from cube_magic import {name}`"
        if needs_device(LANGUAGE[name]) or (name in EXPORTS and _failed_line(trace).startswith("def ")):
            return (
                f"`{name}` is cube_magic's. To make a kernel, {_ADD_THE_MAGIC}; for a helper, run {importing}"
            )
        return f"For cube_magic's `{name}`, run {importing}; only a `%%cube` cell imports it for you"
    if isinstance(error, TypeError) and (function := _function_launched(trace)):
        return f"`{function}` is a plain function. To make it a kernel, {_ADD_THE_MAGIC}"
    return None


def _failed_line(trace: TracebackType) -> str:
    return traceback.extract_tb(trace)[-1].line or ""


def _function_launched(trace: TracebackType) -> str | None:
    """The `k` of a failed `k[...]`."""
    frame = trace.tb_frame
    for name, value in (frame.f_globals | dict(frame.f_locals)).items():
        if type(value) is FunctionType and re.search(rf"(?<![\w.]){re.escape(name)}\[", _failed_line(trace)):
            return name
    return None
