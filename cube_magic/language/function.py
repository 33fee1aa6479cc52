"""A Python function that is written in the kernel language."""

from __future__ import annotations

import ast
import functools
import inspect
from contextlib import suppress
from numbers import Integral
from types import FunctionType, MethodType
from typing import Any

from cube_magic.diagnostics import CompileError, Source
from cube_magic.language.annotations import annotations_of, keep_enclosing_names
from cube_magic.language.intrinsics import DeviceOnlyError
from cube_magic.language.parameters import Parameter, Spec, Special
from cube_magic.language.source import definition_of, span_of
from cube_magic.language.syntax_trees import returns_something
from cube_magic.language.types import spec_of


class NotLaunchedError(TypeError):
    """A kernel was called with what looks like its grid, as CuPy's are."""


class CubeFunction:
    """Launched it is a kernel, called from one it is a helper, and called from the host it is plain Python."""

    def __init__(self, function: Any) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"`cube` decorates a function written with `def`, not {function!r}")
        functools.update_wrapper(
            self, function, assigned=("__module__", "__name__", "__qualname__", "__doc__")
        )
        self.function = function
        # Read now, as Python would have: the file and the names in the annotations may change. An error can wait.
        with suppress(CompileError):
            definition_of(function)
            keep_enclosing_names(function)
            annotations_of(function)

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.function(*args, **kwargs)
        except DeviceOnlyError as error:
            error.kernel = self.name
            raise
        except (TypeError, AttributeError) as error:
            if not _looks_like_a_launch(args) or returns_something(definition_of(self.function).tree):
                raise
            raise NotLaunchedError(
                f"{error}. With no `[...]`, `{self.name}` runs as plain Python. To launch it, write "
                f"`{self.name}[{args[0]}, {args[1]}](...)`, with its arguments in the parentheses"
            ) from None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def signature_of(function: FunctionType) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False)


def parameters_of(function: FunctionType) -> tuple[Parameter, ...]:
    """What a launch must pass. A helper is freer: it may have `*args`, and annotations of any kind."""
    definition = definition_of(function)
    arguments, source = definition.tree.args, definition.source
    if starred := arguments.vararg or arguments.kwarg:
        raise CompileError(
            span_of(starred, source), "a kernel cannot take `*args` or `**kwargs`", "Name each parameter."
        )
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return tuple(Parameter(a.arg, _spec(function, a, source), span_of(a, source)) for a in named)


def _spec(function: FunctionType, argument: ast.arg, source: Source) -> Spec:
    if argument.annotation is None:
        return Special.INFERRED
    annotation = annotations_of(function)[argument.arg]
    if (spec := spec_of(annotation)) is not None:
        return spec
    span = span_of(argument.annotation, source)
    why = f": {annotation}" if isinstance(annotation, Exception) else ""
    raise CompileError(
        span,
        f"`{span.text}` is not an annotation for a kernel's parameter{why}",
        "Write Array[f32] or Tensor[f32, 2] for an array; f32, i32, int or float for a number; "
        "and comptime for anything that is fixed when the kernel is compiled.",
    )


def _looks_like_a_launch(args: tuple[Any, ...]) -> bool:
    sizes = [size for part in args[:2] for size in (part if isinstance(part, tuple) else [part])]
    return len(args) in (2, 3) and all(isinstance(size, Integral) for size in sizes)
