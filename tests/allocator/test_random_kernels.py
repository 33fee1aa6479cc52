"""Reuse changes no result and lets no two buffers race; and this test notices each rule being taken away."""

from functools import cache

import pytest

from cube_magic.allocator import conflicts
from cube_magic.analysis import async_ops as copies
from cube_magic.analysis import flow, timeline
from cube_magic.analysis.divergence import Divergence
from cube_magic.analysis.timeline import Timeline
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from tests.allocator.arena_trial import Trial, Unsafe, check_seeds
from tests.allocator.random_kernels import random_kernel
from tests.allocator.random_transfers import random_transfers

KERNELS = 120
trial_of = cache(Trial.of)


def test_reuse_changes_no_result_and_no_two_buffers_race():
    counts = check_seeds(range(KERNELS), random_kernel, trial_of)
    assert counts["sharing_bytes"] > KERNELS // 2
    assert counts["with_added_barriers"] > 0


def test_so_too_with_copies_and_matrices():
    assert check_seeds(range(KERNELS // 2), random_transfers, trial_of)["sharing_bytes"] > KERNELS // 8


def one_arm_or_the_other(builder, op, source, after, leaving):
    builder._places[op] = after
    for arm in op.regions:
        flow._link(builder._enter(arm, source), after)


def plain_accesses(op, accesses=timeline.shared_accesses):
    return [access for access in accesses(op) if (op.results or op.operands[3:])[0].type.size == 4]


def first_candidate(self, reference, candidates=Timeline.candidates):
    buffers = candidates(self, reference)
    return buffers & -buffers


def jump_together(self, jump, target, away, jump_apart=Divergence._jump):
    return jump_apart(
        self, jump, target, {p: c for p, c in away.items() if self._depth[p] < self._depth[target]}
    )


REMOVALS = {
    "back edges": (flow, "_link_back", lambda latch, head: None),
    "divergent arms": (flow._Builder, "_both_arms", one_arm_or_the_other),
    "the units that stay after a divergent jump": (flow._Builder, "_resumes", lambda builder, jump: ()),
    "divergence of the rest of a loop or helper": (Divergence, "_jump", jump_together),
    "views": (timeline, "shared_accesses", plain_accesses),
    "run-time choices": (Timeline, "candidates", first_candidate),
    "unproved barriers": (Uniformity, "is_proved", lambda uniformity, op: True),
    "lifetimes": (conflicts, "_alive_together", lambda timeline: []),
    "drift between barriers": (conflicts, "_at_the_same_time", lambda timeline, added: []),
}


def ignoring(kinds, accesses=timeline.shared_accesses):
    return lambda op: [] if op.kind in kinds else accesses(op)


def waiting_for_all(paths, started, commit, wait, unfinished=copies.unfinished):
    waits = {op: flow.EVERYTHING for op in paths.walk() if op.kind is wait}
    running = paths.spread(started, waits)
    return {op: bits & running[op] for op, bits in unfinished(paths, started, commit, wait).items()}


def without_returns(*arguments, unfinished=copies.unfinished):
    return {op: bits * (op.kind is not ops.RETURN) for op, bits in unfinished(*arguments).items()}


def only_loads(paths, accesses, in_flight=copies.in_flight):
    return in_flight(paths, {op: bits for op, bits in accesses.items() if op.kind is not ops.TILE_STORE})


TRANSFER_REMOVALS = {
    "copies in flight": (timeline, "in_flight", lambda paths, accesses: {}),
    "tile stores in flight": (timeline, "in_flight", only_loads),
    "groups that a wait leaves pending": (copies, "unfinished", waiting_for_all),
    "copies of units that have left": (copies, "unfinished", without_returns),
    "matrix loads": (timeline, "shared_accesses", ignoring(ops.MATRIX_LOADS)),
}


@pytest.mark.parametrize("rule", REMOVALS | TRANSFER_REMOVALS)
def test_a_missing_rule_is_caught(rule, monkeypatch):
    write = random_kernel if rule in REMOVALS else random_transfers
    with pytest.raises(Unsafe):
        for trial in filter(None, (trial_of(seed, write) for seed in range(10 * KERNELS))):
            with monkeypatch.context() as patch:
                patch.setattr(*(REMOVALS | TRANSFER_REMOVALS)[rule])
                broken = trial.allocated(reuse=True)
            if broken[1].layout != trial.allocated(reuse=True)[1].layout:
                trial.check(broken)
