"""Which packages a back end needs beside those that are installed, and the commands that bring them.

pip puts one CuPy over another, and moves what PyTorch or Numba depends on, so the choice follows what is there.
start.py runs this file before anything is installed: it imports only the standard library.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import NamedTuple

OLDEST_CUDA, NEWEST_CUDA = 12, 13

# pyproject.toml's extras say the same. They are no use in advice: pip would look for this project on PyPI.
NVRTC = {
    12: ("cuda-bindings>=12.9,<13", "nvidia-cuda-nvrtc-cu12>=12.4"),
    13: ("cuda-bindings>=13,<14", "nvidia-cuda-nvrtc>=13,<14"),
}
CUPY = {
    12: ("cupy-cuda12x>=14", "nvidia-cuda-runtime-cu12>=12.4"),
    13: ("cupy-cuda13x>=14", "nvidia-cuda-runtime>=13,<14"),
}
WGPU = "wgpu>=0.33,<0.34"

_HOLDS_CUDA = re.compile(r"(?:torch \S+\+cu|nvidia-cudnn-cu|jax-cuda|cuda-python )(12|13)")
"""The names and versions that show PyTorch, JAX or NVIDIA's own bindings to be built for one CUDA."""


class CudaPlan(NamedTuple):
    cuda: int
    """The major version. It is newer than the driver only if another library holds it there."""
    remove: tuple[str, ...]
    add: tuple[str, ...]


def installed(path: Sequence[str] = ()) -> dict[str, str]:
    """Versions, by normalized name, of what is found on `path` or else by this Python."""
    from importlib.metadata import distributions  # slow to import

    found = (each.metadata for each in distributions(path=[*(path or sys.path)][::-1]))
    return {re.sub(r"[-_.]+", "-", each["Name"]).lower(): each["Version"] for each in found if "Name" in each}


def held_cuda(packages: Mapping[str, str]) -> int | None:
    matches = (_HOLDS_CUDA.match(f"{name} {version}") for name, version in packages.items())
    return max((int(match[1]) for match in matches if match), default=None)


def cuda_plan(packages: Mapping[str, str], driver: int) -> CudaPlan:
    """`driver` is the newest CUDA that it runs, or 0 if there is none."""
    newest = min(driver or NEWEST_CUDA, NEWEST_CUDA)
    cupys = sorted(name for name in packages if re.fullmatch(r"cupy(-cuda\d+x?)?", name))
    runnable = [cuda for cuda in CUPY if cuda <= newest and f"cupy-cuda{cuda}x" in cupys]
    cuda = held_cuda(packages) or max(runnable, default=newest)
    if cupys == ["cupy"]:  # conda's, or built from source: it has its CUDA already
        return CudaPlan(cuda, (), NVRTC[cuda])
    # All CuPys own one folder, so removing one breaks the other.
    remove = [] if cupys == [f"cupy-cuda{cuda}x"] else cupys
    if cuda < NEWEST_CUDA and "nvidia-cuda-nvrtc" in packages:  # of two, the newer would be loaded
        remove.append("nvidia-cuda-nvrtc")
    return CudaPlan(cuda, tuple(remove), CUPY[cuda] + NVRTC[cuda])


def install_command(*arguments: str, remove: Sequence[str] = ()) -> str:
    """It names this Python, since the shell where it is typed may have another, or no environment at all."""
    pip, uv = [sys.executable, "-m", "pip"], ["--python", sys.executable]
    if find_spec("pip"):
        uninstall, install = [*pip, "uninstall", "--yes"], [*pip, "install"]
    else:
        uninstall, install = ["uv", "pip", "uninstall", *uv], ["uv", "pip", "install", *uv]
    steps = [[*uninstall, *remove]] * bool(remove) + [[*install, *arguments]]
    command = " && ".join(" ".join(map(_quoted, step)) for step in steps)
    return f"run this in a cell, and restart the kernel: !{command}" if _is_in_ipython() else command


def _quoted(word: str) -> str:
    if os.name != "nt":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'


def _is_in_ipython() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None
