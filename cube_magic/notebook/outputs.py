"""Puts pictures under cells, and closes a cell's widgets when it runs again."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from cube_magic.notebook.subject import Subject

if TYPE_CHECKING:
    from cube_magic.notebook.controls import Controls


class Outputs:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.cell: str | None = None
        """The front end's id of the cell that is running."""
        self.controls: dict[tuple[str | None, str, int], Controls] = {}
        """By cell, kernel and picture. Where the front end gives cells no id, the last two alone tell them apart."""
        self._shown: Counter[str] = Counter()
        """The pictures of each kernel under the cell that is running."""

    def begin_cell(self, cell: str | None) -> None:
        self.cell = cell
        self._shown.clear()
        for key in [key for key in self.controls if cell is not None and key[0] == cell]:
            self.controls.pop(key).close()
        self.let_go()

    def let_go(self) -> None:
        variables = list(self._shell.user_ns.values())
        for controls in self.controls.values():
            controls.arguments.let_go(variables)

    def close_all(self) -> None:
        while self.controls:
            self.controls.popitem()[1].close()

    def show(self, subject: Subject | str, with_controls: bool) -> None:
        if isinstance(subject, str):
            print(subject)
        elif not hasattr(self._shell, "kernel"):
            display({"text/plain": subject.inspection().text()}, raw=True)
        elif not with_controls:
            display(subject.inspection())
        else:
            from cube_magic.notebook.controls import Controls

            self._shown[subject.kernel.name] += 1
            key = self.cell, subject.kernel.name, self._shown[subject.kernel.name]
            if key in self.controls:
                self.controls.pop(key).close()
            self.controls[key] = Controls(subject)
