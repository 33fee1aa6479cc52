"""Going through ranges, buffers and compile-time sequences, as a run-time loop or unrolled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cube_magic.frontend.host.evaluation import by_python, in_python, too_many
from cube_magic.frontend.memory.access import item_of
from cube_magic.frontend.numbers import arithmetic
from cube_magic.frontend.numbers.promotion import Operand, alone, convert, known_integer
from cube_magic.frontend.python.special_methods import method_of
from cube_magic.frontend.trace.control import block, branch, jump, loop, nothing
from cube_magic.frontend.trace.limits import MAX_UNROLL
from cube_magic.frontend.trace.protocol import rule, rule_for
from cube_magic.frontend.trace.scope import LoopNames, Scope, Target
from cube_magic.frontend.trace.slots import ACCUMULATOR
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import (
    Generator,
    Indexed,
    Number,
    Range,
    RunTime,
    Unset,
    View,
    describe,
    is_static,
)
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.nodes import Constant, Op, Value
from cube_magic.ir.types import I32, I64, INDEX, U32, U64, Scalar
from cube_magic.language.trees import DICT_VIEWS
from cube_magic.language.types import WIDE_INDEX

_SHORT_BUFFER = 16


@dataclass(frozen=True)
class Unrolled:
    """What `unroll(...)` gives."""

    counts: range


Body = Callable[[Any, Target, Target], None]
"""Takes an item, and the targets of `break` and `continue`."""


def for_each(t: Tracer, iterable: Any, names: LoopNames, body: Body) -> None:
    if isinstance(iterable, range | Range) and not t.compile_time_only:
        _count(t, iterable, names, body)
    elif not is_unrolled(iterable) and not isinstance(iterable, range | Range):
        sequence = as_indexed(t, iterable)
        _count(t, Range(0, sequence.length, 1), names, lambda k, *targets: body(sequence.item(k), *targets))
    else:
        unroll(t, each(t, iterable), body)


def is_unrolled(iterable: Any) -> bool:
    """Whether a `for` over it is. Any other can give its items by position."""
    return rule_for(iterable, "as_indexed") is None


def unroll(t: Tracer, items: Iterator[Any], body: Body) -> None:
    def passes(end: Target) -> None:
        for item in items:
            block(t, lambda next_pass, item=item: body(item, end, next_pass))  # type: ignore[misc]

    block(t, passes)


def _count(t: Tracer, counts: range | Range, names: LoopNames, body: Body) -> None:
    limits = (counts.start, counts.stop, counts.step)
    type = _counter_type(t, limits)
    bounds = [convert(t, _at_most_i64(t, limit), type) for limit in limits]
    if known_integer(counts.step) in (None, 0):
        moves = t.compute(ops.NE, bounds[2], Constant(bounds[2].scalar, 0))
        t.check(moves, Check(Fault.ZERO_DIVISION, message="the step of this range is zero"))

    def counted(op: Op, end: Target, next_pass: Target) -> None:
        body(Number(op.regions[0].args[0], type), end, next_pass)

    loop(t, names, counted, bounds)


def _counter_type(t: Tracer, limits: tuple[Operand, ...]) -> Scalar:
    def is_wide(limit: Operand) -> bool:
        if isinstance(limit, Number):
            return not limit.literal and limit.type in (U32, I64, U64, WIDE_INDEX)
        return alone(t, limit).type is not I32

    return WIDE_INDEX if any(map(is_wide, limits)) else INDEX


def _at_most_i64(t: Tracer, limit: Operand) -> Operand:
    return arithmetic.minimum(t, limit, I64.max) if alone(t, limit).type is U64 else limit


def as_indexed(t: Tracer, sequence: Any) -> Indexed:
    """Anything with a length, as a function from a position to an item."""
    if found := rule_for(sequence, "as_indexed"):
        indexed: Indexed = found(t, sequence)
        return indexed
    # A list is read as it is when each item's turn comes.
    items = sequence if type(sequence) is list else tuple(each(t, sequence))
    return Indexed(t.tick(), len(items), lambda k: item_of(t, items, k))


def _spend(t: Tracer, iterator: Any) -> Any:
    """Python's iterators are empty the second time, and ours would not be."""
    in_a_loop = any(target.kind is ops.CONTINUE and t.born[target.op] > iterator.born for target in t.targets)
    if in_a_loop or any(iterator is spent for spent in t.spent):
        raise t.error(
            "this iterator may have been gone through before, which would have left it empty",
            "Make it anew where it is used, or keep its items in a list.",
        )
    t.spent.append(iterator)
    return iterator


rule(Indexed, "as_indexed")(_spend)
rule(Generator, "__iter__")(lambda t, generator: _spend(t, generator).start())
rule(Unrolled, "__iter__")(lambda t, unrolled: each(t, unrolled.counts))
rule(Unrolled, "__len__")(lambda t, unrolled: len(unrolled.counts))
rule(Range, "__len__")(lambda t, counts: _length_of_range(t, counts))
rule(Range, "stand_ins")(lambda t, counts: [range])


