"""A kernel that is a method: `blur.apply[cube_count, cube_dim](x)` takes `blur` as a compile-time `self`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any, Self

from cube_magic.runtime import dynamo
from cube_magic.runtime.subscripts import Launchable, Shaped, Subscriptable

if TYPE_CHECKING:
    from cube_magic.inspector import Inspection
    from cube_magic.runtime.benchmark import Timing
    from cube_magic.runtime.compile.compiled import CompiledKernel
    from cube_magic.simulator import Report


class Launching(Subscriptable[None]):
    """What a Kernel and a Tuned share: a subscript launches one, and an instance binds it."""

    @dynamo.graph_break
    def __getitem__(self: Any, shape: Any) -> Callable[..., None]:
        shaped = Shaped(self._launch, shape)
        shaped.owner = self
        return shaped

    @dynamo.graph_break
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else KernelMethod(self, instance)

    def _reduce_to_parts(self) -> str | tuple[Any, ...]:
        """As `__reduce__`, for a pickler that takes functions by value."""
        raise NotImplementedError

    def _show_as(self, function: Callable[..., Any]) -> None:
        """For `kernel?` and Shift-Tab, IPython asks the instance for `__call__`. Python itself asks the class."""
        call = vars(self)["__call__"] = partial(function)
        call.__doc__ = None


class KernelMethod(Subscriptable[None]):
    """A Kernel or a Tuned, bound to an instance. Python's own method cannot be subscripted, or subclassed."""

    __slots__ = ("__func__", "__self__", "__weakref__")

    __func__: Any
    __self__: object

    @dynamo.graph_break
    def __new__(cls, kernel: Any, instance: object) -> Self:
        """Not `__init__`, whose `self` Dynamo would hash and look into while it is still empty."""
        if dynamo.is_active():
            return dynamo.outside(cls.__new__)(cls, kernel, instance)
        method = object.__new__(cls)
        method.__func__, method.__self__ = kernel, instance
        return method

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So `isinstance` takes it for a method: in `inspect`, and in the frontend, which inlines it."""
        return MethodType

    @dynamo.graph_break
    def __getitem__(self, shape: Any) -> Callable[..., None]:
        shaped = Shaped(self.__func__._launch, shape, self.__self__)
        shaped.owner = self
        return shaped

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def on(self, backend: str) -> KernelMethod:
        return self.options(backend=backend)

    def options(self, **options: Any) -> KernelMethod:
        return KernelMethod(self.__func__.options(**options), self.__self__)

    def compile(self, /, *args: Any, **kwargs: Any) -> CompiledKernel:
        compiled: CompiledKernel = self.__func__.compile(self.__self__, *args, **kwargs)
        return compiled

    @property
    def check(self) -> Launchable[Report]:
        return self._bound("check")

    @property
    def benchmark(self) -> Launchable[Timing]:
        return self._bound("benchmark")

    def inspect(self) -> Inspection:
        inspection: Inspection = self.__func__.inspect(self.__self__)
        return inspection

    def _bound(self, attribute: str) -> Launchable[Any]:
        def call(shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any], **options: Any) -> Any:
            return getattr(self.__func__, attribute)(**options)[shape](self.__self__, *args, **kwargs)

        return Launchable(self, attribute, call)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__func__)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KernelMethod):
            return NotImplemented
        return self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelMethod, (self.__func__, self.__self__)

    def __repr__(self) -> str:
        return f"<kernel {self.name} of {self.__self__!r}>"
