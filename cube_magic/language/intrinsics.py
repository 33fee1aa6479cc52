"""The functions and positions that the compiler knows. Here is what they do on the host, if anything."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from cube_magic.ir import numerics, ops
from cube_magic.ir.types import Scalar
from cube_magic.language.types import element_of


class DeviceOnlyError(RuntimeError):
    """Plain Python reached a name that only means something in a running kernel."""

    def __init__(self, name: str, kernel: str = "kernel") -> None:
        super().__init__(name, kernel)
        self.name = name
        self.kernel = kernel

    def __str__(self) -> str:
        return (
            f"`{self.name}` only exists in a running kernel, and this call runs as plain Python. "
            f"To launch it, give the grid: {self.kernel}[cube_count, cube_dim](...)"
        )


class _Name:
    def __init__(self, name: str, doc: str) -> None:
        self.name = self.__name__ = name
        self.__doc__ = doc
        NAMES[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


NAMES: dict[str, _Name] = {}


def _named(name: str) -> _Name:
    return NAMES[name]


class Intrinsic(_Name):
    """A function of the language."""

    def __init__(self, name: str, doc: str, host: Callable[..., Any] | None = None) -> None:
        super().__init__(name, doc)
        self._host = host

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._host is None:
            raise DeviceOnlyError(self.name)
        return self._host(*args, **kwargs)


class Position(_Name):
    """Where a unit is. On the host, any use of it as a number is an error."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise DeviceOnlyError(self.name)

    __hash__ = _Name.__hash__


def needs_device(value: object) -> str | None:
    """Its name, if it is one of the language's that means nothing on the host."""
    return value.name if isinstance(value, _Name) and getattr(value, "_host", None) is None else None


_BINARY = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "divmod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
_OTHER = (
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "neg",
    "pos",
    "abs",
    "invert",
    "bool",
    "index",
    "int",
    "float",
    "array",
)
for _operator in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHER):
    setattr(Position, f"__{_operator}__", Position._refuse)

for _stem, _meaning in {
    "UNIT_POS": "The unit's position in its cube (threadIdx)",
    "CUBE_POS": "The cube's position in the grid (blockIdx)",
    "CUBE_DIM": "The cube's size in units (blockDim), known at compile time",
    "CUBE_COUNT": "The grid's size in cubes (gridDim)",
    "ABSOLUTE_POS": "The unit's position in the whole grid",
}.items():
    Position(_stem, f"{_meaning}, over all three axes with x fastest.")
    for _axis in "XYZ":
        Position(f"{_stem}_{_axis}", f"{_meaning}, along {_axis.lower()}.")
Position("PLANE_DIM", "The units in a plane (warpSize), known at compile time.")
Position("PLANE_POS", "Which plane of its cube the unit is in.")
Position("UNIT_POS_PLANE", "The unit's lane in its plane.")

POSITIONS = frozenset(NAMES)


def _on_arrays(function: Callable[..., Any], integer_literal: type) -> Callable[..., Any]:
    def host(*args: Any) -> Any:
        typed = [np.asarray(x).dtype for x in args if isinstance(x, np.ndarray | np.generic)]
        dtype = np.result_type(*typed) if typed else np.dtype(integer_literal)
        dtype = np.result_type(dtype, 0.0) if integer_literal is float else dtype
        with np.errstate(all="ignore"):
            result = np.asarray(function(*(np.asarray(x).astype(dtype) for x in args)))
        return result[()] if typed or result.ndim else result.item()

    return host


def _saturating(sign: int) -> Callable[..., Any]:
    def host(a: Any, b: Any) -> Any:
        limits = np.iinfo(a.dtype)
        exact = np.asarray(a.astype(object) + sign * b.astype(object), object)
        return np.asarray(np.clip(exact, limits.min, limits.max)).astype(a.dtype)

    return host


def _bitcast(type: Any, x: Any) -> Any:
    element = element_of(type)
    assert isinstance(element, Scalar), "on the host, bitcast takes a scalar type"
    literal = {float: f"f{element.size}", int: f"i{element.size}"}.get(x.__class__)
    return np.asarray(x, literal).view(element.dtype)[()]


def _local_array(type: Any, shape: Any) -> Any:
    element = element_of(type)
    assert element is not None, f"{type!r} is not an element type"
    lanes = () if isinstance(element, Scalar) else (element.lanes,)
    return np.zeros((*np.atleast_1d(shape), *lanes), element.scalar.dtype)


def _select(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b) if np.ndim(condition) else a if condition else b


FLOAT_FUNCTIONS = (
    *(ops.EXP, ops.EXP2, ops.EXPM1, ops.LOG, ops.LOG2, ops.LOG10, ops.LOG1P, ops.SQRT, ops.RSQRT, ops.ERF),
    *(ops.HYPOT, ops.FLOOR, ops.CEIL, ops.TRUNC, ops.COPYSIGN, ops.FMA),
    *(ops.SIN, ops.COS, ops.TAN, ops.ASIN, ops.ACOS, ops.ATAN, ops.ATAN2),
    *(ops.SINH, ops.COSH, ops.TANH, ops.ASINH, ops.ACOSH, ops.ATANH),
)
for _op in FLOAT_FUNCTIONS:
    assert _op.evaluate is not None
    Intrinsic(
        _op.name, f"C's `{_op.name}`, on floats and by lane on vectors.", _on_arrays(_op.evaluate, float)
    )

