"""What only the IR can express: guards, slots, offsets in an arena, narrow planes."""

import numpy as np
import pytest

from cube_magic.diagnostics import KernelIndexError
from cube_magic.ir import ops
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.verifier import verify
from cube_magic.simulator import BuffersCollide, simulate
from cube_magic.simulator.rules import RULES


def run(body, units=4, cubes=1, head="", declare="", out=None, **options):
    kernel = parse_kernel(
        f"""kernel k cube_dim({units}, 1, 1) index(i32) {head} {{
        array out: i32 rank(1) strided
        {declare}
        %out: global = array[out]
        %u: i32 = unit_pos[0]
        %c: i32 = cube_pos[0]
        %base: i32 = mul %c, {units}
        %at: i32 = add %base, %u
        {body}
        return
        }}"""
    )
    verify(kernel)
    out = np.zeros(units * cubes, np.int32) if out is None else out
    simulate(kernel, (cubes, 1, 1), {"out": out}, **options)
    return out.tolist()


def test_every_op_has_a_rule():
    assert set(ops.kinds(lambda kind: not kind.lowered)) <= set(RULES)


def test_a_false_guard_touches_nothing_and_reads_zero():
    body = """
        %ok: bool = lt %u, 2
        %far: i32 = select %ok, %u, 2000000000
        %x: i32 = load[4] %out, %far, %ok
        %y: i32 = add %x, 1
        store[4] %out, %far, %ok, -1
        store[4] %out, %u, true, %y"""
    assert run(body, out=np.full(4, 7, np.int32)) == [8, 8, 1, 1]


@pytest.mark.parametrize("offset", [-1, 1, 7, 2**31 - 1])
def test_a_wild_store_faults_and_changes_nothing(offset):
    whole = np.zeros(16, np.int32)
    with pytest.raises(KernelIndexError, match="out of bounds for `out`") as raised:
        run(f"store[4] %out, {offset}, true, 1 # line 9", out=whole[4:12:2])
    assert raised.value.line == 9
    assert not whole.any()


def test_a_slot_keeps_its_value_for_units_that_skip_a_store():
    body = """
        %v: slot<i32> = slot
        slot_store %v, 5
        %low: bool = lt %u, 2
        if %low {
          slot_store %v, %u
          yield
        } else {
          yield
        }
        %x: i32 = slot_load %v
        store[4] %out, %at, true, %x"""
    assert run(body) == [0, 1, 5, 5]


@pytest.mark.parametrize(
    ("start", "stop", "step"),
    [(0, 5, 2), (5, 0, -2), (3, 3, 1), (2**31 - 3, 2**31 - 1, 5), (2**31 - 1, -(2**31), -(2**31)), (0, 5, 0)],
)
def test_a_loop_counts_as_range_does(start, stop, step):
    body = f"""
        %n: i32 = for[l] {start}, {stop}, {step}, 0 -> (%i: i32, %k: i32) {{
          %next: i32 = add %k, 1
          continue[l] %next
        }}
        store[4] %out, %at, true, %n"""
    assert run(body, units=1) == [len(range(start, stop, step)) if step else 0]


@pytest.mark.parametrize("shuffle", [None, 1])
@pytest.mark.parametrize("plane_dim", [3, 8, 64])
def test_planes_of_any_width_may_be_partial(plane_dim, shuffle):
    body = """
        %sum: i32 = plane_sum %u
        store[4] %out, %at, true, %sum"""
    sums = [sum(v for v in range(70) if v // plane_dim == u // plane_dim) for u in range(70)]
    assert run(body, units=70, cubes=2, head=f"plane_dim({plane_dim})", shuffle=shuffle) == sums * 2


def test_buffers_at_one_offset_share_poisoned_bytes():
    declare = "buffer a: i32 shape(4) offset(0)\nbuffer b: i32 shape(8) offset(0)"
    body = """
        %a: shared = shared[a]
        %b: shared = shared[b]
        %low: bool = lt %u, 4
        store[4] %a, %u, %low, %at
        barrier
        %x: i32 = load[4] %b, %u, true
        store[4] %out, %at, true, %x"""
    out = np.array(run(body, units=8, cubes=2, head="arena(32)", declare=declare), np.int32).reshape(2, 8)
    assert out[:, :4].tolist() == [[0, 1, 2, 3], [8, 9, 10, 11]]
    assert np.isnan(out[:, 4:].view(np.float32)).all()


@pytest.mark.parametrize("shuffle", [None, 1])
def test_units_take_a_lock_in_turn(shuffle):
    body = """
        loop[spin] {
          %was: i32 = atomic_compare_exchange[4] %out, 0, true, 0, 1
          %won: bool = eq %was, 0
          if %won {
            break[spin]
          } else {
            yield
          }
          continue[spin]
        }
        %x: i32 = load[4] %out, 1, true
        %y: i32 = add %x, 1
        store[4] %out, 1, true, %y
        atomic_store[4] %out, 0, true, 0
        barrier
        %old: i32 = atomic_add[4] %out, 2, true, 2"""
    assert run(body, units=40, cubes=2, shuffle=shuffle)[:3] == [0, 80, 160]


SHARING = """
    %a: shared = shared[a]
    %b: shared = shared[b]
    %other: i32 = sub 63, %u
    store[4] %a, %u, true, %u
    barrier
    %x: i32 = load[4] %a, %other, true
    {between}
    store[4] %b, %u, true, -1
    barrier
    {after}
    store[4] %out, %at, true, %x"""


def share(between="", after="", offset=0, **options):
    declare = f"buffer a: i32 shape(64) offset(0)\nbuffer b: i32 shape(64) offset({offset})"
    body = SHARING.format(between=between, after=after)
    return run(body, units=64, cubes=2, head="arena(512)", declare=declare, **options)


@pytest.mark.parametrize("shuffle", [None, 1, 2])
def test_the_arena_guard_passes_buffers_that_never_meet(shuffle):
    expected = list(range(63, -1, -1)) * 2
    assert share(between="barrier", guard_arena=True, shuffle=shuffle) == expected
    assert share(offset=256, guard_arena=True, shuffle=shuffle) == expected


def test_the_arena_guard_sees_a_race_that_lockstep_hides():
    assert -1 not in share()
    assert -1 in share(shuffle=1)
    with pytest.raises(BuffersCollide, match=r"reads `a` .* writes `b` .* at byte 0 of the arena"):
        share(guard_arena=True)


def test_the_arena_guard_sees_live_contents_overwritten():
    with pytest.raises(BuffersCollide, match="reads `a` after `b` overwrote it"):
        share(between="barrier", after="%y: i32 = load[4] %a, %u, true", guard_arena=True)
