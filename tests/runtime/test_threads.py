"""Several threads in the runtime at once, and a fork among them."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cube_magic import autotune, forking, simulator
from cube_magic.runtime import benchmark
from cube_magic.runtime.autotune import winners
from cube_magic.runtime.compile import variants
from cube_magic.runtime.devices.sim import Simulator
from tests.runtime.kernels import floats, kernels

needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
pytestmark = [pytest.mark.usefixtures("sim"), pytest.mark.filterwarnings("ignore:.*fork")]


def held_up(monkeypatch, owner, name):
    """Makes the first call of a function wait. Gives two events: that it has begun, and that it may go on."""
    begun, may_go_on, real = threading.Event(), threading.Event(), getattr(owner, name)

    def slow(*args, **kwargs):
        if not begun.is_set():
            begun.set()
            assert may_go_on.wait(60)
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, slow)
    return begun, may_go_on


def test_a_benchmark_silences_its_own_thread_alone(monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "MOST_RUNS", 1)
    speak, stdout = kernels().speak, sys.stdout
    begun, may_go_on = held_up(monkeypatch, simulator, "simulate")
    with ThreadPoolExecutor(1) as pool:
        timing = pool.submit(speak.benchmark[1, 1], np.int32([1]))
        begun.wait()
        speak[1, 1](np.int32([2]))
        may_go_on.set()
        timing.result()
    assert sys.stdout is stdout and capsys.readouterr().out == "got 2\n"


def test_a_launch_does_not_wait_for_another_threads_compile(monkeypatch):
    increment, x = kernels().increment, floats(1)
    increment[1, 1](x)
    begun, may_go_on = held_up(monkeypatch, variants, "compile_kernel")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(increment[1, 2], floats(2))
        begun.wait()
        increment[1, 1](x)
        assert x[0] == 3 and not other.done()
        may_go_on.set()


@needs_fork
@pytest.mark.parametrize(
    "where",
    [(variants, "compile_kernel"), (Simulator, "load"), (winners, "search")],
    ids=lambda w: w[1],
)
def test_a_child_can_do_what_another_thread_was_doing_at_the_fork(monkeypatch, tmp_path, where):
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(benchmark, "MOST_RUNS", 1)
    increment = autotune(cube_dim=[4, 8], quiet=True)(kernels().increment)

    def launch(size):
        increment[4](x := floats(size))
        assert (x == floats(size) + 1).all()

    begun, may_go_on = held_up(monkeypatch, *where)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(launch, 4)
        begun.wait()
        threading.Timer(0.2, may_go_on.set).start()
        child = multiprocessing.get_context("fork").Process(target=launch, args=(16,), daemon=True)
        child.start()
        child.join(60)
        other.result()
    assert child.exitcode == 0


@needs_fork
def test_a_fork_does_not_lock_out_a_thread_that_it_is_waiting_for(monkeypatch):
    monkeypatch.setattr(forking, "_GIVE_WAY_SECONDS", 0.01)
    inside = threading.Event()

    @forking.deferred
    def outer():
        inside.set()
        inner = threading.Timer(0.2, forking.deferred(lambda: None))
        inner.start()
        inner.join(60)
        return not inner.is_alive()

    with ThreadPoolExecutor(1) as pool:
        finished = pool.submit(outer)
        inside.wait()
        (child := multiprocessing.get_context("fork").Process(daemon=True)).start()
        child.join(60)
        assert finished.result() and child.exitcode == 0
