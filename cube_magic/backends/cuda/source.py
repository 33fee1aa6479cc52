"""Puts a kernel's CUDA C++ together: prelude, arguments, declarations and body."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cube_magic.backends.cuda import prelude
from cube_magic.backends.cuda.names import identifier
from cube_magic.backends.cuda.plan import Plan, Storage, stored
from cube_magic.backends.cuda.rules import CALLED_BUILTINS, RULES
from cube_magic.backends.cuda.rules.reports import fault_struct
from cube_magic.backends.cuda.syntax import comment, identifiers
from cube_magic.backends.cuda.writer import Line, Writer
from cube_magic.diagnostics import CompileError, Span
from cube_magic.ir import ops
from cube_magic.ir.arguments import Field, Role
from cube_magic.ir.hopper import require_hopper
from cube_magic.ir.memory import ArrayParam, Buffer, Table
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.targets import Target, occupancy

_OWN_NAMES = frozenset({"Arguments", "Fault", "args", "arena", "fault", "stores"})


@dataclass(frozen=True)
class CudaSource:
    text: str
    entry: str
    """The name of the `extern "C"` function."""
    spans: tuple[Span | None, ...]
    """For each line of the text, the user's code that it came from."""
    checks: tuple[Op, ...]
    """The `check` ops that the optimizer could not remove."""
    members: dict[Field, str]
    """The names in the `Arguments` struct."""

    def with_line_directives(self) -> str:
        """The same code, for a profiler: built with line information, it points at the user's Python."""
        lines = []
        for text, span in zip(self.text.split("\n"), self.spans):
            if span and not text.lstrip().startswith("//"):
                lines.append(f"#line {span.line} {_quoted_path(span.source.origin)}")
            lines.append(text)
        return "\n".join(lines) + "\n"


def _quoted_path(path: str) -> str:
    """NVRTC copies it into the PTX as it stands, where there are no escapes and only ASCII."""
    return '"{}"'.format(re.sub(r'[^ -~]|"', "_", path.replace("\\", "/")))


def generate(kernel: KernelIR, target: Target, max_registers: int | None = None) -> CudaSource:
    """The entry takes one struct, as `ArgumentLayout.of(kernel)` says. Its arena is dynamic shared memory."""
    require_hopper(kernel, target)
    plan = Plan(kernel, target, _OWN_NAMES | CALLED_BUILTINS | prelude.names())
    entry = f"{identifier(kernel.name)}_kernel"
    writer = Writer(plan, RULES)
    writer.region(plan.kernel.body)
    head = [
        "",
        *_arguments_struct(plan),
        *(["", *fault_struct(plan)] if ops.CHECK in plan.kinds else []),
        *(line for each in plan.storage if isinstance(each, Table) for line in _table(each, plan)),
        "",
        f'extern "C" __global__ void {_register_bound(kernel, target, max_registers)}',
        f"{entry}(const __grid_constant__ Arguments args) {{",
    ]
    own = [*map(Line, head), *(Line(text, 1) for text in _declarations(plan)), *writer.lines, Line("}")]
    used = identifiers("\n".join(line.text for line in own if not line.text.startswith("//")))
    lines = [*map(Line, [_title(kernel, target), "", *prelude.needed_by(used)]), *own]
    return CudaSource(
        text="".join(f"{'  ' * line.depth}{line.text}\n" for line in lines),
        entry=entry,
        spans=tuple(line.span for line in lines),
        checks=tuple(op for op in kernel.walk() if op.kind is ops.CHECK),
        members=plan.fields,
    )


def _title(kernel: KernelIR, target: Target) -> str:
    size = " x ".join(map(str, kernel.cube_dim))
    return comment(f"{kernel.name}, for {target.name}: {size} units, {kernel.arena_size} B of shared memory.")


def _arguments_struct(plan: Plan) -> list[str]:
    members = [f"  {plan.field_type(field)} {name};" for field, name in plan.fields.items()]
    # The host passes whole 8-byte words, and at least one.
    maps = [f"  TileMap {name};" for name in plan.tile_maps.values()]
    return [f"struct {'' if maps else 'alignas(8) '}Arguments {{", *members, *maps, "};"]


def _register_bound(kernel: KernelIR, target: Target, max_registers: int | None) -> str:
    """A kernel takes only one of the two attributes, so a cap is lowered until the cube is sure to launch."""
    if setting := next((op for op in kernel.walk() if op.kind is ops.SET_REGISTERS), None):
        if max_registers is not None:
            raise CompileError(
                setting.span, "a kernel that sets its registers cannot have `max_registers` too"
            )
        return f"__launch_bounds__({kernel.units}, 1)"
    if max_registers is None:
        return f"__launch_bounds__({kernel.units})"
    caps = range(min(max_registers, target.max_registers_per_unit), 0, -1)
    return f"__maxnreg__({next(cap for cap in caps if occupancy(target, kernel.units, 0, cap).cubes)})"


def _table(table: Table, plan: Plan) -> list[str]:
    """Tables are in global memory: the constant cache would serve a plane's different indices one by one."""
    words = np.frombuffer(table.data, f"u{table.element.size}").tolist()
    rows = textwrap.wrap(", ".join(map(hex, words)), 100, initial_indent="  ", subsequent_indent="  ")
    return ["", f"__device__ const u{table.element.bits} {_table_bits(table, plan)}[] = {{", *rows, "};"]


def _table_bits(table: Table, plan: Plan) -> str:
    """No name that comes from the user ends in an underscore."""
    return f"{plan.storage[table]}_bits_"


def _declarations(plan: Plan) -> Iterator[str]:
    shared = {op.attr for op in plan.kernel.walk() if op.kind is ops.SHARED}
    if shared:
        align = max(WIDEST_ACCESS, *(buffer.align for buffer in shared))
        yield f"extern __shared__ __align__({align}) u8 arena[];"
    for storage in plan.storage:
        yield _declaration(storage, plan, is_shared=storage in shared)
    if ops.CHECK in plan.kinds:
        yield "Fault fault(args);"
    if ops.TILE_STORE in plan.kinds:
        yield "TileStores stores;"


def _declaration(storage: Storage, plan: Plan, *, is_shared: bool) -> str:
    name, pointer = plan.storage[storage], plan.pointer_to(storage)
    if isinstance(storage, ArrayParam):
        promise = " __restrict__" if plan.is_restricted(storage) else ""
        return f"{pointer}{promise} {name} = args.{plan.member(Role.ADDRESS, storage)};"
    if isinstance(storage, Table):
        return f"{pointer} {name} = ({pointer}){_table_bits(storage, plan)};"
    if is_shared:
        return f"{pointer} {name} = ({pointer})(arena + {plan.kernel.offsets[storage]});  {_shape(storage)}"
    scalar = stored(storage.element.scalar)
    align = min(max(storage.align, storage.element.align), WIDEST_ACCESS)
    return f"alignas({align}) {scalar} {name}[{max(1, storage.size // scalar.size)}];"


def _shape(buffer: Buffer) -> str:
    return comment(f"{buffer.element}{list(buffer.shape)}, {buffer.size} B")
