"""Which values, branches and barriers are the same for a whole cube, or a whole plane."""

import textwrap

import pytest

from cube_magic import pipeline
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam, ScalarParam
from cube_magic.ir.types import I32
from cube_magic.language.function import CubeFunction
from tests.support import load


def analyse(body, cube_dim=(128, 1, 1), overlap=None, optimized=False):
    source = "def kernel(x: Array[i32], out: Array[i32], n: i32):\n    u = UNIT_POS\n"
    function = CubeFunction(load(source + textwrap.indent(textwrap.dedent(body), "    ")).kernel)
    arrays = (ArrayParam(name, I32, 1, overlap=overlap) for name in ("x", "out"))
    specialisation = pipeline.Specialisation((*arrays, ScalarParam("n", I32)), cube_dim)
    if optimized:
        return Uniformity(pipeline.compile_kernel(function, specialisation).kernel)
    return Uniformity(pipeline.as_written(function, specialisation))


def scope_of_last_branch(uniformity):
    *_, branch = (op for op in uniformity.kernel.walk() if op.kind is ops.IF)
    (condition,) = branch.operands
    assert uniformity.is_divergent(branch) != uniformity.is_uniform(condition)
    assert (branch in uniformity.planes.divergent) != uniformity.is_plane_uniform(condition)
    return (
        "cube"
        if uniformity.is_uniform(condition)
        else "unit"
        if (branch in uniformity.planes.divergent)
        else "plane"
    )


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize(
    ("condition", "cube_dim", "scope"),
    [
        ("n > len(x) + CUBE_POS", (128, 1, 1), "cube"),
        ("x[n] > 0", (128, 1, 1), "cube"),
        ("uniform(x[u]) > 0", (128, 1, 1), "cube"),
        ("plane_shuffle(n, u) > 0", (128, 1, 1), "cube"),
        ("PLANE_POS == 0", (128, 1, 1), "plane"),
        ("UNIT_POS < 64", (128, 1, 1), "plane"),
        ("UNIT_POS < 64", (16, 8, 1), "plane"),
        ("u & 32 != 0", (100, 1, 1), "plane"),
        ("CUBE_POS * 4 + PLANE_POS < n", (128, 1, 1), "plane"),
        ("x[PLANE_POS] > 0", (128, 1, 1), "plane"),
        ("UNIT_POS_Y < n", (32, 4, 1), "plane"),
        ("plane_sum(u) > n", (128, 1, 1), "plane"),
        ("plane_any(u == n)", (128, 1, 1), "plane"),
        ("ABSOLUTE_POS // PLANE_DIM < n", (128, 1, 1), "plane"),
        ("ABSOLUTE_POS_X >> 6 < n", (32, 4, 1), "plane"),
        ("ABSOLUTE_POS // PLANE_DIM < n", (48, 1, 1), "unit"),
        ("(ABSOLUTE_POS + 1) // PLANE_DIM < n", (128, 1, 1), "unit"),
        ("(ABSOLUTE_POS + n) // PLANE_DIM < n", (128, 1, 1), "unit"),
        ("(u + 32 * x[u]) // PLANE_DIM < n", (128, 1, 1), "unit"),
        ("ABSOLUTE_POS // 48 < n", (128, 1, 1), "unit"),
        ("UNIT_POS <= 64", (128, 1, 1), "unit"),
        ("UNIT_POS < n", (128, 1, 1), "unit"),
        ("UNIT_POS_Y < n", (48, 4, 1), "unit"),
        ("plane_elect()", (128, 1, 1), "unit"),
        ("plane_inclusive_sum(n) > 3", (128, 1, 1), "unit"),
        ("atomic_add(x[0], 1) > 0", (128, 1, 1), "unit"),
        ("atomic_load(x[0]) > 0", (128, 1, 1), "unit"),
        ("out[0] > 0", (128, 1, 1), "unit"),
    ],
)
def test_condition(condition, cube_dim, scope, optimized):
    uniformity = analyse(f"if {condition}:\n    atomic_add(out[1], 1)", cube_dim, optimized=optimized)
    assert scope_of_last_branch(uniformity) == scope


