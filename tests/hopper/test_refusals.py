"""What cannot work is refused, with its cause."""

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.backends import cpu, cuda, spirv
from cube_magic.pipeline import lower
from cube_magic.targets import TARGETS
from tests.hopper.support import PIPELINE, edited, kernel_of, pipeline_arrays

DECLARATIONS = """
tile, plain = SharedMemory(f16, (2, 64, 64), swizzle=True), SharedMemory(f16, (64, 64))
ready = SharedBarrier(1, 2)
if UNIT_POS == 0: copy_tile(tile, x, (0, 0), ready[0])
"""


def compiled(body, units=256, **options):
    return kernel_of(body).options(cube_dim=units, **options).compile(*pipeline_arrays())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("SharedBarrier(0)", "from 1 to 1,048,575 arrivals"),
        ("for i in range(len(x)): SharedBarrier(1)", "outside any loop"),
        ("if UNIT_POS < 32: SharedBarrier(1)", "that every unit reaches"),
        ("ready.wait(0)", "holds several barriers"),
        ("ready[0] = 1", "holds barrier objects"),
        ("atomic_add(ready[0], 1)", "atomic_add"),
        ("ready.free()", "has no `.free`"),
        ("sync_named(0, 64)", "from 1 to 15, not 0"),
        ("sync_named(1, 48)", "whole planes"),
        ("set_registers(100)", "in steps of 8"),
        ("set_registers(64); set_registers(128)", "only once"),
        ("copy_tile(tile, x, (0, 0))", "needs a barrier object, not None"),
        ("copy_tile(x, tile, (0, 0), ready[0])", "takes no barrier"),
        ("copy_tile(tile, x[1:], (0, 0), ready[0])", "whole array argument"),
        ("copy_tile(tile, x.T, (0, 0), ready[0])", "whole array argument"),
        ("copy_tile(tile, out, (0, 0), ready[0])", "cannot convert between f32 and f16"),
        ("copy_tile(tile, x, 0, ready[0])", "each of the 2 axes"),
        ("copy_tile(tile, x, (0, 3), ready[0])", "a multiple of 8, not on 3"),
        ("copy_tile(x, tile, (-1, 0))", "which is negative"),
        ("copy_tile(tile.T, x, (0, 0), ready[0])", "cannot transpose"),
        ("copy_tile(tile[0, :, :32], x, (0, 0), ready[0])", "whole rows"),
        ("copy_tile(tile[0, 4:12], x, (0, 0), ready[0])", "multiple of 1024 bytes"),
        ("copy_tile(SharedMemory(f16, (8, 128), swizzle=True), x, (0, 0), ready[0])", "up to 128 bytes"),
        ("copy_tile(SharedMemory(f16, (512, 8)), x, (0, 0), ready[0])", "at most 256 rows"),
        ("wgmma(tile[0], plain)", "swizzled buffer"),
        ("wgmma(tile[0, :32], tile[1])", "this is 32 x 64 by 64 x 64"),
        ("wgmma(Fragment(bf16, (16, 64)), tile[1])", "not bf16 by f16"),
        ("wgmma(tile[0], tile[1], Fragment(f32, (64, 64)))", "16 x 64 fragment of f32"),
        ("wgmma_wait(1)", "pending=1"),
        ("out[:16] = wgmma(tile[0], tile[1])", "used before its wait"),
        ("acc = wgmma(tile[0], tile[1]); wgmma_wait(); out[:16] = acc", "used before its wait"),
        ("out[:16] = wgmma_wait(wgmma(tile[0], tile[1]), pending=1)", "may be among them"),
    ],
)
def test_a_mistake_in_a_line(line, words):
    with pytest.raises(CompileError, match=words) as error:
        compiled(DECLARATIONS + line)
    assert error.value.line == 6


def test_a_result_stays_pending_round_a_loop():
    with pytest.raises(CompileError, match="`wgmma` on line 14 is used before its wait"):
        compiled(edited(PIPELINE, "acc = wgmma_wait(acc)", "wgmma_wait(pending=1)"))


@pytest.mark.parametrize(
    "body",
    [
        "acc = wgmma(load_fragment(tile[i % 2, :16]), tile[1], acc)",
        "acc = wgmma(load_fragment(tile[i % 2, :16]), tile[1], acc); wgmma_wait(pending=1)",
        "wgmma_wait(); acc = wgmma(a, tile[1], acc); a = load_fragment(tile[i % 2, :16])",
    ],
)
def test_a_loop_cannot_replace_a_fragment_that_a_product_is_reading(body):
    def loop(body):
        start = "ready[0].wait(0); a, acc = load_fragment(tile[0, :16]), Fragment(f32, (16, 64))"
        return f"{DECLARATIONS}{start}\nfor i in range(len(x)): {body}\nout[:16] = wgmma_wait(acc)"

    with pytest.raises(CompileError, match="still be reading its fragment") as error:
        compiled(loop(body))
    assert error.value.line == 7
    compiled(loop(f"{body}; wgmma_wait()"))
    compiled(loop("acc = wgmma(a, tile[1], acc)"))


def test_a_branch_that_splits_a_group_is_refused():
    assert not compiled(PIPELINE).warnings
    with pytest.raises(CompileError, match="all the units of a group"):
        compiled(edited(PIPELINE, "PLANE_POS // 4 == 1", "PLANE_POS >= 3"))


def test_products_need_whole_groups():
    with pytest.raises(CompileError, match="whole groups of 128 units, and this one has 160"):
        compiled(PIPELINE, 160)


def test_registers_are_set_or_capped():
    with pytest.raises(CompileError, match="max_registers"):
        _ = compiled("set_registers(64)", max_registers=128).cuda_source


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_100"])
def test_other_architectures(arch):
    with pytest.raises(CompileError, match=f"needs a Hopper GPU .* compiled for {arch}"):
        compiled(PIPELINE, arch=arch)
    with pytest.raises(CompileError, match="needs a Hopper GPU"):
        cuda.generate(compiled(PIPELINE)._variant.kernel, TARGETS[arch])


def test_other_back_ends():
    kernel = compiled(PIPELINE)._variant.kernel
    with pytest.raises(CompileError, match="compiled for the CPU"):
        lower(kernel, cpu.CPU)
    with pytest.raises(CompileError, match="compiled for Vulkan"):
        lower(kernel, spirv.backend_of(spirv.Adapter()))


@pytest.mark.parametrize(
    ("cut", "words"),
    [
        (lambda x: x[:, ::2], "last axis is not contiguous"),
        (lambda x: x[:, 1:], "address is not a multiple of 16"),
        (lambda x: x[:, :317].copy(), "axis 0 steps by 634 bytes"),
        (lambda x: x[::-1], "must step forwards"),
        (lambda x: np.zeros((0, 320), np.float16), "from 1 to"),
    ],
)
def test_an_array_that_the_copy_engine_cannot_reach(hopper, cut, words):
    x, out = pipeline_arrays()
    kernel = kernel_of(PIPELINE)
    for launch in (kernel, kernel.check):
        with pytest.raises(ValueError, match=f"copies boxes of `x`, but .*{words}"):
            launch[1, 256](cut(x), out)
