"""From an element of a view to the operands of an access."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce

from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import View
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import WIDEST_ACCESS

BANK_BYTES = 128
"""Shared memory's 32 banks of 4 bytes."""

_SEARCH_DEPTH = 8


def address(e: Emitter, view: View) -> tuple[Value, Value, Value]:
    """The reference, the offset and the guard."""
    if view.barriers:
        raise e.error(f"`{view.name}` holds barrier objects, which have only `.arrive()` and `.wait(phase)`")
    return view.reference, _swizzled(e, view) if view.swizzled_row else view.offset, view.valid


def _swizzled(e: Emitter, view: View) -> Value:
    """Each 16-byte piece changes places within its row, so that a column of eight pieces covers all the banks.

    Up to rows of 128 bytes this is the pattern of Hopper's copy engine. It repeats every eight rows, so whole
    repeats are added afterwards, and what is left to swizzle seldom changes in a loop.
    """
    type, row = view.offset.scalar, view.swizzled_row
    repeat = 8 * row // view.unit
    parts = list(_terms(e, view.offset))
    whole, rest = divmod(sum(int(part.number) for part in parts if isinstance(part, Constant)), repeat)
    varying = [part for part in parts if not isinstance(part, Constant)]
    outer = [part for part in varying if known_factor(part) % repeat == 0]
    inner = reduce(e.add, [*(part for part in varying if part not in outer), Constant(type, rest)])
    shift = (max(row, BANK_BYTES) // WIDEST_ACCESS).bit_length() - 1
    pieces = Constant(type, (min(row, BANK_BYTES) - WIDEST_ACCESS) // view.unit)
    moved = e.compute(
        ops.XOR, inner, e.compute(ops.AND, e.compute(ops.SHR, inner, Constant(type, shift)), pieces)
    )
    return reduce(e.add, [moved, *outer, Constant(type, whole * repeat)])


def _terms(e: Emitter, value: Value, depth: int = _SEARCH_DEPTH) -> Iterator[Value]:
    """Values that add up to `value`, with constant factors multiplied out."""
    op = value.op
    if depth and op and op.kind is ops.ADD:
        for operand in op.operands:
            yield from _terms(e, operand, depth - 1)
    elif depth and op and op.kind is ops.MUL and isinstance(op.operands[1], Constant):
        terms = list(_terms(e, op.operands[0], depth - 1))
        yield from [value] if len(terms) == 1 else (e.multiply(term, op.operands[1]) for term in terms)
    else:
        yield value


def known_factor(value: Value, depth: int = _SEARCH_DEPTH) -> int:
    """A power of two that an integer is surely a multiple of."""
    if isinstance(value, Constant):
        return int(value.number) & -int(value.number) or 1 << 30
    op = value.op
    if op is None or not depth or not value.scalar.is_integer:
        return 1
    if op.kind is ops.FOR and value is op.regions[0].args[0]:
        return min(known_factor(bound, depth - 1) for bound in op.operands[:3:2])
    if op.kind in (ops.ADD, ops.SUB, ops.CAST, ops.MUL) and op.operands[0].scalar.is_integer:
        factors = [known_factor(operand, depth - 1) for operand in op.operands]
        return min(math.prod(factors), 1 << 30) if op.kind is ops.MUL else min(factors)
    return 1
