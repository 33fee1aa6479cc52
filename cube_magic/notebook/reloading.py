"""Teaches `%autoreload` to update kernels, which it would leave as they were after `from module import kernel`."""

from __future__ import annotations

import sys

from cube_magic.runtime.autotune import Tuned
from cube_magic.runtime.kernel import Kernel

_MODULES = ("IPython.extensions.autoreload", "autoreload")
"""IPython 7 imports it under the second name."""


def _update_kernel(old: Kernel, new: Kernel) -> None:
    """The function stays the same object, so that copies with other options follow it. A closure cannot."""
    function = new.function if old.function.__closure__ or new.function.__closure__ else old.function
    for name in "__code__", "__defaults__", "__kwdefaults__", "__annotations__":
        setattr(function, name, getattr(new.function, name))
    vars(old).clear()
    Kernel.__init__(old, function, new._settings)


def _update_tuned(old: Tuned, new: Tuned) -> None:
    _update_kernel(old.kernel, new.kernel)
    _, (_, *options) = new._reduce_to_parts()
    Tuned.__init__(old, old.kernel, *options)


_RULES = [
    (lambda old, new: type(old) is type(new) is Kernel and old is not new, _update_kernel),
    (lambda old, new: type(old) is type(new) is Tuned and old is not new, _update_tuned),
]


def teach_autoreload() -> None:
    """Does nothing unless it is loaded."""
    for name in _MODULES:
        rules = getattr(sys.modules.get(name), "UPDATE_RULES", None)
        if rules is not None and _RULES[0] not in rules:
            rules.extend(_RULES)
