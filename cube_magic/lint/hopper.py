"""Refuses what Hopper would get wrong in silence: a product that is used before its wait, and the like."""

from __future__ import annotations

from collections import defaultdict

from cube_magic.analysis.async_ops import unfinished
from cube_magic.analysis.flow import Flow, unit_flow
from cube_magic.analysis.references import edges
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.hopper import registers_of
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.wording import place

_ONLY_ONCE = {
    ops.BARRIER_INIT: "barrier objects are declared once, in code that every unit reaches, and outside any loop",
    ops.SET_REGISTERS: "a unit sets its registers only once, at the start of its role",
}


def refuse_hopper_misuse(kernel: KernelIR, uniformity: Uniformity) -> None:
    if not any(op.kind.hopper for op in kernel.walk()):
        return
    flow = unit_flow(kernel)
    _refuse_early_uses(kernel, flow)
    for op in flow.walk():
        if op.kind in _ONLY_ONCE and (_comes_again(op, flow) or _is_partial(op, uniformity)):
            raise CompileError(op.span, _ONLY_ONCE[op.kind])


def _comes_again(op: Op, flow: Flow) -> bool:
    later = flow.reachable(op, lambda _: False)
    return any(other is op or other.kind is op.kind is ops.SET_REGISTERS for other in later)


def _is_partial(op: Op, uniformity: Uniformity) -> bool:
    return op.kind is ops.BARRIER_INIT and not uniformity.is_proved(op)


def _refuse_early_uses(kernel: KernelIR, flow: Flow) -> None:
    products = [op for op in flow.walk() if op.kind is ops.WGMMA]
    bits = {op: 1 << number for number, op in enumerate(products)}
    sources = _sources(kernel, bits)
    running = unfinished(flow, bits, ops.WGMMA, ops.WGMMA_WAIT)
    for op in flow.walk() if products else ():
        for operand in _used_at_once(op):
            if early := sources.get(operand, 0) & (running[op] if op.kind is ops.WGMMA_WAIT else -1):
                raise _too_early(op, products[early.bit_length() - 1])
        if op.kind is ops.CONTINUE:
            _refuse_replaced_fragments(op.attr, [each for each in products if running[op] & bits[each]])


def _refuse_replaced_fragments(loop: Op, running: list[Op]) -> None:
    """A product reads its fragment until the wait, and ptxas lets a loop's next pass write to those registers."""
    inside = {loop, *loop.regions[0].walk()} if running else set()
    for product in running:
        if any(word.op in inside for word in registers_of(product)[0]):
            raise CompileError(
                product.span,
                f"this `wgmma` may still be reading its fragment `a` when the loop on {place(loop.span)} "
                "replaces it in its next iteration",
                "Wait for it before the iteration ends, or keep `a` in shared memory.",
            )


def _used_at_once(op: Op) -> list[Value]:
    """A jump only hands a result on, and the next product may add to it."""
    if op.kind is ops.WGMMA:
        return registers_of(op)[0]
    return [] if op.regions or op.kind.is_terminator else op.operands


def _sources(kernel: KernelIR, bits: dict[Op, int]) -> dict[Value, int]:
    """For each value that may be a result which no wait has given back, the products that it may come from."""
    receivers: dict[Value, list[Value]] = defaultdict(list)
    for op in kernel.walk():
        for _, given, taken in edges(op):
            for source, receiver in zip(given, taken):
                receivers[source].append(receiver)
    sources = {result: bit for op, bit in bits.items() for result in op.results}
    changed = list(sources)
    for value in changed:
        for receiver in receivers.get(value, ()):
            if sources[value] & ~sources.get(receiver, 0):
                sources[receiver] = sources.get(receiver, 0) | sources[value]
                changed.append(receiver)
    return sources


def _too_early(use: Op, product: Op) -> CompileError:
    what = f"the `wgmma` on {place(product.span)}"
    if use.kind is ops.WGMMA_WAIT:
        message = f"this wait leaves the newest {use.attr} pending, and {what} may be among them"
        return CompileError(use.span, message, "Lower `pending`, or give it an older result.")
    message = f"the result of {what} is used before its wait"
    return CompileError(use.span, message, "Take it from the wait: result = wgmma_wait(result).")
