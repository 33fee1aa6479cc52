"""Exporting to a file that exists: nothing of another cell's, or of the user's, is lost."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.notebook.support import result_of

FILE = Path("kernels.py")
CHECK = "cube_magic.notebook.export.difference_on_import"


@pytest.fixture(autouse=True)
def no_second_python(monkeypatch):
    """It takes a second. test_export.py tests it, and these tests import the module themselves."""
    monkeypatch.setattr(CHECK, lambda *arguments: None)


def cell(before="", **kernels):
    functions = (f"def {name}(x: Array[f32]):\n    x[0] = {value}" for name, value in kernels.items())
    return "\n".join(["%%cube --quiet --export kernels.py", before, *functions])


def edit(old, new):
    assert old in FILE.read_text()
    FILE.write_text(FILE.read_text().replace(old, new))


def refusal(notebook, text, cell_id=None):
    before = FILE.read_bytes()
    result = notebook.attempt(text, cell_id)
    assert not result.success and FILE.read_bytes() == before
    assert list(Path().glob("*.py")) == [FILE]
    return str(result.error_in_exec)


@pytest.mark.parametrize("ids", [(None, None), ("one", "two")])
def test_each_cell_updates_its_own_part(notebook, ids):
    notebook.run(cell("N = 1", a="N"), ids[0])
    notebook.run(cell(b="sqrt(4.0)"), ids[1])
    both = FILE.read_text()
    notebook.run(cell("N = 1", a="N"), ids[0])
    assert FILE.read_text() == both
    notebook.run(cell("import math\ndef twice(v):\n    return 2 * v", a="twice(math.e // 1)"), ids[0])
    notebook.run(cell(b="3"), ids[1])
    assert (result_of("a"), result_of("b")) == (4, 3)
    assert "N = 1" not in FILE.read_text() and "sqrt" not in FILE.read_text()


def test_a_kernel_goes_only_when_its_own_cell_drops_it(notebook):
    notebook.run(cell(a=1, b=2, c=3), "one")
    notebook.run(cell(a=1, b=2), "one")
    assert "Removed `c`" in notebook.printed and "def c" not in FILE.read_text()
    notebook.run(cell(a=5), "a copy")
    assert (result_of("a"), result_of("b")) == (5, 2)
    notebook.run(cell(b=6), "one")
    assert (result_of("a"), result_of("b")) == (5, 6)


def test_what_a_changed_statement_needs_comes_before_it(notebook):
    notebook.run("N = 1")
    notebook.run(cell(a="N"))
    notebook.run("M = 4\nsize = lambda: M")
    notebook.run(cell(b="size()"))
    notebook.run(cell(a="n").replace("f32])", "f32], n: comptime = size())"))
    assert (result_of("a"), result_of("b")) == (4, 4)


def test_a_shared_name_changes_for_all_as_in_the_notebook(notebook):
    for value in 2, 3:
        notebook.run(f"TILE = {value}")
        notebook.run(cell(a="TILE"))
        assert ("`TILE` has changed for `b` too" in notebook.printed) == (value == 3)
        notebook.run(cell(b="-TILE"))
        assert (result_of("a"), result_of("b")) == (value, -value)


@pytest.mark.parametrize("definition", ["N = lambda: {}", "def N():\n    return {}"])
def test_two_cells_cannot_mean_two_things_by_one_name(notebook, definition):
    notebook.run(cell(definition.format(1), a="N()"))
    assert "another `N`, from the cell of `a`" in refusal(notebook, cell(definition.format(2), b="N()"))
    notebook.run(cell(definition.format(1), b="N()"))
    assert "delete `a` from the file" in refusal(notebook, cell(definition.format(2), b="N()"))
    edit("@cube\ndef a(x: Array[f32]):\n    x[0] = N()\n", "")
    notebook.run(cell(definition.format(2), b="N()"))
    notebook.run(cell(definition.format(2), a="N()"))
    assert (result_of("a"), result_of("b")) == (2, 2)


def test_a_cell_does_not_hide_a_builtin_from_another(notebook):
    notebook.run(cell(a="abs(-1)"))
    assert "uses Python's `abs`" in refusal(notebook, cell("abs = lambda v: v", b="abs(-1)"))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("x[0] = N", "x[0] = N + 5", "`a` on line"),
        ("x[0] = N", "x[0] = N  # mind this", "`a` on line"),
        ("@cube", "@cube(checked=False)", "`a` on line"),
        ("N = 1\n", "N = 1.0\n", "`N` on line"),
        ("N = 1\n", "N = 1\nN += 1\n", "`N` on line"),
        ("N = 1\n", "N = 1; mine = 2\n", "`N` on line"),
    ],
)
def test_an_edit_by_hand_is_never_overwritten(notebook, old, new, named):
    notebook.run(cell("N = 1", a="N"))
    edit(old, new)
    assert named in refusal(notebook, cell("N = 1", a="N * 2"))
    notebook.run(cell(b=3))
    assert new in FILE.read_text() and result_of("b") == 3


def test_an_edit_that_the_cell_has_too_is_no_longer_in_the_way(notebook):
    notebook.run(cell(a=1))
    edit("x[0] = 1", "x[0] = 2")
    assert "edited by hand" in refusal(notebook, cell(a=1))
    notebook.run(cell(a=2))
    notebook.run(cell(a=3))
    assert result_of("a") == 3


def test_what_was_added_by_hand_stays_with_what_it_reads(notebook):
    notebook.run(cell("N, M = 1, 2", a="N + M"), "one")
    edit("M = 2\n", "# about M\nM = 2\n")
    edit("@cube\n", "# about a\n@cube\n")
    added = 'def mine():\n    return N, """\n# export abc wrote: a=1\n"""\n# the end\n'
    FILE.write_text(FILE.read_text() + added)
    notebook.run(cell(a=7), "one")
    for kept in added, "# about M\n", "# about a\n@cube\ndef a", "N = 1\n":
        assert kept in FILE.read_text()
    assert "M = 2" not in FILE.read_text() and result_of("a") == 7


