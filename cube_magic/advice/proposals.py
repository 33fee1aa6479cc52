"""Changes that might let more buffers share bytes. Each is only a candidate until it has been compiled."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from cube_magic.advice.edits import Edit, Statement, statements_in_frame, statements_round
from cube_magic.allocator.allocation import Allocation
from cube_magic.allocator.conflicts import Conflicts
from cube_magic.allocator.packing import pack
from cube_magic.analysis.waits import Waits
from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Op, Value
from cube_magic.ir.rewrite import holders, regions_of
from cube_magic.wording import place


@dataclass(frozen=True)
class Change:
    span: Span
    action: str
    """What to do, as the start of a sentence."""
    edits: tuple[Edit, ...]
    condition: str = ""
    """What must be true of the kernel for the change to keep its meaning. A barrier always does."""


def could_shrink(allocation: Allocation) -> bool:
    """Whether the layout might be smaller with a barrier and a `free()` wherever one could stand."""
    return _BestCase(allocation).least_size() < allocation.layout.size


def propose(allocation: Allocation) -> list[Change]:
    """Takes a kernel that is not optimized, so that each op still stands where its statement does."""
    best_case = _BestCase(allocation)
    changes = [*best_case.barriers()]
    for buffer in allocation.buffers:
        changes += best_case.shorter_lifetimes(buffer)
    return list({change.edits: change for change in changes}.values())


class _BestCase:
    """Lifetimes as they would be if each stage that only writes a buffer replaced all that is read of it."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self.timeline = timeline = allocation.timeline
        kernel = allocation.kernel
        self.waits = Waits(timeline)
        self.parent = holders(kernel)
        self.following = dict(pair for region in regions_of(kernel) for pair in pairwise(region.ops))

        flow = timeline.uniformity.flow
        ends = self._ends_and_rewrites()
        self.needed = self._needed_before(timeline.ends)
        self.truly_needed = self._needed_before(ends)
        begun = flow.spread(timeline.accesses, ends)
        alive = [
            (buffers, buffers | begun[op] & self.truly_needed[op])
            for op, buffers in timeline.accesses.items()
        ]
        self.unavoidable = Conflicts((0,) * len(timeline.buffers)).joining(alive)

    def least_size(self) -> int:
        shapes = {placement.name: (placement.size, placement.align) for placement in self.allocation.layout}
        return pack(shapes, self.unavoidable.named(self.timeline)).size

    def _ancestry(self, op: Op) -> Iterator[Op]:
        yield op
        while op in self.parent:
            op = self.parent[op]
            yield op

    def _needed_before(self, ends: dict[Op, int]) -> dict[Op, int]:
        reads = self.timeline.reads
        after = self.timeline.uniformity.flow.spread(reads, ends, backward=True)
        return {op: bits & ~ends.get(op, 0) | reads.get(op, 0) for op, bits in after.items()}

    def _ends_and_rewrites(self) -> dict[Op, int]:
        timeline = self.timeline
        read_inside: dict[Op, int] = {}
        for read, buffers in timeline.reads.items():
            for op in self._ancestry(read):
                read_inside[op] = read_inside.get(op, 0) | buffers
        ends = dict(timeline.ends)
        for write, buffer in timeline.writes.items():
            for op in self._stages(write, read_inside) if buffer.bit_count() == 1 else ():
                ends[op] = ends.get(op, 0) | buffer
        return ends

    def _stages(self, write: Op, read_inside: dict[Op, int]) -> Iterator[Op]:
        """The write, and each loop or guard round it, that may replace all that its buffer holds.

        A write that moves with a loop, as round a ring of tiles, fills only a part in each pass.
        """
        loops = _loops_behind(write.operands[1]) if write.operands[1:] else set()
        if not loops and self._is_one_of_many_elements(write):
            return
        for op in self._ancestry(write):
            if self.timeline.writes[write] & read_inside.get(op, 0) or self._is_choice_of_stage(op):
                return
            loops &= set(self._ancestry(op)) - {op}
            if self.timeline.uniformity.is_proved(op) and not loops:
                yield op

    def _is_one_of_many_elements(self, write: Op) -> bool:
        (buffer,) = self.timeline.named(self.timeline.writes[write])
        is_one = write.kind.is_access and self.timeline.uniformity.is_uniform(write.operand("offset"))
        return is_one and buffer.length > 1

    def _is_choice_of_stage(self, op: Op) -> bool:
        """A uniform `if` may skip a whole stage."""
        uniformity = self.timeline.uniformity
        return op.kind is ops.IF and not uniformity.is_divergent(op) and uniformity.is_proved(op)

    # --- Barriers

    def barriers(self) -> Iterator[Change]:
        """One above each access that may meet one to a buffer that is done with."""
        timeline = self.timeline
        barriers = timeline.at_barriers(self.allocation.barrier_sites)
        recent = timeline.flow.spread(timeline.accesses, barriers)
        for late, buffers in timeline.accesses.items():
            done = recent[late] & ~buffers & ~self.unavoidable.neighbours[buffers.bit_length() - 1]
            early = self._nearest(late, done, buffers, barriers) if done else None
            if early is not None:
                outside = (s for s in statements_round(late.span) if not s.holds(early.span))
                if (statement := next(outside, None)) and not self._could_hang_above(statement):
                    call = self._spelling_of_barrier(statement.span)
                    action = f"add `{call}` above {place(statement.span)}"
                    yield Change(statement.span, action, (statement.insert_above(call),))

    def _could_hang_above(self, statement: Statement) -> bool:
        """In any call of its function, since an edit changes them all."""

        def calls(op: Op) -> list[Span | None]:
            return [frame.caller for frame in statement.frames_of(op.span)]

        runs = groupby(self.allocation.kernel.walk(), calls)
        return any(inside and self.waits.crosses(next(run)) for inside, run in runs)

    def _spelling_of_barrier(self, near: Span) -> str:
        """As its file already writes it, which may be `cm.sync_cube()`."""
        calls = (op.span.text for op in self.timeline.barriers if op.span.source.origin == near.source.origin)
        return next((call for call in calls if call.endswith(".sync_cube()")), "sync_cube()")

    def _nearest(self, late: Op, done: int, own: int, barriers: dict[Op, int]) -> Op | None:
        """The last access to a buffer of `done`, unless an access to `own` comes between."""
        accesses = self.timeline.accesses

        def stops(op: Op) -> bool:
            return op in barriers or bool(accesses.get(op, 0) & own)

        earlier = self.timeline.flow.reachable(late, stops, backward=True)
        return next((op for op in earlier if accesses.get(op, 0) & done), None)

    # --- Lives

    def shorter_lifetimes(self, buffer: Buffer) -> list[Change]:
        """A buffer has a name where it is declared, and perhaps in each caller that it is returned to."""
        for home in buffer.span.chain():
            declared = next(reversed(list(statements_in_frame(home))), None)
            name = _assigned_name(declared.node) if declared and declared.is_alone else None
            if frees := list(self._frees(buffer, name or buffer.name, home)):
                move = (
                    self._move(buffer, name, declared) if name and declared and home is buffer.span else None
                )
                return [move] if move else frees
        return []

    def _frees(self, buffer: Buffer, name: str, home: Span) -> Iterator[Change]:
        """One after each last read of contents that are only kept in case a write is partial or a tile is late."""
        bit = self.timeline.bit[buffer]
        tiled = self.timeline.kept_until_freed & bit
        for read in (op for op in self.timeline.reads if self._surely_reads(op, bit)):
            for op in filter(self.timeline.uniformity.is_proved, self._ancestry(read)):
                after = self.following[op]
                if (self.needed.get(after, 0) | tiled) & ~self.truly_needed.get(after, 0) & bit:
                    if statement := _statement_beside(op, home):
                        yield _free_after(statement, name, bool(tiled))
                    break

    def _surely_reads(self, read: Op, bit: int) -> bool:
        return bit in map(self.timeline.candidates, read.read)

    def _move(self, buffer: Buffer, name: str, declared: Statement) -> Change | None:
        """Into the innermost loop that holds all the accesses, if no pass seems to need an earlier one."""
        first, *others = (access.op for access in self.allocation.accesses(buffer))
        for loop in (op for op in self._ancestry(first) if op.kind in ops.LOOPS):
            if all(loop in self._ancestry(other) for other in others):
                statement = _statement_beside(loop, buffer.span)
                if statement is None or statement.holds(buffer.span):
                    return None
                if not self.truly_needed[loop.regions[0].ops[0]] & self.timeline.bit[buffer]:
                    return _move_into(statement, declared, name)
        return None


