"""What each function that the compiler knows does in a kernel. Importing a module registers its rules."""

import math

from cube_magic.frontend.builtins import (  # noqa: F401
    atomics,
    bits,
    buffers,
    copies,
    extremes,
    hopper,
    maths,
    matrices,
    planes,
    sequences,
)
from cube_magic.language.intrinsics import NAMES

PLACES_TAKEN = {**dict.fromkeys(map(id, atomics.FUNCTIONS), 1), id(NAMES["copy_async"]): 2}
"""How many of a function's first arguments name an element, which is not read."""

TAKE_ITERATORS = frozenset(map(id, (zip, enumerate, map)))
"""They ask a generator expression for each item only when they are asked themselves."""

TAKE_A_STREAM = frozenset(map(id, (sum, min, max, any, all, math.prod)))
"""A generator expression as their first argument is consumed item by item."""
