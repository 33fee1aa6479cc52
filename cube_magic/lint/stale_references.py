"""Refuses a reference that is used after its declaration has run again.

Each iteration gets a new buffer, shared or local, in the same bytes. A variable that still held the last one would
silently see the new one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from cube_magic.analysis.flow import unit_flow
from cube_magic.analysis.references import Handover, handovers
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.ir.types import Space
from cube_magic.wording import place

_DECLARATIONS = frozenset({ops.SHARED, ops.LOCAL})


def refuse_stale_references(kernel: KernelIR) -> None:
    accesses = [op for op in kernel.walk() if op.kind.touched and any(map(_is_choice, _references(op)))]
    if not accesses:
        return
    uniformity = Uniformity(kernel)
    passed = [handover for op in kernel.walk() for handover in handovers(op)]
    uses = _trace_back(accesses, passed)
    for declaration, reference in _held_at_declarations(uniformity, accesses, passed, list(uses)):
        if declaration.attr in uniformity.referents[reference]:
            message = (
                f"this may use `{declaration.attr.name}` from an earlier iteration, after its declaration on "
                f"{place(declaration.span)} has run again: each iteration gets a new buffer in the same bytes"
            )
            hint = "Loop over `unroll(...)`, or declare two buffers above the loop and swap them."
            raise CompileError(uses[reference].span, message, hint)


def _references(op: Op) -> list[Value]:
    return list(dict.fromkeys(access.reference for access in op.accesses))


def _is_choice(reference: Value) -> bool:
    direct = reference.op is not None and reference.op.kind in _DECLARATIONS
    return reference.type in (Space.SHARED, Space.LOCAL) and not direct


def _trace_back(accesses: list[Op], passed: list[Handover]) -> dict[Value, Op]:
    """Each run-time choice that leads to an access, with that access."""
    sources = defaultdict(list)
    for _, source, receiver in passed:
        sources[receiver].append(source)
    uses = {choice: op for op in reversed(accesses) for choice in filter(_is_choice, _references(op))}
    pending = list(uses)
    for value in pending:
        for source in sources[value]:
            if source not in uses and _is_choice(source):
                uses[source] = uses[value]
                pending.append(source)
    return uses


def _held_at_declarations(
    uniformity: Uniformity, accesses: list[Op], passed: list[Handover], references: list[Value]
) -> Iterator[tuple[Op, Value]]:
    """Each declaration, with the references that some unit may hold there and use later."""
    bit = {reference: 1 << number for number, reference in enumerate(references)}
    used: dict[Op, int] = defaultdict(
        int, {op: sum(bit.get(r, 0) for r in _references(op)) for op in accesses}
    )
    defined: dict[Op, int] = defaultdict(int)
    for op, source, receiver in passed:
        if receiver in bit:
            used[op] |= bit.get(source, 0)
            defined[op] |= bit[receiver]
    flow = unit_flow(uniformity.kernel)
    held = flow.spread(used, defined, backward=True)
    for declaration in (op for op in flow.walk() if op.kind in _DECLARATIONS):
        apart = declaration.kind is ops.SHARED and not uniformity.is_proved(declaration)
        for reference in references:
            if held[declaration] & bit[reference] or (apart and _outlasts_pass(reference, declaration)):
                yield declaration, reference


def _outlasts_pass(reference: Value, declaration: Op) -> bool:
    """Whether a loop round the declaration carries the reference: a unit that is away may keep an old one."""
    loop = reference.op
    return loop is not None and loop.kind in ops.LOOPS and declaration in loop.regions[0].walk()
