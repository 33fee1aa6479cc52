"""Living in a Python process: Ctrl-C, threads, fork, the disk cache, and llvmlite's versions and targets."""

import gc
import multiprocessing
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import pytest

from cube_magic.backends.cpu import CPU, arithmetic, generate, native
from cube_magic.backends.cpu.llvm import CUT
from cube_magic.ir import ops
from cube_magic.pipeline import lower
from cube_magic.runtime.devices import cpu
from cube_magic.runtime.devices.cpu import workers
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import cache
from tests.support import load

pytestmark = pytest.mark.usefixtures("on_cpu")

SUM = """
    @cube
    def kernel(x: Array[i32], out: Array[i32], n: int):
        total = SharedMemory(i32, CUBE_DIM)
        total[UNIT_POS] = 0
        for i in range(UNIT_POS, n, CUBE_DIM):
            total[UNIT_POS] += x[i]
        sync_cube()
        if UNIT_POS == 0:
            for part in total:
                out[CUBE_POS] += part
"""


def check_sum(kernel, n):
    out = np.zeros(8, np.int32)
    kernel[8, 64](np.arange(n, dtype=np.int32), out, n)
    assert (out == n * (n - 1) // 2).all()


def interrupt_once_set(flag):
    def watch():
        while not flag[0]:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


@pytest.mark.parametrize(
    ("cube_count", "loop"),
    [
        (4, "while n > 0: x[1] += 1"),
        (4, "while atomic_load(x[1]) == 0: sync_cube()"),
        (4, "for i in range(n): x[1] = x[1] * 3 + 1"),
        ((2**31 - 1, 65535), "x[1] = 1"),
    ],
)
def test_ctrl_c_stops_a_launch_and_the_next_one_works(cube_count, loop):
    kernel = load(f"@cube\ndef kernel(x: Array[i32], n: int):\n    atomic_store(x[0], 1)\n    {loop}").kernel
    x = np.zeros(2, np.int32)
    interrupt_once_set(x)
    with pytest.raises(KeyboardInterrupt):
        kernel[cube_count, 64](x, 2**62)
    x[0] = 0
    check_sum(load(SUM).kernel, 1000)
    assert x[0] == 0


def test_threads_launch_at_once_and_each_gets_its_own_fault():
    kernel = load(SUM).kernel

    def work(n):
        check_sum(kernel, n)
        with pytest.raises(IndexError, match=f"index {n} .* length {n}"):
            kernel[2, 64](np.zeros(n, np.int32), np.zeros(2, np.int32), n + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1000, 1100)))


def test_a_launch_does_not_queue_behind_another_threads():
    kernels = load("""
        @cube
        def wait(flags: Array[i32]):
            atomic_store(flags[0], 1)
            while atomic_load(flags[1]) == 0:
                pass

        @cube
        def release(flags: Array[i32]):
            while atomic_load(flags[0]) == 0:
                pass
            atomic_store(flags[1], 1)
    """)
    flags = np.zeros(2, np.int32)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda kernel: kernel[64, 1](flags), (kernels.wait, kernels.release)))
    assert flags.tolist() == [1, 1]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_launches_old_kernels_and_compiles_new_ones():
    kernel = load(SUM).kernel
    check_sum(kernel, 1000)

    def in_child():
        check_sum(kernel, 2000)
        check_sum(load(SUM.replace("= 0\n", "= n >> 20\n", 1)).kernel, 3000)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    check_sum(kernel, 4000)


def test_object_code_is_built_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    builds, build = [], native.build
    monkeypatch.setattr(native, "build", lambda *args: builds.append(args) or build(*args))
    check_sum(load(SUM).kernel, 100)
    check_sum(load(SUM).kernel, 100)
    assert len(builds) == 1


def test_a_huge_kernel_is_right_without_the_optimizer():
    kernel = load("""
        @cube
        def kernel(x: Array[i32], out: Array[i32]):
            out[UNIT_POS] = sum(x[i + UNIT_POS] for i in range(260))
    """).kernel
    x, out = np.arange(400, dtype=np.int32), np.zeros(40, np.int32)
    kernel[1, 40](x, out)
    assert native.is_huge(generate(lower(kernel._launcher.latest.variant.kernel.copy(), CPU)).text)
    assert out.tolist() == [x[u : u + 260].sum() for u in range(40)]


