"""The statements that a cell's functions need, from any cell.

Functions and classes are written as their source, modules as imports, and everything else as the value that it has.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import inspect
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from IPython.core.error import UsageError

import cube_magic
from cube_magic.ir.types import Scalar, VectorType
from cube_magic.language.parameters import ArraySpec
from cube_magic.language.source import definition_of
from cube_magic.notebook.cells import LANGUAGE
from cube_magic.notebook.export.module_file import Statement
from cube_magic.runtime.autotune import Tuned
from cube_magic.runtime.kernel import Kernel

_LARGEST_ARRAY = 1 << 16
_CLOSURE = "it uses variables of the function that made it"


@dataclasses.dataclass(frozen=True)
class Cell:
    id: str | None
    """The front end's, if it gives one."""
    functions: Mapping[str, Kernel]
    kernels: frozenset[str]
    """The functions that the cell is known by: all of them, if it has only helpers."""
    binds: frozenset[str]


class Definitions:
    def __init__(self, cell: Cell, destination: Path) -> None:
        self._functions = cell.functions
        self._namespace = next(iter(cell.functions.values())).function.__globals__
        self._destination = destination
        self.values: dict[str, Any] = {}
        """What each name stands for in the notebook."""
        self.statements: dict[str, Statement] = {}
        """By the name that each binds, and after those that it needs."""
        for name in cell.functions:
            self._define(name, self._value_of(name))

    def _value_of(self, name: str) -> Any:
        """The cell may have bound a function's name to something else since."""
        kernel, value = self._functions.get(name), self._namespace.get(name, LANGUAGE.get(name))
        is_decorated = kernel and getattr(definition_of(kernel.function).tree, "decorator_list", None)
        if kernel and not (is_decorated and _function_in(value) is kernel.function):
            return kernel
        return value

    def _define(self, name: str, value: Any) -> None:
        if name in self.values:
            return
        twin = self._name_of(value)
        self.values[name] = value
        if name in cube_magic.__all__ and value is getattr(cube_magic, name):
            text = f"from cube_magic import {name}"
        elif isinstance(value, ModuleType):
            text = f"import {self._importable(name, value.__name__)}{_alias(name, value.__name__)}"
        elif home := self._home_of(value):
            text = f"from {self._importable(name, home[0])} import {home[1]}{_alias(name, home[1])}"
        elif _is_written_as(value) == name:
            text = self._with_needs(self._source_of(name, value))
        else:
            text = f"{name} = {twin or self._construction(name, value, ())}"
        self.statements[name] = Statement(f"{text}\n")

    def _with_needs(self, source: str) -> str:
        for name in sorted(Statement(source).reads):
            if name in self._namespace or name in self._functions:
                self._define(name, self._value_of(name))
            elif name in LANGUAGE and not hasattr(builtins, name):
                self._define(name, LANGUAGE[name])
            elif not hasattr(builtins, name):
                raise UsageError(f"--export needs `{name}`, which is not defined")
        for node in ast.walk(ast.parse(source)):
            # `import package` may not load its parts.
            if isinstance(node, ast.Attribute) and (package := self._module_at(node.value)):
                part = f"{package.__name__}.{node.attr}"
                if part in sys.modules and self._module_at(node):
                    self.statements[part] = Statement(f"import {self._importable(part, part)}\n")
        return source

    def _module_at(self, node: ast.expr) -> ModuleType | None:
        found = None
        if isinstance(node, ast.Name):
            found = self.values.get(node.id)
        elif isinstance(node, ast.Attribute) and (package := self._module_at(node.value)):
            found = vars(package).get(node.attr)
        return found if isinstance(found, ModuleType) else None

    def _importable(self, name: str, module: str) -> str:
        file = getattr(sys.modules.get(module), "__file__", None)
        if file and Path(file).resolve() == self._destination.resolve():
            raise UsageError(
                f"--export wrote nothing, because `{name}` is imported from {self._destination}, which would "
                "then import itself. Export to another file"
            )
        return module

    def _home_of(self, value: Any) -> tuple[str, str] | None:
        """The module from which it can be imported, and its name there."""
        module = getattr(value, "__module__", None) or ("numpy" if isinstance(value, np.ufunc) else "")
        name = _is_written_as(value) or getattr(value, "__name__", "")
        if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
            module, name = str(value).split(".")
        if module == self._namespace["__name__"] or module not in sys.modules or not isinstance(name, str):
            return None
        if getattr(sys.modules[module], name, None) is value:
            return module, name
        if _is_written_as(value) == name and "." not in getattr(_function_in(value), "__qualname__", name):
            self._importable(name, module)
            if not isinstance(value, Kernel | Tuned) or name in vars(sys.modules[module]):
                raise UsageError(
                    f"--export cannot write `{name}`: it is not what {module} has. Import it again"
                )
        return None

    def _source_of(self, name: str, value: Any) -> str:
        if isinstance(value, type):
            return self._class_source(name)
        kernel, function = _unwrapped(value), _function_in(value)
        if function.__closure__:
            raise _cannot(name, _CLOSURE)
        definition = definition_of(function)
        # A decorator such as `@autotune(...)` stays; `@cube` is written anew, with the cell's flags.
        written = map(ast.unparse, getattr(definition.tree, "decorator_list", ()))
        decorators = [f"@{text}" for text in written if not re.match(r"(\w+\.)?cube\b", text)]
        if isinstance(kernel, Kernel):
            options = [f"{key}={getattr(v, 'name', v)!r}" for key, v in kernel._settings.given().items()]
            cube = self._reference(name, cube_magic.cube, "cube")
            decorators.append(f"@{cube}({', '.join(options)})" if options else f"@{cube}")
        lines = definition.source.lines
        indent = lines[0][: definition.tree.col_offset]
        return "\n".join([*decorators, *(line.removeprefix(indent) for line in lines)])

    def _class_source(self, name: str) -> str:
        """Python keeps no source for a notebook's classes, but IPython keeps the cells."""
        for cell in reversed(self._namespace.get("_ih", ())):
            with suppress(SyntaxError):
                for node in reversed(ast.parse(cell).body):
                    if isinstance(node, ast.ClassDef) and node.name == name:
                        return ast.unparse(node)
        raise _cannot(name, "no cell that ran defines that class")

    def _name_of(self, value: Any) -> str | None:
        """Of an object that the module has already, and that `is` could tell from a copy."""
        is_object = _fields_of(value) or type(value) is SimpleNamespace
        return next((name for name in self.statements if is_object and self.values.get(name) is value), None)

    def _reference(self, name: str, value: Any, own: str) -> str:
        """How the module spells a function or a class. The notebook may use its name for something else."""
        if self._namespace.get(own, value) is value and self.values.get(own, value) is value:
            if getattr(builtins, own, None) is not value:
                self._define(own, value)
            return own
        if getattr(cube_magic, own, None) is not value and not self._home_of(value):
            raise _cannot(name, f"`{own}` has been defined again since it was made")
        self._define(f"_{own}", value)
        return f"_{own}"

    def _construction(self, name: str, value: Any, within: tuple[int, ...]) -> str:
        if id(value) in within:
            raise _cannot(name, "it holds itself")

        def each(items: Iterable[Any]) -> list[str]:
            inside = (*within, id(value))
            return [self._name_of(item) or self._construction(name, item, inside) for item in items]

        def call(function: Any, /, *args: Any, **kwargs: Any) -> str:
            arguments = [*each(args), *map("{}={}".format, kwargs, each(kwargs.values()))]
            return f"{each([function])[0]}({', '.join(arguments)})"

        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind in (tuple, list):
            items = ", ".join(each(value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is dict:
            return "{" + ", ".join(map("{}: {}".format, each(value), each(value.values()))) + "}"
        if kind in (set, frozenset):
            return call(kind, sorted(value, key=repr))
        if isinstance(value, Scalar | VectorType | ArraySpec):
            return self._with_needs(repr(value))
        if isinstance(value, Enum):
            is_member = kind.__members__.get(value.name) is value
            return f"{each([kind])[0]}.{value.name}" if is_member else call(kind, value.value)
        if isinstance(value, np.generic) and type(value.item()) is not kind:  # no float holds a longdouble
            return call(kind, value.item())
        if isinstance(value, np.dtype):
            return call(np.dtype, value.type)
        if kind is np.ndarray:
            if value.size > _LARGEST_ARRAY:
                raise _cannot(name, f"an array of {value.size:,} elements is too long to write as source")
            return call(np.array, value.tolist(), value.dtype.type)
        if kind is complex:
            return call(kind, value.real, value.imag)
        if kind is partial:
            return call(kind, value.func, *value.args, **value.keywords)
        if kind is SimpleNamespace:
            return call(kind, **vars(value))
        if fields := _fields_of(value):
            return call(kind, **{field: getattr(value, field) for field in fields})
        if kind is FunctionType and value.__name__ == "<lambda>":
            if value.__closure__:
                raise _cannot(name, _CLOSURE)
            return self._with_needs(ast.unparse(definition_of(value).tree))
        if home := self._home_of(value):
            return self._reference(name, value, home[1])
        if own := _is_written_as(value) or next((n for n, ours in LANGUAGE.items() if ours is value), None):
            return self._reference(name, value, own)
        maker, arguments = None, ()
        with suppress(Exception):  # a class may refuse to be pickled in any way
            maker, arguments = value.__reduce__()  # as of a slice or a Fraction
        if maker is kind:
            return call(kind, *arguments)
        raise _cannot(name, f"there is no way to write down its {kind.__name__}")


def _unwrapped(value: Any) -> Any:
    """What lies under decorators such as `autotune` and `functools.cache`."""
    value = inspect.unwrap(value, stop=lambda inner: isinstance(inner, Kernel | Tuned | type))
    return value.kernel if isinstance(value, Tuned) else value


def _function_in(value: Any) -> Any:
    inner = _unwrapped(value)
    return inner.function if isinstance(inner, Kernel) else inner


def _is_written_as(value: Any) -> str | None:
    """The name in its `def` or `class`."""
    inner = _function_in(value)
    return (
        inner.__name__ if isinstance(inner, FunctionType | type) and inner.__name__.isidentifier() else None
    )


def _alias(name: str, own: str) -> str:
    return f" as {name}" * (name != own)


def _fields_of(value: Any) -> Sequence[str]:
    if isinstance(value, type) or type(value).__module__.startswith("cube_magic.ir."):
        return ()
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return getattr(type(value), "_fields", ())


def _cannot(name: str, why: str) -> UsageError:
    return UsageError(
        f"--export cannot write `{name}`: {why}. Move it to a module and import it, or pass it as an argument"
    )
