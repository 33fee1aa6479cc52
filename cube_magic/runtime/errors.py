"""What a launch raises, besides the errors that point at a line of the kernel."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from cube_magic.diagnostics import SourceError
from cube_magic.float_mode import in_default_mode
from cube_magic.runtime import dynamo

if TYPE_CHECKING:
    from cube_magic.simulator import Report

P = ParamSpec("P")
R = TypeVar("R")


class Refusal(Exception):
    """The caller asked for something that cannot be done, and the message says all that there is to know."""


class ArgumentTypeError(Refusal, TypeError):
    pass


class ArgumentValueError(Refusal, ValueError):
    pass


class LimitError(ArgumentValueError):
    """A launch's shape is past the device's limits."""


class MissingExamples(ArgumentTypeError):
    """`compile` was given no argument for parameters whose annotations say too little."""


class BackendUnavailable(Refusal, RuntimeError):
    """A back end cannot run here. `fix` is a command where one would do, and else a sentence.

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> x = np.ones(4, np.float32)
    >>> try:
    ...     double.on("cuda")[1, 4](x)
    ... except BackendUnavailable:
    ...     double.on("sim")[1, 4](x)
    >>> float(x[0])
    2.0
    """

    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(reason, fix)
        self.reason = reason
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.reason}. To fix it: {self.fix}" if self.fix else self.reason


class FindingsError(Refusal):
    """A launch that was sent to the checking simulator has findings."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def _render_traceback_(self) -> list[str]:
        return f"{type(self).__name__}: {self}".splitlines()


class CompileWarning(UserWarning):
    """A kernel compiles, but may not do what was meant.

    >>> import warnings
    >>> @cube
    ... def third(x: Array[f64], n: int):
    ...     x[0] *= 1 / n  # the quotient is only an f32
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = third.compile()
    >>> caught[0].category is CompileWarning
    True
    """


class BackendWarning(UserWarning):
    """A kernel does not run where, or as, one would expect.

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> x = np.ones(4, np.float32)
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=BackendWarning):
    ...     double[1, 4](x)  # silent even where a broken GPU sends it to the CPU
    >>> float(x[0])
    2.0
    """


def fail_at_exit() -> None:
    """From an `atexit` handler, makes the process end with status 120.

    Python gives that status when its last flush fails. `os._exit` would skip the other handlers, and lose what
    is not yet written to the program's files.
    """
    sys.stderr = _FailsLastFlush(sys.stderr)


class _FailsLastFlush:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self, is_last: Callable[[], bool] = sys.is_finalizing) -> None:
        self._stream.flush()
        if is_last():
            raise OSError


def without_our_frames(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function an entry point, which neither `torch.compile` nor the host's float mode reaches into.

    It cuts the traceback of an error that is the caller's to mend. A bug of ours keeps all its frames.
    """
    inner = in_default_mode(function)

    @dynamo.graph_break
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if dynamo.is_active():
                return dynamo.outside(call)(*args, **kwargs)
            return inner(*args, **kwargs)
        except (SourceError, Refusal) as error:
            error.__traceback__ = None
            raise

    return call
