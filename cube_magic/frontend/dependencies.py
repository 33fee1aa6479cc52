"""Everything outside its own text that a compiled kernel was made from."""

from __future__ import annotations

import builtins
import dis
import sys
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from cube_magic.frontend.origins import from_library, impurity, module_of
from cube_magic.frontend.values import held_by
from cube_magic.language.function import CubeFunction
from cube_magic.language.snapshot import contents, fingerprint

MISSING: Any = object()


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Dependencies:
    """`hold` runs at each launch, so the usual case, a global that is still the same object, is one lookup."""

    def __init__(self) -> None:
        self._globals: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}
        self._attributes: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._others: dict[Hashable, tuple[Callable[[], object], object]] = {}
        self._opened: dict[int, tuple[object, str | None]] = {}

    def hold(self) -> bool:
        for namespace, name, value in self._globals.values():
            now = namespace.get(name, MISSING)
            if now is not value and fingerprint(now) != fingerprint(value):
                return False
        for owner, name, value in self._attributes.values():
            now = getattr(owner, name, MISSING)
            if now is not value and (name == "__code__" or fingerprint(now) != fingerprint(value)):
                return False
        return not self._others or all(read() == key for read, key in self._others.values())

    def read_global(self, namespace: dict[str, Any], name: str) -> Any:
        value = namespace.get(name, MISSING)
        if (id(namespace), name) not in self._globals:
            self._globals[id(namespace), name] = namespace, name, value
            self._watch_items(value)
        return value

    def read_cell(self, cell: CellType) -> Any:
        self._watch(("cell", id(cell)), lambda: fingerprint(cell_contents(cell)))
        return cell_contents(cell)

    def read_attribute(self, owner: object, name: str, value: object) -> None:
        if (id(owner), name) not in self._attributes:
            self._attributes[id(owner), name] = owner, name, value
            self._watch_items(value)

    def read_namespace(self, owner: object) -> None:
        self._watch(("namespace", id(owner)), lambda: fingerprint(vars(owner)))

    def inline(self, function: FunctionType) -> None:
        self.read_attribute(function, "__code__", function.__code__)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.read_attribute(function, name, getattr(function, name))

    def hand_to_python(self, value: Any) -> str | None:
        """Watches all that Python could reach from `value`. Names anything impure among that."""
        if type(value) in (int, float, bool, str) or value is None:
            return None
        if id(value) not in self._opened:
            self._opened[id(value)] = value, None
            found = [impurity(value), *map(self.hand_to_python, self._reached_from(value))]
            self._opened[id(value)] = value, next(filter(None, found), None)
        return self._opened[id(value)][1]

    def _reached_from(self, value: Any) -> Iterator[object]:
        if isinstance(value, CubeFunction):
            yield value.function
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property | staticmethod | classmethod):
            yield value.fget if isinstance(value, property) else value.__func__
        elif isinstance(value, tuple | list | dict | partial) and not hasattr(value, "_fields"):
            yield from held_by(value)
        elif isinstance(value, ModuleType) or module_of(value).startswith("cube_magic."):
            return
        elif isinstance(value, FunctionType):
            yield from () if from_library(value) else self._read_by(value)
            self._open_attributes(value)
        elif isinstance(value, type):
            for base in value.__mro__:
                if not from_library(base):
                    self.read_namespace(base)
                    yield from list(vars(base).values())
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        else:
            self._watch(("contents", id(value)), partial(contents, value))
            yield from (type(value), *held_by(value))
            self._open_attributes(value)

    def _open_attributes(self, owner: object) -> None:
        """An attribute that is impure may never be used, so it is watched but not refused."""
        if getattr(owner, "__dict__", None) and (
            isinstance(owner, SimpleNamespace) or not from_library(owner)
        ):
            self.read_namespace(owner)
            for value in list(vars(owner).values()):
                self.hand_to_python(value)

    def _read_by(self, function: FunctionType) -> Iterator[object]:
        self.inline(function)
        codes = list(_with_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        steps = [step for code in codes for step in dis.get_instructions(code)]
        loaded = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
        found = [self.read_global(function.__globals__, name) for name in loaded]
        found += [getattr(builtins, name, MISSING) for name in loaded if name not in function.__globals__]
        # A module that is not loaded yet is known by its name alone.
        found += [
            sys.modules.get(s.argval) or ModuleType(s.argval) for s in steps if s.opname == "IMPORT_NAME"
        ]
        found += [*map(self.read_cell, function.__closure__ or ()), *(function.__defaults__ or ())]
        modules = set()
        while found:
            value = found.pop()
            if value is not MISSING:
                yield value
            if isinstance(value, ModuleType) and value.__name__ not in modules:
                modules.add(value.__name__)
                found += [self.read_global(vars(value), name) for name in names if name in vars(value)]
                # NumPy loads its submodules on demand.
                if value.__name__ == "numpy" and "random" in names:
                    found.append(value.random)

    def _watch_items(self, value: object) -> None:
        if _can_change(value):
            self._watch(("items", id(value)), partial(fingerprint, value))

    def _watch(self, key: Hashable, read: Callable[[], object]) -> None:
        if key not in self._others:
            self._others[key] = read, read()


def _can_change(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_can_change, value))
    return not isinstance(value, Hashable)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
