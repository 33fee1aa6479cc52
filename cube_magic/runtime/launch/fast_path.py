"""Turns one launch on device arrays into straight-line Python that repeats it in a few microseconds.

A route is learnt from a launch that went the long way, and states none of its rules again. It only tests that a
call is the same in all that the checks and the compiler looked at. What may differ is what cannot matter to
them: addresses, run-time numbers, the cube count and the extents of contiguous arrays, while the arrays overlap
as they did and every index still fits in 32 bits. Anything else goes the long way, which alone raises errors.

For `kernel[n, 256](x)` with a contiguous CuPy vector of f32, the heart of a route is:

    [a0] = args
    if not (type(a0) is k1 and a0.dtype == k2 and a0.data.device_id == 0): return None
    p0 = a0.data.ptr
    [e0_0] = a0.shape
    if not (p0 % 16 == 0 and a0.strides == (4,) and 0 < e0_0 * 4 < 1073741824): return None
    enqueue(c0, 1, 1, p0, e0_0)
"""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from cube_magic.ir.arguments import Field, Role
from cube_magic.ir.memory import INDEX_LIMIT, ArrayParam, Param, ScalarParam
from cube_magic.ir.types import HALVES, I32, U64, WIDEST_ACCESS, VectorType
from cube_magic.language.parameters import Comptime
from cube_magic.language.snapshot import fingerprint
from cube_magic.language.trees import is_frozen
from cube_magic.runtime.arrays import libraries, masks
from cube_magic.runtime.arrays.arguments import Arguments, half_bits
from cube_magic.runtime.arrays.views import contiguous_strides
from cube_magic.runtime.launch.interception import Call

if TYPE_CHECKING:
    from cube_magic.runtime.devices.cuda.program import CudaProgram

Route = Callable[[Any, tuple[Any, ...], dict[str, Any]], bool | None]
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


def learn(shape: Any, call: Call, arguments: Arguments, program: CudaProgram) -> Route | None:
    """None if the launch has something that only the long way can handle."""
    params = {param.name: param for param in arguments.params}
    values = dict(zip(params, call.args), **call.kwargs)
    for name, view in arguments.arrays.items():
        if name not in values or view.library not in _LIBRARIES or view.gpu is None:
            return None
    if not all(isinstance(values.get(name, 0), int | float | np.generic) for name in arguments.scalars):
        return None
    if arguments.tensors(arguments.arrays) and not libraries.pytorch().tensors.can_guard():
        return None
    again = program.repeat(arguments)
    if again is None:
        return None
    writer = _Writer(call, arguments)
    writer.unpack(list(values))
    for name, value in values.items():  # before the arrays, whose tests are dearer
        if name not in arguments.arrays:
            writer.argument(params[name], value)
    writer.tensors()
    for param in arguments.params:
        if isinstance(param, ArrayParam):
            writer.array(param, values[param.name])
    writer.overlaps()
    return writer.finish(writer.cube_count(shape), program.layout.fields, *again)


