"""Matches arguments to parameters, checks them, and finds what the kernel must be specialised on."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from enum import Enum
from inspect import Signature
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cube_magic.ir.memory import MAX_RANK, ArrayParam, Param, ScalarParam
from cube_magic.ir.types import (
    BOOL,
    F64,
    I32,
    INDEX,
    SCALAR_OF_DTYPE,
    WIDEST_ACCESS,
    Element,
    Scalar,
    VectorType,
)
from cube_magic.language.function import CubeFunction, parameters_of, signature_of
from cube_magic.language.parameters import ArraySpec, Comptime, Parameter, Spec, Special
from cube_magic.language.trees import is_atom, parts_of
from cube_magic.runtime.arrays.arguments import Arguments, Number
from cube_magic.runtime.arrays.libraries import is_array, view_of
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError, MissingExamples
from cube_magic.runtime.launch.traits import Facts, Geometry, key_from

_CONVERSIONS = {
    "torch": "with `.to(torch.{})`",
    **dict.fromkeys(("numpy", "cupy", "jax"), "with `.astype('{}')`"),
}


def bind(
    function: CubeFunction,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    units: int = 0,
    *,
    examples: bool = False,
) -> Arguments:
    """`units` counts those of the whole launch. `examples` may leave out what annotations imply."""
    parameters, _ = _interface(function)
    given = by_name(function, args, kwargs, examples)
    if examples:
        _require_examples(function, given)
    bound = Arguments((), I32, {}, {})
    params = {}
    for parameter in parameters:
        name, spec = parameter.name, parameter.spec
        try:
            param = _bind_one(name, spec, given[name], bound) if name in given else _implied(name, spec)
        except (ArgumentTypeError, ArgumentValueError) as error:
            declared = name if spec is Special.INFERRED else f"{name}: {getattr(spec, 'value', spec)}"
            why = _foreign_launch(args) or error
            raise type(error)(
                f"`{function.name}` got {_describe(given[name])} for `{declared}`: {why}"
            ) from None
        assert param is not None
        params[name] = param
    arrays = {name: Geometry.of(view) for name, view in bound.arrays.items()}
    bound.params, bound.index_type = key_from(Facts(params, arrays, bound.scalars, units, written=arrays))
    return bound


_interfaces: WeakKeyDictionary[CubeFunction, tuple[Any, ...]] = WeakKeyDictionary()


def _interface(function: CubeFunction) -> tuple[tuple[Parameter, ...], Signature]:
    """Reading these takes longer than all the rest of a launch, so they are kept until the function changes."""
    python = function.function
    parts = (python.__code__, python.__defaults__, python.__kwdefaults__)
    known = _interfaces.get(function)
    if known is None or not all(map(operator.is_, parts, known)):
        known = _interfaces[function] = (
            *parts,
            parameters_of(function.function),
            signature_of(function.function),
        )
    return known[-2:]


def by_name(
    function: CubeFunction, args: Sequence[Any], kwargs: Mapping[str, Any], examples: bool = False
) -> Mapping[str, Any]:
    """With the defaults."""
    name, (_, signature) = function.name, _interface(function)
    if not kwargs and len(args) == function.function.__code__.co_argcount == len(signature.parameters):
        return dict(zip(signature.parameters, args))  # `bind` takes several microseconds
    try:
        bound = (signature.bind_partial if examples else signature.bind)(*args, **kwargs)
    except TypeError as error:
        count, declared = len(args) + len(kwargs), f"{name}({', '.join(signature.parameters)})"
        why = _foreign_launch(args, kwargs.keys() - signature.parameters.keys()) or error
        raise ArgumentTypeError(f"`{declared}` got {count} argument{'s' * (count != 1)}: {why}") from None
    bound.apply_defaults()
    return bound.arguments


def _foreign_launch(args: Sequence[Any], unknown: Set[str] = frozenset()) -> str:
    """The cure for a launch that is written as for Triton or CuPy."""
    if options := sorted(unknown & {"num_warps", "num_stages", "stream", "shared_mem"}):
        return f"leave out `{options[0]}`, since `[cube_count, cube_dim]` is all that a launch needs"
    if len(args) == 1 and isinstance(args[0], tuple) and any(map(is_array, args[0])):
        return "pass the arguments one by one, not in a tuple"
    return ""


def _require_examples(function: CubeFunction, given: Mapping[str, Any]) -> None:
    missing = [
        f"`{p.name}`"
        for p in parameters_of(function.function)
        if p.name not in given and not _implied(p.name, p.spec)
    ]
    if missing:
        raise MissingExamples(
            f"`{function.name}` needs a launch or an example argument for {', '.join(missing)}, "
            "or else a default or a full annotation such as `Tensor[f32, 2]`"
        )


def _implied(name: str, spec: Spec) -> Param | None:
    if isinstance(spec, ArraySpec):
        if isinstance(spec.element, Scalar | VectorType) and spec.rank is not None:
            return ArrayParam(name, spec.element, spec.rank)
        return None
    if spec is Special.LITERAL:
        return ScalarParam(name, F64, "literal")
    if spec is INDEX:
        return ScalarParam(name, I32, "index")
    return ScalarParam(name, spec) if isinstance(spec, Scalar) else None


def _bind_one(name: str, spec: Spec, value: Any, bound: Arguments) -> Param | Comptime | None:
    view = view_of(value) if isinstance(spec, ArraySpec) or spec is Special.INFERRED else None
    if spec is Special.INFERRED:
        spec = ArraySpec() if view else inferred_spec(value)
    if isinstance(spec, ArraySpec):
        param, bound.arrays[name] = _bind_array(name, spec, view)
        return param
    if spec is Special.COMPTIME:
        return Comptime(name, _hashable(value))
    bound.scalars[name] = _number(spec if isinstance(spec, Scalar) else F64, value)
    return _implied(name, spec)


def inferred_spec(value: Any) -> Scalar | Special:
    """The annotation that a parameter without one takes from an argument that is no array."""
    if isinstance(value, np.generic):
        return SCALAR_OF_DTYPE.get(value.dtype, Special.COMPTIME)
    if isinstance(value, Enum) or not isinstance(value, int | float):
        return Special.COMPTIME
    return BOOL if isinstance(value, bool) else INDEX if isinstance(value, int) else Special.LITERAL


def _hashable(value: Any) -> Any:
    if is_array(value):
        raise ArgumentTypeError(
            "an array is not a compile-time value. Annotate the parameter `Array` or `Tensor`"
            if view_of(value)
            else "a kernel cannot read this kind of array. Pass `np.asarray(a)`"
        )
    try:
        hash(value)
        is_hashable = True
    except TypeError:
        is_hashable = False
    # A NumPy array that an object can be hashed with is a table, and a change to it compiles the kernel again.
    if any(not (is_hashable and type(array) is np.ndarray) for array in _arrays_in(value, set())):
        raise ArgumentTypeError(
            "it is a compile-time value, and an array inside one would be frozen into the kernel. "
            "Give each array a parameter of its own, or stack them into one"
        )
    if not is_hashable:
        raise ArgumentTypeError(
            "a compile-time value must be hashable, as a tuple or a frozen dataclass is. "
            "Pass data as an array, such as `np.array(...)`"
        )
    return value


def _arrays_in(value: Any, seen: set[int]) -> Iterator[Any]:
    if is_atom(value) or id(value) in seen:
        return
    seen.add(id(value))
    if is_array(value):
        yield value
    for part in value if isinstance(value, frozenset) else parts_of(value):
        yield from _arrays_in(part, seen)


def _number(type: Scalar, value: Any) -> Number:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, np.generic) and value.dtype in SCALAR_OF_DTYPE:
        value = value.item()
    if not isinstance(value, int | float):
        cure = ". Pass its `.item()`, or annotate the parameter `Array` or `Tensor`" if view_of(value) else ""
        raise ArgumentTypeError(f"it takes one number{cure}")
    if type is BOOL:
        if not isinstance(value, bool):
            raise ArgumentTypeError("it takes True or False. Pass `bool(...)`")
        return value
    if type.is_float:
        try:
            return float(value) if type is F64 else float(type(float(value)))
        except OverflowError:
            raise ArgumentValueError("it is too large for any float") from None
    if isinstance(value, float):
        raise ArgumentTypeError(
            "it takes an integer. Pass `int(...)`, or annotate the parameter with a float type"
        )
    if not type.min <= value <= type.max:
        raise ArgumentValueError(f"it does not fit, since {type} goes from {type.min:,} to {type.max:,}")
    return int(value)


def _bind_array(name: str, spec: ArraySpec, view: View | None) -> tuple[ArrayParam, View]:
    if view is None:
        dtype = f", dtype=np.{spec.element.scalar.dtype}" if isinstance(spec.element, Element) else ""
        dtype = dtype.replace("np.bfloat16", "bf16")
        raise ArgumentTypeError(f"it takes a NumPy, CuPy or PyTorch array, such as `np.array(...{dtype})`")
    element = _element(spec, view)
    if isinstance(element, VectorType):
        view = _in_vectors(element, spec.rank, view)
    rank = len(view.shape) - isinstance(element, VectorType)
    _check_rank(spec, rank)
    view = _in_whole_elements(element, rank, view)
    return ArrayParam(name, element, rank), view


def _element(spec: ArraySpec, view: View) -> Element:
    if not view.dtype.isnative:
        raise ArgumentTypeError(
            "its byte order is not this machine's. Pass `a.astype(a.dtype.newbyteorder('='))`"
        )
    scalar = SCALAR_OF_DTYPE.get(view.dtype)
    if scalar is None:
        cure = (
            f"its parts side by side, as `.copy().view('{np.finfo(view.dtype).dtype}')`"
            if view.dtype.kind == "c"
            else "an array of bools, integers or floats"
        )
        raise ArgumentTypeError(f"the language has no type for {view.dtype}. Pass {cure}")
    wanted = spec.element
    if isinstance(wanted, Element):
        if wanted.scalar is scalar:
            return wanted
        dtype = wanted.scalar.dtype.name
    elif wanted is None or (scalar.is_float if wanted is float else scalar.is_integer):
        return scalar
    else:
        dtype = "float32" if wanted is float else "int32"
    convert = _CONVERSIONS.get(view.library, "to {}").format(dtype)
    raise ArgumentTypeError(f"its elements are {scalar}. Convert it {convert}, or change the annotation")


def _in_vectors(element: VectorType, rank: int | None, view: View) -> View:
    """Takes a last axis of exactly the lanes, or else splits the last axis into vectors."""
    lanes, shape = element.lanes, view.shape
    if not shape:
        raise ArgumentTypeError(f"it needs a last axis that holds the {lanes} lanes")
    if view.strides[-1] != element.scalar.size and shape[-1] > 1 and view.nbytes:
        raise ArgumentValueError("the lanes of a vector must be adjacent in memory. Pass a contiguous copy")
    if rank == len(shape) or (rank is None and shape[-1] != lanes):
        if shape[-1] % lanes:
            raise ArgumentValueError(
                f"its last axis, of {shape[-1]}, does not divide into vectors of {lanes}"
            )
        strides = (*view.strides[:-1], element.size, element.scalar.size)
        return replace(view, shape=(*shape[:-1], shape[-1] // lanes, lanes), strides=strides)
    if shape[-1] != lanes:
        raise ArgumentTypeError(f"its last axis must hold the {lanes} lanes, and has length {shape[-1]}")
    return view


def _check_rank(spec: ArraySpec, rank: int) -> None:
    if spec.rank is not None and rank != spec.rank:
        cure = (
            "Annotate the parameter `Tensor`, or pass `.ravel()`" if spec.spelled == "Array" and rank else ""
        )
        raise ArgumentTypeError(
            f"it has rank {rank}, not {spec.rank}. {cure or 'Pass `.reshape(...)` of it'}"
        )
    if rank > MAX_RANK:
        raise ArgumentTypeError(
            f"it has rank {rank}, and the most is {MAX_RANK}. Merge axes with `.reshape(...)`"
        )


def _in_whole_elements(element: Element, rank: int, view: View) -> View:
    """Checks alignment. A stride that is never stepped may be anything, and becomes what suits the kernel."""
    empty = view.start == view.stop
    strides = list(view.strides)
    for axis in range(rank):
        if empty or view.shape[axis] == 1:
            if axis == rank - 1 or strides[axis] % element.size:
                strides[axis] = element.size
        elif strides[axis] % element.size:
            raise ArgumentValueError(
                f"axis {axis} steps by {strides[axis]} bytes, which breaks the alignment of {element} "
                f"({element.size} bytes). Pass a contiguous copy"
            )
    align = min(element.align, WIDEST_ACCESS)
    if view.address % align and not empty:
        raise ArgumentValueError(
            f"it is misaligned: {element} needs an alignment of {align} bytes, and it starts "
            f"{view.address % align} past that. Pass a copy"
        )
    if empty:
        return replace(view, address=0, strides=tuple(strides))
    return view if tuple(strides) == view.strides else replace(view, strides=tuple(strides))


def _describe(value: Any) -> str:
    if is_array(value) and hasattr(value, "dtype"):
        shape = None if getattr(value, "is_nested", False) is True else getattr(value, "shape", None)
        if isinstance(shape, tuple) and all(isinstance(extent, int) for extent in shape):
            return f"an array of {value.dtype} and shape {tuple(shape)}"
        return f"a {type(value).__name__}"  # ragged, or being traced
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an int of about {value.bit_length() * math.log10(2):,.0f} digits"
    return "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"
