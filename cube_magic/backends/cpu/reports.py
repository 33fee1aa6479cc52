"""Checks and prints, which write the records that ir/records.py describes."""

from __future__ import annotations

from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.launch import Word
from cube_magic.backends.cpu.llvm import INT32, INT64, POINTER, Reg, constant
from cube_magic.backends.cpu.plane import Lanes, Plane, machine_type
from cube_magic.backends.cpu.schedule import position_of, word
from cube_magic.ir import ops
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.nodes import Op
from cube_magic.ir.records import PRINT_LOG_WORDS


def _argument(plane: Plane, layout: ArgumentLayout, launch: Reg, role: Role) -> Reg:
    """Read where it is needed, so that it takes no register on the way there."""
    field = next(field for field in layout.fields if field.role is role)
    at = plane.f.offset(launch, 8 * Word.ARGUMENTS + layout.offset_of(field))
    return plane.f.load(machine_type(field.type) if role is Role.FAULT_TAG else POINTER, at)


def _check(e: Emitter, op: Op) -> Lanes:
    schedule = e.schedule

    def record(plane: Plane, launch: Reg, site: Reg, cube: Reg, first_unit: Reg, *details: Lanes) -> None:
        f = plane.f
        claim = _argument(plane, schedule.layout, launch, Role.FAULT_CLAIM)
        f.return_if(plane.any(f.load(INT32, claim, volatile=True)), lambda: None)
        f.store(constant(INT64, 1), word(f, launch, Word.LEAVE), volatile=True)
        f.return_if(plane.any(f.atomic("xchg", claim, constant(INT32, 1))), lambda: None)
        lane = f.lowest_set(plane.mask)
        count = [f.load(INT64, word(f, launch, place)) for place in (Word.COUNT_X, Word.COUNT_Y)]
        tag = f.resize(_argument(plane, schedule.layout, launch, Role.FAULT_TAG), INT64)
        words = [
            f.op("or", f.op("shl", tag, 32), site),
            f.resize(f.op("add", first_unit, lane), INT64),
            *position_of(f, cube, count),
            *(f.resize(plane.lane(detail, lane), INT64, signed=detail.type.is_signed) for detail in details),
        ]
        start = _argument(plane, schedule.layout, launch, Role.FAULT_RECORD)
        for place, value in reversed(list(enumerate(words))):
            f.store(value, word(f, start, place))

    condition, *details = e.all(op.operands)
    if condition.shape.is_uniform:
        failing, failed = e.mask, e.f.op("xor", condition.parts[0], 1)
    else:
        failing = e.unless(condition)
        failed = e.any(failing)
    with e.f.when(failed, likely=False):
        place = schedule.launch, constant(INT64, e.sites[op] + 1), schedule.cube, schedule.first_unit
        e.outlined("fault", record, *place, *details, mask=failing, cold=True)
    return condition


def _print(e: Emitter, op: Op) -> None:
    def append(plane: Plane, launch: Reg, site: Reg, *values: Lanes) -> None:
        f, length = plane.f, 1 + len(values)
        log = _argument(plane, e.schedule.layout, launch, Role.PRINT_LOG)
        with plane.each_lane() as lane:
            reserved = f.atomic("add", log, constant(INT64, length))
            with f.when(f.compare("ult", reserved, max(0, PRINT_LOG_WORDS - length))):
                entry = f.offset(log, reserved, 8)
                words = [site, *(f.resize(f.bits_of(plane.lane(value, lane)), INT64) for value in values)]
                for place, bits in enumerate(words, 1):
                    f.store(bits, word(f, entry, place))

    site = constant(INT64, e.sites[op] + 1)
    e.outlined("print", append, e.schedule.launch, site, *e.all(op.operands), cold=True)


def _poll(e: Emitter, op: Op) -> None:
    e.schedule.leave_loop_if(Word.LEAVE, e.schedule.cube_end, e.exits[op])


RULES: dict[ops.OpDef, Rule] = {ops.CHECK: _check, ops.PRINT: _print, ops.POLL: _poll}
