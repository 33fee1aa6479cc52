"""Records, containers and iterators do what they do in Python, or are refused."""

import re

import numpy as np
import pytest

from tests.language.kernels import error_of, kernel_of

BEFORE = """
import collections, enum, functools, itertools, operator
from dataclasses import InitVar, dataclass, field, replace
from typing import NamedTuple

class Hit(NamedTuple):
    place: int
    value: int
    def __lt__(self, other): return self.value < other.value
    def __eq__(self, other): return self.place == other.place
    @classmethod
    def at(cls, x, place): return cls(place, x[place])
    @staticmethod
    def twice(v): return 2 * v

MISS = Hit(-1, -1)

@dataclass(frozen=True, eq=False)
class Point:
    a: int
    __STEP = 5
    def __eq__(self, other): return self.a == other.a if isinstance(other, Point) else NotImplemented
    def __add__(self, other): return Point(self.a + other.a) if isinstance(other, Point) else NotImplemented
    def __radd__(self, other): return Point(other * 100 + self.a)
    def __getattr__(self, name): return self.a + len(name)
    def __int__(self): return int(self.a)
    def stepped(self): return self.a + self.__STEP

@dataclass(frozen=True, eq=False)
class Derived(Point):
    def __radd__(self, other): return Point(7)
    def stepped(self): return super().stepped() * 2

@dataclass(frozen=True, order=True)
class Cell:
    v: object
    scale: InitVar[int] = 2
    taps: list = field(default_factory=lambda: [1, 2], compare=False)
    kind: int = field(init=False, default=0)
    def __post_init__(self, scale):
        object.__setattr__(self, "kind", scale if isinstance(self.v, int | np.integer) else -1)

@dataclass(frozen=True, init=False)
class Sorted(Cell):
    def __init__(self, a, b): super().__init__(min(a, b), 9)

@functools.total_ordering
@dataclass(frozen=True)
class Rank:
    r: int
    def __lt__(self, other): return self.r > other.r

@dataclass(frozen=True, slots=True)
class Slim:
    v: int
    def __copy__(self): raise AssertionError

@dataclass(frozen=True)
class Pair:
    a: int
    b: int
    def __iter__(self): return iter((self.a, self.b))

@dataclass(frozen=True)
class Nest:
    first: int
    rest: Pair
    def __iter__(self):
        yield self.first * 2
        yield from self.rest

class Side(enum.IntEnum):
    LEFT, RIGHT = 1, 2

class Flag(enum.IntFlag):
    A, B, C = 1, 2, 4
"""

AGREES = {
    "NotImplemented": "out[:] = Point(n) == None, Point(n) != 'a', Point(n) == Point(3), Point(n) != Point(3)",
    "reflection": "out[:3] = (2 + Point(n)).a, (Point(n) + Point(1)).a, (Point(n) + Derived(n)).a",
    "a tuple's own operators come before reflected ones": """
        out[:] = max(Hit(n, 9), Hit(9, n)).place, Hit(n, 1) != Hit(3, 2), Hit(n, 1) < Hit(0, 2), Hit(n, 1) <= Hit(0, 2)
    """,
    "total_ordering": "out[:] = Rank(n) <= Rank(2), Rank(n) > Rank(4), Rank(n) >= Rank(3), Rank(n) <= Rank(4)",
    "super and private names": "out[:2] = Point(n).stepped(), Derived(n).stepped()",
    "__getattr__, getattr, type and int": """
        p = Point(n)
        out[:] = p.four, getattr(p, 'a'), type(p)(n + 1).a, int(p)
    """,
    "a dataclass's __init__": "out[:] = Cell(n).kind, Cell(n, 5).kind, Cell(n / 2).kind, Cell(n).taps[1]",
    "a written __init__": "out[:3] = Sorted(n, 2).v, Sorted(n, 2).kind, replace(Slim(1), v=n).v",
    "generated comparisons": "out[:] = Cell(n) < Cell(4), Cell(n) == Cell(3), Cell(n) != Cell(3), Cell(n) == (3,)",
    "class and static methods": """
        hit = Hit.at(x, n)
        out[:] = hit.value, hit.twice(n), Hit._make([n, 8]).value, hit._asdict()['place']
    """,
    "__iter__": "a, b = Pair(n, 2)\nout[:] = a, b, sum(Nest(n, Pair(1, n))), 6 in Nest(n, Pair(1, 2))",
    "slots are joined": "out[0] = (Slim(n) if n > 5 else Slim(2)).v",
    "an IntEnum is a number": "out[:2] = (Side.LEFT if n > 5 else Side.RIGHT) == Side.RIGHT, n & Flag.B",
    "dicts": "out[:3] = {'a': n} == {'a': 3}, {'a': n} != {'b': 3}, ({'a': 1} | {'a': n})['a']",
    "a NaN in a container equals itself": "v = x[0] * np.float32('nan')\nout[:2] = (v,) == (v,), v in [v]",
    "a pattern binds only if it matches": """
        best = -5
        for v in x:
            match v:
                case (4 | 5) as best if best > 4: out[1] += 1
        out[0] = best
    """,
    "map is lazy": """
        def positive(v):
            out[1] += 1
            return v > 0
        out[0] = all(map(positive, x[0:4]))
    """,
    "a generator is lazy": """
        out[0] = n
        for i, v in enumerate(out[k] for k in range(3)): out[i + 1] = v + 1
    """,
    "a list grows under enumerate and zip": """
        work = [1]
        for (i, v), w in zip(enumerate(work), range(4)):
            work.append(v + 1)
            out[i] = v + w + n
    """,
    "iterators go to Python": """
        out[:3] = len(set(map(abs, (1, -1, 2)))), dict(zip('ab', (n, 2)))['a'], int(''.join(map(str, (1, 2))))
    """,
    "a name that is set under the same guard": """
        if n > 2: mine = x[n], 1.5
        out[1] = 1
        if n > 2: out[0] = mine[0]
        out[2] = mine[1] > 1 if n >= 3 else 0
    """,
    "a name that is set under nested guards": """
        if n > 1:
            if n > 2: mine = n
        elif n < 0:
            mine = 7
        if n <= 2: return
        for k in range(2): out[k] = mine
    """,
}


