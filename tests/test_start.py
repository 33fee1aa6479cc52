"""What start.py makes of each `.venv` and driver. The environments are real, and pip is a stand-in."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pytest

import start

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses links and shell scripts")
VERSION = "{}.{}".format(*sys.version_info)


class Project(start.Environment):
    def __init__(self, path):
        super().__init__(path)
        path.mkdir(exist_ok=True)
        (path / "pyproject.toml").touch()
        self.site = self.folder / f"lib/python{VERSION}/site-packages"
        self.commands, self.unavailable = [], "no package"

    def add(self, name, version="1"):
        (info := self.site / f"{name}.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")

    def run(self, *arguments):
        self.commands.append(command := " ".join(arguments))
        if self.unavailable in command:
            return False
        names = [re.match(r"[\w-]*", word)[0] or "cube-magic" for word in arguments[3:] if word[0] != "-"]
        for name in ["pip"] if "ensurepip" in command else names:
            shutil.rmtree(self.site / f"{name}.dist-info") if "uninstall" in command else self.add(name)
        return True

    def start(self, extra="lab", driver=0):
        """Gives the commands that it took."""
        self.commands.clear()
        self.prepare(extra, driver)
        return "\n".join(self.commands)

    def cupys(self):
        return [name for name in self.installed() if name.startswith("cupy")]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "clone")


@pytest.mark.parametrize(
    ("report", "version"),
    [
        ("Driver Version: 580.178.04   CUDA Version: 13.0", 13),
        ("Driver Version: 550.54.15   CUDA Version: 12.4", 12),
        ("Driver Version: 470.256.02   CUDA Version: 11.4", 0),
        ("NVIDIA-SMI has failed because it could not communicate with the driver", 0),
    ],
)
def test_the_driver_is_read(report, version, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{report}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert start.driver_version() == version


def test_it_installs_once_and_again_if_a_package_is_gone(project):
    assert "--prefer-binary --editable .[lab]" in project.start()
    assert project.python.is_symlink()
    project.add("torch")
    assert project.start() == ""
    shutil.rmtree(project.site / "cube-magic.dist-info")
    assert ".[lab]" in project.start()


def test_an_environment_that_was_made_for_it_is_kept_and_gets_pip(project):
    venv.create(project.folder, symlinks=True)
    project.add("jax")
    project.unavailable = "ensurepip"
    with pytest.raises(SystemExit, match="python3-venv"):
        project.start()
    project.unavailable = "no package"
    project.start()
    assert project.installed().keys() == {"jax", "pip", "cube-magic"}


@pytest.mark.parametrize("is_same_version", [True, False])
@pytest.mark.parametrize("damage", ["dangling", "crashing", "absent"])
def test_a_lost_python_is_replaced(project, damage, is_same_version):
    project.start()
    project.add("torch")
    (notes := project.folder / "notes.txt").write_text("mine")
    for path in project.python.parent.glob("python*"):
        path.unlink()
    if damage == "dangling":
        project.python.symlink_to(project.project / "gone")
    elif damage == "crashing":
        project.python.write_text("#!/bin/sh\nexit 127\n")
        project.python.chmod(0o755)
    if not is_same_version:
        (project.folder / "pyvenv.cfg").write_text("home = /gone\nversion = 3.1.1\n")
    project.start()
    assert project.installed().keys() == {"pip", "cube-magic", *["torch"] * is_same_version}
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("kind", ["folder", "file", "link"])
def test_what_is_not_plainly_an_environment_is_left_alone(project, kind):
    folder = project.project / "shared" if kind == "link" else project.folder
    work = folder if kind == "file" else folder / "bin/python3"
    work.parent.mkdir(parents=True, exist_ok=True)
    work.write_text("mine")
    if kind == "link":
        (folder / "pyvenv.cfg").touch()
        project.folder.symlink_to(folder)
    before = sorted(project.project.rglob("*"))
    with pytest.raises(SystemExit, match="left as it is"):
        project.start()
    assert sorted(project.project.rglob("*")) == before and work.read_text() == "mine"


def test_a_clone_that_moves_is_installed_again_and_its_scripts_follow(project, tmp_path):
    project.start()
    (script := project.folder / "bin/where").write_text(f"#!{project.python}\nimport sys; print(sys.prefix)")
    script.chmod(0o755)
    for name in "with a space", "third":
        project = Project(project.project.rename(tmp_path / name))
        assert ".[lab]" in project.start()
        assert subprocess.check_output([project.folder / "bin/where"], text=True) == f"{project.folder}\n"
        assert str(project.folder) in (project.folder / "bin/activate").read_text()


def test_there_is_one_cupy_whatever_the_driver_does(project):
    assert "cupy-cuda12x[ctk]" in project.start(driver=12)
    assert project.start(driver=13) == ""
    project.add("cupy-cuda13x")
    for driver in 13, 12, 14:
        project.start(driver=driver)
        assert project.cupys() == ["cupy-cuda13x" if driver == 13 else "cupy-cuda12x"]
    assert "nvidia-cuda-nvrtc" not in project.installed()


def test_pytorch_keeps_its_libraries(project):
    project.start()
    project.add("torch", "2.9.0+cu128")
    assert "ctk" not in project.start(driver=13)
    assert project.cupys() == ["cupy-cuda12x"]


def test_it_goes_on_without_a_cupy_that_cannot_be_had(project, capsys):
    project.unavailable = "cupy"
    project.start(driver=13)
    assert "cube-magic" in project.installed() and "without the GPU" in capsys.readouterr().out
    project.unavailable = "no package"
    project.start(driver=13)
    assert project.cupys() == ["cupy-cuda13x"]


@pytest.mark.skipif(sys.platform == "darwin", reason="there is no NVRTC for macOS")
def test_the_tests_get_an_nvrtc_with_no_gpu(project):
    assert "nvidia-cuda-nvrtc" in project.start("dev") and not project.cupys()


def test_a_failed_installation_is_tried_again(project):
    project.unavailable = "--editable"
    for _ in range(2):
        with pytest.raises(SystemExit, match="installation failed"):
            project.start()
