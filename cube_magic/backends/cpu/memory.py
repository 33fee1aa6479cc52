"""Loads and stores.

The address's shape picks the code: one scalar for each row, one vector for each row, or a gather. Global
memory must not be touched in lanes that are off, so a vector access to it is for a full plane only, and else
a helper goes lane by lane. The arena and the frames belong to one worker, so there a whole vector is read, or
blended.
"""

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.backends.cpu.addresses import Address, address_of
from cube_magic.backends.cpu.elementwise import apply
from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.gathers import gather, last_lane, scatter
from cube_magic.backends.cpu.llvm import Reg, zero
from cube_magic.backends.cpu.locals import scalars_moved
from cube_magic.backends.cpu.plane import EVERY_LANE, LANE_NUMBER, Lanes, Plane, machine_type, row_masks
from cube_magic.backends.cpu.vector_shapes import LANES, Shape
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.types import BOOL, I32, U8, WIDEST_ACCESS, Scalar, integer_type

_MOST_INTERLEAVED = 4


def _in_memory(type: Scalar) -> Scalar:
    return U8 if type is BOOL else type


def _load(e: Emitter, op: Op) -> list[Lanes]:
    type, count = scalars_moved(op)
    held = _in_memory(type)
    address, guard = address_of(e, op, type.size), e[op.operands[2]]
    if _is_interleaved(address, held, count):
        values = _load_vectors(e, address, held, guard, count)
    else:
        values = [_load_scalar(e, address.of_scalar(e.f, n), held, guard) for n in range(count)]
    return [value if held is type else apply(e, ops.CAST, value, to=type) for value in values]


def _store(e: Emitter, op: Op) -> None:
    type, count = scalars_moved(op)
    held = _in_memory(type)
    address, guard = address_of(e, op, type.size), e[op.operands[2]]
    values = [v if held is type else apply(e, ops.CAST, v, to=held) for v in e.all(op.operands[3:])]
    if _is_interleaved(address, held, count):
        _store_vectors(e, address, guard, values)
    else:
        for number, value in enumerate(values):
            _store_scalar(e, address.of_scalar(e.f, number), guard, value)


def _is_interleaved(address: Address, type: Scalar, count: int) -> bool:
    """Whether the lanes' vector elements follow one another."""
    return (
        1 < count <= _MOST_INTERLEAVED and address.pitch == type.size and address.stride == count * type.size
    )


def _load_scalar(e: Plane, address: Address, type: Scalar, guard: Lanes) -> Lanes:
    if address.stride == 0:
        return _load_rows(e, address, type, guard)
    if address.stride == type.size:
        return _load_vectors(e, address, type, guard, 1)[0]
    return e.from_vector(type, gather(e, address, machine_type(type), e.where(guard)))


def _store_scalar(e: Plane, address: Address, guard: Lanes, value: Lanes) -> None:
    if address.index.shape.is_uniform:
        lanes = e.where(guard)
        with e.f.when(e.any(lanes), likely=True):
            e.f.store(e.lane(value, last_lane(e, lanes)), address.rows(e.f)[0])
    elif address.stride == value.type.size:
        _store_vectors(e, address, guard, [value])
    else:
        scatter(e, address, value, e.where(guard))


def _rows_in_use(e: Plane, address: Address, guard: Lanes, otherwise: Reg) -> list[Reg]:
    """The address of each row, or `otherwise` if no lane uses it: it may then point anywhere."""
    f, rows = e.f, address.rows(e.f)
    users: dict[Reg, int] = {}
    for row, lanes in zip(rows, row_masks(address.index.shape.width)):
        users[row] = users.get(row, 0) | lanes
    if guard.shape.is_uniform and (len(users) == 1 or e.mask == EVERY_LANE):
        return rows if guard.is_true else [f.select(guard.parts[0], row, otherwise) for row in rows]
    return [f.select(e.any(f.op("and", e.where(guard), users[row])), row, otherwise) for row in rows]


def _load_rows(e: Plane, address: Address, type: Scalar, guard: Lanes) -> Lanes:
    rows = _rows_in_use(e, address, guard, e.f.module.data(bytes(WIDEST_ACCESS)))
    loaded = {row: e.f.load(machine_type(type), row) for row in dict.fromkeys(rows)}
    value = Lanes(type, Shape(address.index.shape.width), tuple(loaded[row] for row in rows))
    return value if guard.shape.is_uniform else _zero_unless(e, guard, value)


