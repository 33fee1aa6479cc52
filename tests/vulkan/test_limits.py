"""What is refused, at which line, and what still works on a lesser adapter."""

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.backends.spirv import control, emitter
from cube_magic.diagnostics import UnsupportedError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.lowering.async_copies import ASYNCHRONOUS
from tests.support import load
from tests.vulkan.refusals import shader_of

LEAST = {"has_int64": False, "has_float64": False, "has_int64_atomics": False, "has_float_atomics": False}


def kernel_with(*lines, parameters="x: Array[i32]"):
    """Its last line is line 3 + len(lines)."""
    return load("\n    ".join([f"@cube\ndef kernel({parameters}):", "u = UNIT_POS", *lines])).kernel


def test_every_op_is_handled_or_refused():
    handled = {*control.HANDLED, *emitter.RULES, *ASYNCHRONOUS}
    refused = (
        set(ops.kinds(lambda kind: not kind.lowered)) - handled - {ops.SLOT, ops.SLOT_LOAD, ops.SLOT_STORE}
    )
    assert refused >= ops.MATRIX_OPS
    assert not any(kind.evaluate or kind.among is ops.Among.PLANE or kind.atomic for kind in refused)
    for kind in refused:
        kernel = kernel_with("x[u] = 1").compile()._variant.kernel
        span = next(op.span for op in kernel.walk() if op.kind is ops.STORE)
        kernel.body.ops.insert(0, Op(kind, (), (), span, attr=(4, 4, 4)))
        with pytest.raises(UnsupportedError) as caught:
            shader_of(kernel)
        assert caught.value.line == 4


@pytest.mark.parametrize(
    ("facts", "line", "words"),
    [
        ({"has_float64": False}, "x[u] = i32(sqrt(f64(x[u])))", "no f64"),
        ({"has_int64": False}, "x[u] = i32(i64(x[u]) * x[1] >> 7)", "no 64-bit integers"),
        ({"has_int64_atomics": False}, "atomic_add(x.view(u64)[0], 1)", "no 64-bit atomics"),
        ({"plane_dim": 0}, "x[u] = plane_sum(u)", "no plane ops"),
        ({"max_buffers": 2}, "x[u] = (5, 7, 9, 2)[u % 4]", "at most 1 buffers"),
    ],
)
def test_what_the_adapter_lacks_is_an_error_at_its_line(pretend, facts, line, words):
    pretend(**facts)
    x = np.zeros(8, np.int32)
    with pytest.raises(CompileError, match=words) as caught:
        kernel_with(line)[1, 8](x)
    assert caught.value.line == 4
    assert not x.any()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4"])
def test_narrow_types_and_float_arguments_need_nothing_wide(pretend, dtype):
    pretend(**LEAST)
    x = np.arange(1, 14).astype(dtype)
    kernel_with("x[u] = x.dtype(f32(x[u]) * scale)", parameters="x: Array, scale: float")[1, 13](x, 2.5)
    np.testing.assert_array_equal(x, (np.arange(1, 14) * 2.5).astype(dtype))


@pytest.mark.parametrize("alpha", [0.3, -1e-50, 1e300])
def test_arithmetic_on_float_arguments_needs_no_f64(pretend, alpha):
    lines = [
        "x[0], x[1], x[2] = 1 - alpha, -alpha * alpha, sqrt(abs(alpha))",
        "x[3], x[4], x[5] = i32(alpha * 100), f16(alpha / 7), max(alpha, 0.0)",
        "if alpha < 0 and n > 1:",
        "    x[6] = (alpha + 1e-50) * 1e60 + 5",
    ]
    kernel = kernel_with(*lines, parameters="x: Array[f32], alpha: float, n: int")
    ours, expected = np.zeros((2, 7), np.float32)
    kernel.on("sim")[1, 1](expected, alpha, 2)
    pretend(**LEAST)
    kernel[1, 1](ours, alpha, 2)
    assert ours.tobytes() == expected.tobytes()


def test_a_second_binding_for_speed_never_takes_an_arrays_place(pretend):
    pretend(max_buffers=3)
    x, total = np.arange(8, dtype=np.float32), np.zeros(1, np.float32)
    line = "atomic_add(total[0], x.view(Vector[f32, 4])[u][3] * x[u])"
    kernel_with(line, parameters="x: Array[f32], total: Array[f32]")[1, 2](x, total)
    assert total[0] == 3 * 0 + 7 * 1


