"""Keeps `torch.compile` out of this package, whose Python it would otherwise trace, our compiler included.

Dynamo inlines calls, and has a hook by which it compiles each new frame that holds a tensor. An entry point is
marked against the first. Against the second it begins by asking `is_active`, where tracing stops, and then calls
itself `outside`. The frames here hold no tensor, so none is traced: Dynamo can fail on reading `sys.modules`.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def graph_break(entry: F) -> F:
    """The mark that `torch.compiler.disable` leaves, which needs no import of PyTorch."""
    vars(entry).update(
        _torchdynamo_disable=True,
        _torchdynamo_disable_msg="a kernel joins a graph only inside a `torch.library.custom_op`",
    )
    return entry


@graph_break
def is_active() -> bool:
    if "torch._dynamo" not in sys.modules:
        return False
    exchange = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
    exchange(hook := exchange(None))
    return bool(hook)


@graph_break
def outside(entry: F) -> F:
    """The function, with the hook off while it runs."""
    sys.modules["torch._dynamo"].eval_frame.skip_code(entry.__code__)  # or each kernel would compile it anew
    return cast("F", functools.partial(_disabled_call(), entry))


@functools.cache
def _disabled_call() -> Any:
    return sys.modules["torch"].compiler.disable(operator.call)
