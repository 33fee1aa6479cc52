"""Writes random scripts for one kernel, and judges them by full vector clocks and every pair of accesses.

It shares no code with the checker. A script is free of races except for at most one access, so that neither a
missed race nor a false alarm can hide behind another finding.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

CUBES, UNITS, STEPS = 3, 64, 40
BUSY = [0, 1, 2, 33, 34]
CLOCK = CUBES * (UNITS + STEPS * len(BUSY))
"""A clock has an entry for each unit, and one for each atomic that might release."""
ACCESSES = {
    "read": "x += {buffer}[place // 4]",
    "read byte": "x += {buffer}.view(u8)[place]",
    "write": "{buffer}[place // 4] = value",
    "write byte": "{buffer}.view(u8)[place] = u8(value)",
    "atomic": "atomic_add({buffer}[place // 4], 0)",
}
BASIC = {f"{kind} {name}": text.format(buffer=name) for kind, text in ACCESSES.items() for name in "gs"} | {
    "cube": "sync_cube()",
    "plane": "sync_plane()",
}
COPIES = {"copy": "copy_async(s[place // 4], g[place // 4])", "land": "copy_commit(); copy_wait()"}
SIGNALS = {
    "release": "atomic_store(flags[place // 4], 0)",
    "acquire": "x += atomic_load(flags[place // 4])",
    "relaxed": "x += atomic_add(flags[place // 4], 0)",
    "fence": "fence()",
}
RESETS = {"reset": "flags[place // 4] = 0"}
ON_FLAGS = ("release", "acquire", "relaxed", "reset")
ATOMICS = ("atomic g", "atomic s", "release", "acquire", "relaxed")
HOPPER = {
    "arrive": "barriers[step].arrive()",
    "tile": "copy_tile(tiles[step], g, 0, barriers[step])",
    "wait": "barriers[place].wait(0)",
}
WIDER = {"plane": 1, "cube": 2}


@dataclass(eq=False)
class Event:
    """One unit's access to one byte."""

    kind: str
    unit: int
    byte: tuple
    writes: bool
    value: int | None = None
    """Set for a plain store, and for a read of the unit's own store."""
    met: int = 0
    """For such a read, the widest barrier since that store."""
    ends: list = field(default_factory=list)
    """Pairs of a unit and a step: to know of any one is to know that it is over."""


def width_between(a, b):
    return 2 if a // UNITS != b // UNITS else int(a // 32 != b // 32)


