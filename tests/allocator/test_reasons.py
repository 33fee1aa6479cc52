"""What an allocation says about itself."""

from itertools import combinations

import pytest

from cube_magic.ir import ops
from tests.allocator.arena_trial import Trial
from tests.allocator.programs import compile_program


# A and B are declared on lines 3 and 4, and each step takes a line from 5 on.
@pytest.mark.parametrize(
    ("program", "kind", "lines", "says"),
    [
        (
            "A! | A? | B! | B?",
            "barrier",
            (7, 8, 9),
            "`A` is read on line 7, and the barrier on line 8 comes before",
        ),
        ("A! | A? A.free() B! | B?", "barrier", (7, 8, 9), "added at the `free()` on line 8"),
        ("if { A! | A? } else { B! | B? }", "exclusive", (6, 10), "the whole cube takes one"),
        ("A! | A? B! | B?", "no barrier", (7, 8), "`A` is read on line 7 and `B` is written on line 8"),
        (
            "for { +A +B A! | A? | B! | B? }",
            "no barrier",
            (6, 12),
            "`A` is written on line 6 in the next iteration",
        ),
        ("A! | B! | B? | A?", "alive", (5, 7, 11), "`A` is alive where `B` is written on line 7"),
        ("A! | for { A? | B! | B? | }", "alive", (5, 8, 10), "read on line 8 in a later iteration"),
        ("A! | A? if (u < n) { | } B! | B?", "unproved barrier", (7, 9, 10), "the barrier on line 9"),
        ("if (u < 32) { A! A? } else { B! B? }", "divergent", (5, 7, 9), "the branch on line 5"),
        ("if (u < 32) { A! A? return } B! B?", "divergent", (5, 7, 9), "the branch on line 5"),
        ("A! B! | (p = A if n > 1 else B) (out[u] = p[0])", "choice", (9,), "to `A` or to `B`"),
    ],
)
def test_reason(program, kind, lines, says):
    allocation = compile_program(program, checked=False).allocation
    a, b = allocation.buffers
    reason = allocation.reason(a, b)
    assert (reason.kind, reason.lines) == (kind, lines)
    assert says in reason.message
    assert reason.may_share == (allocation.layout.size == 1024)
    assert allocation.reason(b, a) == reason


def test_every_pair_has_a_reason_that_agrees_with_the_conflicts():
    verdicts = set()
    for trial in filter(None, map(Trial.of, range(25))):
        _, allocation = trial.allocated(reuse=True)
        for pair in combinations(allocation.buffers, 2):
            reason = allocation.reason(*pair)
            assert reason.may_share == (pair not in allocation.conflicts), trial.source
            assert len(reason.ops) >= 2 or reason.kind == "choice"
            verdicts.add(reason.may_share)
    assert verdicts == {True, False}


def test_lives_accesses_and_the_peak():
    compiled = compile_program("A! | A? | B! C! | B? C?")
    allocation = compiled.allocation
    a, b, c = allocation.buffers
    assert [(x.op.span.line, x.reads, x.writes) for x in allocation.accesses(a)] == [
        (6, False, True),
        (8, True, False),
    ]
    barriers = [op for op in compiled.kernel.walk() if op.kind is ops.BARRIER]
    assert [allocation.alive_at(op) for op in barriers] == [(a,), (), (b, c)]
    first_write = allocation.accesses(b)[0].op
    assert (allocation.alive_at(first_write), allocation.held_at(first_write)) == ((b,), (b, c))
    assert (allocation.peak.buffers, allocation.peak.size, allocation.peak.op.span.line) == ((b, c), 2048, 11)
    assert allocation.conflicts == ((b, c),)
