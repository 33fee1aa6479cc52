"""The loops around a plane's code: over cubes, over rounds, and over the strands of a cube.

A strand is a plane, with a frame and a place to resume at. In each round every strand runs to its next
barrier, or to its end. So a barrier is passed once each has reached one or left, and not even a barrier that
is misused can hang.

A strand that spins or strides pauses too, to let the others run; meanwhile those at a barrier stay there. If
it keeps spinning it may be waiting for its own other lanes, as at a lock. Those are then split off as a new
strand, with a copy of the frame: both resume at the same place, and each drops the other's lanes from every
mask that it restores. They become one strand again before a plane op, as sections.py says.
"""

from __future__ import annotations

from cube_magic.backends.cpu.frames import keep_in_frame
from cube_magic.backends.cpu.launch import ENTRY, Word
from cube_magic.backends.cpu.llvm import (
    BIT,
    CACHE_LINE,
    INT32,
    INT64,
    POINTER,
    VOID,
    Block,
    Function,
    Instruction,
    Module,
    Reg,
    Ty,
    Variable,
    constant,
    constants,
)
from cube_magic.backends.cpu.plane import machine_type
from cube_magic.backends.cpu.preemption import Waits
from cube_magic.backends.cpu.vector_shapes import LANES
from cube_magic.ir.arguments import ArgumentLayout, Field
from cube_magic.ir.nodes import KernelIR

_ENDED = -1


def word(f: Function, launch: Reg, place: int) -> Reg:
    return f.offset(launch, place, 8)


def position_of(f: Function, cube: Reg, count: list[Reg]) -> list[Reg]:
    """Of the cube with this number."""
    row = f.op("udiv", cube, count[0])
    return [f.op("urem", cube, count[0]), f.op("urem", row, count[1]), f.op("udiv", row, count[1])]


