"""NamedTuples and frozen dataclasses that hold run-time values: how they are made, copied and compared."""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from cube_magic.frontend.host.evaluation import in_python
from cube_magic.frontend.numbers.promotion import boolean
from cube_magic.frontend.python.calls import call
from cube_magic.frontend.python.containers import compare_in_order
from cube_magic.frontend.python.iteration import each
from cube_magic.frontend.python.operators import COMPARISONS, method_name
from cube_magic.frontend.python.special_methods import Generated, admit, method_of
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import RunTime, describe


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_frozen_dataclass(kind: type) -> bool:
    return getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)


@rule(type, "construct")
def construct(t: Tracer, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _is_named_tuple(kind) and not _is_frozen_dataclass(kind):
        raise t.error(
            f"a `{kind.__name__}` cannot hold run-time values",
            "Make it a NamedTuple, or a dataclass with frozen=True.",
        )
    admit(t, kind)
    if _is_named_tuple(kind):
        t.objects.reads.attribute(kind.__new__, "__defaults__")
        record = in_python(t, kind.__new__, kind, *args, **kwargs)
    else:
        record = object.__new__(kind)
    t.own(record)
    if initialise := method_of(t, record, "__init__"):
        t.unfinished.append(record)
        try:
            initialise(*args, **kwargs)
        finally:
            t.unfinished.pop()
    return record


@rule(Generated, "__init__")
def _initialise(t: Tracer, kind: Any, record: Any, /, *args: Any, **kwargs: Any) -> None:
    signature = inspect.signature(kind.__init__)
    given = in_python(t, signature.bind, record, *args, **kwargs).arguments
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name, field in fields.items():
        if name in given:
            object.__setattr__(record, name, given[name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(record, name, call(t, field.default_factory, [], {}))
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(record, name, field.default)
    if hasattr(kind, "__post_init__") and (post_init := method_of(t, record, "__post_init__")):
        only_for_it = [signature.parameters[name] for name in _init_variables(kind)]
        post_init(*(given.get(parameter.name, parameter.default) for parameter in only_for_it))


def _init_variables(kind: Any) -> list[str]:
    """The names of its `InitVar`s, in the order that `__post_init__` takes them."""
    fields = {field.name for field in dataclasses.fields(kind)}
    parameters = inspect.signature(kind.__init__).parameters
    return [name for name in kind.__dataclass_fields__ if name in parameters and name not in fields]


@implements(object.__setattr__)
def set_attribute(t: Tracer, record: Any, name: Any, value: Any, /) -> None:
    if not any(record is unfinished for unfinished in t.unfinished):
        raise t.error(
            f"`.{name}` of {describe(record)} cannot be assigned, except in its own `__post_init__`",
            "Make a new one, with `_replace` or `dataclasses.replace`.",
        )
    t.allow_change(record)
    if isinstance(inspect.getattr_static(type(record), name, None), property):
        raise t.error(f"`.{name}` is a property, and a kernel cannot run its setter")
    in_python(t, object.__setattr__, record, name, value)


@implements(dataclasses.replace, on_constants=False)
def replace(t: Tracer, record: Any, /, **changes: Any) -> Any:
    if isinstance(record, RunTime | type) or not dataclasses.is_dataclass(record):
        raise t.error(f"`replace` takes a dataclass, not {describe(record)}")
    kept = {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
    return construct(t, type(record), **kept | changes)


@rule(Generated, "_make", "_replace", "_asdict")
def _named_tuple_method(t: Tracer, function: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    """These only move fields about, and call no `__new__` or `__init__` of the user's."""
    kind: Any = args[0] if isinstance(args[0], type) else type(args[0])
    admit(t, kind)
    if function.__name__ == "_make":
        args = [kind, *([*each(t, items)] for items in args[1:])]
    elif kind.__iter__ is not tuple.__iter__:
        raise t.error(
            f"`{function.__name__}` would run `{kind.__name__}.__iter__`", "Name the fields yourself."
        )
    return t.own(in_python(t, function, *args, **kwargs))


def _compared(comparison: type[ast.AST], t: Tracer, kind: Any, a: Any, b: Any) -> Any:
    if type(a) is not type(b):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(kind) if field.compare]
    return boolean(compare_in_order(t, comparison, *([getattr(x, name) for name in names] for x in (a, b))))


for _kind in COMPARISONS:
    rule(Generated, method_name(_kind))(partial(_compared, _kind))
