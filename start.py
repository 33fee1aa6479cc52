"""Sets up a virtual environment in .venv, then opens the tour or runs the tests. It needs only Python.

python start.py tour
python start.py test [pytest's arguments]
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

COMMANDS = {
    "tour": ("lab", ["jupyterlab", "notebooks/01-tour.ipynb"]),
    "test": ("dev", ["pytest", "-n", "auto", "--dist", "loadgroup"]),
}


def cuda_version():
    """12 or 13, whichever is the newer that the driver runs; None if there is no driver."""
    if not shutil.which("nvidia-smi"):
        return None
    report = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
    version = re.search(r"CUDA (?:\w+ )?Version: *(\d+)", report)
    return version and (13 if int(version[1]) >= 13 else 12)


def requirements(extra, cuda):
    """With `ctk` all of CuPy works, such as its random numbers, on a machine that has only the driver."""
    if cuda:
        return [f".[{extra},cuda{cuda}]", f"cupy-cuda{cuda}x[ctk]"]
    return [".[dev,nvrtc]" if extra == "dev" else f".[{extra}]"]


def install(wanted):
    """Does nothing if these requirements, with this pyproject.toml, are installed already."""
    key = repr(wanted).encode() + (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / hashlib.sha256(key).hexdigest()
    if stamp.exists():
        return
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing {' and '.join(wanted)} in {ENVIRONMENT}", flush=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", *wanted], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to JupyterLab or pytest")
    options = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"cube_magic needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    extra, command = COMMANDS[options.command]
    install(requirements(extra, cuda_version()))
    # The notebook's kernel is found as `python` on the path.
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    try:
        return subprocess.call(
            [PYTHON, "-m", *command, *options.arguments], cwd=ROOT, env={**os.environ, "PATH": path}
        )
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