@rule((range, Range), "as_indexed")
def _range_by_position(t: Tracer, counts: range | Range) -> Indexed:
    start, stop, step = counts.start, counts.stop, counts.step
    length = in_python(t, len, counts) if isinstance(counts, range) else _length_of_range(t, counts)
    type = _counter_type(t, (start, stop, step))

    def item(k: Any) -> Any:
        if isinstance(counts, range) and isinstance(k, int):
            return counts[k]
        first, stride, count = (convert(t, x, type) for x in (start, step, k))
        return Number(t.add(first, t.multiply(stride, count)), type)

    return Indexed(t.tick(), length, item)


def _length_of_range(t: Tracer, counts: Range) -> Number:
    start, stop, step = (convert(t, x, I64) for x in (counts.start, counts.stop, counts.step))
    arithmetic.check_divisor(t, step)
    passes = t.compute(ops.NEG, t.compute(ops.FLOOR_DIV, t.compute(ops.SUB, start, stop), step))
    type = _counter_type(t, (counts.start, counts.stop, counts.step))
    return Number(t.cast(t.compute(ops.MAX, passes, Constant(I64, 0)), t.stored_as(type)), type)


def has_known_length(iterable: Any) -> bool:
    if isinstance(iterable, View):
        return not iterable.shape or isinstance(iterable.shape[0], Constant)
    return (
        isinstance(iterable.length, int) if isinstance(iterable, Indexed) else not isinstance(iterable, Range)
    )


def evaluated(t: Tracer, value: Any) -> Any:
    """An iterator's items, where they can be unrolled, for whatever is not known to take them one by one."""
    return (
        tuple(each(t, value)) if isinstance(value, Generator | Indexed) and has_known_length(value) else value
    )


def each(t: Tracer, iterable: Any) -> Iterator[Any]:
    """The items of something whose length is known at compile time. A buffer's are loaded as they are asked for."""
    items: Iterator[Any]
    if isinstance(iterable, range):
        if iterable[MAX_UNROLL:]:
            raise too_many(t)
        items = iter(iterable)
    elif not is_unrolled(iterable):
        sequence = as_indexed(t, iterable)
        if not isinstance(sequence.length, int):
            hint = "A `for` statement, sum, min, max, any and all can loop at run time."
            raise not_known(t, sequence.length, "the length of a sequence that is unrolled", hint)
        if sequence.length > MAX_UNROLL:
            raise too_many(t)
        items = map(sequence.item, range(sequence.length))
    elif isinstance(iterable, set | frozenset):
        raise t.error(
            "a set has no fixed order, so the kernel would vary from run to run", "Write sorted(...)."
        )
    elif type(iterable) not in (tuple, list, dict, *DICT_VIEWS, int, float, Unrolled) and is_static(iterable):
        items = iter(by_python(t, iter, iterable))
    elif method := method_of(t, iterable, "__iter__"):
        found = method()
        items = found if isinstance(found, Iterator) else each(t, found)
    else:
        raise t.error(f"{describe(iterable)} has no items to go through", "To count up to n, write range(n).")
    for count, item in enumerate(items):
        if count == MAX_UNROLL:
            raise too_many(t)
        t.step()
        yield t.on_device(item)


@dataclass(eq=False, slots=True)
class Stream(RunTime):
    """A generator expression that a reduction consumes as it goes, so that it may loop and filter at run time."""

    scope: Scope
    feed: Callable[[Callable[[Any], None]], None]
    """Calls its argument on each item, within `scope`."""

    def describe(self) -> str:
        return "a generator"


def visit(t: Tracer, iterable: Any, consume: Callable[[Any], None]) -> None:
    """Consumes each item: unrolled if their number is known, but for a long buffer. Only the accumulator may change."""
    is_long = isinstance(iterable, View) and (iterable.static_shape or (0,))[0] > _SHORT_BUFFER
    if has_known_length(iterable) and not is_long:
        for item in each(t, iterable):
            consume(item)
    else:
        for_each(t, iterable, LoopNames(frozenset({ACCUMULATOR})), lambda item, *_: consume(item))


def as_stream(t: Tracer, iterable: Any) -> Stream:
    if isinstance(iterable, Stream):
        return iterable
    scope = Scope(t.scope.frame, frozenset(), t.scope, t.scope.function)
    return Stream(scope, lambda consume: visit(t, iterable, consume))


def accumulate(t: Tracer, iterable: Any, initial: Any, combine: Callable[[Any, Any], Any]) -> Any:
    stream = as_stream(t, iterable)
    scope = stream.scope
    scope.variables[ACCUMULATOR] = initial

    def total() -> Any:
        value = scope.variables[ACCUMULATOR]
        if isinstance(value, Unset):
            raise t.error(f"the result {value.why}", value.hint)
        return value

    def consume(item: Any) -> None:
        scope.variables[ACCUMULATOR] = combine(total(), item)

    with t.within(scope):
        stream.feed(consume)
    return total()


def search(t: Tracer, iterable: Any, test: Callable[[Any], Value], wanted: bool = True) -> Any:
    """`wanted` if the test gives that for some item, and else the opposite. No item after that one is evaluated."""
    stream = as_stream(t, iterable)

    def look(end: Target) -> bool:
        arms = [lambda: jump(t, end, wanted), nothing]
        stream.feed(lambda item: branch(t, test(item), *(arms if wanted else arms[::-1])))
        return not wanted

    with t.within(stream.scope):
        return block(t, look, keeps_variables=False)
