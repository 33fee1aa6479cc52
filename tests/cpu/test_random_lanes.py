"""Random kernels that are rich in what this back end treats specially, against the simulator: values that
count with the lane, rows, lanes that part and meet, and values that live across a barrier. None has a
race."""

import os
import random

import numpy as np
import pytest

from cube_magic.backends.cpu import CPU, generate
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.printer import print_kernel
from cube_magic.pipeline import lower
from tests.support import load

SEEDS = range(int(os.environ.get("CUBE_CPU_SEEDS", 12)))
CUBE_DIMS = [
    (32,),
    (64,),
    (96,),
    (40,),
    (5,),
    (16, 16),
    (32, 2),
    (8, 8),
    (16, 3),
    (4, 4, 4),
    (24, 3),
    (8, 2, 5),
]
NAMES = ["a", "b", "c", "d"]
POSITIONS = [
    "UNIT_POS",
    "UNIT_POS_X",
    "UNIT_POS_Y",
    "UNIT_POS_Z",
    "UNIT_POS_PLANE",
    "PLANE_POS",
    "CUBE_POS",
    "n",
]
NUMBERS = [1, 2, 3, 4, 7, 8, 15, 16, 24, 31, 32, 33, 64, 96, -1, -16, -32, 2**31 - 20, 2**31 - 32, -(2**31)]
EXPRESSIONS = [
    *[
        "({e} + {e})",
        "({e} - {e})",
        "({e} + {k})",
        "({e} * {k})",
        "({e} // {k})",
        "({e} % {k})",
        "({e} & {k})",
    ],
    *["({e} << {s})", "({e} >> {s})", "({e} * {e})", "({e} ^ {e})", "min({e}, {e})", "(-{e})"],
    *["({e} if {c} else {e})", "select({c}, {e}, {e})", "i32(i64({e}) >> 3)", "i32(u64(u32({e})) >> 30)"],
    *["data[{e} & 1023]", "data[({e} & 511) + UNIT_POS]", "data[UNIT_POS_Y * n + UNIT_POS_X]"],
    *["data[UNIT_POS_Y]", "data[1000 - UNIT_POS * 3]", "own[{e} & 7]", "own[n & 7]", "board[{e} % CUBE_DIM]"],
    *[
        "board[UNIT_POS_X]",
        "board[UNIT_POS_Y]",
        "(data if {c} else other)[UNIT_POS]",
        "(5, 3, 9, 1)[{e} & 3]",
    ],
    *[
        "data.view(Vector[i32, 4])[UNIT_POS][1]",
        "plane_sum({e})",
        "plane_max({e})",
        "plane_exclusive_sum({e})",
    ],
    *["plane_shuffle({e}, {e})", "plane_shuffle_xor({e}, {s})", "plane_shuffle_down({e}, n & 3)"],
    *["plane_shuffle_up({e}, {s})", "i32(plane_ballot({c}))"],
]
CONDITIONS = [
    *[
        "{e} < {e}",
        "{e} < {k}",
        "{e} >= {k}",
        "{k} > {e}",
        "{e} <= {e}",
        "{e} == {e}",
        "{k} != {e}",
        "{e} > {k}",
        "u32({e}) < u32({e})",
    ],
    *["{e} & 1 == 0", "({c} and {c})", "({c} or {c})", "(not {c})", "plane_any({c})", "plane_elect()"],
]
RANGES = [
    *["range({e} & 3)", "range(n & 3)", "range(UNIT_POS, 100, CUBE_DIM)", "range(UNIT_POS_X, n, 16)"],
    *["range(UNIT_POS, 128, 64)", "range(UNIT_POS_Y + 2, 0, -3)", "range(0, 4, ({e} & 2) * 2 - 1)"],
]


