"""LLVM IR to object code, through llvmlite."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from cube_magic.backends.cpu.llvm import CUT

_MOST_BRANCHES = 1200
_MOST_LINES = 25_000
_WIDEST_VALUE = 256


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str

    @property
    def key(self) -> tuple[str, ...]:
        """All that object code depends on, besides its source."""
        return llvmlite.__version__, self.triple, self.name, self.features

    @property
    def converts_f16(self) -> bool:
        return "+f16c" in self.features or self.triple.startswith(("aarch64", "arm64"))

    def new_target_machine(self, level: int = 2) -> Any:
        """The large code model reaches the C library wherever the code is loaded."""
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(
            self.name, self.features, opt=level, codemodel="jitdefault", jit=True
        )


@functools.cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


def is_huge(text: str) -> bool:
    """LLVM's time grows as the square of a function's size, so such a source is compiled without its care."""
    return text.count("\n  br ") > _MOST_BRANCHES or text.count("\n") > _MOST_LINES


def stack_bytes(text: str) -> int:
    """What its code may need beyond any thread's stack. In a huge source each value may have a place there."""
    return text.count("\n") * _WIDEST_VALUE if is_huge(text) else 0


@contextmanager
def optimized(text: str, machine: Any) -> Iterator[Any]:
    """Left to the collector, as after Ctrl-C, a context may go first, and its module be freed twice."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _optimize(module, machine, text)
        yield module


def _optimize(module: Any, machine: Any, text: str) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The code is in vectors already.
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    passes = _linear_passes(text) if is_huge(text) else builder.getModulePassManager()
    passes.run(module, builder)
    # Closing it frees nothing, since llvmlite's other base class hides this method. That leaks 100 KB a kernel.
    llvm.NewPassManager._dispose(passes)
    passes.detach()


def _linear_passes(text: str) -> Any:
    """Not SROA, whose time is variables times blocks."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_dead_code_elimination_pass()
    if CUT not in text:  # it would join the parts again
        passes.add_simplify_cfg_pass()
    return passes


def build(text: str, processor: Processor) -> bytes:
    machine = processor.new_target_machine(0 if is_huge(text) else 2)
    with optimized(text, machine) as module:
        return bytes(machine.emit_object(module))
