"""The table in docs/backends.md says what is true: each row has a kernel here, which runs on each back end."""

import re
from pathlib import Path

import numpy as np
import pytest

from cube_magic import KernelFault
from cube_magic.diagnostics import UnsupportedError
from cube_magic.runtime import devices
from tests.support import load

PAGE = (Path(__file__).parents[2] / "docs" / "backends.md").read_text(encoding="utf-8")
SECTION = PAGE.split("## What each supports")[1].split("\n## ")[0]
HEAD, _, *ROWS = (
    [cell.strip() for cell in line.strip("|").split("|")]
    for line in SECTION.splitlines()
    if line.startswith("|")
)
TABLE = {row[0]: dict(zip((name.strip("`") for name in HEAD[1:]), row[1:])) for row in ROWS}

# Each runs in one cube of 32 units on x = [1, 2, ..., 32], and must leave this number in x[0].
TRIALS = {
    "`bool`, 8- and 16-bit types": ("x.view(u8)[4 * u] = u8(f16(x[u]) + bf16(x[u]) + i16(x[u] > 0))", 3),
    "`i64`, `u64` and `f64`": ("x[u] = i32(f64((i64(x[u]) << 40) + 5) - 2.0**40)", 5),
    "Denormals, infinities, NaN and -0.0": (
        "t = bitcast(f32, x[u]); x[u] = bitcast(i32, t + t) + isnan(1 / (t - t) * 0) + (1 / (-t * 0) < 0)",
        4,
    ),
    "Math functions, to 5 units in the last place": (
        "x[u] = abs(bitcast(i32, sin(f32(x[u]) * 1e6)) - bitcast(i32, f32(np.sin(1e6)))) <= 5",
        1,
    ),
    "Plane ops, under any branch": ("if u < 3: x[u] = plane_sum(x[u])", 6),
    "Barriers after some units return": ("if u > 4: return\nv = x[4 - u]; sync_cube(); x[u] = v", 5),
    "Atomics on 16- and 32-bit types": ("atomic_add(x.view(f16)[3], 1); atomic_max(x[0], u)", 31),
    "Atomics on 64-bit types": ("atomic_add(x.view(i64)[0], 1)", 33),
    "Bounds checks and faults": ("x[u + 1] = 0", KernelFault),
    "`print`": ("if u == 6: print(x[u])", "7\n"),
    "`copy_async`": (
        "s = SharedMemory(i32, 32); copy_async(s[u], x[31 - u]); copy_commit(); copy_wait(0); sync_cube(); x[u] = s[u]",
        32,
    ),
    "64 KiB of shared memory in a cube": (
        "s = SharedMemory(i32, 16384); s[16383 - u] = u; sync_cube(); x[u] = s[16352 + u]",
        31,
    ),
    "`mma` on fragments": (
        "s = SharedMemory(f16, (16, 16)); out = SharedMemory(f32, (16, 8))\n"
        "for k in range(8): s[u // 2, u % 2 * 8 + k] = 1\n"
        "sync_cube(); out[:] = mma(load_fragment(s), load_fragment(s[:, :8], right=True), Fragment(f32, (16, 8)))\n"
        "sync_cube(); x[u] = i32(out[0, 0])",
        16,
    ),
}
ADAPTER_HAS = {
    "`i64`, `u64` and `f64`": lambda adapter: adapter.has_int64 and adapter.has_float64,
    "Plane ops, under any branch": lambda adapter: adapter.plane_dim > 0,
    "Atomics on 64-bit types": lambda adapter: adapter.has_int64_atomics,
    "64 KiB of shared memory in a cube": lambda adapter: adapter.max_shared >= 1 << 16,
}


def outcome(body, capsys):
    x = np.arange(1, 33, dtype=np.int32)
    source = "\n    ".join(["@cube\ndef trial(x: Array[i32]):", "u = UNIT_POS", *body.splitlines()])
    try:
        load(source).trial[1, 32](x)
    except KernelFault:
        return KernelFault
    except UnsupportedError as error:
        return "refused" if error.line > 3 else error
    return capsys.readouterr().out or x[0]


@pytest.mark.parametrize("row", [row for row in TABLE if row != "`PLANE_DIM`"])
def test_row(backend, row, capsys):
    body, expected = TRIALS[row]
    claim = TABLE[row][backend]
    if claim.startswith("if the adapter"):
        claim = "yes" if ADAPTER_HAS[row](devices.named(backend).adapter) else "no"
    assert outcome(body, capsys) == {"yes": expected, "no": "refused"}[claim.split(",")[0]]


def test_plane_dim(backend, capsys):
    claim, width = TABLE["`PLANE_DIM`"][backend], outcome("x[u] = plane_sum(1)", capsys)
    assert width == devices.named(backend).backend.plane_dim
    assert width == int(claim) if claim.isdigit() else width <= int(claim.split("up to ")[1])


def test_the_pages_example(vulkan):
    (example,) = re.findall(r"```python vulkan\n(.*?)```", PAGE, re.DOTALL)
    assert load(example).double._launcher.latest.where == vulkan.description
