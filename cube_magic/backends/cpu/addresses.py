"""The address that each lane accesses, in the shape that tells most about how the lanes' addresses lie."""

from __future__ import annotations

from dataclasses import dataclass, replace

from cube_magic.backends.cpu.elementwise import apply
from cube_magic.backends.cpu.emitter import Emitter
from cube_magic.backends.cpu.launch import Word
from cube_magic.backends.cpu.llvm import POINTER, Function, Reg
from cube_magic.backends.cpu.plane import LANE_NUMBER, Lanes, Plane
from cube_magic.backends.cpu.schedule import word
from cube_magic.backends.cpu.vector_shapes import LANES, LONGEST_STEP
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Value
from cube_magic.ir.types import Space


@dataclass(frozen=True, slots=True)
class Address:
    """`base + index * unit`, for the first scalar that a lane moves. Its next is `pitch` bytes on."""

    base: Reg
    index: Lanes
    unit: int
    pitch: int
    private: bool
    """Only this worker uses the memory, and there is slack around it."""

    @property
    def stride(self) -> int | None:
        """Bytes from one lane to the next in a row."""
        return None if self.index.shape.is_varying else self.index.shape.step * self.unit

    def rows(self, f: Function) -> list[Reg]:
        return [f.offset(self.base, first, self.unit) for first in self.index.parts]

    def of_scalar(self, f: Function, number: int) -> Address:
        return replace(self, base=f.offset(self.base, number * self.pitch))


def address_of(e: Emitter, access: Op, size: int) -> Address:
    """`size` is that of one scalar."""
    space, reference = access.operands[0].type, e[access.operands[0]]
    unit, pitch = access.attr, size
    base = {Space.SHARED: e.schedule.arena, Space.LOCAL: e.schedule.locals}.get(space)  # type: ignore[arg-type]
    if space is Space.LOCAL and e.locals.interleaved:
        unit, pitch = unit * LANES, size * LANES
    offset, extra = _without_constant(access.operands[1], LONGEST_STEP // unit)
    index, displacement = e[offset], extra * unit
    if space is Space.LOCAL:
        lane = apply(e, ops.MUL, LANE_NUMBER, size if e.locals.interleaved else e.locals.unit_bytes)
        index, unit = apply(e, ops.ADD, apply(e, ops.MUL, index, unit), lane), 1
    if reference.shape.is_uniform:
        start = (
            e.f.offset(base, reference.parts[0])
            if base
            else e.f.cast("inttoptr", reference.parts[0], POINTER)
        )
    else:
        start = base or e.f.load(POINTER, word(e.f, e.schedule.launch, Word.NULL), invariant=True)
        index, unit = _plus_reference(e, reference, index, unit), 1
    return Address(e.f.offset(start, displacement), index, unit, pitch, private=base is not None)


def _without_constant(offset: Value, most: int) -> tuple[Value, int]:
    """Neighbouring accesses then share one index. What is left is near its bounds, so its bytes cannot wrap."""
    if offset.op and offset.op.kind is ops.ADD:
        rest, added = offset.op.operands
        if isinstance(added, Constant) and abs(added.number) <= most:
            return rest, int(added.number)
    return offset, 0


def _plus_reference(plane: Plane, reference: Lanes, index: Lanes, unit: int) -> Lanes:
    wide = apply(plane, ops.CAST, index, to=reference.type)
    return apply(plane, ops.ADD, reference, apply(plane, ops.MUL, wide, unit))
