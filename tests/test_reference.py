"""The public names describe themselves: to `help`, to IPython, and on the page that is made of their docstrings."""

import ast
import doctest
import enum
import inspect
import pydoc
import re
from pathlib import Path

import numpy as np
import pytest

import cube_magic
from cube_magic import Array, autotune, cdiv, cube, exp, f32, kernels
from cube_magic.backends.cuda import nvrtc
from cube_magic.frontend import translation  # noqa: F401  (it registers the rules)
from cube_magic.frontend.matrix.fragments import _ATTRIBUTES
from cube_magic.frontend.memory.buffers import _OF_BARRIERS, _OF_VIEWS
from cube_magic.frontend.trace.tracer import FUNCTIONS
from cube_magic.language.intrinsics import NAMES, POSITIONS, needs_device
from cube_magic.runtime.settings import KernelOptions, Settings
from cube_magic.targets import DEFAULT_TARGET
from docs import reference
from tests.conftest import has_vulkan
from tests.support import load

SECTIONS = reference.sections()
ENTRIES = {name: value for section in SECTIONS for name, value in section.entries.items()}
DOCS = {
    name: inspect.cleandoc(value.__doc__ or "") for name, value in ENTRIES.items() if name not in POSITIONS
}
DOCS |= {section.title: section.opening for section in SECTIONS if ">>>" in section.opening}
LANGUAGE = {name: function for name, function in NAMES.items() if name not in POSITIONS}


@cube
def scale(x: Array[f32], factor: f32 = 2.0):
    """Multiplies the first element."""
    x[0] *= factor


def test_the_page_is_what_the_docstrings_make():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.text(), "run `python docs/reference.py`"


def test_the_page_has_every_public_name():
    members = {
        "kernels": kernels.__all__,
        "kernel": {
            name for name in dir(scale) if name not in ("function", "name") and not name.startswith("_")
        },
        "compiled": {name for name in dir(scale.compile()) if not name.startswith("_")},
        "buffer": _OF_VIEWS,
        "fragment": _ATTRIBUTES,
        "barrier": _OF_BARRIERS,
    }
    public = {*cube_magic.__all__, *(f"{owner}.{name}" for owner, names in members.items() for name in names)}
    assert {name for name in ENTRIES if not name.startswith("report.")} == public


def test_type_checkers_are_told_the_same_public_names():
    stub = ast.parse(Path(cube_magic.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    (names,) = (ast.literal_eval(node.value) for node in stub.body if isinstance(node, ast.Assign))
    assert sorted(names) == sorted(cube_magic.__all__)


@pytest.mark.parametrize("name", DOCS)
def test_each_has_an_example_that_runs(name, monkeypatch, tmp_path):
    if name == "to_vulkan" and not has_vulkan():
        pytest.skip("needs Vulkan")
    if name in ("compiled.cubin", "compiled.registers") and not nvrtc.builds_for(DEFAULT_TARGET):
        pytest.skip("needs NVRTC")
    monkeypatch.setenv("CUBE_BACKEND", "sim")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(DOCS[name], load("", kernels=kernels).globals, name, None, 0)
    assert not DOCS[name].startswith(">>>"), "say first what it does"
    assert any(example.want for example in test.examples), "show a value"
    assert (
        name not in ENTRIES
        or any(name.rpartition(".")[2] in example.source for example in test.examples)
        or name == "Kernel"
    )
    failures = []
    doctest.DocTestRunner(verbose=False).run(test, out=failures.append)
    assert not failures, "".join(failures)


ON_THE_HOST = [name for name, x in LANGUAGE.items() if not needs_device(x) and "@cube" not in DOCS[name]]


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_an_example_on_the_host_means_the_same_in_a_kernel(name):
    (example,) = doctest.DocTestParser().get_examples(DOCS[name])
    call = re.sub(r"^round\((.*), 4\)$", r"\1", example.source.strip())
    module = load(f"@cube\ndef store(out):\n    out[0] = {call}\nexpected = {call}")
    out = np.zeros(1)
    module.store.on("sim")[1, 1](out)
    assert out[0] == pytest.approx(float(module.expected), rel=1e-6, abs=0)


@pytest.mark.parametrize("name", LANGUAGE)
def test_a_kernel_takes_the_arguments_that_the_signature_shows(name):
    shown = inspect.signature(LANGUAGE[name])
    _, *taken = inspect.signature(FUNCTIONS[id(LANGUAGE[name])].rule).parameters.values()
    assert [(p.name, p.kind, p.default) for p in taken] == [
        (p.name, p.kind, p.default) for p in shown.parameters.values()
    ]
    assert shown.empty not in (shown.return_annotation, *(p.annotation for p in shown.parameters.values()))


def test_keywords_mean_the_same_in_a_kernel_and_on_the_host():
    @cube
    def store(out, n):
        out[0] = cdiv(b=4, a=n)

    out = np.zeros(1, int)
    store.on("sim")[1, 1](out, 9)
    assert out[0] == cdiv(b=4, a=9) == 3


def test_the_options_that_a_type_checker_knows_are_the_real_ones():
    assert list(KernelOptions.__annotations__) == list(vars(Settings()))
    assert [name for name in vars(Settings()) if f"`{name}`" not in cube.__doc__] == []


def test_help_shows_a_signature():
    assert "SharedMemory(dtype: " in pydoc.render_doc(cube_magic.SharedMemory, renderer=pydoc.plaintext)


@pytest.mark.parametrize(
    ("value", "parameters", "doc"),
    [
        (cube_magic.SharedMemory, "(dtype: ", "Declares"),
        (scale, "(x: Array[f32], factor: f32 = 2.0)", "Multiplies"),
        (scale.on("sim"), "(x: Array[f32], factor: f32 = 2.0)", "Multiplies"),
        (autotune(cube_dim=[32, 64])(scale), "(x: Array[f32], factor: f32 = 2.0)", "Multiplies"),
    ],
    ids=["function", "kernel", "copy", "tuned"],
)
def test_ipython_shows_the_own_parameters_and_no_others(value, parameters, doc):
    from IPython.core.interactiveshell import InteractiveShell

    try:
        shell = InteractiveShell.instance()
        shell.user_ns["value"] = value
        info = shell.object_inspect("value")
    finally:
        InteractiveShell.clear_instance()
    assert str(inspect.signature(value)).startswith(parameters)
    assert parameters[1:7] in info["definition"] and not info["call_def"]
    assert info["docstring"].startswith(doc)


def test_a_function_of_the_language_is_never_a_method():
    class Layer:
        activation = exp

    class Activation(enum.Enum):
        EXP = exp

    @cube
    def store(out, layer):
        out[0] = layer.activation(out[0]) + Activation.EXP.value(out[0])

    out = np.zeros(1)
    store.on("sim")[1, 1](out, Layer())
    assert out[0] == 2 * Layer().activation(0.0) == 2
