"""What `kernel[cube_count, cube_dim]`, `kernel.check` and `kernel.benchmark` give, before the call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from cube_magic.runtime import dynamo
from cube_magic.runtime.errors import ArgumentTypeError, without_our_frames
from cube_magic.runtime.shapes import Covering

R = TypeVar("R")


class Shaped(partial[R]):
    """`owner[cube_count, cube_dim]`, which a call launches. The shape is the first of its `args`."""

    __slots__ = ("owner",)
    owner: object

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a launch has no `.{name}`. The shape comes last, as in `kernel.check[cube_count, cube_dim](...)`"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self.owner, self.args[0])

    def __repr__(self) -> str:
        return "<a kernel that has not run: its arguments follow, as in kernel[cube_count, cube_dim](x, y)>"


class Subscriptable(Generic[R]):
    """What takes a shape, and then a launch's arguments."""

    __slots__ = ()
    __iter__ = None  # or Python would iterate by subscripting, for ever

    def __getitem__(self, shape: Any) -> Callable[..., R]:
        raise NotImplementedError

    @dynamo.graph_break
    def over(self, points: int | Sequence[int]) -> Callable[..., R]:
        """In place of a shape: enough cubes to give a unit to each of `n` points, or of `(nx, ny)` or `(nx, ny, nz)`.

        A cube's size is the option `cube_dim`, or else chosen. Units past the end start too, so keep the guard.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     if ABSOLUTE_POS < len(x):
        ...         x[ABSOLUTE_POS] *= 2
        >>> x = np.ones(1000, np.float32)
        >>> double.over(len(x))(x)
        >>> float(x.sum())
        2000.0
        """
        return self[Covering(points)]


class Launchable(Subscriptable[R]):
    """A kernel's attribute that is called as the kernel is launched: `x[cube_count, cube_dim](*args)`."""

    def __init__(self, kernel: Any, attribute: str, call: Callable[..., R], /, **options: Any) -> None:
        """`call` takes the shape, `args`, `kwargs` and the options."""
        self._kernel = kernel
        self._attribute = attribute
        self._call = call
        self._options = options

    @dynamo.graph_break
    def __getitem__(self, shape: Any) -> Callable[..., R]:
        shaped = Shaped(self._run, shape)
        shaped.owner = self
        return shaped

    def __call__(self, *args: Any, **options: Any) -> Launchable[R]:
        """The same with options of its own."""
        if args:
            spelled = f"{self._kernel.name}.{self._attribute}"
            raise ArgumentTypeError(f"give the launch's shape first: `{spelled}[cube_count, cube_dim](...)`")
        return Launchable(self._kernel, self._attribute, self._call, **self._options | options)

    @without_our_frames
    def _run(self, shape: Any, /, *args: Any, **kwargs: Any) -> R:
        return self._call(shape, args, kwargs, **self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._kernel, self._attribute), {"_options": self._options}
