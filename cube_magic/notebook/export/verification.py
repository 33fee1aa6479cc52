"""Imports an exported module in a new Python, and compares what it defines with what the notebook has.

Source does not say everything: a default holds the value that a name had when its `def` ran, a class may have been
changed since its cell, and a module since it was imported. So each side lists the facts of all that the functions
can reach, each under the path that leads there. The new Python runs this file, which therefore imports no IPython.
"""

from __future__ import annotations

import ast
import builtins
import hashlib
import importlib.util
import inspect
import json
import os
import re
import site
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.host.bytecode import has_instruction, uses_in, words_in
from cube_magic.language import EXPORTS
from cube_magic.language.annotations import annotations_of
from cube_magic.language.function import CubeFunction
from cube_magic.language.source import definition_of
from cube_magic.runtime.autotune import Tuned
from cube_magic.runtime.kernel import Kernel

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range)
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_MISSING: Any = object()
_LONGEST_SHOWN = 50


def meaning_of(node: object) -> object:
    """A syntax tree without what a formatter, or another version of Python, may change."""
    match node:
        case ast.Expr(ast.Constant(str(docstring))):
            return docstring.split()
        case ast.JoinedStr(parts):
            return "f", [meaning_of(part) for part in parts if getattr(part, "value", None) != ""]
        case ast.Constant(value):
            return ascii(value)
        case ast.AST():
            fields = ((name, meaning_of(part)) for name, part in ast.iter_fields(node))
            return type(node).__name__, sorted((name, part) for name, part in fields if part)
        case list():
            return [meaning_of(part) for part in node]
    return node


def difference_on_import(values: Mapping[str, Any], path: Path, module: str) -> str | None:
    """Why the file, imported as `module`, would not compute what `values` do."""
    ours = _Facts(values).facts
    with TemporaryDirectory() as folder:
        answer = Path(folder, "facts.json")
        done = subprocess.run(
            [sys.executable, "-B", "-P", __file__, path, module, answer],
            input=json.dumps(list(values)).encode(),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            capture_output=True,
        )
        if not answer.exists():
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return f"importing the module would fail: {last_words or 'it ends the process'}"
        theirs = json.loads(answer.read_bytes())
    for where, fact in ours.items():
        if theirs.get(where, fact) != fact:
            is_brief = max(len(fact), len(theirs[where])) <= _LONGEST_SHOWN
            how = f"is {fact} here, and would be {theirs[where]}" if is_brief else "would be different"
            return (
                f"`{where}` {how} in the module. It, or what it was made from, has changed since it was defined "
                "or imported. Define it again as it should be; if it comes from a file, change it there and "
                "import it anew"
            )
    return None


