"""The names that a kernel can use, by topic: each one's signature, its docstring, and what it does on the host.

What they do in a kernel is in `frontend/builtins/`. docs/reference.md is made of these docstrings.
"""

from cube_magic.language.builtins import (
    atomics,
    bits,
    control,
    hopper,
    maths,
    matrices,
    memory,
    planes,
    positions,
)

TOPICS = (positions, control, memory, maths, bits, planes, atomics, matrices, hopper)
