"""`name?` and Shift-Tab. IPython has no hook for where it looks a name up, so these wrap two of its methods."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cube_magic.notebook.cells import LANGUAGE, is_cube_text
from cube_magic.notebook.editor.variables import Variables, variables_at


class Help:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._variables: Variables = {}

    def find(self, find: Callable[..., Any], name: str, namespaces: Any = None) -> Any:
        """Round the shell's `_object_find`."""
        if name.partition(".")[0] in self._variables:
            known = {name: value for name, value in self._variables.items() if value is not None}
            return find(name, [("Kernel", known)])
        usual = [
            ("Interactive", self._shell.user_ns),
            ("Interactive (global)", self._shell.user_global_ns),
            ("Python builtin", vars(builtins)),
        ]
        return find(name, [*(namespaces or usual), ("cube_magic", LANGUAGE)])

    def inspect(
        self, inspect: Callable[..., Any], code: str, cursor_pos: int, *args: Any, **kwargs: Any
    ) -> Any:
        """Round ipykernel's `do_inspect`, which alone sees the cell."""
        with self._at_end_of(code[:cursor_pos] if is_cube_text(code) else ""):
            return inspect(code, cursor_pos, *args, **kwargs)

    def text(self, name: str, marks: str, above: str) -> str:
        """For a `name?` or `name??` on the last line of `above`."""
        with self._at_end_of(above), suppress(KeyError):
            return str(self._shell.object_inspect_mime(name, len(marks) - 1)["text/plain"])
        return f"Object `{name}` not found."

    @contextmanager
    def _at_end_of(self, text: str) -> Iterator[None]:
        self._variables = variables_at(text)
        try:
            yield
        finally:
            self._variables = {}
