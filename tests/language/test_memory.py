import numpy as np
import pytest

from cube_magic import CompileError, KernelFault
from tests.language.kernels import compiled, kernel_of, run

GRID = np.arange(24, dtype=np.int32).reshape(4, 6)
WORDS = np.arange(16, dtype=np.int32)


@pytest.mark.parametrize(
    "expression",
    [
        "m[2][3]",
        "m[1, 2:5][k]",
        "m[:, k][3]",
        "m[1:, ::2][k, 2]",
        "len(m[k, k:]) + len(m[3:k]) + len(m[0, k::4])",
        "m.reshape(6, 4)[k, 3]",
        "m.reshape((-1, 2, 2))[5, k, 0]",
        "m[:, k].reshape(2, 2)[1, 0]",
        "m[k:].reshape(-1)[7]",
        "m.view(np.uint8)[2, 4 * k]",
        "m.view(np.int64)[k, 2]",
        "m.size + m.ndim + m.shape[1]",
    ],
)
def test_views_agree_with_numpy(expression, backend):
    assert run(f"out[0] = {expression}", m=GRID, k=1) == [eval(expression, {"m": GRID, "k": 1, "np": np})]


def test_strides_count_elements(backend):
    assert run("out[:] = m.strides", 2, m=GRID[::-1, ::2]) == [-6, 2]


def test_vector_views(backend):
    body = """
        quads = x.view(Vector[i32, 4])
        wide = x.view(Vector[i32, 8])
        results = out.view(Vector[i32, 4])
        results[0] = quads[k] + x[4 * k + 4 : 4 * k + 8].view(Vector[i32, 4])[0]
        results[0][k] = wide[k][7]
        atomic_add(results[0][3], 100)
    """
    assert run(body, 4, np.int32, x=WORDS, k=1) == [12, 15, 16, 118]


def test_a_view_may_be_aligned_though_its_array_is_not(backend):
    assert run("out[0] = x[3:].view(Vector[i32, 4])[0][0]", x=WORDS[1:]) == [4]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("x[k : k + 8].view(Vector[i32, 4])", "alignment"),
        ("odd.view(Vector[i32, 4])", "alignment"),
        ("m[:, :4].view(Vector[i32, 4])", "alignment"),
        ("x[: k + 5].view(Vector[i32, 4])", "6 elements, which is not a multiple of 4"),
        ("m[:, 0].view(Vector[i32, 4])", "not contiguous"),
        ("m.reshape(5, 5)", r"24 elements, so it cannot take the shape \(5, 5\)"),
        ("m[:, :3].reshape(12)", "rows do not follow"),
        ("x[k:17]", "slice 1:17 is out of bounds for `x`, of length 16"),
        ("x[-k]", "index -1 is out of bounds"),
        ("m[0, k + 5]", "index 6 is out of bounds for axis 1 of `m`, of length 6"),
        ("x[i64(k) << 32]", "index 4294967296 is out"),
        ("x[u32(-k)]", "index 4294967295 is out"),
        ("LocalArray(f32, 4)[k + 3]", "index 4 is out"),
        ("(1, 2)[k + 1]", "index 2 is out"),
        ("Vector[f32, 2](k)[k + 1]", "index 2 is out"),
        ("a, b = m[0]", "6 items here, where 2 are needed"),
        ("out[:] = x", "16 items of `x` cannot be copied to 1 of `out`"),
    ],
)
def test_faults(statement, cause, backend):
    with pytest.raises(IndexError, match=cause) as caught:
        run(statement, x=WORDS, odd=WORDS[1:9], m=GRID, k=1)
    assert isinstance(caught.value, KernelFault)
    assert caught.value.line == 3
    assert run("out[0] = 5") == [5]


def test_an_access_through_a_bad_view_touches_nothing(backend):
    memory = np.zeros((3, 4), np.int32)
    with pytest.raises(IndexError):
        kernel_of("row = m[k]\nrow[0] = 1\nm[0, k:9][4] = 1", "m, k")[1, 1](memory[:2], 2)
    assert not memory.any()


def test_storing_a_view_copies(backend):
    body = """
        tile = SharedMemory(f32, (4, 6))
        tile[UNIT_POS] = m[3 - UNIT_POS]
        sync_cube()
        if UNIT_POS == 0:
            out.reshape(4, 6)[:] = tile
            out[1:4] = out[0:3]
            out[20:] = 7
    """
    expected = GRID[::-1].flatten()
    expected[1:4], expected[20:] = expected[0:3], 7
    assert run(body, 24, np.float32, units=4, m=GRID) == expected.tolist()


