"""Asynchronous copies from global to shared memory."""

from __future__ import annotations

from typing import Any

from cube_magic.frontend.memory.addresses import address
from cube_magic.frontend.trace.static_values import static_integer
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Place, describe
from cube_magic.ir import ops
from cube_magic.ir.types import Space
from cube_magic.language.intrinsics import NAMES

_SIZES = (4, 8, 16)
_MOST_PENDING = 63


@implements(NAMES["copy_async"])
def copy_async(t: Tracer, to: Any, source: Any) -> None:
    for place, space in ((to, Space.SHARED), (source, Space.GLOBAL)):
        if not isinstance(place, Place) or place.view.space is not space:
            given = f"{place.view.space} memory" if isinstance(place, Place) else describe(place)
            raise t.error(
                f"`copy_async` needs an element of {space} memory here, not {given}",
                "Name both elements in the call itself, as in copy_async(tile[r, c], a[i, j]).",
            )
    element = to.view.element
    if element != source.view.element:
        raise t.error(f"a copy cannot convert {source.view.element} to {element}", "View both as one type.")
    if element.size not in _SIZES:
        raise t.error(
            f"`copy_async` moves 4, 8 or 16 bytes, and one {element} has {element.size}",
            f"View both buffers as Vector[{element.scalar}, {_SIZES[-1] // element.scalar.size}].",
        )
    operands = (*address(t, to.view), *address(t, source.view))
    t.emit(ops.COPY_ASYNC, operands, attr=(to.view.unit, source.view.unit, element.size))


@implements(NAMES["copy_commit"])
def copy_commit(t: Tracer) -> None:
    t.emit(ops.COPY_COMMIT)


@implements(NAMES["copy_wait"])
def copy_wait(t: Tracer, pending: Any = 0) -> None:
    count = static_integer(t, pending, "the number of groups that may be pending")
    if not 0 <= count <= _MOST_PENDING:
        raise t.error(f"from 0 to {_MOST_PENDING} groups may be pending, not {describe(count)}")
    t.emit(ops.COPY_WAIT, attr=count)
