"""Lets Python evaluate what is known at compile time."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.host.origins import is_array, is_ours
from cube_magic.frontend.host.reach import Reach
from cube_magic.frontend.trace.emitter import TOO_BIG_HINT, NeedsDevice, TooLong
from cube_magic.frontend.trace.limits import ITEMS_IN_A_STEP, MAX_UNROLL, STEPS_FOR_PYTHON
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.language.intrinsics import DeviceOnlyError, needs_device
from cube_magic.language.snapshot import contents, fingerprint
from cube_magic.language.trees import is_atom


def in_python(t: Tracer, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For a function of Python's own that runs none of the user's code. What it raises is an error at their line."""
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


def by_python(t: Tracer, function: Callable[..., Any], *args: Any) -> Any:
    """An operation of Python's own on compile-time values, which may run the methods of their classes."""
    if all(map(is_atom, args)) and function is not iter:
        return in_python(t, function, *args)
    try:
        return call_python(t, function, args, {})
    except DeviceOnlyError as error:
        raise python_error(t, error) from None


def call_python(t: Tracer, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call with no run-time argument. It lets DeviceOnlyError through, for the caller to inline instead.

    It runs once, however often the kernel would get there. So it must be pure, and the kernel depends on all that it
    can read.
    """
    t.step(STEPS_FOR_PYTHON)
    if function not in (len, reversed, isinstance) and any(type(x) is range and x[MAX_UNROLL:] for x in args):
        raise too_many(t)
    reach = _reach_of(t, function, args, kwargs)
    if own := [moment for moment in map(t.objects.made_at, reach.snapshot.owners()) if moment]:
        # An attempt may be given up, and a change could not be undone.
        if min(own) < t.compile_time_only:
            raise NeedsDevice
        if name := next(filter(None, map(needs_device, reach.opened.values())), None):
            raise DeviceOnlyError(name)
    result = _run(t, function, args, kwargs)
    changed = [*reach.snapshot.changed()]
    for value in filter(t.objects.made_at, changed):
        t.allow_change(value)
    if outside := [value for value in changed if not t.objects.made_at(value)]:
        reach = _reach_of(t, function, args, kwargs)
        # Filling a cache is the one change that a second call would not make, and that leaves the result as it is.
        if (
            result is None
            or len(outside) < len(changed)
            or not _repeats(t, reach, result, function, args, kwargs)
        ):
            raise t.error(
                f"this changes a {type(outside[0]).__name__} from outside the kernel, "
                "but it would run only once, at compile time",
                "Do it on the host, and pass the result. For a counter on the device, use `atomic_add`.",
            )
    if reach.has_grown():
        reach = _reach_of(t, function, args, kwargs)
    t.objects.depend_on(reach.snapshot)
    if changed or not is_atom(result):
        for value in _made_by(reach, [result, *(part for owner in changed for part in contents(owner))]):
            t.own(value)
        t.objects.note_outside(result)
        t.objects.read_whole(result)
    return result


def _reach_of(t: Tracer, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Reach:
    """A loop may make the same call thousands of times, with other numbers."""
    is_bound = isinstance(function, MethodType | BuiltinFunctionType)
    callee = (
        (function.__self__, getattr(function, "__func__", None) or function.__name__)
        if is_bound
        else (function,)
    )
    roots = (*callee, *args, *kwargs, *kwargs.values())
    key = tuple(x if isinstance(x, str) else None if is_atom(x) else id(x) for x in roots)
    _, reach = t.objects.reached.get(key, (None, None))
    if reach is None or not reach.snapshot.hold() or reach.has_grown():
        reach = Reach(function, args, kwargs)
        t.step(len(reach.opened) // ITEMS_IN_A_STEP)
        if reach.impure:
            raise t.error(
                f"this uses {reach.impure}, so it would run once, at compile time, "
                "and its result be fixed in the kernel",
                "Compute it on the host, and pass it as an argument or keep it in a global. "
                "For random numbers, hash ABSOLUTE_POS with a seed.",
            )
        t.objects.reached[key] = roots, reach
    assert isinstance(reach, Reach)
    return reach


def _run(t: Tracer, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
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
    return result


def _repeats(
    t: Tracer, reach: Reach, result: Any, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> bool:
    return fingerprint(_run(t, function, args, kwargs)) == fingerprint(result) and reach.snapshot.hold()


def _made_by(before: Reach, values: Sequence[object]) -> Iterator[object]:
    """The objects in these values that the call could not have found, and so made."""
    seen = {*before.opened, *map(id, before.snapshot.owners())}
    pending = [*values]
    while pending:
        value = pending.pop()
        if not (
            is_atom(value) or id(value) in seen or isinstance(value, type | ModuleType) or is_ours(value)
        ):
            seen.add(id(value))
            yield value
            pending += value.__closure__ or () if isinstance(value, FunctionType) else contents(value)


def too_many(t: Tracer) -> Exception:
    if t.compile_time_only:
        return TooLong()
    return t.error(f"this has more items than the limit of {MAX_UNROLL:,} that can be unrolled", TOO_BIG_HINT)


def from_outside(t: Tracer, value: Any, name: str) -> Any:
    """A global, or an attribute or an item of one."""
    if is_array(value):
        raise t.error(
            f"`{name}` is an array from outside the kernel, and a kernel only sees the arrays that it is given",
            f"Pass it as an argument. For a few fixed numbers, make it a tuple: tuple({name}.tolist()).",
        )
    t.objects.note_outside(value)
    return value
