"""Marks where the lanes of a plane that were split at a spin must come together again.

Lanes that get past a lock go ahead of those that still spin, or they would never release it. But a plane op
needs all its lanes at once. So the stretch from a spin to the last op that might end it becomes a block, a
section, and the lanes that entered it wait for each other at its end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cube_magic.analysis.references import referents
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import regions_of
from cube_magic.lowering.jumps import jumps_out_of

_OF_PLANES = (ops.Among.PLANE, ops.Among.WHOLE_PLANE)


def add_sections(kernel: KernelIR) -> None:
    if not (spins := list(filter(may_spin, kernel.walk()))):
        return
    sections = _Sections(kernel, spins)
    for loop in [op for op in kernel.walk() if op.kind in ops.LOOPS]:
        sections.end_passes_together(loop)
    for region in regions_of(kernel):
        sections.reach_plane_ops_together(region)
    _Exports(sections.made).visit(kernel.body)


def may_spin(op: Op) -> bool:
    """A `while` loop can see what another unit does meanwhile only through an atomic or a fence."""
    if op.kind is not ops.LOOP:
        return False
    body = list(op.regions[0].walk())
    used = {operand for inner in body for operand in inner.operands}
    listening = (
        inner for inner in body if inner.kind is ops.FENCE or (inner.kind.atomic and inner.kind.reads)
    )
    return any(used.issuperset(inner.results) for inner in listening)


def with_holders(kernel: KernelIR, some: Iterable[Op]) -> set[Op]:
    """Those ops, and the ops that hold one."""
    found = set(some)
    for op in reversed(list(kernel.walk())):
        if any(not found.isdisjoint(region.ops) for region in op.regions):
            found.add(op)
    return found


class _Sections:
    """Each set has some ops, and those that hold one."""

    def __init__(self, kernel: KernelIR, spins: Sequence[Op]) -> None:
        self._spinning = with_holders(kernel, spins)
        self._gathering = with_holders(kernel, (op for op in kernel.walk() if op.kind.among in _OF_PLANES))
        self._signalling = with_holders(kernel, [*spins, *_signals(kernel, spins)])
        self.made: list[Op] = []

    def end_passes_together(self, loop: Op) -> None:
        """Lanes that `continue` before a spin must not start the next pass alone."""
        *body, jump = loop.regions[0].ops
        if loop in self._gathering and not self._spinning.isdisjoint(body):
            first = next(at for at, op in enumerate(body) if op in self._spinning or jumps_out_of(op))
            loop.regions[0].ops = [*body[:first], *self._enclose(body[first:]), jump]

    def reach_plane_ops_together(self, region: Region) -> None:
        done: list[Op] = []
        since_a_spin: list[Op] = []
        for op in region.ops:
            if since_a_spin and op in self._gathering:
                done += self._enclose(since_a_spin)
                since_a_spin = []
            (since_a_spin if since_a_spin or op in self._spinning else done).append(op)
        region.ops = done + since_a_spin

    def _enclose(self, run: Sequence[Op]) -> list[Op]:
        """What follows the last signal stays outside, since a value that leaves a section is no scalar."""
        end = 1 + max(at for at, op in enumerate(run) if op in self._signalling or jumps_out_of(op))
        span = run[0].span
        section = Op(ops.BLOCK, (), (), span, True, [Region((), [*run[:end], Op(ops.YIELD, (), (), span)])])
        if not self._gathering.isdisjoint(run[:end]):
            self._gathering.add(section)
        self.made.append(section)
        return [section, *run[end:]]


def _signals(kernel: KernelIR, spins: Sequence[Op]) -> list[Op]:
    """What may end a spin: an atomic that writes, or a store to a buffer that a spin looks at."""
    buffers = referents(kernel)
    looks = (access for spin in spins for op in spin.regions[0].walk() for access in op.accesses)
    watched = {buffer for access in looks for buffer in buffers[access.reference]}
    return [
        op
        for op in kernel.walk()
        if any(op.kind.atomic or not watched.isdisjoint(buffers[written]) for written in op.written)
    ]


class _Exports:
    """Makes a value that is used after its section a result of it."""

    def __init__(self, sections: Sequence[Op]) -> None:
        self._section_of = {op: section for section in sections for op in section.regions[0].ops}
        self._ended: set[Op] = set()
        self._results: dict[Value, Value] = {}

    def visit(self, region: Region) -> None:
        for op in region.ops:
            op.operands = [self._from_outside(operand) for operand in op.operands]
            for inner in op.regions:
                self.visit(inner)
            self._ended.add(op)

    def _from_outside(self, value: Value) -> Value:
        while value.op and (section := self._section_of.get(value.op)) and section in self._ended:
            if value not in self._results:
                self._results[value] = Value(value.type, section, value.name)
                section.results.append(self._results[value])
                section.regions[0].terminator.operands.append(value)
            value = self._results[value]
        return value
