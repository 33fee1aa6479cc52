"""The `%%cube` magic, and the controls above its pictures."""

from cube_magic.notebook.magic import load_ipython_extension, unload_ipython_extension

__all__ = ["load_ipython_extension", "unload_ipython_extension"]
