"""Lets Python evaluate what is known at compile time."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from types import ModuleType
from typing import Any

import numpy as np

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.emitter import TOO_BIG_HINT, NeedsDevice, TooLong
from cube_magic.frontend.limits import MAX_UNROLL, STEPS_FOR_PYTHON
from cube_magic.frontend.origins import from_library
from cube_magic.frontend.tracer import Tracer
from cube_magic.language.intrinsics import DeviceOnlyError
from cube_magic.language.snapshot import contents


def in_python(t: Tracer, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Whatever the call raises is an error at the user's line."""
    try:
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise python_error(t, error) from None


def python_error(t: Tracer, error: BaseException) -> CompileError:
    if isinstance(error, DeviceOnlyError):
        return t.error(f"`{error.name}` only exists on the device, and Python would have to evaluate it here")
    own_file = t.scope.function.__code__.co_filename
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == own_file]
    where = (
        f"It was raised in `{frames[-1].name}`, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""
    )
    return t.error(f"at compile time, Python raised {type(error).__name__}: {error}", where)


def hand_over(t: Tracer, values: Iterable[object]) -> None:
    """Python is about to compute with these, so the kernel depends on all of them, and they must be pure."""
    for value in values:
        if isinstance(value, ModuleType) and not from_library(value):
            t.dependencies.read_namespace(value)
        if impure := t.dependencies.hand_to_python(value):
            raise t.error(
                f"this uses {impure}, so it would run once, at compile time, and its result be fixed in the kernel",
                "Compute it on the host, and pass it as an argument or keep it in a global. "
                "For random numbers, hash ABSOLUTE_POS with a seed.",
            )


def call_python(t: Tracer, function: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call with no run-time argument. It lets DeviceOnlyError through, for the caller to inline instead."""
    t.step(STEPS_FOR_PYTHON)
    hand_over(t, (function, *args, *kwargs.values()))
    for argument in args:
        if (
            isinstance(argument, range)
            and argument[MAX_UNROLL:]
            and function not in (len, reversed, isinstance)
        ):
            raise too_many(t)
    given = [*_changeable(t, [getattr(function, "__self__", function), *args, *kwargs.values()])]
    if any(0 < t.made_at(value) < t.compile_time_only for value in given):
        raise NeedsDevice  # The attempt may be given up, and a change could not be undone.
    before = [(value, contents(value)) for value in given]
    try:
        result = function(*args, **kwargs)
        # An iterator has state, and a loop's body may be traced twice.
        result = tuple(islice(result, MAX_UNROLL + 1)) if isinstance(result, Iterator) else result
    except DeviceOnlyError:
        raise
    except (Exception, SystemExit) as error:
        raise python_error(t, error) from None
    if isinstance(result, tuple | list):
        if len(result) > MAX_UNROLL:
            raise too_many(t)
        t.look_through(result)
    for value, state in before:
        if contents(value) != state:
            t.allow_change(value)
    return t.own(result)


def _changeable(t: Tracer, values: Iterable[object]) -> Iterator[object]:
    """What a call might change, though it runs once however often the kernel would reach it."""
    for value in values:
        if isinstance(value, tuple):
            yield from _changeable(t, value)
        elif isinstance(value, list | dict | set) or t.made_at(value):
            yield value


def too_many(t: Tracer) -> Exception:
    if t.compile_time_only:
        return TooLong()
    return t.error(f"this has more items than the limit of {MAX_UNROLL:,} that can be unrolled", TOO_BIG_HINT)


def from_outside(t: Tracer, value: Any, name: str) -> Any:
    """A global, or an attribute of one."""
    is_array = isinstance(value, np.ndarray) or any(
        hasattr(type(value), protocol) for protocol in ("__cuda_array_interface__", "__dlpack__")
    )
    if is_array:
        raise t.error(
            f"`{name}` is an array from outside the kernel, and a kernel only sees the arrays that it is given",
            f"Pass it as an argument. For a few fixed numbers, make it a tuple: tuple({name}.tolist()).",
        )
    t.disown(value)
    return value
