"""Writes a cell's kernels as a module that imports with no notebook, and launches nothing.

The module has what they use from any cell. Functions and classes are written as their source, modules as
imports, and everything else as the value that it has now.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import inspect
import math
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from IPython.core.error import UsageError

import cube_magic
from cube_magic.ir.types import Scalar, VectorType
from cube_magic.language import EXPORTS
from cube_magic.language.source import definition_of
from cube_magic.notebook.likeness import require_same
from cube_magic.runtime.kernel import Kernel, cube

_HEADER = '"""Kernels exported from a notebook by `%%cube --export`."""\n'


def export(kernels: Sequence[Kernel], destination: str) -> str:
    """Says what it wrote. It replaces only a file that it wrote itself."""
    path = Path(destination).expanduser()
    if path.suffix != ".py" or not path.stem.isidentifier():
        raise UsageError(
            f"--export needs a name that Python can import, such as kernels.py, not {path.name!r}"
        )
    if not kernels:
        raise UsageError("--export found no `def` in this cell")
    module = _Module(kernels[0].function.__globals__)
    for kernel in kernels:
        module.define(kernel.name, kernel)
    require_same(module.values, module.text())
    try:
        if path.exists() and not path.read_bytes().startswith(_HEADER.strip().encode()):
            raise UsageError(
                f"{path} exists and was not written by --export. Remove it, or choose another name"
            )
        path.write_text(module.text(), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"--export cannot write {path}: {error.strerror}") from None
    return f"Wrote {', '.join(kernel.name for kernel in kernels)} to {path}"


class _Module:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self.values: dict[str, Any] = {}
        """What each of its names stands for in the notebook."""
        self._ours: set[str] = set()
        self._imports: set[str] = set()
        self._statements: list[str] = []

    def text(self) -> str:
        names = textwrap.wrap(
            ", ".join(sorted(self._ours)) + ",", 100, initial_indent="    ", subsequent_indent="    "
        )
        imports = ["from __future__ import annotations", "\n".join(sorted(self._imports))]
        imports.append("\n".join(["from cube_magic import (", *names, ")"]))
        return (
            "\n\n\n".join(["\n\n".join(filter(None, [_HEADER.strip(), *imports])), *self._statements]) + "\n"
        )

    def define(self, name: str, value: Any) -> None:
        """Adds what binds `name`, after what that needs."""
        if name in self.values:
            return
        self.values[name] = value
        if name in cube_magic.__all__ and value is getattr(cube_magic, name):
            self._ours.add(name)
        elif isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif home := self._home_of(value):
            self._imports.add(
                f"from {home} import {value.__name__}" + f" as {name}" * (name != value.__name__)
            )
        elif (
            isinstance(_unwrapped(value), Kernel | FunctionType | type)
            and getattr(value, "__name__", None) == name
        ):
            self._add(self._source_of(name, value))
        else:
            self._statements.append(f"{name} = {self._expression(name, value)}")

    def _add(self, source: str) -> None:
        for name in sorted(set(_globals_in(source))):
            if name in self._namespace:
                self.define(name, self._namespace[name])
            elif name in EXPORTS:
                self._ours.add(name)
            elif not hasattr(builtins, name) and name != "cube":
                raise UsageError(f"--export needs `{name}`, which is not defined")
        self._statements.append(source)

    def _home_of(self, value: Any) -> str | None:
        """The module from which it can be imported."""
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        is_there = (
            module != self._namespace["__name__"]
            and getattr(sys.modules.get(module or ""), name, None) is value
        )
        return module if name and is_there else None

    def _source_of(self, name: str, value: Any) -> str:
        if isinstance(value, type):
            return self._class_source(name)
        value = _unwrapped(value)
        function = value.function if isinstance(value, Kernel) else value
        if function.__closure__:
            raise _cannot(name, "it uses variables of the function that made it")
        definition = definition_of(function)
        # A decorator such as `@autotune(...)` stays; `@cube` is written anew, with the cell's flags.
        written = map(ast.unparse, getattr(definition.tree, "decorator_list", ()))
        decorators = [f"@{text}" for text in written if not re.match(r"(\w+\.)?cube\b", text)]
        if isinstance(value, Kernel):
            self.define("cube", cube)
            options = [f"{key}={getattr(v, 'name', v)!r}" for key, v in value.settings.given().items()]
            decorators.append(f"@cube({', '.join(options)})" if options else "@cube")
        return "\n".join([*decorators, textwrap.dedent("\n".join(definition.source.lines))])

    def _class_source(self, name: str) -> str:
        """Python keeps no source for a notebook's classes, but IPython keeps the cells."""
        for cell in reversed(self._namespace.get("_ih", ())):
            try:
                statements = ast.parse(cell).body
            except SyntaxError:
                continue
            for node in reversed(statements):
                if isinstance(node, ast.ClassDef) and node.name == name:
                    return ast.unparse(node)
        raise _cannot(name, "no cell that ran defines that class")

    def _expression(self, name: str, value: Any) -> str:
        def each(items: Any) -> list[str]:
            return [self._expression(name, item) for item in items]

        if type(value) is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, str, bytes, range):
            return repr(value)
        if isinstance(value, Scalar | VectorType):
            self._ours |= {
                "Vector" if value.lanes > 1 or value is not value.scalar else "",
                value.scalar.name,
            } & EXPORTS.keys()
            return repr(value)
        if isinstance(value, np.generic):
            return f"{self._expression(name, type(value))}({self._expression(name, value.item())})"
        if type(value) in (tuple, list):
            items = ", ".join(each(value))
            return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
        if type(value) is dict:
            return "{" + ", ".join(map("{}: {}".format, each(value), each(value.values()))) + "}"
        if fields := _fields_of(value):
            arguments = map("{}={}".format, fields, each(getattr(value, field) for field in fields))
            return f"{self._expression(name, type(value))}({', '.join(arguments)})"
        if isinstance(value, FunctionType) and value.__name__ == "<lambda>" and not value.__closure__:
            source = ast.unparse(definition_of(value).tree)
            self._add(source)
            return self._statements.pop()
        own = getattr(value, "__name__", "")
        if own and (self._home_of(value) or self._namespace.get(own, EXPORTS.get(own)) is value):
            self.define(own, value)
            return own
        raise _cannot(name, f"there is no way to write down its {type(value).__name__}")


def _unwrapped(value: Any) -> Any:
    """What lies under decorators such as `functools.cache`."""
    return inspect.unwrap(value, stop=lambda inner: isinstance(inner, Kernel | type))


def _fields_of(value: Any) -> Sequence[str]:
    if isinstance(value, type):
        return ()
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return getattr(value, "_fields", ())


def _globals_in(source: str) -> Iterator[str]:
    tables = [symtable.symtable(source, "<export>", "exec")]
    for table in tables:
        tables += table.get_children()
        yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())


def _cannot(name: str, why: str) -> UsageError:
    return UsageError(
        f"--export cannot write `{name}`: {why}. Move it to a module and import it, or pass it as an argument"
    )
