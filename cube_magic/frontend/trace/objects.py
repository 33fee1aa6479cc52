"""The Python objects that a kernel has met: which it made, which come from outside, and what it read of those."""

from __future__ import annotations

from collections.abc import Hashable
from types import BuiltinMethodType
from typing import Any, TypeVar

import numpy as np

from cube_magic.language.snapshot import Snapshot, contents
from cube_magic.language.trees import DICT_VIEWS, is_atom, is_mutable, layout_of, parts_of

V = TypeVar("V")


class Objects:
    """The tables go by identity, and keep their objects alive."""

    def __init__(self) -> None:
        self.reads = Snapshot()
        """Everything outside its own text that the kernel is made from."""
        self.reached: dict[Hashable, Any] = {}
        """What Python can reach from each call that it has been given."""
        self._merged: set[Snapshot] = set()
        self._made: dict[int, tuple[object, int]] = {}
        self._joined: dict[int, object] = {}
        self._unread: dict[int, object] = {}
        self._read: dict[int, object] = {}

    def depend_on(self, snapshot: Snapshot) -> None:
        if snapshot not in self._merged:
            self._merged.add(snapshot)
            self.reads.update(snapshot, lambda owner: not self.made_at(owner))

    def note_made(self, value: object, moment: int) -> None:
        if not is_atom(value) and not self.is_outside(value):
            self._made.setdefault(id(value), (value, moment))

    def made_at(self, value: object) -> int:
        """When the kernel made it, or 0."""
        return self._made.get(id(value), (None, 0))[1]

    def note_joined(self, value: object) -> None:
        """It stands for one of several objects, or is one of those. So neither a change nor `is` can be imitated."""
        self._joined[id(value)] = value

    def is_joined(self, value: object) -> bool:
        return id(value) in self._joined

    def note_outside(self, value: object) -> None:
        """It was there before the kernel. So far nothing has been read of it."""
        if not is_atom(value) and not self.is_outside(value) and not self.made_at(value):
            self._unread[id(value)] = value
            if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, list | dict):
                self.note_outside(value.__self__)

    def is_outside(self, value: object) -> bool:
        return id(value) in self._unread or id(value) in self._read

    def read_whole(self, whole: V) -> V:
        """An outside container is being used other than for one item, so the kernel depends on all that it holds.

        An object's attributes are left until they are read.
        """
        pending: list[object] = [whole]
        while pending:
            value = pending.pop()
            if self._unread.pop(id(value), None) is None:
                continue
            self._read[id(value)] = value
            if isinstance(value, list | dict | set | np.ndarray):
                self.reads.contents(value)
            elif not isinstance(value, DICT_VIEWS) and (is_mutable(value) or layout_of(value) is None):
                continue
            for part in contents(value) if isinstance(value, DICT_VIEWS) else parts_of(value):
                self.note_outside(part)
                pending.append(part)
        return whole
