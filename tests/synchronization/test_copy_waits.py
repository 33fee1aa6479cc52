"""`copy_wait()` covers every copy of its unit, and a copy that nothing waits for cannot be read."""

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.ir import ops
from tests.hopper.conftest import hopper  # noqa: F401
from tests.hopper.support import kernel_of

X = np.arange(64 * 32, dtype=np.int32).reshape(64, 32)


def copying(waits):
    return kernel_of(f"""
        held = SharedMemory(i32, (2, 32))
        copy_async(held[0, UNIT_POS], x[0, UNIT_POS])
        {waits[0]}
        copy_async(held[1, UNIT_POS], x[1, UNIT_POS])
        {waits[1]}
        out[0, UNIT_POS] = held[0, UNIT_POS] + held[1, UNIT_POS]
    """).options(arch="sm_80")


@pytest.mark.parametrize("first", ["pass", "copy_commit()", "if UNIT_POS % 2: copy_commit()"])
def test_a_wait_covers_copies_that_were_not_committed(backend, first):
    kernel, out = copying([first, "copy_wait()"]), np.zeros_like(X)
    assert not kernel.check[1, 32](X, out.copy()).findings
    kernel[1, 32](X, out)
    np.testing.assert_array_equal(out[0], X[0] + X[1])


def test_it_commits_nothing_that_is_committed():
    kernel = copying(["pass", "copy_commit(); copy_wait()"]).compile(X, X.copy(), cube_dim=32)._variant.kernel
    assert sum(op.kind is ops.COPY_COMMIT for op in kernel.walk()) == 1


def test_it_covers_a_stored_tile(hopper):  # noqa: F811
    kernel = kernel_of("""
        tile = SharedMemory(i32, (1, 32))
        for row in range(64):
            tile[0, UNIT_POS] = x[row, UNIT_POS]
            sync_cube()
            if UNIT_POS == 0:
                copy_tile(out, tile, (row, 0))
                copy_wait()
            sync_cube()
    """)
    assert not kernel.check[1, 32](X, np.zeros_like(X)).findings
    kernel[1, 32](X, out := np.zeros_like(X))
    np.testing.assert_array_equal(out, X)


READ_BACK = """
    tile = SharedMemory(i32, (1, 32))
    for row in range(63):
        tile[0, UNIT_POS] = out[row, 31 - UNIT_POS] + 1
        sync_cube()
        if UNIT_POS == 0:
            copy_tile(out, tile, (row + 1, 0))
            copy_wait()
        sync_cube()
"""


def test_and_the_tile_is_then_in_its_array(hopper):  # noqa: F811
    kernel_of(READ_BACK)[1, 32](X, out := np.zeros_like(X))
    assert out.tolist() == [[row] * 32 for row in range(64)]


def test_only_a_kernel_that_could_tell_waits_for_it_to_land():
    def code(body):
        return kernel_of(body).compile(X, X.copy(), cube_dim=32).cuda_source

    assert "tiles_land" in code(READ_BACK)
    assert "tiles_land" not in code(READ_BACK.replace("= out[row", "= x[row"))


@pytest.mark.parametrize("wait", ["sync_cube()", "copy_commit()", "copy_wait(1)"])
def test_reading_a_copy_that_nothing_waits_for_is_an_error(wait):
    with pytest.raises(CompileError, match=r"(?s)the copy on line 4.*`copy_wait\(\)`") as error:
        copying(["pass", wait]).compile(X, X.copy(), cube_dim=32)
    assert error.value.line == 8


def test_a_loaded_tile_is_waited_for_at_its_barrier():
    kernel = kernel_of("""
        tile, landed = SharedMemory(i32, (1, 32)), SharedBarrier(1)
        if UNIT_POS == 0:
            copy_tile(tile, x, (0, 0), landed)
            copy_wait()
        sync_cube()
        out[0, UNIT_POS] = tile[0, UNIT_POS]
    """)
    with pytest.raises(CompileError, match=r"(?s)nothing waits for that copy.*barrier\.wait"):
        kernel.compile(X, X.copy(), cube_dim=32)
