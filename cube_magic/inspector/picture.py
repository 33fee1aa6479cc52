"""What the inspector shows, as plain data. Rows and buffers are referred to by their position."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from cube_magic.targets import Occupancy, Target, occupancy


class Token(NamedTuple):
    kind: Literal["plain", "name", "keyword", "number", "string", "comment"]
    text: str


class Barrier(Enum):
    WRITTEN = "written"
    ADDED = "added"
    UNPROVED = "unproved"


@dataclass(frozen=True)
class Row:
    """A line of the kernel, or of a helper under its call."""

    line: int | None
    """None where the row stands for several lines that were left out."""
    tokens: tuple[Token, ...]
    indent: int = 0
    """In characters, counted from the kernel's `def`."""
    rails: tuple[int, ...] = ()
    """The indent of each helper call that this row lies under."""
    function: str = ""
    """The helper that it belongs to."""
    caption: str = ""
    names: Mapping[str, int] = field(default_factory=dict)
    """The names on this line that stand for a buffer."""
    barrier: Barrier | None = None

    @property
    def text(self) -> str:
        return "".join(token.text for token in self.tokens)


@dataclass(frozen=True)
class Life:
    """The rows from `first` to `last`, both included."""

    first: int
    last: int
    wraps_in: bool = False
    """It goes on from the end of the loop's previous pass."""
    wraps_out: bool = False

    @property
    def rows(self) -> range:
        return range(self.first, self.last + 1)


@dataclass(frozen=True)
class SharedBuffer:
    name: str
    type: str
    offset: int
    size: int
    lives: tuple[Life, ...] = ()
    held: tuple[Life, ...] = ()
    """Its lives, widened to the barriers round them: another unit may still be there."""
    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    when: str = ""
    """Its lives in words."""
    reuses: tuple[str, ...] = ()
    reason: str = ""
    """Why it has the bytes of those buffers, or why it shares with none."""

    @property
    def end(self) -> int:
        return self.offset + self.size


NoteKind = Literal["finding", "warning", "advice", "note"]


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    message: str
    """Code in it stands between backticks."""
    rows: tuple[int, ...] = ()
    place: str = ""
    tag: str = ""
    """A word or two to put on its rows."""


@dataclass(frozen=True)
class Headline:
    name: str
    target: Target
    cube_dim: tuple[int, int, int]
    size: int
    unshared_size: int
    comptime: tuple[str, ...] = ()
    size_with_reuse: int | None = None
    """Set where reuse is off."""
    guessed: bool = False
    """Nobody said how large the cube is."""
    ran_on: str | None = None
    registers: int | None = None
    spill_bytes: int = 0
    barriers: int = 1

    @property
    def units(self) -> int:
        x, y, z = self.cube_dim
        return x * y * z

    @property
    def excess(self) -> int:
        return max(0, self.size - self.target.max_shared_per_cube)

    def occupancy_at(self, size: int) -> Occupancy:
        return occupancy(self.target, self.units, size, self.registers, self.barriers)


@dataclass(frozen=True)
class Peak:
    row: int
    size: int
    """It counts buffers that are only held there too."""
    sentence: str


@dataclass(frozen=True)
class Picture:
    """The memory view, and all that the text and the still picture need."""

    headline: Headline
    rows: tuple[Row, ...]
    buffers: tuple[SharedBuffer, ...] = ()
    conflicts: frozenset[tuple[int, int]] = frozenset()
    """Pairs of buffers that may not share bytes, the lower one first."""
    peak: Peak | None = None
    notes: tuple[Note, ...] = ()
    reasons: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """Why a pair may share bytes or may not. Empty if there are too many pairs."""

    def live_bytes(self) -> list[int]:
        """For each row. Bytes that two buffers take in turn on one row count once."""
        totals, tops = [0] * len(self.rows), [0] * len(self.rows)
        for buffer in sorted(self.buffers, key=lambda buffer: buffer.offset):
            for row in (row for life in buffer.lives for row in life.rows):
                totals[row] += max(0, buffer.end - max(buffer.offset, tops[row]))
                tops[row] = max(tops[row], buffer.end)
        return totals


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    lives: tuple[Life, ...]
    divergent: bool = False


@dataclass(frozen=True)
class Block:
    """A stretch of code with no branch in it."""

    rows: tuple[int, ...]
    depth: int
    successors: tuple[int, ...]
    divergent: bool = False
    """Only some units of a cube may be here."""
    remark: str = ""
    label: str = ""
    """What to call it if it has no rows."""


@dataclass(frozen=True)
class IrRun:
    """Lines of IR that the same pass made and the same pass removed."""

    lines: tuple[str, ...]
    made: int
    removed: int | None = None


@dataclass(frozen=True)
class IrHistory:
    """The IR after every pass as one listing, which is far smaller than a listing for each."""

    stages: tuple[str, ...]
    runs: tuple[IrRun, ...]

    def after(self, stage: int) -> list[str]:
        present = (r for r in self.runs if r.made <= stage and (r.removed is None or r.removed > stage))
        return [line for run in present for line in run.lines]

    def changes(self, stage: int) -> tuple[int, int]:
        """How many lines the stage added, and how many it removed."""
        added = sum(len(run.lines) for run in self.runs if run.made == stage)
        return added, sum(len(run.lines) for run in self.runs if run.removed == stage)


@dataclass(frozen=True)
class CudaPart:
    row: int | None
    lines: tuple[str, ...]
    checks: int = 0


@dataclass(frozen=True)
class BankMap:
    """One plane's access: the lanes that go to each word of each bank."""

    row: int
    ways: int
    banks: tuple[tuple[tuple[int, ...], ...], ...]
    remark: str = ""
