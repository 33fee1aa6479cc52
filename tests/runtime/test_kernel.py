import gc
import re
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest

import cube_magic
from cube_magic import CompileError, CompileWarning, cube
from cube_magic.runtime.compile import variants
from cube_magic.runtime.errors import FindingsError
from cube_magic.runtime.launch.interception import Interceptor
from cube_magic.runtime.settings import Settings
from cube_magic.targets import TARGETS
from tests.runtime.kernels import kernels
from tests.support import load

pytestmark = pytest.mark.usefixtures("sim")

RACY = """
    @cube
    def f(out: Array[i32]):
        out[0] += 1
"""


def ints(length=1):
    return np.zeros(length, np.int32)


def compiled_by(kernel, shape, *args):
    kernel[shape](*args)
    return kernel._launcher.latest.variant


def test_only_what_a_kernel_is_specialised_on_recompiles_it():
    scale, x, out = kernels().scale, np.zeros(64, np.float32), np.zeros(64, np.float32)
    first = compiled_by(scale, (1, 32), x, out)
    assert compiled_by(scale, (2, 32), x[4:40], out.copy(), 3.0) is first
    assert compiled_by(scale.on("sim").options(checked=True), (1, 32), x, out) is first
    others = [
        compiled_by(scale, (1, 64), x, out),
        compiled_by(scale, (1, 32), x[1:], out),
        compiled_by(scale, (1, 32), x[::2], out),
        compiled_by(scale, (1, 32), x, x),
        compiled_by(scale.options(fast_math=True), (1, 32), x, out),
    ]
    assert len({first, *others}) == 6
    assert compiled_by(scale, (1, 32), x, out) is first


def test_equal_compile_time_values_of_other_types_compile_apart():
    k = load("@cube\ndef f(out, V: comptime):\n    out[0] = len(repr(V))")
    out = ints()
    for value in (1, 1.0, True, 0.0, -0.0, (1,), (1.0,)):
        k.f[1, 1](out, value)
        assert out[0] == len(repr(value))


def test_a_rebound_global_is_seen_by_the_next_launch(anywhere):
    k, out = kernels(), ints()
    for k.globals["K"] in (1, 2, 1):
        k.store_k[1, 1](out)
        assert out[0] == k.globals["K"]


def test_code_that_is_swapped_in_place_is_seen():
    old, new = (load(f"@cube\ndef f(out):\n    out[0] = {n}").f for n in (1, 2))
    out = ints()
    old[1, 1](out)
    old.function.__code__ = new.function.__code__
    old[1, 1](out)
    assert out[0] == 2


def test_old_variants_and_arguments_are_let_go(monkeypatch):
    monkeypatch.setattr(variants, "MOST_VARIANTS", 2)
    k = load("@cube\ndef f(out, V: comptime):\n    out[0] = V")
    out = ints()
    compiled = [weakref.ref(compiled_by(k.f, (1, 1), out, value)) for value in range(4)]
    array = weakref.ref(out)
    del out
    gc.collect()
    assert [reference() is not None for reference in compiled] == [False, False, True, True]
    assert array() is None


def test_compile_needs_only_what_annotations_leave_open():
    k = kernels()
    compiled = k.arena.compile(N=100, arch="sm_86", cube_dim=64)
    assert (compiled.layout.size, compiled.layout.buffers[0].name) == (400, "slots")
    assert "__launch_bounds__(64)" in compiled.cuda_source and "sm_86" in compiled.cuda_source
    assert "barrier" in compiled.ir
    assert compiled.warnings == () and compiled._variant.written == {"out"}
    with pytest.raises(TypeError, match="example argument for `N`"):
        k.arena.compile()
    with pytest.raises(TypeError, match="example argument for `out`, `value`"):
        k.put.compile()


def test_the_guessed_cube_is_square_if_a_helper_reads_y():
    k = load("""
        def row():
            return UNIT_POS_Y
        @cube
        def flat(out: Array[i32]):
            out[UNIT_POS] = 1
        @cube
        def square(out: Array[i32]):
            out[row()] = 1
    """)
    assert k.flat.compile()._variant.specialisation.cube_dim == (256, 1, 1)
    assert k.square.compile()._variant.specialisation.cube_dim == (16, 16, 1)
    assert k.square.options(cube_dim=(8, 2)).compile()._variant.specialisation.cube_dim == (8, 2, 1)


def test_too_much_shared_memory_is_an_error_that_a_preview_survives():
    arena = kernels().arena.options(arch="sm_86")
    for refused in (lambda: arena.compile(N=32768), lambda: arena[1, 32](ints(), 32768)):
        with pytest.raises(CompileError, match="101,376"):
            refused()
    preview = arena._launcher.preview(N=32768)
    assert not preview.fits and preview.varied(target=TARGETS["sm_90"]).fits


def test_a_compile_error_shows_no_frames_of_the_compiler():
    k = load("@cube\ndef f(out):\n    out[0] = missing")
    with pytest.raises(CompileError) as caught:
        k.f[1, 1](ints())
    assert caught.value.line == 3
    assert len(caught.traceback) == 1


