"""The package as a type checker sees it: `__init__.py` finds the same names on demand."""

# ruff: noqa: F403, F405, RUF022

from cube_magic import kernels as kernels
from cube_magic.allocator.packing import pack
from cube_magic.diagnostics import CompileError, KernelFault
from cube_magic.language.builtins.atomics import *
from cube_magic.language.builtins.bits import *
from cube_magic.language.builtins.control import *
from cube_magic.language.builtins.hopper import *
from cube_magic.language.builtins.maths import *
from cube_magic.language.builtins.matrices import *
from cube_magic.language.builtins.memory import *
from cube_magic.language.builtins.planes import *
from cube_magic.language.builtins.positions import *
from cube_magic.language.builtins.type_names import *
from cube_magic.runtime.autotune import autotune
from cube_magic.runtime.devices import synchronize
from cube_magic.runtime.devices.vulkan.arrays import to_vulkan
from cube_magic.runtime.errors import BackendUnavailable, BackendWarning, CompileWarning
from cube_magic.runtime.kernel import Kernel, cube

__all__ = [
    "CompileError", "KernelFault", "cube", "Kernel", "to_vulkan", "synchronize", "autotune",
    "BackendUnavailable", "BackendWarning", "CompileWarning", "pack",
    "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "index", "Array",
    "Tensor", "Vector", "comptime",
    "UNIT_POS_X", "UNIT_POS_Y", "UNIT_POS_Z", "UNIT_POS", "CUBE_POS_X", "CUBE_POS_Y", "CUBE_POS_Z",
    "CUBE_POS", "CUBE_DIM_X", "CUBE_DIM_Y", "CUBE_DIM_Z", "CUBE_DIM", "CUBE_COUNT_X", "CUBE_COUNT_Y",
    "CUBE_COUNT_Z", "CUBE_COUNT", "ABSOLUTE_POS_X", "ABSOLUTE_POS_Y", "ABSOLUTE_POS_Z", "ABSOLUTE_POS",
    "PLANE_DIM", "PLANE_POS", "UNIT_POS_PLANE",
    "unroll", "uniform", "sync_cube", "sync_plane", "fence",
    "SharedMemory", "LocalArray", "copy_async", "copy_commit", "copy_wait",
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "floor", "ceil", "trunc",
    "fma", "hypot", "copysign", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
    "asinh", "acosh", "atanh", "isnan", "isinf", "clamp", "select", "dot",
    "cdiv", "mul_hi", "saturating_add", "saturating_sub", "count_ones", "reverse_bits", "leading_zeros",
    "trailing_zeros", "bitcast",
    "plane_sum", "plane_prod", "plane_min", "plane_max", "plane_inclusive_sum", "plane_exclusive_sum",
    "plane_all", "plane_any", "plane_ballot", "plane_elect", "plane_broadcast", "plane_shuffle",
    "plane_shuffle_xor", "plane_shuffle_up", "plane_shuffle_down",
    "atomic_add", "atomic_sub", "atomic_min", "atomic_max", "atomic_and", "atomic_or", "atomic_xor",
    "atomic_exchange", "atomic_compare_exchange", "atomic_load", "atomic_store",
    "Fragment", "load_fragment", "mma", "tf32", "row_sum", "row_min", "row_max",
    "SharedBarrier", "sync_named", "set_registers", "copy_tile", "wgmma", "wgmma_wait",
]  # fmt: skip

def load_ipython_extension(shell: object) -> None: ...
def unload_ipython_extension(shell: object) -> None: ...
