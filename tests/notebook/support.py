import runpy

import numpy as np


def result_of(kernel, start=0, path="kernels.py"):
    """What a kernel of an exported module leaves in its array."""
    x = np.full(1, start, np.float32)
    runpy.run_path(path)[kernel][1, 1](x)
    return x[0]