class Script:
    def __init__(self, rng, statements, batch):
        self.rng = rng
        weights = rng.random(len(statements)) ** 3 * [3 if kind in WIDER else 1 for kind in statements]
        self.kinds = rng.choice(list(statements), STEPS, p=weights / weights.sum()).tolist()
        self.starts_fenced = "fence" in statements and rng.random() < 0.5
        """One atomic that releases nothing would leave no way to reset its flag."""
        if self.starts_fenced:
            self.kinds[0] = "fence"
        self.places = np.full((STEPS, CUBES * UNITS), -1, np.int32)
        self.values = rng.integers(2, size=self.places.shape, dtype=np.int32) * (rng.random() < 0.7)
        self.races = set()
        """Pairs of kinds."""
        self.chance = rng.choice([0, 0.05, 0.2])
        self.known = self.clocks, self.heard, self.fenced = np.zeros((3, CUBES * UNITS, CLOCK), np.int8)
        """What each unit may rely on, what it could after a fence, and what its atomics release."""
        self.spare_entries = iter(range(CUBES * UNITS, CLOCK))
        self.flags, self.memory = defaultdict(lambda: np.zeros(CLOCK, np.int8)), defaultdict(int)
        self.log, self.flying, self.own, self.arrivals = defaultdict(list), defaultdict(list), {}, {}
        for first in range(0, CUBES, batch):
            for step, cube in itertools.product(range(STEPS), range(first, min(CUBES, first + batch))):
                self.take(step, self.kinds[step], cube)

    def take(self, step, kind, cube):
        units = np.arange(cube * UNITS, (cube + 1) * UNITS)
        self.clocks[units, units] = step + 1
        if kind in WIDER:
            for group in units.reshape(-1, UNITS if kind == "cube" else 32):
                if self.rng.random() < 0.7:
                    self.meet(step, kind, group)
            return
        share = 1 if step == 0 and self.starts_fenced else self.rng.choice([0.2, 0.5, 1])
        for unit in self.rng.permutation(units[BUSY])[:1] if kind in ("arrive", "tile") else units[BUSY]:
            if self.rng.random() < share:
                self.places[step, unit] = self.act(step, kind, int(unit), int(self.rng.choice([0, 0, 1, 4])))

    def meet(self, step, kind, group):
        self.places[step, group] = 0
        for known in self.known:
            known[group] = known[group].max(axis=0)
        for (unit, _), store in self.own.items():
            if unit in group:
                store[1] = max(store[1], WIDER[kind])
        for event in (event for unit in group for event in self.flying[unit] if not event.writes):
            event.met = max(event.met, WIDER[kind])

    def act(self, step, kind, unit, place):
        """Gives the place that the unit is to use, or -1 if it is to sit out."""
        if kind == "fence":
            self.fenced[unit] = self.clocks[unit] = np.maximum(self.clocks[unit], self.heard[unit])
        elif kind in ("release", "acquire", "relaxed"):
            return place if self.signal(step, kind, unit, place) else -1
        elif kind == "arrive":
            self.arrive(step, unit, [])
        elif kind == "wait":
            return self.wait(step, unit)
        elif kind == "land":
            for event in self.flying.pop(unit, []):
                self.complete(event, step)
        elif not self.access(step, kind, unit, place):
            return -1
        return place

    def signal(self, step, kind, unit, place):
        before, flag = self.known[:, unit].copy(), self.flags[place // 4]
        if kind != "release":
            learning = self.clocks if kind == "acquire" else self.heard
            learning[unit] = np.maximum(learning[unit], flag)
        if not self.access(step, kind, unit, place):
            self.known[:, unit] = before
            return False
        if kind == "release":
            flag[:] = np.maximum(self.clocks[unit], self.heard[unit])
        elif kind == "relaxed" and self.fenced[unit].any():
            np.maximum(flag, self.fenced[unit], out=flag)
            flag[itself := next(self.spare_entries)] = step + 1
            self.log["flags", place // 4][-1].ends.append((itself, step))
        return True

    def arrive(self, step, unit, loads):
        self.arrivals[unit // UNITS, step] = *self.known[:, unit].copy(), loads

    def wait(self, step, unit):
        ended = [then for cube, then in self.arrivals if cube == unit // UNITS]
        if not ended:
            return -1
        then = self.rng.choice(ended[-2:])
        *told, loads = self.arrivals[unit // UNITS, then]
        for known, news in zip(self.known, told):
            np.maximum(known[unit], news, out=known[unit])
        for event in loads:
            event.ends.append((unit, step))
        return then

    def access(self, step, kind, unit, place):
        events = self.events(kind, unit, place, int(self.values[step, unit]))
        rivals = [old for new in events for old in self.log[new.byte] if self.race(old, new)]
        if rivals and not self.may_race(kind, rivals):
            return False
        self.races |= {frozenset({kind, old.kind}) for old in rivals}
        for event in events:
            self.log[event.byte].append(event)
            if kind not in ("copy", "tile"):
                self.complete(event, step)
        if kind == "copy":
            self.flying[unit] += events
        if kind == "tile":
            self.arrive(step, unit, events)
        return True

    def may_race(self, kind, rivals):
        """The hardest race to find has one rival. Two copies of one value race unless they are one instruction."""
        kind_and_unit = {(old.kind, old.unit) for old in rivals}
        is_plain = len(kind_and_unit) == 1 and not kind == rivals[0].kind == "copy"
        return is_plain and not self.races and self.rng.random() < self.chance

    def events(self, kind, unit, place, value):
        if kind == "tile":
            return [Event(kind, unit, ("g", byte), False) for byte in range(8)]
        if kind in ON_FLAGS:
            return [
                Event(kind, unit, ("flags", place // 4), kind != "acquire", 0 if kind == "reset" else None)
            ]
        places = [place] if "byte" in kind else range(place // 4 * 4, place // 4 * 4 + 4)
        in_g, in_s = ([(buffer, byte) for byte in places] for buffer in ("g", unit // UNITS))
        if kind == "copy":
            stores = [Event(kind, unit, to, True, self.memory[source]) for to, source in zip(in_s, in_g)]
            return self.reads(kind, unit, in_g) + stores
        touched = in_g if kind.endswith("g") else in_s
        if kind.startswith("read"):
            return self.reads(kind, unit, touched)
        stored = [value, 0, 0, 0] if kind.startswith("write") else [None] * 4
        return [Event(kind, unit, byte, True, part) for byte, part in zip(touched, stored)]

    def reads(self, kind, unit, touched):
        own = [self.own.get((unit, byte), [None, 0]) for byte in touched]
        if any(value != self.memory[byte] for byte, (value, _) in zip(touched, own)):
            return [Event(kind, unit, byte, False) for byte in touched]
        met = max(met for _, met in own)
        return [Event(kind, unit, byte, False, self.memory[byte], met) for byte in touched]

    def complete(self, event, step):
        event.ends.append((event.unit, step))
        if event.writes and event.value is not None:
            if self.memory[event.byte] != event.value:
                self.own = {key: store for key, store in self.own.items() if key[1] != event.byte}
            self.memory[event.byte] = event.value
            self.own[event.unit, event.byte] = [event.value, 0]

    def race(self, old, new):
        if not (old.writes or new.writes) or (old.kind in ATOMICS and new.kind in ATOMICS):
            return False
        if any(unit == new.unit or self.clocks[new.unit, unit] > step for unit, step in old.ends):
            return False
        is_excused = old.value is not None and old.value == new.value and bool(old.ends)
        return not (is_excused and width_between(old.unit, new.unit) >= max(old.met, new.met))
