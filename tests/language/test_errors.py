import re

import numpy as np
import pytest

from cube_magic import CompileError, cube
from tests.language.kernels import compiled, error_of, kernel_of
from tests.language.past_the_limits import PAST_THE_LIMITS

# The last line of each body is the one at fault.
MISTAKES = [
    ("s = SharedMemory(f32, n)", "`n` is a run-time argument: annotate it `n: comptime`"),
    ("s = SharedMemory(f32, len(out) + 1)", "the shape of `out` is only known at the launch"),
    ("s = LocalArray(f32, UNIT_POS)", "depends on UNIT_POS"),
    ("for k in range(3):\n    s = LocalArray(f32, k + 1)", "counter of the loop on line 3.*unroll"),
    (
        "k = 2\nif n:\n    k = 4\ns = SharedMemory(f32, k)",
        "`k` is assigned under the run-time control of line 4",
    ),
    ("for k in unroll(i32(out[0])): pass", "read from memory on line 3"),
    ("s = SharedMemory(32, f32)", "the type comes first"),
    ("s = SharedMemory(float, 32)", "such as f32"),
    ("s = SharedMemory(f32, 64 / 2)", "must be an integer.*`//`"),
    ("s = SharedMemory(f32, -1)", "-1"),
    ("s = SharedMemory(f32, 4, align=12)", "power of two"),
    ("SharedMemory(f32, 8)[:4].free()", "only a part"),
    ("out.free()", "only shared memory"),
    ("a, b = SharedMemory(f32), SharedMemory(f32)\n(a if n else b).free()", "chosen at run time"),
    ("s = SharedMemory(f32, 8)\ns[1:5].view(Vector[f32, 4])", "alignment"),
    ("x = out if n else SharedMemory(f32, 4)", "global f32.*shared f32"),
    ("out[n / 2] = 1", "index must be an integer"),
    ("out[0, 1] = 1", "1 axis, but 2 indices"),
    ("out[0] = out + 1", r"index it, as in out\[i\]"),
    ("out(0)", "brackets"),
    ("out.sum()", "no `.sum`"),
    ("a = LocalArray(i32, 1)\na[0] = out[0]", r"Write i32\(x\)"),
    ("a = LocalArray(u8, 1)\na[0] = 300", "300 does not fit in u8"),
    ("x = u32(n) + -1", "-1 does not fit in u32"),
    ("x = n * 2654435761", r"does not fit in index.*u32\(x\)"),
    ("x = out[0] & 1", "must be an integer"),
    ("x = Vector[f32, 3](0)", "1, 2, 4, 8 or 16"),
    ("x = Vector[f32, 4](1, 2)", "one number or 4"),
    ("x = Vector[f32, 4](0) + Vector[f32, 2](0)", "different numbers of lanes"),
    ("if Vector[f32, 4](n): pass", r"any\(v\)"),
    ("x = bitcast(u8, out[0])", "same number of bits"),
    ("atomic_add(out[0] + 1, 1)", "one element of a buffer"),
    ("atomic_add(out, 0, 1)", r"atomic_add\(out\[0\], 1\)"),
    ("atomic_add(out[0])", r"atomic_add\(place, x\)"),
    ("atomic_or(out[0], 1)", "integers, and `out` holds f32"),
    ("atomic_add(LocalArray(i32, 1)[0], 1)", "local memory"),
    ("if n:\n    y = 1\nout[0] = y", "`y` may have no value.*branch on line 3"),
    ("for i in range(n):\n    pass\nout[0] = i", "`i` may have no value.*loop on line 3"),
    ("for i in range(n):\n    total += 1", "`total` may have no value"),
    ("y = None\nif n:\n    y = 1\nout[0] = y", "`y` is the int 1 on one path and None on another"),
    ("y = y + 1", "read before it has a value"),
    ("items = [0]\nif n:\n    items.append(1)", "under run-time control"),
    ("items = [0]\nfor i in range(n):\n    items[0] += 1", "LocalArray"),
    (
        "items = []\nfor k in unroll(2):\n    if n == k: continue\n    items.append(k)",
        "under run-time control",
    ),
    ("a, b = [1], [2]\nc = a if n else b\na[0] = 5", "run-time choice"),
    ("x = [k for k in range(4) if k < n]", "the `if` of a comprehension"),
    ("x = [k for k in range(n)]", "`n` is a run-time argument"),
    ("x = sorted([n, 1])", "the order of `sorted` must be known.*exchanges"),
    ("x = [n, 1].index(1)", "`index` looks at must be known"),
    ("x = np.linalg.norm(out)", "`norm` has no meaning on the device"),
    ("x = np.zeros(4)\nx[0] = n", "LocalArray"),
    ("x = np.random.rand()", "numpy.random"),
    ("x = f'{n}' == '3'", "can only be printed"),
    ("x = '3' not in (f'{n}', '4')", "can only be printed"),
    ("x = 1 // 0", "ZeroDivisionError"),
    ("assert CUBE_DIM == 64, f'got {CUBE_DIM}'", "at compile time: got 32"),
    ("return n", "a kernel cannot return"),
    ("sync_cube", r"sync_cube\(\)"),
    ("sync_cub()", "Did you mean `sync_cube`"),
    ("print('%d' % n)", "f-string"),
    ("print(f'{out[0]:d}')", "format code"),
    ("print(out)", "cannot be printed"),
    ("for i in n: pass", r"range\(n\)"),
    ("a, b = 1, 2, 3", "3 values cannot be unpacked into 2"),
    ("kernel[1, 1](out, n)", "cannot launch another"),
    ("items = [0]\nfor k in range(1):\n    items[k] = 1", "under run-time control.*LocalArray"),
    ("items = [0]\nif n:\n    list.append(items, 1)", "under run-time control"),
    ("items = [0]\nif n:\n    items.__setitem__(0, 1)", "under run-time control"),
    ("items = [0]\nif n:\n    items *= 2", "under run-time control"),
    ("items = {0}\nif n:\n    items.difference_update({0})", "under run-time control"),
    ("a = np.zeros(2)\nif n:\n    a.fill(1)", "under run-time control"),
    ("rows = [[n], [2]]\nrow = rows[n]\nrows[0][0] = 7", "run-time choice"),
    ("a, b = [n], [2]\nc = select(n, a, b)\na[0] = 7", "run-time choice"),
    ("a = LocalArray(f32, (2, 2))\na[:] = a[1], a[0]", "may overlap"),
    ("x = out.dtype == float", "np.issubdtype"),
    ("x = ABSOLUTE_POS.x", "ABSOLUTE_POS_X"),
    ("x = n.bit_count()", "count_ones"),
    ("x = out[0].astype(f16)", r"f32\(x\)"),
    ("x = n * 1j", "no complex type"),
    ("x = out[[0, 1]]", "Gather in a loop"),
    ("x = {1: 5}[n]", "`match`"),
    ("x = (k for k in range(3))", "cannot be kept for later"),
    ("x = min([])", "no items"),
    ("x = min((LocalArray(f32, 1) for _ in out), key=len)", "Search for its position"),
    ("x = -1\nfor i in range(n):\n    x &= u64(i)", r"Write u64\(...\)"),
    ("x = (lambda a: a)(a=1, **{'a': 2})", "given twice"),
    ("try: pass\nfinally: pass", "`try` is not supported"),
    ("raise ValueError", "`raise` is not supported.*assert"),
    ("with out: pass", "`with` is not supported"),
    ("import math", "`import` is not supported"),
    ("global K", "`global` is not supported"),
    ("del n", "`del` is not supported"),
    ("yield 1", "`yield` is not supported"),
    ("class A: pass", "`class` is not supported"),
    ("x = out @ out", "`@` is not supported"),
    ("x = open('f')", "`open` is not supported"),
    ("i = cuda.threadIdx.x", "UNIT_POS_X"),
    ("i = blockIdx.y", "CUBE_POS_Y"),
    ("i = cuda.grid(1)", "ABSOLUTE_POS"),
    ("__syncthreads()", r"sync_cube\(\)"),
    ("i = tl.program_id(0)", "CUBE_POS_X"),
    ("s = cuda.shared.array(4, f32)", "SharedMemory"),
    ("atomicAdd(out[0], 1)", r"atomic_add\(b\[i\], x\)"),
    ("x = __shfl_down_sync(0, n, 1)", "plane_shuffle_down"),
    ("x = float32(n)", "written f32"),
    ("x = sqrtf(out[0])", r"sqrt\("),
    ("x = fabs(out[0])", r"written abs\("),
    ("x = maximum(out[0], 0)", r"written max\("),
    ("printf('%d', n)", "written print"),
    ("print('{}'.format(n))", "f-string"),
    ("x = np.sum(out)", "numpy's `sum` has no meaning.*Python's own `sum`"),
    ("x = out.size(0)", r"b.shape\[k\]"),
    ("x = out.numel()", "Write b.size"),
    ("x = out[0].exp()", r"Write exp\(x\)"),
    ("x = Fragment(f32, (16, 8)).sum(1)", "row_sum"),
    ("x = Fragment(f32, (16, 8)) + out[:8]", r"load_fragment.*reshape\(1, -1\)"),
    ("x = load_fragment(out[:8])", r"reshape\(1, -1\)"),
    ("s = SharedMemory(f32)\ns.value = 0\nif n:\n    s = out[0]\nout[0] = s", "stores nothing.*b.value = x"),
]


