"""The commands that we advise suit what is installed, and run where they are typed."""

import os
import platform
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from cube_magic.backends.cuda import nvrtc
from cube_magic.runtime.compile import cubins
from cube_magic.runtime.devices import cpu, vulkan
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import nvidia, packages
from cube_magic.targets import DEFAULT_TARGET

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
COLAB = {"cupy-cuda12x": "14.0.1", "cuda-python": "12.9.7", "numba": "0.61.2", "llvmlite": "0.44.0"}
BOTH = {"cupy-cuda12x": "14.0.1", "cupy-cuda13x": "14.0.1"}


@pytest.fixture
def machine(monkeypatch):
    def pretend(installed, driver=0, system="linux"):
        cards = (nvidia.Card("T4", DEFAULT_TARGET),) * bool(driver)
        monkeypatch.setattr(packages, "installed", lambda: installed)
        monkeypatch.setattr(nvidia, "driver", lambda: nvidia.Driver(driver, cards))
        monkeypatch.setattr(sys, "platform", system)

    return pretend


def refusal_of(function, *arguments):
    with pytest.raises(BackendUnavailable) as caught:
        function(*arguments)
    return caught.value


def test_the_advice_and_the_extras_agree():
    for version in packages.CUPY:
        assert set(EXTRAS[f"cuda{version}"]) == {*packages.CUPY[version], *packages.NVRTC[version]}
    assert EXTRAS["vulkan"] == [packages.WGPU]


def test_nothing_else_brings_a_cuda():
    """It would be put over the one that is there."""
    wanted = [*PROJECT["dependencies"], *EXTRAS["dev"], *EXTRAS["lab"], *EXTRAS["vulkan"]]
    assert not [package for package in wanted if "nvrtc" in package or "cuda" in package]


@pytest.mark.parametrize(
    ("installed", "driver", "version", "removed"),
    [
        ({}, 0, 13, ()),
        ({}, 12, 12, ()),
        ({}, 14, 13, ()),
        (COLAB, 13, 12, ()),
        (COLAB, 0, 12, ()),
        ({"cupy-cuda12x": "13.6"}, 13, 12, ()),
        ({"torch": "2.9.0+cu128"}, 13, 12, ()),
        ({"torch": "2.9.0", "nvidia-cudnn-cu12": "9.10"}, 13, 12, ()),
        ({"torch": "2.13.0+cpu"}, 13, 13, ()),
        ({"jax-cuda12-plugin": "0.7"}, 13, 12, ()),
        ({"cupy-cuda13x": "14.0.1"}, 12, 12, ("cupy-cuda13x",)),
        ({"cupy-cuda11x": "13.6"}, 12, 12, ("cupy-cuda11x",)),
        ({"nvidia-cuda-nvrtc": "13.0"}, 12, 12, ("nvidia-cuda-nvrtc",)),
        (BOTH, 13, 13, tuple(BOTH)),
        (COLAB | BOTH, 13, 12, tuple(BOTH)),
    ],
)
def test_cuda_follows_what_is_installed(installed, driver, version, removed):
    plan = packages.cuda_plan(installed, driver)
    assert (plan.cuda, plan.remove) == (version, removed)
    assert set(plan.add) == set(EXTRAS[f"cuda{version}"])


def test_a_cupy_from_conda_gets_no_wheel_over_it():
    plan = packages.cuda_plan({"cupy": "14.0.1"}, 12)
    assert (plan.remove, plan.add) == ((), packages.NVRTC[12])


def test_pytorch_does_not_lose_its_nvrtc_to_an_old_driver(machine):
    machine({"nvidia-cudnn-cu13": "9.13", "nvidia-cuda-nvrtc": "13.0"}, driver=12)
    assert nvidia.cuda_fix().endswith(nvidia.NEW_DRIVER)


def test_the_first_of_two_installations_counts(tmp_path):
    for version in "12":
        (info := tmp_path / version / "Some_Name.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: Some_Name\nVersion: {version}\n")
    assert packages.installed([str(tmp_path / "1"), str(tmp_path / "2")]) == {"some-name": "1"}


@pytest.mark.skipif(os.name == "nt", reason="splits a command as a POSIX shell does")
@pytest.mark.parametrize(
    ("has_pip", "start"),
    [
        (True, ["/my env/python", "-m", "pip", "install"]),
        (False, ["uv", "pip", "install", "--python", "/my env/python"]),
    ],
)
def test_a_command_names_this_python(monkeypatch, has_pip, start):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr(packages, "find_spec", lambda name: has_pip)
    monkeypatch.setattr("IPython.get_ipython", lambda: None)
    command = packages.install_command(packages.WGPU)
    assert list(shlex.shlex(command, posix=True, punctuation_chars=True)) == [*start, packages.WGPU]
    monkeypatch.setattr("IPython.get_ipython", object)
    assert packages.install_command(packages.WGPU).endswith(f"restart the kernel: !{command}")


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [
        (COLAB, "numba==0.62.*"),
        ({"numba": "0.65.1"}, "numba==0.65.*"),
        ({"llvmlite": "0.44.0"}, "llvmlite>=0.45"),
        ({"llvmlite": "0.47.0", "numba": "0.65.1"}, "--force-reinstall llvmlite==0.47.0"),
    ],
)
def test_numba_moves_no_further_than_llvmlite_needs(machine, monkeypatch, installed, wanted):
    machine(installed)
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    assert refusal_of(cpu.PLATFORM.open).fix.rstrip("'\"").endswith(wanted)


def test_an_llvmlite_that_has_no_wheel_is_not_advised(machine, monkeypatch):
    machine({}, system="darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 14))
        refusal = refusal_of(cpu.PLATFORM.open)
    assert "use Python 3.13" in refusal.fix


def test_a_ban_on_executable_memory_is_not_cured_by_pip(monkeypatch):
    def forbid():
        raise OSError(13, "cannot allocate executable memory")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", forbid)
    assert refusal_of(cpu.PLATFORM.open).fix == "set CUBE_BACKEND=sim"


def test_the_library_that_cupy_lacks_is_named(machine, monkeypatch, tmp_path):
    machine(COLAB, driver=13)
    (tmp_path / "cupy.py").write_text(
        "raise ImportError('=====\\nFailed') from ImportError('no libcudart.so')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    refusal = refusal_of(nvidia.require_cupy.__wrapped__)
    assert refusal.reason.endswith("(no libcudart.so)") and "runtime-cu12" in refusal.fix


def test_registers_need_only_nvrtc(machine, monkeypatch):
    machine(COLAB)
    monkeypatch.setattr(nvrtc, "available", lambda: False)
    fix = refusal_of(cubins.require_nvrtc, DEFAULT_TARGET).fix
    assert "nvrtc-cu12" in fix and "cupy" not in fix.rpartition("install")[2]


def test_a_mac_is_told_to_install_nothing(machine, monkeypatch):
    machine({}, system="darwin")
    monkeypatch.setattr(nvrtc, "available", lambda: False)
    for refusal in refusal_of(cubins.require_nvrtc, DEFAULT_TARGET), refusal_of(vulkan.PLATFORM.open):
        assert "macOS" in refusal.reason and "install" not in refusal.fix
