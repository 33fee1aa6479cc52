"""What Python is handed at compile time must be pure. The kernel depends on what it can read, and on no more."""

import numpy as np
import pytest

from tests.language.kernels import error_of, kernel_of
from tests.support import load

HEAD = "import collections, contextvars, dataclasses, functools, itertools, logging, types, typing\n"
HEAD += "def two(self): return 2\ndef no(self): return False\n"
SETTINGS = """
class Settings:
    def __init__(self): self.k, self.losses, self.rng = 1, [], np.random.default_rng()
    def get(self): return self.k
    def indirect(self): return self.get()
    def save(self): open("settings", "w")
cfg = Settings()
"""
RECORD = "@dataclasses.dataclass(frozen=True)\nclass R:\n  v: int\n  "


def launcher(before, value):
    module = load(f"{HEAD}{before}\n@cube(backend='sim')\ndef k(out, n): out[0] = {value}")

    def launch(change=""):
        exec(change, module.globals)
        module.k[1, 1](out := np.zeros(1, np.int32), 1)
        return out[0], module.k.latest.compiled

    return launch


@pytest.mark.parametrize(
    ("before", "value", "change"),
    [
        ("w = [1]\nf = functools.partial(lambda w, v: w[0] * v, w)", "f(n)", "w[0] = 2"),
        ("w = [1]\nf = functools.partial(lambda w, v: w[0] * v, w)", "f(1)", "w[0] = 2"),
        ("D = {'a': {'b': [1]}}", "D['a']['b'][0]", "D['a']['b'][0] = 2"),
        ("D = {}", "D.get('a', 1)", "D['a'] = 2"),
        ("D = {'a': [1]}", "sum(v[0] for v in D.values())", "D['a'][0] = 2"),
        ("D = {'a': 1}", "len(D)", "D['b'] = 0"),
        ("D = {'a': 1}", "1 + ('b' in D)", "D['b'] = 0"),
        ("D = {'a': 1}", "(lambda a: a)(**D)", "D['a'] = 2"),
        ("D = {'a': 1}\ndef h(): return D['a']", "h()", "D['a'] = 2"),
        ("D = {'a': 1}\ndef h(): return len(next(iter(D)))", "h()", "D['ab'] = D.pop('a')"),
        ("S = {1}", "max(S)", "S.add(2)"),
        ("A = np.ones(2)\ndef h(): return int(A[1])", "h()", "A[1] = 2"),
        ("Q = collections.deque([1])", "Q[0]", "Q.appendleft(2)"),
        (SETTINGS, "cfg.indirect()", "cfg.k = 2"),
        (SETTINGS, "cfg.indirect()", "Settings.get = lambda self: 2"),
        (SETTINGS + "h = lambda: [cfg][0].get()", "h()", "cfg.k = 2"),
        ("@functools.cache\ndef the(): return types.SimpleNamespace(k=1)", "the().k", "the().k = 2"),
        (
            "@functools.lru_cache\ndef the(): return types.SimpleNamespace(k=1)\nh = lambda: the().k",
            "h()",
            "the().k = 2",
        ),
        ("class C:\n  __slots__ = 'k'\nc = C()\nc.k = 1\nh = lambda: [c][0].k", "h()", "c.k = 2"),
        ("K = 1\nf = np.vectorize(lambda v: v * K)", "int(f(1))", "K = 2"),
        ("K = 1\n" + RECORD + "k: int = dataclasses.field(default_factory=lambda: K)", "R(n).k", "K = 2"),
        ("K = 1\n" + RECORD + "def __post_init__(self): object.__setattr__(self, 'v', K)", "R(n).v", "K = 2"),
        (RECORD + "k = property(lambda self: self.v)", "R(n).k", "R.k = property(two)"),
        (RECORD + "pass", "1 + (not R(n))", "R.__bool__ = no"),
        ("def h(v, w=[1]): return v * w[0]", "h(n)", "h.__defaults__[0][0] = 2"),
    ],
)
def test_the_next_launch_sees_the_change(before, value, change):
    launch = launcher(before, value)
    (first, compiled), (_, again) = launch(), launch()
    assert first == 1 and again is compiled
    assert launch(change)[0] == 2