class Schedule:
    """Opens the entry function, and leaves it at the start of a plane's code. `close` ends it."""

    def __init__(self, module: Module, kernel: KernelIR, local_bytes: int, waits: Waits) -> None:
        """`local_bytes` is what one plane needs for local arrays."""
        f = self.f = Function(module, ENTRY, [POINTER] * 3, exported=True)
        self.launch, self.arena, self._frames = f.parameters
        self.waits = waits
        self._masks = [(1 << min(LANES, kernel.units - at)) - 1 for at in range(0, kernel.units, LANES)]
        self.planes = len(self._masks)
        self._most_strands = kernel.units if waits.spinning else self.planes
        self._pauses = self._most_strands > 1 and bool(waits.barriers or waits.yields)
        self._strand_frames_at = local_bytes * (self.planes if self._pauses else 1)
        self.strand_end, self.cube_end, self.exit = f.new_block(), f.new_block(), f.new_block()
        self._next_strand, self._split = f.new_block(), f.new_block()

        self.layout = ArgumentLayout.of(kernel)
        self.fields = self._read_arguments()
        self.cube_count = [self._read(place) for place in (Word.COUNT_X, Word.COUNT_Y, Word.COUNT_Z)]
        self._open_cubes()
        self._open_rounds()
        self._plane = (
            f.load(INT32, self._entry(self._planes_of, self._strand)) if waits.spinning else self._strand
        )
        f.call_external("llvm.assume", VOID, f.compare("ult", self._plane, self.planes))
        self.first_unit = f.op("mul", self._plane, LANES)
        self.locals = f.offset(self._frames, self._plane, local_bytes) if self._pauses else self._frames
        self._body = len(f.blocks)
        self._resumptions = [f.new_block()]
        f.start(self._resumptions[0])

    def _read(self, place: Word) -> Reg:
        return self.f.load(INT64, word(self.f, self.launch, place), invariant=True)

    def _read_arguments(self) -> dict[Field, Reg]:
        f, at, fields = self.f, 8 * Word.ARGUMENTS, {}
        for field in self.layout.fields:
            fields[field] = f.load(machine_type(field.type), f.offset(self.launch, at), invariant=True)
            at += field.type.size
        return fields

    def is_set(self, flag: Word) -> Reg:
        return self.f.compare("ne", self.f.load(INT64, word(self.f, self.launch, flag), volatile=True), 0)

    def set(self, flag: Word) -> None:
        """Looking first leaves the cache line shared between the workers."""
        with self.f.when(self.f.op("xor", self.is_set(flag), 1)):
            self.f.store(constant(INT64, 1), word(self.f, self.launch, flag), volatile=True)

    def leave_loop_if(self, flag: Word, target: Block, exit: int) -> None:
        f = self.f
        leaving, rest = f.new_block(), f.new_block()
        f.branch(self.is_set(flag), leaving, rest, likely=False)
        f.start(leaving)
        f.store(constant(INT64, exit + 1), word(f, self.launch, Word.LEFT_AT), volatile=True)
        f.jump(target)
        f.start(rest)

    def _open_cubes(self) -> None:
        """Cubes are taken in order and run to their end, so one that has started never waits for a worker."""
        f = self.f
        cubes, at_once = self._read(Word.CUBES), self._read(Word.CUBES_AT_ONCE)
        self._take = f.enter()
        first = f.atomic("add", word(f, self.launch, Word.NEXT_CUBE), at_once)
        f.leave_if(f.compare("uge", first, cubes), self.exit)
        self._stop = f.intrinsic("umin", f.op("add", first, at_once), cubes)
        self._counters = [f.variable(INT64, n) for n in (first, *position_of(f, first, self.cube_count))]
        self._cube_head = f.enter()
        f.leave_if(self.is_set(Word.INTERRUPTED), self.exit, likely=False)
        self.cube, *self.cube_pos = (f.get(counter) for counter in self._counters)

    def _open_rounds(self) -> None:
        f = self.f
        self._strands = f.variable(INT32, self.planes)
        self._places = self._by_strand([0] * self.planes)
        if self.waits.spinning:
            self._planes_of = self._by_strand(list(range(self.planes)))
            self._lanes_of = self._by_strand(self._masks)
            self._staying = f.variable(INT32)
        self._spun = f.variable(BIT, 0)
        self._round_head = f.enter()
        self._held = f.get(self._spun)
        f.set(self._spun, 0)
        self._paused = f.variable(BIT, 0)
        self._turn = f.variable(INT32, 0)
        self._dispatch = f.enter()
        self._strand = f.get(self._turn)
        self._place = self._entry(self._places, self._strand)

    def _by_strand(self, initial: list[int]) -> Variable:
        return self.f.variable(INT32.times(self._most_strands), constants(INT32, initial))

    def _entry(self, table: Variable, strand: Reg) -> Reg:
        return self.f.offset(table.address, strand, INT32.size)

    @property
    def lanes(self) -> Reg:
        """Those of the strand, as they are at this point of the code."""
        if self.waits.spinning:
            return self.f.load(INT32, self._entry(self._lanes_of, self._strand))
        f, first, last = self.f, constant(INT32, self._masks[0]), constant(INT32, self._masks[-1])
        return (
            first if first == last else f.select(f.compare("eq", self._strand, self.planes - 1), last, first)
        )

    def set_lanes(self, lanes: Reg) -> None:
        self.f.store(lanes, self._entry(self._lanes_of, self._strand))

    def common_to_the_plane(self, holds: Ty) -> Reg:
        """The address of room for a value, the same in every strand of a plane."""
        room, size = self.f.offset(self._frames, self._strand_frames_at), holds.size * self.planes
        self._strand_frames_at += size + -size % CACHE_LINE
        return self.f.offset(room, self._plane, holds.size)

    def wait_at_barrier(self) -> None:
        if self._pauses:
            self._pause(self._next_strand)
            if self.waits.yields:
                self.f.leave_if(self._held, self._next_strand)

    def let_others_run(self, staying: Reg | None = None) -> None:
        """Lanes of the strand that are not `staying` are split off."""
        if self._pauses:
            self.f.set(self._spun, 1)
            if staying:
                self.f.set(self._staying, staying)
            self._pause(self._split if staying else self._next_strand)

    def _pause(self, then: Block) -> None:
        f, resumption = self.f, self.f.new_block()
        f.store(constant(INT32, len(self._resumptions)), self._place)
        f.set(self._paused, 1)
        f.jump(then)
        f.block.successors = (resumption,)
        self._resumptions.append(resumption)
        f.start(resumption)

    def close(self) -> int:
        """Gives the bytes of frames that a worker needs."""
        f = self.f
        body = f.blocks[self._body :]
        f.block = self._dispatch
        frame_size = self._close_dispatch(body)
        if self.waits.spinning and self._pauses:
            self._add_split(frame_size)
        self._close_rounds()
        self._close_cubes()
        f.start(self.exit)
        f.ret()
        return self._strand_frames_at + frame_size * self._most_strands

    def _frame(self, strand: Reg, size: int) -> Reg:
        return self.f.offset(self.f.offset(self._frames, self._strand_frames_at), strand, size)

    def _close_dispatch(self, body: list[Block]) -> int:
        f = self.f
        if not self._pauses:
            f.jump(self._resumptions[0])
            return 0
        offsets, size = keep_in_frame(f, body, self._resumptions[1:])
        frame = self._frame(self._strand, size)
        f.block.instructions += [
            Instruction(f"getelementptr i8, {frame}, i64 {offset}", Reg(POINTER, name))
            for name, offset in offsets.items()
        ]
        f.switch(f.load(INT32, self._place), self._next_strand, self._resumptions)
        return size

    def _add_split(self, frame_size: int) -> None:
        f = self.f
        f.start(self._split)
        staying, lanes = f.get(self._staying), self.lanes
        f.leave_if(f.compare("eq", staying, lanes), self._next_strand)
        new = self._free_strand()
        self.set_lanes(staying)
        f.store(f.op("xor", lanes, staying), self._entry(self._lanes_of, new))
        f.store(self._plane, self._entry(self._planes_of, new))
        f.store(f.load(INT32, self._place), self._entry(self._places, new))
        f.copy(self._frame(new, frame_size), self._frame(self._strand, frame_size), frame_size)
        f.jump(self._next_strand)

    def _free_strand(self) -> Reg:
        """The first that has ended, or else one more. So there are never more strands than units."""
        f, found = self.f, self.f.new_block()
        strands, counter = f.get(self._strands), f.variable(INT32, 0)
        head = f.enter()
        strand = f.get(counter)
        following = f.op("add", strand, 1)
        f.set(counter, following)
        f.leave_if(f.compare("eq", strand, strands), found)
        f.branch(f.compare("eq", f.load(INT32, self._entry(self._places, strand)), _ENDED), found, head)
        f.start(found)
        f.set(self._strands, f.intrinsic("umax", strands, following))
        return strand

    def _close_rounds(self) -> None:
        f = self.f
        f.start(self.strand_end)
        if self._pauses:
            f.store(constant(INT32, _ENDED), self._place)
        f.jump(self._next_strand)
        f.start(self._next_strand)
        following = f.op("add", self._strand, 1)
        f.set(self._turn, following)
        f.repeat_if(f.compare("ult", following, f.get(self._strands)), self._dispatch, likely=True)
        f.branch(f.op("or", f.get(self._paused), self._held), self._round_head, self.cube_end)

    def _close_cubes(self) -> None:
        f = self.f
        f.start(self.cube_end)
        following = f.op("add", self.cube, 1)
        f.set(self._counters[0], following)
        carry = constant(BIT, 1)
        for counter, position, count in zip(self._counters[1:], self.cube_pos, self.cube_count):
            moved = f.op("add", position, f.resize(carry, INT64))
            carry = f.compare("eq", moved, count)
            f.set(counter, f.select(carry, constant(INT64, 0), moved))
        f.branch(f.compare("ult", following, self._stop), self._cube_head, self._take)
