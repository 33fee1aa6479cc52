"""The routes that one kernel has learnt, by which launches on device arrays skip the long way."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cube_magic.diagnostics import SourceError
from cube_magic.float_mode import in_default_mode, is_default_mode
from cube_magic.runtime import dynamo
from cube_magic.runtime.errors import Refusal
from cube_magic.runtime.launch.interception import Call, Launch, watches

if TYPE_CHECKING:
    from cube_magic.runtime.kernel import Kernel
    from cube_magic.runtime.launch.fast_path import Route

MOST_ROUTES = 64

LongWay = Callable[[Any, tuple[Any, ...], dict[str, Any], bool], None]
"""Takes a launch's shape and arguments, and whether to learn a route from it."""


class Shortcuts:
    def __init__(self, kernel: Kernel, long_way: LongWay) -> None:
        self._kernel = kernel
        self._variants = kernel.variants
        self._long_way = long_way
        self._routes: tuple[Route, ...] = ()
        """The most recently used first. Threads replace it whole, and so at worst forget a route."""
        self._dropped = 0

    @dynamo.graph_break
    def launch(self, shape: Any, /, *args: Any, **kwargs: Any) -> None:
        """Does all that `without_our_frames` does, without the cost of its call."""
        try:
            if dynamo.is_active():
                dynamo.outside(self.launch)(shape, *args, **kwargs)
            elif watches:
                self._launch_watched(shape, args, kwargs)
            elif not ((routes := self._routes) and is_default_mode() and routes[0](shape, args, kwargs)):
                self._search(shape, args, kwargs)
        except (SourceError, Refusal) as error:
            error.__traceback__ = None
            raise

    @in_default_mode
    def _launch_watched(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        watch = watches[-1]
        steered = self._kernel.launcher.steered().shortcuts if watch.steers else self
        if watch.check:
            steered._long_way(shape, args, kwargs, False)
        elif steered._search(shape, args, kwargs):
            launch = Launch(*self._variants.last)
            watch.calls[self._kernel.original] = Call(launch, steered._kernel, args, kwargs)

    @in_default_mode
    def _search(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Launches, and says whether it was by a route."""
        routes = self._routes
        for place, route in enumerate(routes):
            launched = route(shape, args, kwargs)
            if launched:
                if place:
                    self._routes = (route, *routes[:place], *routes[place + 1 :])
                return True
            if launched is not None:
                self._long_way(shape, args, kwargs, False)
                return False
        self._long_way(shape, args, kwargs, True)
        return False

    def add(self, route: Route) -> None:
        if self._dropped != self._variants.dropped:  # a route would keep its variant alive
            self._routes, self._dropped = (), self._variants.dropped
        self._routes = (route, *self._routes[: MOST_ROUTES - 1])