class _Writer:
    """Nothing of the user's enters the text: names and values are constants of the function."""

    def __init__(self, call: Call, arguments: Arguments) -> None:
        self._call = call
        self._compiled = call.launch.compiled
        self._arguments = arguments
        self._narrow = arguments.index_type is I32
        self._lines: list[str] = []
        self._constants: dict[str, object] = {}
        self._slots: dict[str, int] = {}
        self._fields: dict[Field, str] = {}
        """The fields whose numbers are not those of the first launch."""

    def _constant(self, value: object) -> str:
        name = f"k{len(self._constants)}"
        self._constants[name] = value
        return name

    def _require(self, *tests: str) -> None:
        self._lines.append(f"if not ({' and '.join(tests)}): return None")

    def _assign(self, names: Sequence[str], sequence: str) -> None:
        self._lines.append(f"[{', '.join(names)}] = {sequence}")

    def unpack(self, names: list[str]) -> None:
        self._slots = {name: slot for slot, name in enumerate(names)}
        args, kwargs = self._call.args, self._call.kwargs
        self._require(f"len(args) == {len(args)}", f"len(kwargs) == {len(kwargs)}")
        self._assign([f"a{slot}" for slot in range(len(args))], "args")
        self._lines += [f"a{self._slots[name]} = kwargs[{self._constant(name)}]" for name in kwargs]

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
        if param.typing == "index":
            was_narrow = abs(self._arguments.scalars[param.name]) < INDEX_LIMIT
            self._require(f"{'' if was_narrow else 'not '}{-INDEX_LIMIT} < {a} < {INDEX_LIMIT}")
        if param.type in HALVES:
            self._lines.append(
                f"{a} = {self._constant(functools.partial(half_bits, param.type))}(float({a}))"
            )
        self._fields[Field(Role.SCALAR, param.type, param)] = a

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

    def array(self, param: ArrayParam, array: Any) -> None:
        slot, view = self._slots[param.name], self._arguments.arrays[param.name]
        a, p, library = f"a{slot}", f"p{slot}", _LIBRARIES[view.library]

        def as_before(attribute: str) -> str:
            return f"{a}{attribute} == {self._constant(eval(f'array{attribute}', {'array': array}))}"

        if not library.has_guard:
            self._require(f"type({a}) is {self._constant(type(array))}")
            self._require(as_before(".dtype"), as_before(".data.device_id"))
        if not libraries.is_plain(type(array)):
            self._require(f"not {self._constant(masks.has_mask)}({a})")
        if not view.nbytes:
            self._require(as_before(".shape"), as_before(library.strides))
            return
        self._lines.append(f"{p} = {a}{library.address}")
        self._require(f"{p} % {WIDEST_ACCESS} == {view.address % WIDEST_ACCESS}")
        self._fields[Field(Role.ADDRESS, U64, param)] = p
        raw = libraries.view_of(array)
        assert raw is not None
        contiguous = raw.strides == contiguous_strides(raw.shape, raw.dtype.itemsize)
        splits = len(raw.shape) < len(view.shape)
        if self._narrow and contiguous and not (splits and view.shape[-2] == 1):
            self._any_extents(param, len(raw.shape), library)
        else:
            self._require(as_before(".shape"), as_before(library.strides))
            start, stop = view.start - view.address, view.stop - view.address
            self._lines.append(f"start{slot}, stop{slot} = {p} + {start}, {p} + {stop}")
        if view.library == "torch":
            needed = f"{a}.storage_offset() * {view.dtype.itemsize} + stop{slot} - {p}"
            self._require(f"{needed} <= {a}.untyped_storage().nbytes()")

    def _any_extents(self, param: ArrayParam, axes: int, library: _Library) -> None:
        slot, size = self._slots[param.name], param.element.scalar.size
        extents = [f"e{slot}_{axis}" for axis in range(axes)]
        unit = size if library.strides_count_bytes else 1
        strides = "".join(f"{_product(extents[axis + 1 :], unit)}, " for axis in range(axes))
        self._assign(extents, f"a{slot}.shape")
        self._lines.append(f"size = {_product(extents, size)}")
        self._require(f"0 < size < {INDEX_LIMIT}")
        if axes > 1 or not library.has_guard:
            self._require(f"a{slot}{library.strides} == ({strides})")
        self._lines.append(f"start{slot}, stop{slot} = p{slot}, p{slot} + size")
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

    def overlaps(self) -> None:
        """It does not matter whether two arrays that are only read overlap."""
        filled = [(name, view) for name, view in self._arguments.arrays.items() if view.nbytes]
        for (first, a), (second, b) in combinations(filled, 2):
            if {first, second} & self._compiled.written:
                i, j = self._slots[first], self._slots[second]
                overlapped = a.start < b.stop and b.start < a.stop
                self._require(f"{'' if overlapped else 'not '}(start{i} < stop{j} and start{j} < stop{i})")

    def cube_count(self, shape: Any) -> list[str]:
        if isinstance(shape, tuple):
            self._assign(["count", "dim"], "shape")
            self._require("type(shape) is tuple", f"dim == {self._constant(copy.copy(shape[1]))}")
        else:
            self._lines.append("count = shape")
        count = shape[0] if isinstance(shape, tuple) else shape
        self._require(f"type(count) is {self._constant(type(count))}")
        sizes = [f"c{axis}" for axis in range(len(count) if isinstance(count, tuple | list) else 1)]
        if isinstance(count, tuple | list):
            self._assign(sizes, f"map({self._constant(operator.index)}, count)")
        else:
            self._lines.append(f"c0 = {self._constant(operator.index)}(count)")
        spec, units = self._compiled.specialisation, self._compiled.kernel.units
        was_narrow = units * math.prod(self._call.launch.cube_count) < INDEX_LIMIT
        self._require(
            *(f"0 < {size} <= {limit}" for size, limit in zip(sizes, spec.target.max_cube_count)),
            f"{_product(sizes, units)} {'<' if was_narrow else '>='} {INDEX_LIMIT}",
        )
        return [*sizes, "1", "1"][:3]

    def _tell_autograd(self) -> Iterator[str]:
        """What `autograd.record_launch` comes to for tensors that the guard has passed."""
        written, given = self._tensors(sorted(self._compiled.written)), self._tensors(self._arguments.arrays)
        if not written:
            return
        autograd, constant = libraries.pytorch().autograd, self._constant
        yield from (f"{constant(autograd.increment_version)}({name})" for name in written)
        if any(tensor.requires_grad for tensor in self._arguments.tensors(self._arguments.arrays)):
            block = functools.partial(autograd.block_gradients, self._call.kernel.launcher.title)
            yield f"{constant(block)}([{', '.join(written)}], [{', '.join(given)}])"

    def finish(
        self, count: list[str], fields: Sequence[Field], first: Sequence[object], enqueue: Callable[..., bool]
    ) -> Route:
        kernel, compiled, constant = self._call.kernel, self._compiled, self._constant
        function = constant(kernel.function)
        self._require(
            *(
                f"{function}.{part} is {constant(getattr(kernel.function, part))}"
                for part in ("__code__", "__defaults__", "__kwdefaults__")
            ),
            f"{constant(compiled.result.dependencies.hold)}()",
        )
        numbers = [self._fields.get(field) or constant(number) for field, number in zip(fields, first)]
        variant, where = constant(compiled), constant(self._call.launch.where)
        text = "\n    ".join([
            "def route(shape, args, kwargs):",
            "try:",
            *(f"    {line}" for line in self._lines),
            "except Exception:  # another rank, other keywords, or an argument that the long way will refuse",
            "    return None",
            f"if not {constant(enqueue)}({', '.join([*count, *numbers])}): return False",
            *self._tell_autograd(),
            f"{variant}.ran_on = {where}",
            f"{constant(kernel.variants)}.last = {variant}, ({', '.join(count)}), {where}",
            "return True",
        ])  # fmt: skip
        exec(_compiled_text(text), self._constants)
        route: Route = self._constants.pop("route")  # type: ignore[assignment]
        return route


def _product(factors: Sequence[str], scale: int = 1) -> str:
    return " * ".join([*factors, str(scale)] if scale != 1 or not factors else factors)


@functools.lru_cache(maxsize=256)
def _compiled_text(text: str) -> CodeType:
    return compile(text, "<cube_magic route>", "exec")
