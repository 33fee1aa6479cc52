"""The limits of each NVIDIA architecture, and how many cubes one multiprocessor holds at once.

The figures are those of CUDA 13 (`cuda_occupancy.h` and libcu++'s architecture traits). Nothing here asks
a device, so a kernel can be sized for a GPU that is not there.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

KIB = 1024
SHARED_WITHOUT_OPT_IN = 48 * KIB
_BARRIERS_PER_MULTIPROCESSOR = 64
"""On sm_90, the only target on which a kernel can use more than one."""
FIRST_TO_MULTIPLY = {"f16": 75, "bf16": 80, "tf32": 80}
"""The first architecture whose tensor cores take each type."""

Limit = Literal["cube size", "shared memory", "registers", "barriers"]


@dataclass(frozen=True)
class Target:
    """One architecture. Memory is in bytes, and registers are 32 bits wide."""

    capability: int
    shared_per_multiprocessor: int
    max_units_per_multiprocessor: int
    max_cubes_per_multiprocessor: int
    reserved_shared_per_cube: int = KIB
    shared_granularity: int = 128
    plane_dim: int = 32
    max_units_per_cube: int = 1024
    max_cube_dim: tuple[int, int, int] = (1024, 1024, 64)
    max_cube_count: tuple[int, int, int] = (2**31 - 1, 65_535, 65_535)
    registers_per_multiprocessor: int = 65_536
    max_registers_per_unit: int = 255
    register_granularity: int = 256
    sub_partitions: int = 4

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def machine(self) -> str:
        """What code is built for. Every sm_90 runs sm_90a, which has `wgmma` too."""
        return self.name + "a" * (self.capability == 90)

    @property
    def max_shared_per_cube(self) -> int:
        """The most that one cube can ask for, once its kernel has opted in to more than 48 KiB."""
        return self.shared_per_multiprocessor - self.reserved_shared_per_cube

    @property
    def max_planes_per_multiprocessor(self) -> int:
        return self.max_units_per_multiprocessor // self.plane_dim


_KNOWN = (
    # capability, then for one multiprocessor: shared memory, units, cubes
    Target(75, 64 * KIB, 1024, 16, reserved_shared_per_cube=0, shared_granularity=256),
    Target(80, 164 * KIB, 2048, 32),
    Target(86, 100 * KIB, 1536, 16),
    Target(87, 164 * KIB, 1536, 16),
    Target(89, 100 * KIB, 1536, 24),
    Target(90, 228 * KIB, 2048, 32),
    Target(100, 228 * KIB, 2048, 32),
    Target(103, 228 * KIB, 2048, 32),
    Target(110, 228 * KIB, 1536, 24),
    Target(120, 100 * KIB, 1536, 24),
    Target(121, 100 * KIB, 1536, 24),
)
TARGETS: Mapping[str, Target] = MappingProxyType({target.name: target for target in _KNOWN})
DEFAULT_TARGET = TARGETS["sm_80"]

# The suffixes `a` and `f` unlock instructions, and change no limit.
_SPELLING = re.compile(r"(?:(?:sm|compute)[_ -]?)?(\d{1,2})[._]?(\d)[af]?")


def target_named(name: str | int | float) -> Target:
    """The target for "sm_86", or for another way to write it: "SM_86", "sm86", "86", "8.6", "sm_90a"."""
    match = _SPELLING.fullmatch(str(name).strip().lower())
    target = TARGETS.get(f"sm_{match[1]}{match[2]}") if match else None
    if target is None:
        raise ValueError(f"unknown architecture {name!r}; the known ones are {', '.join(TARGETS)}")
    return target


@dataclass(frozen=True)
class Occupancy:
    """How full a kernel keeps one multiprocessor."""

    cubes: int
    """Cubes resident at once; 0 if the kernel cannot launch."""
    max_cubes: int
    """What the cube's size alone allows."""
    fraction: float
    """Resident planes, over the most that the multiprocessor holds."""
    limited_by: Limit
    """What holds `cubes` down. Of several, the first of: cube size, shared memory, registers, barriers."""


def occupancy(
    target: Target, units_per_cube: int, shared_bytes: int, registers: int | None = None, barriers: int = 1
) -> Occupancy:
    """The driver's `cuOccupancyMaxActiveBlocksPerMultiprocessor`, with the default split of L1.

    `registers` counts those of one unit. Where it is not known, registers are taken to limit nothing.
    `barriers` counts the cube's own and its named ones.
    """
    if units_per_cube < 1:
        raise ValueError(f"a cube needs at least one unit, not {units_per_cube}")
    if shared_bytes < 0:
        raise ValueError(f"shared memory cannot be negative: {shared_bytes} bytes")
    if registers is not None and registers < 0:
        raise ValueError(f"a count of registers cannot be negative: {registers}")

    planes = _round_up(units_per_cube, target.plane_dim) // target.plane_dim
    allowed: dict[Limit, int] = {"cube size": _cubes_by_size(target, planes)}
    if shared := _round_up(shared_bytes + target.reserved_shared_per_cube, target.shared_granularity):
        allowed["shared memory"] = target.shared_per_multiprocessor // shared
    if registers:
        allowed["registers"] = _planes_by_registers(target, registers) // planes
    allowed["barriers"] = _BARRIERS_PER_MULTIPROCESSOR // barriers

    limit = min(allowed, key=allowed.__getitem__)
    fraction = allowed[limit] * planes / target.max_planes_per_multiprocessor
    return Occupancy(allowed[limit], allowed["cube size"], fraction, limit)


def _cubes_by_size(target: Target, planes: int) -> int:
    if planes * target.plane_dim > target.max_units_per_cube:
        return 0
    return min(target.max_planes_per_multiprocessor // planes, target.max_cubes_per_multiprocessor)


def _planes_by_registers(target: Target, registers: int) -> int:
    """A plane takes all its registers from one sub-partition, so each one's remainder is lost."""
    if registers > target.max_registers_per_unit:
        return 0
    per_plane = _round_up(registers * target.plane_dim, target.register_granularity)
    per_partition = target.registers_per_multiprocessor // target.sub_partitions
    return per_partition // per_plane * target.sub_partitions


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple
