"""A refusal skips a test only on an adapter that explains it."""

from types import SimpleNamespace

import pytest

from tests.vulkan.refusals import is_expected

RICH = SimpleNamespace(
    features={"subgroup", "subgroup-barrier", "shader-f64", "shader-int64", "shader-int64-atomic-all-ops"},
    limits={"max-compute-workgroup-storage-size": 65_536, "max-storage-buffers-per-shader-stage": 64},
    info={"device": "llvmpipe (LLVM 21)", "description": "Mesa 26.2.3"},
)
POOR = SimpleNamespace(
    features=set(),
    limits={"max-compute-workgroup-storage-size": 16_384, "max-storage-buffers-per-shader-stage": 4},
    info={"device": "llvmpipe (LLVM 15)", "description": "Mesa 22.3.6"},
)


@pytest.mark.parametrize(
    ("message", "on_poor", "on_rich"),
    [
        ("has no matrix fragments", True, True),
        ("has no plane ops", True, False),
        ("has no f64", True, False),
        ("has no 64-bit integers", True, False),
        ("has no 64-bit atomics", True, False),
        ("has 16,384 B of shared memory for a cube, and `k` needs 20,000 B", True, False),
        ("has 1,024 B of shared memory for a cube, and `k` needs 2,000 B", False, False),
        ("takes at most 3 buffers in one kernel", True, False),
        ("could not finish `k`: the driver ends all loops after 65,535 passes", True, False),
        ("cannot do `plane_shuffle`", False, False),
        ("did not get planes of 8 neighbouring units from the driver", False, False),
    ],
)
def test_what_is_expected_depends_on_the_adapter(message, on_poor, on_rich):
    assert (is_expected(message, POOR), is_expected(message, RICH)) == (on_poor, on_rich)
