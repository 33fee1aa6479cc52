"""The picture as a widget, so that it follows its controls after a reload and in a second tab."""

from __future__ import annotations

import secrets
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from cube_magic.inspector import Inspection
from cube_magic.inspector.markup import Markup, tag
from cube_magic.notebook.controls.main_thread import in_turn

_RERUN = "Run the cell for its controls."


class LivePicture(anywidget.AnyWidget):
    """A notebook saves no widgets. So a plain copy is displayed too, which each view of this one hides."""

    _esm = files(__package__).joinpath("live_picture.js").read_text(encoding="utf-8")
    html = traitlets.Unicode().tag(sync=True)
    copy_class = traitlets.Unicode().tag(sync=True)
    rerun = traitlets.Unicode(_RERUN).tag(sync=True)
    chosen = traitlets.Dict().tag(sync=True)
    """The tab and the pass, which outlast a redraw."""
    jobs_done = traitlets.Int().tag(sync=True)
    """The page takes no second click until this has risen."""

    def __init__(self, inspection: Inspection) -> None:
        super().__init__(html=str(inspection.interactive), copy_class=f"cube-{secrets.token_hex(6)}")
        self._inspection = inspection
        self._copy = display(self._bundle(), raw=True, display_id=True)
        self.on_msg(in_turn(self._answer))

    def show(self, inspection: Inspection) -> None:
        self._inspection, self.html = inspection, str(inspection.interactive)
        self._copy.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, str]:
        bundle = self._inspection.mimebundle()
        line = tag("div", "cube-rerun", _RERUN, hidden=True, style="display:none")
        saved = tag("div", f"cube-saved {self.copy_class}", Markup(bundle["text/html"]), line)
        return bundle | {"text/html": str(saved)}

    def _answer(self, _: object, question: dict[str, Any], buffers: object) -> None:
        """With what the picture leaves out for its size."""
        if "pair" in question:
            answer = self._inspection.pair_html(*question["pair"])
        else:
            answer = self._inspection.whole_listing(question["tab"])
        self.send(question | {"html": str(answer)})
