"""Refuses an array that has a mask, whatever its library: a kernel would compute with the hidden values."""

from __future__ import annotations

from inspect import getattr_static
from typing import Any

from cube_magic.runtime.errors import ArgumentTypeError

_FILLERS = {
    "filled": "{}.filled(value)",
    "fill_null": "np.asarray({}.fill_null(value))",
    "to_tensor": "{}.to_tensor(value)",
    "fillna": "{}.fillna(value).to_numpy()",
}
"""How libraries fill the masked places. The first method that an array has gives a plain array."""

_CONTENTS = {"_meta": "{}.compute()", "array": "{}.array", "data": "{}.data"}
"""Where a lazy or labelled container shows what kind of array it holds, and how that is taken out."""


def refusal(array: Any, spelled: str = "a") -> ArgumentTypeError:
    fills = (f"`{call.format(spelled)}`, or " for method, call in _FILLERS.items() if hasattr(array, method))
    return ArgumentTypeError(
        f"a kernel would not see its mask. Pass {next(fills, '')}its data and its mask as two arrays"
    )


def refuse_masked_contents(container: Any, spelled: str = "a", depth: int = 2) -> None:
    """For what is no array itself. The usual cure, `np.asarray`, would drop a mask that lies inside it."""
    attribute = next((name for name in _CONTENTS if hasattr(type(container), name)), None)
    # A labelled container answers to its labels' names too, and one of those may be `mask`.
    is_label = attribute and hasattr(container, "mask") and getattr_static(container, "mask", None) is None
    if has_mask(container) and not is_label:
        raise refusal(container, spelled)
    if attribute and depth:
        refuse_masked_contents(getattr(container, attribute), _CONTENTS[attribute].format(spelled), depth - 1)


def has_mask(array: Any) -> bool:
    """Libraries agree on no protocol, but on few names. A method called `mask` is an operation, as in pandas."""
    nulls = getattr(array, "null_count", 0)
    if isinstance(nulls := nulls() if callable(nulls) else nulls, int) and nulls:
        return True
    mask = getattr(array, "mask" if hasattr(array, "mask") else "_mask", None)
    return hasattr(type(array), "get_mask") or not (mask is None or callable(mask))
