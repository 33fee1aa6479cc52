"""A stand-in for CuPy and the GPU behind it, which takes only what a real launch is handed.

It decodes the packed struct and runs the simulator on those addresses. Work waits in its stream until the
host waits for it, and streams drain in an unhelpful order, so a missing wait gives a wrong result.
"""

import atexit
import ctypes
import itertools
import sys
from collections import defaultdict, deque
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np

from cube_magic.diagnostics import KernelFault
from cube_magic.ir import records
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.memory import ArrayParam
from cube_magic.ir.types import HALVES, VectorType
from cube_magic.runtime import devices
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices import cuda
from cube_magic.runtime.system import nvidia
from cube_magic.simulator import simulate
from cube_magic.targets import SHARED_WITHOUT_OPT_IN, TARGETS


def words_at(address, count, kind=ctypes.c_uint64):
    return (kind * count).from_address(address)


class DeviceArray:
    """`cupy.ndarray`, over a NumPy array that stands for the GPU's memory."""

    def __init__(self, memory, device=0):
        self.memory = memory
        self.data = SimpleNamespace(ptr=memory.ctypes.data, device_id=device)
        self.dtype, self.shape, self.strides = memory.dtype, memory.shape, memory.strides

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, index):
        return DeviceArray(self.memory[index], self.data.device_id)


class StandIn:
    """Its methods in camel case are those of `cupy.cuda.runtime` and `cupy.cuda.driver`."""

    CUDARuntimeError = RuntimeError
    array = DeviceArray

    def __init__(self):
        self.launches = []
        self.waits = 0
        self.stream = 0
        self.device = 0
        self.capturing = set()
        self.modules = {}
        self.opted_in = {}
        self.queues = defaultdict(deque)
        self._happened = set()
        self._recorded_on = {}
        self._handles = itertools.count(1000)
        self._blocks = []

    def getDeviceCount(self):
        return 2

    def getDevice(self):
        return self.device

    def setDevice(self, number):
        self.device = number

    def deviceGetAttribute(self, attribute, device):
        return 1024

    def pointerGetAttributes(self, address):
        return SimpleNamespace(device=0)

    def malloc(self, size, flags=0):
        self._blocks.append(np.full(size + 256, 0xA5, np.uint8))
        address = self._blocks[-1].ctypes.data
        return address + -address % 256

    hostAlloc = malloc

    def handle(self, flags=0):
        return next(self._handles)

    streamCreateWithFlags = eventCreateWithFlags = eventCreate = handle

    def memcpyAsync(self, to, source, size, kind, stream):
        self.queues[stream].append(lambda: ctypes.memmove(to, source, size))

    def memsetAsync(self, to, value, size, stream):
        self.queues[stream].append(lambda: ctypes.memset(to, value, size))

    def eventRecord(self, event, stream):
        self._recorded_on[event] = stream
        self.queues[stream].append(lambda: self._happened.add(event))

    def eventQuery(self, event):
        return 0 if event in self._happened else 600

    def eventElapsedTime(self, start, stop):
        assert {start, stop} <= self._happened
        return 20.0

    def eventDestroy(self, event):
        pass

    def streamWaitEvent(self, stream, event):
        self.queues[stream].append(lambda: self._drain(self._recorded_on[event], until=event))

    def streamIsCapturing(self, stream):
        return stream in self.capturing

    def streamSynchronize(self, stream):
        assert stream not in self.capturing, "this would spoil the capture"
        self.waits += 1
        self._drain(stream)

    def deviceSynchronize(self):
        for stream in list(self.queues):
            self.streamSynchronize(stream)

    def _drain(self, stream, until=None):
        while self.queues[stream] and until not in self._happened:
            self.queues[stream].popleft()()

    def module(self, cubin):
        assert cubin.startswith(b"\x7fELF")
        handle = self.handle()
        self.modules[handle] = cubin
        return handle

    def moduleGetFunction(self, module, name):
        assert name.encode() in self.modules[module]
        return module

    def moduleUnload(self, module):
        del self.modules[module]

    def funcSetAttribute(self, function, attribute, value):
        assert attribute == 8
        self.opted_in[function] = value

    def launchKernel(self, function, cx, cy, cz, dx, dy, dz, shared, stream, pointers, extra):
        assert function in self.modules
        assert shared <= self.opted_in.get(function, SHARED_WITHOUT_OPT_IN)
        kernel = dict(cuda.PLATFORM.opened[self.device]._loaded.values())[function]
        layout = ArgumentLayout.of(kernel)
        numbers = layout.packer.unpack(ctypes.string_at(words_at(pointers, 1)[0], layout.packer.size))
        fields = {(f.role, f.param and f.param.name, f.axis): n for f, n in zip(layout.fields, numbers)}
        launch = SimpleNamespace(
            kernel=kernel, fields=fields, cube_count=(cx, cy, cz), cube_dim=(dx, dy, dz), shared=shared,
            stream=stream, device=self.device, function=function,
        )  # fmt: skip
        self.launches.append(launch)
        self.queues[stream].append(lambda: run(launch))

    def as_cupy(self):
        def empty_module():
            module = SimpleNamespace(load=lambda cubin: setattr(module, "ptr", self.module(cubin)))
            return module

        cupy, cuda = ModuleType("cupy"), ModuleType("cupy.cuda")
        cupy.cuda, cupy.ndarray = cuda, DeviceArray
        cupy.RawModule = lambda path: SimpleNamespace(
            module=SimpleNamespace(ptr=self.module(Path(path).read_bytes()))
        )
        cuda.runtime = cuda.driver = self
        cuda.Module = empty_module
        cuda.alloc = lambda size: SimpleNamespace(ptr=self.malloc(size))
        cuda.get_current_stream = lambda device: SimpleNamespace(ptr=self.stream)
        return {"cupy": cupy, "cupy.cuda": cuda}


