"""The outside names that a function's code may read, found without compiling it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from cube_magic.language.function import CubeFunction


def names_read(function: Callable[..., Any]) -> set[str]:
    """Globals and attributes, in the function and in the helpers that it names."""
    names: set[str] = set()
    pending, seen = [function], {function}
    while pending:
        current = pending.pop()
        own = set(_names_in(current.__code__))
        names |= own
        for value in (current.__globals__.get(name) for name in own):
            helper = value.function if isinstance(value, CubeFunction) else value
            if isinstance(helper, FunctionType) and helper not in seen:
                seen.add(helper)
                pending.append(helper)
    return names


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
