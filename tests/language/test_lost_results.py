import warnings

import pytest

from tests.language.kernels import compiled

FRAGMENTS = "a, acc = Fragment(f16, (16, 16)), Fragment(f32, (16, 16))\n"


def warnings_of(body):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [(warning.line - 3, warning.message) for warning in compiled(body).warnings]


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
    ],
)
def test_a_lost_result_gets_one_warning(body, line, says):
    [(where, message)] = warnings_of(body)
    assert where == line and says in message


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
    ],
)
def test_effects_and_reused_names_get_none(body):
    assert warnings_of(body) == []
