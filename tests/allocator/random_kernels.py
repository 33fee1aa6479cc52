"""Random kernels of many stages, as source text. Each has one right result, however its planes are scheduled.

Every unit has a slot of its own in each buffer, at another place in each, so buffers that wrongly share bytes
spoil one another's slots across planes. A write also stamps global memory with the number of the buffer's
life, and a read counts only if the stamp is current: so a kernel may read anywhere, and never depends on
unset bytes.
"""

import random
from contextlib import contextmanager
from dataclasses import dataclass, replace

UNITS = 64
MAX_BUFFERS = 7

UNIFORM = ["n > 1", "n == 0", "n < 3", "CUBE_POS == 0", "flags[1] == 1", "flags[2] == 1"]
DIVERGENT = ["u < 32", "u >= 32", "PLANE_POS == 1", "u % 2 == 0", "u < 20 * n", "acc % 3 == 0", "u > 50"]

HEADER = """\
def kernel(out: Array[i32], stamps: Tensor[i32, 2], flags: Array[i32], {}n: i32):
    u = UNIT_POS
    acc = u + 1
"""


@dataclass
class Buffer:
    number: int
    words: int
    shift: int
    helper: int
    """How many helpers deep it was declared: only there can its life be counted on."""
    shared_life: bool
    """Every unit passes its declaration, so units may read one another's slots."""
    written: bool = False

    @property
    def name(self):
        return f"b{self.number}"

    def slot(self, unit):
        return f"({unit} + {self.shift}) % {UNITS}"


@dataclass(frozen=True)
class Context:
    buffers: list
    together: bool = True
    counters: tuple = ()
    jumps: tuple = ("leave",)
    """The jumps that some units may take without the others."""
    helper: int = 0
    depth: int = 0

    def nested(self, **changes):
        return replace(self, buffers=list(self.buffers), depth=self.depth + 1, **changes)


def random_kernel(seed):
    return Writer(random.Random(seed)).kernel()


