"""The public graphs, and networkx as the oracle for our own cliques and reachability."""

import random
import subprocess
import sys
from itertools import combinations

import networkx as nx
import pytest

from cube_magic.allocator.graphs import conflict_graph, flow_graph
from cube_magic.allocator.packing import heaviest_clique
from cube_magic.allocator.packing.cliques import maximal_cliques
from cube_magic.allocator.packing.problem import read_problem
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.bitsets import members
from tests.allocator.programs import compile_program, compile_source
from tests.conformance.programs import Program


@pytest.mark.parametrize("reuse", [True, False])
def test_the_conflict_graph_has_the_layout_and_the_reasons(reuse):
    allocation = compile_program("+D A! | A? B! | B? | C! | C?", reuse=reuse).allocation
    graph = conflict_graph(allocation)
    assert (list(graph), list(graph.edges)) == (["A", "B", "C"], [("A", "B")])
    assert graph.nodes["B"] == {"size": 1024, "offset": allocation.layout["B"].offset, "align": 4, "line": 4}
    assert graph.edges["A", "B"]["lines"] == (9, 10) and "no barrier" in graph.edges["A", "B"]["reason"]


def test_the_flow_graph_has_what_is_alive_in_each_block():
    graph = flow_graph(
        compile_program("A! | for { B! | B? | } A? | (k = n * 3) if { C! | (out[u] = C[0] + k) }").allocation
    )
    (loop,) = nx.simple_cycles(graph)
    assert sorted(graph.nodes[block]["buffers"] for block in loop) == [("A", "B"), ("A", "B")]
    (arm,) = (data for _, data in graph.nodes(data=True) if "C" in data["buffers"])
    assert arm["buffers"] == ("C",) and {"k", "u"} <= set(arm["variables"]) and arm["lines"][-1] == 19
    assert nx.descendants(graph, 0) == set(graph) - {0}


@pytest.mark.parametrize("seed", range(20))
def test_cliques_agree_with_networkx(seed):
    rng = random.Random(seed)
    buffers = {f"b{number}": (rng.randint(1, 99), 1) for number in range(16)}
    conflicts = [pair for pair in combinations(buffers, 2) if rng.random() < 0.2 + seed / 30]
    graph = nx.Graph(conflicts)
    graph.add_nodes_from((name, {"size": size}) for name, (size, _) in buffers.items())
    problem = read_problem(buffers, conflicts)
    ours = [
        sorted(problem.names[number] for number in members(clique)) for clique in maximal_cliques(problem)
    ]
    assert sorted(ours) == sorted(map(sorted, nx.find_cliques(graph)))
    assert (
        sum(buffers[name][0] for name in heaviest_clique(buffers, conflicts))
        == nx.max_weight_clique(graph, "size")[1]
    )


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_reachability_agrees_with_networkx(seed, backward):
    flow, rng = (
        Uniformity(
            compile_source(Program(seed).source.replace("@cube\ndef kernel", "def kernel")).kernel
        ).flow,
        random.Random(seed),
    )
    graph = nx.DiGraph()
    for block in flow.blocks:
        for later in [*block.successors, "end"]:
            nx.add_path(graph, [block, *block.ops, later])
    graph = graph.reverse() if backward else graph
    every = list(flow.walk())
    stops = set(rng.sample(every, len(every) // 20))
    for start in rng.sample(every, 5):
        paths = nx.restricted_view(graph, [], list(graph.out_edges(stops - {start})))
        expected = set(every) & {
            op for first in graph[start] for op in (first, *nx.descendants(paths, first))
        }
        assert set(flow.reachable(start, stops.__contains__, backward=backward)) == expected
        arriving = flow.spread({start: 1}, dict.fromkeys(stops, 1), backward=backward)
        assert {op for op, bits in arriving.items() if bits} == expected


def test_an_ordinary_compile_launch_check_and_picture_do_not_import_networkx():
    script = """
import sys
from tests.allocator.programs import UNITS, kernel_of, np, run, source_of

kernel = kernel_of(source_of("A! | A? B! | B? B.free() C! | C?"))
run(kernel, 1), run(kernel.on("sim"), 1), kernel.check[1, UNITS](np.zeros(UNITS, np.int32), 1)
compiled = kernel.compile(cube_dim=UNITS)
assert compiled.advice and "text/html" in compiled._repr_mimebundle_()
assert "networkx" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