class Writer:
    def __init__(self, seed, locks):
        self.locks = locks
        self.random = random.Random(seed)
        self.loops = 0

    def fill(self, template, depth):
        holes = {
            "{e}": lambda: self.expression(depth - 1),
            "{c}": lambda: self.fill(self.random.choice(CONDITIONS), depth - 1),
            "{k}": lambda: str(self.random.choice(NUMBERS)),
            "{s}": lambda: str(self.random.randrange(7)),
        }
        for hole, make in holes.items():
            while hole in template:
                template = template.replace(hole, make(), 1)
        return template

    def expression(self, depth):
        if depth <= 0 or self.random.random() < 0.25:
            return f"i32({self.random.choice(NAMES + POSITIONS)})"
        return self.fill(self.random.choice(EXPRESSIONS), depth)

    def block(self, depth, *, uniform, jumps):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, uniform, jumps)
        if not uniform and self.random.random() < 0.3:
            lines.append(self.random.choice(jumps))
        return ["    " + line for line in lines]

    def statement(self, depth, uniform, jumps):
        name, pick = self.random.choice(NAMES), self.random.random()
        if self.locks and self.random.random() < 0.25:
            return self.locked(name, None if uniform else self.random.choice(jumps))
        if depth == 0 or pick < 0.4:
            simple = [f"{name} = {{e}}"] * 4 + [f"{name} += {{k}}", "own[{e} & 7] = {e}", "mine[4] += {e}"]
            return [self.fill(self.random.choice(simple), 3)]
        if uniform and pick < 0.55:
            return [f"shown = {self.expression(2)}", "sync_cube()", "board[UNIT_POS] = shown", "sync_cube()"]
        if uniform and pick < 0.65:
            head = self.random.choice(["if n > 20:", "if CUBE_POS == 1:", "for _ in range(n & 3):"])
            return [head, *self.block(depth - 1, uniform=True, jumps=["return"])]
        if pick < 0.83:
            arms = [self.block(depth - 1, uniform=False, jumps=jumps) for _ in range(2)]
            return [self.fill("if {c}:", 3), *arms[0], *(["else:", *arms[1]] if pick < 0.74 else [])]
        self.loops += 1
        i = f"i{self.loops}"
        body = self.block(depth - 1, uniform=False, jumps=["break", "continue", "continue", "return"])
        if pick < 0.93:
            return [
                f"for {i} in {self.fill(self.random.choice(RANGES), 2)}:",
                f"    {name} = i32({i})",
                *body,
            ]
        return [f"{i} = 0", self.fill(f"while {i} < 3 and {{c}}:", 2), f"    {i} += 1", *body]

    def locked(self, name, jump):
        """Lanes get through one at a time, and some jump away."""
        unlock = "atomic_store(lock[0], 0)"
        leaving = [f"if ({name} + UNIT_POS) % 3 == 0:", f"    {unlock}", f"    {jump}"] if jump else []
        taking = ["while atomic_compare_exchange(lock[0], 0, 1) != 0:", "    pass", "fence()"]
        return [*taking, f"{name} = {name} * 3 + data[n]", *leaving, unlock]

    def kernel(self):
        head = [
            "mine, own = out[CUBE_POS, UNIT_POS], LocalArray(i32, 8)",
            "a, b, c, d = i32(UNIT_POS), i32(UNIT_POS_X), i32(UNIT_POS_Y), i32(n)",
            "board = SharedMemory(i32, CUBE_DIM)",
            "board[UNIT_POS] = data[UNIT_POS]",
            "sync_cube()",
        ]
        body = [line for _ in range(2) for line in self.block(3, uniform=True, jumps=["return"])]
        tail = [f"mine[{at}] = {name}" for at, name in enumerate(NAMES)]
        lines = [*("    " + line for line in head), *body, *("    " + line for line in tail)]
        return "\n".join(["@cube", "def kernel(out, data, other, lock, n: int, wide: int):", *lines])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("locks", [False, True])
def test_agrees_with_the_simulator(seed, locks):
    source = Writer(seed, locks).kernel()
    kernel, cube_dim = load(source).kernel, CUBE_DIMS[seed % len(CUBE_DIMS)]
    data, other = np.random.default_rng(seed).integers(-40, 40, (2, 1024), np.int32)
    outputs = np.zeros((2, 3, np.prod(cube_dim), 5), np.int32)
    # The simulator is slow at a lock, and this one changes no result.
    unlocked = load(source.replace("atomic_compare_exchange(lock[0], 0, 1) != 0", "n < 0")).kernel
    for each, out in zip((unlocked.on("sim"), kernel.on("cpu")), outputs):
        each[3, cube_dim](out, data, other, np.zeros(1, np.int32), 18 + seed % 7, (seed % 5 == 0) << 40)
    np.testing.assert_array_equal(outputs[1], outputs[0], source)

    # The disk cache takes the IR's text to say all that the code depends on.
    compiled = kernel._launcher.latest.variant
    lowered = lower(compiled.kernel.copy(), CPU)
    assert generate(parse_kernel(print_kernel(lowered, lines=False))) == generate(lowered)
