"""Refuses an array that has a mask, whatever its library: a kernel would compute with the hidden values."""

from __future__ import annotations

from typing import Any

from cube_magic.runtime.errors import ArgumentTypeError

_FILLERS = {
    "filled": "{}.filled(value)",
    "to_tensor": "{}.to_tensor(value)",
    "fill_null": "np.asarray({}.fill_null(value))",
    "fillna": "{}.fillna(value).to_numpy()",
}
"""Each method by which some library fills the masked places, and the plain array that it leads to."""

_CONTENTS = {"_meta": "{}.compute()", "array": "{}.array", "data": "{}.data"}
"""Where a lazy or labelled container shows what kind of array it holds, and how that is taken out."""


def refusal(array: Any, spelled: str = "a") -> ArgumentTypeError:
    fills = (f"`{call.format(spelled)}`, or " for method, call in _FILLERS.items() if hasattr(array, method))
    return ArgumentTypeError(
        f"a kernel would not see its mask. Pass {next(fills, '')}its data and its mask as two arrays"
    )


def refuse_masked_contents(container: Any, spelled: str = "a", depth: int = 2) -> None:
    """For what is no array itself. The usual cure, `np.asarray`, would drop a mask that lies inside it."""
    if has_mask(container):
        raise refusal(container, spelled)
    for attribute, taken in _CONTENTS.items():
        if depth and hasattr(type(container), attribute):
            refuse_masked_contents(getattr(container, attribute), taken.format(spelled), depth - 1)
            return


def has_mask(array: Any) -> bool:
    """Libraries agree on no protocol, but on few names. A method called `mask` is an operation, as in pandas."""
    nulls = getattr(array, "null_count", 0)
    if isinstance(nulls := nulls() if callable(nulls) else nulls, int) and nulls:
        return True
    masks = (getattr(array, name, None) for name in ("mask", "_mask"))
    return hasattr(type(array), "get_mask") or any(mask is not None and not callable(mask) for mask in masks)
