import pytest

from tests.language.kernels import compiled, error_of

FRAGMENTS = "a, acc = Fragment(f16, (16, 16)), Fragment(f32, (16, 16))\n"
PAIR = "import collections, dataclasses\nPair = collections.namedtuple('Pair', 'a b')"


@pytest.mark.parametrize(
    ("body", "line", "says"),
    [
        (FRAGMENTS + "mma(a, a.T, acc)", 1, "the result of `mma` is lost"),
        ("x = out[0]\nplane_sum(x)\nout[0] = x", 1, "the result of `plane_sum` is lost"),
        ("fma(out[1], out[2], out[0])", 0, "the result of `fma` is lost"),
        ("i = 0\n++i", 1, "this result is lost"),
        ("out[0] == 1", 0, "this result is lost"),
        ("for k in unroll(3):\n    out[0] + k", 1, "this result is lost"),
        ("if n < len(out):\n    out = n * 2", 1, "write out[i] = ..."),
        (FRAGMENTS + "out = acc", 1, "write out[i] = ..."),
        ("mean = SharedMemory(f32)\nmean = out[0]\nout[1] = mean", 1, "write mean.value = ..."),
        ("def put(to, x):\n    to = x\nput(out, n)", 1, "write to[i] = ..."),
        ("max(out[0], 0)", 0, "the result of `max` is lost"),
        ("abs(n)", 0, "the result of `abs` is lost"),
        ("f16(out[0])", 0, "the result of `f16` is lost"),
        ("np.sqrt(out[0])", 0, "the result of `np.sqrt` is lost"),
        ("p = Pair(n, 1)\np._replace(a=2)", 1, "the result of `p._replace` is lost"),
        ("x = LocalArray(f32, 4)\nif len(out):\n    out = x[:]", 2, "write out[:] = ..."),
        ("n += out[0]", 0, "atomic_add(n[0], ...)"),
        ("n = n + out[0]", 0, "Pass an array"),
        ("for v in out:\n    n += v", 1, "Pass an array"),
        ("def add(total, x):\n    total += x\nadd(out[0], n)", 1, "Return the new value"),
        ("for v in out:\n    v = 0", 1, "Store it, as in b[i] = v"),
        ("v = out[n]\nv *= 2", 1, "Store it, as in b[i] = v"),
        ("for v in out:\n    v += 1", 1, "`v` is a copy of an element"),
        ("out[0]: 1", 0, "write `=` in place of `:`"),
    ],
)
def test_a_statement_that_loses_its_result_is_refused(body, line, says):
    error = error_of(body, PAIR)
    assert error.line - 5 == line and says in str(error)


@pytest.mark.parametrize(
    "body",
    [
        "'A docstring.'\n...",
        "atomic_add(out[0], 1)",
        "n and atomic_add(out[0], 1)",
        "def clamp(x):\n    out[0] = x\n    return x\nclamp(n)",
        "items = [n]\nitems.pop()",
        "def first(x):\n    x = x[0]\n    return x\nout[1] = first(out)",
        "for k in unroll(2):\n    t = k\n    out[0] = t\n    t = out[1:]\n    t[0] = 1",
        "a, b = out[:2], out[2:]\na[0] = 1\na = b",
        "any(atomic_add(out[i], 1) > 2 for i in range(n))",
        "out[n] = 1\nn += 4\nout[n] = 2\nn += 4",
        "while n < 9:\n    n += 1",
        "def put(): out[0] = n\nn += 1\nput()",
        "other = out[1:]\nfor k in range(n):\n    out[0] = k\n    out = other",
        "out.reshape(2, 2)",
        "v = out[0]\nout[1] = v\nv += 1",
        "v: f32\nv = 1\nout[0] = v",
    ],
)
def test_effects_and_reused_names_are_silent(body):
    assert not compiled(body).warnings
