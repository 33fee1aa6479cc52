"""The lines on which each of the user's variables holds a value that is still needed."""

from __future__ import annotations

from cube_magic.analysis.liveness import Liveness
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.inspector.picture import Variable
from cube_magic.inspector.survey.listing import Listing
from cube_magic.inspector.survey.lives import covered, prologue, runs, stations
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.ir.types import Space
from cube_magic.optimizer.dead_code import remove_dead_code


def variables(kernel: KernelIR, folded: Listing, shown: Listing) -> list[Variable]:
    """Every pass of an unrolled loop in `shown` gets what its lines have in `folded`."""
    # As written, each loop carries every variable that it sets, needed or not.
    remove_dead_code(kernel := kernel.copy())
    uniformity = Uniformity(kernel)
    written = {token.text for row in folded.rows for token in row.tokens if token.kind == "name"}
    values: dict[str, list[Value]] = {}
    for op in kernel.walk():
        for value in (*(arg for region in op.regions for arg in region.args), *op.results):
            if value.name in written and value.type not in (Space.SHARED, Space.GLOBAL):
                values.setdefault(value.name, []).append(value)

    hoisted = prologue(kernel, folded.row_of)

    def row_of(op: Op) -> int | None:
        is_implied = op.kind is ops.YIELD or (op.kind is ops.CONTINUE and op.span.line == op.attr.span.line)
        return None if is_implied or op in hoisted or op is kernel.body.terminator else folded.row_of(op.span)

    alive = _values_alive(kernel, {value for group in values.values() for value in group})
    points = stations(kernel.body, row_of, folded.last_row_under)
    rows = covered([(row, alive[op]) for row, op in points if op in alive])
    found = []
    for name, group in values.items():
        places = {folded.places[row] for value in group for row in rows[value]}
        lives = runs(row for row, place in enumerate(shown.places) if place in places)
        varies = any(value.type is Space.LOCAL or not uniformity.is_uniform(value) for value in group)
        found.append(Variable(name, str(group[-1].type), tuple(lives), varies))
    return [variable for variable in found if variable.lives]


def _values_alive(kernel: KernelIR, named: set[Value]) -> dict[Op, frozenset[Value]]:
    """What each op reads or sets, and what outlasts it."""
    liveness = Liveness(kernel)
    alive = {}
    for block in liveness.flow.blocks:
        live = named.intersection(liveness.live_out(block))
        for op in reversed(block.ops):
            live |= named.intersection(op.operands)
            alive[op] = frozenset(live | named.intersection(() if op.regions else op.results))
            live.difference_update(op.results)
    return alive