def test_one_shared_value(backend):
    body = """
        count = SharedMemory(i32)
        if UNIT_POS == 0:
            count.value = 5
        sync_cube()
        atomic_add(count.value, 2)
        atomic_sub(count.value, 1)
        sync_cube()
        out[0] = count.value
    """
    assert run(body, units=64) == [69]


def test_a_local_array_is_zeroed_in_each_pass(backend):
    assert (
        run("for i in range(n):\n    a = LocalArray(i32, 3)\n    a[i] += 1\n    out[i] = sum(a)", 3, n=3)
        == [1] * 3
    )


def test_a_buffer_can_hold_positions(backend):
    assert run("places = SharedMemory(index, 2)\nplaces[0] = UNIT_POS + 3\nout[0] = places[0]") == [3]


def test_unchecked_accesses_have_no_check():
    assert "check" in compiled("out[n] = 1").ir
    assert "check" not in compiled("out.unchecked[n] = out.unchecked[n:][2]").ir


def test_a_view_raises_the_alignment_of_every_candidate():
    body = """
        a, b, c = SharedMemory(f32, 8), SharedMemory(f32, 8), SharedMemory(u8, 3, align=64)
        (a if n else b).view(Vector[f32, 8])[0] = 1.0
        c[0] = 1
        sync_cube()
        out[0] = a[0] + b[0] + c[0]
    """
    assert {b.name: b.align for b in compiled(body).layout.buffers} == {"a": 32, "b": 32, "c": 64}


def test_buffers_go_by_the_outermost_name():
    before = """
        @cube
        def filled(x):
            scratch, result = SharedMemory(f32), SharedMemory(f32)
            scratch.value = x
            result.value = scratch.value
            return result
    """
    body = "first = filled(1.0)\nsecond = filled(2.0)\nalias = first\nout[0] = alias.value + second.value"
    assert [b.name for b in compiled(body, before).layout.buffers] == [
        "scratch",
        "first",
        "scratch#2",
        "second",
    ]


@pytest.mark.parametrize("read", ["out[-1]", "out.unchecked[-1]", "out[-2:][0]"])
def test_a_negative_constant_index_faults_even_with_checks_off(backend, read):
    kernel = kernel_of(f"out[0] = {read}", "out").options(checked=False)
    with pytest.raises(IndexError, match="out of bounds"):
        kernel[1, 1](WORDS.copy()[8:])


def test_a_negative_index_behind_a_guard_is_silent():
    assert not compiled("for k in unroll(3):\n    if k > n:\n        out[k] = out[k - 1]").warnings


def test_64_kib_of_shared_memory_need_no_opt_in(backend):
    body = """
        held = SharedMemory(i32, 16384)
        for i in range(UNIT_POS, len(held), CUBE_DIM):
            held[i] = i
        sync_cube()
        atomic_add(out[0], sum(held[64 * UNIT_POS : 64 * (UNIT_POS + 1)]))
    """
    assert run(body, dtype=np.int32, units=256) == [134_209_536]


def test_a_launch_works_after_a_misaligned_view(backend):
    body = "out[0] = sum(x[start : start + 4].view(Vector[f32, 4])[0])"
    x = np.arange(8, dtype=np.float32)
    with pytest.raises(IndexError, match="alignment"):
        run(body, dtype=np.float32, x=x, start=1)
    assert run(body, dtype=np.float32, x=x, start=4) == [22]


def test_a_copy_between_arguments_that_overlap_is_refused(backend):
    whole = np.arange(41, dtype=np.int32)
    with pytest.raises(CompileError, match="`a` and `b`, may overlap"):
        run("b[:] = a", a=whole[:-1], b=whole[1:])


def test_a_copy_within_a_buffer_that_is_chosen_at_run_time(backend):
    body = """
        a, b = LocalArray(i64, 20), LocalArray(i64, 20)
        a[:] = range(20)
        (b if n else a)[1:] = a[:19]
        out[0] = b[19]
    """
    assert run(body, n=1) == [18]
    with pytest.raises(IndexError, match="may overlap"):
        run(body, n=0)


@pytest.mark.parametrize("shape", [(111620, 429509837, 384773), (2**62 + 1, 4, 1)])
def test_a_shape_whose_product_wraps_is_a_fault(shape, backend):
    whole = np.arange(100)
    with pytest.raises(IndexError, match="cannot take the shape"):
        run("x.reshape(a, b, c)[0, 0, 0] = -1", x=whole[:4], **dict(zip("abc", shape)))
    assert whole[0] == 0
