"""Keeps `torch.compile` out of this package, whose Python it would otherwise trace, our compiler included.

An entry point is marked `graph_break`, and begins by handing itself to `call_outside` if Dynamo `is_active`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

MODULE = "torch._dynamo"
"""Until this is imported there is nothing to ask."""


def graph_break(entry: F) -> F:
    """The mark that `torch.compiler.disable` leaves, which needs no import of PyTorch."""
    vars(entry).update(
        _torchdynamo_disable=True,
        _torchdynamo_disable_msg="a kernel joins a graph only inside a `torch.library.custom_op`",
    )
    return entry


def is_active() -> bool:
    """Whether Dynamo is tracing the caller, or would trace what it calls."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    exchange = torch._C._dynamo.eval_frame.set_eval_frame
    exchange(hook := exchange(None))
    return bool(hook)


def call_outside(entry: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    global _disabled_call
    if _disabled_call is None:  # Dynamo would warn of a `functools.cache`
        _disabled_call = sys.modules["torch"].compiler.disable(_call)
    result: R = _disabled_call(entry, args, kwargs)
    return result


def _call(entry: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
    # Or Dynamo would compile these frames again for each kernel and each kind of argument.
    for function in (entry, call_outside, is_active):
        sys.modules[MODULE].eval_frame.skip_code(function.__code__)
    return entry(*args, **kwargs)


_disabled_call: Any = None
