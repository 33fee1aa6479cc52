"""Buffers, pipelines and dispatches: all that is asked of wgpu once an adapter is chosen."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray
from wgpu.backends.wgpu_native import lib

from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.runtime.devices.vulkan.adapters import require_no_fork
from cube_magic.runtime.errors import BackendUnavailable, LimitError
from cube_magic.runtime.shapes import Dim3

Bytes = NDArray[np.uint8]

_WANTED = frozenset(
    {
        "subgroup",
        "subgroup-barrier",
        "shader-int64",
        "shader-f64",
        "shader-int64-atomic-all-ops",
        "shader-int64-atomic-min-max",
        "shader-float32-atomic",
        "memory-decoration-coherent",
        "timestamp-query",
    }
)
_COPIED = wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST


class Queue:
    def __init__(self, adapter: Any) -> None:
        self.features: frozenset[str] = _WANTED & adapter.features
        self.device = adapter.request_device_sync(required_features=sorted(self.features))
        self.limits: dict[str, int] = self.device.limits
        self.largest_buffer = min(
            self.limits["max-buffer-size"], self.limits["max-storage-buffer-binding-size"]
        )
        self.largest_buffer -= self.largest_buffer % WIDEST_ACCESS
        self._lock = threading.RLock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps other threads from the device for the length of a launch or a copy."""
        require_no_fork()
        try:
            with self._lock:
                yield
        except wgpu.GPUError as error:
            if "device is lost" not in str(error):
                raise
            reason = "the Vulkan device was lost: its driver failed on a kernel, or reset the GPU"
            raise BackendUnavailable(reason, "restart Python") from error

    def require_room(self, size: int, what: str) -> None:
        if size > self.largest_buffer:
            raise LimitError(
                f"{what} spans {size:,} B, and this Vulkan adapter binds at most {self.largest_buffer:,} B. "
                "Split it, or use another back end"
            )

    def zeros(self, size: int) -> Any:
        size = max(WIDEST_ACCESS, size + -size % WIDEST_ACCESS)
        return self.device.create_buffer(size=size, usage=wgpu.BufferUsage.STORAGE | _COPIED)

    def uniform(self, data: bytes) -> Any:
        padded = data + bytes(-len(data) % WIDEST_ACCESS)
        return self.device.create_buffer_with_data(data=padded, usage=wgpu.BufferUsage.UNIFORM)

    def write(self, buffer: Any, at: int, data: Bytes) -> None:
        """wgpu moves whole words, so the other bytes of the first and the last word become 0."""
        head = min(len(data), -at % 4)
        tail = len(data) - (len(data) - head) % 4
        for start, stop in ((0, head), (head, tail), (tail, len(data))):
            if start < stop:
                before, after = (at + start) % 4, -(at + stop) % 4
                words = np.pad(data[start:stop], (before, after)) if before or after else data[start:stop]
                self.device.queue.write_buffer(buffer, at + start - before, words)

    def upload(self, buffer: Any, data: Bytes, at: int = 0) -> None:
        """A write that no launch may follow. wgpu keeps a copy of the data until the next submission."""
        self.write(buffer, at, data)
        self.device.queue.submit([])

    def read(self, buffer: Any, at: int = 0, size: int | None = None) -> Bytes:
        """Waits for all that was submitted."""
        return np.frombuffer(self.device.queue.read_buffer(buffer, at, size), np.uint8)

    def copy_of(self, buffer: Any, into: Any = None) -> Any:
        copy, encoder = into or self.zeros(buffer.size), self.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, 0, copy, 0, buffer.size)
        self.device.queue.submit([encoder.finish()])
        return copy

    def pipeline(self, binary: bytes, writable: Sequence[bool]) -> Pipeline:
        return Pipeline(self.device, binary, writable)

    def submit(self, pipeline: Pipeline, dispatches: Sequence[Dispatch]) -> None:
        encoder = self.device.create_command_encoder()
        pipeline.record(encoder.begin_compute_pass(), dispatches)
        self.device.queue.submit([encoder.finish()])

    def time(self, pipeline: Pipeline, dispatches: Sequence[Dispatch], flush: Any) -> float:
        """Seconds by the device's own clock, after `flush` is cleared to empty the caches."""
        device = self.device
        stamps = device.create_query_set(type="timestamp", count=2)
        ticks = device.create_buffer(size=16, usage=wgpu.BufferUsage.QUERY_RESOLVE | _COPIED)
        writes = {"query_set": stamps, "beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
        encoder = device.create_command_encoder()
        encoder.clear_buffer(flush)
        pipeline.record(encoder.begin_compute_pass(timestamp_writes=writes), dispatches)
        encoder.resolve_query_set(stamps, 0, 2, ticks, 0)
        device.queue.submit([encoder.finish()])
        start, stop = self.read(ticks).view(np.uint64).tolist()
        return float((stop - start) * lib.wgpuQueueGetTimestampPeriod(device.queue._internal) / 1e9)


Dispatch = tuple[Sequence[Any], Dim3]
"""A buffer for each binding, and a count of cubes."""


class Pipeline:
    def __init__(self, device: Any, binary: bytes, writable: Sequence[bool]) -> None:
        """`writable` is for the bindings after the first, which is uniform."""
        kinds = ["uniform", *("storage" if each else "read-only-storage" for each in writable)]
        self._device = device
        self._layout = device.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for number, kind in enumerate(kinds)
            ]
        )
        self._pipeline = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[self._layout]),
            compute={"module": device.create_shader_module(code=binary), "entry_point": "main"},
        )

    def record(self, compute: Any, dispatches: Sequence[Dispatch]) -> None:
        compute.set_pipeline(self._pipeline)
        for buffers, cube_count in dispatches:
            entries = [{"binding": n, "resource": {"buffer": buffer}} for n, buffer in enumerate(buffers)]
            compute.set_bind_group(0, self._device.create_bind_group(layout=self._layout, entries=entries))
            compute.dispatch_workgroups(*cube_count)
        compute.end()
