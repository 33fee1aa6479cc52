"""What the language's functions and positions are made of. Each of them is defined in `builtins/`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

NAMES: dict[str, Any] = {}
POSITIONS: set[str] = set()


class DeviceOnlyError(RuntimeError):
    """Plain Python reached a name that only means something in a running kernel."""

    def __init__(self, name: str, kernel: str | None = None) -> None:
        super().__init__(name, kernel)
        self.name = name
        self.kernel = kernel

    def __str__(self) -> str:
        cure = (
            f"To launch it, give the grid: {self.kernel}[cube_count, cube_dim](...)"
            if self.kernel
            else "Move it inside the `def` of a kernel, which is one in a `%%cube` cell or under `@cube`"
        )
        return f"`{self.name}` only exists in a running kernel, and this line runs as plain Python. {cure}"


class _Name:
    def __init__(self, name: str) -> None:
        self.__name__ = name
        NAMES[name] = self

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.__name__,)


def _named(name: str) -> Any:
    """Pickles of format 1 name it here."""
    return NAMES[name]


class Intrinsic(_Name):
    """A function of the language. As `math.exp` does, it stays itself where it is a class's attribute."""

    __self__ = None

    def __init__(self, definition: Callable[..., Any], *, runs_on_host: bool) -> None:
        super().__init__(definition.__name__)
        functools.update_wrapper(self, definition)
        self.__module__ = "cube_magic"  # where users, and the modules that `--export` writes, import it from
        self._host = definition if runs_on_host else None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So `help` and IPython show it as a function, by its definition's signature."""
        return BuiltinFunctionType

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._host is None:
            raise DeviceOnlyError(self.__name__)
        return self._host(*args, **kwargs)


def intrinsic(definition: F) -> F:
    """Adds a function to the language. Its body is what it does on the host."""
    return cast(F, Intrinsic(definition, runs_on_host=True))


def device_only(definition: F) -> F:
    """Adds a function to the language that means nothing on the host, and so has no body."""
    return cast(F, Intrinsic(definition, runs_on_host=False))


class Position(_Name):
    """Where a unit is. On the host, any use of it as a number is an error."""

    def __init__(self, name: str, doc: str) -> None:
        super().__init__(name)
        self.__doc__ = doc
        POSITIONS.add(name)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise DeviceOnlyError(self.__name__)

    __hash__ = _Name.__hash__


_BINARY = "add sub mul truediv floordiv mod divmod pow lshift rshift and or xor"
_OTHER = "lt le gt ge eq ne neg pos abs invert bool index int float array"
for _operator in (*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHER.split()):
    setattr(Position, f"__{_operator}__", Position._refuse)


def needs_device(value: object) -> str | None:
    """Its name, if it is one of the language's that means nothing on the host."""
    return value.__name__ if isinstance(value, _Name) and getattr(value, "_host", None) is None else None


def on_host(function: Callable[..., Any], literal: type, operands: Sequence[Any]) -> Any:
    """Applies a function of arrays in the operands' common type, or in `literal` if all are Python's numbers."""
    typed = [np.asarray(x).dtype for x in operands if isinstance(x, np.ndarray | np.generic)]
    dtype = np.result_type(*typed) if typed else np.dtype(literal)
    dtype = np.result_type(dtype, 0.0) if literal is float else dtype
    with np.errstate(all="ignore"):
        result = np.asarray(function(*(np.asarray(x).astype(dtype) for x in operands)))
    return result[()] if typed or result.ndim else result.item()
