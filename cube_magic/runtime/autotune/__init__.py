"""`@autotune`: times a kernel under several configurations, and launches the fastest."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cube_magic.runtime.autotune.table import Trial, Tuning
from cube_magic.runtime.autotune.tuned import Tuned
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError
from cube_magic.runtime.kernel import cube

__all__ = ["Trial", "Tuned", "Tuning", "autotune"]

MOST_CONFIGS = 1000


def autotune(
    configs: Iterable[Mapping[str, Any]] = ({},),
    /,
    *,
    quiet: bool = False,
    may_differ: Iterable[str] = (),
    **choices: Iterable[Any],
) -> Callable[[Callable[..., Any]], Tuned]:
    """Times every combination of `choices`, for each of `configs` if these are given, and launches the fastest.

    A name is a `comptime` parameter, `cube_dim`, `max_registers` or `reuse`. Configurations whose outputs
    differ are refused, but for the arrays that `may_differ` names. The result has a kernel's `on`, `options`,
    `check`, `benchmark` and `inspect`. Its `best` is the configuration last used, `tuning` the table of times, and
    `kernel` the kernel without tuning.

    >>> @autotune(cube_dim=[32, 64], quiet=True)
    ... @cube
    ... def double(x: Array[f32]):
    ...     x[ABSOLUTE_POS] *= 2
    >>> x = np.ones(64, np.float32)
    >>> double[lambda c: cdiv(len(c.x), c.cube_dim)](x)
    >>> float(x.sum()), list(double.best)
    (128.0, ['cube_dim'])
    """
    if callable(configs):
        raise ArgumentTypeError("say what to try, as in `@autotune(TILE=[32, 64], cube_dim=[128, 256])`")
    for name, values in (choices | {"may_differ": may_differ}).items():
        if not isinstance(values, Iterable) or isinstance(values, str):
            raise ArgumentTypeError(f"`{name}` takes a list, such as [{values!r}]")
    most = MOST_CONFIGS + 1
    axes = [list(itertools.islice(values, most)) for values in choices.values()]
    every = (
        dict(base) | dict(zip(choices, values)) for base in configs for values in itertools.product(*axes)
    )
    chosen = list(itertools.islice(every, most))
    if not any(chosen):
        raise ArgumentValueError("`autotune` was given nothing to try")
    if len(chosen) == most:
        raise ArgumentValueError(f"`autotune` tries at most {MOST_CONFIGS:,} configurations")
    return lambda function: Tuned(cube(function), chosen, quiet, tuple(may_differ))
