"""Writes reference.md from the package's docstrings. Run it after changing one: `python docs/reference.py`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import cube_magic
from cube_magic import kernels
from cube_magic.language import TYPE_NAMES
from cube_magic.language.builtins import TOPICS
from cube_magic.language.intrinsics import NAMES
from cube_magic.language.values import BarrierValue, BufferValue, FragmentValue
from cube_magic.runtime.compile.compiled import CompiledKernel
from cube_magic.simulator import Report

PAGE = Path(__file__).with_suffix(".md")

OPENING = """\
# Reference

Every public name, as `help(name)` and `name?` show it. `python docs/reference.py` writes this page from the docstrings.
The examples follow `import numpy as np`, `from cube_magic import *` and `from cube_magic import kernels`.

In the signatures, a `Number` is a number, a vector or a fragment. `Floats`, `Integers` and `Same` are one too, and the
result is of the same kind. A `Shape` is an int or a tuple. A `DType` is a type such as `f32` or `Vector[f32, 4]`.

The package has type hints. Pyright, and so Pylance, checks kernels with them: names, keywords and the number of
arguments. Element types and ranks are left to the compiler. Mypy takes the names of types for `Any`.
"""


@dataclass(frozen=True)
class Section:
    title: str
    entries: dict[str, Any]
    opening: str = ""


def _members(owner: type, spelled: str, names: Iterable[str] = ()) -> dict[str, Any]:
    names = names or [name for name in vars(owner) if not name.startswith("_")]
    return {f"{spelled}.{name}": inspect.getattr_static(owner, name) for name in names}


def _topic(module: ModuleType) -> Section:
    title, _, opening = inspect.cleandoc(module.__doc__ or "").partition("\n\n")
    return Section(title.rstrip("."), {name: x for name, x in NAMES.items() if name in vars(module)}, opening)


def sections() -> list[Section]:
    host = {name: getattr(cube_magic, name) for name in cube_magic.__all__ if name not in NAMES | TYPE_NAMES}
    errors = {name: x for name, x in host.items() if isinstance(x, type) and issubclass(x, Exception)}
    of_kernels = ["over", "on", "options", "compile", "check", "benchmark", "inspect"]
    of_reports = ["bank_conflicts", "global_transactions", "per_unit"]
    return [
        Section("On the host", {name: x for name, x in host.items() if name not in errors}),
        Section("Kernels", _members(cube_magic.Kernel, "kernel", of_kernels)),
        Section("Compiled kernels", _members(CompiledKernel, "compiled"), _doc(CompiledKernel)),
        Section("Reports", _members(Report, "report", of_reports), _doc(Report)),
        Section("Errors and warnings", errors),
        Section("Types", TYPE_NAMES),
        *map(_topic, TOPICS),
        Section("Buffers", _members(BufferValue, "buffer"), _doc(BufferValue)),
        Section("Fragments", _members(FragmentValue, "fragment"), _doc(FragmentValue)),
        Section("Barrier objects", _members(BarrierValue, "barrier"), _doc(BarrierValue)),
        Section("The library", {f"kernels.{name}": getattr(kernels, name) for name in kernels.__all__}),
    ]


def _doc(value: object) -> str:
    return inspect.cleandoc(value.__doc__ or "")


def _heading(name: str, value: Any) -> str:
    """A function has its parameters, with no `self`."""
    if isinstance(value, cached_property) or not inspect.isroutine(value):
        return name
    signature = inspect.signature(value)
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    return name + re.sub(r"(: |-> )'([^']*)'", r"\1\2", str(signature.replace(parameters=parameters)))


def _markdown(doc: str) -> str:
    return re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", doc, flags=re.MULTILINE)


def _blocks() -> Iterator[str]:
    every = sections()
    yield OPENING.strip()
    yield " ·\n".join(f"[{s.title}](#{s.title.lower().replace(' ', '-')})" for s in every)
    for section in every:
        yield f"## {section.title}"
        yield _markdown(section.opening)
        for name, value in section.entries.items():
            heading = _heading(name, value)
            yield f"### `{name}`"
            yield f"`{heading}`" if heading != name else ""
            yield _markdown(_doc(value))


def text() -> str:
    return "\n\n".join(filter(None, _blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
