"""Where a Python object comes from, and so whether Python may compute with it at compile time."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_NUMERICAL = {"numpy", "scipy", "ml_dtypes", "torch", "cupy", "jax", "jaxlib", "numba", "triton"}
_THIRD_PARTY = frozenset({*_NUMERICAL, "attr", "attrs", "pydantic", "pydantic_core", "typing_extensions"})
"""Any other package counts as the user's own code."""

_PURE_IN_THE_STANDARD_LIBRARY = """
    abc array ast base64 binascii bisect builtins cmath collections colorsys contextlib copy dataclasses datetime
    decimal enum fractions functools graphlib hashlib heapq inspect itertools json keyword logging math numbers operator
    pathlib pprint re reprlib statistics string struct textwrap types typing unicodedata warnings zlib
"""
_PURE = _THIRD_PARTY.union(_PURE_IN_THE_STANDARD_LIBRARY.split())
"""The libraries whose results follow from their arguments. Any other may read what no launch could watch."""

_EXCEPT = re.compile(
    r"""builtins\.(open|input|eval|exec|globals|locals|id|breakpoint|import__)
      | (numpy|scipy|torch|cupy)(\.\w+)*\.
        ( (random|io|datasets)\..* | rand\w* | rvs | normal | bernoulli | multinomial | poisson | \w*seed
        | memmap | from_?file | fromregex | load\w* | genfromtxt | get_default_\w+ | current_\w+ )""",
    re.VERBOSE,
)
"""What draws random numbers, or reads a file or a setting, in those."""

_IMPURE_METHODS = {
    "scipy": {"rvs", "resample"},
    "torch": {"bernoulli_", "exponential_", "normal_", "random_", "uniform_", "sample", "rsample"},
    "datetime": {"now", "today", "utcnow"},
    "pathlib": {name for name in dir(Path) if not hasattr(PurePath, name) and not name.startswith("_")},
}
"""The same among their methods, which are known by name alone, since a call may make the object."""

_ALSO_PURE = re.compile(
    r"""argparse\.(Namespace|AttributeHolder) | sys\.exit | thread\.(lock|RLock)
      | ctypes\.(c_\w+|SimpleCData|CData|sizeof) | (posix|nt)path\.(basename|dirname|join|split|splitext)
      | io\.(StringIO|BytesIO|\w*IOBase)""",
    re.VERBOSE,
)
"""What only computes, in the other libraries."""

_READ_ONLY_WHAT_IS_NAMED = """
    abc argparse bisect builtins cmath collections datetime decimal enum fractions functools heapq itertools logging
    math numbers numpy operator pathlib re struct types typing warnings
"""
_UNREFLECTIVE = frozenset(_READ_ONLY_WHAT_IS_NAMED.split())
"""The libraries that use no attributes of our objects but the special ones. Below are the exceptions in them."""
_REFLECTIVE = frozenset(
    {"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller"}
)

_STANDARD_FOLDER = os.path.dirname(os.__file__)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def module_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    if not (isinstance(value, type) or inspect.isroutine(value)):
        return type(value).__module__
    name = getattr(value, "__module__", None) or _class_with(value).__module__
    return name if isinstance(name, str) else ""


def _class_with(method: object) -> type:
    """The class that defines a method which is written in C. Its owner may be of a user's subclass."""
    owner = getattr(method, "__self__", getattr(method, "__objclass__", None))
    kind = owner if isinstance(owner, type) else type(method if owner is None else owner)
    return next((base for base in kind.__mro__ if getattr(method, "__name__", None) in vars(base)), kind)


def package_of(value: object) -> str:
    return module_of(value).partition(".")[0].lstrip("_")


def from_library(value: object) -> bool:
    """Library code is neither compiled as a helper nor expected to change."""
    # `functools.wraps` copies `__module__`, but a function's globals stay its own.
    if isinstance(value, FunctionType | ModuleType):
        namespace: Mapping[str, Any] = value.__globals__ if isinstance(value, FunctionType) else vars(value)
        return _is_library(str(namespace.get("__name__")), namespace.get("__file__"))
    name = module_of(value)
    return _is_library(name, getattr(sys.modules.get(name), "__file__", None))


@lru_cache(maxsize=1024)
def _is_library(module: str, file: str | None) -> bool:
    package = module.partition(".")[0]
    is_elsewhere = file is not None and file.endswith(".py") and not file.startswith(_STANDARD_FOLDER)
    return package in _THIRD_PARTY or (package in sys.stdlib_module_names and not is_elsewhere)


def is_ours(value: object) -> bool:
    return package_of(value) == "cube_magic"


def is_users_class(kind: type) -> bool:
    """It is written in Python, and not by a library."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not from_library(kind)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or any(
        hasattr(type(value), protocol) for protocol in ("__cuda_array_interface__", "__dlpack__")
    )


def impurity(value: Any) -> str | None:
    """What to call a library's module, class or function in an error, unless it is known to be pure."""
    module = module_of(value).lstrip("_")
    name = (
        module if isinstance(value, ModuleType) else f"{module}.{getattr(value, '__name__', '').lstrip('_')}"
    )
    is_exception = isinstance(value, type) and issubclass(value, BaseException)
    is_pure = not _EXCEPT.fullmatch(name) if package_of(value) in _PURE else _ALSO_PURE.fullmatch(name)
    return None if is_pure or is_exception else f"`{name.removeprefix('builtins.')}`"


def impure_method(packages: Set[str], words: Set[str]) -> str | None:
    """What to call it in an error, if code that uses those packages names one."""
    found = [f"`{name}.{word}`" for name in packages for word in words & _IMPURE_METHODS.get(name, set())]
    return min(found, default=None)


def is_reflective(value: object) -> bool:
    """Whether a library's module, class or function may read attributes that its caller does not name."""
    return package_of(value) not in _UNREFLECTIVE or getattr(value, "__name__", "") in _REFLECTIVE


def hidden_state(value: object) -> str | None:
    """What to call an object in an error, if it holds what a snapshot cannot see."""
    if isinstance(value, Iterator):
        return "an iterator"
    if hasattr(type(value), "_b_base_"):
        return "a ctypes object"
    return f"a {module_of(value)} array" if is_array(value) and not isinstance(value, np.ndarray) else None