class Writer:
    parameters = ""
    divergent = DIVERGENT
    shifts = range(UNITS)
    words = (1, 1, 1, 2)

    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.indent = 1
        self.buffers = 0
        self.names = 0

    def kernel(self):
        self.body(Context([]), self.rng.randint(3, 6))
        self.emit("out[u] = acc")
        return HEADER.format(self.parameters) + "\n".join(self.lines) + "\n"

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    @contextmanager
    def under(self, head):
        self.emit(head)
        self.indent += 1
        start = len(self.lines)
        yield
        if len(self.lines) == start:
            self.emit("pass")
        self.indent -= 1

    def plain_steps(self):
        return {self.stage: 6, self.write: 1, self.read: 2, self.exchange: 2, self.free: 3, self.choice: 3}

    def body(self, at, statements=None, jump=False):
        nesting = {self.branch: 4, self.loop: 3, self.helper: 1, self.jump: 3} if at.depth < 2 else {}
        weights = self.plain_steps() | nesting | ({self.jump: 3} if at.depth == 2 else {})
        steps = self.rng.choices(
            list(weights), list(weights.values()), k=statements or self.rng.randint(1, 3)
        )
        if jump:
            steps[self.rng.randrange(len(steps))] = self.jump
        for step in steps:
            step(at)
            if self.rng.random() < (0.55 if at.together else 0.3):
                self.emit("sync_cube()")

    # --- Accesses

    def declare(self, at):
        if self.buffers == MAX_BUFFERS:
            return self.rng.choice(at.buffers) if at.buffers else None
        words = self.rng.choice(self.words)
        buffer = Buffer(self.buffers, words, self.rng.choice(self.shifts), at.helper, at.together)
        self.buffers += 1
        at.buffers.append(buffer)
        life = " + ".join(["1", *(f"{counter} * {4**k}" for k, counter in enumerate(at.counters))])
        self.emit(f"{buffer.name} = SharedMemory(i32, {UNITS * words})", f"life{buffer.number} = {life}")
        return buffer

    def place(self, buffer, unit="u"):
        """The slot's lowest byte, by one of several routes, and the type to store there."""
        name, slot = buffer.name, buffer.slot(unit)
        routes = [
            (f"{name}[{slot}]", "i32"),
            (f"{name}.view(u8)[4 * ({slot})]", "u8"),
            (f"{name}.reshape(({2 * buffer.words}, 32))[{slot} // 32][{slot} % 32]", "i32"),
            (f"{name}[0:{UNITS}][{slot}]", "i32"),
        ]
        return self.rng.choices(routes, [5, 3, 1, 1])[0]

    def store(self, buffer):
        place, type = self.place(buffer)
        self.emit(f"{place} = {type}((acc + {buffer.number}) & 255)")
        self.stamp(buffer)

    def stamp(self, buffer):
        self.emit(f"stamps[{buffer.number}, u] = life{buffer.number}")
        buffer.written = True

    def is_current(self, number, unit, life):
        return f"stamps[{number}, {unit}] == {life}"

    def load(self, buffer, unit="u"):
        self.use(buffer, unit, self.place(buffer, unit)[0])

    def use(self, buffer, unit, place):
        current = self.is_current(buffer.number, unit, f"life{buffer.number}")
        self.emit(f"acc = acc * 3 + select({current}, {place} & 255, 0)")

    def some(self, at, test=lambda buffer: buffer.written):
        buffers = list(filter(test, at.buffers))
        return self.rng.choice(buffers) if buffers else None

    def stage(self, at):
        if buffer := self.declare(at):
            self.store(buffer)
            if self.rng.random() < 0.7:
                self.emit(*["sync_cube()"] * (self.rng.random() < 0.25))
                self.load(buffer)

    def write(self, at):
        if buffer := self.some(at, bool):
            self.store(buffer)

    def read(self, at):
        if buffer := self.some(at):
            self.load(buffer)

    def exchange(self, at):
        """Reads what another plane wrote, though its units may have left since."""
        if at.together and (buffer := self.some(at, lambda buffer: buffer.written and buffer.shared_life)):
            self.emit("sync_cube()")
            self.load(buffer, f"(u + {self.rng.choice([31, 32, 33])}) % {UNITS}")
            self.emit("sync_cube()")

    def free(self, at):
        if at.together and (buffer := self.some(at, lambda b: b.written and b.helper == at.helper)):
            self.load(buffer)
            self.emit(f"{buffer.name}.free()", f"life{buffer.number} += 100")
            buffer.written = False
            if self.rng.random() < 0.6:
                self.stage(at)

    def choice(self, at):
        alike = [buffer for buffer in at.buffers if buffer.words == 1 and buffer.written]
        if len(alike) > 1:
            one, other = self.rng.sample(alike, 2)
            pick, chosen = self.fresh("pick"), self.fresh("chosen")

            def either(text):
                return f"({text(one)} if {pick} else {text(other)})"

            self.emit(
                f"{pick} = {self.rng.choice(UNIFORM + self.divergent)}",
                f"{chosen} = {either(lambda b: b.name)}",
            )
            if self.rng.random() < 0.5:
                self.emit("sync_cube()")
                self.stage(at)
            place = f"{chosen}[{either(lambda b: b.slot('u'))}]"
            current = self.is_current(either(lambda b: b.number), "u", either(lambda b: f"life{b.number}"))
            self.emit(f"acc = acc * 3 + select({current}, {place} & 255, 0)")

    # --- Control

    def condition(self, at):
        return self.rng.choice(UNIFORM + [f"{counter} == 1" for counter in at.counters])

    def branch(self, at):
        divergent = self.rng.random() < 0.6
        inner = {"together": False} if divergent else {}
        with self.under(f"if {self.rng.choice(self.divergent) if divergent else self.condition(at)}:"):
            self.body(at.nested(**inner))
        if self.rng.random() < 0.6:
            with self.under("else:"):
                self.body(at.nested(**inner))

    def loop(self, at):
        counter = self.fresh("i")
        uneven = self.rng.random() < 0.2
        jumps = ("break", "continue") if self.rng.random() < 0.3 else ()
        passes = "1 + u // 32" if uneven else self.rng.choice(["n", "n", "2", "flags[0]"])
        inner = at.nested(
            together=at.together and not uneven and not jumps,
            counters=(*at.counters, counter),
            jumps=(*jumps, *(jump for jump in at.jumps if jump in ("leave", "return acc"))),
        )
        if self.rng.random() < 0.7:
            with self.under(f"for {counter} in range({passes}):"):
                self.body(inner, jump=bool(jumps))
        else:
            self.emit(f"{counter} = -1")
            with self.under(f"while {counter} + 1 < {passes}:"):
                self.emit(f"{counter} += 1")
                self.body(inner, jump=bool(jumps))

    def helper(self, at):
        name = self.fresh("helper")
        jumps = ("return acc",) if self.rng.random() < 0.6 else ()
        with self.under(f"def {name}(acc):"):
            self.body(
                at.nested(together=at.together and not jumps, jumps=jumps, helper=at.helper + 1),
                jump=bool(jumps),
            )
            self.emit("return acc")
        self.emit(f"acc = {name}(acc)")

    def jump(self, at):
        local = [jump for jump in at.jumps if jump != "leave"]
        jump = self.rng.choice(local or at.jumps or [None])
        if jump is None:
            return
        late = self.declare(at) if self.rng.random() < 0.4 else None
        if local:
            self.rng.choice([self.stage, self.read])(at)
        with self.under(f"if {self.rng.choice(self.divergent + UNIFORM[:2])}:"):
            if late:
                self.store(late)
            else:
                self.rng.choice([self.stage, self.read, self.write])(at.nested(together=False))
            self.emit(*(["out[u] = acc", "return"] if jump == "leave" else [jump]))
        if local and self.rng.random() < 0.8:
            self.emit("sync_cube()")
            self.stage(at)
            self.emit("sync_cube()")
