"""Pyright accepts correct kernels, and flags mistakes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cube_magic

pytest.importorskip("pyright", reason="needs pyright[nodejs]")

ROOT = Path(__file__).parent.parent

CORRECT = """
import numpy as np
from cube_magic import *

@cube
def halve(row: Array[f32], by: float):
    row[0] /= by

@autotune(N=[1, 2])
@cube(arch="sm_90", cube_dim=(32, 4))
def mixed(x: Tensor[f32, 2], y: Tensor, n: i32 = 4, factor: f32 = 2.0, N: comptime = (8, 8)):
    acc: f64 = 0
    halve(y, factor)
    for i in range(n):
        acc += exp(f64(x[i, 0])) * factor.dtype(N[0])
    quad = sqrt(Vector[f32, 4](1, 2, 3, 4) * 2)
    quad[0] = plane_sum(quad[1]) + sum(quad)
    a = load_fragment(x[:16, :16])
    x[:16, :16] = mma(bf16(a / row_sum(a)), tf32(a.T), select(a.rows < 2, -a, 0))
    total, full = SharedMemory(u64), SharedBarrier(1, 2)
    total.value = u64(1) << UNIT_POS
    full[0].wait(0)

x = np.zeros((16, 16), f32)
mixed.on("sim")[cdiv(len(x), 4)](x, x[0])
print(halve.check[1, 1](x[0], 2.0).findings, halve.compile(cube_dim=32).layout.size)
"""

MISTAKES = [
    "SharedMemory(f32, 32, swizle=True)",
    "SharedMemory(f32, 2.5)",
    "atomic_add(x[0])",
    "sync_cube(1)",
    "exp('one')",
    "f32()",
    "plane_shuffle(1.0, lane=0.5)",
    "mma(x, x, x)",
    "x.shap",
    "load_fragment(x).sum()",
    "UNIT_POS.x",
    "cube(fastmath=True)",
    "wrong.options(checked='no')",
    "wrong.compile().cuda_sorce",
    "wrong.check[1, 1]().finding",
    "cube_magic.sync_cubes()",
    "cube_magic.kernels.matmul(x)",
]
OPENING = "import cube_magic\nfrom cube_magic import *\n@cube\ndef wrong(x: Array[f32]):\n"


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """What pyright says, by file and line. It runs once, and outside the checkout, as a user's does."""
    folder = tmp_path_factory.mktemp("typed")
    files = {
        "correct.py": CORRECT,
        "mistakes.py": OPENING + "".join(f"    _ = {line}\n" for line in MISTAKES),
        "names.py": "import cube_magic\n"
        + "".join(f"reveal_type(cube_magic.{name})\n" for name in cube_magic.__all__),
        **{f"example_{path.name}": path.read_text(encoding="utf-8") for path in ROOT.glob("examples/*.py")},
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "pyrightconfig.json").write_text(
        json.dumps({"extraPaths": [str(ROOT)], "enableTypeIgnoreComments": False})
    )
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    offline = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    result = json.loads(subprocess.run(command, cwd=folder, env=offline, stdout=subprocess.PIPE).stdout)
    assert result["summary"]["filesAnalyzed"] == len(files)
    messages = {name: {} for name in files}
    for each in result["generalDiagnostics"]:
        messages[Path(each["file"]).name][each["range"]["start"]["line"]] = each["message"]
    return messages


pytestmark = pytest.mark.xdist_group("pyright")


@pytest.mark.parametrize(
    "name", ["correct.py", *sorted(f"example_{path.name}" for path in ROOT.glob("examples/*.py"))]
)
def test_correct_kernels_pass(said, name):
    assert said[name] == {}


def test_each_mistake_is_flagged(said):
    assert [MISTAKES[line - OPENING.count("\n")] for line in said["mistakes.py"]] == MISTAKES


def test_no_public_name_is_unknown(said):
    """A `comptime` parameter does take anything."""
    types = {
        name: said["names.py"][line].partition('" is ')[2] for line, name in enumerate(cube_magic.__all__, 1)
    }
    vague = [
        name for name, type in types.items() if type in ("", '"Any"', '"type[Any]"') or "Unknown" in type
    ]
    assert vague == ["comptime"]