def _zero_unless(e: Plane, guard: Lanes, value: Lanes) -> Lanes:
    if guard.is_true:
        return value
    return apply(e, ops.SELECT, guard, value, Lanes.uniform(value.type, zero(machine_type(value.type))))


def _load_vectors(e: Plane, address: Address, type: Scalar, guard: Lanes, count: int) -> list[Lanes]:
    f, element, lanes = e.f, machine_type(type), e.where(guard)

    def whole(rows: Sequence[Reg]) -> list[Reg]:
        loaded = {row: f.load(element.times(count * LANES // len(rows)), row) for row in dict.fromkeys(rows)}
        mixed = f.concatenate([loaded[row] for row in rows])
        return (
            [mixed]
            if count == 1
            else [f.shuffle(mixed, range(n, count * LANES, count)) for n in range(count)]
        )

    def some() -> list[Reg]:
        return [gather(e, address.of_scalar(f, n), element, lanes, rare=True) for n in range(count)]

    if address.private and guard.is_true:
        vectors = whole(_rows_in_use(e, address, guard, _anywhere(e)))
    else:
        vectors = e.if_full(lanes, lambda: whole(address.rows(f)), some)
    return [e.from_vector(type, vector) for vector in vectors]


def _store_vectors(e: Plane, address: Address, guard: Lanes, values: Sequence[Lanes]) -> None:
    f, lanes, count = e.f, e.where(guard), len(values)
    width = address.index.shape.rows

    def mixed() -> list[Reg]:
        joined = f.concatenate([e.vector(value) for value in values])
        order = [n * LANES + lane for lane in range(LANES) for n in range(count)]
        return f.split(joined if count == 1 else f.shuffle(joined, order), width)

    def whole() -> None:
        for row, part in zip(address.rows(f), mixed()):
            f.store(part, row)

    def blended() -> None:
        rows = _rows_in_use(e, address, guard, _anywhere(e))
        for row, part, chosen in zip(rows, mixed(), f.split(e.spread(lanes), width)):
            f.store(f.select(chosen, part, f.load(part.type, row)), row)

    def some() -> None:
        for number, value in enumerate(values):
            scatter(e, address.of_scalar(f, number), value, lanes, rare=True)

    e.if_full(lanes, whole, blended if address.private and count == 1 else some)


def _anywhere(e: Plane) -> Reg:
    """Private memory that a vector can be read from, or written back to."""
    return e.f.parameters[1]


def _declare_local(e: Emitter, op: Op) -> Lanes:
    start = e.locals.offsets[op.attr] * (LANES if e.locals.interleaved else 1)
    size = e.locals.scalar_sizes[op.attr]
    declared_once = not e.loop_depth and not e.schedule.waits.spinning
    if e.locals.interleaved and (e.mask == EVERY_LANE or declared_once):
        e.f.fill_zeros(e.f.offset(e.schedule.locals, start), op.attr.size * LANES)
    elif op.attr.size:
        _zero_running_lanes(e, start, size, op.attr.size // size)
    return Lanes.of_number(I32, start)


def _zero_running_lanes(e: Emitter, start: int, size: int, length: int) -> None:
    """The others may still hold a reference to what they declared earlier."""
    f, interleaved = e.f, e.locals.interleaved
    lane = apply(e, ops.MUL, LANE_NUMBER, size if interleaved else e.locals.unit_bytes)
    nothing = Lanes.of_number(integer_type(8 * size, signed=False), 0)
    with f.counted(length) as done:
        base = f.offset(f.offset(e.schedule.locals, start), done, size * (LANES if interleaved else 1))
        _store_scalar(e, Address(base, lane, 1, size, private=True), Lanes.of_number(BOOL, 1), nothing)


RULES: dict[ops.OpDef, Rule] = {
    ops.LOAD: _load,
    ops.LOAD_READ_ONLY: _load,
    ops.STORE: _store,
    ops.LOCAL: _declare_local,
    ops.SHARED: lambda e, op: Lanes.of_number(I32, e.kernel.offsets[op.attr]),
    ops.FREE: lambda e, op: None,
}
