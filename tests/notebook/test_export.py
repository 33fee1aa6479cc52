import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.notebook.support import result_of

EARLIER = """\
import math as m
from dataclasses import dataclass
from math import sin
from cube_magic import Vector, f32
@dataclass(frozen=True)
class Config:
    tile: int
    weights: tuple
cfg = Config(4, (1.5, np.float32(2), float("inf")))
T, V = f32, Vector[f32, 2]
halve = lambda v: v / TWO
TWO = 1
TWO += 1
def plain(v):
    return halve(v) + m.floor(sin(0))
"""
HELPER = "%%cube\ndef helper(v):\n    return v * cfg.weights[0] * cfg.weights[1]"
CELL = """\
%%cube --export kernels.py --unchecked
def scale(x: Array[T], N: comptime = cfg.tile):
    # kept as written
    x[UNIT_POS] = plain(helper(x[UNIT_POS])) * N + V(0)[0]
raise_if_imported = 1 / len(In)
"""


@pytest.fixture
def importable(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in "conf", "kernels", "package", "package.part":
        sys.modules.pop(name, None)


def test_the_module_has_all_that_the_cell_takes_from_others(notebook):
    notebook.run(EARLIER)
    notebook.run(HELPER)
    notebook.run(CELL)
    assert "Wrote scale to kernels.py" in notebook.printed
    text = Path("kernels.py").read_text()
    assert "@cube(checked=False)\ndef scale(" in text and "# kept as written" in text
    assert "raise_if_imported" not in text
    x = np.ones(2, np.float32)
    runpy.run_path("kernels.py")["scale"][1, 2](x)
    assert x.tolist() == [6, 6]


def test_a_module_of_format_1_imports_and_loses_nothing(notebook):
    old = Path(__file__).with_name("exported_format_1.txt").read_text()
    Path("kernels.py").write_text(old)
    assert result_of("scale", start=1) == 6
    for cell in EARLIER, HELPER, "%%cube --export kernels.py\ndef other(x: Array[f32]):\n    x[0] = TWO":
        notebook.run(cell)
    assert (result_of("scale", start=1), result_of("other")) == (6, 2)
    assert set(old.splitlines()[old.splitlines().index(")") + 1 :]) <= set(
        Path("kernels.py").read_text().splitlines()
    )
    # Nothing tells its own work from an edit, until the cell has run once as it was.
    edited = CELL.replace("* N +", "* 2 * N +")
    assert "edited by hand" in str(notebook.error(edited))
    notebook.run(CELL)
    notebook.run(edited)
    assert (result_of("scale", start=1), result_of("other")) == (12, 2)


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("my-kernels.py", "1", "can import"),
        ("class.py", "1", "can import"),
        ("math.py", "1", "another module"),
        ("numpy.py", "1", "another module"),
        ("no/k.py", "1", "cannot write"),
        ("k.py", "iter([])", "`thing`"),
        ("k.py", "np.zeros(10**6)", "too long"),
        ("k.py", "np.longdouble(1)", "`thing`"),
        ("k.py", "(lambda n: lambda: n)(1)", "the function that made it"),
        ("k.py", "type('Opaque', (), {'__reduce__': lambda self: 1 / 0})()", "its Opaque"),
        ("k.py", "[]; thing.append(thing)", "holds itself"),
    ],
)
def test_what_cannot_be_exported_is_named(notebook, path, value, named):
    error = notebook.error(f"%%cube --export {path}\nthing = {value}\ndef k():\n    return thing")
    assert named in str(error)
    assert not Path(path).exists()


def test_a_partial_and_a_complex_number_are_exported(notebook):
    notebook.run(
        "%%cube --export kernels.py\nfrom functools import partial\ndef add(a, b, c):\n    return a + b * c\n"
        "step, Z = partial(add, 1, c=2), 3 + 4j\ndef k(x: Array[f32]):\n    x[0] = step(x[0]) + abs(Z)"
    )
    assert result_of("k", 10) == 26


