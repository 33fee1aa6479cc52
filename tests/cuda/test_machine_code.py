"""What NVRTC makes of the C++. None of this needs a GPU."""

import re

import numpy as np
import pytest

from cube_magic.backends.cuda import nvrtc
from cube_magic.diagnostics import InternalError
from cube_magic.targets import TARGETS
from examples import kernels as examples
from tests.conformance.programs import UNITS, Program
from tests.cuda.support import buildable, needs_nvrtc, ptx_of
from tests.support import load

pytestmark = needs_nvrtc

EXAMPLES = {"transpose": (32, 8), "total": 256, "blur_thrice": 256}

KERNELS = load("""
    @cube
    def scale(source, target):
        V = Vector[source.dtype, 16 // source.dtype.size]
        x, y, tile = source.view(V), target.view(V), SharedMemory(V, CUBE_DIM)
        tile[UNIT_POS] = x[ABSOLUTE_POS] * 3
        sync_cube()
        y[ABSOLUTE_POS] = tile[CUBE_DIM - 1 - UNIT_POS] + 1

    @cube
    def literals(x: Array[f32]):
        v = x[UNIT_POS]
        x[UNIT_POS] = ((v + 1.0) - v) * 0.1 + max(v, 2) / 3 + sqrt(v) + exp(v) + UNIT_POS / 7

    @cube
    def sums(x: Array[f32], y: Array[i32]):
        x[UNIT_POS] = plane_sum(x[UNIT_POS])
        y[UNIT_POS] = plane_sum(y[UNIT_POS])

    @cube
    def punned(x: Array[f32], i: int, j: int):
        tile = SharedMemory(f32, 64, align=1024)
        tile.unchecked[i] = 1
        tile.view(i32).unchecked[j] = 2
        x[0] = tile.unchecked[i]

    @cube
    def hungry(x: Array[f32]):
        kept = [x.unchecked[k * UNIT_POS] for k in range(80)]
        sync_cube()
        for k, value in enumerate(kept):
            x.unchecked[k + UNIT_POS] = value
""")


@pytest.mark.parametrize("arch", TARGETS)
def test_every_architecture_builds(arch):
    assert examples.total.compile(cube_dim=256, arch=buildable(arch)).cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_stay_in_registers_and_in_f32(name):
    compiled = getattr(examples, name).compile(cube_dim=EXAMPLES[name], arch="sm_90")
    binary, ptx = compiled._variant.binary(TARGETS["sm_90"]), ptx_of(compiled)
    assert (binary.local_bytes, binary.spill_bytes) == (0, 0)
    assert 0 < binary.registers <= (32 if nvrtc.version() >= (13, 0) else 40)
    assert "ld.global.nc" in ptx
    assert not re.search(r"\.f64|\bcall\b", ptx)


@pytest.mark.parametrize("type", ["float32", "float64", "float16", "uint8"])
def test_sixteen_bytes_move_in_one_instruction(type):
    x, y = np.zeros(64, type), np.zeros(64, type)
    ptx = ptx_of(KERNELS.scale.options(checked=False).compile(x, y, cube_dim=64))
    accesses = re.findall(r"\b((?:ld|st)\.(?:global|shared)(?:\.nc)?)(?:\.v(\d))?\.\w(\d+)", ptx)
    assert [(name, int(lanes or 1) * int(bits)) for name, lanes, bits in accesses] == [
        (name, 128) for name in ("ld.global.nc", "st.shared", "ld.shared", "st.global")
    ]


def test_a_grid_stride_loop_keeps_four_loads_in_flight():
    blocks = re.split(r"\bbra\b", ptx_of(examples.total.compile(cube_dim=256)))
    assert max(block.count("ld.global.nc") for block in blocks) >= 4


def test_literals_bring_no_f64():
    assert ".f64" not in ptx_of(KERNELS.literals.compile(cube_dim=32))


def test_only_fast_math_approximates_and_flushes():
    exact, fast = (
        ptx_of(KERNELS.literals.options(fast_math=on).compile(cube_dim=32)) for on in (False, True)
    )
    assert "sqrt.rn.f32" in exact
    assert "div.rn.f32" in exact
    assert "sqrt.approx.ftz.f32" in fast


@pytest.mark.parametrize(("arch", "shuffles", "reductions"), [("sm_75", 10, 0), ("sm_80", 5, 1)])
def test_a_whole_plane_sums_in_five_shuffles_or_one_reduction(arch, shuffles, reductions):
    ptx = ptx_of(KERNELS.sums.compile(cube_dim=64), arch)
    assert (ptx.count("shfl.sync"), ptx.count("redux.sync")) == (shuffles, reductions)
    assert not re.search("vote|activemask", ptx)


@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_a_store_of_another_type_is_not_assumed_to_miss(arch):
    ptx = ptx_of(KERNELS.punned.compile(cube_dim=1), arch)
    assert "ld.shared" in ptx
    assert ".shared .align 1024" in ptx


@pytest.mark.parametrize(("units", "cap", "most"), [(256, 32, 32), (1024, None, 64), (1024, 200, 64)])
def test_registers_fit_both_the_cap_and_the_cube(units, cap, most):
    binary = (
        KERNELS.hungry.options(max_registers=cap).compile(cube_dim=units)._variant.binary(TARGETS["sm_80"])
    )
    assert binary.registers <= most
    assert binary.spill_bytes > 0


@pytest.mark.parametrize("seed", range(3))
def test_random_control_flow_builds(seed):
    assert "activemask" not in ptx_of(load(Program(seed).source).kernel.compile(cube_dim=UNITS))


def test_a_refusal_is_our_bug_and_keeps_the_log():
    with pytest.raises(InternalError, match='identifier "missing" is undefined'):
        nvrtc.build("__global__ void k() { missing(); }", nvrtc.flags(TARGETS["sm_80"]))
