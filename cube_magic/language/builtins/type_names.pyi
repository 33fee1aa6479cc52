"""The names of types, as a type checker must see them to read a kernel.

At run time `f32` is an object, which no annotation may name. Here it is a protocol, so that a literal is one too,
as in `factor: f32 = 2.0`. It derives from Any because a conversion gives whatever it is given: a number, a vector or
a fragment.
"""

from typing import Any, Protocol, Self, TypeAlias

from cube_magic.language import types
from cube_magic.language.types import Tensor as Tensor
from cube_magic.language.types import Vector as Vector

TYPE_NAMES: dict[str, object]

Array: TypeAlias = types.Tensor  # a checker cannot count axes, so either must pass for the other
comptime: TypeAlias = Any  # the parameter may be anything, and is used as what it is

class Float(Any, Protocol):  # type: ignore[misc]
    def __new__(cls, number: Any, /) -> Self: ...
    def __float__(self) -> float: ...

class Integer(Any, Protocol):  # type: ignore[misc]
    def __new__(cls, number: Any, /) -> Self: ...
    def __index__(self) -> int: ...

# A protocol itself cannot be called, but a `type[...]` of one can.
def _float(name: type) -> type[Float]: ...
def _integer(name: type) -> type[Integer]: ...

@_integer
class i8(Integer): ...

@_integer
class i16(Integer): ...

@_integer
class i32(Integer): ...

@_integer
class i64(Integer): ...

@_integer
class u8(Integer): ...

@_integer
class u16(Integer): ...

@_integer
class u32(Integer): ...

@_integer
class u64(Integer): ...

@_integer
class index(Integer): ...

@_float
class f16(Float): ...

@_float
class bf16(Float): ...

@_float
class f32(Float): ...

@_float
class f64(Float): ...
