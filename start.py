"""Sets up a virtual environment in .venv, then opens the tour or runs the tests. It needs only Python.

python start.py tour
python start.py test [pytest's arguments]
"""

import argparse
import hashlib
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

OLDEST_PYTHON = (3, 11)
if sys.version_info < OLDEST_PYTHON:
    sys.exit(f"cube_magic needs Python 3.11 or later, and this is {sys.version.split()[0]}.")

ROOT = Path(__file__).resolve().parent
packages = SimpleNamespace(**runpy.run_path(str(ROOT / "cube_magic/runtime/system/packages.py")))

COMMANDS = {
    # JupyterLab serves the whole project, since the notebooks link to the manual.
    "tour": ("lab", ["jupyterlab", "--ServerApp.root_dir=.", "notebooks/01-tour.ipynb"]),
    "test": ("dev", ["pytest", "-n", "auto", "--dist", "loadgroup"]),
}
_PROBE = "import json, sys; print(json.dumps([sys.version_info[:2], sys.prefix, sys.path]))"


class Environment:
    def __init__(self, project):
        self.project = project
        self.folder = project / ".venv"
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def run(self, *arguments):
        """Says whether its Python succeeded."""
        return subprocess.call([self.python, *arguments], cwd=self.project) == 0

    def installed(self):
        """Its packages, or None if it has no Python that works."""
        try:
            answer = subprocess.check_output([self.python, "-I", "-c", _PROBE], stderr=subprocess.DEVNULL)
            version, prefix, path = json.loads(answer.splitlines()[-1])
            works = tuple(version) >= OLDEST_PYTHON and self.folder.samefile(prefix)
        except (OSError, subprocess.CalledProcessError, ValueError, IndexError):
            return None
        return packages.installed(path) if works else None

    def rebuild(self):
        """Makes it, or gives it this Python. Its packages stay if they suit that, and so does any other file."""
        config = self.folder / "pyvenv.cfg"
        if config.is_file() and not self.folder.is_symlink():
            print(f"Mending {self.folder}, whose Python is gone or too old", flush=True)
            self.follow_move()
            this_version = r"^version(_info)? *= *{}\.{}\b".format(*sys.version_info)
            if not re.search(this_version, config.read_text("utf-8", "replace"), re.MULTILINE):
                for path in (*self.folder.glob("lib/python3*"), *self.folder.glob("Lib/site-packages")):
                    shutil.rmtree(path)
            for path in self.python.parent.glob("python*"):
                if re.fullmatch(r"python[\d.w]*(\.exe)?", path.name):
                    path.unlink()
        elif self.folder.is_symlink() or self.folder.is_file() or any(self.folder.glob("*")):
            sys.exit(
                f"{self.folder} has no Python that works, and is not plainly a virtual environment, so it was "
                "left as it is. Move it away, and run this again."
            )
        # A copy of a Python from uv or mise would not find its library.
        venv.create(self.folder, symlinks=os.name != "nt")

    def follow_move(self):
        """Scripts such as `pip` and `activate` name the folder in which they were made."""
        scripts = self.python.parent
        recorded = re.search(r"VIRTUAL_ENV=['\"]?(/[^'\"\n]*)", _read(scripts / "activate"))
        if os.name == "nt" or not recorded or Path(old := recorded[1]).resolve() == self.folder.resolve():
            return
        # A plain `#!` line cannot hold a path with a space.
        launcher = f"#!/bin/sh\n'''exec' {shlex.quote(str(self.python))} \"$0\" \"$@\"\n' '''"
        for path in scripts.iterdir():
            text = _read(path)
            first, _, rest = text.partition("\n")
            if first.startswith(f"#!{old}/bin/python"):
                path.write_text(f"{launcher}\n{rest}", "utf-8", "surrogateescape")
            elif old in text and (first == "#!/bin/sh" or path.stem == "activate"):
                path.write_text(text.replace(old, str(self.folder)), "utf-8", "surrogateescape")

    def install(self, extra, add, remove=()):
        """Says whether it succeeded. Its stamp lists the packages that it left, and holds while they are there."""
        key = repr((str(self.project), extra, add)).encode() + (self.project / "pyproject.toml").read_bytes()
        stamp = self.folder / f"installed-{hashlib.sha256(key).hexdigest()[:16]}.txt"
        present, stamped = self.installed(), _read(stamp).split()
        if stamped and not remove and present.keys() >= set(stamped):
            return True
        stamp.unlink(missing_ok=True)
        if "pip" not in present and not self.run("-m", "ensurepip", "--default-pip"):
            sys.exit("pip could not be added. On Debian and Ubuntu, install python3-venv and run this again.")
        wanted = [f".[{extra}]", *add]
        print(f"Installing {' '.join(wanted)} in {self.folder}", flush=True)
        if remove and not self.run("-m", "pip", "uninstall", "--quiet", "--yes", *remove):
            return False
        # The newest release of a package may have no wheel for this machine where an older one has.
        if not self.run("-m", "pip", "install", "--quiet", "--prefer-binary", "--editable", *wanted):
            return False
        stamp.write_text("\n".join(self.installed()), "utf-8")
        return True

    def prepare(self, extra, driver):
        if self.installed() is None:
            self.rebuild()
        if (present := self.installed()) is None:
            sys.exit(f"The Python in {self.folder} does not start. Run this with another Python.")
        self.follow_move()
        plan = packages.cuda_plan(present, driver)
        if plan.cuda <= driver:
            # With `ctk` all of CuPy works where there is only a driver, but it would replace PyTorch's libraries.
            toolkit = () if packages.held_cuda(present) else (f"cupy-cuda{plan.cuda}x[ctk]",)
            if self.install(extra, plan.add + toolkit, plan.remove):
                return
            print("CuPy could not be installed, so this goes on without the GPU.", flush=True)
        nvrtc = packages.NVRTC[plan.cuda] if extra == "dev" and sys.platform != "darwin" else ()
        if not (self.install(extra, nvrtc) or (nvrtc and self.install(extra, ()))):
            sys.exit("The installation failed; pip's message is above.")


def _read(path):
    return path.read_text("utf-8", "surrogateescape") if path.is_file() and not path.is_symlink() else ""


def driver_version():
    """The newest CUDA that the driver runs; 0 if there is no driver that we can use."""
    if not shutil.which("nvidia-smi"):
        return 0
    report = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
    version = re.search(r"CUDA (?:\w+ )?Version: *(\d+)", report)
    return int(version[1]) if version and int(version[1]) >= packages.OLDEST_CUDA else 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to JupyterLab or pytest")
    options = parser.parse_args()
    extra, command = COMMANDS[options.command]
    environment = Environment(ROOT)
    # The notebook's kernel is found as `python` on the path.
    path = os.pathsep.join([str(environment.python.parent), os.environ.get("PATH", "")])
    try:
        environment.prepare(extra, driver_version())
        return subprocess.call(
            [environment.python, "-m", *command, *options.arguments],
            cwd=ROOT,
            env={**os.environ, "PATH": path},
        )
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