def test_a_warning_is_shown_once():
    k = load("""
        @cube
        def f(out):
            table = LocalArray(i32, 64)
            table[out[UNIT_POS]] = 1
            out[UNIT_POS] = table[0]
    """)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        for units in (32, 32, 64):
            k.f[1, units](ints(64))
    assert [warning.category for warning in shown] == [CompileWarning]
    assert "local memory" in str(shown[0].message)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fastmath": True}, TypeError, "unknown option `fastmath`.*fast_math"),
        ({"backend": "gpu"}, ValueError, "cuda, vulkan, cpu, sim"),
        ({"arch": "sm_11"}, ValueError, "sm_80"),
        ({"checked": "no"}, TypeError, "True or False"),
        ({"max_registers": 1000}, ValueError, "16 to 255"),
        ({"cube_dim": 0}, ValueError, "at least 1"),
    ],
)
def test_a_bad_option(options, error, message):
    with pytest.raises(error, match=message):
        cube(**options)


def test_options_make_a_copy():
    scale = kernels().scale
    copy = scale.options(reuse=False).on("SIM")
    assert repr(copy) == "<kernel scale backend=sim reuse=False>" and repr(scale) == "<kernel scale>"
    assert copy is scale.on("sim").options(reuse=False)
    with pytest.raises(TypeError):
        list(scale)


def test_a_bad_backend_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("CUBE_BACKEND", "opencl")
    with pytest.raises(ValueError, match="CUBE_BACKEND is 'opencl'"):
        kernels().store_k[1, 1](ints())


def test_check_writes_the_outputs_and_raises_no_fault():
    k, out = kernels(), np.zeros(4, np.float32)
    assert not k.scale.check(write=False)[1, 4](out + 1, out).findings and not out.any()
    assert not k.scale.check(cubes=[1])[2, 2](out + 1, out).findings
    assert out.tolist() == [0, 0, 2, 2]
    assert [finding.kind for finding in k.poke.check[1, 1](out, 9).findings] == ["out-of-bounds"]
    with pytest.raises(TypeError, match=r"poke\.check\[cube_count, cube_dim\]"):
        k.poke.check(out, 9)
    with pytest.raises(ValueError, match="overlap"):
        k.poke.check[1, 1](np.broadcast_to(out[0], 4), 0)


def test_a_watch_sees_and_steers_launches_while_it_lasts():
    k, out = kernels(), ints()
    with Interceptor(Settings.of(reuse=False, checked=False)) as interceptor:
        k.arena.options(checked=True)[1, 32](out, N=8)
    k.store_k[1, 1](out)
    ((kernel, call),) = interceptor.calls.items()
    assert kernel is k.arena and call.args[0] is out and call.kwargs == {"N": 8}
    assert (call.launch.where, call.launch.cube_count) == ("the simulator", (1, 1, 1))
    options = call.launch.variant.specialisation.options
    assert options.checked and not options.reuse


def test_a_checking_watch_fails_a_launch_with_findings():
    k = load(RACY)
    with Interceptor(check=True) as interceptor:
        k.f[1, 1](ints())
        with pytest.raises(FindingsError, match="race"):
            k.f[1, 2](ints())
    assert interceptor.calls[k.f].launch.report.findings[0].kind == "race"


def test_a_kernel_shows_its_latest_launch():
    arena = kernels().arena
    assert "example argument for `N`" in arena._repr_mimebundle_()["text/plain"]
    arena[1, 32](ints(), 100)
    bundle = arena._repr_mimebundle_()
    assert "400" in bundle["text/plain"] and "the simulator" in bundle["text/html"]


def test_synchronize_with_nothing_to_wait_for():
    assert cube_magic.synchronize() is None


def test_a_benchmark_starts_each_run_from_the_callers_arrays_and_leaves_them(anywhere, capsys):
    k = load("""
        @cube
        def append(count: Array[i32], out: Array[i32]):
            print("ran")
            out[atomic_add(count[0], 1)] = 5
    """)
    count, out = ints(), ints()
    timing = k.append.benchmark[1, 1](count, out)
    assert (count[0], out[0], capsys.readouterr().out) == (0, 0, "")
    assert len(timing.times) >= 5 and min(timing.times) <= timing.median <= max(timing.times)
    assert 0 <= timing.spread <= max(timing.times) and "median of" in str(timing)
    with pytest.raises(IndexError):
        k.append.benchmark[1, 2](count, out)


def test_what_a_kernel_lists_is_there_and_in_the_manual():
    manual = Path(__file__).parents[2].joinpath("docs", "launching.md").read_text("utf-8")
    kernel = kernels().scale
    for each in (kernel, kernel.compile()):
        for name in (name for name in dir(each) if name[0] != "_"):
            assert re.search(rf"`{name}[`(]", manual), name


def test_a_shape_without_a_launch_says_what_is_missing():
    shaped = kernels().increment[1, 1]
    assert "has not run" in repr(shaped)
    with pytest.raises(AttributeError, match=r"no `.benchmark`. The shape comes last"):
        shaped.benchmark()
