"""Follows a group of units, a cube or a plane, through a kernel as if it ran in lockstep.

At each op some units are here. The others have left the kernel, or are *away*: they took another path, and
wait at a known place to rejoin. A value *varies* if the units that are here, in one pass, may disagree on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from cube_magic.analysis.positions import Positions
from cube_magic.analysis.references import Referent, Referents
from cube_magic.ir import ops
from cube_magic.ir.nodes import Access, Constant, KernelIR, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.rewrite import exits_from
from cube_magic.ir.rows import Result, Use
from cube_magic.ir.types import Space

Rejoin = Op | Region
"""Where units wait: after an `if`, `block` or loop, or at the end of this pass through a loop's region."""

Away = Mapping[Rejoin, Op]
"""For each place where units may be waiting, the `if` or `for` that sent them there."""

# These may give one result for different positions.
_LOSSY = frozenset(
    {ops.UNIT_POS, ops.FLOOR_DIV, ops.QUOTIENT, ops.SHR, ops.AND, ops.OR, ops.SUB, ops.MUL_HI}
    | {ops.EQ, ops.NE, ops.LT, ops.LE, ops.GT, ops.GE, ops.IN_BOUNDS}
)


def may_be_overtaken(access: Access) -> bool:
    """Whether it is a read whose results are uniform unless a write comes between two units' reads."""
    op = access.op
    goes_to_the_unit = op.results or any(reference.type is Space.LOCAL for reference in op.written)
    return Use.READ in access.row.use and bool(goes_to_the_unit) and op.kind.result is not Result.VARYING


