"""What may share bytes with tiles and barrier objects, and where the fences go."""

from itertools import pairwise

import numpy as np
import pytest

from cube_magic.ir import ops
from cube_magic.simulator import BuffersCollide, simulate
from tests.hopper.support import PIPELINE, kernel_of, pipeline_arrays

TILE = 8192

DECLARATIONS = """
first, second = SharedMemory(f16, (64, 64), swizzle=True), SharedMemory(f16, (64, 64), swizzle=True)
landed = SharedBarrier(1)
"""
STEPS = {
    "load": "if UNIT_POS == 0: copy_tile(first, x, (0, 0), landed)\nlanded.wait(0)",
    "write": "first[16 * PLANE_POS : 16 * PLANE_POS + 16] = Fragment(f16, (16, 64), 1)\nsync_cube()",
    "read": "out[2, UNIT_POS % 64, UNIT_POS // 64] = first[1, 2]",
    "store": "if UNIT_POS == 0: copy_tile(out, first, (0, 0, 0))\ncopy_commit()",
    "multiply": "acc = wgmma(first, first)",
    "copy_wait": "copy_wait()",
    "wgmma_wait": "wgmma_wait()",
    "wgmma_wait(1)": "wgmma_wait(pending=1)",
    "free": "first.free()",
    "|": "sync_cube()",
    "second": "second[0, UNIT_POS // 2] = 1\nsync_cube()\nout[1, 0, UNIT_POS // 2] = second[0, 3]",
    "load_second": "if UNIT_POS == 0: copy_tile(second, x, (0, 0), landed)\nlanded.wait(0)",
}


def arguments():
    return {"x": np.ones((64, 64), np.float16), "out": np.zeros((3, 64, 64), np.float16)}


def compiled(steps):
    body = DECLARATIONS + "\n".join(STEPS[step] for step in steps.split())
    return kernel_of(body).options(cube_dim=128).compile(**arguments())


def offset_of(result, name):
    return next(offset for buffer, offset in result._variant.kernel.offsets.items() if buffer.name == name)


@pytest.mark.parametrize(
    ("steps", "shares"),
    [
        ("load read | second", False),
        ("load read free second", True),
        ("write store | second", False),
        ("write store free second", False),
        ("write store copy_wait second", False),
        ("write store copy_wait | second", True),
        ("write multiply | second", False),
        ("write multiply wgmma_wait(1) | second", False),
        ("write multiply wgmma_wait | second", True),
        ("write read | load_second", True),
    ],
)
def test_bytes_are_reused_only_once_nothing_can_touch_them(steps, shares):
    result = compiled(steps)
    assert result.layout.size == (1 if shares else 2) * TILE + 8
    assert offset_of(result, "first") % 1024 == 0
    simulate(result._variant.kernel, (1, 1, 1), arguments(), guard_arena=True)


@pytest.mark.parametrize(
    ("steps", "moved", "onto"),
    [
        ("write store | second", "second", "first"),
        ("write multiply | second", "second", "first"),
        ("write read | second", "landed", "second"),
    ],
)
def test_the_guard_sees_a_layout_that_breaks_this(steps, moved, onto):
    result = compiled(steps)
    kernel = result._variant.kernel.copy()
    kernel.offsets[next(b for b in kernel.offsets if b.name == moved)] = offset_of(result, onto)
    with pytest.raises(BuffersCollide):
        simulate(kernel, (1, 1, 1), arguments(), guard_arena=True)


def test_the_reasons_name_what_is_under_way():
    allocation = compiled("load read | second")._variant.result.allocation
    first, second, landed = allocation.buffers
    assert "only a `free()` says" in allocation.reason(first, second).message
    assert "barrier objects live until the kernel ends" in allocation.reason(second, landed).message


def fenced(result):
    """The kind of each op that follows a fence."""
    return [after.kind for op, after in pairwise(result._variant.kernel.walk()) if op.kind is ops.PROXY_FENCE]


def test_a_fence_stands_before_the_barrier_that_passes_ordinary_accesses_on():
    assert fenced(compiled("write multiply wgmma_wait")) == [ops.BARRIER]
    assert fenced(compiled("write | read | load_second")) == [ops.BARRIER] * 2, "the bytes are reused"
    assert fenced(compiled("write | read load_second")) == [], "the bytes are apart"


def test_a_pipeline_with_no_ordinary_access_has_no_fence():
    assert fenced(kernel_of(PIPELINE).options(cube_dim=256).compile(*pipeline_arrays())) == []


def test_an_array_that_is_written_and_then_copied_is_fenced_too():
    body = DECLARATIONS + "x[0, UNIT_POS // 2] = 2\nsync_cube()\n" + STEPS["load"]
    result = kernel_of(body).options(cube_dim=128).compile(**arguments())
    assert fenced(result) == [ops.BARRIER] and "proxy_fence_global();" in result.cuda_source