def _loops_behind(value: Value) -> set[Op]:
    """The loops whose counters or carried values it is computed from."""
    loops: set[Op] = set()
    pending, seen = [value], {value}
    for current in pending:
        if current.op and current.op.kind in ops.LOOPS:
            loops.add(current.op)
        elif current.op:
            pending += (operand for operand in current.op.operands if operand not in seen)
            seen.update(current.op.operands)
    return loops


def _assigned_name(node: ast.stmt) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None


def _statement_beside(op: Op, home: Span) -> Statement | None:
    """The innermost statement that holds `op` in the call that `home` lies in."""
    found = [
        s for s in statements_round(op.span) if (s.span.source, s.span.caller) == (home.source, home.caller)
    ]
    return found[-1] if found else None


def _free_after(statement: Statement, name: str, is_tiled: bool) -> Change:
    landed = f"every copy into `{name}` has been waited for by then"
    unread = f"nothing that `{name}` holds after line {statement.last_line} is read again"
    return Change(
        statement.span,
        f"add `{name}.free()` after the statement on {place(statement.span)}",
        (statement.insert_below(f"{name}.free()"),),
        f"{unread} and {landed}" if is_tiled else unread,
    )


def _is_movable(declared: Statement, name: str, loop: Statement) -> bool:
    """Whether it does nothing but declare, would mean the same in the loop, and is needed only there."""
    call = getattr(declared.node, "value", None)
    if not (isinstance(call, ast.Call) and ast.unparse(call.func).endswith("SharedMemory")):
        return False
    own = {node.id for node in ast.walk(declared.node) if isinstance(node, ast.Name)}
    for use in declared.names_below():
        is_rebound = use.id in own and use.lineno <= loop.last_line and not isinstance(use.ctx, ast.Load)
        if is_rebound or (use.id == name and not loop.span.line < use.lineno <= loop.last_line):
            return False
    return True


def _move_into(loop: Statement, declared: Statement, name: str) -> Change | None:
    if not isinstance(loop.node, ast.For | ast.While) or not _is_movable(declared, name, loop):
        return None
    source = loop.span.source
    *_, first = (
        s for s in statements_in_frame(Span(source, loop.node.body[0].lineno, caller=loop.span.caller))
    )
    lines = [source.text_of(line) for line in range(declared.span.line, declared.last_line + 1)]
    moved = [line.removeprefix(declared.indentation) for line in lines]
    return Change(
        declared.span,
        f"move the declaration of `{name}` from {place(declared.span)} "
        f"to the top of the loop on line {loop.span.line}",
        (Edit(source, declared.span.line, removed=len(lines)), first.insert_above(*moved)),
        f"no iteration needs what an earlier one left in `{name}`",
    )