class Divergence:
    """`racing` holds the loads that a write by another unit may overtake. `units` makes groups of that size."""

    def __init__(
        self, kernel: KernelIR, candidates: Referents, racing: Container[Op], *, plane: bool, units: int = 0
    ) -> None:
        self.varying: dict[Value, Op] = {}
        """Each value that varies, with the op where the difference began."""
        self.divergent: set[Op] = set()
        """Each `if` whose condition varies, and each loop or block that units may get through differently."""
        self.away: dict[Op, Away] = {}
        self.leaving_arm: dict[Op, int] = {}
        """For a divergent `if`, the arm whose units just leave the kernel. The other arm has all the rest."""
        self.resumes: dict[Op, list[Rejoin]] = {}
        """For a jump that not all units take, the places where the others wait."""
        self.positions = Positions(kernel, kernel.plane_dim if plane else units or kernel.units)

        self._candidates = candidates
        self._racing = racing
        self._is_plane = plane
        self._varying_locals: dict[Referent, Op] = {}
        self._depth: dict[Rejoin, int] = {}
        self._arrivals: dict[Rejoin, dict[Rejoin, Op]] = {}
        self._continues: dict[Op, dict[Op, None]] = defaultdict(dict)
        self._open: list[Op] = []
        self._rules: dict[OpDef, Callable[[Op, Away], Away | None]] = {
            ops.IF: self._branch,
            ops.BLOCK: self._block,
            ops.LOOP: self._loop,
            ops.FOR: self._loop,
            ops.BREAK: self._break,
            ops.CONTINUE: self._continue,
            ops.RETURN: self._return,
        }
        self._region(kernel.body, {})

    def scope_of(self, op: Op) -> Rejoin:
        """The outermost place for which units may be away from `op`. All units enter it, and none is away there."""
        return min(self.away[op], key=self._depth.__getitem__)

    def _region(self, region: Region, away: Away) -> Away | None:
        """Who is away when the region yields, or None if it does not."""
        yields = True
        for op in region.ops:
            self.away[op] = away
            if rule := self._rules.get(op.kind):
                after = rule(op, away)
                yields = yields and after is not None
                away = after or {}
                continue
            if op.results and op.results[0] not in self.varying and (origin := self._origin(op)):
                self._vary(op.results, origin)
            for reference in op.written:
                if reference.type is Space.LOCAL:
                    self._store_local(op, reference, away)
        return away if yields else None

    # --- Values

    def _origin(self, op: Op) -> Op | None:
        kind = op.kind
        if kind.result is Result.UNIFORM or (kind.result is Result.PER_PLANE and self._is_plane):
            return None
        if kind.result in (Result.VARYING, Result.PER_PLANE):
            origin: Op | None = op
        else:
            origin = self._first_origin(op.operands[:1] if kind.result is Result.LIKE_FIRST else op.operands)
        if origin is None:
            return self._load_origin(op) if kind.reads else None
        return None if kind in _LOSSY and self._agree_after_all(op) else origin

    def _agree_after_all(self, op: Op) -> bool:
        return self.positions.agree_on(op.result) or self.positions.agree_on_quotient(op, self.varying)

    def _first_origin(self, values: Iterable[Value]) -> Op | None:
        for value in values:
            if type(value) is not Constant and value in self.varying:
                return self.varying[value]
        return None

    def _load_origin(self, load: Op) -> Op | None:
        if load in self._racing:
            return load
        buffers = (buffer for reference in load.read for buffer in self._candidates[reference])
        return next(filter(None, map(self._varying_locals.get, buffers)), None)

    def _store_local(self, store: Op, reference: Value, away: Away) -> None:
        copied = self._load_origin(store) if store.kind.reads else None
        if origin := self._first_origin(store.operands) or next(iter(away.values()), copied):
            for buffer in self._candidates[reference]:
                self._varying_locals.setdefault(buffer, origin)

    def _vary(self, values: Iterable[Value], origin: Op) -> None:
        for value in values:
            self.varying.setdefault(value, origin)

    def _hand_on(self, sources: Sequence[Value], receivers: Sequence[Value]) -> None:
        for source, receiver in zip(sources, receivers):
            if source in self.varying:
                self.varying.setdefault(receiver, self.varying[source])

    def _mix(self, jumps: Iterable[Op], receivers: Sequence[Value], cause: Op) -> None:
        """Units come by different jumps, so they agree only on what every jump gives alike."""
        for receiver, sources in zip(receivers, zip(*(jump.operands for jump in jumps))):
            if len(set(sources)) > 1:
                self.varying.setdefault(receiver, cause)

    # --- Regions

    def _branch(self, branch: Op, away: Away) -> Away | None:
        self._enter(branch)
        divergent = branch.operands[0] in self.varying
        if divergent and branch not in self.divergent:
            self.divergent.add(branch)
            if (leaving := _leaving_arm(branch)) is not None:
                self.leaving_arm[branch] = leaving
        yields = []
        for number, arm in enumerate(branch.regions):
            parted = divergent and self.leaving_arm.get(branch, number) == number
            if parted:
                away = {**away, **self._arrivals.get(branch, {})}
            end = self._region(arm, {**away, branch: branch} if parted else away)
            away = self.away[branch]
            if end is not None:
                self._arrive(branch, end)
            if arm.terminator.kind is ops.YIELD:
                self._hand_on(arm.terminator.operands, branch.results)
                yields.append(arm.terminator)
        if divergent:
            self._mix(yields, branch.results, branch)
        return self._leave(branch)

    def _block(self, block: Op, away: Away) -> Away | None:
        self._enter(block)
        (body,) = block.regions
        if (end := self._region(body, away)) is not None:
            self._arrive(block, end)
        if body.terminator.kind is ops.YIELD:
            self._hand_on(body.terminator.operands, block.results)
        return self._leave(block)

    def _loop(self, loop: Op, away: Away) -> Away | None:
        self._enter(loop)
        (body,) = loop.regions
        self._hand_on(loop.initial, loop.carried)
        self._arrive(body, away)
        if loop.kind is ops.FOR:
            self._count(loop)
        settled = None
        while settled != (progress := self._progress(loop)):
            settled = progress
            self._region(body, dict(self._arrivals[body]))
        if loop.kind is ops.FOR:
            self._hand_on(loop.carried, loop.results)
            self._arrive(loop, self._arrivals[body])
        return self._leave(loop)

    def _count(self, loop: Op) -> None:
        start, stop, step = loop.operands[:3]
        (body,) = loop.regions
        if origin := self._first_origin((start, step)):
            self._vary(body.args[:1], origin)
        if self._first_origin((start, stop, step)) and not self.positions.agree_on_passes(loop):
            self.divergent.add(loop)
            self._vary(loop.results, loop)
            self._arrive(body, {loop: loop})

    def _progress(self, loop: Op) -> tuple[int, ...]:
        """Grows for as long as another walk through the loop could find more."""
        carried = sum(value in self.varying for value in loop.carried)
        return carried, len(self._arrivals[loop.regions[0]]), len(self._varying_locals)

    def _enter(self, op: Op) -> None:
        self._depth[op] = 2 * len(self._open)
        self._depth[op.regions[0]] = 2 * len(self._open) + 1
        self._open.append(op)

    def _leave(self, op: Op) -> Away | None:
        self._open.pop()
        return dict(self._arrivals[op]) if op in self._arrivals else None

    def _arrive(self, place: Rejoin, away: Away) -> None:
        """Units that wait at `place`, or inside it, are back. Those that wait further out are still away."""
        arrivals = self._arrivals.setdefault(place, {})
        for other, cause in away.items():
            if self._depth[other] < self._depth[place]:
                arrivals.setdefault(other, cause)

    # --- Jumps

    def _break(self, jump: Op, away: Away) -> None:
        target: Op = jump.attr
        self._hand_on(jump.operands, target.results)
        if cause := self._jump(jump, target, away):
            self.divergent.add(target)
            self._vary(target.results, cause)

    def _continue(self, jump: Op, away: Away) -> None:
        loop: Op = jump.attr
        self._hand_on(jump.operands, loop.carried)
        self._continues[loop][jump] = None
        if cause := self._jump(jump, loop.regions[0], away):
            self.divergent.add(loop)
            if next(op for op in reversed(self._open) if op.kind in ops.LOOPS) is not loop:
                self._vary(loop.carried, cause)
            self._mix(self._continues[loop], loop.carried, cause)

    def _return(self, jump: Op, away: Away) -> None:
        # The arm beside a leaving one starts afresh, so the `if` itself gains no way to its end.
        self.resumes[jump] = list(away)
        for place in away:
            if place not in self.leaving_arm:
                self._arrive(place, away)

    def _jump(self, jump: Op, target: Rejoin, away: Away) -> Op | None:
        """The branch that keeps some units bound for `target` from taking this jump, if there is one."""
        waiting = [place for place in away if self._depth[place] >= self._depth[target]]
        self.resumes[jump] = waiting
        self._arrive(target, away)
        if not waiting:
            return None
        cause = away[waiting[0]]
        for place in waiting:
            self._arrive(place, {target: cause, **away})
        return cause


def _leaving_arm(branch: Op) -> int | None:
    return next((number for number, arm in enumerate(branch.regions) if _only_leaves(arm)), None)


def _only_leaves(arm: Region) -> bool:
    """Every path through the arm returns, and waits for no other unit on the way."""
    if arm.terminator.kind is not ops.RETURN:
        return False
    waits = any(op.kind.among is ops.Among.CUBE or op.kind is ops.FREE for op in arm.walk())
    return not waits and all(jump.kind is ops.RETURN for jump in exits_from(arm))
