"""A kernel's conflicts and control flow as networkx graphs. Importing networkx is slow, so import this on demand."""

from __future__ import annotations

import networkx as nx

from cube_magic.allocator.allocation import Allocation
from cube_magic.analysis.liveness import Liveness
from cube_magic.ir.types import Scalar


def conflict_graph(allocation: Allocation) -> nx.Graph:
    graph = nx.Graph(name=allocation.kernel.name)
    for buffer, at in zip(allocation.buffers, allocation.layout):
        graph.add_node(
            at.name, size=at.size, offset=at.offset, align=at.align, line=buffer.span.outermost.line
        )
    for one, other in allocation.conflicts:
        reason = allocation.reason(one, other)
        graph.add_edge(one.name, other.name, reason=reason.message, lines=reason.lines)
    return graph


def flow_graph(allocation: Allocation) -> nx.DiGraph:
    """The basic blocks of one unit's paths, numbered in the order of the text."""
    graph = nx.DiGraph(name=allocation.kernel.name)
    liveness = Liveness(allocation.kernel)
    numbers = {block: number for number, block in enumerate(liveness.flow.blocks)}
    for block, number in numbers.items():
        # The block that ends an iteration has no ops, and holds what the jumps to it hold.
        ops = block.ops or [earlier.ops[-1] for earlier in block.predecessors]
        values = liveness.live_out(block).union(*(op.operands for op in block.ops))
        graph.add_node(
            number,
            lines=tuple(sorted({op.span.outermost.line for op in block.ops})),
            buffers=tuple(sorted({buffer.name for op in ops for buffer in allocation.alive_at(op)})),
            variables=tuple(
                sorted({value.name for value in values if value.name and isinstance(value.type, Scalar)})
            ),
        )
    graph.add_edges_from((numbers[block], numbers[later]) for block in numbers for later in block.successors)
    return graph
