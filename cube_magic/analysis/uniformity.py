"""Which values are the same in every unit, and which barriers every unit reaches.

"Every unit" means those that are at the op in the same pass. A load from a uniform address is uniform unless
a write can overtake it in some units:

- in shared memory, a write to the same buffer with no proved barrier between the two, in either order;
- in global memory, any write to that argument or to one that overlaps it, since no barrier holds other cubes
  back;
- in local memory, a store whose address or value varies, or that not every unit makes.

Barriers and loads vouch for one another, as in `while not done.value`. That is sound by induction over time:
the first load on which units disagreed would need a write that the barriers before it had kept away.
"""

from __future__ import annotations

from functools import cached_property

from cube_magic.analysis.async_ops import in_flight
from cube_magic.analysis.divergence import Divergence, may_be_overtaken
from cube_magic.analysis.flow import EVERYTHING, Flow, cube_flow
from cube_magic.analysis.references import Referent, Storage, referents, storage_of
from cube_magic.ir import ops
from cube_magic.ir.hopper import GROUP
from cube_magic.ir.nodes import Access, KernelIR, Op, Value
from cube_magic.ir.types import Space, Type


class Uniformity:
    def __init__(self, kernel: KernelIR) -> None:
        self.kernel = kernel
        self.referents = referents(kernel)
        self._loads: dict[Type, list[Access]] = {space: [] for space in Space}
        self._writes: dict[Type, list[Access]] = {space: [] for space in Space}
        for access in (access for op in kernel.walk() if op.kind.touched for access in op.accesses):
            if access.writes:
                self._writes[access.reference.type].append(access)
            if may_be_overtaken(access):
                self._loads[access.reference.type].append(access)

        self._racing = self._racing_global_loads()
        self._flow: Flow | None = None
        self.cube = Divergence(kernel, self.referents, self._racing, plane=False)
        while self._find_racing_shared_loads(self.cube):
            self.cube = Divergence(kernel, self.referents, self._racing, plane=False)
            self._flow = None

    def is_uniform(self, value: Value) -> bool:
        return value not in self.cube.varying

    def is_plane_uniform(self, value: Value) -> bool:
        return value not in self.planes.varying

    def is_divergent(self, op: Op) -> bool:
        """Whether units of a cube may take different arms of an `if`, or different jumps of a loop or block.

        A `return` makes no loop divergent, since units that have left do not count.
        """
        return op in self.cube.divergent

    def is_proved(self, op: Op) -> bool:
        """Whether every unit that has not left the kernel reaches `op`, in the same pass."""
        return not self.cube.away[op]

    def is_proved_in_plane(self, op: Op) -> bool:
        """As `is_proved`, for the units of one plane."""
        return not self.planes.away[op]

    def parted_by(self, op: Op) -> Op | None:
        """The `if` or `for` that may keep some units from `op`."""
        return next(iter(self.cube.away[op].values()), None)

    def origin(self, value: Value) -> Op | None:
        """Where a value's differences began: a position, atomic, plane op, load or divergent branch."""
        return self.cube.varying.get(value)

    @property
    def flow(self) -> Flow:
        """The paths of the whole cube."""
        self._flow = self._flow or cube_flow(self.kernel, self.cube)
        return self._flow

    def flow_with_else_first(self) -> Flow:
        return cube_flow(self.kernel, self.cube, else_first=True)

    @cached_property
    def planes(self) -> Divergence:
        """How the units of one plane may differ."""
        return self._settled(plane=True)

    @cached_property
    def groups(self) -> Divergence:
        """How those of one group of four planes may."""
        return self._settled(plane=False, units=GROUP)

    def _settled(self, *, plane: bool, units: int = 0) -> Divergence:
        while True:
            divergence = Divergence(self.kernel, self.referents, self._racing, plane=plane, units=units)
            if not self._find_racing_shared_loads(divergence):
                return divergence

    def _racing_global_loads(self) -> set[Op]:
        def storage(access: Access) -> set[Storage]:
            return set(map(storage_of, self.referents[access.reference]))

        written = {memory for write in self._writes[Space.GLOBAL] for memory in storage(write)}
        return {load.op for load in self._loads[Space.GLOBAL] if not written.isdisjoint(storage(load))}

    def _find_racing_shared_loads(self, divergence: Divergence) -> bool:
        """Adds to the racing loads, and tells whether `divergence` relied on one of them."""
        trusted = [
            load
            for load in self._loads[Space.SHARED]
            if load.op not in self._racing and divergence.varying.keys().isdisjoint(load.op.results[:1])
        ]
        if not trusted:
            return False
        bit: dict[Referent, int] = {}

        def buffers(access: Access) -> int:
            return sum(bit.setdefault(b, 1 << len(bit)) for b in self.referents[access.reference])

        writes: dict[Op, int] = {}
        for write in self._writes[Space.SHARED]:
            writes[write.op] = writes.get(write.op, 0) | buffers(write)
        # A barrier that the compiler added is no promise: it may be gone when reuse is off.
        written = [op for op in self.flow.walk() if op.kind is ops.BARRIER and not op.attr]
        barriers = dict.fromkeys(filter(self.is_proved, written), EVERYTHING)
        writes |= {op: bits for op, bits in in_flight(self.flow, writes).items() if op in barriers}
        earlier, later = self.flow.spread(writes, barriers), self.flow.spread(writes, barriers, backward=True)
        racing = [
            load.op for load in trusted if buffers(load) & (earlier.get(load.op, 0) | later.get(load.op, 0))
        ]
        self._racing.update(racing)
        return bool(racing)