@pytest.mark.parametrize(
    ("body", "scope"),
    [
        ("k = 0\nif n > 1: k = 1", "cube"),
        ("k = 0\nif PLANE_POS > 1: k = 1", "plane"),
        ("k = 0\nif u > 1: k = 1", "unit"),
        ("if u > 1: k = n\nelse: return", "cube"),
        ("k = 0\nfor i in range(n): k += i", "cube"),
        ("k = 0\nfor i in range(u): k += 1", "unit"),
        ("k = a = b = 0\nfor i in range(n): k, a, b = a, b, u", "unit"),
        ("k = 0\nwhile k < u: k += 1", "unit"),
        ("k = 0\nwhile k < n:\n k += 1\n if x[u] == k: break", "unit"),
        ("k = 0\nwhile k < n:\n k += 1\n if x[u] == k: return", "cube"),
        ("k = 0\nwhile k < n:\n k += 1\n if x[u] == k: continue\n out[u] = 1", "cube"),
        ("k = 0\nfor i in range(n):\n if x[u] == i: continue\n k += 1", "unit"),
        ("k = 0\nfor i in range(n):\n k += 1\n if u == i: continue\n if i == 3: break", "unit"),
        ("def f():\n for i in range(n):\n  if i == u: return i\n return 0\nk = f()", "unit"),
        ("def f():\n for i in range(u):\n  if i == n: return 1\n return 0\nk = f()", "unit"),
        ("def f():\n for i in range(n):\n  if x[i] == 3: return i\n return 0\nk = f()", "cube"),
        ("a = LocalArray(i32, 4)\na[n] = n\nk = a[0]", "cube"),
        ("a = LocalArray(i32, 4)\nif u > 1: a[n] = n\nk = a[0]", "unit"),
        ("a = LocalArray(i32, 4)\nk = 0\nfor i in range(n):\n k = a[0]\n a[i] = u", "unit"),
        ("s = SharedMemory(i32, 128)\ns[u] = u\nsync_cube()\nk = s[0]", "cube"),
        ("s = SharedMemory(i32, 128)\ns[u] = u\nk = s[0]", "unit"),
        ("s = SharedMemory(i32, 128)\ns[u] = u\nsync_cube()\nk = s[0]\ns[u] = 0", "unit"),
        ("s = SharedMemory(i32, 128)\ns[u] = u\nsync_cube()\nk = s[0]\nsync_cube()\ns[u] = 0", "cube"),
        ("s = SharedMemory(i32, 128)\ns[u] = u\nsync_cube()\nk = s[PLANE_POS]", "plane"),
        ("s = SharedMemory(i32, 128)\ns[u] = u\nk = s[PLANE_POS]", "unit"),
    ],
)
def test_variable(body, scope):
    assert scope_of_last_branch(analyse(f"{body}\nif k > 0: out[1] = 1")) == scope


def test_a_read_of_an_argument_that_overlaps_a_written_one_varies():
    assert scope_of_last_branch(analyse("if x[0] > 0: out[1] = 1", overlap=0)) == "unit"


def proved_barriers(body):
    uniformity = analyse(body)
    return [uniformity.is_proved(op) for op in uniformity.kernel.walk() if op.kind is ops.BARRIER]


UNTIL_DONE = """
    done = SharedMemory(bool)
    if u == 0:
        done.value = False
    sync_cube()
    while not done.value:
        out[u] += 1
        {}
        if u == 0:
            done.value = out[0] > n
        {}
"""


def test_a_loop_on_a_shared_flag_needs_a_barrier_on_each_side_of_the_write():
    assert proved_barriers(UNTIL_DONE.format("sync_cube()", "sync_cube()")) == [True, True, True]
    assert proved_barriers(UNTIL_DONE.format("pass", "sync_cube()")) == [True, False]
    assert proved_barriers(UNTIL_DONE.format("sync_cube()", "pass")) == [True, False]


@pytest.mark.parametrize(
    ("body", "proved"),
    [
        ("for i in range(x[0]): sync_cube()", [True]),
        ("if u < n: sync_cube()\nsync_cube()", [False, True]),
        ("if u < n: sync_cube()\nelse: return", [True]),
        ("if u < n: sync_cube()\nelse: sync_cube()", [False, False]),
        ("if u < n:\n sync_cube()\n return\nsync_cube()", [False, True]),
        ("if u < n:\n if n > 3: return\nelse: sync_cube()", [False]),
        ("for i in range(n):\n sync_cube()\n if u == i: continue\n sync_cube()", [True, False]),
        ("for i in range(n):\n sync_cube()\n if u == i: break\nsync_cube()", [False, True]),
        ("for i in range(n):\n for j in range(n):\n  if u == j: break\n sync_cube()", [True]),
        ("for i in range(n):\n if u == i:\n  if n > 2: break\n  return\n sync_cube()", [False]),
        (
            "def f():\n for i in range(n):\n  sync_cube()\n  if u == i: return\n sync_cube()\nf()",
            [False, False],
        ),
    ],
)
def test_barriers(body, proved):
    assert proved_barriers(body) == proved
