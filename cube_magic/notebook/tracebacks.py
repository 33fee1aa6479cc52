"""Errors of any cell that are the user's to mend: they lose our frames, and those of Python gain a cure."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FunctionType, TracebackType
from typing import Any

from cube_magic.language.function import NotLaunchedError
from cube_magic.language.intrinsics import DeviceOnlyError, needs_device
from cube_magic.notebook.cells import LANGUAGE
from cube_magic.runtime.errors import Refusal
from cube_magic.runtime.kernel import Kernel

_ADD_THE_MAGIC = "put `%%cube` on the first line of the cell with its `def`"
_PLAIN_FUNCTION = (
    f"`{{}}` is a plain function. To make it a kernel, {_ADD_THE_MAGIC}; "
    "a `def` that is indented needs `@cube`"
)
_OF_A_KERNEL = ("benchmark", "check", "compile", "inspect", "on", "options", "over")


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
    steps, is_ours = [], False
    for step in _steps(trace):
        is_ours = _package_of(step) == "cube_magic" or (is_ours and _package_of(step) != "__main__")
        steps += [] if is_ours else [step]
    kept = None
    for step in reversed(steps):
        kept = TracebackType(kept, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return kept


def _steps(trace: TracebackType | None) -> Iterator[TracebackType]:
    while trace:
        yield trace
        trace = trace.tb_next


def _package_of(step: TracebackType) -> str:
    return str(step.tb_frame.f_globals.get("__name__")).partition(".")[0]


def _cure(error: BaseException, trace: TracebackType) -> str | None:
    *_, last = _steps(trace)
    match error:
        case NameError(name=str(name)) if name in LANGUAGE and _package_of(last) == "__main__":
            importing = f"`from cube_magic import {name}`"
            if needs_device(LANGUAGE[name]) or _failed_line(last).startswith("def "):
                return f"`{name}` is cube_magic's. To make a kernel, {_ADD_THE_MAGIC}; for a helper, run {importing}"
            return f"For cube_magic's `{name}`, run {importing}; only a `%%cube` cell imports it for you"
        case TypeError() if "not subscriptable" in str(error) and (function := _function_launched(last)):
            return _PLAIN_FUNCTION.format(function)
        case AttributeError(obj=FunctionType() as plain, name=str(name)) if name in _OF_A_KERNEL:
            return _PLAIN_FUNCTION.format(plain.__name__)
        case AttributeError(obj=Kernel() as kernel, name="forall"):
            return f"Write `{kernel.name}.over(n)(...)`, and keep the kernel's guard"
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
