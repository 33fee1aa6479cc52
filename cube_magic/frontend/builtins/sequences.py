"""Python's functions on sequences, where those hold run-time values or have a run-time length."""

from __future__ import annotations

import ast
import functools
import itertools
import math
import operator
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cube_magic.frontend.builtins.maths import least
from cube_magic.frontend.host.evaluation import by_python, call_python, in_python
from cube_magic.frontend.host.origins import is_users_class
from cube_magic.frontend.memory.access import fetch
from cube_magic.frontend.numbers.promotion import boolean, integer, known_integer
from cube_magic.frontend.python.attributes import locate_attribute
from cube_magic.frontend.python.calls import call
from cube_magic.frontend.python.containers import as_dict
from cube_magic.frontend.python.iteration import (
    Unrolled,
    accumulate,
    as_indexed,
    each,
    evaluated,
    has_known_length,
    is_unrolled,
    search,
)
from cube_magic.frontend.python.operators import apply
from cube_magic.frontend.python.special_methods import is_true, method_of
from cube_magic.frontend.trace.protocol import rule, rule_for
from cube_magic.frontend.trace.static_values import not_known, static_integer, static_key
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import (
    Generator,
    Indexed,
    Lanes,
    Number,
    Range,
    RunTime,
    describe,
    is_static,
)
from cube_magic.ir.nodes import FALSE, TRUE
from cube_magic.language.intrinsics import NAMES


def _bounds(t: Tracer, arguments: tuple[Any, ...]) -> list[Any]:
    if not 1 <= len(arguments) <= 3:
        raise t.error("`range` takes a stop, or a start, a stop and perhaps a step")
    return [0, arguments[0], 1] if len(arguments) == 1 else [*arguments, 1][:3]


@implements(range)
def range_(t: Tracer, *bounds: Any) -> range | Range:
    limits = [integer(t, bound, "an argument of `range`") for bound in _bounds(t, bounds)]
    known = [known_integer(limit) for limit in limits]
    counts: range | Range = Range(*limits) if None in known else in_python(t, range, *known)
    return counts


@implements(NAMES["unroll"])
def unroll(t: Tracer, start: Any, stop: Any = None, step: Any = 1, /) -> Unrolled:
    bounds = (start, stop, step)
    if stop is None and known_integer(step) == 1:
        bounds = (start.start, start.stop, start.step) if isinstance(start, range | Range) else (0, start, 1)
    limits = [static_integer(t, bound, "an argument of `unroll`") for bound in bounds]
    return Unrolled(in_python(t, range, *limits))


@implements(len)
def length(t: Tracer, sequence: Any, /) -> Any:
    if type(sequence) not in (tuple, list, dict, Unrolled) and is_static(sequence):
        return by_python(t, len, sequence)
    if method := method_of(t, sequence, "__len__"):
        return method()
    raise t.error(f"{describe(sequence)} has no length")


def _by_item(
    t: Tracer, sequences: Sequence[Any], make: Callable[[Any, tuple[Any, ...]], Any], unrolled: bool = False
) -> Any:
    """An iterator of `make(position, row)`, where a row has an item of each sequence."""
    if all(map(has_known_length, sequences)) and (
        unrolled or any(map(is_unrolled, sequences)) or not sequences
    ):
        # The shortest ends it, however long a buffer or a range beside it is.
        def start() -> Iterator[Any]:
            columns = [each(t, x) if is_unrolled(x) else _by_position(as_indexed(t, x)) for x in sequences]
            return itertools.starmap(make, enumerate(zip(*columns)))

        return Generator(t.tick(), start)
    members = [as_indexed(t, sequence) for sequence in sequences]
    shortest = functools.reduce(lambda a, b: least(t, a, b), [member.length for member in members])
    return Indexed(t.tick(), shortest, lambda k: make(k, tuple(member.item(k) for member in members)))


def _by_position(sequence: Indexed) -> Iterator[Any]:
    return map(sequence.item, range(sequence.length))


@implements(zip)
def zip_(t: Tracer, *sequences: Any, strict: Any = False) -> Any:
    if strict:
        sequences = tuple(evaluated(t, x) for x in sequences)
        lengths = [length(t, x) if has_known_length(x) else None for x in sequences]
        if None in lengths or len(set(lengths)) > 1:
            raise t.error("`strict=True` needs lengths that are equal, and known at compile time")
    return _by_item(t, sequences, lambda k, row: row)


@implements(enumerate)
def enumerate_(t: Tracer, iterable: Any, start: Any = 0) -> Any:
    first = integer(t, start, "`start`")
    return _by_item(t, [iterable], lambda k, row: (apply(t, ast.Add, k, first), *row))


@implements(iter)
def iter_(t: Tracer, iterable: Any, /) -> Any:
    return _by_item(t, [iterable], lambda k, row: row[0])


@implements(map)
def map_(t: Tracer, function: Any, first: Any, /, *others: Any) -> Any:
    return _by_item(t, [first, *others], lambda k, row: call(t, function, list(row), {}), unrolled=True)


