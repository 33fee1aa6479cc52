"""All that Python can read when it is handed a call, found before the call is made.

The user's functions are followed by their bytecode, along the attributes and items that they name. Whatever is
used in any other way is opened whole. A library is not opened: it is trusted if `origins` lists it as pure.
"""

from __future__ import annotations

import gc
import inspect
import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from cube_magic.frontend.host.bytecode import Step, uses_in, words_in
from cube_magic.frontend.host.origins import from_library, hidden_state, impurity, is_ours, is_users_class
from cube_magic.language.function import CubeFunction
from cube_magic.language.snapshot import MISSING, Snapshot, contents
from cube_magic.language.trees import is_atom

_NEVER_CHANGE = (tuple, frozenset, slice, property)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_NOTHING_TO_READ = (
    np.generic,
    np.dtype,
    np.ufunc,
    logging.Logger,
    GetSetDescriptorType,
    MemberDescriptorType,
)


class Reach:
    def __init__(self, function: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.snapshot = Snapshot()
        self.opened: dict[int, object] = {}
        self.impure: str | None = None
        """The first thing whose result must not be fixed in a kernel."""
        self.caches: list[tuple[Any, int]] = []
        """Those of `functools`, each with its count of misses. Their results are watched, but not their keys."""
        self._pending: list[object] = []
        self._calls: set[tuple[int, ...]] = set()
        self._unlikely: list[object] = []
        self._classes: set[type] = set()
        self._words: set[str] = set()
        self._unnamed: defaultdict[str, list[tuple[object, object]]] = defaultdict(list)
        """Attributes that no code has named so far, with their owners."""
        self._is_named = True
        self._mention(x for x in (*args, *kwargs.values()) if isinstance(x, str))
        self._call(function, args, kwargs)
        self._drain()
        # A library may still read those, as `astuple` does. So they are watched, but not refused.
        self._is_named = False
        while self._unnamed or self._unlikely:
            self._pending, self._unlikely = self._unlikely, []
            for owner, value in self._unnamed.popitem()[1] if self._unnamed else ():
                if not (isinstance(owner, type | ModuleType) and (_is_code(value) or from_library(owner))):
                    self._pending.append(value)
            self._drain()

    def is_current(self) -> bool:
        return self.snapshot.hold() and all(
            cache.cache_info().misses == misses for cache, misses in self.caches
        )

    def _drain(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if not (is_atom(value) or id(value) in self.opened):
                self.opened[id(value)] = value
                self._open(value)

    def _refuse(self, what: str | None) -> bool:
        if self._is_named:
            self.impure = self.impure or what
        return what is not None

    def _open(self, value: Any) -> None:
        if isinstance(value, MethodType | CubeFunction):
            self._call(value, (), {})
        elif _is_users_function(value):
            self._call(value, (), {})
            if vars(value):
                self.snapshot.contents(vars(value))
                self._attributes(value, vars(value))
        elif is_ours(value):
            return
        elif isinstance(value, type):
            self._open_class(value, is_called=True)
        elif isinstance(value, ModuleType):
            self._open_module(value)
        elif from_library(type(value)) and hasattr(value, "__wrapped__"):
            self._open_wrapper(value)
        elif inspect.isroutine(value) and hasattr(value, "__name__"):
            owner = getattr(value, "__self__", None)
            if not self._refuse(impurity(value)) and not isinstance(owner, ModuleType):
                self._pending.append(owner)
        elif not (isinstance(value, _NOTHING_TO_READ) or self._refuse(hidden_state(value))):
            self._open_instance(value)

    def _open_wrapper(self, wrapper: Any) -> None:
        self._pending.append(wrapper.__wrapped__)
        if hasattr(wrapper, "cache_info"):
            self.caches.append((wrapper, wrapper.cache_info().misses))
            for part in gc.get_referents(wrapper):
                if part is not vars(wrapper) and not isinstance(part, type):
                    self._pending += part.values() if type(part) is dict else (part,)

    def _open_class(self, kind: type, *, is_called: bool) -> None:
        """A class that is reached only through an instance is not likely to make another."""
        for base in kind.__mro__:
            if is_users_class(base) and not is_ours(base):
                members = dict(vars(base))
                constructors = [members.pop(name, None) for name in _CONSTRUCTORS]
                (self._pending if is_called else self._unlikely).extend(constructors)
                if base not in self._classes:
                    self._classes.add(base)
                    self.snapshot.contents(base)
                    self._attributes(base, members)
            elif not is_ours(base):
                self._refuse(impurity(base))

    def _open_module(self, module: ModuleType) -> None:
        if not from_library(module):
            self.snapshot.contents(module)
        elif self._refuse(impurity(module)):
            return
        self._attributes(module, {name: x for name, x in vars(module).items() if not name.startswith("__")})

    def _open_instance(self, value: object) -> None:
        if from_library(value) and not isinstance(value, tuple) and self._refuse(impurity(type(value))):
            return
        is_fixed = type(value) in _NEVER_CHANGE or isinstance(value, Enum)
        held = contents(value) if is_fixed else self.snapshot.contents(value)
        attributes = getattr(value, "__dict__", {})
        self._attributes(value, attributes)
        by_name = {id(attributes), id(type(value)), *map(id, attributes.values())}
        if not from_library(value):
            self._open_class(type(value), is_called=False)
        self._pending += [part for part in held if id(part) not in by_name]

    def _attributes(self, owner: object, attributes: Mapping[str, object]) -> None:
        for name, value in attributes.items():
            is_special = name.startswith("_") and name.endswith("_")
            if name in self._words or (is_special and _is_code(value)):
                self._pending.append(value)
            elif not is_special:
                self._unnamed[name].append((owner, value))

    def _mention(self, words: Iterable[str]) -> None:
        for word in sorted(set(words) - self._words):
            self._words.add(word)
            self._pending += [value for _, value in self._unnamed.pop(word, ())]

    def _call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Any other argument that it gets comes from code that is followed too."""
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        function = function.function if isinstance(function, CubeFunction) else function
        if not _is_users_function(function):
            self._pending += [function, *args, *kwargs.values()]
            return
        if (key := (id(function), *map(id, (*args, *kwargs.values())))) in self._calls:
            return
        self._calls.add(key)
        code = self.snapshot.attribute(function, "__code__")
        self._mention(words_in(code))
        self._pending += [
            self.snapshot.attribute(function, name) for name in ("__defaults__", "__kwdefaults__")
        ]
        # `super()` takes `self` without naming it.
        names = () if "__class__" in code.co_freevars else code.co_varnames[: code.co_argcount]
        variables = dict(zip(names, args))
        self._pending += [*args[len(variables) :], *kwargs.values()]
        cells: dict[str, CellType] = dict(zip(code.co_freevars, function.__closure__ or ()))
        for scope, name, path in uses_in(code):
            if scope == "global":
                value = self.snapshot.item(function.__globals__, name)
                self._follow(function.__builtins__.get(name) if value is MISSING else value, path)
            elif scope == "import":  # A module that is not loaded yet is known by its name alone.
                self._pending.append(sys.modules.get(name) or ModuleType(name))
            elif name in cells:
                for value in self.snapshot.contents(cells[name]):
                    self._follow(value, path)
            elif name in variables:
                self._follow(variables[name], path)

    def _follow(self, value: Any, path: Sequence[Step]) -> None:
        for position, (kind, key) in enumerate(path, 1):
            if kind == "item" and type(value) is dict:
                value = self.snapshot.item(value, key)
            elif kind == "item" or not _has_plain_attributes(value):
                break
            else:
                assert isinstance(key, str)
                member = (
                    MISSING
                    if isinstance(value, ModuleType)
                    else class_member(self.snapshot, type(value), key)
                )
                is_method = isinstance(member, FunctionType | CubeFunction) and position == len(path)
                if isinstance(member, property) or (is_method and key not in getattr(value, "__dict__", ())):
                    self._call(member if is_method else member.fget, (value,), {})
                    return
                if hasattr(type(member), "__get__") and not isinstance(member, MemberDescriptorType):
                    break
                value = self.snapshot.attribute(value, key)
        self._pending += () if value is MISSING else (value,)


def class_member(snapshot: Snapshot, kind: type, name: str, after: type | None = None) -> Any:
    """As it stands in the first class that has it, or MISSING. The user's classes are watched."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    for base in bases:
        member = snapshot.item(base, name) if is_users_class(base) else vars(base).get(name, MISSING)
        if member is not MISSING:
            return member
    return MISSING


def _has_plain_attributes(value: object) -> bool:
    """Asking for one of them reads nothing else."""
    kind = type(value)
    if isinstance(value, ModuleType | SimpleNamespace) or _is_users_function(value):
        return True
    has_hooks = hasattr(kind, "__getattr__") or kind.__getattribute__ is not object.__getattribute__
    return not has_hooks and all(base is object or is_users_class(base) for base in kind.__mro__)


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and not from_library(value) and not is_ours(value)


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType) or hasattr(type(value), "__get__")
