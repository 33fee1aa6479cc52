"""Accesses whose lanes are not side by side, or not all on. Each kind is a helper function."""

from __future__ import annotations

from dataclasses import replace

from cube_magic.backends.cpu.addresses import Address
from cube_magic.backends.cpu.llvm import BIT, INT32, Reg, Ty, constant, constants, zero
from cube_magic.backends.cpu.plane import EVERY_LANE, Lanes, Plane
from cube_magic.backends.cpu.vector_shapes import LANES


def last_lane(plane: Plane, lanes: Reg) -> Reg:
    return plane.f.op("xor", plane.f.intrinsic("ctlz", lanes, zero(BIT)), LANES - 1)


def gather(plane: Plane, address: Address, element: Ty, lanes: Reg, *, rare: bool = False) -> Reg:
    """Gives 0 in the other lanes. If it is `rare`, it is not worth code for a full plane."""

    def body(plane: Plane, base: Reg, index: Lanes) -> Reg:
        f = plane.f
        f.return_if(plane.none(plane.mask), lambda: zero(element.times(LANES)))
        if not rare:
            here = replace(address, base=base, index=index)
            f.return_if(f.compare("eq", plane.mask, EVERY_LANE), lambda: _load_all(plane, here, element))
        return plane.map_lanes(element, lambda at: f.load(element, f.offset(base, at, address.unit)), [index])

    name = f"gather.{element}.{address.unit}.{address.private:d}.{rare:d}"
    return plane.outlined(name, body, address.base, address.index, mask=lanes, cold=rare)


def scatter(plane: Plane, address: Address, value: Lanes, lanes: Reg, *, rare: bool = False) -> None:
    def body(plane: Plane, base: Reg, index: Lanes, value: Lanes) -> None:
        f, vector = plane.f, value.parts[0]
        here = replace(address, base=base, index=index)
        f.return_if(plane.none(plane.mask), lambda: None)
        if not rare and _may_hold_runs(here, vector.type.times(0)):
            start, following = _run_through(plane, here, vector.type.times(0), 0)
            f.return_if(
                f.compare("eq", f.op("and", following, plane.mask), EVERY_LANE),
                lambda: f.store(vector, start),
            )
        read_index, read_value = plane.reader(index), plane.reader(value)
        with plane.each_lane() as lane:
            f.store(read_value(lane), f.offset(base, read_index(lane), address.unit))

    vector = plane.from_vector(value.type, plane.vector(value))
    name = f"scatter.{address.unit}.{rare:d}"
    plane.outlined(name, body, address.base, address.index, vector, mask=lanes, cold=rare)


def _may_hold_runs(address: Address, element: Ty) -> bool:
    """Lanes that the shapes could not prove side by side, as for `tile[i // 68, i % 68]`, often are."""
    return address.stride is None and element.size % address.unit == 0


def _run_through(plane: Plane, address: Address, element: Ty, lane: int) -> tuple[Reg, Reg]:
    """Where a vector starts that has this lane's element in its place, and all lanes that it serves."""
    f, index = plane.f, address.index.parts[0]
    steps = constants(index.type.times(0), [at * element.size // address.unit for at in range(LANES)])
    starts = f.op("sub", index, steps)
    start = f.extract(starts, lane)
    served = f.bitcast(f.compare("eq", starts, f.splat(start, LANES)), INT32)
    return f.offset(address.base, start, address.unit), served


def _return_runs(plane: Plane, address: Address, element: Ty) -> None:
    """Returns if one vector serves all lanes, or two do where reading past their ends is harmless."""
    f, type = plane.f, element.times(LANES)
    low, in_low = _run_through(plane, address, element, 0)
    f.return_if(f.compare("eq", in_low, EVERY_LANE), lambda: f.load(type, low))
    if address.private:
        high, in_high = _run_through(plane, address, element, LANES - 1)
        f.return_if(
            f.compare("eq", f.op("or", in_low, in_high), EVERY_LANE),
            lambda: plane.blend(in_low, f.load(type, low), f.load(type, high)),
        )


def _load_all(plane: Plane, address: Address, element: Ty) -> Reg:
    f, width = plane.f, address.index.shape.width
    if _may_hold_runs(address, element):
        _return_runs(plane, address, element)
    if address.stride is None:
        read = plane.reader(address.index)
        pointers = [
            f.offset(address.base, read(constant(INT32, lane)), address.unit) for lane in range(LANES)
        ]
    else:
        pointers = [f.offset(row, lane * address.stride) for row in address.rows(f) for lane in range(width)]
    vector = zero(element.times(LANES))
    for lane, pointer in enumerate(pointers):
        vector = f.insert(vector, lane, f.load(element, pointer))
    return vector