@implements(reversed)
def reversed_(t: Tracer, sequence: Any, /) -> Any:
    if isinstance(sequence, range):
        return sequence[::-1]
    if is_unrolled(sequence) and type(sequence) not in (tuple, list, dict, Unrolled):
        if is_static(sequence):
            return by_python(t, reversed, sequence)
        method_of(t, sequence, "__reversed__")  # The user's own is refused.
    source = as_indexed(t, sequence)
    last = apply(t, ast.Sub, source.length, 1)
    backwards = Indexed(t.tick(), source.length, lambda k: source.item(apply(t, ast.Sub, last, k)))
    return Generator(t.tick(), lambda: _by_position(backwards)) if is_unrolled(sequence) else backwards


@implements(tuple)
def tuple_(t: Tracer, iterable: Any = (), /) -> tuple[Any, ...]:
    return tuple(each(t, iterable))


@implements(list)
def list_(t: Tracer, iterable: Any = (), /) -> Any:
    return t.own(list(each(t, iterable)))


@implements(dict, on_constants=False)
def dict_(t: Tracer, items: Any = (), /, **more: Any) -> Any:
    return t.own(as_dict(t, items) | more)


@implements(isinstance, on_constants=False)
def is_instance(t: Tracer, value: Any, kinds: Any, /) -> Any:
    """A run-time number passes for the Python and NumPy numbers of its kind, and a buffer for an array."""
    stand_ins = found(t, value) if (found := rule_for(value, "stand_ins")) else [type(value)]
    if any(by_python(t, issubclass, stand_in, kinds) for stand_in in stand_ins):
        return True
    for kind in _classes_in(kinds) if isinstance(value, Number) else ():
        if is_users_class(kind) and issubclass(kind, stand_ins[0]):
            raise t.error(
                f"a run-time number does not know whether it was a `{kind.__name__}`", "Compare it with `==`."
            )
    return False


def _classes_in(kinds: Any) -> Iterator[type]:
    if isinstance(kinds, type):
        yield kinds
    else:
        for kind in kinds if isinstance(kinds, tuple) else typing.get_args(kinds):
            yield from _classes_in(kind)


@rule(Number, "stand_ins")
def _number_stands_for(t: Tracer, number: Number) -> list[type]:
    python = float if number.type.is_float else int if number.type.is_integer else bool
    return [python] if number.literal else [python, t.stored_as(number.type).dtype.type]


@implements(type, on_constants=False)
def type_(t: Tracer, value: Any, /) -> type:
    if isinstance(value, RunTime):
        raise t.error(f"{describe(value)} has no class", "Write x.dtype, or isinstance(x, ...).")
    return type(value)


@implements(getattr, on_constants=False)
def get_attribute(t: Tracer, owner: Any, name: Any, /) -> Any:
    static_key(t, name)
    return t.objects.read_whole(fetch(t, locate_attribute(t, owner, name)))


@implements(sorted, on_constants=False)
def sorted_(t: Tracer, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(each(t, iterable))
    keys = items if key is None else [call(t, key, [item], {}) for item in items]
    if not is_static((keys, reverse)):
        hint = "To sort at run time, write the exchanges: a, b = min(a, b), max(a, b)."
        raise not_known(t, (keys, reverse), "the order of `sorted`", hint)
    order = call_python(t, sorted, [range(len(items))], {"key": keys.__getitem__, "reverse": reverse})
    return t.own([items[k] for k in order])


@implements(functools.partial, on_constants=False)
def partial(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`call` takes it apart again. Python would refuse a nested function, which it cannot call."""
    return functools.partial(operator.call, function, *args, **kwargs)


@implements(operator.call)
def call_(t: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call(t, function, list(args), kwargs)


@implements(functools.reduce)
def reduce(t: Tracer, function: Any, iterable: Any, /, *initial: Any) -> Any:
    if len(initial) == 1 and not has_known_length(iterable):
        return accumulate(t, iterable, initial[0], lambda a, b: call(t, function, [a, b], {}))
    items = [*initial, *each(t, iterable)]
    if not items:
        raise t.error("there is nothing to reduce")
    return functools.reduce(lambda a, b: call(t, function, [a, b], {}), items)


@implements(sum)
def sum_(t: Tracer, iterable: Any, /, start: Any = 0) -> Any:
    def add(total: Any, item: Any) -> Any:
        # The leading 0 need not be computed. Sums widen, as `+` of one operand does.
        if total is start and isinstance(start, int) and start == 0 and isinstance(item, Number):
            return apply(t, ast.UAdd, item)
        return apply(t, ast.Add, total, _widened_lanes(t, item))

    return accumulate(t, iterable, start, add)


def _widened_lanes(t: Tracer, item: Any) -> Any:
    return Lanes(tuple(apply(t, ast.UAdd, lane) for lane in item.lanes)) if isinstance(item, Lanes) else item


@implements(math.prod)
def product(t: Tracer, iterable: Any, /, *, start: Any = 1) -> Any:
    return accumulate(t, iterable, start, lambda total, item: apply(t, ast.Mult, total, item))


def _search(t: Tracer, iterable: Any, wanted: bool) -> Any:
    """Whether some item's truth is `wanted`."""
    if isinstance(iterable, Lanes | tuple | list):
        truths = [is_true(t, item) for item in each(t, iterable)]
        return boolean(functools.reduce(t.either if wanted else t.both, truths, FALSE if wanted else TRUE))
    return search(t, iterable, lambda item: is_true(t, item), wanted)


@implements(any)
def any_(t: Tracer, iterable: Any, /) -> Any:
    return _search(t, iterable, True)


@implements(all)
def all_(t: Tracer, iterable: Any, /) -> Any:
    return _search(t, iterable, False)