@pytest.mark.parametrize("name", AGREES)
def test_agrees_with_python(name):
    kernel = kernel_of(AGREES[name], "out, n, x", BEFORE)
    inputs = 3, np.array([3, -1, 4, 1, 5, 9, 2, 6], np.int32)
    launched, called = np.zeros((2, 4), np.int32)
    kernel(called, *inputs)
    kernel.on("sim")[1, 1](launched, *inputs)
    assert called.any()
    assert launched.tolist() == called.tolist()


def test_a_unit_that_reads_a_name_that_it_never_set_faults(backend):
    kernel = kernel_of("if UNIT_POS < 2: mine = 5\nif UNIT_POS < n: out[UNIT_POS] = mine", "out, n")
    kernel[1, 4](out := np.zeros(4, np.int32), 2)
    assert out.tolist() == [5, 5, 0, 0]
    with pytest.raises(AssertionError, match=r"`mine` is read before it has a value \(unit 2"):
        kernel[1, 4](out, 3)


def test_the_same_guard_costs_no_check():
    body = "if UNIT_POS < n: mine = out[0]\nsync_cube()\nif UNIT_POS < n: out[1] = mine"
    assert "before it has" not in kernel_of(body, "out: Array[f32], n: int").compile(cube_dim=32).ir


HOOKED = "@dataclass(frozen=True)\nclass C:\n    v: int\n    "

REFUSED = [
    ("", "out[0] = (MISS if n else Hit(n, n)) is MISS", "not known which object"),
    ("OTHER = Hit(-1, -1)", "out[0] = (MISS if n else OTHER) is OTHER", "not known which object"),
    ("", "out[0] = ~(Flag.A if n else Flag.B)", r"write int\(x\)"),
    ("", "out[0] = (Flag.A, Flag.B)[n]", r"write int\(x\)"),
    ("", "out[0] = isinstance(Side.LEFT if n else Side.RIGHT, Side | str)", "whether it was a `Side`"),
    ("", "rows = [1, 2], [3, 4]\nrow = rows[n]\nrows[1][0] = 9", "run-time choice"),
    ("", "out[0] = isinstance(((1, 2), (3, 4))[n], tuple)", "class of a row"),
    ("", "pairs = zip((1, 2), (n, n))\nout[0] = len([*pairs]) + len([*pairs])", "gone through before"),
    ("", "items = enumerate(out)\nfor k in range(n):\n    for i, v in items: pass", "gone through before"),
    ("", "d = {Slim(n): 1}", "a key"),
    ("", "items = [Hit(1, n), Hit(n, 2)]\nitems.sort()", "`sort` looks at"),
    ("", "object.__setattr__(Slim(n), 'v', 2)", "except in its own `__post_init__`"),
    (HOOKED + "def __getattribute__(self, name): return 1", "C(n)", "defines `__getattribute__`"),
    (HOOKED + "def __new__(cls, v): return object.__new__(cls)", "C(n)", "defines `__new__`"),
    (HOOKED + "def __reversed__(self): return 1", "a, = reversed(C(n))", "needs `C.__reversed__`"),
    (HOOKED + "def __iter__(self): yield self.v[0]", "a, = C(out)", "cannot touch a buffer"),
    (HOOKED + "def __iter__(self):\n        if self.v: yield 1", "a, = C(n)", "under run-time control"),
    (HOOKED + "@functools.cached_property\n    def w(self): return 1", "out[0] = C(n).w", "a property"),
    (
        HOOKED + "def __post_init__(self):\n        if self.v: object.__setattr__(self, 'v', 1)",
        "C(n)",
        "under run-time control",
    ),
]


@pytest.mark.parametrize(("before", "body", "says"), REFUSED)
def test_what_cannot_be_imitated_is_refused(before, body, says):
    assert re.search(says, str(error_of(body, BEFORE + before)), re.DOTALL)
