"""Imports an exported module, and compares what it defines with what the notebook has.

Source does not say everything: a default or an annotation holds the value that a name had when its `def` ran,
and a class may have been changed since its cell.
"""

from __future__ import annotations

import dataclasses
import re
import runpy
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType
from typing import Any

from IPython.core.error import UsageError

from cube_magic.runtime.autotune import Tuned
from cube_magic.runtime.kernel import Kernel

_DEEPEST = 8
"""A class may hold itself."""


def require_same(values: Mapping[str, Any], text: str) -> None:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "exported.py")).write_text(text, encoding="utf-8")
        try:
            exported = runpy.run_path(str(path))
        except Exception as error:
            raise UsageError(f"--export wrote nothing, as importing it would raise {error!r}") from None
        for name, value in values.items():
            if not _same(value, exported[name], _DEEPEST):
                raise UsageError(
                    f"--export cannot write `{name}`: it, or a value that it was made from, has changed since it "
                    "was defined. Define it again as it should be"
                )


def _same(one: Any, other: Any, depth: int) -> bool:
    if one is other or not depth:
        return True
    ours, theirs = _parts(one), _parts(other)
    if ours is None or theirs is None:
        return _text(one) == _text(other)
    return ours.keys() == theirs.keys() and all(_same(ours[key], theirs[key], depth - 1) for key in ours)


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Tuned):
        return _parts(value.kernel)
    if isinstance(value, Kernel):
        return {"function": value.function, "annotations": value.annotations()}
    if isinstance(value, type):
        return {name: part for name, part in vars(value).items() if not name.endswith("_")}
    if hasattr(value, "__wrapped__"):
        return {"wrapped": value.__wrapped__}
    if isinstance(value, FunctionType):
        return {"defaults": value.__defaults__, "keyword defaults": value.__kwdefaults__}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list | dict):
        return dict(enumerate(value.items() if isinstance(value, dict) else value))
    return None


def _text(value: Any) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))
