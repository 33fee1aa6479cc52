"""The values that only a kernel has, as an editor sees them. The frontend gives them their meaning."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self


class ByElement:
    """Its operators work on each element, and numbers broadcast."""

    if TYPE_CHECKING:

        def _binary(self, other: Any, /) -> Self: ...
        def _unary(self) -> Self: ...
        def _compare(self, other: Any, /) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _binary
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _binary
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _binary
        __neg__ = __pos__ = __abs__ = __invert__ = _unary
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _compare


class Indexed:
    """Indexing gives an element or a view, as the number of indices decides."""

    if TYPE_CHECKING:

        def __getitem__(self, index: Any, /) -> Any: ...
        def __setitem__(self, index: Any, value: Any, /) -> None: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Any]: ...


class BufferValue(Indexed):
    """An array argument, shared or local memory, or a view of one of them."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis.

        >>> @cube
        ... def show(x):
        ...     print(x.shape[0], x.shape[1])
        >>> show[1, 1](np.zeros((2, 3), np.float32))
        2 3
        """

    @property
    def ndim(self) -> int:
        """The number of axes, known at compile time.

        >>> @cube
        ... def show(x):
        ...     print(x.ndim)
        >>> show[1, 1](np.zeros((2, 3), np.float32))
        2
        """

    @property
    def size(self) -> int:
        """The number of elements.

        >>> @cube
        ... def show(x):
        ...     print(x.size)
        >>> show[1, 1](np.zeros((2, 3), np.float32))
        6
        """

    @property
    def dtype(self) -> Any:
        """The type of the elements, known at compile time. Calling it converts a number.

        >>> @cube
        ... def show(x):
        ...     print(x.dtype, x.dtype(1))
        >>> show[1, 1](np.zeros((2, 3), np.float32))
        f32 1.0
        """

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in elements.

        >>> @cube
        ... def show(x):
        ...     print(x.strides[0], x.strides[1])
        >>> show[1, 1](np.zeros((2, 3), np.float32))
        3 1
        """

    @property
    def T(self) -> Self:
        """A view with the axes in the opposite order.

        >>> @cube
        ... def show(x):
        ...     print(x.T[2, 0])
        >>> show[1, 1](np.arange(6).reshape(2, 3))
        2
        """

    @property
    def unchecked(self) -> Self:
        """A view whose reads and writes have no bounds check.

        >>> @cube
        ... def show(x):
        ...     print(x.unchecked[2])
        >>> show[1, 1](np.arange(3))
        2
        """

    @property
    def value(self) -> Any:
        """The one element of a buffer with no axes, to read or to assign.

        >>> @cube
        ... def show():
        ...     total = SharedMemory(i32)
        ...     total.value = 7
        ...     print(total.value)
        >>> show[1, 1]()
        7
        """

    @value.setter
    def value(self, value: Any) -> None: ...

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """A view of the same elements in another shape. One axis may be -1.

        >>> @cube
        ... def show(x):
        ...     print(x.reshape(2, -1)[1, 0])
        >>> show[1, 1](np.arange(6))
        3
        """

    def view(self, type: Any) -> Self:
        """A view of the same bytes as another type, with the last axis rescaled (`reinterpret_cast`).

        >>> @cube
        ... def double(x):
        ...     x.view(Vector[f32, 4])[UNIT_POS] *= 2
        >>> x = np.ones(4, np.float32)
        >>> double[1, 1](x)
        >>> x.tolist()
        [2.0, 2.0, 2.0, 2.0]
        """

    def free(self) -> None:
        """Ends the life of a shared buffer's contents, so that another buffer can take its bytes.

        >>> @cube
        ... def two_stages(x: Array[f32]):
        ...     for _ in unroll(2):
        ...         tile = SharedMemory(f32, 64)
        ...         tile[UNIT_POS] = x[UNIT_POS]
        ...         sync_cube()
        ...         x[UNIT_POS] = tile[63 - UNIT_POS]
        ...         tile.free()
        >>> two_stages.compile(cube_dim=64).layout.size
        256
        """


class FragmentValue(ByElement):
    """A matrix that the units of a plane hold together. `f[:, 16:32]` cuts it, in whole blocks of 8."""

    if TYPE_CHECKING:

        def __getitem__(self, index: slice | tuple[slice, slice], /) -> Self: ...

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns, known at compile time.

        >>> @cube
        ... def show():
        ...     f = Fragment(f32, (16, 8))
        ...     if UNIT_POS == 0:
        ...         print(f.shape)
        >>> show[1, 32]()
        (16, 8)
        """

    @property
    def dtype(self) -> Any:
        """The type of the elements.

        >>> @cube
        ... def show():
        ...     f = Fragment(f32, (16, 8))
        ...     if UNIT_POS == 0:
        ...         print(f.dtype)
        >>> show[1, 32]()
        f32
        """

    @property
    def T(self) -> Self:
        """The transpose. It costs nothing, and changes which side of `mma` the fragment is for.

        >>> @cube
        ... def show():
        ...     f = Fragment(f32, (16, 8))
        ...     if UNIT_POS == 0:
        ...         print(f.T.shape)
        >>> show[1, 32]()
        (8, 16)
        """

    @property
    def rows(self) -> Self:
        """Each element's row, for masks.

        >>> @cube
        ... def fill(x):
        ...     f = load_fragment(x[:8, :8])
        ...     x[:8, :8] = select(f.rows < 2, f, 0)
        >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
        >>> fill[1, 32](x)
        >>> x[:3, 0].tolist()
        [0.0, 8.0, 0.0]
        """

    @property
    def columns(self) -> Self:
        """Each element's column, for masks.

        >>> @cube
        ... def fill(x):
        ...     f = load_fragment(x[:8, :8])
        ...     x[:8, :8] = select(f.columns < 2, f, 0)
        >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
        >>> fill[1, 32](x)
        >>> x[1, :3].tolist()
        [8.0, 9.0, 0.0]
        """


class BarrierValue:
    """A barrier object, or an array of them: `full[stage]`."""

    if TYPE_CHECKING:

        def __getitem__(self, index: Any, /) -> Self: ...
        def __len__(self) -> int: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that it was declared with.

        >>> @cube(arch="sm_90")
        ... def show():
        ...     print(SharedBarrier(1, 3).shape)
        >>> show.on("sim")[1, 1]()
        (3,)
        """

    def arrive(self) -> None:
        """One arrival for each unit that calls it. It releases that unit's earlier writes (`mbarrier.arrive`).

        >>> @cube(arch="sm_90")
        ... def meet():
        ...     everyone = SharedBarrier(CUBE_DIM)
        ...     everyone.arrive()
        ...     if UNIT_POS == 0:
        ...         everyone.wait(0)
        ...         print("all have arrived")
        >>> meet.on("sim")[1, 64]()
        all have arrived
        """

    def wait(self, phase: int) -> None:
        """Waits until that phase has ended. Only its parity counts (`mbarrier.try_wait.parity`).

        >>> @cube(arch="sm_90")
        ... def phases():
        ...     done = SharedBarrier(1)
        ...     for phase in range(2):
        ...         done.arrive()
        ...         done.wait(phase)
        ...         print(phase)
        >>> phases.on("sim")[1, 1]()
        0
        1
        """
