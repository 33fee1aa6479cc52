"""Random kernels whose only possible races are between two lives of a buffer. The checker must find none.

python -m tests.synchronization.test_random_lifetimes 1000
"""

import random
import sys
from collections import Counter

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.synchronization import lifetimes as lives
from tests.allocator.programs import UNITS, kernel_of, run, source_of

OTHERS = {"|": ["255 - u", "u ^ 1", "u ^ 32 * n"], "sync_plane": ["u ^ 1"], "": ["u"]}
"""Whose slot a unit may read, after each kind of barrier."""
HEADS = {
    "|": ["for", "for (range(2))", "if", "if (turn == 1)", "for (range(u, n * 256, 256))"],
    "sync_plane": ["if (PLANE_POS < n)", "if (PLANE_POS == turn)", "for (range(PLANE_POS % 3))"],
    "": ["if (u % 3 == turn)", "for (range(u % 3))"],
}
"""Control flow, by the widest barrier that may stand under it."""
BARRIERS = list(HEADS)


def program_of(seed):
    rng, names = random.Random(seed), iter("ABCDEFGHIJKLMNOPQRSTUVWXYZ")

    def life(name, widest):
        barrier, slot = rng.choice(BARRIERS[widest:]), rng.choice(["", "", " ^ 64", " ^ 32 * turn"])
        other = rng.choice(OTHERS[barrier])
        return f"({name}[u{slot}] = out[u] + u) {barrier} (out[u] += {name}[{other}{slot}])"

    def statement(widest, depth):
        if depth and rng.random() < 0.5:
            inner = rng.choice([widest, widest, rng.randrange(widest, len(BARRIERS))])
            return f"{rng.choice(HEADS[BARRIERS[inner]])} {{ {block(inner, depth - 1)} }}"
        name = next(names)
        again = f"{name}.free() {life(name, widest)}" if depth == 2 and rng.random() < 0.4 else ""
        return f"+{name} {life(name, widest)} {again} {rng.choice(['', '', *BARRIERS[widest:]])}"

    def block(widest, depth):
        return " ".join(statement(widest, depth) for _ in range(rng.randint(1, 2)))

    return f"for {{ (turn = _) {block(0, 2)} }}"


def trial(seed):
    source = source_of(program_of(seed))
    kernel, expected = kernel_of(source), np.zeros(UNITS, np.int32)
    try:
        report = kernel.check[1, UNITS](expected, 3)
    except CompileError as error:
        assert "No barrier can be added" in error.message, source
        return Counter(refused=1)
    assert not report.findings, source
    np.testing.assert_array_equal(run(kernel.on("cpu"), 3), expected, source)
    return Counter(right=1)


def test_lives_never_race():
    assert sum(map(trial, range(20)), Counter())["right"] >= 15


def test_they_would_with_no_added_barriers(monkeypatch):
    monkeypatch.setattr(lives._Barriers, "choose", lambda self: {})
    with pytest.raises(AssertionError):
        test_lives_never_race()


if __name__ == "__main__":
    print(sum(map(trial, range(int(sys.argv[1]))), Counter()))
