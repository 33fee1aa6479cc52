"""Numbers that note what is decided on them, so that running a rule once gives the guards for its result."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def _infix(function: Callable[[Any, Any], Any], spelling: str, is_reflected: bool = False) -> Any:
    def method(self: Symbol, other: Any) -> Symbol:
        a, b = (other, self) if is_reflected else (self, other)
        value = function(unguarded(a), unguarded(b))
        word = {"&": "and", "|": "or"}.get(spelling, spelling) if isinstance(value, bool) else spelling
        return Symbol(value, f"({a} {word} {b})", self.guard)

    return method


def _both_ways(function: Callable[[Any, Any], Any], spelling: str) -> tuple[Any, Any]:
    return _infix(function, spelling), _infix(function, spelling, is_reflected=True)


class Symbol:
    """A number of this launch, with the text that works it out in a later one.

    Arithmetic on it gives another. Branching on it, or using it as a plain int, leaves a guard.
    """

    def __init__(self, value: Any, text: str, guard: Callable[[str], None]) -> None:
        self.value, self.text, self.guard = value, text, guard

    def __bool__(self) -> bool:
        self.guard(self.text if self.value else f"not {self.text}")
        return bool(self.value)

    def __index__(self) -> int:
        self.guard(f"{self.text} == {self.value}")
        return operator.index(self.value)

    def __str__(self) -> str:
        return self.text

    __add__, __radd__ = _both_ways(operator.add, "+")
    __sub__, __rsub__ = _both_ways(operator.sub, "-")
    __mul__, __rmul__ = _both_ways(operator.mul, "*")
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv, "//")
    __mod__, __rmod__ = _both_ways(operator.mod, "%")
    __and__, __rand__ = _both_ways(operator.and_, "&")
    __or__, __ror__ = _both_ways(operator.or_, "|")
    __lt__, __le__ = _infix(operator.lt, "<"), _infix(operator.le, "<=")
    __gt__, __ge__ = _infix(operator.gt, ">"), _infix(operator.ge, ">=")
    __eq__, __ne__ = _infix(operator.eq, "=="), _infix(operator.ne, "!=")


def unguarded(value: T) -> T:
    """For a decision that may go the other way in a later launch and do no harm."""
    plain: T = value.value if isinstance(value, Symbol) else value
    return plain
