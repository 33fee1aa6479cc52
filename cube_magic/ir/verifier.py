"""Checks that a kernel is what ops.py says: types, attributes, dominance, terminators and jumps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, get_origin

from cube_magic.diagnostics import InternalError
from cube_magic.ir import ops
from cube_magic.ir.attributes import Fault
from cube_magic.ir.hopper import TileMap, corner_of, registers_of
from cube_magic.ir.memory import MAX_RANK, ScalarParam
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import (
    BOOL,
    F32,
    F64,
    HALVES,
    I32,
    I64,
    INTEGERS,
    NUMBERS,
    SCALARS,
    U32,
    Scalar,
    SlotType,
    Space,
    Type,
)


def verify(kernel: KernelIR) -> None:
    """Raises InternalError at the first op that breaks a rule."""
    for op in kernel.preamble:
        _Verifier(kernel).region(Region((), [op, Op(ops.RETURN, (), (), op.span)]), None)
    _Verifier(kernel).region(kernel.body, None)


class _Broken(Exception):
    pass


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise _Broken(complaint)


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _same_types(values: Sequence[Value], wanted: Sequence[Type], what: str) -> None:
    if _types(values) != list(wanted):
        raise _Broken(f"its {what} are {_types(values)}, not {list(wanted)}")


def _signature(op: Op, operands: Sequence[Type], results: Sequence[Type]) -> None:
    _same_types(op.operands, operands, "operands")
    _same_types(op.results, results, "results")


def _first_type(values: Sequence[Value]) -> Type:
    _require(values, "it lacks an operand or a result")
    return values[0].type


def _is_a(attribute: object, type: Any) -> bool:
    if get_origin(type) is not tuple:
        return attribute is None if type is None else isinstance(attribute, type)
    if not isinstance(attribute, tuple):
        return False
    types = type.__args__[:1] * len(attribute) if ... in type.__args__ else type.__args__
    return len(types) == len(attribute) and all(map(_is_a, attribute, types))


class _Verifier:
    def __init__(self, kernel: KernelIR) -> None:
        self.kernel = kernel
        self.visible: set[Value] = set()
        self.seen: set[Value | Op] = set()
        self.enclosing: list[Op] = []

    def region(self, region: Region, owner: Op | None) -> None:
        if not region.ops:
            raise self.error(owner, "a region is empty")
        self.define(region.args, owner)
        for op in region.ops:
            try:
                self.op(op, is_last=op is region.terminator)
            except _Broken as broken:
                raise self.error(op, str(broken)) from None
            self.enclosing.append(op)
            for inner in op.regions:
                self.region(inner, op)
            self.enclosing.pop()
            self.define(op.results, op)
        self.visible.difference_update(region.args, *(op.results for op in region.ops))

    def define(self, values: Sequence[Value], op: Op | None) -> None:
        for value in values:
            if value in self.seen or value.op is not op or isinstance(value, Constant):
                raise self.error(op, f"{value} is also defined elsewhere")
            self.seen.add(value)
            self.visible.add(value)

    def op(self, op: Op, is_last: bool) -> None:
        _require(op not in self.seen, "it stands in two places")
        self.seen.add(op)
        for operand in op.operands:
            if operand not in self.visible and not isinstance(operand, Constant):
                raise _Broken(f"{operand} is not defined on every path to it")
        _require((op.kind.is_terminator) == is_last, "a region ends in a terminator, and has no other")
        _require(len(op.regions) == op.kind.regions, "it has the wrong number of regions")
        _require(_is_a(op.attr, op.kind.attribute), f"its attribute is not {op.kind.attribute}")
        if op.kind.typing:
            _elementwise(op)
        else:
            self.as_its_row_says(op)
        if rule := RULES.get(op.kind):
            rule(self, op)

    def as_its_row_says(self, op: Op) -> None:
        rows = list(op.kind.operands)
        if rows and rows[-1].many:
            rows[-1:] = rows[-1:] * (len(op.operands) - len(rows) + 1)
        _require(
            len(rows) == len(op.operands), f"its operands are not {[row.name for row in op.kind.operands]}"
        )
        for row, operand in zip(rows, op.operands):
            _require(
                row.types is None or operand.type in row.types, f"its {row.name} cannot be {operand.type}"
            )
        if op.kind.results is not None:
            _same_types(op.results, op.kind.results, "results")
        for access in op.accesses:
            if access.row.measure:
                wanted = self.kernel.index_type if access.reference.type is Space.GLOBAL else I32
                _require(
                    op.operands[access.position + 1].type in (wanted, I32), f"its offset is not {wanted}"
                )

    def error(self, op: Op | None, complaint: str) -> InternalError:
        where = f"`{op.kind}` from line {op.span.line}" if op else "the body"
        return InternalError(f"bad IR in `{self.kernel.name}`, at {where}: {complaint}")


Rule = Callable[[_Verifier, Op], None]
RULES: dict[OpDef, Rule] = {}
"""What a row cannot say, such as how one type depends on another."""


def _rule(*kinds: OpDef) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _elementwise(op: Op) -> None:
    result = op.kind.typing(_types(op.operands)) if op.kind.typing else None
    if result is None or isinstance(result, SlotType):
        raise _Broken(f"it does not take {_types(op.operands)}")
    _same_types(op.results, [result], "results")
    _require(not op.attr or result in INTEGERS, "it takes no attribute")


@_rule(ops.CAST, ops.BITCAST)
def _conversion(_: _Verifier, op: Op) -> None:
    source, result = _first_type(op.operands), _first_type(op.results)
    _signature(op, [source], [result])
    if not (isinstance(source, Scalar) and isinstance(result, Scalar)):
        allowed = False
    elif op.kind is ops.BITCAST:
        allowed = source.size == result.size and BOOL not in (source, result)
    else:
        allowed = (source not in HALVES or result is F32) and (result not in HALVES or source in (F32, F64))
    _require(allowed, f"it cannot make {result} of {source}")


@_rule(ops.UNIT_POS, ops.CUBE_POS, ops.CUBE_COUNT)
def _position(verifier: _Verifier, op: Op) -> None:
    _require(op.attr in (0, 1, 2), "its attribute is not an axis")
    _signature(op, [], [verifier.kernel.index_type])


@_rule(ops.SCALAR)
def _scalar(verifier: _Verifier, op: Op) -> None:
    _require(op.attr in verifier.kernel.params, "it names no scalar")
    _signature(op, [], [op.attr.type])


@_rule(ops.ARRAY, ops.MISALIGNMENT, ops.EXTENT, ops.STRIDE)
def _array(verifier: _Verifier, op: Op) -> None:
    param, *axis = op.attr if isinstance(op.attr, tuple) else (op.attr,)
    _require(param in verifier.kernel.params, "it names no array")
    _require(all(0 <= number < param.rank for number in axis), "its array has no such axis")
    _same_types(op.results, op.kind.results or [verifier.kernel.index_type], "results")


@_rule(*ops.kinds(lambda kind: kind.is_access and kind.results is None))
def _access(verifier: _Verifier, op: Op) -> None:
    _require(op.attr > 0, "its attribute is not a count of bytes")
    values = op.operands[3:]
    lane = _first_type(values or op.results)
    _require(lane in _lane_types(op.kind), f"it cannot move {lane}")
    lanes = 1 if op.kind.atomic else len(values or op.results)
    _require(lanes.bit_count() == 1, "its lanes are not a power of two")
    _same_types(values, [lane] * len(values), "values")
    _same_types(op.results, [lane] * lanes * op.kind.reads, "results")


def _lane_types(kind: OpDef) -> Sequence[Scalar]:
    if kind in (ops.ATOMIC_AND, ops.ATOMIC_OR, ops.ATOMIC_XOR):
        return INTEGERS
    if kind is ops.ATOMIC_ADD:
        return NUMBERS + HALVES
    return NUMBERS if kind.atomic else SCALARS


@_rule(ops.SLOT, ops.SLOT_LOAD, ops.SLOT_STORE)
def _slot(_: _Verifier, op: Op) -> None:
    slot = _first_type(op.results if op.kind is ops.SLOT else op.operands)
    if not isinstance(slot, SlotType):
        raise _Broken(f"{slot} is not a slot")
    if op.kind is ops.SLOT:
        _signature(op, [], [slot])
    elif op.kind is ops.SLOT_LOAD:
        _signature(op, [slot], [slot.holds])
    else:
        _signature(op, [slot, slot.holds], [])


@_rule(ops.COPY_ASYNC)
def _copy(_: _Verifier, op: Op) -> None:
    _require(op.attr[2] in (4, 8, 16), "its size is not 4, 8 or 16")


@_rule(ops.COPY_WAIT)
def _wait(_: _Verifier, op: Op) -> None:
    _require(op.attr >= 0, "its attribute is not a count of groups")


@_rule(ops.MMA)
def _product(_: _Verifier, op: Op) -> None:
    _require(op.attr in (F32, *HALVES), f"it does not multiply {op.attr}")
    _signature(op, [F32 if op.attr is F32 else U32] * 6 + [F32] * 4, [F32] * 4)


_SHARED_PLACE: list[Type] = [Space.SHARED, I32, BOOL]


@_rule(*ops.TILE_COPIES)
def _tile_copy(_: _Verifier, op: Op) -> None:
    array = op.operand("array").op
    _require(array and array.kind is ops.ARRAY, "it names no array")
    _require(len(corner_of(op)) == TileMap.of(op).array.rank, "its corner lacks an axis, or has too many")


@_rule(ops.WGMMA)
def _group_product(_: _Verifier, op: Op) -> None:
    _require(len(op.attr) in (1, 2), "its attribute is not one or two boxes")
    (depth, columns), (_words, sums) = op.attr[0].shape, registers_of(op)
    left = _SHARED_PLACE if len(op.attr) == 2 else [U32] * (depth // 4)
    results = [F32] * (columns // 2)
    _signature(op, [*_SHARED_PLACE, *left, *(results if sums else [])], results)


@_rule(ops.WGMMA_WAIT)
def _product_wait(_: _Verifier, op: Op) -> None:
    _require(op.attr >= 0, "its attribute is not a count")
    _signature(op, [F32] * len(op.results), [F32] * len(op.results))


@_rule(ops.UNIFORM, *ops.kinds(lambda kind: kind.among is ops.Among.PLANE))
def _like_its_operand(_: _Verifier, op: Op) -> None:
    _require(len(op.operands) <= len(op.kind.operands), "it has more than one mask")
    if op.kind.results is None:
        _same_types(op.results, [op.operand("x").type], "results")


@_rule(ops.NULL)
def _null(_: _Verifier, op: Op) -> None:
    _require(len(op.results) == 1 and isinstance(op.result.type, Space), "its result is not a reference")


@_rule(ops.HOST, ops.DEFINE)
def _preamble(verifier: _Verifier, op: Op) -> None:
    (body,), params = op.regions, verifier.kernel.params
    _require(op in verifier.kernel.preamble, "it is not in the preamble")
    allowed = (
        inner.kind.evaluate or (op.kind, inner.kind) == (ops.HOST, ops.SCALAR) for inner in body.ops[:-1]
    )
    _require(all(allowed), "it holds more than arithmetic")
    if op.kind is ops.HOST:
        scalars = [param.type for param in params if isinstance(param, ScalarParam)]
        _same_types(op.results, scalars[-len(op.results) :], "results")
    else:
        _same_types(op.results, [op.attr.typing and op.attr.typing(_types(body.args))], "results")


@_rule(ops.CHECK)
def _check(_: _Verifier, op: Op) -> None:
    details = op.operands[1:]
    _require(len(details) <= 2 * MAX_RANK, "its details do not fit the fault record")
    _require(op.attr.fault is not Fault.INDEX or len(details) % 2 == 0, "an index lacks its length")


@_rule(ops.IF, ops.BLOCK)
def _branch(_: _Verifier, op: Op) -> None:
    _require(not any(region.args for region in op.regions), "its regions take no arguments")


@_rule(*ops.LOOPS)
def _loop(_: _Verifier, op: Op) -> None:
    carried = _types(op.results)
    counter = [_first_type(op.operands)] if op.kind is ops.FOR else []
    _require(counter in ([], [I32], [I64]), "it counts in i32 or i64")
    _same_types(op.operands, counter * 3 + carried, "operands")
    _same_types(op.regions[0].args, counter + carried, "arguments")


@_rule(ops.YIELD, ops.BREAK, ops.CONTINUE)
def _jump(verifier: _Verifier, op: Op) -> None:
    if op.kind is ops.YIELD:
        _require(verifier.enclosing, "the body ends in `return`")
        target = verifier.enclosing[-1]
        _require(target.kind not in ops.LOOPS, "a loop's region never yields")
    else:
        target = op.attr
        _require(target in verifier.enclosing, "its target does not enclose it")
        is_block_exit = op.kind is ops.BREAK and target.kind is ops.BLOCK
        _require(target.kind in ops.LOOPS or is_block_exit, f"it cannot name `{target.kind}`")
    _signature(op, _types(target.results), [])
