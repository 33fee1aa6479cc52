"""The library's kernels as cells to read and change."""

from __future__ import annotations

import tomllib
from importlib.resources import files

from IPython.core.error import UsageError

_PACKAGE = "cube_magic.kernels.device"


def library_names() -> list[str]:
    names = {path.name.removesuffix(".py") for path in files(_PACKAGE).iterdir() if path.name.endswith(".py")}
    return sorted(names - {"__init__"})


def library_cell(line: str) -> str:
    names = library_names()
    name = line.strip().strip("'\"").rpartition("kernels.")[2]
    if name not in names:
        raise UsageError(f"write `%cube_load NAME`, where NAME is one of {', '.join(names)}")
    cell = "%%cube\n" + (files(_PACKAGE) / f"{name}.py").read_text(encoding="utf-8")
    launches = tomllib.loads((files(__package__) / "library_launches.toml").read_text(encoding="utf-8"))
    if name in launches:
        cell += f"\n\nimport numpy as np\n\nrng = np.random.default_rng(0)\n{launches[name]}"
    return cell.rstrip()
