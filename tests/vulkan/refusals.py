"""What Vulkan is expected to refuse, in a test that runs on every back end. Any other refusal fails that test.

The adapter here is wgpu's, not our own record of it, so a feature that we fail to detect is missed too.
"""

import re

from cube_magic.backends.spirv import backend_of, generate
from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.pipeline import lower, verifier


def by_design(adapter):
    return True


def without(*features):
    return lambda adapter: not adapter.features.issuperset(features)


def past(limit, reserved=0):
    return lambda adapter, needed: int(needed.replace(",", "")) + reserved > adapter.limits[limit]


def on_old_lavapipe(adapter):
    mesa = re.search(r"Mesa (\d+)", adapter.info["description"])
    return adapter.info["device"].startswith("llvmpipe") and int(mesa[1]) < 26


EXPECTED = {
    r"has no matrix fragments": by_design,
    r"fragments need planes of 32 units": by_design,
    r"has no plane ops": without("subgroup", "subgroup-barrier"),
    r"has no f64": without("shader-f64", "shader-int64"),
    r"has no 64-bit integers": without("shader-int64"),
    r"has no 64-bit atomics": without("shader-int64-atomic-all-ops"),
    r"of shared memory for a cube, and `.*` needs ([\d,]+) B": past("max-compute-workgroup-storage-size", 4),
    r"takes at most (\d+) buffers": past("max-storage-buffers-per-shader-stage", 2),
    r"the driver ends all loops after 65,535 passes": on_old_lavapipe,
}


def is_expected(message, adapter):
    found = ((re.search(pattern, message), holds) for pattern, holds in EXPECTED.items())
    return any(match and holds(adapter, *match.groups()) for match, holds in found)


def shader_of(kernel):
    """For the least adapter that Vulkan allows."""
    return generate(lower(kernel.copy(), backend_of(Adapter()), verifier), Adapter())
