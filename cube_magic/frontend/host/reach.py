"""All that Python can read when it is handed a call, found before the call is made.

The user's functions are followed by their bytecode, along the attributes and items that they name. An object that is
used in any other way is opened: its items are followed, and those of its attributes that any followed code names.
A library is not opened: it is trusted if `origins` lists it as pure.

The walk has two rounds. What the first finds is likely to be used, and is refused if it is impure. The second adds what
only may be read, as by a `__repr__` or by `astuple`. That is watched, but not refused.
"""

from __future__ import annotations

import gc
import inspect
import logging
import re
import sys
from abc import ABC
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from importlib.util import resolve_name
from pathlib import PurePath
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, Generic

import numpy as np

from cube_magic.frontend.host.bytecode import Step, uses_in, words_in
from cube_magic.frontend.host.lookup import ABOUT_THE_SHAPE, Found, class_member, look_up
from cube_magic.frontend.host.origins import (
    from_library,
    hidden_state,
    impure_method,
    impurity,
    is_ours,
    is_reflective,
    is_users_class,
    package_of,
)
from cube_magic.language.function import CubeFunction
from cube_magic.language.snapshot import MISSING, Snapshot, contents
from cube_magic.language.trees import is_atom

_NEVER_CHANGE = (tuple, frozenset, slice, property)
_NOTHING_TO_READ = (
    np.generic,
    np.dtype,
    PurePath,
    logging.Logger,
    GetSetDescriptorType,
    MemberDescriptorType,
    type(vars(ABC)["_abc_impl"]),
)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_BOOKKEEPING = re.compile(r"__(repr|str|format|eq|ne|hash|del|\w*copy|replace|reduce\w*|[gs]etstate)__")
"""Special methods that name every field, though most calls run none of them."""
_REFLECTIVE_WORDS = frozenset(
    {"__dict__", "__match_args__", "__getattribute__", "__setattr__", "format", "format_map"}
)


