"""What Python is handed at compile time must be pure. The kernel depends on what it can read, and on no more."""

import sys

import numpy as np
import pytest

from tests.language.kernels import error_of, kernel_of
from tests.support import load

HEAD = "import collections, contextvars, dataclasses, functools, itertools, logging, types, typing\n"
HEAD += "import argparse, copy, datetime, enum, operator, os, pathlib\n"
HEAD += "def two(self): return 2\ndef no(self): return False\n"
SETTINGS = """
class Settings:
    def __init__(self): self.k, self.losses, self.rng = 1, [], np.random.default_rng()
    def get(self): return self.k
    def indirect(self): return self.get()
    def save(self): open("settings", "w")
cfg = Settings()
"""
SETTINGS += "def tile(c): return c.k\n"
OPTIONS = """
@dataclasses.dataclass
class Options:
    k: int = 1
    path: pathlib.Path = pathlib.Path("runs")
    rng: object = np.random.default_rng()
cfg = Options()
def tile(c): return c.k
"""
ARGUMENTS = "cfg = argparse.Namespace(k=1, step=0, path=pathlib.Path('runs'))\ndef tile(c): return c.k\n"
OWN_K = "K = 1\nclass C:\n  def sum(self, **_): return K\n  k = property(sum)\nc = C()\n"
RECORD = "@dataclasses.dataclass(frozen=True)\nclass R:\n  v: int\n  "


def launcher(before, value):
    module = load(f"{HEAD}{before}\n@cube(backend='sim')\ndef k(out, n): out[0] = {value}")

    def launch(change=""):
        exec(change, module.globals)
        module.k[1, 1](out := np.zeros(1, np.int32), 1)
        return out[0], module.k._launcher.latest.variant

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
        ("D = {'a': np.ones(2, int)}", "D['a'][n]", "D['a'][1] = 2"),
        ("def h(i, w=np.ones(2, int)): return w[i]", "h(n)", "h.__defaults__[0][1] = 2"),
        ("D = {'a': np.ma.array([1, 1], mask=[0, 1])}", "int(D['a'].sum())", "D['a'].mask[1] = False"),
        ("D = {'a': [1]}\nV = D.values()", "sum(v[0] for v in V)", "D['a'][0] = 2"),
        ("D = {'a': 1}\nV = D.keys()", "len(V) * n", "D['b'] = 0"),
        ("D = {'a': 1}", "2 - (D.keys() == {'a'})", "D['b'] = 0"),
        ("D = {'a': 1}\nget = D.get", "get('a')", "D['a'] = 2"),
        (OPTIONS + "h = lambda: tile(cfg)", "h()", "cfg.k = 2"),
        ("c = dataclasses.make_dataclass('C', ['k'])(1)", "dataclasses.astuple(c)[0]", "c.k = 2"),
        (ARGUMENTS + "h = lambda: tile(cfg)", "h()", "cfg.k = 2"),
        (SETTINGS + "h = lambda: tile(cfg)", "h()", "cfg.k = 2"),
        (SETTINGS, "copy.copy(cfg).k", "cfg.k = 2"),
        (SETTINGS + "NAME = 'k'\nh = lambda: vars(cfg)[NAME]", "h()", "cfg.k = 2"),
        ("class C: k = 1\nc = C()\ndef h():\n  match c:\n    case C(k=v): return v", "h()", "c.k = 2"),
        ("class C: __eq__ = lambda a, b: vars(a) == vars(b)\na, b = C(), C()", "2 - (a == b)", "a.k = 0"),
        ("class C: k = 1\nc = C()\nh = lambda: [c][0].k", "h()", "c.k = 2"),
        ("class C: k = 1\nclass D(C): pass\nh = lambda: D.k", "h()", "D.k = 2"),
        (OWN_K, "np.sum(c)", "K = 2"),
        (OWN_K + "h = lambda end: getattr(c, 's' + end)()", "h('um')", "K = 2"),
        (OWN_K + "h = operator.attrgetter('k')", "h(c)", "K = 2"),
        (OWN_K + "h = lambda: int('{0.k}'.format(c))", "h()", "K = 2"),
        (OWN_K + "C.part = property(lambda self: types.SimpleNamespace(k=K))", "c.part.k", "K = 2"),
        (OWN_K + "C.__init__ = lambda s: setattr(s, 'j', K)\nh = lambda: type(c)().j", "h()", "K = 2"),
        (
            "K = 1\nclass M(type): k = property(lambda _: K)\nC = M('C', (), {})\nh = lambda: C.k",
            "h()",
            "K = 2",
        ),
        ("K = 1\nh = functools.singledispatch(no)\nh.register(int, lambda v: K)", "h(0)", "K = 2"),
        ("K = 1\nh = np.frompyfunc(lambda v: K, 1, 1)", "h(0)", "K = 2"),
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
        (SETTINGS + "h = lambda: int(np.ceil(tile(cfg)))", "h()", "cfg.losses.append(1); cfg.step = 1"),
        (SETTINGS, "tile(c=cfg)", "cfg.losses.append(1)"),
        (SETTINGS, "getattr(cfg, 'k', 5) * hasattr(cfg, 'k')", "cfg.losses.append(1)"),
        (
            SETTINGS,
            "isinstance(cfg, (int, Settings)) * (type(cfg) is Settings) if cfg else 0",
            "cfg.step = 1",
        ),
        (SETTINGS + "Settings.one = classmethod(lambda cls: 1)", "cfg.one()", "cfg.losses.append(1)"),
        (ARGUMENTS, "tile(cfg)", "cfg.step += 1"),
        (ARGUMENTS + "h = lambda: len(os.path.basename(cfg.path.stem)) - 3", "h()", "cfg.step += 1"),
        ("A = np.zeros(1)\nh = lambda: A.shape[0]", "h()", "A[0] = 5"),
        ("h = lambda: datetime.timedelta(1).days", "h()", ""),
        ("E = enum.StrEnum('E', 'a')", "int(E.a.startswith('a'))", ""),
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
        ("def h(): return datetime.datetime.now().second", "out[0] = h()", "`datetime.now`"),
        (ARGUMENTS, "out[0] = cfg.path.exists()", "`pathlib.exists`"),
        ("def h():\n  import numpy\n  return numpy.random.rand()", "out[0] = h()", "numpy.random"),
        ("class C: k = property(lambda _: [np.random.rand()])\nc = C()", "out[0] = c.k[0]", "numpy.random"),
        ("D = {'a': np.ma.array([1, 2], mask=[0, 1])}", "out[0] = D['a'][n]", "MaskedConstant"),
        ("def h(): return globals()['K']\nK = 1", "out[0] = h()", "`globals`"),
    ],
)
def test_what_is_not_pure_is_refused(before, body, says):
    assert says in str(error_of(body, HEAD + before))


