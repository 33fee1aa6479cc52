"""The text of the C++: what a reader sees, and that nothing a user writes can break it."""

import re
import runpy

import numpy as np
import pytest

from cube_magic.backends.cuda import CUDA, generate, nvrtc, prelude
from cube_magic.backends.cuda.rules import CALLED_BUILTINS
from cube_magic.backends.cuda.syntax import comment
from cube_magic.ir.printer import print_kernel
from cube_magic.pipeline import lower
from cube_magic.targets import TARGETS
from examples import kernels as examples
from tests.conformance.programs import UNITS, Program
from tests.cuda.support import body_of, needs_nvrtc
from tests.support import load

KERNELS = load("""
    @cube
    def saxpy(x: Array[f32], y: Array[f32], factor: f32):
        i = CUBE_POS_X * CUBE_DIM + UNIT_POS
        if i < len(x):
            y[i] = factor * x[i] + 0.1

    @cube
    def barrier_for_all(x: Array[f32]):
        sync_cube()

    @cube
    def barrier_for_some(x: Array[f32], n: int):
        if UNIT_POS < n:
            sync_cube()

    @cube
    def barrier_after_return(x: Array[f32], n: int):
        if UNIT_POS >= n:
            return
        sync_cube()

    @cube
    def planes_stay_whole(x: Array[f32], n: int):
        for k in range(n):
            if PLANE_POS == k:
                continue
            if x[UNIT_POS] < 0:
                x[UNIT_POS] = 0
            x[UNIT_POS] = plane_sum(x[UNIT_POS])

    @cube
    def no_plane_ops(x: Array[f32]):
        for k in range(UNIT_POS):
            if x[k] < 0:
                if k > 3:
                    break
                continue
            x[k] = 0
""")

HOSTILE_COMMENT = '# */ /* "%s</script>??/'
HOSTILE_NAMES = [
    *(
        "new",
        "this",
        "threadIdx",
        "blockDim",
        "warpSize",
        "NULL",
        "asm",
        "σ",
        "Σ",
        "变量",
        "é",
        "_",
        "__global__",
    ),
    *("__CUDA_ARCH__", "_NV_IF", "cudaStreamDefault", "CUDART_VERSION", "atomicAdd", "x_1", "x", "x_", "_1"),
    *("args", "Arguments", "fault", "Fault", "arena", "polls", "ok", "t", "fault_claim", "site", "va_arg"),
    *sorted((prelude.names() | CALLED_BUILTINS) - {"range", "i32"}),
]


def test_it_reads_like_the_kernel():
    text = KERNELS.saxpy.options(checked=False).compile(cube_dim=64).cuda_source
    assert "  // 5: y[i] = factor * x[i] + 0.1\n    y[i] = factor * __ldg(&x[i]) + 0.1f;\n" in text
    assert "const f32* __restrict__ x = args.x;" in text
    assert "__launch_bounds__(64)" in text
    assert "#include" not in text
    assert "__device__" not in text


def test_shared_buffers_are_named_places_in_one_arena():
    compiled = examples.blur_thrice.compile(cube_dim=256)
    body = body_of(compiled)
    assert body.count("extern __shared__") == 1
    offsets = map(int, re.findall(r"f32\* \w+ = \(f32\*\)\(arena \+ (\d+)\);", body))
    assert sorted(offsets) == sorted(buffer.offset for buffer in compiled.layout.buffers)
    assert "for (i32 i = " in body


def test_lines_map_to_the_users():
    source = KERNELS.saxpy.compile(cube_dim=64)._variant.cuda(TARGETS["sm_80"])
    lines = source.text.splitlines()
    assert len(lines) == len(source.spans)
    assert {span.line for line, span in zip(lines, source.spans) if "y[i] =" in line} == {5}
    assert re.search(r'#line 5 "<test \w+>"\n +if \(ok\) y\[i\] =', source.with_line_directives())
    assert [check.attr.buffer for check in source.checks] == ["y"]