class _Facts:
    """Whatever has parts says which, so two sides that differ do so at a path that both have."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.facts: dict[str, str] = {}
        self._first_paths: dict[int, tuple[str, object]] = {}
        self._identities: dict[str, str] = {}
        """They count only if some code uses `is`, which can tell a value from its copy."""
        self._uses_is = False
        self._modules: dict[str, ModuleType] = {}
        self._attributes: set[str] = set()
        """Any code may be handed any module, so these are looked up in each."""
        for name, value in values.items():
            self._add(name, value)
        while unread := [
            (path, getattr(module, name, _MISSING))
            for prefix, module in self._modules.items()
            for name in sorted(self._attributes)
            if (path := f"{prefix}.{name}") not in self.facts and _may_be_set(module, name)
        ]:
            for path, value in unread:
                self._add(path, value)
        if self._uses_is:
            self.facts |= self._identities

    def _add(self, path: str, value: Any, within: tuple[int, ...] = ()) -> None:
        if path in self.facts:
            return
        if id(value) in within:
            self.facts[path] = "what holds it"
            return
        fact, parts = self._describe(path, value)
        self.facts[path] = fact + "".join(f" {step}" for step in parts if step.startswith("."))
        for step, part in parts.items():
            self._add(path + step, part, (*within, id(value)))
        if isinstance(value, FunctionType) and self._first_paths.get(id(value), ("",))[0] == path:
            self._add_globals(value)

    def _describe(self, path: str, value: Any) -> tuple[str, Mapping[str, Any]]:
        kind: Any = type(value)
        if value is _MISSING:
            return "missing", {}
        if kind in _ATOMS or isinstance(value, np.generic | np.dtype):
            return repr(value), {}
        if kind is np.ndarray and not value.dtype.hasobject:
            return f"{value.dtype}{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}", {}
        if kind in (tuple, list, dict, set, frozenset):
            items = sorted(value, key=_text) if kind in (set, frozenset) else value
            parts = {f"[{n}]": item for n, item in enumerate(items)}
            if kind is dict:
                parts = {f"[{_text(key)}]": item for key, item in value.items()}
                parts[" (its keys)"] = list(value)
            return f"a {kind.__name__} of {len(value)}", parts
        if isinstance(value, ModuleType):
            self._modules[value.__name__] = value
            return f"the module {value.__name__}", {}
        if isinstance(value, type | FunctionType) and _is_installed(_home_of(value)):
            # A library's decorator may have made it round a function of the user's.
            if isinstance(value, FunctionType) and hasattr(value, "__wrapped__"):
                return "a wrapper", {" (its function)": value.__wrapped__}
            return f"{value.__module__}.{value.__qualname__}", {}
        first, _ = self._first_paths.setdefault(id(value), (path, value))
        if kind.__eq__ is object.__eq__ and first != path:
            return f"`{first}`", {}
        self._identities[f"{path} (the object)"] = f"that of `{first}`"
        if isinstance(value, FunctionType):
            return _code_of(value), _parts_of_function(value)
        return f"a {kind.__name__}", _parts_of_object(value)

    def _add_globals(self, function: FunctionType) -> None:
        home = _home_of(function)
        prefix = (
            "" if home is None or home.__name__ == "__main__" or home is _exported else f"{home.__name__}."
        )
        scopes = function.__globals__, vars(builtins), EXPORTS
        code = function.__code__
        self._uses_is |= has_instruction(code, "IS_OP")
        self._attributes.update(word for word in words_in(code) if not word.startswith("__"))
        for name in dict.fromkeys(use.name for use in uses_in(code) if use.scope == "global"):
            self._add(prefix + name, next((s[name] for s in scopes if name in s), _MISSING))


_exported: ModuleType | None = None
"""In the new Python, what stands for the notebook."""


def _parts_of_function(function: FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    parts = {f"({each.name}=)": each.default for each in parameters if each.default is not each.empty}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # it is empty
            parts[f".{name}"] = cell.cell_contents
    if _code_of(function):
        parts |= _annotations_of(CubeFunction(function))
    return parts | {f".{name}": part for name, part in vars(function).items() if not name.startswith("_")}


def _annotations_of(function: CubeFunction) -> dict[str, Any]:
    annotations = annotations_of(function.function).items()
    return {f"({name}:)": each for name, each in annotations if _is_ours(each) or type(each) is type}


def _parts_of_object(value: Any) -> dict[str, Any]:
    if isinstance(value, Kernel):
        return {
            ".function": value.function,
            " (its options)": repr(value._settings.given()),
        } | _annotations_of(value)
    if isinstance(value, Tuned):
        return {".kernel": value.kernel, " (its search)": value._reduce_to_parts()[1][1:]}
    if isinstance(value, type):
        own = {**vars(value), **getattr(value, "__members__", {})}
        kept = (name for name in sorted(own) if not name.endswith("_") or isinstance(own[name], FunctionType))
        return {" (its bases)": value.__bases__} | {f".{n}": own[n] for n in kept if n != "__annotate_func__"}
    if isinstance(value, Enum):
        return {" (its class)": type(value), ".name": value.name, ".value": value.value}
    if isinstance(value, property | cached_property):
        return {" (its function)": value.fget if isinstance(value, property) else value.func}
    if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):
        return {" (its function)": value.__wrapped__}
    if _is_ours(value):
        return {" (its text)": _text(value)}
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # pickle cannot see into it either
        return {}
    if isinstance(recipe, str):
        return {" (its name)": recipe}
    maker, arguments, state, items, pairs = [*recipe, None, None, None][:5]
    parts = (
        {f".{name}": state[name] for name in sorted(state, key=str)}
        if type(state) is dict
        else {" (its state)": state}
    )
    return parts | {" (what made it)": (maker, arguments, list(items or ()), list(pairs or ()))}


def _code_of(function: FunctionType) -> str:
    """Empty for a function that has no text, such as a dataclass's `__init__`."""
    if function.__code__.co_filename == "<string>":
        return ""
    try:
        tree = definition_of(function).tree
    except CompileError:
        return ""
    meaning = ascii([meaning_of(tree.args), meaning_of(tree.body)])
    return f"the code {hashlib.sha256(meaning.encode()).hexdigest()}"


def _home_of(value: type | FunctionType) -> ModuleType | None:
    return sys.modules.get(
        value.__module__ if isinstance(value, type) else value.__globals__.get("__name__", "")
    )


def _is_ours(value: object) -> bool:
    return (value if isinstance(value, type) else type(value)).__module__.startswith("cube_magic.")


def _is_installed(module: ModuleType | None) -> bool:
    """Its code is taken to be the same in each process."""
    if module is None or module is _exported or module.__name__ == "__main__":
        return False
    package = module.__name__.partition(".")[0]
    file = getattr(module, "__file__", None) or ""
    return package == "cube_magic" or package in sys.stdlib_module_names or file.startswith(_LIBRARIES)


def _may_be_set(module: ModuleType, name: str) -> bool:
    """A library loads some of its parts late, and Python's own modules hold the state of the process."""
    if module.__name__.partition(".")[0] in sys.stdlib_module_names:
        return type(vars(module).get(name)) in (int, float)
    return name in vars(module) or not _is_installed(module)


def _text(value: object) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))


if __name__ == "__main__":
    _, _path, _name, _answer = sys.argv
    _names = json.load(sys.stdin)
    _spec = importlib.util.spec_from_file_location(_name, _path)
    assert _spec is not None and _spec.loader is not None
    _exported = sys.modules[_name] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_exported)
    _facts = _Facts({name: getattr(_exported, name) for name in _names}).facts
    Path(_answer).write_text(json.dumps(_facts), encoding="utf-8")
