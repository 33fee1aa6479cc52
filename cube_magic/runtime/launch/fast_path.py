"""Turns one launch on device arrays into straight-line Python that repeats it in a few microseconds.

A fast path is learnt from a launch that took the slow one, and states none of its rules again. It tests that a call
has the same types and compile-time values, and that each of the `traits` comes out the same. Addresses, run-time
numbers, the cube count and the extents of contiguous arrays may differ within that. Anything else takes the slow
path, which alone raises errors.

For `kernel[n, 256](x)` with a contiguous CuPy vector of f32, the heart of it is:

    [a0] = args
    if not (type(a0) is k1 and a0.dtype == k2 and a0.data.device_id == 0): return None
    p0 = a0.data.ptr
    [e0_0] = a0.shape
    size0 = e0_0 * 4
    if not (size0 and a0.strides == (4,) and not p0 % 16 and size0 < 1073741824): return None
    enqueue(c0, 1, 1, p0, e0_0)
"""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from cube_magic.ir.arguments import Field, Role
from cube_magic.ir.memory import ArrayParam, Param, ScalarParam
from cube_magic.ir.types import HALVES, I32, U64, WIDEST_ACCESS, VectorType
from cube_magic.language.parameters import Comptime
from cube_magic.language.snapshot import fingerprint
from cube_magic.language.trees import is_frozen
from cube_magic.runtime.arrays import libraries, masks
from cube_magic.runtime.arrays.arguments import half_bits
from cube_magic.runtime.arrays.views import contiguous_strides
from cube_magic.runtime.compile.variants import Variants
from cube_magic.runtime.devices.interface import Program, Repeat
from cube_magic.runtime.launch.binding import by_name
from cube_magic.runtime.launch.interception import Call
from cube_magic.runtime.launch.request import Request
from cube_magic.runtime.launch.symbols import Symbol
from cube_magic.runtime.launch.traits import Facts, Geometry, key_from
from cube_magic.runtime.shapes import Covering, evaluated, has_functions

FastPath = Callable[[Any, tuple[Any, ...], dict[str, Any]], bool | None]
"""Gives True if it launched, None if the call is not for it, and False if it is but the device declined."""


@dataclass(frozen=True)
class _Library:
    """How an array is read, as text that follows its name."""

    address: str
    strides: str
    strides_count_bytes: bool
    has_guard: bool
    """Whether `_Writer.tensors` tests the class, the dtype, the device and the last stride."""


_LIBRARIES = {
    "cupy": _Library(".data.ptr", ".strides", strides_count_bytes=True, has_guard=False),
    "torch": _Library(".data_ptr()", ".stride()", strides_count_bytes=False, has_guard=True),
}


def learn(call: Call, request: Request, program: Program, variants: Variants) -> FastPath | None:
    """None if the launch has something that only the slow path can handle."""
    arguments = request.arguments
    if (repeat := program.repeat(arguments)) is None:
        return None
    params = {param.name: param for param in arguments.params}
    values = dict(zip(params, call.args), **call.kwargs)
    if not all(name in values and view.library in _LIBRARIES for name, view in arguments.arrays.items()):
        return None
    if not all(isinstance(values.get(name, 0), int | float | np.generic) for name in arguments.scalars):
        return None
    if arguments.tensors(arguments.arrays) and not libraries.pytorch().tensors.can_guard():
        return None
    writer = _Writer(call, request, list(values))
    for name, value in values.items():  # before the arrays, whose tests are dearer
        if name not in arguments.arrays:
            writer.argument(params[name], value)
    writer.tensors()
    arrays = {p.name: writer.array(p, values[p.name]) for p in arguments.params if isinstance(p, ArrayParam)}
    count = writer.cube_count()
    writer.traits(arrays, count)
    return writer.finish(count, repeat, variants)