def test_a_huge_kernel_runs_on_a_stack_of_its_own_size(monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_STACK", 1 << 16)
    kernel = load("""
        @cube
        def kernel(x: Array[f64]):
            mine = x[UNIT_POS]
            for i in unroll(1200):
                mine = plane_shuffle_xor(mine, 1) + i
            x[UNIT_POS] = mine + sum(x[64 + i] for i in range(700))
    """).kernel
    kernel[1, 32](x := np.arange(800.0))
    assert (
        native.is_huge(text := generate(lower(kernel._launcher.latest.variant.kernel.copy(), CPU)).text)
        and CUT in text
    )
    assert (x[:32] == np.arange(32) + sum(range(1200)) + sum(range(64, 764))).all()


@pytest.mark.parametrize("setting", ["0", "two", "-1"])
def test_a_bad_thread_count_is_named(setting, monkeypatch):
    monkeypatch.setenv("CUBE_CPU_THREADS", setting)
    with pytest.raises(ValueError, match="CUBE_CPU_THREADS"):
        check_sum(load(SUM).kernel, 10)


def test_an_old_llvmlite_is_named_with_its_cure(monkeypatch):
    monkeypatch.setattr(llvmlite, "__version__", "0.44.0")
    with pytest.raises(BackendUnavailable, match=r"0\.44\.0 is installed.*pip install"):
        cpu.PLATFORM.open()


def test_a_function_that_the_c_library_lacks_is_named_and_other_kernels_still_run(monkeypatch):
    kernel = load("@cube\ndef kernel(x: Array[f64]):\n    x[0] = atan(x[0])").kernel
    monkeypatch.setitem(arithmetic.RULES, ops.ATAN, lambda f, type, x: f.call_external("no_such", x.type, x))
    monkeypatch.setattr(cache, "fetch", lambda key, build: build())
    with pytest.raises(BackendUnavailable, match=r'`no_such`.*\.on\("sim"\)'):
        kernel[1, 1](x := np.ones(1))
    kernel.on("sim")[1, 1](x)
    assert x[0] == np.pi / 4
    check_sum(load(SUM).kernel, 100)


def test_a_system_that_forbids_new_code_is_named(monkeypatch):
    def forbid():
        raise OSError(13, "cannot allocate executable memory")

    monkeypatch.setattr(llvm, "check_jit_execution", forbid)
    with pytest.raises(BackendUnavailable, match=r"executable memory.*CUBE_BACKEND=sim"):
        check_sum(load(SUM).kernel, 100)


@pytest.mark.filterwarnings("ignore:`local` stays in local memory")
@pytest.mark.parametrize("threads", [1, 3])
def test_unwritten_memory_shows_nothing_of_an_earlier_launch(threads, monkeypatch):
    monkeypatch.setenv("CUBE_CPU_THREADS", str(threads))
    kernel = load("""
        @cube
        def kernel(out: Tensor[f32, 3], writes: int):
            shared, local = SharedMemory(f32, 64), LocalArray(f32, 300)
            for _ in range(writes):
                shared[UNIT_POS] = local[UNIT_POS] = 7
            sync_cube()
            out[0, CUBE_POS, UNIT_POS] = shared[63 - UNIT_POS]
            out[1, CUBE_POS, UNIT_POS] = local[UNIT_POS]
    """).kernel
    out = np.zeros((2, 6, 64), np.float32)
    for launch in [kernel[6, 64], kernel.on("sim")[6, 64]] * 3:
        launch(out, 1)
        assert (out == 7).all()
        launch(out, 0)
        assert np.isnan(out[0]).all() and not out[1].any()


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm64-apple-macos"])
def test_the_oldest_processors_need_nothing_but_the_c_library(triple):
    """Without its extensions a processor has no instruction for 16-bit floats, `fma` or rounding."""
    kernel = load("""
        @cube
        def kernel(x: Array[f64], h: Array[f16], b: Array[bf16], k: Array[i64]):
            u = UNIT_POS
            h[u] = fma(x[u], x[u], floor(x[0]))
            b[u] = sin(x[u]) + exp(h[0]) + b[u]
            atomic_add(h[0], h[1])
            k[u] = mul_hi(k[u], k[0]) // k[1] + i64(x[u]) + count_ones(k[u])
    """).kernel
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    processor = native.Processor(triple, "", "")
    source = generate(
        lower(kernel.compile(cube_dim=32)._variant.kernel.copy(), CPU), converts_f16=processor.converts_f16
    )
    machine = processor.new_target_machine()
    with native.optimized(source.text, machine) as module:
        assembly = machine.emit_assembly(module)
    assert "sin" in assembly
    assert not any(
        helper in assembly
        for helper in ("hf2", "sf2", "bf2", "__gnu_", "ti3", "__atomic", "__sync", "__aarch64_")
    )


def test_ctrl_c_inside_llvm_leaves_nothing_for_the_collector_to_free_twice(monkeypatch):
    modules = []

    def interrupt(passes, module, builder):
        modules.append(module)
        raise KeyboardInterrupt

    monkeypatch.setattr(llvm.ModulePassManager, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        native.build("define void @run() {\n ret void\n}", native.host())
    assert modules.pop().closed
    gc.collect()