@pytest.mark.parametrize(("body", "says"), MISTAKES)
def test_mistake(body, says):
    error = error_of(body)
    assert re.search(says, str(error), re.DOTALL), error
    assert error.line == (3 if body.startswith("try") else 3 + body.count("\n"))
    assert "^" in str(error)


def test_an_error_shows_the_line_a_caret_and_the_calls():
    before = """
        def inner(σ):
            return 'σ' and SharedMemory(f32, σ)

        def outer(size):
            return inner(size + 1)
    """
    error = error_of("s = outer(n)", before)
    assert re.sub(r"<test \w+>", "<cell>", str(error)).splitlines() == [
        "the shape of shared memory must be known at compile time, but `n` is a run-time argument: "
        "annotate it `n: comptime`",
        "  <cell>, line 2, in inner",
        "    return 'σ' and SharedMemory(f32, σ)",
        "                   ^^^^^^^^^^^^^^^^^^^^",
        "  called from <cell>, line 5, in outer: return inner(size + 1)",
        "  called from <cell>, line 9, in kernel: s = outer(n)",
    ]


@pytest.mark.parametrize(
    ("before", "body", "says"),
    [
        ("DATA = np.ones(3)", "out[0] = DATA[0]", "Pass it as an argument"),
        ("CUBE_DIM = 256", "out[0] = CUBE_DIM", "hides the language's CUBE_DIM"),
        ("del sync_cube", "sync_cube()", "from cube_magic import sync_cube"),
        ("from time import time", "out[0] = time()", "`time.time`"),
        ("import random\ndef noise(): return random.random()", "out[0] = noise()", "`random[.`]"),
        ("def noise(): return np.random.rand()", "out[0] = noise()", "`numpy.random"),
        ("rng = np.random.default_rng()", "out[0] = rng.random()", "`numpy.random"),
        ("import datetime", "out[0] = datetime.datetime.now().second", "`datetime.now`"),
        ("import os", "out[0] = int(os.getenv('TILE', 4))", "`os.getenv`"),
        ("import os\ndef tile(): return int(os.environ['TILE'])", "out[0] = tile()", "`os.Environ`"),
        ("from os import urandom", "out[0] = urandom(1)[0]", "urandom`"),
        ("def tile(): return int(open('tile.txt').read())", "out[0] = tile()", "open`"),
        ("from pathlib import Path", "out[0] = int(Path('tile.txt').read_text())", "`pathlib"),
        ("def tile(): return np.load('tile.npy').item()", "out[0] = tile()", "`numpy.load`"),
        ("TAPS = map(float, '123')", "for tap in TAPS: out[0] += tap", "uses an iterator"),
        ("IDS = iter(range(9))\ndef fresh(): return next(IDS)", "out[0] = fresh()", "uses an iterator"),
        ("LOG = []", "LOG.append(1)", "from outside the kernel"),
        ("LOG = {'a': []}", "[LOG['a']][0].append(1)", "from outside the kernel"),
        ("def noise():\n    import random\n    return random.random()", "out[0] = noise()", "`random[.`]"),
        ("def bump(c): c[0] += 1", "c = [0]\nfor i in range(n): bump(c)", "under run-time control"),
        (
            "class C:\n    def bump(self): self.k = 1",
            "c = C()\nif n: c.bump()",
            "C cannot be changed under run-time control",
        ),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass C: k: int\na, b = C(1), C(2)",
            "out[0] = (a if n else b).k",
            "on one path",
        ),
        ("class P:\n    def __init__(self, x): pass", "P(n)", "NamedTuple"),
        ("def f(x): return 1 / x", "out[0] = f(0)", "raised in `f`, line 1"),
        ("def f(a, b): return a", "f(n)", r"missing a required argument: 'b'.*\(a, b\)"),
        ("@cube\ndef f(x: Array[i32]): pass", "f(out)", r"takes Array\[i32\]"),
        ("@cube\ndef f(k: comptime): pass", "f(n)", "`n` is a run-time argument"),
        ("def f(x):\n    if x: return 1", "out[0] = f(n)", "the int 1 on one path and None on another"),
    ],
)
def test_mistake_outside_the_kernel(before, body, says):
    assert re.search(says, str(error_of(body, before)), re.DOTALL)