def formatted(data):
    pytest.importorskip("ruff")
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "--line-length=20", "-"]
    return subprocess.check_output(command, input=data)


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"  \n"),
        lambda data: data.replace(b"    ", b"\t"),
        lambda data: data.rstrip(),
        formatted,
    ],
    ids=["CRLF", "BOM", "trailing spaces", "tabs", "no last newline", "formatter"],
)
def test_saving_it_another_way_is_no_edit(notebook, saved):
    helper = "def size():\n    '''  Größe,\n\n       in bytes. '''\n    return (len('ab')+{})  #why"
    notebook.run(cell(helper.format(0), a="size()"))
    FILE.write_bytes(before := saved(FILE.read_bytes()))
    notebook.run(cell(helper.format(1), a="size() * 2"))
    assert result_of("a") == 6
    after = FILE.read_bytes()
    assert after[:3] == before[:3] and after.count(b"\r\n") == after.count(b"\n") * (b"\r" in before)
    assert after.count(b"export format") == 1


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [("x[0] = 1", "x[0] = (", "never closed"), ("format 2", "format 3", "newer cube_magic")],
)
def test_a_file_that_cannot_be_read_is_left(notebook, old, new, named):
    notebook.run(cell(a=1))
    edit(old, new)
    assert named in refusal(notebook, cell(b=2))


def test_a_file_of_the_users_own_is_left(notebook):
    FILE.write_text("mine = 1")
    assert "not written by --export" in refusal(notebook, cell(a=1))


def test_a_write_that_fails_leaves_the_old_file(notebook, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    notebook.run(cell(a=1))
    monkeypatch.setattr(os, "fsync", disk_full)
    assert "No space left" in refusal(notebook, cell(a=2))


def test_a_save_during_the_export_wins(notebook, monkeypatch):
    notebook.run(cell(a=1))
    monkeypatch.setattr(CHECK, lambda *arguments: edit("x[0] = 1", "x[0] = 5"))
    assert "changed while" in str(notebook.error(cell(a=2))) and result_of("a") == 5


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_a_link_and_a_mode_stay(notebook):
    notebook.run(cell(a=1))
    real = FILE.rename("real.py")
    real.chmod(0o640)
    FILE.symlink_to(real)
    notebook.run(cell(a=2))
    assert FILE.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and result_of("a") == 2
