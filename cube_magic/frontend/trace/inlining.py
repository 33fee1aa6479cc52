"""Calls to functions that are written in the language, which are compiled in place."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.host.origins import from_library
from cube_magic.frontend.numbers.promotion import integer, stored, stored_element
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.control import block
from cube_magic.frontend.trace.emitter import NeedsDevice, TooLong
from cube_magic.frontend.trace.limits import MAX_CALL_DEPTH, MAX_STEPS, STEPS_FOR_A_CALL
from cube_magic.frontend.trace.scope import Frame, Scope, Target, locals_of
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Closure, View, describe, is_static
from cube_magic.frontend.trace.variables import bind
from cube_magic.ir.nodes import Region
from cube_magic.ir.types import INDEX, Element, Scalar, VectorType
from cube_magic.language.annotations import LostName, annotations_of
from cube_magic.language.function import CubeFunction
from cube_magic.language.parameters import ArraySpec, Special
from cube_magic.language.source import definition_of
from cube_magic.language.types import spec_of

Helper = CubeFunction | FunctionType | Closure


def inline(t: Tracer, helper: Helper, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    only_constants = all(is_static(x) and not isinstance(x, list | dict) for x in (*args, *kwargs.values()))
    if only_constants and not t.compile_time_only:
        with suppress(NeedsDevice):
            return _at_compile_time(t, helper, args, kwargs)
    return _inline(t, helper, args, kwargs)


def _at_compile_time(t: Tracer, helper: Helper, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    """If it needs nothing from the device, even its loops can run now, and its result is a compile-time value."""
    identity = helper.tree if isinstance(helper, Closure) else helper
    if identity in t.too_long:
        raise TooLong
    undo, t.compile_time_only = t.undo_point(), t.tick()
    t.give_up_at = t.steps + (MAX_STEPS - t.steps) * 3 // 4
    try:
        return _inline(t, helper, args, kwargs)
    except NeedsDevice as reason:
        if isinstance(reason, TooLong):
            t.too_long.add(identity)
        undo()
        raise
    finally:
        t.compile_time_only = 0


def _inline(t: Tracer, helper: Helper, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    t.step(STEPS_FOR_A_CALL)
    depth = t.scope.frame.depth + 1
    if depth > MAX_CALL_DEPTH:
        raise t.error(
            f"helpers call each other deeper than the limit of {MAX_CALL_DEPTH}",
            "Helpers are inlined, so compile-time values must end a recursion. Write a `while` loop instead.",
        )
    scope, signature = _scope_for(t, helper, depth)
    annotations = _annotations(t, helper)
    tree = scope.frame.tree
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        name = getattr(tree, "name", "lambda")
        raise t.error(
            f"`{name}` cannot take these arguments: {error}", f"It takes ({ast.unparse(tree.args)})."
        ) from None
    bound.apply_defaults()
    arguments = {}
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            arguments[name] = t.own(value)
        else:
            annotation = annotations.get(name)
            annotation = annotation if isinstance(helper, CubeFunction) else _device_type(annotation)
            arguments[name] = _as_annotated(t, name, value, annotation)
    with t.within(scope):
        for name, value in arguments.items():
            bind(t, name, value)
        result = block(t, lambda end: run_body(t, end), keeps_variables=False)
    return _as_annotated(t, "return", result, _device_type(annotations.get("return")))


def _annotations(t: Tracer, helper: Helper) -> Mapping[str, object]:
    if isinstance(helper, Closure):
        signature = helper.signature
        found = {name: p.annotation for name, p in signature.parameters.items()}
        found["return"] = signature.return_annotation
    else:
        found = annotations_of(helper.function if isinstance(helper, CubeFunction) else helper)
    for annotation in found.values():
        if isinstance(annotation, LostName):
            raise t.error(str(annotation))
    return found


def _device_type(annotation: object) -> Element | None:
    """A type of our own, which converts a number in any kind of function."""
    return annotation if isinstance(annotation, Scalar | VectorType) else None


def converts_numbers(callee: Any) -> bool:
    """Whether its annotations mean more here than they would to Python."""
    function = getattr(callee, "__func__", None) if isinstance(callee, MethodType) else callee
    if not isinstance(function, FunctionType) or from_library(function) or not function.__annotations__:
        return False
    return any(_device_type(x) or isinstance(x, LostName) for x in annotations_of(function).values())


def run_body(t: Tracer, returns_to: Target | None) -> Any:
    frame = t.scope.frame
    frame.returns_to = returns_to
    if isinstance(frame.tree, ast.AsyncFunctionDef):
        with t.at(frame.tree):
            raise t.error(*unsupported.syntax(frame.tree))
    if isinstance(frame.tree, ast.Lambda):
        return t.evaluate(frame.tree.body)
    if frame.tree.name == "__iter__" and t.scope.function.__code__.co_flags & inspect.CO_GENERATOR:
        return _all_that_it_yields(t, frame, frame.tree.body)
    t.execute(frame.tree.body)
    return None


def _all_that_it_yields(t: Tracer, frame: Frame, body: list[ast.stmt]) -> tuple[Any, ...]:
    """Computing the items at once makes no difference, as long as that touches no memory."""
    frame.yielded, start = t.own([]), len(t.region.ops)

    def run(end: Target) -> None:
        frame.returns_to = end
        t.execute(body)

    block(t, run)
    if any(op.accesses for op in Region((), t.region.ops[start:]).walk()):
        raise t.error("an `__iter__` with `yield` cannot touch a buffer", "Return iter((a, b, ...)) instead.")
    return tuple(frame.yielded)


def depend_on(t: Tracer, function: FunctionType) -> None:
    t.objects.reads.attribute(function, "__code__")
    for name in ("__defaults__", "__kwdefaults__"):
        if getattr(function, name):
            t.objects.note_outside(defaults := t.objects.reads.attribute(function, name))
            t.objects.read_whole(defaults)


def _scope_for(t: Tracer, helper: Helper, depth: int) -> tuple[Scope, inspect.Signature]:
    if isinstance(helper, Closure):
        frame = Frame(helper.tree, helper.scope.frame.source, t.span, depth)
        return Scope(frame, locals_of(helper.tree), helper.scope, helper.scope.function), helper.signature
    function = helper.function if isinstance(helper, CubeFunction) else helper
    try:
        definition = definition_of(function)
    except CompileError as error:
        raise CompileError(error.span or t.span, error.message, error.hint) from None
    depend_on(t, function)
    frame = Frame(definition.tree, definition.source, t.span, depth)
    signature = inspect.signature(function, follow_wrapped=False)
    return Scope(frame, locals_of(definition.tree), None, function), signature


def _as_annotated(t: Tracer, name: str, value: Any, annotation: object) -> Any:
    if isinstance(annotation, VectorType):
        return stored_element(t, value, annotation)
    spec = None if annotation is None or value is None else spec_of(annotation)
    if spec is INDEX:
        return integer(t, value, f"`{name}`")
    if isinstance(spec, Scalar):
        return stored(t, value, spec)
    if spec is Special.COMPTIME and not (is_static(value) or isinstance(value, Closure)):
        raise not_known(t, value, f"`{name}`, a `comptime` parameter,")
    if isinstance(spec, ArraySpec) and not _matches(spec, value):
        given = f" of {value.element} with {len(value.shape)} axes" if isinstance(value, View) else ""
        raise t.error(f"`{name}` takes {spec}, not {describe(value)}{given}")
    return value


def _matches(spec: ArraySpec, value: Any) -> bool:
    if not isinstance(value, View) or spec.rank not in (None, len(value.shape)):
        return False
    if spec.element in (int, float):
        return value.element.scalar.is_float == (spec.element is float)
    return spec.element in (None, value.element)
