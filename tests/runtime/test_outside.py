"""Exported files, the command line, and what a new process sees."""

import shutil
import subprocess
import sys

import pytest

from cube_magic.runtime.system import nvidia
from tests.cuda.support import needs_nvrtc
from tests.runtime.kernels import kernels
from tests.support import load


def python(*arguments):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def test_an_exported_file_has_the_launch_and_what_the_code_relies_on(tmp_path):
    compiled = kernels().arena.compile(N=16_384, cube_dim=(32, 4), arch="sm_86")
    compiled.save(tmp_path / "arena.cu")
    text = (tmp_path / "arena.cu").read_text()
    assert text.startswith(compiled.cuda_source) and "#include" not in text
    for part in (
        "nvcc -std=c++20 -arch=sm_86",
        "cube_dim(32, 4, 1)",
        "shared_bytes = 65536",
        "cudaFuncAttributeMaxDynamicSharedMemorySize",
        "out: i32 of rank 1; its last axis is contiguous",
        "N = 16384",
        "out[0]",
    ):
        assert part in text.removeprefix(compiled.cuda_source)
    with pytest.raises(ValueError, match=r"\.cu or \.cubin"):
        compiled.save(tmp_path / "arena.txt")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_builds_an_exported_file_as_its_comment_says(tmp_path):
    k = load(
        "@cube\ndef double(x: Array[f16], y: bf16, C: comptime = '*/\\n\\\\'):\n    print(plane_sum(x[0] + y))"
    )
    k.double.compile().save(source := tmp_path / "double.cu")
    command = source.read_text().partition("Build with: ")[2].partition("\n")[0].split()
    subprocess.run([*command, "-c", source, "-o", tmp_path / "double.o"], check=True)
    assert b"launch_double" in (tmp_path / "double.o").read_bytes()


LAUNCHES = {
    "": True,
    "args.out = at + 64": True,
    "args.out = at + 60": False,
    "args.x = at + 1028; args.x_stride0 = -8": False,
    "args.x = at + 1020; args.x_stride0 = -8; args.x_shape1 = 4": True,
    "args.x_shape0 = 0; args.x = at + 1024": True,
    "args.out = at + 1025": False,
    "args.out_shape0 = (1 << 28) - 1": True,
    "args.out_shape0 = 1 << 28": False,
    "args.x_shape0 = 1; args.x_stride0 = 1 << 28": False,
    "args.out_shape0 = -1": False,
    "args.n = -(1 << 30)": False,
    "args.fault_record = nullptr": False,
    "count = dim3(1 << 23, 2)": False,
}


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_exported_launcher_refuses_what_its_code_was_not_compiled_for(tmp_path):
    k = load(
        "@cube\ndef pick(x: Tensor[f32, 2], out: Array[f32], n: int):\n    out[UNIT_POS] = x[n, UNIT_POS]"
    )
    k.pick.compile(cube_dim=64).save(source := tmp_path / "pick.cu")
    cases = "".join(
        f"""{{
          Arguments args = valid;
          dim3 count(0);  // nothing runs, so the addresses need no memory
          {change};
          std::printf("%d ", launch_pick(args, count) != cudaErrorInvalidValue);
        }}"""
        for change in LAUNCHES
    )
    main = f"""
        #include <cstdio>
        int main() {{
          float* at = (float*)(1 << 20);
          Arguments valid = {{}};
          valid.x = at, valid.x_shape0 = valid.x_shape1 = valid.x_stride0 = 8;
          valid.out = at + 1024, valid.out_shape0 = 64;
          valid.fault_claim = (unsigned*)8, valid.fault_record = (unsigned long long*)16;
          {cases}
        }}"""
    source.write_text(source.read_text() + main)
    subprocess.run(["nvcc", "-std=c++20", "-arch=sm_80", source, "-o", tmp_path / "pick"], check=True)
    accepted = subprocess.check_output(tmp_path / "pick", text=True).split()
    assert {change: each == "1" for change, each in zip(LAUNCHES, accepted)} == LAUNCHES


@needs_nvrtc
def test_an_exported_cubin_names_the_kernel_and_its_python_source(tmp_path):
    compiled = kernels().scale.compile()
    compiled.save(tmp_path / "scale.cubin")
    cubin = (tmp_path / "scale.cubin").read_bytes()
    assert cubin.startswith(b"\x7fELF") and b"scale_kernel" in cubin
    assert compiled._variant.kernel.span.source.origin.encode() in cubin


def test_the_command_line_reports_each_back_end():
    lines = python("-m", "cube_magic").splitlines()
    rows = {line.split()[0]: line.split()[1] for line in lines if line}
    assert (rows["sim"], rows["cpu"]) == ("yes", "yes")
    assert rows["cuda"] == ("yes" if nvidia.is_present() else "no")


def test_importing_loads_nothing_heavy():
    loaded = set(python("-c", "import sys, cube_magic; print(*sys.modules)").split())
    heavy = {
        "IPython",
        "ml_dtypes",
        "networkx",
        "cupy",
        "torch",
        "llvmlite",
        "cloudpickle",
        "tqdm",
        "cube_magic.pipeline",
    }
    assert not loaded & heavy


def test_a_new_process_sees_a_new_global(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy as np, cube_magic\n"
        "K = int(sys.argv[1])\n"
        "@cube_magic.cube\n"
        "def store(out):\n"
        "    out[0] = K\n"
        "store[1, 1](out := np.zeros(1, int))\n"
        "print(out[0])"
    )
    assert [python(script, K) for K in (1, 2)] == ["1\n", "2\n"]