def run(launch):
    """Arrays get the extents that were packed, so this is for kernels that check their accesses."""
    kernel, fields = launch.kernel, launch.fields
    values = {param.name: value_of(param, fields) for param in kernel.params}
    faults = []
    make_error = records.fault_error

    def note_fault(kernel, check, details, unit, cube):
        faults.append((records.sites(kernel).index(check) + 1, [unit, *cube, *details]))
        return make_error(kernel, check, details, unit, cube)

    def log_text(site, numbers):
        log = words_at(fields[Role.PRINT_LOG, None, 0], records.PRINT_LOG_WORDS)
        entry = [
            records.sites(kernel).index(site) + 1,
            *(int.from_bytes(n.tobytes(), "little") for n in numbers),
        ]
        log[log[0] + 1 : log[0] + 1 + len(entry)] = entry
        log[0] += len(entry)
        return ""

    try:
        with mock.patch.multiple(records, fault_error=note_fault, printed_text=log_text):
            simulate(kernel, launch.cube_count, values)
    except KernelFault:
        site, words = faults[0]
        claim = words_at(fields[Role.FAULT_CLAIM, None, 0], 1, ctypes.c_uint32)
        if not claim[0]:
            claim[0] = 1
            header = fields[Role.FAULT_TAG, None, 0] << 32 | site
            words_at(fields[Role.FAULT_RECORD, None, 0], len(words) + 1)[:] = [header, *map(int, words)]


def value_of(param, fields):
    if not isinstance(param, ArrayParam):
        number = fields[Role.SCALAR, param.name, 0]
        return float(np.uint16(number).view(param.type.dtype)) if param.type in HALVES else number
    element, address = param.element, fields[Role.ADDRESS, param.name, 0]
    assert not (param.aligned and address % 16)
    shape = [fields.get((Role.EXTENT, param.name, axis), 1) for axis in range(param.rank)]
    strides = [fields.get((Role.STRIDE, param.name, axis), 1) * element.size for axis in range(param.rank)]
    if isinstance(element, VectorType):
        shape, strides = [*shape, element.lanes], [*strides, element.scalar.size]
    return View(None, address, element.scalar.dtype, tuple(shape), tuple(strides)).numpy()


@contextmanager
def installed(monkeypatch):
    """A machine with two H100s, until the block ends."""
    stand_in = StandIn()
    card = nvidia.Card("Stand-in H100", TARGETS["sm_90"])
    monkeypatch.setattr(nvidia, "driver", lambda: nvidia.Driver(99, (card, card)))
    monkeypatch.setattr(nvidia, "beside_any_capture", nullcontext)
    monkeypatch.setattr(cuda.PLATFORM, "opened", {})
    monkeypatch.delenv("CUBE_BACKEND", raising=False)
    for name, module in stand_in.as_cupy().items():
        monkeypatch.setitem(sys.modules, name, module)
    real = forget_modules_that_hold_cupy()
    try:
        yield stand_in
    finally:
        for gpu in cuda.PLATFORM.opened.values():
            atexit.unregister(gpu._report_last_fault)
        forget_modules_that_hold_cupy()
        sys.modules.update(real)
        vars(cuda).update({name.rpartition(".")[2]: module for name, module in real.items()})


def forget_modules_that_hold_cupy():
    devices.fastest.cache_clear()
    nvidia.require_cupy.cache_clear()
    names = [name for name in sys.modules if name.startswith(f"{cuda.__name__}.")]
    for name in names:
        vars(cuda).pop(name.rpartition(".")[2], None)
    return {name: sys.modules.pop(name) for name in names}
