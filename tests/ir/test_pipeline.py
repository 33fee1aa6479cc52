"""What is compiled knows its back end, and may choose the size of its cubes."""

from dataclasses import replace

import numpy as np
import pytest

from cube_magic.pipeline import compile_kernel
from cube_magic.runtime import devices
from tests.language.kernels import kernel_of


@pytest.mark.parametrize(("position", "chosen"), [("UNIT_POS", (256, 1, 1)), ("UNIT_POS_Y", (16, 16, 1))])
def test_the_compiler_chooses_a_size_that_is_not_given(position, chosen):
    kernel = kernel_of(f"x[{position}] = CUBE_DIM_X", "x: Array[i32]")
    asked = replace(kernel.compile(cube_dim=7)._variant.specialisation, cube_dim=None)
    compiled = compile_kernel(kernel, asked)
    assert compiled.cube_dim == chosen
    assert compiled.specialisation == asked
    assert compile_kernel(kernel, replace(asked, cube_dim=(7, 1, 1))).cube_dim == (7, 1, 1)


def test_a_launch_compiles_for_its_back_end_and_still_has_cuda(backend):
    kernel, x = (
        kernel_of("x[UNIT_POS] = plane_sum(i32(exp(f32(UNIT_POS))))", "x: Array[i32]"),
        np.zeros(4, np.int32),
    )
    kernel[1, 4](x)
    compiled = kernel.compile(x, cube_dim=4)
    assert compiled._variant.ran_on
    assert compiled._variant.specialisation.backend == devices.named(backend).backend
    assert "expf(" in compiled.cuda_source


def test_the_inspector_shows_the_lowerings_of_the_kernels_back_end():
    kernel = kernel_of("x[UNIT_POS] = plane_sum(exp(x[UNIT_POS]))", "x: Array[f32]")
    on_cpu, on_cuda = (kernel.on(name).compile(cube_dim=32).inspect() for name in ("cpu", "cuda"))
    assert "define[exp]" in on_cpu.ir("expand_vector_math") and "define[exp]" in on_cpu.html()
    assert "define" not in on_cpu.ir()
    assert "u32(4294967295)" in on_cuda.ir("mask_planes")
