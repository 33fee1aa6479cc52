"""A kernel that is loaded on a Vulkan device. A launch waits for it, prints its text and raises its fault."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cube_magic import printing
from cube_magic.analysis.references import written_arrays
from cube_magic.backends.spirv import generate
from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.backends.spirv.interface import Header, Mishap, Report, is_known_to_host
from cube_magic.ir import ops, records
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.nodes import Constant, KernelIR, Value
from cube_magic.lowering.host_values import host_values
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.devices.interface import Program, Stopwatch
from cube_magic.runtime.devices.vulkan.queue import Dispatch, Queue
from cube_magic.runtime.devices.vulkan.staging import Staged
from cube_magic.runtime.errors import BackendUnavailable, LimitError
from cube_magic.runtime.shapes import Dim3

_MISHAPS = {
    Mishap.PLANES_DIFFER: ("did not get planes of {width} neighbouring units from the driver", ""),
    Mishap.LOOP_CUT_SHORT: (
        "could not finish `{name}`: the driver ends all loops after 65,535 passes",
        "Spread the work over more units",
    ),
}
_FLUSH_BYTES = 192 << 20


class VulkanProgram(Program):
    def __init__(self, queue: Queue, adapter: Adapter, kernel: KernelIR) -> None:
        self.queue = queue
        self.adapter = adapter
        _require_size(kernel, queue, adapter)
        self.shader = shader = generate(kernel, adapter)
        self.kernel = kernel
        self._written = {param.name for param in written_arrays(self.kernel)}
        self._layout = ArgumentLayout.of(self.kernel)
        self._prints = any(op.kind is ops.PRINT for op in self.kernel.walk())
        with queue.turn():
            self._pipeline = queue.pipeline(shader.binary, [True, *(b.writable for b in shader.bindings)])
            self._tables = queue.zeros(len(shader.tables))
            queue.write(self._tables, 0, np.frombuffer(shader.tables, np.uint8))

    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        with self.queue.turn():
            staged, reports = self._stage(arguments), self._new_reports()
            self.queue.submit(self._pipeline, self._dispatches(cube_count, staged, reports))
            self._read_reports(reports, arguments)
            staged.copy_back()

    @contextmanager
    def stopwatch(
        self, cube_count: Dim3, arguments: Arguments, written: Collection[str]
    ) -> Iterator[Stopwatch]:
        queue = self.queue
        if "timestamp-query" not in queue.features:
            raise BackendUnavailable(f"{self.adapter.name} has no clock to time a kernel with")
        with queue.turn():
            staged, reports = self._stage(arguments), self._new_reports()
            scratch = {buffer: queue.zeros(buffer.size) for buffer in staged.written}
            staged.buffers = [scratch.get(buffer, buffer) for buffer in staged.buffers]
            dispatches = self._dispatches(cube_count, staged, reports)
            flush = queue.zeros(min(_FLUSH_BYTES, queue.largest_buffer // 4))

            def once() -> float:
                for original, copy in scratch.items():
                    queue.copy_of(original, into=copy)
                return queue.time(self._pipeline, dispatches, flush)

            def run(count: int) -> list[float]:
                times = [once() for _ in range(count)]
                self._read_reports(reports, arguments)
                return times

            yield run

    def _stage(self, arguments: Arguments) -> Staged:
        return Staged(self.queue, self.shader, arguments, self._written, self._tables)

    def _new_reports(self) -> Any:
        return self.queue.zeros(4 * Report.LOG + 8 * records.PRINT_LOG_WORDS * self._prints)

    def _dispatches(self, cube_count: Dim3, staged: Staged, reports: Any) -> list[Dispatch]:
        scalars = staged.arguments.scalars
        arguments = replace(staged.arguments, scalars=scalars | host_values(self.kernel, scalars))
        fields = self._layout.packer.pack(*arguments.numbers(self._layout, dict.fromkeys(Role, 0)))
        most = self.queue.limits["max-compute-workgroups-per-dimension"]
        dispatches: list[Dispatch] = []
        for first in itertools.product(*(range(0, count, most) for count in cube_count)):
            header = bytearray(4 * Header.WORDS)
            struct.pack_into("<3I", header, 4 * Header.FIRST_CUBE, *first)
            struct.pack_into("<3I", header, 4 * Header.CUBE_COUNT, *cube_count)
            x, y, z = (min(most, count - start) for count, start in zip(cube_count, first))
            dispatches.append(
                ([self.queue.uniform(bytes(header) + fields), reports, *staged.buffers], (x, y, z))
            )
        return dispatches

    def _read_reports(self, reports: Any, arguments: Arguments) -> None:
        kernel, words = self.kernel, self.queue.read(reports).view(np.uint32)
        if self._prints:
            printing.write(records.read_print_log(kernel, words[Report.LOG :].view(np.uint64)))
        if words[Report.MISHAP]:
            problem, cure = _MISHAPS[Mishap(words[Report.MISHAP])]
            raise self.adapter.refusal(
                kernel.span, problem.format(name=kernel.name, width=kernel.plane_dim), cure
            )
        if words[Report.SITE]:
            check = records.sites(kernel)[int(words[Report.SITE]) - 1]
            _, unit, *rest = words[: Report.CLAIM].view(np.uint64).tolist()
            details = [
                _known(detail, arguments) if is_known_to_host(detail) else int(detail.scalar(word))
                for detail, word in zip(check.operands[1:], rest[3:])
            ]
            raise records.fault_error(kernel, check, details, unit, rest[:3])


def _known(detail: Value, arguments: Arguments) -> int:
    if isinstance(detail, Constant):
        return int(detail.number)
    assert detail.op
    array, axis = detail.op.attr
    return int(arguments.arrays[array.name].shape[axis])


def _require_size(kernel: KernelIR, queue: Queue, adapter: Adapter) -> None:
    limits = queue.limits
    most = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
    most -= most % max(1, adapter.plane_dim)
    if kernel.units > most:
        raise LimitError(
            f"cube_dim {kernel.cube_dim} makes {kernel.units:,} units, "
            f"and on {adapter.name} a cube holds at most {most:,}"
        )