def test_an_unhashable_part_of_a_hashable_global():
    launch = launcher(
        "class C:\n  def __init__(self, k): self.k = k\n  __hash__ = lambda _: hash([])\nc = C(1)", "c.k"
    )
    assert [launch()[0], launch("c = C(2)")[0]] == [1, 2]


@pytest.mark.parametrize(
    "reads",
    [
        "from .settings import K; return K",
        "from . import settings; return settings.K",
        "from tiles.settings import K; return K",
        "import tiles.settings; return tiles.settings.K",
    ],
)
def test_a_helper_that_imports_a_module_of_its_package(reads, tmp_path, monkeypatch):
    (package := tmp_path / "tiles").mkdir()
    (package / "__init__.py").write_text(f"def size(): {reads}")
    (package / "settings.py").write_text("K = 1")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        launch = launcher("import tiles", "tiles.size()")
        first, compiled = launch()
        assert first == 1 and launch() == (1, compiled)
        assert launch("tiles.settings.K = 2")[0] == 2
    finally:
        del sys.modules["tiles"], sys.modules["tiles.settings"]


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


@pytest.mark.parametrize(
    "value",
    [
        "sum(values) + len(values) + (2 in values) + (n + 5 in values)",
        "len(keys & {'a', 'z'}) + (keys == {'a', 'b'}) + ('b' in keys) + len(sorted(keys)[1])",
        "dict(items)['b'] + (('a', 1) in items) + max(v for _, v in items) + [*items][0][1]",
        "sum(a * b for a, b in zip(values, reversed(values))) + max(values) + tuple(values)[n]",
        "bool(values) + isinstance(values, tuple) + sum(i * v for i, v in enumerate(values))",
    ],
)
@pytest.mark.parametrize("first", ["n", "1"])
def test_the_views_of_a_dict_follow_it(first, value):
    body = f"d = {{'a': {first}}}\nkeys, values, items = d.keys(), d.values(), d.items()\nd['b'] = 2\n"
    kernel = kernel_of(f"{body}out[0] = {value}", "out, n").on("sim")
    launched, plain = np.zeros((2, 1), np.int32)
    kernel[1, 1](launched, 1)
    kernel(plain, 1)
    assert launched == plain
