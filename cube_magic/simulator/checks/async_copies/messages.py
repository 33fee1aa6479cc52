"""Puts into words what went wrong with a bulk copy or a product, and says how to fix it."""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.simulator.batch import Batch
from cube_magic.simulator.checks.async_copies.bulk_global import Clash
from cube_magic.simulator.checks.async_copies.bulk_shared import Hazard
from cube_magic.simulator.checks.findings import finding, line_text
from cube_magic.simulator.checks.ordering.clock import Clock
from cube_magic.simulator.hopper.state import BulkOp, Phases
from cube_magic.simulator.report import Finding

# What each op may still be doing, and the wait that ends it.
_UNDER_WAY = {
    ops.TILE_LOAD: ("copy", "writing", "`.wait(phase)` on its barrier"),
    ops.TILE_STORE: ("copy", "reading", "`copy_wait()`"),
    ops.WGMMA: ("`wgmma`", "reading", "`wgmma_wait`, in each of its planes"),
}


def describe_hazard(hazard: Hazard, batch: Batch) -> Finding:
    access, bulk = hazard.access, hazard.bulk
    block, span = access.block, access.op.span
    noun, doing, wait = _UNDER_WAY[bulk.op.kind]
    verb = "overwrites" if access.mode.writes else "reads"
    what = (
        f"{batch.name_of(bulk.row, hazard.unit)} {verb} `{block.element_at(hazard.offset)}` at {line_text(span)} "
        f"too early: the {noun} at {line_text(bulk.op.span)} may still be {doing} it"
    )
    hint = f"Before {line_text(span)}, wait for the {noun} with {wait}"
    if hazard.was_awaited or (hazard.unit != bulk.unit and bulk.op.kind is not ops.TILE_LOAD):
        hint += ", and only then arrive at a barrier that this unit waits for"
    return finding("race", block.name, (bulk.op.span, span), what, hint)


def describe_unawaited(load: BulkOp, end: Op | None) -> Finding:
    name, span = load.block.name, load.op.span
    when = "the cube ends" if end is None else f"`{name}` is freed or declared again at {line_text(end.span)}"
    what = f"{when} before any unit has waited for the copy into `{name}` at {line_text(span)}"
    hint = "Wait for its phase first, since the bytes go to another use"
    return finding("race", name, (span, end.span) if end else (span,), what, hint)


def describe_clash(clash: Clash, clock: Clock) -> Finding:
    element, span, copy = clash.block.element_at(clash.offset), clash.op.span, clash.copy.op.span
    if clash.copy.op.kind is ops.TILE_STORE:
        verb, whose, doing = "touches", "the", "writing"
        hint = (
            "The unit that stored the box must call `copy_wait()` first, and then synchronize with the others"
        )
        if clash.op.kind is ops.TILE_STORE:
            hint = "Stored boxes land in any order: store each element once"
    elif clash.in_one_cube:
        verb, whose, doing = "writes", "the", "reading"
        hint = f"Before {line_text(span)}, wait for the copy with `.wait(phase)` on its barrier"
    else:
        verb, whose, doing = "writes", "another cube's", "reading"
        hint = "No barrier orders two cubes: write to another array"
    what = (
        f"{clock.name_of(clash.unit)} {verb} `{element}` at {line_text(span)}, "
        f"which {whose} copy at {line_text(copy)} may still be {doing}"
    )
    return finding("race", clash.block.name, (copy, span), what, hint)


def describe_loose_phase(op: Op, who: str, phases: Phases, number: int) -> Finding:
    waits = op.kind is ops.BARRIER_WAIT
    what = (
        f"{who} {'waits for' if waits else 'arrives in'} phase {number} of {phases.name} at {line_text(op.span)}, "
        f"but nothing orders that after the end of phase {number - 1}, "
        f"so it may {'pass two phases early' if waits else 'be counted in that one'}"
    )
    hint = "Wait for each phase in turn, or for a unit that has, or give each use a barrier of its own"
    return finding("race", phases.buffer, (op.span,), what, hint)
