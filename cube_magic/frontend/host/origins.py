"""Where a Python object comes from, and so whether Python may compute with it at compile time."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_NUMERICAL = frozenset({"numpy", "scipy", "ml_dtypes", "torch", "cupy", "jax", "jaxlib", "numba", "triton"})

_PURE_IN_THE_STANDARD_LIBRARY = """
    abc array ast base64 binascii bisect builtins cmath collections colorsys contextlib copy dataclasses decimal enum
    fractions functools graphlib hashlib heapq inspect itertools json keyword logging math numbers operator pprint re
    reprlib statistics string struct textwrap types typing unicodedata warnings zlib
"""
_PURE = _NUMERICAL.union(_PURE_IN_THE_STANDARD_LIBRARY.split())
"""The libraries whose results follow from their arguments. Any other may read what no launch could watch."""

_EXCEPT = re.compile(
    r"""builtins\.(open|input|eval|exec|globals|locals|id|breakpoint|import__)
      | (numpy|scipy|torch|cupy)(\.\w+)*\.
        ( (random|io|datasets)\..* | rand\w* | rvs | normal | bernoulli | multinomial | poisson | \w*seed
        | memmap | from_?file | fromregex | load\w* | genfromtxt | get_default_\w+ | current_\w+ )""",
    re.VERBOSE,
)
"""What draws random numbers, or reads a file or a setting, in those."""

_STANDARD_FOLDER = os.path.dirname(os.__file__)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def module_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    if not (isinstance(value, type) or inspect.isroutine(value)):
        return type(value).__module__
    owner = getattr(value, "__self__", getattr(value, "__objclass__", None))
    kind = owner if isinstance(owner, type) else type(value if owner is None else owner)
    name = getattr(value, "__module__", None) or kind.__module__
    return name if isinstance(name, str) else ""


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
    return package in _NUMERICAL or (package in sys.stdlib_module_names and not is_elsewhere)


def is_ours(value: object) -> bool:
    return module_of(value).partition(".")[0] == "cube_magic"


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
    is_pure = module.partition(".")[0] in _PURE and not _EXCEPT.fullmatch(name)
    return None if is_pure or is_exception else f"`{name.removeprefix('builtins.')}`"


def hidden_state(value: object) -> str | None:
    """What to call an object in an error, if it holds what a snapshot cannot see."""
    if isinstance(value, Iterator):
        return "an iterator"
    return f"a {module_of(value)} array" if is_array(value) and not isinstance(value, np.ndarray) else None