def test_shared_memory_is_reused_up_to_the_limit_and_no_further(vulkan, pretend):
    stage = ["{0} = SharedMemory(i32, N)", "{0}[N - 1 - u] = x[u]", "sync_cube()", "x[u] += {0}[N - 8 + u]"]
    lines = [line.format(name) for name in "ab" for line in (*stage, "sync_cube()")]
    kernel, most = (
        kernel_with(*lines, parameters="x: Array[i32], N: comptime"),
        vulkan.adapter.max_shared // 4,
    )
    x = np.arange(8, dtype=np.int32)
    kernel[1, 8](x, most)
    assert x.tolist() == [14] * 8
    with pytest.raises(UnsupportedError, match=f"has {4 * most:,} B .* needs {4 * most + 4:,} B") as caught:
        kernel[1, 8](x, most + 1)
    assert caught.value.line in (4, 9)
    with pytest.raises(UnsupportedError, match=f"needs {8 * most:,} B"):
        kernel.options(reuse=False)[1, 8](x, most)


@pytest.mark.filterwarnings("ignore:.*stays in local memory")
def test_local_arrays_count_together():
    def shader(length):
        lines = ["a = LocalArray(i32, 1024)", f"b = LocalArray(u8, {length})", "a[u] = b[x[u]] = u"]
        return shader_of(kernel_with(*lines, "x[u] = a[x[u]] + b[u]").compile()._variant.kernel)

    shader(4096)
    with pytest.raises(UnsupportedError, match=r"8,192 B of local arrays, .* needs 8,193 B") as caught:
        shader(4097)
    assert caught.value.line == 5


def test_sizes_past_the_adapters_limits(vulkan, pretend, monkeypatch):
    monkeypatch.setattr(vulkan.queue, "largest_buffer", 1024)
    monkeypatch.setitem(vulkan.queue.limits, "max-compute-invocations-per-workgroup", 128)
    kernel = kernel_with("x[u] = 1")
    with pytest.raises(ValueError, match="`x` spans 1,028 B"):
        kernel[1, 8](np.zeros(257, np.int32))
    with pytest.raises(ValueError, match="at most 128"):
        kernel[1, 256](np.zeros(256, np.int32))


def test_more_cubes_than_one_dispatch_takes(pretend):
    x = np.zeros(140_000, np.int32)
    kernel_with("x[CUBE_POS] = CUBE_COUNT_X - CUBE_POS_X")[(70_000, 2), 1](x)
    np.testing.assert_array_equal(x, np.tile(np.arange(70_000, 0, -1), 2))


@pytest.mark.parametrize("passes", [60_000, 70_000])
def test_a_long_loop_is_never_cut_short_in_silence(vulkan, pretend, passes):
    x = np.array([passes], np.int32)
    launch = kernel_with("s = 0", "for i in range(x[0]):", "    s ^= i * i", "x[0] = s")[1, 1]
    if vulkan.adapter.cuts_loops_short and passes > 65_535:
        with pytest.raises(UnsupportedError, match="65,535 passes"):
            launch(x)
    else:
        launch(x)
        assert x[0] == np.bitwise_xor.reduce(np.arange(passes, dtype=np.int32) ** 2)


def test_loops_end_in_a_cube_that_does_not_fill_its_last_plane(pretend):
    collatz = ["v = x[u]", "while v != 1:", "    v = 3 * v + 1 if v % 2 else v // 2", "    x[u] += 1"]
    x, least = np.arange(1, 6, dtype=np.int32), np.zeros(1, np.float32)
    kernel_with(*collatz, "atomic_min(least[0], -1.0 - u)", parameters="x, least")[1, 5](x, least)
    assert (x.tolist(), least[0]) == ([1 + 0, 2 + 1, 3 + 7, 4 + 2, 5 + 5], -5)


def test_subgroups_narrower_than_the_plane_are_noticed(vulkan, pretend):
    if vulkan.backend.plane_dim == 32:
        pytest.skip("no plane is wider than this adapter's")
    pretend(plane_dim=32)
    with pytest.raises(UnsupportedError, match="planes of 32"):
        kernel_with("x[u] = plane_sum(u)")[1, 32](np.zeros(32, np.int32))
