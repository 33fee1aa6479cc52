"""A function is compiled from the text that Python was given, and its annotations mean what they do in Python."""

import importlib.util
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from cube_magic import CompileError
from tests.support import load

FILE = """\
from cube_magic import cube
def helper(v):
    return v + 1
@cube(backend="sim")
def k(out):
    out[0] = helper(out[0])
"""


def imported(path, text):
    path.write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def result_of(kernel, *args, dtype=np.int32):
    kernel.on("sim")[1, 1](out := np.zeros(1, dtype), *args)
    return out[0]


def test_a_file_that_is_saved_after_its_import(tmp_path):
    module = imported(tmp_path / "saved.py", FILE)
    (tmp_path / "saved.py").write_text(FILE.replace("v + 1", "v + 100"))
    assert result_of(module.k) == 1


@pytest.mark.parametrize(("edit", "works"), [("v + 100", False), ("v + 1  # one more", True)])
def test_a_helpers_own_file_that_is_saved_after_its_import(tmp_path, edit, works):
    text = "def helper(v):\n    return v + 1\n"
    helper = imported(tmp_path / "helpers.py", text).helper
    (tmp_path / "helpers.py").write_text("\n\n" + text.replace("v + 1", edit))
    kernel = load("@cube\ndef k(out): out[0] = helper(out[0])", helper=helper).k
    if works:
        assert result_of(kernel) == 1
    else:
        with pytest.raises(CompileError, match="reload it"):
            result_of(kernel)


def test_a_pickle_has_the_text_that_python_loaded(tmp_path):
    module = imported(tmp_path / "saved.py", FILE)
    (tmp_path / "saved.py").write_text(FILE.replace("v + 1", "v + 100"))
    assert result_of(pickle.loads(pickle.dumps(module.k))) == 1


def test_a_users_module_with_the_name_of_a_standard_one(tmp_path):
    wave = imported(tmp_path / "wave.py", "SPEED = 2\ndef speed(): return SPEED\n")
    kernel = load("@cube\ndef k(out): out[0] = wave.speed()", wave=wave).k
    assert result_of(kernel) == 2
    wave.SPEED = 5
    assert result_of(kernel) == 5


def test_a_zip_with_a_byte_order_mark(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "kernels.zip", "w") as archive:
        archive.writestr("zipped_kernel.py", FILE.encode("utf-8-sig"))
    monkeypatch.syspath_prepend(tmp_path / "kernels.zip")
    assert result_of(importlib.import_module("zipped_kernel").k) == 1


def test_lambdas_on_one_line_with_no_columns(tmp_path):
    lines = "f, g = (lambda v: v + 1), (lambda v: v + 100)\n"
    lines += "import numpy\nhelper = f\nk[1, 1](out := numpy.zeros(1, int))\nprint(out[0])"
    (script := tmp_path / "two.py").write_text(FILE + lines)
    command = [sys.executable, "-B", "-X", "no_debug_ranges", script]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "1\n"


def test_a_message_that_is_not_text():
    kernel = load(
        "@cube\ndef k(out): assert out[0], NAME", NAME=b"caf\xe9".decode(errors="surrogateescape")
    ).k
    with pytest.raises(AssertionError, match=r"caf\\udce9"):
        kernel.on("cpu")[1, 1](np.zeros(1))


FACTORY = """
import typing
real = f32
def make(real):
    alias = typing.Annotated[real, "seconds"]
    @cube
    def same(v: real) -> "real": return v
    @cube
    def parameter(out: Array[real], v: alias): out[0] = v
    @cube
    def helper(out, v: f64): out[0] = same(v)
    @cube
    def nested(out, v: f64):
        def inner(w: real): return w
        out[0] = inner(v)
    @cube
    def variable(out, v: f64):
        w: alias = v
        out[0] = w
    def deeper():
        @cube
        def kernel(out, v: real): out[0] = v
        return kernel
    return dict(parameter=parameter, helper=helper, nested=nested, variable=variable, deeper=deeper())
"""


@pytest.mark.parametrize("head", ["", "from __future__ import annotations"], ids=["evaluated", "postponed"])
@pytest.mark.parametrize("where", ["parameter", "helper", "nested", "variable", "deeper"])
def test_a_factorys_variable_hides_a_global(head, where):
    module = load(head + FACTORY)
    assert result_of(module.make(module.f64)[where], 0.1, dtype=np.float64) == 0.1
    if where != "parameter":
        assert result_of(module.make(module.f16)[where], 0.1, dtype=np.float64) == np.float16(0.1)


@pytest.mark.parametrize("head", ["", "from __future__ import annotations"], ids=["evaluated", "postponed"])
@pytest.mark.parametrize("argument", ["n", "0xF0000000"])
def test_an_alias_converts_in_a_plain_helper(head, argument):
    source = f"{head}\nword = u32\ndef top(v: word): return v >> 28\n@cube\ndef k(out, n): out[0] = top({argument})"
    assert result_of(load(source).k, -1) == 15


def test_a_postponed_annotation_that_python_did_not_keep():
    source = """
        from __future__ import annotations
        real = f32
        def make(real):
            def plain(v: real):
                {}
                return v
            return cube(kernel_for(plain))
        def kernel_for(plain):
            def k(out, v: f64): out[0] = plain(v)
            return k
    """
    with pytest.raises(CompileError, match="`_ = real`"):
        result_of(load(source.format("pass")).make(np.float64), 0.1, dtype=np.float64)
    module = load(source.format("_ = real"))
    assert result_of(module.make(module.f16), 0.1, dtype=np.float64) == np.float16(0.1)
