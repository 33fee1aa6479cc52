"""What ptxas says of a kernel reaches its author."""

import pytest

from cube_magic import CompileError, CompileWarning
from tests.cuda.support import needs_nvrtc
from tests.hopper.support import kernel_of, pipeline_arrays

pytestmark = needs_nvrtc

TILES = """
tiles, landed = SharedMemory(f16, (4, 64, 64), swizzle=True), SharedBarrier(1)
if UNIT_POS == 0: copy_tile(tiles, x, (0, 0), landed)
landed.wait(0)
"""


def built(lines, **options):
    kernel = kernel_of(TILES + lines).options(**{"cube_dim": 128, "checked": False} | options)
    return kernel.compile(*pipeline_arrays()).cubin


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        (
            "p, q = wgmma(tiles[0], tiles), wgmma(tiles[1], tiles)\n"
            "out[:16] = row_sum(wgmma_wait(p) * wgmma_wait(q))",
            "much slower: a unit has too few registers",
        ),
        (
            "p = wgmma(load_fragment(tiles[0, :16]), tiles[1]) if len(x) > 2 else Fragment(f32, (16, 64))\n"
            "out[16:32] = load_fragment(tiles[2, :16])\nout[:16] = wgmma_wait(p)",
            'much slower. ptxas blames "non wgmma instructions',
        ),
        (
            "p = wgmma(tiles[0], tiles[1]); q = wgmma(tiles[1], tiles[1], p)\n"
            "out[:16] = wgmma_wait(p, pending=1) + wgmma_wait(q)",
            "ptxas adds a wait",
        ),
        (
            "set_registers(24)\nout[:16] = wgmma_wait(wgmma(tiles[0], tiles[1]))",
            "ignores every `set_registers` of this kernel, to maintain minimum register",
        ),
    ],
)
def test_a_slowdown_is_warned_of_and_again_from_the_cache(lines, says):
    for _ in range(2):
        with pytest.warns(CompileWarning, match=says) as shown:
            built(lines)
        assert [warning.lineno for warning in shown] == [6]


@pytest.mark.parametrize("options", [{"cube_dim": 1024}, {"max_registers": 64}])
def test_a_product_that_is_too_wide_for_the_registers(options):
    with pytest.raises(CompileError, match=r"needs 1\d\d registers in each unit, and a unit has 64") as error:
        built("out[:16] = wgmma_wait(wgmma(tiles[0], tiles))", **options)
    assert error.value.line == 6
