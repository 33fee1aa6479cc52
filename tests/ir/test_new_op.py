"""An op that no pass has heard of is treated rightly, by its row alone. This one moves a word between two buffers."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.backends.cuda import rules as cuda
from cube_magic.backends.cuda.rules.memory import address_of
from cube_magic.backends.spirv import emitter as vulkan
from cube_magic.frontend.memory.addresses import address as operands_for
from cube_magic.frontend.memory.views import indexed
from cube_magic.frontend.trace.tracer import implements
from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import Region
from cube_magic.ir.rewrite import expand
from cube_magic.ir.rows import OPS, OpDef, Use, address
from cube_magic.ir.types import I32, Space
from cube_magic.pipeline import compile_kernel, verifier
from cube_magic.runtime import devices
from cube_magic.simulator import rules as simulator
from cube_magic.simulator.accesses import accesses, gather
from cube_magic.simulator.memory import Mode
from tests.language.kernels import kernel_of

SPACES = (Space.GLOBAL, Space.SHARED)
WORD = 4

MOVE = OpDef(
    "move",
    operands=(
        *address("source", SPACES, Use.READ, lambda op: (WORD, WORD)),
        *address("target", SPACES, Use.WRITE, lambda op: (WORD, WORD)),
    ),
    partial=True,
)
del OPS["move"]  # Other tests go through the real ones.


def move(source, i, target, j):
    raise NotImplementedError


@implements(move)
def in_the_frontend(t, source, i, target, j):
    t.emit(MOVE, (*operands_for(t, indexed(t, source, i)), *operands_for(t, indexed(t, target, j))))


def in_the_simulator(machine, op):
    operands = machine.read(op.operands)
    reads = list(accesses(machine, op, Mode.READ, operands[:3], WORD))
    for read in reads:
        machine.show(read)
    for write in accesses(machine, op, Mode.WRITE, operands[3:], WORD, gather(machine, op, reads)):
        machine.show(write)
        write.store(machine.batch)


def in_cuda(w, op):
    source, target = (address_of(w, access.reference, access.extent.offset, WORD) for access in op.accesses)
    guards = " && ".join(f"({w[access.guard]})" for access in op.accesses)
    w.statement(f"if ({guards}) *({target}) = *({source});")


def in_vulkan(e, op, *operands):
    source, target = op.accesses
    for (read, is_read), (write, is_written) in product(e.addresses(source), e.addresses(target)):
        with e.f.when(is_read & is_written & e[source.guard] & e[target.guard]):
            write.store(read.load([I32]), I32)


def lower_moves(kernel):
    """The CPU's rule."""

    def load_and_store(op):
        out = Builder(Region(), op.span)
        out.emit(
            ops.STORE,
            [*op.operands[3:], out.value(ops.LOAD, *op.operands[:3], type=I32, attr=WORD)],
            attr=WORD,
        )
        return out.region.ops

    expand(kernel, lambda op: load_and_store(op) if op.kind is MOVE else None)


@pytest.fixture(autouse=True)
def one_rule_for_each_back_end(monkeypatch):
    monkeypatch.setitem(simulator.RULES, MOVE, in_the_simulator)
    monkeypatch.setitem(cuda.RULES, MOVE, in_cuda)
    monkeypatch.setitem(vulkan.RULES, MOVE, in_vulkan)
    cpu = devices.named("cpu")
    monkeypatch.setattr(cpu, "backend", replace(cpu.backend, lowerings=(lower_moves, *cpu.backend.lowerings)))


def kernel(body):
    return kernel_of(body, "x: Array[i32], out: Array[i32]", move=move)


def launched(body, backend, units=1):
    x, out = np.arange(1, 65, dtype=np.int32), np.zeros(64, np.int32)
    kernel(body).on(backend)[1, units](x, out)
    return out.tolist()


def test_it_is_verified_after_every_pass():
    k = kernel("move(x, 0, out, 1)")
    compiled = k.compile(cube_dim=1)
    compile_kernel(k, compiled._variant.specialisation, verifier)
    assert "move %x" in compiled.ir


def test_no_load_is_reused_or_hoisted_across_its_write(backend):
    body = """
        first = out[0]
        for i in range(len(x) // 16):
            move(x, i, out, 0)
            out[1] += out[0]
        out[2] = out[0] + first
    """
    assert launched(body, backend)[:3] == [4, 1 + 2 + 3 + 4, 4]


def test_only_what_it_reads_is_read_only():
    compiled = kernel("move(x, 0, out, 0)\nprint(x[1], out[1])").compile(cube_dim=1)
    assert compiled._variant.written == {"out"}
    assert "load_read_only[4] %x" in compiled.ir and "load[4] %out" in compiled.ir


def test_it_keeps_buffers_alive(backend):
    body = """
        a, b, c = (SharedMemory(i32, 64) for _ in range(3))
        move(x, UNIT_POS, a, UNIT_POS)
        sync_cube()
        move(a, 63 - UNIT_POS, b, UNIT_POS)
        sync_cube()
        move(b, UNIT_POS ^ 1, c, UNIT_POS)
        sync_cube()
        move(c, UNIT_POS, out, UNIT_POS)
    """
    assert launched(body, backend, 64) == [64 - (i ^ 1) for i in range(64)]
    layout = kernel(body).compile(cube_dim=64).layout
    assert (layout.size, layout.unshared_size) == (512, 768)


def test_a_barrier_orders_its_write_to_an_argument(backend):
    body = """
        move(x, UNIT_POS, out, UNIT_POS)
        sync_cube()
        move(out, 63 - UNIT_POS, x, UNIT_POS)
        sync_cube()
        move(x, UNIT_POS, out, UNIT_POS)
    """
    assert launched(body, backend, 64) == list(range(64, 0, -1))


def test_its_read_of_what_nothing_wrote_is_an_error():
    with pytest.raises(CompileError, match="`a`"):
        kernel("a = SharedMemory(i32, 64)\nmove(a, 0, out, 0)").compile(cube_dim=64)


def test_the_checker_finds_its_races():
    x, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    (finding,) = kernel("move(x, UNIT_POS, out, UNIT_POS // 2)").check[1, 64](x, out).findings
    assert (finding.kind, finding.buffer) == ("race", "out")
    assert not kernel("move(x, UNIT_POS // 2, out, UNIT_POS)").check[1, 64](x, out).findings
