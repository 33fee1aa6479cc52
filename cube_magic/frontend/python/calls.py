"""Calls: to the language's functions, to helpers, to types, and to Python at compile time."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from cube_magic.frontend.host.evaluation import call_python, python_error
from cube_magic.frontend.host.origins import from_library, module_of
from cube_magic.frontend.memory.access import with_length
from cube_magic.frontend.numbers.arithmetic import by_lane, is_numeric
from cube_magic.frontend.numbers.promotion import Operand, cast, operand
from cube_magic.frontend.python import containers
from cube_magic.frontend.python.iteration import each, evaluated
from cube_magic.frontend.python.special_methods import Generated, is_generated, is_true, method_of
from cube_magic.frontend.trace.inlining import converts_numbers, inline
from cube_magic.frontend.trace.protocol import RULES
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import FUNCTIONS, Tracer
from cube_magic.frontend.trace.values import (
    Closure,
    Lanes,
    Method,
    Number,
    RunTime,
    View,
    describe,
    is_static,
    run_time_part,
)
from cube_magic.ir.types import BOOL, Scalar, VectorType
from cube_magic.language.function import CubeFunction
from cube_magic.language.intrinsics import NAMES, DeviceOnlyError
from cube_magic.language.types import element_of

_REFUSED_BUILTINS = "input open exec eval compile setattr delattr globals locals vars breakpoint next id"
_REFUSED = {id(getattr(builtins, name)): name for name in _REFUSED_BUILTINS.split()}


def call(t: Tracer, callee: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    known = FUNCTIONS.get(id(callee))
    if known and known.on_constants:
        return _apply_rule(t, known.rule, getattr(callee, "__name__", "it"), args, kwargs)
    if known or not isinstance(callee, CubeFunction | Closure | partial):
        args = [evaluated(t, argument) for argument in args]
    t.look_through([*args, *kwargs.values()])
    static = is_static(args) and is_static(kwargs)
    if known and not static:
        return _apply_rule(t, known.rule, getattr(callee, "__name__", "it"), args, kwargs)
    match callee:
        case Method():
            return _apply_rule(
                t, callee.function, t.span.text.partition("(")[0], [callee.owner, *args], kwargs
            )
        case CubeFunction() | Closure():
            return inline(t, callee, args, kwargs)
        case MethodType() if not (static and is_static(callee)) or isinstance(callee.__func__, CubeFunction):
            return call(t, callee.__func__, [callee.__self__, *args], kwargs)
        case partial():
            return call(t, callee.func, [*callee.args, *args], {**callee.keywords, **kwargs})
        case BuiltinFunctionType() if containers.moves_items(callee):
            return containers.call_method(t, callee, args, kwargs)
        case BuiltinFunctionType() if not is_static(callee.__self__):
            raise not_known(t, callee.__self__, f"each item that `{callee.__name__}` looks at")
    if (element := element_of(callee)) is not None and not (static and type(callee) is type):
        return _apply_rule(t, _converted, str(element), [element, *args], kwargs)
    if id(callee) in _REFUSED:
        raise t.error(f"`{_REFUSED[id(callee)]}` is not supported in a kernel")
    if static and is_static(callee) and callable(callee) and not converts_numbers(callee):
        try:
            return call_python(t, callee, args, kwargs)
        except DeviceOnlyError as error:
            if from_library(getattr(callee, "__func__", callee)):
                raise python_error(t, error) from None
    return _call_with_run_time_values(t, callee, args, kwargs)


def _call_with_run_time_values(t: Tracer, callee: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(callee, type) and not from_library(callee):
        return RULES[type, "construct"](t, callee, *args, **kwargs)
    if isinstance(callee, MethodType):
        return _call_with_run_time_values(t, callee.__func__, [callee.__self__, *args], kwargs)
    if is_generated(callee) and args and (found := RULES.get((Generated, callee.__name__))):
        return found(t, callee, args, kwargs)
    if isinstance(callee, FunctionType) and not from_library(callee):
        return inline(t, callee, args, kwargs)
    if method := method_of(t, callee, "__call__"):
        return method(*args, **kwargs)
    if isinstance(callee, RunTime) or not callable(callee):
        is_size = t.span.text.partition("(")[0].endswith(".size")
        hint = "The length of an axis is b.shape[k], and b.size counts all the elements." if is_size else ""
        raise t.error(f"{describe(callee)} cannot be called", hint)
    if hasattr(callee, "cache_info"):
        return call(t, callee.__wrapped__, args, kwargs)
    what, hint = _in_place_of(callee)
    raise t.error(
        f"{what} has no meaning on the device, and Python cannot call it on "
        f"{describe(run_time_part([args, kwargs]))}",
        hint,
    )


def _in_place_of(callee: Any) -> tuple[str, str]:
    """What to call a library's function that a kernel cannot use, and a hint. It may be a namesake of ours."""
    name, package = str(getattr(callee, "__name__", "")), module_of(callee).partition(".")[0]
    if name == "format":
        return describe(callee), "To print run-time values, use an f-string."
    if name in NAMES:
        return f"{package}'s `{name}`", f"Use the language's own: from cube_magic import {name}"
    if id(getattr(builtins, name, None)) in FUNCTIONS:
        return f"{package}'s `{name}`", f"Use Python's own `{name}`. If an import hides it, run `del {name}`."
    hint = "docs/language.md lists the functions that a kernel can use. Write any other as a helper."
    return describe(callee), hint


def _apply_rule(
    t: Tracer, rule: Callable[..., Any], name: str, args: list[Any], kwargs: Mapping[str, Any]
) -> Any:
    try:
        _signature(rule).bind(t, *args, **kwargs)
    except TypeError as error:
        parameters = [p.replace(annotation=p.empty) for p in _signature(rule).parameters.values()]
        shown = ", ".join(str(p) for p in parameters[1:] if not p.name.startswith("_"))
        raise t.error(
            f"`{name}` cannot take these arguments: {error}", f"It is called as {name}({shown})."
        ) from None
    return rule(t, *args, **kwargs)


_signature = cache(inspect.signature)


def _converted(t: Tracer, _to: Scalar | VectorType, *values: Any) -> Any:
    """`f32(x)`, or `Vector[f32, 4](...)` of one number, of one for each lane, or of a sequence of them."""

    def to_scalar(t: Any, x: Operand) -> Number:
        return Number(cast(t, x, _to.scalar), _to.scalar)

    if isinstance(_to, Scalar):
        if len(values) != 1:
            raise t.error(f"{_to}(x) converts one value, and {len(values)} are given")
        if _to is BOOL and isinstance(values[0], Lanes):
            raise t.error("a vector is neither true nor false", "Write any(v) or all(v), or v != 0 by lane.")
        if _to is BOOL and not (isinstance(values[0], RunTime) and is_numeric(values[0])):
            return Number(is_true(t, values[0]), BOOL)
        return by_lane(t, to_scalar, values[0], narrow=False)
    if len(values) == 1 and isinstance(values[0], tuple | list | Lanes | View):
        source = values[0]
        values = tuple(
            each(
                t, with_length(t, source, _to.lanes) if isinstance(source, View) and source.shape else source
            )
        )
    elif len(values) == 1:
        values *= _to.lanes
    if len(values) != _to.lanes:
        raise t.error(f"{_to} takes one number or {_to.lanes}, and {len(values)} are given")
    return Lanes(tuple(to_scalar(t, operand(t, value)) for value in values))