def test_an_autotuned_kernel_is_shown_and_stays_autotuned(notebook):
    notebook.run(
        "%%cube --export tuned.py\n@autotune(N=[1, 2], cube_dim=[4], quiet=True)\n"
        "def k(x: Array[f32], N: comptime):\n    x[UNIT_POS] = N / N\nk[1](np.zeros(4, np.float32))"
    )
    assert len(notebook.pictures) == 1
    x = np.zeros(4, np.float32)
    runpy.run_path("tuned.py")["k"][1](x)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("earlier", "named"),
    [
        ("N = 1\ndef f(n=N):\n    return n\nN = 2", "`f(n=)` is 1 here, and would be 2"),
        ("%%cube\nT = f32\ndef f(v: T = 1):\n    return v\nT = f64", "`f"),
        ("class C:\n    n = 1\nC.n = 2\ndef f():\n    return C.n", "`C.n`"),
        ("N = 1\nclass C:\n    n = N\nN = 2\nf = lambda: C.n", "`C.n`"),
        (
            "from dataclasses import dataclass\n@dataclass\nclass C:\n    n: int\n"
            "    def __post_init__(self):\n        self.n *= 2\nc = C(1)\nf = lambda: c.n",
            "`c.n`",
        ),
        (
            "from dataclasses import dataclass\n@dataclass\nclass C:\n    n: int\n"
            "    def __post_init__(self):\n        self.twice = self.n * 2\nc = C(1)\nc.n = 5\nf = lambda: c.twice",
            "`c.twice` is 2 here, and would be 10",
        ),
        ("class C:\n    def n():\n        return 1\nC.n = lambda: 2\nf = lambda: C.n()", "`C.n`"),
        ("import conf\nconf.TILE = 7\nf = lambda: conf.TILE", "`conf.TILE` is 7 here, and would be 2"),
        ("import conf\nconf.TILE = 7\nfrom conf import tile as f", "`conf.TILE`"),
        (
            "import conf\nconf.SIZES['a'] = 7\nsize = lambda m: m.SIZES['a']\nf = lambda: size(conf)",
            "SIZES['a']",
        ),
        (
            "%%cube\nS = [1, 2]\n@autotune(N=S)\ndef f(N: comptime = 1):\n    return N\nS = [4]",
            "`f (its search)",
        ),
        ("import conf\nconf.NEW = 7\nf = lambda: conf.NEW", "would be missing"),
        (
            "from conf import tile as f\nopen('conf.py', 'w').write('TILE = 2\\ndef tile():\\n    return 3')",
            "`f`",
        ),
    ],
    ids=[
        "default",
        "annotation",
        "class changed",
        "class body",
        "post_init",
        "field",
        "method",
        "module",
        "helper's module",
        "handed module",
        "tuned",
        "new attribute",
        "edited file",
    ],
)
def test_a_module_that_would_compute_something_else_is_not_written(notebook, importable, earlier, named):
    Path("conf.py").write_text("TILE = 2\nSIZES = {'a': 1}\ndef tile():\n    return TILE\n")
    notebook.run(earlier)
    error = notebook.error("%%cube --export k.py\ndef k(x: Array[f32]):\n    x[0] = f()")
    assert named in str(error)
    assert [path.name for path in Path().glob("*.py")] == ["conf.py"]


def test_decorated_functions_enums_and_named_tuples_are_exported(notebook):
    notebook.run(
        "import enum, functools, typing\nclass Mode(enum.IntEnum):\n    A = 2\n"
        "class Pair(typing.NamedTuple):\n    a: int\n    b: int = 5\n"
        "    def total(self):\n        return self.a + self.b\n"
        "@functools.cache\ndef size(n, pair=Pair(1)):\n    return n * pair.total()"
    )
    notebook.run("%%cube --export k.py\ndef k(x: Array[f32]):\n    x[0] = size(Mode.A.value)")
    x = np.zeros(1, np.float32)
    runpy.run_path("k.py")["k"][1, 1](x)
    assert x[0] == 12


def test_constants_of_many_kinds_are_written_as_they_are(notebook):
    notebook.run("""
import enum, fractions, types
from cube_magic import Array, f32
class Mode(enum.Enum):
    A, B = 1, 2
class Bits(enum.IntFlag):
    X, Y = 1, 2
mode, bits, dtype, A = Mode.B, Bits.X | Bits.Y, np.dtype("int16"), Array[f32]
first = second = types.SimpleNamespace(n=5, inner=types.SimpleNamespace(type=np.float32))
array, rest = np.array([[1.5, -0.0], [np.nan, 7]], np.float32), (slice(1, 3), {4}, fractions.Fraction(1, 2))
def total():
    numbers = (mode is Mode.B), int(bits), dtype.itemsize, first.n, first is second, array[1, 1], rest[0].stop
    return float(sum(numbers) + min(rest[1]) + float(rest[2]))
TOTAL = total()
""")
    notebook.run(
        "%%cube --quiet --export kernels.py\ndef k(x: A):\n    x[0] = 1\ndef host():\n    return total()"
    )
    assert runpy.run_path("kernels.py")["host"]() == notebook.names["TOTAL"] == 26.5
    assert result_of("k") == 1


def test_modules_that_are_as_their_files_say_are_imported(notebook, importable):
    Path("conf.py").write_text("import time\nSTART = time.time()\nTILE = 2\ndef tile():\n    return TILE\n")
    Path("package").mkdir()
    Path("package/__init__.py").touch()
    Path("package/part.py").write_text("N = 5")
    notebook.run("import conf, package.part\nfrom conf import tile")
    notebook.run(
        "%%cube --export kernels.py\ndef k(x: Array[f32]):\n    x[0] = conf.TILE * tile() * package.part.N"
    )
    assert result_of("k") == 20


@pytest.mark.parametrize(("line", "use"), [("from kernels import k", "k"), ("import kernels", "kernels.k")])
def test_a_module_is_not_made_to_import_itself(notebook, importable, line, use):
    notebook.run("%%cube --export kernels.py\ndef k(x: Array[f32]):\n    x[0] = 1")
    before = Path("kernels.py").read_text()
    notebook.run(line)
    error = notebook.error(f"%%cube --export kernels.py\ndef outer(x: Array[f32]):\n    {use}(x)")
    assert "import itself" in str(error) and Path("kernels.py").read_text() == before


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("SIZES[0] = 9", "`SIZES[0]` is 1 here"),
        ("def abs(v):\n    return 9", "`abs`"),
        ("1 / 0", "ZeroDivision"),
    ],
)
def test_code_added_by_hand_must_leave_the_cell_its_numbers(notebook, edit, named):
    cell = "%%cube --export kernels.py\nSIZES = [1]\ndef k(x: Array[f32]):\n    x[0] = abs(SIZES[0])"
    notebook.run(cell)
    Path("kernels.py").write_text(before := f"{Path('kernels.py').read_text()}{edit}\n")
    assert named in str(notebook.error(cell + " + 1")) and Path("kernels.py").read_text() == before
