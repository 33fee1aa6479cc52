"""What a kernel can do with a vector."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from cube_magic.frontend.host.evaluation import in_python
from cube_magic.frontend.memory.access import checked_position, equals, fill, item_of_sequence, store_items
from cube_magic.frontend.numbers.arithmetic import (
    ScalarFunction,
    bit_and,
    bit_or,
    bit_xor,
    power,
    shift_left,
    shift_right,
)
from cube_magic.frontend.numbers.promotion import (
    Operand,
    alone,
    as_type,
    common,
    convert,
    integer,
    is_literal,
    known_integer,
    operand,
    stored,
)
from cube_magic.frontend.python.text import printed
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.joins import chosen
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Lanes, Number, View, describe
from cube_magic.ir.types import BOOL, Scalar
from cube_magic.language.types import Vector, widened


@rule(Lanes, "by_element")
def _by_lane(e: Emitter, function: ScalarFunction, arguments: Sequence[Any], narrow: bool) -> Lanes:
    """Scalars broadcast, and narrow lanes stay narrow."""
    vectors = [argument for argument in arguments if isinstance(argument, Lanes)]
    if len({len(vector.lanes) for vector in vectors}) > 1:
        types = " and ".join(str(vector.dtype) for vector in vectors)
        raise e.error(f"{types} have different numbers of lanes")
    columns = [
        a.lanes if isinstance(a, Lanes) else (operand(e, a),) * len(vectors[0].lanes) for a in arguments
    ]
    apply = _keeping_type(function) if narrow else function
    return Lanes(tuple(alone(e, apply(e, *row)) for row in zip(*columns)))


def _keeping_type(function: ScalarFunction) -> ScalarFunction:
    def apply(e: Emitter, *row: Operand) -> Operand:
        shifts = function in (shift_left, shift_right)
        type = common(row[:1] if shifts else row, widen=False).type
        if type is BOOL or type is widened(type):
            return function(e, *row)
        if not shifts and function not in (bit_and, bit_or, bit_xor, power):
            row = tuple(Number(as_type(e, x, type), type) if is_literal(x) else x for x in row)
        result = alone(e, function(e, *row))
        return Number(convert(e, result, type), type) if result.type is widened(type) else result

    return apply


@rule(Lanes, "__getitem__")
def _lane(t: Tracer, vector: Lanes, index: Any) -> Any:
    lanes = item_of_sequence(t, vector.lanes, index)
    return Lanes(lanes) if isinstance(lanes, tuple) and lanes else lanes


@rule(Lanes, "with_item")
def _with_lane(t: Tracer, vector: Lanes, index: Any, value: Any) -> Lanes:
    """A copy of a vector with one lane replaced."""
    if isinstance(index, slice):
        raise t.error("a slice of a vector's lanes cannot be assigned", "Assign one lane at a time.")
    new = stored(t, value, vector.lanes[0].type)
    lanes = list(vector.lanes)
    if (known := known_integer(integer(t, index, "a lane"))) is not None:
        in_python(t, operator.setitem, lanes, known, new)
        return Lanes(tuple(lanes))
    position = checked_position(t, index, len(lanes))
    return Lanes(tuple(chosen(t, equals(t, position, k), new, old) for k, old in enumerate(lanes)))


@rule(Lanes, "store_in")
def _store(t: Tracer, vector: Lanes, target: View) -> None:
    if isinstance(target.element, Scalar):
        store_items(t, vector.lanes, target)
    else:
        fill(t, vector, target)


@rule(Lanes, "__getattr__")
def _attribute(t: Tracer, vector: Lanes, name: str) -> Any:
    if name != "dtype":
        raise t.error(f"{describe(vector)} has no `.{name}`", "Its lanes are v[0], v[1], ...")
    return vector.dtype


@rule(Lanes, "__bool__")
def _truth(t: Tracer, vector: Lanes) -> NoReturn:
    raise t.error("a vector is neither true nor false", "Write any(v) or all(v), or select(v, a, b) by lane.")


rule(Lanes, "__len__")(lambda t, vector: len(vector.lanes))
rule(Lanes, "__iter__")(lambda t, vector: iter(vector.lanes))
rule(Lanes, "stand_ins")(lambda t, vector: [Vector])
rule(Lanes, "printed")(lambda t, vector, spec, spelling: printed(t, vector.lanes, spec, spelling))
