"""Every position, derived from the unit's and the cube's along each axis."""

from __future__ import annotations

import math
from typing import Any

from cube_magic.frontend.trace.emitter import Emitter, NeedsDevice
from cube_magic.frontend.trace.values import Number
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import INDEX

_INPUTS = {"UNIT_POS": ops.UNIT_POS, "CUBE_POS": ops.CUBE_POS, "CUBE_COUNT": ops.CUBE_COUNT}


def position(e: Emitter, name: str) -> Any:
    known = {"PLANE_DIM": e.plane_dim, "CUBE_DIM": math.prod(e.cube_dim)}
    known.update((f"CUBE_DIM_{axis}", size) for axis, size in zip("XYZ", e.cube_dim))
    if name in known:
        return known[name]
    if e.compile_time_only:
        raise NeedsDevice
    return Number(_value(e, name), INDEX)


def _value(e: Emitter, name: str) -> Value:
    if name not in e.positions:
        with e.inside(e.prologue):
            value = e.positions[name] = _derive(e, name)
        if not isinstance(value, Constant):
            value.name = value.name or name.lower()
    found: Value = e.positions[name]
    return found


def _derive(e: Emitter, name: str) -> Value:
    def constant(number: int) -> Value:
        return Constant(e.index_type, number)

    def along(stem: str) -> list[Value]:
        return [_value(e, f"{stem}_{axis}") for axis in "XYZ"]

    def flat(places: list[Value], sizes: list[Value]) -> Value:
        x, y, z = places
        return e.add(x, e.multiply(sizes[0], e.add(y, e.multiply(sizes[1], z))))

    dims = [constant(size) for size in e.cube_dim]

    def unit(axis: int) -> Value:
        return constant(0) if axis and e.cube_dim[axis] == 1 else _value(e, f"UNIT_POS_{'XYZ'[axis]}")

    stem, _, last = name.rpartition("_")
    if last in ("X", "Y", "Z"):
        axis = "XYZ".index(last)
        if stem in _INPUTS:
            return e.value(_INPUTS[stem], type=e.index_type, attr=axis)
        return e.add(e.multiply(_value(e, f"CUBE_POS_{last}"), dims[axis]), unit(axis))
    match name:
        case "UNIT_POS":
            return flat([unit(axis) for axis in range(3)], dims)
        case "CUBE_POS":
            return flat(along("CUBE_POS"), along("CUBE_COUNT"))
        case "CUBE_COUNT":
            x, y, z = along("CUBE_COUNT")
            return e.multiply(e.multiply(x, y), z)
        case "ABSOLUTE_POS":
            return flat(along("ABSOLUTE_POS"), [*map(e.multiply, along("CUBE_COUNT")[:2], dims)])
    kind = {"PLANE_POS": ops.FLOOR_DIV, "UNIT_POS_PLANE": ops.MOD}[name]
    return e.value(kind, _value(e, "UNIT_POS"), constant(e.plane_dim))
