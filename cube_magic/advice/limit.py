"""The error for a kernel that needs more shared memory than its GPU has."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cube_magic.advice.trials import advise
from cube_magic.diagnostics import CompileError
from cube_magic.pipeline import Compiled, compile_kernel
from cube_magic.targets import TARGETS
from cube_magic.wording import listed, place

_MOST_ROWS = 12


def over_limit_error(compiled: Compiled) -> CompileError | None:
    target, allocation = compiled.specialisation.target, compiled.allocation
    needed, allowed = allocation.layout.size, target.max_shared_per_cube
    if needed <= allowed:
        return None
    assert allocation.peak.op is not None
    span = allocation.peak.op.span
    message = (
        f"`{compiled.kernel.name}` needs {needed:,} B of shared memory, and {target.name} allows "
        f"{allowed:,} B a cube: {needed - allowed:,} B too much"
    )
    where = f"At the peak, on {place(span)}" if allocation.reuse else "With reuse off"
    hint = [f"{where}, it holds:", *_bill(compiled), "To make it fit:"]
    hint += (f"  - {fix}" for fix in _fixes(compiled, needed - allowed))
    return CompileError(span, message, "\n".join(hint))


def _bill(compiled: Compiled) -> Iterator[str]:
    """Rows that add up to the arena."""
    allocation = compiled.allocation
    held = allocation.peak.buffers if allocation.reuse else allocation.buffers
    buffers = sorted(held, key=lambda buffer: -buffer.size)
    rows = [
        (b.size, f"`{b.name}`, {b.element}[{', '.join(map(str, b.shape))}], from {place(b.span)}")
        for b in buffers[:_MOST_ROWS]
    ]
    if rest := buffers[_MOST_ROWS:]:
        rows.append((sum(buffer.size for buffer in rest), f"{len(rest)} more"))
    if gaps := allocation.layout.size - sum(buffer.size for buffer in buffers):
        rows.append((gaps, "padding and gaps"))
    width = len(f"{allocation.layout.size:,}")
    return (f"  {size:>{width},} B  {what}" for size, what in rows)


def _fixes(compiled: Compiled, excess: int) -> Iterator[str]:
    spec, needed = compiled.specialisation, compiled.allocation.layout.size
    if not spec.options.reuse and compiled.dependencies.hold():
        reusing = replace(spec, options=replace(spec.options, reuse=True))
        size = compile_kernel(compiled.function, reusing).allocation.layout.size
        if size <= needed - excess:
            yield f"Turn reuse on: it then needs {size:,} B."
    advice = advise(compiled)
    yield from (piece.message for piece in advice if piece.saves >= excess)
    if advice and advice[0].saves < excess:
        yield f"{advice[0].message} That alone is {excess - advice[0].saves:,} B short."
    yield f"Take at least {excess:,} B from these buffers, with smaller tiles or a narrower type."
    if larger := [name for name, target in TARGETS.items() if target.max_shared_per_cube >= needed]:
        yield f"Run it on {listed(larger, 'or')}."
