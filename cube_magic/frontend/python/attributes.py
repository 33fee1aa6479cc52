"""`owner.name`, found as Python would find it, with the user's code inlined where it gets run-time values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cube_magic.frontend.host.evaluation import by_python, from_outside, in_python
from cube_magic.frontend.host.lookup import class_member
from cube_magic.frontend.host.origins import from_library, is_ours, is_users_class
from cube_magic.frontend.memory.access import fetch
from cube_magic.frontend.numbers.promotion import alone
from cube_magic.frontend.python.calls import call
from cube_magic.frontend.python.special_methods import Generated, admit, is_generated, method_of
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.protocol import RULES, rule, rule_for
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Method, Number, RunTime, describe, is_static
from cube_magic.frontend.trace.variables import outer_value
from cube_magic.ir.types import Scalar
from cube_magic.language.function import CubeFunction
from cube_magic.language.snapshot import MISSING, fingerprint
from cube_magic.language.trees import is_atom

_OF_NUMPYS_DTYPES = ("kind", "itemsize", "type", "char")


def locate_attribute(t: Tracer, owner: Any, name: str) -> Any:
    """`owner.name`, but a Place for the `.value` of a buffer."""
    owner = fetch(t, owner)
    if isinstance(owner, RunTime):
        if found := rule_for(owner, "__getattr__"):
            return found(t, owner, name)
        raise t.error(f"{describe(owner)} has no `.{name}`")
    if isinstance(owner, Scalar) and name in _OF_NUMPYS_DTYPES:
        return getattr(t.stored_as(owner).dtype, name)
    if isinstance(owner, int | float) and name == "dtype" and not isinstance(owner, np.generic):
        return alone(t, owner).dtype
    if is_atom(owner):
        return in_python(t, getattr, owner, name)
    if not t.objects.is_outside(owner):
        t.look_through(owner)
        if not is_static(owner):
            admit(t, type(owner))
            return _of_instance(t, owner, name)
        if t.objects.made_at(owner) and is_users_class(type(owner)):
            return _of_instance(t, owner, name)
    value = in_python(t, getattr, owner, name)
    if from_library(owner) and not isinstance(owner, ModuleType) and not hasattr(owner, "__dict__"):
        return value
    if t.objects.made_at(owner):
        return value
    again = in_python(t, getattr, owner, name)
    if again is not value and fingerprint(again) != fingerprint(value):
        if isinstance(value, int | float):
            raise t.error(
                f"`{t.span.text}` gives another number each time, but it would be read only once, at compile time",
                "Read it on the host, and pass it as an argument.",
            )
        # It is made anew each time, so the kernel depends on what it is made from.
        return by_python(t, getattr, owner, name)
    # Each launch asks for it again, so a property may read whatever it likes.
    value = t.objects.reads.attribute(owner, name)
    return value if isinstance(value, MethodType) else from_outside(t, value, t.span.text)


def _of_instance(t: Tracer, owner: Any, name: str) -> Any:
    """Of one that the kernel made, or that holds run-time values."""
    member = class_member(t.objects.reads, type(owner), name)
    if name in getattr(owner, "__dict__", ()) and not hasattr(type(member), "__set__"):
        return vars(owner)[name]
    if (
        is_static(owner)
        and (member is MISSING or is_users_class(type(member)))
        and not isinstance(member, CubeFunction)
    ):
        return by_python(t, getattr, owner, name)
    if member is not MISSING:
        return _bound(t, owner, member, name)
    if fallback := method_of(t, owner, "__getattr__"):
        return fallback(name)
    raise t.error(f"{describe(owner)} has no `.{name}`")


def _bound(t: Tracer, owner: Any, member: Any, name: str) -> Any:
    if isinstance(member, property) or (isinstance(member, cached_property) and is_static(owner)):
        return call(t, member.fget if isinstance(member, property) else member.func, [owner], {})
    if isinstance(member, FunctionType | CubeFunction):
        return MethodType(member, owner)
    if not hasattr(type(member), "__get__"):
        return from_outside(t, member, t.span.text)
    if isinstance(member, cached_property) or not (from_library(type(member)) or is_ours(member)):
        raise t.error(
            f"`.{name}` is a {type(member).__name__}, which a kernel cannot run on run-time values",
            "Make it a property, or an ordinary method.",
        )
    return in_python(t, member.__get__, owner, type(owner))


@dataclass(eq=False, slots=True)
class Super(RunTime):
    after: type
    instance: Any

    def describe(self) -> str:
        return "`super()`"

    def parts(self) -> Sequence[Any]:
        return (self.instance,)


@implements(super)
def super_(t: Tracer, after: Any = None, instance: Any = None, /) -> Any:
    if after is None:
        code, arguments = t.scope.function.__code__, t.scope.frame.tree.args
        names = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
        if "__class__" not in code.co_freevars or not names or names[0] not in t.scope.variables:
            raise t.error("`super()` can only be used in a method")
        after = outer_value(t, "__class__")
        instance = t.scope.variables[names[0]]
    return in_python(t, super, after, instance) if isinstance(instance, type) else Super(after, instance)


@rule(Super, "__getattr__")
def _of_super(t: Tracer, owner: Super, name: str) -> Any:
    instance = owner.instance
    bases = type(instance).__mro__
    for kind in bases[in_python(t, bases.index, owner.after) + 1 :]:
        if (
            is_generated(vars(kind).get(name))
            and (found := RULES.get((Generated, name)))
            and name.endswith("__")
        ):
            return Method(partial(_with_class, found, kind), instance)
        if found := RULES.get((kind, name)):
            return Method(found, instance)
        if name in vars(kind):
            return _bound(t, instance, class_member(t.objects.reads, type(instance), name, owner.after), name)
    raise t.error(f"no class after `{owner.after.__name__}` has `.{name}`")


def _with_class(found: Callable[..., Any], kind: type, t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    return found(t, kind, *args, **kwargs)


@rule(Number, "__getattr__")
def _of_number(t: Tracer, number: Number, name: str) -> Any:
    if name != "dtype":
        raise t.error(f"{describe(number)} has no `.{name}`", unsupported.attribute(name, "x"))
    return number.dtype
