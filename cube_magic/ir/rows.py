"""What a row of ops.py can say about an op. Passes ask the row, and so treat rightly an op that they have never met."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cached_property
from typing import Any, NamedTuple

from cube_magic.ir.types import BOOL, I32, I64, Space, Type


class Effect(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    """These two follow from the operands."""
    SYNC = auto()
    """Orders memory between units: no access moves across it."""
    REPORT = auto()
    """Tells the host something, or stops on what was told."""
    LIFETIME = auto()
    """Starts or ends the contents of a buffer."""
    JUMP = auto()


class Use(Flag):
    """What an op does to the memory behind an operand."""

    NONE = 0
    READ = auto()
    WRITE = auto()
    UPDATE = READ | WRITE
    READ_CONSTANT = auto()
    """A read of what nothing changes, which is no effect."""


class Result(Enum):
    """When the results are the same in all the units that run the op."""

    LIKE_OPERANDS = auto()
    """If the operands are, and nothing writes what it reads in between."""
    LIKE_FIRST = auto()
    """If the first operand is."""
    PER_PLANE = auto()
    """In each plane."""
    UNIFORM = auto()
    VARYING = auto()


class Among(Enum):
    """The units that run an op together."""

    PLANE = auto()
    """Those of a plane that are there."""
    WHOLE_PLANE = auto()
    GROUP = auto()
    """Four whole planes."""
    CUBE = auto()
    """All that have not left the kernel."""


Measure = Callable[[Any], tuple[int, int]]
"""From an op to the bytes that an address's offset counts in, and those that each unit touches there."""


class Operand(NamedTuple):
    name: str
    types: Sequence[Type] | None = None
    """None leaves them to the op's typing, or to its rule in the verifier."""
    many: bool = False
    """It stands for all the operands that are left, if any."""
    use: Use = Use.NONE
    measure: Measure | None = None
    """Without one, the op may touch any byte of the buffer."""


def address(
    name: str, spaces: Sequence[Space], use: Use, measure: Measure | None = None
) -> tuple[Operand, ...]:
    """A reference, an offset and a guard.

    An offset is i32, or of the index type in global memory, where it may be negative. Where the guard is false nothing
    is touched. Where it is true the access is in bounds, and aligned to its size or to WIDEST_ACCESS.
    """
    prefix = "" if name == "reference" else f"{name}_"
    offsets = (I32, I64) if Space.GLOBAL in spaces else (I32,)
    return (
        Operand(name, spaces, use=use, measure=measure),
        Operand(f"{prefix}offset", offsets),
        Operand(f"{prefix}guard", (BOOL,)),
    )


Typing = Callable[[Sequence[Type]], Type | None]
"""From the operands' types to the result's, or to None if the op does not take them."""

OPS: dict[str, OpDef] = {}


@dataclass(frozen=True, eq=False, repr=False)
class OpDef:
    name: str
    typing: Typing | None = None
    """Set for elementwise ops whose result follows from their operands."""
    evaluate: Callable[..., Any] | None = None
    """An elementwise op's meaning on NumPy arrays. `cast` and `bitcast` also get the result's type."""
    operands: tuple[Operand, ...] = ()
    results: Sequence[Type] | None = ()
    """None leaves them to its rule in the verifier."""
    attribute: Any = None
    """Its type, such as `int`, `bool | None` or `tuple[int, int]`."""
    flag: str = "no_wrap"
    """How the attribute True is written."""
    regions: int = 0
    also: Effect = Effect.NONE
    """Its effects, besides the reads and writes that its operands show."""
    result: Result = Result.LIKE_OPERANDS
    among: Among | None = None
    pinned: bool = False
    """It never moves across control flow, though no group of units has to run it together."""
    partial: bool = False
    """It is defined only for the operands it was proved to get: it must not run where it would not have."""
    commutative: bool = False
    atomic: bool = False
    hopper: bool = False
    """It needs sm_90a."""
    lowered: bool = False
    """Only a lowering makes it, so only the back ends that list that lowering have a rule for it."""

    def __post_init__(self) -> None:
        assert not self.also & (Effect.READ | Effect.WRITE), "say which operand is read or written"
        OPS[self.name] = self

    @cached_property
    def touched(self) -> tuple[tuple[int, Operand], ...]:
        """The operands whose memory it reads or writes, with their positions."""
        return tuple((position, operand) for position, operand in enumerate(self.operands) if operand.use)

    @cached_property
    def reads(self) -> bool:
        return any(operand.use & (Use.READ | Use.READ_CONSTANT) for operand in self.operands)

    @cached_property
    def writes(self) -> bool:
        return any(Use.WRITE in operand.use for operand in self.operands)

    @cached_property
    def effects(self) -> Effect:
        may_differ = any(Use.READ in operand.use for operand in self.operands)
        return self.also | Effect(may_differ * Effect.READ.value) | Effect(self.writes * Effect.WRITE.value)

    @cached_property
    def synchronizes(self) -> bool:
        return Effect.SYNC in self.also

    @cached_property
    def changes_memory(self) -> bool:
        """A load may give something else after it."""
        return bool(self.effects & (Effect.WRITE | Effect.SYNC | Effect.LIFETIME))

    @cached_property
    def is_observable(self) -> bool:
        """It is needed even if its results are not."""
        return bool(self.effects & ~(Effect.READ | Effect.JUMP))

    @cached_property
    def convergent(self) -> bool:
        """It depends on which units run it together, so it never moves across control flow."""
        return self.pinned or self.among is not None

    @cached_property
    def is_pure(self) -> bool:
        """Its results follow from its operands and its attribute, and it does nothing else."""
        return not (self.effects or self.convergent or self.regions)

    @cached_property
    def is_constant(self) -> bool:
        """It has no operands, and gives all the units of a cube the same result wherever it stands."""
        return not (self.operands or self.typing or self.regions) and self.result is Result.LIKE_OPERANDS

    @cached_property
    def is_terminator(self) -> bool:
        return Effect.JUMP in self.also

    @cached_property
    def is_access(self) -> bool:
        """It has one address, then the values that it stores, and its attribute is the offset's unit in bytes."""
        return len(self.touched) == 1 and self.operands[0].name == "reference" and self.attribute is int

    def position_of(self, operand: str) -> int:
        return next(position for position, candidate in enumerate(self.operands) if candidate.name == operand)

    def __repr__(self) -> str:
        return self.name
