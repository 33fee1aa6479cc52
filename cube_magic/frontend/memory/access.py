"""Reading and writing items: of buffers, of vectors, and of compile-time sequences."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cube_magic.frontend.host.evaluation import by_python, in_python
from cube_magic.frontend.memory.addresses import address
from cube_magic.frontend.memory.views import dense_view, indexed, lanes_view, require
from cube_magic.frontend.numbers.arithmetic import in_bounds
from cube_magic.frontend.numbers.promotion import (
    as_type,
    convert,
    integer,
    known_integer,
    operand_of,
    stored_lanes,
)
from cube_magic.frontend.python.special_methods import method_of
from cube_magic.frontend.trace.control import choose, loop
from cube_magic.frontend.trace.joins import Join, NumberCell
from cube_magic.frontend.trace.limits import MAX_TABLE_BYTES
from cube_magic.frontend.trace.protocol import rule, rule_for
from cube_magic.frontend.trace.scope import LoopNames
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Lanes, Number, Place, RunTime, View, describe, is_static
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.memory import MAX_RANK, Table
from cube_magic.ir.nodes import FALSE, TRUE, Constant, Op, Value
from cube_magic.ir.types import I32, I64, INDEX, Space, VectorType
from cube_magic.language.trees import parts_of

_UNROLLED_COPY = 16


def locate(t: Tracer, base: Any, index: Any) -> Any:
    """`base[index]`, but a Place where that is an element in memory."""
    if isinstance(base, Place) and isinstance(base.view.element, VectorType) and not isinstance(index, slice):
        base = replace(lanes_view(t, base.view), checked=True)
    base = fetch(t, base)
    if not isinstance(base, RunTime):
        return _item_of_python(t, base, index)
    if found := rule_for(base, "__getitem__"):
        return found(t, base, index)
    raise t.error(f"{describe(base)} cannot be indexed")


@rule(View, "__getitem__")
def _part_of_view(t: Tracer, base: View, index: Any) -> View | Place:
    view = indexed(t, base, index)
    return view if view.shape or view.barriers else Place(view)


def fetch(t: Tracer, located: Any) -> Any:
    return load(t, located.view) if isinstance(located, Place) else located


def item_of(t: Tracer, base: Any, index: Any) -> Any:
    return fetch(t, locate(t, base, index))


def load(t: Tracer, view: View) -> Number | Lanes:
    scalar = view.element.scalar
    op = t.emit(ops.LOAD, address(t, view), (scalar,) * view.element.lanes, view.unit)
    guessed = view.reference in t.guessed_tables
    lanes = tuple(Number(result, scalar, guessed=guessed) for result in op.results)
    return Lanes(lanes) if isinstance(view.element, VectorType) else lanes[0]


def store(t: Tracer, view: View, value: Any) -> None:
    """Writes one element, or each element of a view."""
    if view.space is Space.CONSTANT:
        raise t.error("a table of compile-time numbers cannot be written", "Use LocalArray(T, shape).")
    if view.shape:
        (rule_for(value, "store_in") or fill)(t, value, view)
        return
    lanes = [lane.value for lane in stored_lanes(t, value, view.element)]
    t.emit(ops.STORE, (*address(t, view), *lanes), attr=view.unit)


def fill(t: Tracer, element: Any, target: View) -> None:
    _for_each_row(t, target.shape[0], lambda k: store(t, indexed(t, target, k), element))


@rule((tuple, list, range, np.ndarray), "store_in")
def store_items(t: Tracer, items: Any, target: View) -> None:
    target = with_length(t, target, in_python(t, len, items))
    for position, item in enumerate(items):
        if position and isinstance(item, View):
            target = _apart(t, target, item, always=True)
        store(t, indexed(t, target, position), item)


def with_length(t: Tracer, view: View, length: int) -> View:
    """The view, which must have exactly `length` items."""
    wanted = Constant(view.shape[0].scalar, length)
    message = f"`{view.name}` has {{}} items here, where {length} are needed"
    view = require(t, view, t.compute(ops.EQ, view.shape[0], wanted), message, view.shape[0])
    return replace(view, shape=(wanted, *view.shape[1:]))


@rule(View, "store_in")
def _copy(t: Tracer, source: View, target: View) -> None:
    if len(target.shape) != len(source.shape):
        raise t.error(
            f"a view of rank {len(source.shape)} cannot be copied to one of rank {len(target.shape)}",
            "Nothing is broadcast but a number: loop over the rows.",
        )
    shape, message = [], f"{{}} items of `{source.name}` cannot be copied to {{}} of `{target.name}`"
    for to, given in zip(target.shape, source.shape):
        equal = t.compute(ops.EQ, t.cast(to, t.index_type), t.cast(given, t.index_type))
        target = require(t, target, equal, message, given, to)
        shape.append(given if isinstance(given, Constant) else to)
    valid = t.both(target.valid, source.valid)
    target, source = (
        replace(view, shape=tuple(t.cast(extent, view.offset.scalar) for extent in shape), valid=valid)
        for view in (target, source)
    )
    if target.static_shape is not None and math.prod(target.static_shape) <= _UNROLLED_COPY:
        positions = list(itertools.product(*map(range, target.static_shape)))
        for position, value in zip(positions, [item_of(t, source, position) for position in positions]):
            store(t, indexed(t, target, position), value)
    else:
        target = _apart(t, target, source, always=target.sliced or source.sliced)
        _for_each_row(t, target.shape[0], lambda k: store(t, indexed(t, target, k), item_of(t, source, k)))


def _apart(t: Tracer, target: View, source: View, *, always: bool) -> View:
    """The target of a copy in order, which must not overwrite what is still to be read.

    Unless `always`, two views of one buffer are known to be the same or apart.
    """
    one_buffer = target.reference is source.reference
    shared = TRUE if one_buffer else t.compute(ops.EQ, target.memory, source.memory)
    if shared == FALSE or (one_buffer and not always):
        return target
    names = f"parts of `{target.name}`" if one_buffer else f"views, `{source.name}` and `{target.name}`,"
    message = f"these two {names} may overlap, so the order of the copy would matter"
    if shared == TRUE and (one_buffer or target.space is Space.GLOBAL):
        raise t.error(message, "Write the loop that you mean, or copy to a LocalArray first.")
    # One was chosen at run time. Only arguments that overlap have a memory below zero, and their offsets tell nothing.
    (low, high), (start, stop) = (_byte_range(t, view) for view in (target, source))
    clear = t.either(t.compute(ops.LE, high, start), t.compute(ops.LE, stop, low))
    clear = t.either(clear, t.both(t.compute(ops.EQ, low, start), t.compute(ops.EQ, high, stop)))
    clear = t.both(clear, t.compute(ops.GE, target.memory, Constant(I32, 0)))
    return require(t, target, t.either(t.compute(ops.NOT, shared), clear), message)


def _byte_range(t: Tracer, view: View) -> tuple[Value, Value]:
    type = view.offset.scalar
    low = high = view.offset
    for extent, stride in zip(view.shape, view.strides):
        reach = t.multiply(t.add(extent, Constant(type, -1)), stride)
        low = t.add(low, t.compute(ops.MIN, reach, Constant(type, 0)))
        high = t.add(high, t.compute(ops.MAX, reach, Constant(type, 0)))
    unit = Constant(type, view.unit)
    return t.multiply(low, unit), t.add(t.multiply(high, unit), Constant(type, view.element.size))


def _for_each_row(t: Tracer, length: Value, action: Any) -> None:
    def counted(op: Op, *_: object) -> None:
        action(Number(op.regions[0].args[0], INDEX))

    zero, one = Constant(t.index_type, 0), Constant(t.index_type, 1)
    loop(t, LoopNames(frozenset()), counted, (zero, t.cast(length, t.index_type), one))


def _item_of_python(t: Tracer, base: Any, index: Any) -> Any:
    if isinstance(index, Number) and (known := known_integer(index)) is not None:
        index = known
    if type(base) is dict and t.objects.is_outside(base) and is_static(index):
        in_python(t, t.objects.reads.item, base, index)
        item = in_python(t, operator.getitem, base, index)
        t.objects.note_outside(item)
        return item
    t.objects.read_whole(base)
    if type(base) not in (tuple, list, dict) and is_static((base, index)):
        return by_python(t, operator.getitem, base, index)
    method = method_of(t, base, "__getitem__")
    return method(index) if method else item_of_sequence(t, base, index)


def item_of_sequence(t: Tracer, base: Any, index: Any) -> Any:
    if isinstance(index, Number) and (known := known_integer(index)) is not None:
        index = known
    if is_static(index):
        holder = base if isinstance(base, dict) else parts_of(base) if isinstance(base, tuple) else base
        item = in_python(t, operator.getitem, holder, index)
        return t.own(item) if isinstance(index, slice) else item
    if not isinstance(base, tuple | list | np.ndarray | bytes | range):
        hint = "Only a buffer, a tuple, a list or bytes can be indexed at run time. For a few cases, write `match`."
        raise not_known(t, index, f"a key of {describe(base)}", hint)
    if (table := _table(t, base)) is not None:
        found = locate(t, table, index)
        if isinstance(found, View):
            _note_copied(t, base)
        return found
    if not isinstance(index, Number):
        raise not_known(t, index, f"a slice of {describe(base)}")
    if len(base) == 0:
        raise t.error("this sequence is empty, so no index is in bounds")
    position = checked_position(t, index, len(base))
    result, *others = parts_of(base) or base
    for k, item in enumerate(others, 1):
        result = choose(t, equals(t, position, k), item, result)
    return result


def _note_copied(t: Tracer, rows: Any) -> None:
    """A row of a table would not follow a change to the list that it was made from."""
    if isinstance(rows, list | np.ndarray):
        t.objects.note_joined(rows)
    for row in parts_of(rows):
        _note_copied(t, row)


def checked_position(t: Tracer, index: Number, length: int) -> Value:
    x = integer(t, index, "an index")
    position = convert(t, x, I64 if index.value.scalar.size == 8 else t.index_type)
    extent = Constant(position.scalar, length)
    if t.checks != "none":
        name = t.span.text.partition("[")[0]
        t.check(in_bounds(t, position, extent), Check(Fault.INDEX, name), index.value, extent)
    return position


def equals(t: Tracer, position: Value, k: int) -> Value:
    return t.compute(ops.EQ, position, Constant(position.scalar, k))


def _table(t: Tracer, rows: Any) -> View | None:
    """Compile-time numbers, in a sequence or a rectangle of sequences, as a read-only buffer."""
    if id(rows) in t.tables:
        return t.tables[id(rows)][1]
    shape: list[int] = []
    level: Sequence[Any] = [rows]
    is_fixed = True
    while all(isinstance(row, tuple | list | np.ndarray | bytes | range) for row in level):
        lengths = {in_python(t, len, row) for row in level}
        is_plain = all(type(row) in (tuple, list, np.ndarray, bytes, range) for row in level)
        if len(lengths) != 1 or 0 in lengths or len(shape) == MAX_RANK or not is_plain:
            return None
        shape += lengths
        _limit_table(t, math.prod(shape))
        is_fixed = is_fixed and all(isinstance(row, tuple | bytes | range) for row in level)
        level = [item for row in level for item in row]
    t.step(len(level))
    numbers = [
        x
        for x in level
        if operand_of(x) is not None and not (isinstance(x, Number) and not isinstance(x.value, Constant))
    ]
    cell = Join(t, t.clock).pattern(numbers, varying=True) if len(numbers) == len(level) else None
    if not isinstance(cell, NumberCell):
        return None
    element = t.stored_as(cell.typing.type)
    _limit_table(t, len(numbers) * element.size)
    constants = [as_type(t, x, cell.typing.type) for x in map(operand_of, numbers) if x is not None]
    data = b"".join(constant.array.tobytes() for constant in constants if isinstance(constant, Constant))
    with t.inside(t.prologue):
        reference = t.value(ops.TABLE, type=Space.CONSTANT, attr=Table(element, data))
    reference.name = t.span.text.partition("[")[0]
    if cell.typing.guessed:
        t.guessed_tables.add(reference)
    view = dense_view(t, reference, element, shape)
    if is_fixed:
        t.tables[id(rows)] = rows, view
    return view


def _limit_table(t: Tracer, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise t.error(
            f"a table is over the limit of {MAX_TABLE_BYTES:,} bytes", "Pass it as an array argument."
        )
