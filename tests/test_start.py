"""What start.py installs, by the driver that it finds."""

import os
import tomllib

import pytest

import start

EXTRAS = tomllib.loads((start.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.skipif(os.name == "nt", reason="stands in for nvidia-smi with a shell script")
@pytest.mark.parametrize(
    ("report", "wanted"),
    [
        ("Driver Version: 580.178.04   CUDA Version: 13.0", [".[dev,cuda13]", "cupy-cuda13x[ctk]"]),
        ("Driver Version: 550.54.15   CUDA Version: 12.4", [".[dev,cuda12]", "cupy-cuda12x[ctk]"]),
        ("NVIDIA-SMI has failed because it could not communicate with the driver", [".[dev,nvrtc]"]),
    ],
)
def test_the_driver_chooses_the_packages(report, wanted, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{report}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert start.requirements("dev", start.cuda_version()) == wanted


def test_only_the_cuda_extra_brings_an_nvrtc():
    """A second, newer one would be loaded in its place."""
    assert not [
        package for extra in ("dev", "lab", "vulkan") for package in EXTRAS[extra] if "nvrtc" in package
    ]