class _Writer:
    """Nothing of the user's enters the text: names and values are constants of the function."""

    def __init__(self, call: Call, request: Request, names: list[str]) -> None:
        self._call = call
        self._variant = call.launch.variant
        self._arguments = request.arguments
        self._title = request.title
        self._lines: list[str] = []
        self._constants: dict[str, object] = {}
        self._slots = {name: slot for slot, name in enumerate(names)}
        self._fields: dict[Field, str] = {}
        """The fields whose numbers are not those of the first launch."""
        self._scalars: dict[str, Any] = dict(request.arguments.scalars)
        self._assign([f"a{slot}" for slot in range(len(call.args))], "args")
        self._require(f"len(kwargs) == {len(call.kwargs)}" if call.kwargs else "not kwargs")
        self._lines += [f"a{self._slots[name]} = kwargs[{self._constant(name)}]" for name in call.kwargs]

    def _constant(self, value: object) -> str:
        name = f"k{len(self._constants)}"
        self._constants[name] = value
        return name

    def _require(self, *tests: str) -> None:
        self._lines.append(f"if not ({' and '.join(tests)}): return None")

    def _assign(self, names: Sequence[str], sequence: str) -> None:
        self._lines.append(f"[{', '.join(names)}] = {sequence}")

    def _symbol(self, value: object, text: str) -> Any:
        return Symbol(value, text, self._require)

    def argument(self, param: Param | Comptime, value: Any) -> None:
        a = f"a{self._slots[param.name]}"
        self._require(f"type({a}) is {self._constant(type(value))}")
        if isinstance(param, ScalarParam):
            self._scalar(param, a)
        elif type(value) in (int, bool, str):
            self._require(f"{a} == {self._constant(value)}")
        else:
            is_same = f"{a} is {self._constant(value)} or " if is_frozen(value) else ""
            self._require(
                f"({is_same}{self._constant(fingerprint)}({a}) == {self._constant(fingerprint(value))})"
            )

    def _scalar(self, param: ScalarParam, a: str) -> None:
        """Packing refuses a number that does not fit its field."""
        self._scalars[param.name] = self._symbol(self._scalars[param.name], a)
        if param.type in HALVES:
            to_bits = self._constant(functools.partial(half_bits, param.type))
            self._lines.append(f"{a}_bits = {to_bits}(float({a}))")
        self._fields[Field(Role.SCALAR, param.type, param)] = f"{a}_bits" if param.type in HALVES else a

    def _tensors(self, names: Iterable[str]) -> list[str]:
        arrays = self._arguments.arrays
        return [f"a{self._slots[name]}" for name in names if arrays[name].library == "torch"]

    def tensors(self) -> None:
        if names := self._tensors(self._arguments.arrays):
            tensors, constant = libraries.pytorch().tensors, self._constant
            guard = tensors.guard(self._arguments.tensors(self._arguments.arrays))
            self._require(
                f"{constant(guard)}({', '.join(names)})",
                f"not ({constant(tensors.count_dispatch_modes)}() and {constant(tensors.is_recorded)}())",
                f"{constant(tensors.forward_ad)}._current_level < 0",
            )

    def array(self, param: ArrayParam, array: Any) -> Geometry:
        slot, view = self._slots[param.name], self._arguments.arrays[param.name]
        a, p, library = f"a{slot}", f"p{slot}", _LIBRARIES[view.library]

        def as_before(attribute: str) -> str:
            return f"{a}{attribute} == {self._constant(eval(f'array{attribute}', {'array': array}))}"

        if not library.has_guard:
            self._require(f"type({a}) is {self._constant(type(array))}", as_before(".data.device_id"))
            self._require(f"({a}.dtype is {self._constant(array.dtype)} or {as_before('.dtype')})")
        if not libraries.is_plain(type(array)):
            self._require(f"not {self._constant(masks.has_mask)}({a})")
        if not view.nbytes:
            self._require(as_before(".shape"), as_before(library.strides))
            return Geometry.of(view)
        self._lines.append(f"{p} = {a}{library.address}")
        if not param.aligned:
            self._require(f"not {p} % {min(param.element.align, WIDEST_ACCESS)}")
        self._fields[Field(Role.ADDRESS, U64, param)] = p
        address, raw = self._symbol(view.address, p), libraries.view_of(array)
        assert raw is not None
        contiguous = raw.strides == contiguous_strides(raw.shape, raw.dtype.itemsize)
        splits = len(raw.shape) < len(view.shape)
        if self._arguments.index_type is I32 and contiguous and not (splits and view.shape[-2] == 1):
            geometry = self._any_extents(param, address, len(raw.shape), library)
            size = geometry.reach
        else:
            self._require(as_before(".shape"), as_before(library.strides))
            geometry = Geometry.of(view)._replace(
                address=address, start=address + (view.start - view.address)
            )
            size = view.stop - view.address
        if view.library == "torch":
            needed = f"{a}.storage_offset() * {view.dtype.itemsize} + {size}"
            self._require(f"{needed} <= {a}.untyped_storage().nbytes()")
        self._lines.append(f"stop{slot} = {p} + {size}")
        return geometry._replace(stop=self._symbol(view.stop, f"stop{slot}"))

    def _any_extents(self, param: ArrayParam, address: Any, axes: int, library: _Library) -> Geometry:
        slot, view = self._slots[param.name], self._arguments.arrays[param.name]
        extents, itemsize = [f"e{slot}_{axis}" for axis in range(axes)], view.dtype.itemsize
        unit = itemsize if library.strides_count_bytes else 1
        strides = "".join(f"{_product(extents[axis + 1 :], unit)}, " for axis in range(axes))
        self._assign(extents, f"a{slot}.shape")
        self._require(f"(size{slot} := {_product(extents, itemsize)})")
        if axes > 1 or not library.has_guard:
            self._require(f"a{slot}{library.strides} == ({strides})")
        if isinstance(param.element, VectorType):
            lanes, last = param.element.lanes, extents.pop()
            if axes > param.rank:
                self._require(f"{last} == {lanes}")
            else:  # a last axis of exactly the lanes might be read as the lanes themselves
                self._require(f"{last} % {lanes} == 0", f"{last} != {lanes}")
                extents.append(f"({last} // {lanes})")
        for axis, extent in enumerate(extents):
            self._fields[Field(Role.EXTENT, I32, param, axis)] = extent
            self._fields[Field(Role.STRIDE, I32, param, axis)] = _product(extents[axis + 1 :])
        shape = (*map(self._symbol, view.shape, extents), *view.shape[param.rank :])
        size = self._symbol(view.nbytes, f"size{slot}")
        return Geometry(address, shape, contiguous_strides(shape, itemsize), address, address + size, size)

    def cube_count(self) -> list[Any]:
        call, constant, spec = self._call, self._constant, self._variant.specialisation
        shape = call.shape
        if has_functions(shape):
            values = by_name(call.function, call.args, call.kwargs)
            shape = evaluated(shape, values, call.settings.cube_dim)
            spelled = (
                f"a{self._slots[name]}" if name in self._slots else constant(values[name]) for name in values
            )
            pairs = ", ".join(f"{constant(name)}: {value}" for name, value in zip(values, spelled))
            self._lines.append(f"shape = {constant(evaluated)}(shape, {{{pairs}}}, {call.settings.cube_dim})")
        if isinstance(shape, tuple):
            self._assign(["count", "dim"], "shape")
            self._require("type(shape) is tuple", f"dim == {constant(copy.copy(shape[1]))}")
        else:
            self._lines.append("count = shape")
        count, divisors = shape[0] if isinstance(shape, tuple) else shape, (1, 1, 1)
        if isinstance(count, Covering):
            self._require(f"type(count) is {constant(Covering)}")
            self._lines.append("count = count.points")
            count, divisors = count.points, self._variant.kernel.cube_dim
        self._require(f"type(count) is {constant(type(count))}")
        sizes = [f"c{axis}" for axis in range(len(count) if isinstance(count, tuple | list) else 1)]
        if isinstance(count, tuple | list):
            self._assign(sizes, f"map({constant(operator.index)}, count)")
        else:
            self._lines.append(f"c0 = {'' if type(count) is int else constant(operator.index)}(count)")
        self._lines += [f"{size} = -(-{size} // {by})" for size, by in zip(sizes, divisors) if by > 1]
        self._require(*(f"0 < {size} <= {limit}" for size, limit in zip(sizes, spec.target.max_cube_count)))
        return list(map(self._symbol, call.launch.cube_count, sizes))

    def traits(self, arrays: dict[str, Geometry], count: list[Any]) -> None:
        arguments, variant = self._arguments, self._variant
        params = {param.name: param for param in arguments.params}
        units = math.prod(count, start=variant.kernel.units)
        key = key_from(Facts(params, arrays, self._scalars, units, variant.written))
        # The comparison also guards a symbol that a trait put in the key with no decision on it.
        if key != (arguments.params, arguments.index_type):
            self._require("False")

    def _tell_autograd(self) -> Iterator[str]:
        """What `autograd.record_launch` comes to for tensors that the guard has passed."""
        written, given = self._tensors(sorted(self._variant.written)), self._tensors(self._arguments.arrays)
        if not written:
            return
        autograd, constant = libraries.pytorch().autograd, self._constant
        yield from (f"{constant(autograd.increment_version)}({name})" for name in written)
        if any(tensor.requires_grad for tensor in self._arguments.tensors(self._arguments.arrays)):
            block = functools.partial(autograd.block_gradients, self._title)
            yield f"{constant(block)}([{', '.join(written)}], [{', '.join(given)}])"

    def finish(self, sizes: list[Any], repeat: Repeat, variants: Variants) -> FastPath:
        function, constant = self._call.function.function, self._constant
        count = [*map(str, sizes), "1", "1"][:3]
        self._require(
            *(
                f"{constant(function)}.{part} is {constant(getattr(function, part))}"
                for part in ("__code__", "__defaults__", "__kwdefaults__")
            ),
            self._variant.result.dependencies.test_as_text(constant),
        )
        numbers = [self._fields.get(field) or constant(number) for field, number in repeat.fields.items()]
        variant, where = constant(self._variant), constant(self._call.launch.where)
        text = "\n    ".join([
            "def launch(shape, args, kwargs):",
            "try:",
            *(f"    {line}" for line in self._lines),
            "except Exception:  # another rank, other keywords, or an argument that the slow path will refuse",
            "    return None",
            f"if not {constant(repeat.enqueue)}({', '.join([*count, *numbers])}): return False",
            *self._tell_autograd(),
            f"{variant}.ran_on = {where}",
            f"{constant(variants)}.last_launch = {variant}, ({', '.join(count)}), {where}",
            "return True",
        ])  # fmt: skip
        exec(_compiled_text(text), self._constants)
        path: FastPath = self._constants.pop("launch")  # type: ignore[assignment]
        return path


def _product(factors: Sequence[str], scale: int = 1) -> str:
    return " * ".join([*factors, str(scale)] if scale != 1 or not factors else factors)


@functools.lru_cache(maxsize=256)
def _compiled_text(text: str) -> CodeType:
    return compile(text, "<cube_magic fast path>", "exec")
