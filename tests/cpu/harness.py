"""Runs IR on the CPU with no frontend in between."""

import numpy as np

from cube_magic.backends.cpu import CPU
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.verifier import verify
from cube_magic.pipeline import lower, verifier
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.cpu.program import NativeProgram


def parse(text):
    kernel = parse_kernel(text)
    verify(kernel)
    return kernel


def launch(program, cube_count=(1, 1, 1), **values):
    arrays = {
        name: View(a, a.ctypes.data, a.dtype, a.shape, a.strides)
        for name, a in values.items()
        if isinstance(a, np.ndarray)
    }
    scalars = {name: value for name, value in values.items() if name not in arrays}
    kernel = program.kernel
    program.run(cube_count, Arguments(kernel.params, kernel.index_type, arrays, scalars))


def compile_ir(text):
    return NativeProgram(lower(parse(text), CPU, verifier))
