"""Reading and binding names."""

from __future__ import annotations

import ast
import builtins
import difflib
from itertools import count
from typing import Any

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.host.evaluation import from_outside
from cube_magic.frontend.host.origins import module_of
from cube_magic.frontend.numbers.promotion import stored_element
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.protocol import rule_for
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.unbound import read_unset
from cube_magic.frontend.trace.values import Number, Unset, View, describe, is_static
from cube_magic.ir.nodes import Constant, Value
from cube_magic.language import EXPORTS
from cube_magic.language.intrinsics import POSITIONS, Position
from cube_magic.language.snapshot import MISSING, contents
from cube_magic.language.trees import parts_of

_MODULES = {"np": "numpy as np"} | {name: name for name in ("numpy", "math", "operator", "functools")}


def read_name(t: Tracer, node: ast.Name) -> Any:
    name = node.id
    if (scope := t.scope.owner_of(name)) is not None:
        value = scope.variables.get(name, MISSING)
        if value is MISSING:
            hint = f"Assigning to `{name}` anywhere in a function makes it that function's own variable."
            hides = name in scope.function.__globals__
            raise t.error(f"`{name}` is read before it has a value", hint if hides else "")
        return read_unset(t, name, value) if isinstance(value, Unset) else value
    value = outer_value(t, name)
    if value is MISSING:
        raise _undefined(t, name)
    if name in POSITIONS and not isinstance(value, Position):
        raise t.error(
            f"the global `{name}`, which is {describe(value)}, hides the language's {name}",
            f"Rename the global, then run `from cube_magic import {name}`. A launch sets the sizes: "
            "kernel[cube_count, cube_dim](...).",
        )
    return from_outside(t, value, name)


def outer_value(t: Tracer, name: str) -> Any:
    """As Python would find it: in an enclosing function, the globals or the builtins."""
    function = t.scope.function
    if name in function.__code__.co_freevars:
        assert function.__closure__ is not None
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        return next(
            iter(contents(cell) if t.objects.made_at(cell) else t.objects.reads.contents(cell)), MISSING
        )
    value = t.objects.reads.item(function.__globals__, name)
    return vars(builtins).get(name, MISSING) if value is MISSING else value


def _undefined(t: Tracer, name: str) -> CompileError:
    if name in EXPORTS:
        return t.error(f"`{name}` is not defined", f"Import it: from cube_magic import {name}")
    if ours := unsupported.our_spelling(name):
        return t.error(f"`{name}` is not defined; here it is written {ours}")
    if name in _MODULES:
        return t.error(f"`{name}` is not defined", f"Import it outside the kernel: import {_MODULES[name]}")
    known = sorted({*t.scope.variables, *EXPORTS, *t.scope.function.__globals__})
    close = difflib.get_close_matches(name, known, 1, 0.75)
    return t.error(f"`{name}` is not defined", f"Did you mean `{close[0]}`?" if close else "")


def refuse_foreign(t: Tracer, node: ast.Attribute) -> None:
    """Names our spelling for `cuda.threadIdx.x` and its like, whether or not their package is imported."""
    root: ast.expr = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name) or t.scope.owner_of(root.id):
        return
    value, dotted = outer_value(t, root.id), ast.unparse(node)
    foreign = value is not MISSING and module_of(value).partition(".")[0] in unsupported.FOREIGN_PACKAGES
    if (foreign or value is MISSING) and (ours := unsupported.our_spelling(dotted)):
        raise t.error(f"`{dotted}` is another tool's spelling; here it is written {ours}")
    if foreign:
        raise t.error(f"`{dotted}` belongs to another compiler, and cannot be used in a cube function")


def bind(t: Tracer, name: str, value: Any) -> None:
    if name in t.scope.pinned:
        value = stored_element(t, value, t.scope.pinned[name])
    t.look_through(value)
    _label(t, name, value)
    t.scope.variables[name] = value


def _label(t: Tracer, name: str, value: Any) -> None:
    """Gives values the user's names, for generated code and the inspector."""
    if isinstance(value, Number):
        label_value(value.value, name)
    elif rule_for(value, "by_element"):
        for position, part in enumerate(parts_of(value)):
            _label(t, f"{name}_{position}", part)
    elif isinstance(value, View):
        # The outermost variable wins, so that what a helper returns goes by its caller's name for it.
        depth, buffer = t.scope.frame.depth, value.buffer
        if buffer is not None and not value.sliced and t.named_at.get(buffer, depth + 1) > depth:
            buffer.name = value.reference.name = name
            t.named_at[buffer] = depth
        label_value(value.reference, name)
    elif isinstance(value, tuple | list) and not is_static(value):
        t.step(len(parts_of(value)) // 4)
        for key, item in zip(getattr(value, "_fields", count()), parts_of(value)):
            _label(t, f"{name}[{key}]" if isinstance(key, int) else f"{name}.{key}", item)


def label_value(value: Value, name: str) -> None:
    # A position goes by its own name only until the user gives it one.
    if (not value.name or value.name.upper() in POSITIONS) and not isinstance(value, Constant):
        value.name = name
