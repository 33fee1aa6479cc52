"""Pickles a kernel that the receiver cannot import, with its helpers, its globals and their text.

Stored pickles name the functions here, and `Kernel`, `Tuned` and `Settings`, by their modules.
"""

from __future__ import annotations

import functools
import hashlib
import io
import linecache
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, NewType
from weakref import WeakKeyDictionary

import cloudpickle

from cube_magic.diagnostics import CompileError
from cube_magic.language.source import definition_of, name_origin
from cube_magic.language.syntax_trees import codes_in
from cube_magic.runtime.methods import Launching
from cube_magic.runtime.settings import Settings

FORMAT = 1
_CachedFunction = type(functools.cache(len))
_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_classes: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def by_value(kernel: Launching) -> tuple[Any, ...]:
    """What `__reduce__` returns for a Kernel or a Tuned."""
    file = io.BytesIO()
    _Pickler(file).dump(kernel)
    return _load, (FORMAT, sys.version_info[:2], file.getvalue())


def is_importable(value: Any) -> bool:
    name = value.__module__
    if name == "__main__" or name in cloudpickle.list_registry_pickle_by_value():
        return False
    found = sys.modules.get(name)
    for part in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is value


def _copy(original: Any, settings: Settings) -> Any:
    return original.options(**settings.given())


@functools.lru_cache(maxsize=64)
def _load(format: int, python: tuple[int, int], payload: bytes) -> Any:
    """A worker gets the same bytes with each task, and should compile once."""
    if (format, python) != (FORMAT, sys.version_info[:2]):
        raise pickle.UnpicklingError(
            f"this kernel was pickled by Python {python[0]}.{python[1]} in format {format}, "
            "and loads only on the same Python and a matching cube_magic"
        )
    return pickle.loads(payload)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Takes every function that cloudpickle takes by value, with the file or cell that it came from."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._texts: dict[_Text, _Text] = {}
        self._text_of: dict[int, _Text] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Launching):
            return value._reduce_to_parts()
        if rebuilt := _rebuilt(value):
            return rebuilt
        if isinstance(value, CodeType) and id(value) in self._text_of:
            return _code, (self._text_of[id(value)], *self.dispatch_table[CodeType](value))
        reduced = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduced is not NotImplemented:
            self._note_text(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:
            _classes.setdefault(value, "sent")
            return *reduced[:5], functools.partial(_fill_class, reduced[5])
        return reduced

    def _note_text(self, function: FunctionType) -> None:
        """The text that it was compiled from, which its file may no longer hold."""
        with suppress(CompileError):
            definition = definition_of(function)
            text = _Text(definition.source.origin, definition.text)
            text, codes = self._texts.setdefault(text, text), [function.__code__]
            while codes:
                self._text_of[id(code := codes.pop())] = text
                codes += codes_in(code)


@dataclass(frozen=True)
class _Text:
    """Unpickles as the name under which `linecache` then holds the text: no file of the receiver's has it."""

    origin: str
    text: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _register, (self.origin, self.text)


def _register(origin: str, text: str) -> str:
    filename = f"<{origin}, pickled as {hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[filename] = (len(text), None, io.StringIO(text).readlines(), filename)
    name_origin(filename, origin)
    return filename


def _code(filename: str, make: type[CodeType], arguments: tuple[Any, ...]) -> CodeType:
    return make(*arguments).replace(co_filename=filename)


def _rebuilt(value: Any) -> tuple[Any, ...] | None:
    """The standard library's wrappers that go by a name which the receiver lacks, or cannot go at all."""
    if isinstance(value, functools.cached_property):  # on Python 3.11 it holds a lock
        return type(value), (value.func,), {"attrname": value.attrname}
    if isinstance(value, _CachedFunction) and not is_importable(value):
        return _cached, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, NewType) and not is_importable(value):
        return NewType, (value.__name__, value.__supertype__)
    if isinstance(value, FunctionType) and value.__code__ is _DISPATCHER and not is_importable(value):
        return _dispatching, (dict(vars(value)["registry"]),)
    return None


def _dispatching(registry: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    dispatcher = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        dispatcher.register(kind, function)
    return dispatcher


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    cached: Callable[..., Any] = functools.lru_cache(**parameters)(function)
    return cached


def _fill_class(fill: Callable[[type, Any], None], kind: type, state: Any) -> None:
    """Cloudpickle keeps one class for all its copies, and gives it the methods of the last one to arrive."""
    if _classes.get(kind) == "sent":
        return  # the user's own class goes on reading the user's globals
    if kind in _classes:
        _load.cache_clear()  # those kernels came with other methods
    _classes[kind] = "received"
    fill(kind, state)


def _initialise(kernel: Launching, state: tuple[FunctionType, Settings, dict[str, object]]) -> None:
    function, settings, annotations = state
    function.__annotations__ = annotations  # the names in them were the sender's
    kernel.__init__(function, settings)  # type: ignore[misc]
