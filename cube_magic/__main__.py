"""`python -m cube_magic` says which back ends work here, and how to get the others."""

from __future__ import annotations

import argparse
import os
import platform
import warnings
from importlib.metadata import distributions

import numpy as np

from cube_magic import UNIT_POS, cube
from cube_magic.runtime import devices
from cube_magic.runtime.errors import BackendUnavailable, BackendWarning, Refusal
from cube_magic.runtime.system import cache


@cube
def count(out):  # type: ignore[no-untyped-def]
    out[UNIT_POS] = UNIT_POS


def status(backend: str) -> str:
    """A back end is said to work only once it has run a kernel."""
    out = np.zeros(32, np.int32)
    try:
        count.on(backend)[1, len(out)](out)
    except BackendUnavailable as error:
        return f"no   {error.reason}" + (f"\n{'':15}fix: {error.fix}" if error.fix else "")
    except Exception as error:
        return f"no   a test kernel failed with {type(error).__name__}: {error}"
    if not np.array_equal(out, range(len(out))):
        return "no   a test kernel gave a wrong result"
    return f"yes  runs on {devices.named(backend).description}"


def main() -> None:
    argparse.ArgumentParser("python -m cube_magic", description=__doc__).parse_args()
    version = next((found.version for found in distributions(name="cube-magic")), "(not installed)")
    print(f"cube_magic {version}, Python {platform.python_version()}, NumPy {np.__version__}\n")
    for each in devices.PLATFORMS:
        print(f"  {each.name:8}{status(each.name)}")
    why = ", as CUBE_BACKEND says" if os.environ.get("CUBE_BACKEND") else ""
    try:
        with warnings.catch_warnings(action="ignore", category=BackendWarning):  # the table has said it
            print(f"\nNumPy arrays run on `{devices.choose().name}`{why}.")
    except Refusal as error:
        print(f"\nNumPy arrays cannot run{why}: {error}")
    print(f"The cache is in {cache.folder()}")


if __name__ == "__main__":
    main()
