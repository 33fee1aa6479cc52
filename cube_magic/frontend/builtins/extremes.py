"""`min` and `max`, of arguments or of a sequence that may loop and filter at run time."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cube_magic.frontend.builtins.maths import greatest, least
from cube_magic.frontend.numbers.arithmetic import ScalarFunction, by_lane, is_numeric
from cube_magic.frontend.numbers.promotion import truth
from cube_magic.frontend.python.calls import call
from cube_magic.frontend.python.iteration import accumulate, as_stream
from cube_magic.frontend.python.operators import compare
from cube_magic.frontend.python.special_methods import is_true
from cube_magic.frontend.trace.control import branch, choose
from cube_magic.frontend.trace.joins import Join, blank
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import describe
from cube_magic.ir.attributes import Check, Fault
from cube_magic.language.snapshot import MISSING


@dataclass
class _MayNotCome(Exception):
    """The first item is under run-time control, so the search has to start from a blank like it."""

    item: Any


def _best_of(t: Tracer, iterable: Any, entry: Callable[[Any], Any], better: Callable[[Any, Any], Any]) -> Any:
    """Whether there was an item, and the best entry."""
    stream, undo, since = as_stream(t, iterable), t.undo_point(), t.tick()

    def combine(state: tuple[Any, Any], item: Any) -> tuple[bool, Any]:
        (found, best), new = state, entry(item)
        if best is MISSING and t.controlled_since > since:
            raise _MayNotCome(new)
        return True, branch(t, truth(t, found), lambda: better(best, new), lambda: new)

    try:
        return accumulate(t, stream, (False, MISSING), combine)
    except _MayNotCome as first:
        undo()
        stream.scope.variables = {}
        return accumulate(t, stream, (False, _blank(t, first.item, since)), combine)


def _blank(t: Tracer, model: Any, since: int) -> Any:
    zeros = blank(t, Join(t, since, keep_literals=True).pattern([model], varying=True))
    if zeros is MISSING:
        raise t.error(f"{describe(model)} cannot be searched for at run time", "Search for its position.")
    return zeros


def _extreme(python: Any, pick: ScalarFunction, beats: type[ast.cmpop]) -> None:
    @implements(python)
    def extreme(t: Tracer, first: Any, /, *others: Any, key: Any = None, default: Any = MISSING) -> Any:
        def entry(item: Any) -> Any:
            return item if key is None else (call(t, key, [item], {}), item)

        def better(best: Any, new: Any) -> Any:
            if key is None and is_numeric(best, new):
                return by_lane(t, pick, best, new)
            ranks = (new, best) if key is None else (new[0], best[0])
            return choose(t, is_true(t, compare(t, beats, *ranks)), new, best)

        if isinstance(first, set | frozenset) and not others:
            first = call(t, sorted, [first], {})
        found, best = _best_of(t, (first, *others) if others else first, entry, better)
        empty = f"`{python.__name__}` has no items to choose from"
        if best is MISSING and default is MISSING:
            raise t.error(empty)
        if best is MISSING:
            return default
        best = best if key is None else best[1]
        if default is not MISSING:
            return choose(t, truth(t, found), best, default)
        t.check(truth(t, found), Check(Fault.ASSERTION, message=empty))
        return best


_extreme(min, least, ast.Lt)
_extreme(max, greatest, ast.Gt)
