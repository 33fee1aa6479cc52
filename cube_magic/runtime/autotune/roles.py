"""What a kernel does with each array, as far as that decides whether two configurations must agree on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from cube_magic.analysis.references import edges, referents
from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam
from cube_magic.ir.nodes import KernelIR, Op, Region

_LAST_ONE_STAYS = frozenset({ops.ATOMIC_EXCHANGE, ops.ATOMIC_COMPARE_EXCHANGE, ops.ATOMIC_STORE})


@dataclass(frozen=True)
class Roles:
    read: frozenset[str]
    scratch: frozenset[str]
    """Filled, and read back on the way to another output."""
    unordered: frozenset[str]
    """Their contents may show in which order the units got to an atomic."""


def roles_of(kernel: KernelIR) -> Roles:
    flow = _Flow(kernel)
    outputs = {array for array in flow.writers if isinstance(array, ArrayParam)}
    fed = {array: flow.reached([array]) for array in outputs}
    scratch = {
        array
        for array in outputs
        if any(other in fed[array] and array not in fed[other] for other in outputs)
        and any(fed[array].isdisjoint(op.operands) for op in flow.writers[array])
    }
    unordered = flow.reached(flow.races)
    steered = {target for op in _after_a_branch_on(unordered, kernel.body) for target in flow.targets(op)}
    # The cube that comes last adds up the others' scratch, and which one that is does not show.
    totals = flow.reached(scratch - steered - unordered)
    return Roles(_names(flow.read), _names(scratch), _names(unordered | (flow.reached(steered) - totals)))


class _Flow:
    """Where data goes: through values, and through buffers, each of which counts as one variable."""

    def __init__(self, kernel: KernelIR) -> None:
        self._referents = referents(kernel)
        self._next: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.read: set[Hashable] = set()
        self.writers: defaultdict[Hashable, list[Op]] = defaultdict(list)
        self.races: list[Hashable] = []
        """What atomics give back, and the buffers that they leave as the order had it."""
        used = {operand for op in kernel.walk() for operand in op.operands}
        for op in kernel.walk():
            self._add(op)
            if op.kind in _LAST_ONE_STAYS or (op.kind.atomic and not used.isdisjoint(op.results)):
                self.races += *op.results, *self.targets(op)

    def targets(self, op: Op) -> tuple[Hashable, ...]:
        return tuple(target for reference in op.written for target in self._referents[reference])

    def reached(self, sources: Iterable[Hashable]) -> set[Hashable]:
        found = set(sources)
        pending = list(found)
        while pending:
            new = set(self._next[pending.pop()]) - found
            found |= new
            pending += new
        return found

    def _add(self, op: Op) -> None:
        sources = [source for reference in op.read for source in self._referents[reference]]
        self.read.update(sources)
        for target in self.targets(op):
            self.writers[target].append(op)
        counters = op.regions[0].args[:1] if op.kind is ops.FOR else ()
        for source in (*op.operands, *sources):
            self._next[source] += *op.results, *counters, *self.targets(op)
        for _, values, receivers in edges(op):
            for value, receiver in zip(values, receivers):
                self._next[value].append(receiver)


def _after_a_branch_on(values: set[Hashable], body: Region) -> Iterator[Op]:
    """Every op that may run once control has depended on one of the values."""

    def branches(op: Op) -> bool:
        return bool(op.regions) and not values.isdisjoint(op.operands)

    remaining = body.walk()
    for op in remaining:
        if branches(op) or (op.kind in ops.LOOPS and any(map(branches, op.regions[0].walk()))):
            yield from remaining


def _names(nodes: Iterable[Hashable]) -> frozenset[str]:
    return frozenset(node.name for node in nodes if isinstance(node, ArrayParam))
