"""The picture of a compiled kernel, as HTML, SVG and text. It knows nothing of IPython.

survey/ reads the compiler's results into the plain data of picture.py. views/, svg.py and text.py draw that.
"""

from cube_magic.inspector.inspection import Inspection

__all__ = ["Inspection", "inspect"]

inspect = Inspection
