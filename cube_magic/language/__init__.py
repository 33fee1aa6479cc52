"""The names that a kernel can use, their typing, and the functions that hold kernels."""

from cube_magic.language.builtins.type_names import TYPE_NAMES as TYPE_NAMES
from cube_magic.language.intrinsics import NAMES

EXPORTS: dict[str, object] = {**TYPE_NAMES, **NAMES}
