"""The words that the signatures use for their parameters."""

from collections.abc import Sequence
from typing import Any, SupportsFloat, TypeAlias, TypeVar

import numpy as np

from cube_magic.language.types import Vector
from cube_magic.language.values import FragmentValue

Number: TypeAlias = SupportsFloat | Vector | FragmentValue
Shape: TypeAlias = int | Sequence[int]
DType: TypeAlias = Any
"""`f32`, `Vector[f32, 4]`, `bool`, or a dtype of NumPy, PyTorch or JAX."""

Same = TypeVar("Same")
Floats = TypeVar("Floats", float, "np.number[Any]", "np.ndarray[Any, Any]", Vector, FragmentValue)
Integers = TypeVar("Integers", int, "np.integer[Any]", "np.ndarray[Any, Any]", Vector, FragmentValue)
