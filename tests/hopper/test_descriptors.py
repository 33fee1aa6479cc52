"""What a launch asks of the driver, and where it puts the answers."""

import ctypes

import pytest

from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.runtime.devices.cuda.tiles import TilePacker
from cube_magic.runtime.launch.binding import bind
from cube_magic.runtime.system import nvidia
from tests.hopper.support import PIPELINE, kernel_of, pipeline_arrays


@pytest.fixture
def asked(monkeypatch):
    """The driver's stand-in fills each descriptor with its number."""
    calls = []

    def encode(descriptor, type, rank, address, shape, strides, box, steps, interleave, swizzle, *_):
        calls.append((type, address.value, list(shape), list(strides)[: rank - 1], list(box), swizzle))
        ctypes.memset(descriptor, len(calls), 128)
        return 0

    monkeypatch.setattr(nvidia, "encode_tensor_map", encode)
    return calls


def test_descriptors_follow_the_fields_and_are_made_once_for_each_array(asked):
    kernel, (x, out) = kernel_of(PIPELINE), pipeline_arrays()
    layout = ArgumentLayout.of(kernel.options(cube_dim=256).compile(x, out)._variant.kernel)
    packer, block = TilePacker(layout), bytearray(512)
    start = layout.packer.size + -layout.packer.size % 64
    for array, number in (x, 1), (x[:, :300], 2), (x, 1):
        numbers = bind(kernel._original, (array, out), {}).numbers(layout, dict.fromkeys(Role, 0))
        packer.pack_into(block, 0, *numbers)
        assert layout.packer.unpack_from(block) == tuple(numbers)
        assert block[start : start + 129] == bytes([number] * 128 + [0])
    assert asked == [(1, x.ctypes.data, [columns, 64], [640], [64, 64], 3) for columns in (320, 300)]
