"""The one way to a value's special methods, whether a rule gives them or the user wrote them.

Python never runs the user's code on run-time values. What it would call is looked up here as it would look it up, and
inlined. A class whose instances hold run-time values may define only the methods that are listed here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from cube_magic.frontend.host.evaluation import by_python
from cube_magic.frontend.host.origins import is_users_class, module_of
from cube_magic.frontend.numbers.promotion import operand_of, truth
from cube_magic.frontend.trace.inlining import inline
from cube_magic.frontend.trace.protocol import RULES, rule_for
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import RunTime, is_static
from cube_magic.ir.nodes import TRUE, Constant, Value
from cube_magic.ir.types import BOOL
from cube_magic.language.function import CubeFunction
from cube_magic.language.snapshot import MISSING
from cube_magic.language.trees import is_atom

_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"


def _special(names: str, prefixes: tuple[str, ...] = ("",)) -> frozenset[str]:
    return frozenset(f"__{prefix}{name}__" for name in names.split() for prefix in prefixes)


IMITATED = _special(_ARITHMETIC, ("", "r", "i")) | _special(
    """neg pos invert abs int float round eq ne lt le gt ge bool
    len iter contains getitem setitem getattr call init post_init"""
)

_LEFT_TO_THE_HOST = _special(
    """repr str format bytes hash next reversed length_hint index complex floor ceil trunc delitem missing
    enter exit dir sizeof copy deepcopy replace reduce reduce_ex getstate setstate getnewargs getnewargs_ex
    array array_ufunc array_function init_subclass class_getitem subclasshook set_name annotate annotate_func"""
)
"""A class may have these, but a kernel cannot use them on run-time values."""


class Generated:
    """The rules for this class stand for the methods that `dataclass` writes. They also get the class that has one."""


def method_of(t: Tracer, value: object, name: str) -> Callable[..., Any] | None:
    """Bound to the value. A library's own methods cannot take run-time values, and so are passed over."""
    if isinstance(value, RunTime) or is_atom(value):
        found = rule_for(value, name)
        return found and partial(found, t, value)
    for kind in type(value).__mro__:
        if found := RULES.get((kind, name)):
            return partial(found, t, value)
        member = t.objects.reads.item(kind, name) if is_users_class(kind) else MISSING
        if is_generated(member):
            found = RULES.get((Generated, name))
            return found and partial(found, t, kind, value)
        # An Enum is given copies of the library's operators.
        if member is not MISSING and module_of(member) != "enum":
            if name not in IMITATED or not isinstance(member, FunctionType | CubeFunction):
                raise t.error(
                    f"this needs `{kind.__name__}.{name}`, which a kernel cannot call on run-time values",
                    "Write it as an ordinary method, and call that.",
                )
            return partial(_inlined, t, member, value)
    return None


def _inlined(t: Tracer, method: FunctionType | CubeFunction, *args: Any, **kwargs: Any) -> Any:
    return inline(t, method, list(args), kwargs)


def is_generated(member: object) -> bool:
    """By `dataclass` or `namedtuple`."""
    function = getattr(member, "__func__", member)
    if not isinstance(function, FunctionType):
        return False
    home = str(function.__globals__.get("__name__"))
    by_dataclass = function.__code__.co_qualname.startswith("__create_fn__") or home == "dataclasses"
    return by_dataclass or home == "collections" or home.startswith("namedtuple_")


def admit(t: Tracer, kind: type) -> None:
    """Lets a class hold run-time values, unless it has a hook that Python would call behind our back."""
    if kind in t.admitted:
        return
    hooks = [(type(kind), ("__call__", "__instancecheck__"))] if is_users_class(type(kind)) else []
    for base, names in (*hooks, *((base, vars(base)) for base in kind.__mro__ if is_users_class(base))):
        for name in names:
            member = vars(base).get(name)
            is_hook = name.startswith("__") and name.endswith("__") and hasattr(type(member), "__get__")
            is_allowed = base in kind.__mro__ and (name in IMITATED or name in _LEFT_TO_THE_HOST)
            if is_hook and callable(member) and not (is_allowed or is_generated(member)):
                raise t.error(
                    f"a `{kind.__name__}` cannot hold run-time values, since `{base.__name__}` defines `{name}`",
                    "Leave it out of the class, or do its work in `__post_init__` or an ordinary method.",
                )
    t.admitted.add(kind)


def is_true(t: Tracer, value: Any) -> Value:
    """A bool value, which is a constant if the answer is known."""
    if operand_of(value) is not None and (is_atom(value) or isinstance(value, RunTime)):
        return truth(t, value)
    if is_static(value):
        return Constant(BOOL, by_python(t, bool, value))
    method = method_of(t, value, "__bool__") or method_of(t, value, "__len__")
    return is_true(t, method()) if method else TRUE
