"""The names of types. A type checker reads type_names.pyi in place of this file."""

from cube_magic.ir.types import BF16, BOOL, INDEX, SCALARS, Kind, Scalar
from cube_magic.language.types import Array, Tensor, Vector, comptime

_KINDS = {Kind.SIGNED: "signed integer", Kind.UNSIGNED: "unsigned integer", Kind.FLOAT: "float"}
_OTHERS = {
    BF16: "The 16-bit float that has the range of `f32` (`__nv_bfloat16`)",
    INDEX: "The signed type of positions, lengths and `range` counters: 32 bits, or 64 in a launch that needs them",
}


def _documented(scalar: Scalar) -> Scalar:
    what = _OTHERS.get(scalar, f"The {scalar.bits}-bit {_KINDS[scalar.kind]}")
    converted = 2.5 if scalar.is_float else 2
    vars(scalar)["__doc__"] = f"{what}. A call converts to it.\n\n>>> print({scalar}(2.5))\n{converted}"
    return scalar


TYPE_NAMES: dict[str, object] = {
    **{scalar.name: _documented(scalar) for scalar in (*SCALARS, INDEX) if scalar is not BOOL},
    **{name.__name__: name for name in (Array, Tensor, Vector, comptime)},
}
