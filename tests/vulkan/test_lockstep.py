"""Barriers and plane ops under control flow in which units part."""

import re

import numpy as np
import pytest

from tests.conformance.programs import UNITS, Program
from tests.support import load

SOURCE = """
    @cube
    def early(x: Array[i32], n: int):
        tile = SharedMemory(i32, CUBE_DIM)
        if UNIT_POS >= n:
            return
        tile[UNIT_POS] = x[UNIT_POS]
        sync_cube()
        x[UNIT_POS] = tile[n - 1 - UNIT_POS]

    @cube
    def counted(x: Array[i32], n: int):
        tile = SharedMemory(i32, CUBE_DIM)
        if UNIT_POS >= n:
            return
        for k in range(n):
            tile[UNIT_POS] = x[UNIT_POS] + k
            sync_cube()
            x[UNIT_POS] = tile[(UNIT_POS + 1) % n]
            sync_cube()

    @cube
    def halving(x: Array[i32], n: int):
        tile = SharedMemory(i32, CUBE_DIM)
        tile[UNIT_POS] = x[UNIT_POS]
        while n > 1:
            sync_cube()
            half = n // 2
            n -= half
            if UNIT_POS >= half:
                if UNIT_POS >= n:
                    return
                continue
            tile[UNIT_POS] += tile[UNIT_POS + n]
        x[0] = tile[0]

    @cube
    def unproved(x: Array[i32], n: int):
        tile = SharedMemory(i32, CUBE_DIM)
        if UNIT_POS < 5 or UNIT_POS >= n:
            return
        passes = uniform(3 + UNIT_POS // 64)
        for k in range(passes):
            tile[UNIT_POS] = x[UNIT_POS]
            sync_cube()
            if k == uniform(1 + UNIT_POS // 64):
                sync_cube()
                continue
            x[UNIT_POS] += tile[n + 4 - UNIT_POS]
            sync_cube()
"""


@pytest.mark.parametrize("name", ["early", "counted", "halving", "unproved"])
def test_units_that_return_hold_up_no_barrier(vulkan, name):
    kernel = getattr(load(SOURCE), name)
    for n in (0, 1, 13, 37, 64):
        ours, expected = np.arange(64, dtype=np.int32) ** 2, np.arange(64, dtype=np.int32) ** 2
        kernel.on("vulkan")[1, 64](ours, n)
        kernel.on("sim")[1, 64](expected, n)
        np.testing.assert_array_equal(ours, expected)


def test_a_barrier_after_a_return_is_in_no_branch(disassemble):
    before, _ = disassemble(load(SOURCE).early).split("OpControlBarrier")
    opened = re.findall(r"Op(?:Selection|Loop)Merge (%\w+)", before)
    assert opened and all(f"{merge} = OpLabel" in before for merge in opened)
    assert "OpReturn" not in before


@pytest.mark.parametrize("seed", range(100, 104))
def test_planes_that_are_narrower_than_the_subgroup(vulkan, pretend, seed):
    pretend(plane_dim=vulkan.backend.plane_dim // 2)
    program, out = Program(seed), np.zeros(UNITS, np.uint64)
    load(program.source).kernel[1, UNITS](out, 3)
    assert out.tolist() == program.expected(3, vulkan.backend.plane_dim), program.source


def test_the_checker_takes_the_adapters_width(vulkan):
    kernel = load("""
        @cube(backend="vulkan")
        def widths(out: Array[i32]):
            out[UNIT_POS] = plane_sum(1) + 100 * PLANE_DIM
    """).widths
    ran, checked = np.zeros((2, 64), np.int32)
    kernel[1, 64](ran)
    assert not kernel.check[1, 64](checked).findings
    assert ran.tolist() == checked.tolist() == [101 * vulkan.backend.plane_dim] * 64
    assert kernel.compile()._variant.kernel.plane_dim == vulkan.backend.plane_dim