def test_generating_leaves_the_kernel_as_it_was():
    kernel = lower(load(Program(3).source).kernel.compile(cube_dim=UNITS)._variant.kernel.copy(), CUDA)
    before = print_kernel(kernel)
    assert generate(kernel, TARGETS["sm_80"]).text == generate(kernel, TARGETS["sm_80"]).text
    assert print_kernel(kernel) == before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "barrier"),
    [
        ("barrier_for_all", "__syncthreads()"),
        ("barrier_for_some", "__barrier_sync(0)"),
        ("barrier_after_return", "__barrier_sync(0)"),
    ],
)
def test_only_a_barrier_that_whole_planes_reach_is_aligned(name, barrier):
    assert barrier in body_of(getattr(KERNELS, name).compile(cube_dim=64))


def test_a_plane_that_cannot_part_needs_no_ballot():
    body = body_of(KERNELS.planes_stay_whole.compile(cube_dim=64))
    assert "plane_reduce<Sum>(FULL_MASK" in body
    assert "ballot" not in body


def test_a_kernel_without_plane_ops_gets_no_masks_or_flags():
    body = body_of(KERNELS.no_plane_ops.compile(cube_dim=40))
    assert "break;" in body
    assert not re.search("mask|will_|goto", body, re.IGNORECASE)


def test_arguments_that_overlap_are_not_restricted():
    x = np.zeros(8, np.float32)
    body = body_of(KERNELS.saxpy.compile(x, x, 1.0, cube_dim=8))
    assert "__restrict__" not in body
    assert "__ldg" not in body


@pytest.mark.parametrize(
    "ending", ["\\", "\\ \t", "\\\\", "\r#error", "\u2028#error", "\0", "\udc80", "\\\x0c"]
)
def test_a_comment_is_one_closed_line(ending):
    line = comment(f"x = 1 {ending}")
    assert line.isprintable()
    assert not line.rstrip().endswith("\\")


@needs_nvrtc
@pytest.mark.parametrize("name", ["double", "main", "sin", "σ", "__launch_bounds__"])
def test_any_kernel_name_builds(name):
    kernel = getattr(load(f"@cube\ndef {name}(x: Array[f32]):\n    x[UNIT_POS] = 1"), name)
    compiled = kernel.compile(cube_dim=32)
    assert compiled._variant.cuda(TARGETS["sm_80"]).entry.encode() in compiled.cubin


def kernel_with_hostile_names():
    variables = [f"    {name} = out.unchecked[{k}] * n" for k, name in enumerate(HOSTILE_NAMES)]
    stores = [f"    out.unchecked[{k}] = {name} * {name}" for k, name in enumerate(HOSTILE_NAMES)]
    header = "def double(out: Array[i32], n: i32, template: i32, fault_tag: i32, out_shape0: i32):"
    last = "    out[0] += template + fault_tag + \\\n        out_shape0"
    return load(
        "\n".join(["@cube", header, *variables, *stores, last, f"    out[1] = 0  {HOSTILE_COMMENT}\\"])
    ).double


@needs_nvrtc
def test_hostile_names_and_comments_build():
    compiled = kernel_with_hostile_names().compile(cube_dim=1)
    assert compiled.cubin
    assert " sigma = " in compiled.cuda_source
    assert f"{HOSTILE_COMMENT}\n" in compiled.cuda_source


def test_hostile_names_run(backend):
    out = np.arange(len(HOSTILE_NAMES), dtype=np.int32)
    kernel_with_hostile_names()[1, 1](out, 1, 1, 20, 300)
    assert out.tolist() == [321, 0, *(k * k for k in range(2, len(out)))]


@needs_nvrtc
def test_line_directives_build_whatever_the_file_is_called(tmp_path):
    path = tmp_path / 'a "σ" \\u0041\t.py'
    path.write_text("from cube_magic import *\n@cube\ndef fill(x: Array[f32]):\n    x[UNIT_POS] = 1\n")
    source = runpy.run_path(str(path))["fill"].compile(cube_dim=32)._variant.cuda(TARGETS["sm_80"])
    ptx = nvrtc.ptx(source.with_line_directives(), nvrtc.flags(TARGETS["sm_80"], line_info=True))
    number = re.search(r'\.file\s+(\d+) ".*\.py"', ptx)[1]
    assert re.search(rf"\.loc\s+{number} 4 ", ptx)