def test_another_compilers_type_is_not_just_unequal():
    float32 = type("Float", (), {"__module__": "numba.core.types"})()
    assert "another compiler" in str(error_of("out[0] = out.dtype == T", T=float32))


def test_a_bad_annotation():
    with pytest.raises(CompileError, match=r"`np.ndarray` is not an annotation") as caught:
        kernel_of("pass", "x: np.ndarray").compile(np.zeros(1))
    assert caught.value.line == 2


def test_a_function_with_no_source():
    with pytest.raises(CompileError, match="no source text"):
        cube(eval("lambda out: None")).compile(np.zeros(1))


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_past_a_limit(name, monkeypatch):
    # benchmarks/refusals.py goes the whole way.
    for limit in ("trace.emitter.MAX_STEPS", "trace.inlining.MAX_STEPS"):
        monkeypatch.setattr(f"cube_magic.frontend.{limit}", 50_000)
    monkeypatch.setattr("cube_magic.frontend.trace.emitter.MAX_OPS", 8_000)
    body, limit = PAST_THE_LIMITS[name]
    assert limit in str(error_of(body))


def test_just_inside_the_limits():
    chain = "if n == 0: out[0] = 0\n" + "".join(f"elif n == {k}: out[{k}] = {k}\n" for k in range(1, 99))
    assert "98" in compiled(chain).cuda_source
    assert "store" in compiled("f = lambda x, d: f(x + 1, d - 1) if d else x\nout[0] = f(n, 98)").ir