_ON_INTEGERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "mul_hi": ("The high half of the full product.", numerics.multiply_high),
    "saturating_add": ("a + b, held within the type's range.", _saturating(1)),
    "saturating_sub": ("a - b, held within the type's range.", _saturating(-1)),
    "count_ones": ("How many bits are set.", numerics.count_ones),
    "reverse_bits": ("The bits in the opposite order.", numerics.reverse_bits),
    "leading_zeros": ("How many zero bits stand above the highest one.", numerics.leading_zeros),
    "trailing_zeros": ("How many zero bits stand below the lowest one.", numerics.trailing_zeros),
}
for _function, (_meaning, _host) in _ON_INTEGERS.items():
    Intrinsic(_function, _meaning, _on_arrays(_host, np.int32))

Intrinsic("isnan", "Whether x is not a number.", np.isnan)
Intrinsic("isinf", "Whether x is infinite.", np.isinf)
Intrinsic("cdiv", "a / b, rounded up, for integers.", lambda a, b: a // b + (a % b != 0))
Intrinsic("clamp", "min(max(x, low), high).", lambda x, low, high: np.fmin(np.fmax(x, low), high))
Intrinsic("select", "a if cond else b, with both evaluated; by lane on vectors.", _select)
Intrinsic("dot", "The sum of the products of two vectors' lanes.", np.dot)
Intrinsic("bitcast", "bitcast(T, x): the bits of x as a T of the same size.", _bitcast)
Intrinsic("unroll", "As `range`, but the loop is unrolled and its counter known at compile time.", range)
Intrinsic("uniform", "x, with your word that it is the same in every unit of the cube.", lambda x: x)
Intrinsic("LocalArray", "LocalArray(T, shape): zeros that are private to a unit.", _local_array)

_DEVICE_ONLY = {
    "SharedMemory": "SharedMemory(T, shape=(), align=None, swizzle=False): one uninitialised buffer a cube.",
    "Fragment": "Fragment(T, (rows, columns), fill=0): a matrix that the units of a plane hold together.",
    "load_fragment": "load_fragment(view, right=False): a 2-D view as a fragment; `right` for the right side of `mma`.",
    "mma": "mma(a, b, acc): a @ b + acc, on the tensor cores.",
    "tf32": "x rounded to tf32's 11 significant bits, and still an f32. `mma` takes f32 fragments only so.",
    "row_sum": "The sum of each row of a fragment, as a fragment of one column.",
    "row_min": "The least of each row of a fragment, as a fragment of one column.",
    "row_max": "The greatest of each row of a fragment, as a fragment of one column.",
    "copy_async": "copy_async(shared[i], array[j]): starts to copy one element of 4, 8 or 16 bytes.",
    "copy_commit": "Makes one group of the unit's copies since its last commit.",
    "copy_wait": "copy_wait(pending=0): waits until at most that many of the unit's groups are unfinished.",
    "SharedBarrier": "SharedBarrier(arrivals, shape=()): barrier objects, with `.arrive()` and `.wait(phase)`.",
    "copy_tile": "copy_tile(tile, array, corner, barrier) or copy_tile(array, tile, corner): a bulk copy (TMA).",
    "wgmma": "wgmma(a, b, acc=None): starts a @ b + acc, by four planes together.",
    "wgmma_wait": "wgmma_wait(result=None, pending=0): waits for all but the newest products, and gives the result.",
    "sync_named": "sync_named(number, units, wait=True): a barrier among that many units (bar.sync, bar.arrive).",
    "set_registers": "set_registers(count): sets the registers of each unit in a group of four planes (setmaxnreg).",
    "sync_cube": "Waits for every unit of the cube that has not returned (__syncthreads).",
    "sync_plane": "Waits for the units of the plane (__syncwarp).",
    "fence": "Orders the unit's reads and writes as other cubes see them (__threadfence).",
    "plane_sum": "The sum of x over the plane.",
    "plane_prod": "The product of x over the plane.",
    "plane_min": "The least x in the plane.",
    "plane_max": "The greatest x in the plane.",
    "plane_inclusive_sum": "The sum of x over the lanes up to and including this one.",
    "plane_exclusive_sum": "The sum of x over the lanes before this one.",
    "plane_all": "Whether the condition holds in every lane.",
    "plane_any": "Whether the condition holds in some lane.",
    "plane_ballot": "A u64 with a bit for each lane in which the condition holds.",
    "plane_elect": "True in the lowest lane that is here.",
    "plane_broadcast": "plane_broadcast(x, lane): that lane's x.",
    "plane_shuffle": "plane_shuffle(x, lane): that lane's x.",
    "plane_shuffle_xor": "plane_shuffle_xor(x, mask): the x of the lane that is this one ^ mask.",
    "plane_shuffle_up": "plane_shuffle_up(x, delta): the x of the lane delta below this one.",
    "plane_shuffle_down": "plane_shuffle_down(x, delta): the x of the lane delta above this one.",
    "atomic_compare_exchange": "(place, expected, new): stores new if the place holds expected. Gives the old value.",
    "atomic_load": "atomic_load(place): reads it, and acquires.",
    "atomic_store": "atomic_store(place, x): releases, and writes it.",
    **{
        f"atomic_{name}": f"atomic_{name}(place, x): updates the place in one step, and gives its old value."
        for name in ("add", "sub", "min", "max", "and", "or", "xor", "exchange")
    },
}
for _function, _meaning in _DEVICE_ONLY.items():
    Intrinsic(_function, _meaning)
