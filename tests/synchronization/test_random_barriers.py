"""Barriers under random control flow that hangs on data. The checker tells which launches must fault.

python -m tests.synchronization.test_random_barriers 1000 [BACKEND]
"""

import random
import re
import sys
from collections import Counter

import numpy as np

from cube_magic import CompileError, KernelFault
from tests.conformance.programs import UNITS, Program
from tests.support import load

POSITIONS = np.arange(UNITS)


def source_of(seed):
    rng = random.Random(seed)
    barrier, votes = rng.choice(["sync_cube()"] * 2 + ["sync_plane()"]), rng.choice([0, 0.6])

    def vote(found):
        other = found[0] if rng.random() < votes else f"{found[1]}h = h * 3 + 1"
        return f"{found[1]}{barrier}; h += 7" if rng.random() < 0.4 else other

    return re.sub(r"^( +)h = h \* 31.*$", vote, Program(seed).source, flags=re.MULTILINE)


def with_hidden_positions(source):
    """Each unit reads its `u`, so that the compiler can prove nothing about it."""
    return source.replace("UNIT_POS, u64(0)", "i32(out[UNIT_POS]), u64(0)").replace("out[u]", "out[UNIT_POS]")


def inputs(seed):
    """All alike; alike in each plane; one unit apart; and all different."""
    first = seed % 7
    rows = 0 * POSITIONS, POSITIONS // 32, seed % UNITS == POSITIONS, POSITIONS
    return [(first + row).astype(np.uint64) for row in rows]


def trial(seed, backend):
    source, outcomes = with_hidden_positions(source_of(seed)), Counter()
    kernel = load(source).kernel.on(backend)
    for out in inputs(seed):
        report = kernel.check[1, UNITS](expected := out.copy(), 3)
        lines = {line for finding in report.findings for line in finding.lines}
        try:
            kernel[1, UNITS](out, 3)
        except KernelFault as fault:
            assert "sync_" in fault.span.text and (lines or "may count as missing" in fault.message), source
            outcomes["faulted" if lines else "missed a return"] += 1
        else:
            assert out.tolist() == expected.tolist() or lines, source
            # Units that pass a barrier by, and return before the team is together again, are let off.
            assert not lines or re.search(r"^ {8,}return$", source, re.MULTILINE), source
            outcomes["let off" if lines else "right"] += 1
    return outcomes


def test_a_launch_faults_just_if_a_barrier_is_divergent(backend):
    outcomes = sum((trial(seed, backend) for seed in range(10)), Counter())
    assert outcomes["right"] >= 10 and outcomes["faulted"] >= 5, outcomes


def is_refused_rightly(seed):
    kernel = load(source := source_of(seed)).kernel.options(checked=False)
    try:
        kernel.compile(cube_dim=UNITS)
    except CompileError as error:
        reports = (kernel.check[1, UNITS](np.zeros(UNITS, np.uint64), n) for n in (1, 2, 3))
        assert any(error.line in each.lines for report in reports for each in report.findings), (
            error,
            source,
        )
        return True
    return False


def test_what_the_compiler_refuses_is_divergent():
    assert sum(map(is_refused_rightly, range(30))) >= 5


if __name__ == "__main__":
    count, where = int(sys.argv[1]), (*sys.argv[2:], "sim")[0]
    print(sum((trial(seed, where) for seed in range(count)), Counter()))
