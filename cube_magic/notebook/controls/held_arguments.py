"""A launch's arguments, kept for the buttons without keeping alive a big array that the user has let go of."""

from __future__ import annotations

import math
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from cube_magic.runtime.errors import Refusal

SMALL = 1 << 20
"""Elements. An array that pins no more is simply kept, so that a launch on a temporary can be run again."""


class HeldArguments(Mapping[str, Any]):
    def __init__(self, arguments: Mapping[str, Any], arrays: Collection[str]) -> None:
        self._names = list(arguments)
        self._kept = dict(arguments)
        self._big = {name for name in arrays if _elements(_owner(arguments[name])) > SMALL}
        self._weak: dict[str, weakref.ref[Any]] = {}
        for name in self._big:
            with suppress(TypeError):
                self._weak[name] = weakref.ref(arguments[name])

    def let_go(self, variables: Collection[object]) -> None:
        """Of big arrays, but for one such as `x.T`, which nothing else holds, while a variable has its memory."""
        for name in self._big & self._kept.keys():
            array = self._kept[name]
            relatives = [each for each in variables if type(each) is type(array)]
            is_held = name in self._weak and any(each is array for each in relatives)
            if is_held or not any(_owner(each) is _owner(array) for each in relatives):
                del self._kept[name]

    def clear(self) -> None:
        """Widgets and their callbacks form cycles, which would hold the arrays until Python looks for those."""
        self._big |= self._kept.keys()
        self._kept.clear()

    def __getitem__(self, name: str) -> Any:
        if name in self._kept or name not in self._big:
            return self._kept[name]
        if name in self._weak and (array := self._weak[name]()) is not None:
            return array
        raise FreedError(f"the array for `{name}` has been freed. Run the cell again")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class FreedError(Refusal):
    pass


def _owner(array: Any) -> Any:
    """What a view of NumPy's, CuPy's or PyTorch's keeps alive."""
    for attribute in "base", "_base":
        if hasattr(base := getattr(array, attribute, None), "shape"):
            return _owner(base)
    return array


def _elements(array: Any) -> float:
    return math.prod(getattr(array, "shape", (math.inf,)))
