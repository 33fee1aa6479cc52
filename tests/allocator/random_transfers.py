"""Random kernels that also make asynchronous copies, tile stores, and matrix loads and stores.

Commits and waits stand anywhere, or nowhere. So each unit counts its groups in global memory, and a read counts
only once the last copy to its slot is complete. Half the kernels never split a plane, and those use matrices.
"""

import random

from tests.allocator.random_kernels import Writer

COMMITTED, COMPLETED = "groups[0, {}]", "groups[1, {}]"
BY_PLANES = ["u < 32", "u >= 32", "PLANE_POS == 1", "u < 32 * n", "plane_sum(acc) % 3 == 0"]


def random_transfers(seed):
    return _TransferWriter(random.Random(seed)).kernel()


class _TransferWriter(Writer):
    parameters = "source: Array[i32], due: Tensor[i32, 2], groups: Tensor[i32, 2], "
    parameters += "blocks: Tensor[f16, 3], sink: Tensor[i32, 2], "

    def __init__(self, rng):
        super().__init__(rng)
        self.whole_planes = rng.random() < 0.5
        if self.whole_planes:
            self.divergent, self.shifts, self.words = BY_PLANES, [0, 32], [1, 2, 2]

    def plain_steps(self):
        return super().plain_steps() | {self.commit: 1, self.wait: 3, self.send: 2, self.abandon: 1}

    def is_current(self, number, unit, life):
        return (
            f"{super().is_current(number, unit, life)} and due[{number}, {unit}] <= {COMPLETED.format(unit)}"
        )

    def store(self, buffer):
        ways = {super().store: 3, self.copy: 3, self.store_matrix: self.whole_planes}
        (way,) = self.rng.choices(list(ways), list(ways.values()))
        self.emit(f"due[{buffer.number}, u] = 0")
        way(buffer)

    def load(self, buffer, unit="u"):
        if not (self.whole_planes and buffer.words == 2 and self.rng.random() < 0.6):
            return super().load(buffer, unit)
        right = self.rng.choice([True, False])
        matrix = f"load_fragment({buffer.name}.view(f16).reshape((16, 16)), right={right})"
        self.emit("sync_plane()", f"blocks[PLANE_POS, 0:16, 0:16] = {matrix}", "sync_plane()")
        return self.use(buffer, unit, f"blocks[PLANE_POS].view(u16)[divmod(2 * ({buffer.slot(unit)}), 16)]")

    def store_matrix(self, buffer):
        block = f"{buffer.name}.view(u16).reshape(({2 * buffer.words}, 8, 8))[{buffer.slot('u')} // 32]"
        self.emit("sync_plane()", f"{block}[:] = Fragment(u16, (8, 8), u16(acc & 255))", "sync_plane()")
        self.stamp(buffer)

    def copy(self, buffer):
        self.start_copy(buffer)
        self.perhaps_finish()

    def start_copy(self, buffer):
        self.emit(f"due[{buffer.number}, u] = {COMMITTED.format('u')} + 1")
        self.emit(f"copy_async({buffer.name}[{buffer.slot('u')}], source[acc & 63])")
        self.stamp(buffer)

    def send(self, at):
        if buffer := self.some(at):
            with self.under(f"if u == {self.rng.choice([0, 32, 63])}:"):
                self.emit(f"copy_tile(sink, {buffer.name}.reshape(({2 * buffer.words}, 32)), (0, 0))")
            self.perhaps_finish()

    def abandon(self, at):
        """Some units leave with a copy under way, and the rest wait for their own."""
        if at.together and "leave" in at.jumps and (buffer := self.declare(at)):
            self.start_copy(buffer)
            self.emit(f"if {self.rng.choice(self.divergent)}:", "    out[u] = acc", "    return")
            self.perhaps_finish()

    def perhaps_finish(self):
        if self.rng.random() < 0.9:
            self.commit()
            if self.rng.random() < 0.8:
                self.wait()

    def commit(self, at=None):
        self.emit("copy_commit()", f"{COMMITTED.format('u')} += 1")

    def wait(self, at=None):
        pending = self.rng.choice([0, 0, 0, 1, 1, 2])
        completed, committed = COMPLETED.format("u"), COMMITTED.format("u")
        self.emit(f"copy_wait({pending})", *[f"{committed} += 1"] * (pending == 0))
        self.emit(f"{completed} = max({completed}, {committed} - {pending})")
