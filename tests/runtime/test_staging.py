"""What travels between the host and a device: no more than the elements there, and only the changes back."""

import importlib
import threading

import numpy as np
import pytest

from cube_magic import simulator, to_vulkan
from cube_magic.runtime.arrays import staging
from cube_magic.runtime.arrays.copies import HOST, Copies
from cube_magic.runtime.arrays.libraries import view_of
from cube_magic.runtime.arrays.staging import StagingBlock
from tests.runtime.kernels import floats, kernels
from tests.support import load

THIN = {
    "a column": lambda m: m[:, 5:6],
    "a reversed column": lambda m: m[::-1, 7:8],
    "two columns": lambda m: m[:, 3:5],
    "a transposed strip": lambda m: m[1:, 4:8].T,
    "a grid": lambda m: m[::2, ::-100],
}


@pytest.mark.parametrize("part", THIN.values(), ids=THIN)
def test_a_thin_slice_is_read_and_written_in_place(anywhere, part):
    src, dst, expected = floats(6, 301), np.zeros((6, 301), np.float32), np.zeros((6, 301), np.float32)
    kernels().copy[1, 32](part(src), part(dst))
    part(expected)[...] = 2 * part(src)
    np.testing.assert_array_equal(dst, expected)


@pytest.mark.parametrize("part", THIN.values(), ids=THIN)
def test_a_thin_slice_travels_without_its_gaps_and_keeps_its_alignment(part):
    view = view_of(part(floats(6, 301)))
    staged = StagingBlock({"x": view}, (), may_pack=True)
    packed = staged.views["x"]
    assert staged.block.nbytes <= 8 * view.nbytes
    assert [n % 16 for n in (packed.address, *packed.strides)] == [
        n % 16 for n in (view.address, *view.strides)
    ]
    np.testing.assert_array_equal(packed.numpy(), view.numpy())


def test_a_copy_on_the_host_keeps_the_strides_and_copies_the_elements_alone():
    column = floats(6, 301)[:, 5]
    copy = Copies({"x": view_of(column)}, HOST).fill().views["x"]
    assert copy.strides == column.strides and (copy.numpy() == column).all()
    assert not copy.moved(4, copy.owner).numpy()[:-1].any()


def test_columns_of_one_matrix_alias_only_where_they_meet(anywhere):
    k, matrix, seen = kernels(), floats(4, 100), floats(1)
    expected = matrix.copy()
    k.scale[1, 4](matrix[:, 0], matrix[:, 99])
    k.scale[1, 4](matrix[:, 1], matrix[:, 1])
    k.reread[1, 1](matrix[:, 2], matrix[1:, 2], seen)
    expected[:, 99], expected[:, 1], expected[1, 2] = 2 * expected[:, 0], 2 * expected[:, 1], 7
    assert (matrix == expected).all() and seen[0] == 7 - 103


def test_a_kernel_that_reads_the_strides_gets_the_callers(anywhere):
    k, out = load("@cube\ndef k(x, out):\n    out[0] = x.strides[0] + x[1]").k, floats(1)
    k[1, 1](floats(4, 100)[:, 0], out)
    assert out[0] == 100 + 101


@pytest.mark.parametrize(
    "anywhere", ["vulkan", "stand-in", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
def test_a_launch_spares_what_others_write_meanwhile(anywhere, monkeypatch):
    x, take_back = np.float32([0, -0.0, np.nan, 0]), StagingBlock.take_back

    def meanwhile(*args):
        x[1:] = 5
        take_back(*args)

    monkeypatch.setattr(StagingBlock, "take_back", meanwhile)
    kernels().poke[1, 1](x, 0)
    assert x[0] == 1 and (x[1:] == 5).all()


@pytest.mark.parametrize("kept_on_the_gpu", [1 << 30, 0])
def test_a_large_output_comes_back_in_pieces(fake, monkeypatch, kept_on_the_gpu):
    transfers = importlib.import_module("cube_magic.runtime.devices.cuda.transfers")
    monkeypatch.setattr(transfers, "_PIECE", 64)
    monkeypatch.setattr(transfers, "_LARGEST_KEPT_ON_THE_GPU", kept_on_the_gpu)
    x, take_back = np.arange(101, dtype=np.float32), StagingBlock.take_back
    monkeypatch.setattr(StagingBlock, "take_back", lambda *args: (x[1::2].fill(-1), take_back(*args)))
    load("@cube\ndef k(x):\n    x[2 * UNIT_POS] += 1").k[1, 51](x)
    assert x.tolist() == [-1 if i % 2 else i + 1 for i in range(101)]


@pytest.mark.gpu
def test_a_large_strided_output_comes_back_from_a_real_gpu():
    x = np.arange(6_000_001, dtype=np.int32)
    add = load("@cube\ndef k(x):\n    if ABSOLUTE_POS < len(x): x[ABSOLUTE_POS] += 1").k
    add.over(3_000_000)(x[1::2])
    assert (x == np.arange(len(x)) + np.arange(len(x)) % 2).all()


def test_a_change_of_bits_alone_comes_back_from_any_piece(monkeypatch):
    monkeypatch.setattr(staging, "_MERGED_AT_ONCE", 4)
    x = np.zeros((2, 3, 5), np.float32)
    staged = StagingBlock({"x": view_of(x.T)}, ["x"], may_pack=True)
    before, after = staged.block.numpy().copy(), staged.block.numpy().copy()
    after.view(np.float32)[::7] = -0.0
    staged.take_back([(before[:40], after[:40]), (before[40:], after[40:])])
    assert np.flatnonzero(np.signbit(x)).tolist() == [0, 7, 14, 21, 28]


def test_a_simulated_launch_spares_what_the_gpu_writes_meanwhile(fake, monkeypatch):
    x, simulate = fake.array(floats(4)), simulator.simulate
    monkeypatch.setattr(simulator, "simulate", lambda *args: (x.memory[1:].fill(9), simulate(*args)))
    kernels().put.on("sim")[1, 1](x, 0.5)
    assert x.memory.tolist() == [0.5, 9, 9, 9]


@pytest.mark.gpu
def test_a_simulated_launch_spares_what_a_real_gpu_writes_meanwhile(monkeypatch):
    import cupy

    x, simulate = cupy.asarray(floats(1000)), simulator.simulate
    monkeypatch.setattr(simulator, "simulate", lambda *args: (x[2:].fill(9), simulate(*args)))
    kernels().put.on("sim")[1, 1](x[1:], 0.5)
    assert x.get().tolist() == [1, 0.5, *[9] * 998]


def test_a_simulated_launch_spares_what_another_thread_writes_to_a_vulkan_array(vulkan, monkeypatch):
    poke, x, simulate = kernels().poke, to_vulkan(np.zeros(2, np.float32)), simulator.simulate
    poke.on("vulkan")[1, 1](np.zeros(2, np.float32), 1)
    other = threading.Thread(target=poke.on("vulkan")[1, 1], args=(x, 1))
    monkeypatch.setattr(
        simulator, "simulate", lambda *args: (other.start(), other.join(0.3), simulate(*args))
    )
    poke.on("sim")[1, 1](x, 0)
    other.join()
    assert x.numpy().tolist() == [1, 1]
