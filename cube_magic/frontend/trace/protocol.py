"""What a kind of value does in a kernel, as rules under the names of Python's special methods.

`@rule(Lanes, "__len__")` gives vectors a length. A rule takes the tracer, the value, then what the method takes.
A kind with no rule for something cannot do it, and the error says so. Beside Python's names there are these:

by_element   (e, function, arguments, narrow), with no value first: a function of numbers on arguments of this kind
as_indexed   its items by position, so that a run-time loop can go through it
with_item    (index, item): a copy with one item replaced, which `v[k] = item` binds to the name
store_in     (view): what `view[:] = value` does
construct    (*args, **kwargs), of `type`: an instance that holds run-time values
stand_ins    the classes that `isinstance` takes it for
printed      (spec, spelling): the parts of its text
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

RULES: dict[tuple[type, str], Rule] = {}


def rule(kinds: type | tuple[type, ...], *names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        for kind in kinds if isinstance(kinds, tuple) else (kinds,):
            RULES.update({(kind, name): function for name in names})
        return function

    return register


def rule_for(value: object, name: str) -> Rule | None:
    """It knows nothing of the methods that users write; `python/special_methods.py` does."""
    for kind in type(value).__mro__:
        if found := RULES.get((kind, name)):
            return found
    return None