class Reach:
    def __init__(self, function: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.snapshot = Snapshot()
        self.opened: dict[int, object] = {}
        self.impure: str | None = None
        """The first thing whose result must not be fixed in a kernel."""
        self._caches: list[tuple[Any, int]] = []
        """Those of `functools`, each with its count of misses. Their results are watched, but not their keys."""
        self._not_imported: list[str] = []
        self._pending: list[object] = []
        self._second_round: list[object] = []
        self._calls: set[tuple[object, ...]] = set()
        self._packages: set[str] = set()
        self._words: set[str] = set()
        self._unnamed: defaultdict[str, list[object]] = defaultdict(list)
        """The values of attributes that no code has named so far."""
        self._unnamed_in_libraries: defaultdict[str, list[object]] = defaultdict(list)
        """The same for libraries' modules, which reflection does not open."""
        self._namespaces: dict[int, object] = {}
        """The objects that are read only by their attributes."""
        self._is_reflective = False
        """Some of the code can read attributes that it does not name."""

        self._mention(x for x in (*args, *kwargs.values()) if isinstance(x, str))
        self._start(function, args, kwargs)
        self._drain()
        refused = self.impure or impure_method(self._packages, self._words)
        self._watch_the_rest()
        self.impure = refused

    def has_grown(self) -> bool:
        """Whether a call has since filled a cache or imported a module, and so can reach more."""
        return any(cache.cache_info().misses != misses for cache, misses in self._caches) or any(
            name in sys.modules for name in self._not_imported
        )

    def _start(self, function: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """A question about an object reads far less than all of it."""
        match args:
            case (owner, str(name), *_) if function is getattr or function is hasattr:
                self._follow(owner, [("attribute", name)])
            case (value,) if function is type or (function is bool and self._is_always_true(value)):
                pass
            case (_, kinds) if function is isinstance and _are_plain_classes(kinds):
                pass
            case _:
                self._call(function, args, kwargs)

    def _is_always_true(self, value: object) -> bool:
        return all(class_member(self.snapshot, type(value), x) is MISSING for x in ("__bool__", "__len__"))

    def _drain(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if not (is_atom(value) or id(value) in self.opened):
                self.opened[id(value)] = value
                self._open(value)

    def _watch_the_rest(self) -> None:
        # An `__eq__` that compares `vars` is a reason to watch every field, but not every method.
        methods_too = self._is_reflective
        while True:
            self._pending, self._second_round = self._second_round, []
            for owner in self._namespaces.values() if self._is_reflective else ():
                if methods_too or not isinstance(owner, type):
                    self._mention(self._unnamed.keys() & vars(owner).keys())
            if not self._pending:
                break
            self._drain()
        names = None if self._is_reflective else frozenset(self._words)
        for owner in self._namespaces.values():
            self.snapshot.contents(owner, names)

    def _admit(self, value: Any) -> bool:
        """Takes note of a library's module, class or function, and tells whether it is pure."""
        self._packages.add(package_of(value))
        self._is_reflective |= is_reflective(value)
        if package_of(value) == "numpy":  # `np.shape(x)` is `x.shape`, and `np.sum(x)` is `x.sum()`.
            self._mention(ABOUT_THE_SHAPE)
        return not self._refuse(impurity(value))

    def _refuse(self, what: str | None) -> bool:
        self.impure = self.impure or what
        return what is not None

    def _open(self, value: Any) -> None:
        if isinstance(value, MethodType | CubeFunction):
            self._call(value, (), {})
        elif _is_users_function(value):
            self._call(value, (), {})
            if vars(value):
                self._open_namespace(value)
        elif is_ours(value):
            return
        elif isinstance(value, type):
            self._open_class(value)
            self._pending += [vars(base).get(x) for base in _users_bases(value) for x in _CONSTRUCTORS]
            self._mention(_CONSTRUCTORS if value is type else ())
        elif isinstance(value, ModuleType):
            self._open_module(value)
        elif from_library(type(value)) and hasattr(value, "__wrapped__"):
            self._open_wrapper(value)
        elif isinstance(value, np.ufunc):
            self._mention([value.__name__])
            self._pending += filter(callable, gc.get_referents(value))  # That of `frompyfunc`.
        elif inspect.isroutine(value) and hasattr(value, "__name__"):
            self._mention([value.__name__])
            owner = getattr(value, "__self__", None)
            if self._admit(value) and not isinstance(owner, ModuleType):
                self._pending.append(owner)
        elif isinstance(value, _NOTHING_TO_READ):
            self._packages.add(package_of(value))
        elif not self._refuse(hidden_state(value)):
            self._open_instance(value)

    def _open_wrapper(self, wrapper: Any) -> None:
        # `singledispatch` keeps its other functions in a registry.
        self._pending += [wrapper.__wrapped__, *getattr(wrapper, "registry", {}).values()]
        self._second_round.append(getattr(wrapper, "registry", None))
        self._mention(_CONSTRUCTORS if isinstance(wrapper, classmethod) else ())
        if hasattr(wrapper, "cache_info"):
            self._caches.append((wrapper, wrapper.cache_info().misses))
            for part in gc.get_referents(wrapper):
                if part is not vars(wrapper) and not isinstance(part, type):
                    self._pending += part.values() if type(part) is dict else (part,)

    def _open_class(self, kind: type) -> None:
        """But for its constructors, since a class that is reached through an instance may make no other."""
        for base in (*kind.__mro__, *_users_bases(type(kind))):
            if is_ours(base) or base in (object, ABC, Generic):
                continue
            if is_users_class(base):
                self._open_namespace(base)
            else:
                self._admit(base)

    def _open_module(self, module: ModuleType) -> None:
        if not from_library(module):
            self._open_namespace(module)
        elif self._admit(module):
            # A submodule that is loaded on demand is known by its name alone.
            for name in dir(module):
                member = vars(module).get(name, MISSING)
                member = ModuleType(f"{module.__name__}.{name}") if member is MISSING else member
                (self._pending if name in self._words else self._unnamed_in_libraries[name]).append(member)

    def _open_instance(self, value: object) -> None:
        kind = type(value)
        if not from_library(kind):
            self._open_class(kind)
        elif not isinstance(value, tuple) and not self._admit(kind):
            return
        if _has_only_a_dict(kind):
            self._open_namespace(value)
            return
        is_fixed = kind in _NEVER_CHANGE or isinstance(value, Enum)
        held = contents(value) if is_fixed else self.snapshot.contents(value)
        attributes = getattr(value, "__dict__", {})
        self._attributes(attributes)
        # A library's own methods are not followed, and may read any of them.
        self._second_round += [part for name, part in attributes.items() if not _is_special(name)]
        by_name = {id(attributes), id(kind), *map(id, attributes.values())}
        self._pending += [part for part in held if id(part) not in by_name]

    def _open_namespace(self, owner: object) -> None:
        if id(owner) not in self._namespaces:
            self._namespaces[id(owner)] = owner
            self._attributes(vars(owner))

    def _attributes(self, attributes: Mapping[str, object]) -> None:
        for name, value in attributes.items():
            if name in self._words:
                self._pending.append(value)
            elif name in _CONSTRUCTORS or not _is_special(name):
                self._unnamed[name].append(value)
            elif _is_code(value) and not name.startswith("__annotate"):
                (self._second_round if _BOOKKEEPING.match(name) else self._pending).append(value)

    def _mention(self, words: Iterable[str]) -> None:
        for word in sorted(set(words) - self._words):
            self._words.add(word)
            self._is_reflective |= word in _REFLECTIVE_WORDS
            self._pending += [*self._unnamed.pop(word, ()), *self._unnamed_in_libraries.pop(word, ())]
            self._mention(_CONSTRUCTORS if word == "__class__" else ())

    def _call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Any other argument that it gets comes from code that is followed too."""
        if isinstance(function, MethodType):
            function, args = function.__func__, (function.__self__, *args)
        function = function.function if isinstance(function, CubeFunction) else function
        if not _is_users_function(function):
            self._pending += [function, *args, *kwargs.values()]
            return
        if (key := (id(function), *kwargs, *map(id, (*args, *kwargs.values())))) in self._calls:
            return
        self._calls.add(key)
        code = self.snapshot.attribute(function, "__code__")
        self._mention(words_in(code))
        self._pending += [self.snapshot.attribute(function, x) for x in ("__defaults__", "__kwdefaults__")]
        # `super()` takes `self` without naming it.
        names = () if "__class__" in code.co_freevars else code.co_varnames[: code.co_argcount]
        by_keyword = names[code.co_posonlyargcount :]
        variables = dict(zip(names, args)) | {name: x for name, x in kwargs.items() if name in by_keyword}
        self._pending += [*args[len(names) :], *(x for name, x in kwargs.items() if name not in by_keyword)]
        cells: dict[str, CellType] = dict(zip(code.co_freevars, function.__closure__ or ()))
        for scope, name, path in uses_in(code):
            if scope == "global":
                value = self.snapshot.item(function.__globals__, name)
                self._follow(function.__builtins__.get(name) if value is MISSING else value, path)
            elif scope == "import":
                self._import(name, function.__globals__.get("__package__"))
            elif name in cells:
                for value in self.snapshot.contents(cells[name]):
                    self._follow(value, path)
            elif name in variables:
                self._follow(variables[name], path)

    def _import(self, name: str, package: str | None) -> None:
        with suppress(ImportError):  # Python will raise it, if it gets there.
            name = resolve_name(name, package)
            if name not in sys.modules:
                self._not_imported.append(name)
            self._pending.append(sys.modules.get(name) or ModuleType(name))

    def _follow(self, value: Any, path: Sequence[Step]) -> None:
        for position, (kind, key) in enumerate(path, 1):
            if kind == "item" and type(value) is dict:
                value = self.snapshot.item(value, key)
            elif kind == "item" or value is MISSING:
                break
            elif (found := look_up(self.snapshot, value, str(key))) is Found.STORED:
                value = self.snapshot.attribute(value, str(key))
            elif isinstance(found, property):
                self._call(found.fget, (value,), {})
                return
            elif found is not Found.UNKNOWN and position == len(path):
                self._call(found, (), {})
                return
            else:
                break
        self._pending += () if value is MISSING else (value,)


def _users_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if is_users_class(base) and not is_ours(base)]


def _are_plain_classes(kinds: object) -> bool:
    """`isinstance` runs no hook for them."""
    return all(map(_are_plain_classes, kinds)) if isinstance(kinds, tuple) else type(kinds) is type


def _has_only_a_dict(kind: type) -> bool:
    bases = [base for base in kind.__mro__ if base not in (object, ABC, Generic)]
    return kind.__dictoffset__ != 0 and all(is_users_class(x) and "__slots__" not in vars(x) for x in bases)


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and not from_library(value) and not is_ours(value)


def _is_special(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


def _is_code(value: object) -> bool:
    return callable(value) or hasattr(type(value), "__get__")
