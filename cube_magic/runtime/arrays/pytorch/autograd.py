"""Tells autograd of a launch. It cannot see into a kernel, so a derivative through one is refused."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version
from torch.utils.weak import WeakIdKeyDictionary

from cube_magic.runtime.errors import ArgumentTypeError


def record_launch(kernel: str, written: Sequence[Any], given: Sequence[Any]) -> None:
    """`given` has all the launch's tensors, the `written` ones too."""
    if forward_ad._current_level >= 0 and any(tensor.is_floating_point() for tensor in written):
        _refuse_tangents(kernel, given)
    for tensor in written:  # only newer versions of PyTorch take several at once
        increment_version(tensor)
    block_gradients(kernel, written, given)


def _refuse_tangents(kernel: str, given: Sequence[Any]) -> None:
    """Forward mode has no later pass in which to raise."""
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in given):
        raise ArgumentTypeError(
            f"{kernel} got a dual tensor, and would drop its tangent. "
            "Launch from inside a `torch.autograd.Function` with a `jvp`, or pass `.detach()`"
        )


def block_gradients(kernel: str, written: Sequence[Any], given: Sequence[Any]) -> None:
    """Makes a backward pass raise once it reaches what the kernel wrote, if any tensor requires a gradient."""
    tracked = torch.is_grad_enabled() and _bases(tensor for tensor in given if tensor.requires_grad)
    if not tracked:
        return
    outputs = _bases(tensor for tensor in written if tensor.is_floating_point() and not tensor.is_inference())
    results = {key: tensor for key, tensor in outputs.items() if not _is_parameter(tensor)}
    if tracked.keys() - outputs.keys():  # or a parameter was only updated, and its gradient is still right
        for key in outputs.keys() - results.keys():
            _block_at_leaf(kernel, outputs[key])
    sources = [tensor for key, tensor in tracked.items() if key not in results]
    if results and not _are_blocked([*results.values()], sources):
        with _below_transforms():
            _Launch.apply(kernel, len(results), *results.values(), *sources)
    for view in given:
        if id(view._base) in results:
            _follow_base(view)


def _follow_base(view: Any) -> None:
    """Or a view from `chunk`, `unbind` or `no_grad` would refuse any use once its base has a new history."""
    torch._C._autograd._set_creation_meta(view, torch._C._autograd.CreationMeta.DEFAULT)


def _is_parameter(base: Any) -> bool:
    """Whether PyTorch would refuse to change it in place."""
    return bool(base.requires_grad and (base.is_leaf or base._is_view()))


def _below_transforms() -> AbstractContextManager[object]:
    """A launch under `torch.func` has only tensors that the transform closes over, and needs no rule for it."""
    if not torch._C._are_functorch_transforms_active():
        return nullcontext()
    below: AbstractContextManager[object] = torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack()
    return below


def _bases(tensors: Iterable[Any]) -> dict[int, Any]:
    """The tensors that hold their histories, each once. A view has its own only if its base has none."""
    bases = (
        tensor if tensor._base is None or tensor.requires_grad > tensor._base.requires_grad else tensor._base
        for tensor in tensors
    )
    return {id(base): base for base in bases}


class _Launch(torch.autograd.Function):  # type: ignore[misc]
    """An op that changes its first tensors in place, and has no derivative."""

    @staticmethod
    def forward(context: Any, kernel: str, count: int, *tensors: Any) -> tuple[Any, ...]:
        context.kernel = kernel
        context.set_materialize_grads(False)
        context.mark_dirty(*tensors[:count])
        return tensors[:count]

    @staticmethod
    def backward(context: Any, *gradients: Any) -> NoReturn:
        _refuse_backward(context.kernel)


def _are_blocked(results: Sequence[Any], sources: Sequence[Any]) -> bool:
    """By one earlier launch with these sources, so that a loop of launches does not grow the graph."""
    node = results[0].grad_fn
    if not isinstance(node, _Launch._backward_cls) or any(each.grad_fn is not node for each in results):
        return False
    edges = node.next_functions
    leaves = {id(function.variable) for function, _ in edges if hasattr(function, "variable")}
    return all(
        id(each) in leaves if each.is_leaf else (each.grad_fn, each.output_nr) in edges for each in sources
    )


_leaf_hooks = WeakIdKeyDictionary()


def _block_at_leaf(kernel: str, leaf: Any) -> None:
    """A leaf can be given no history. A hook refuses in its place, until the leaf is written again."""
    version, held = leaf._version, weakref.ref(leaf)

    def hook(gradient: Any) -> None:
        if getattr(held(), "_version", version) == version:
            _refuse_backward(kernel)

    if leaf in _leaf_hooks:
        _leaf_hooks[leaf].remove()
    _leaf_hooks[leaf] = leaf.register_hook(torch.utils.hooks.unserializable_hook(hook))


def _refuse_backward(kernel: str) -> NoReturn:
    raise RuntimeError(
        f"the backward pass reached a tensor that {kernel} wrote, and a kernel has no gradient. "
        "Give it one with a `torch.autograd.Function` or a `torch.library.custom_op`. "
        "If none should flow through it, launch under `torch.no_grad()`"
    )
