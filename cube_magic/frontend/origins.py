"""Where a Python object comes from, and so whether a kernel may rely on it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType

_LIBRARIES = sys.stdlib_module_names | {
    "numpy",
    "scipy",
    "ml_dtypes",
    "torch",
    "cupy",
    "jax",
    "numba",
    "triton",
}

# What gives another answer each time, or reads something that no launch could watch.
_IMPURE = re.compile(
    r"""_?(random|numpy\.random|cupy\.random|secrets|uuid|time|datetime|socket|subprocess)\..*
      | _?( os\.(getenv|_Environ) | (posix|nt)\.\w+ | io\.open | builtins\.input
          | pathlib(\._local)?\.(open|read_\w+) | numpy\.(load|loadtxt|genfromtxt|fromfile)
          | torch\.(rand\w*|normal|bernoulli|multinomial|poisson) )""",
    re.VERBOSE,
)


def module_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", None)
    kind = owner if isinstance(owner, type) else type(value if owner is None else owner)
    name = getattr(value, "__module__", None) or kind.__module__
    return name if isinstance(name, str) else ""


def from_library(value: object) -> bool:
    """Library code is neither compiled as a helper nor expected to change."""
    # `functools.wraps` copies `__module__`, but a function's globals stay its own.
    home = value.__globals__.get("__name__", "") if isinstance(value, FunctionType) else None
    is_wrapper = (
        home is not None and hasattr(value, "__wrapped__") and home.partition(".")[0] not in _LIBRARIES
    )
    return not is_wrapper and module_of(value).partition(".")[0] in _LIBRARIES


def impurity(value: object) -> str | None:
    """What to call `value` in an error, if its result must not be fixed in a kernel."""
    name = str(getattr(value, "__name__", "")) if callable(value) else type(value).__name__
    if match := _IMPURE.fullmatch(f"{module_of(value)}.{name}"):
        return f"`{match[1] or name.lstrip('_').lower()}`"
    return "an iterator" if isinstance(value, Iterator) else None
