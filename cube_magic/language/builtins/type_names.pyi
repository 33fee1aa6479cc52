"""The names of types, as a type checker must see them to read a kernel.

At run time `f32` is an object, which no annotation may name. Here it is a protocol, so that a literal is one too,
as in `factor: f32 = 2.0`. It derives from Any because a conversion gives whatever it is given: a number, a vector or
a fragment.
"""

from typing import Any, Protocol, Self, TypeAlias

from cube_magic.language import types

TYPE_NAMES: dict[str, object]

class Float(Any, Protocol):  # type: ignore[misc]
    def __new__(cls, number: Any, /) -> Self: ...
    def __float__(self) -> float: ...

class Integer(Any, Protocol):  # type: ignore[misc]
    def __new__(cls, number: Any, /) -> Self: ...
    def __index__(self) -> int: ...

# A protocol itself cannot be called, but a `type[...]` of one can.
def _float(name: type) -> type[Float]: ...
def _integer(name: type) -> type[Integer]: ...

MYPY = False  # mypy takes this for True

if MYPY:  # It cannot read `Tensor[f32, 2]` or `factor: f32 = 2.0` in any other way.
    Array: Any
    Tensor: Any
    Vector: Any
    comptime: Any
    i8: Any
    i16: Any
    i32: Any
    i64: Any
    u8: Any
    u16: Any
    u32: Any
    u64: Any
    index: Any
    f16: Any
    bf16: Any
    f32: Any
    f64: Any
else:
    Tensor: TypeAlias = types.Tensor
    Vector: TypeAlias = types.Vector
    Array: TypeAlias = types.Tensor  # a checker cannot count axes, so either must pass for the other
    comptime: TypeAlias = Any  # the parameter may be anything, and is used as what it is

    @_integer
    class i8: ...

    @_integer
    class i16: ...

    @_integer
    class i32: ...

    @_integer
    class i64: ...

    @_integer
    class u8: ...

    @_integer
    class u16: ...

    @_integer
    class u32: ...

    @_integer
    class u64: ...

    @_integer
    class index: ...

    @_float
    class f16: ...

    @_float
    class bf16: ...

    @_float
    class f32: ...

    @_float
    class f64: ...