@pytest.mark.parametrize(
    ("before", "value", "change"),
    [
        ("D = {'a': 1, 'losses': []}", "D['a']", "D['losses'].append(1); D['step'] = 1"),
        ("D = {'a': 1, 'losses': []}", "D.get('a')", "D['losses'].append(1); D['step'] = 1"),
        ("D = {'a': 1, 'losses': []}\ndef h(): return D['a']", "h()", "D['losses'].append(1)"),
        (SETTINGS, "cfg.k", "cfg.losses.append(1); cfg.rng.random()"),
        (SETTINGS, "cfg.indirect()", "cfg.losses.append(1); cfg.step = 1"),
        (SETTINGS + "def h(c): return c.k", "h(cfg)", "cfg.losses.append(1)"),
        (SETTINGS + "@cube\ndef h(c, v): return c.k * v", "h(cfg, n)", "cfg.losses.append(1)"),
        ("K = 1000", "K - 999", "K = int('1000')"),
        ("@functools.cache\ndef h(v): return v", "h(1)", "h(5)"),
        ("memo = {}\ndef h(v): return memo.setdefault(v, v)", "h(1) * h(2) - 1", ""),
        ("class C:\n  k = functools.cached_property(lambda self: 1)\nc = C()\nh = lambda: c.k", "h()", ""),
        ("def h():\n  logging.getLogger('a').debug('b')\n  return 1", "h()", ""),
        ("import sys", "int(sys.float_info.max > 0) * (lambda: sys.float_info.radix - 1)()", ""),
        ("def h(v):\n  assert v > 0\n  return int(np.finfo(np.float32).eps < v)", "h(1)", ""),
    ],
)
def test_what_was_not_read_does_not_compile_again(before, value, change):
    launch = launcher(before, value)
    first, compiled = launch()
    assert first == 1 and launch(change) == (1, compiled)


@pytest.mark.parametrize(
    ("before", "body", "says"),
    [
        ("seen = []\ndef h():\n  seen.append(0)\n  return len(seen)", "out[0] = h()", "changes a list"),
        ("k = 0\ndef h():\n  global k\n  k += 1\n  return k", "out[0] = h()", "from outside the kernel"),
        ("class C:\n  def on(self): self.k = 1\nc = C()", "if n: c.on()", "changes a C"),
        (
            "class C:\n  k = 0\n  def up(self):\n    C.k += 1\n    return C.k",
            "out[0] = C().up()",
            "changes a type",
        ),
        (
            "ids = itertools.count()\nclass C: k = property(lambda _: next(ids))\nc = C()",
            "out[0] = c.k",
            "each time",
        ),
        ("V = contextvars.ContextVar('v', default=1)", "out[0] = V.get()", "contextvars"),
        (
            "import configparser\ndef h(): return configparser.ConfigParser().read('a')",
            "x = h()",
            "configparser",
        ),
        (
            "import threading\nmine = threading.local()\nmine.k = 1\nh = lambda: mine.k",
            "out[0] = h()",
            "thread",
        ),
        (SETTINGS + "h = lambda: [cfg][0].rng.random()", "out[0] = h()", "numpy.random"),
        ("def h(): return globals()['K']\nK = 1", "out[0] = h()", "`globals`"),
    ],
)
def test_what_is_not_pure_is_refused(before, body, says):
    assert says in str(error_of(body, HEAD + before))


def test_a_helper_that_needs_the_device_changes_a_list_once():
    before = "def push(items):\n    items.append(1)\n    return UNIT_POS + 1"
    kernel = kernel_of("items = []\nout[0] = push(items) + len(items)", "out", before)
    kernel.on("sim")[1, 1](out := np.zeros(1, np.int32))
    assert out[0] == 2


def test_a_helper_with_an_assert_that_pytest_rewrote():
    from cube_magic import cube

    def doubled(n):
        assert n > 0
        return 2 * n

    @cube(backend="sim")
    def kernel(out):
        out[0] = doubled(4)

    kernel[1, 1](out := np.zeros(1, np.int32))
    assert out[0] == 8
