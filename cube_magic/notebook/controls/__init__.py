"""The widgets round a picture. They recompile and rerun copies of a kernel, and redraw the picture in place."""

from cube_magic.notebook.controls.panel import Controls

__all__ = ["Controls"]
