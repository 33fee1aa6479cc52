"""References, and the liveness of values."""

from cube_magic.analysis.liveness import Liveness
from cube_magic.analysis.references import referents, written_arrays
from cube_magic.ir import ops
from cube_magic.ir.parser import parse_kernel

SWAPPING = """
kernel swapping cube_dim(64, 1, 1) index(i32) {
  array a: i32 rank(1)
  array b: i32 rank(1)
  array c: i32 rank(1)
  scalar n: i32

  %a: global = array[a]
  %b: global = array[b]
  %c: global = array[c]
  %n: i32 = scalar[n]
  %u: i32 = unit_pos[0]
  %kept: i32 = mul %u, 3
  %p: global, %q: global = for[loop0] 0, %n, 1, %a, %b -> (%i: i32, %src: global, %dst: global) {
    %v: i32 = load[4] %src, %u, true
    barrier
    %low: bool = lt %u, %n
    if %low {
      store[4] %dst, %u, true, %n
      yield
    } else {
      store[4] %dst, %u, true, %v
      yield
    }
    continue[loop0] %dst, %src
  }
  %w: i32 = load[4] %c, %kept, true
  return
}
"""


def find(kernel, kind):
    return next(op for op in kernel.walk() if op.kind is kind)


def names(things):
    return [thing.name for thing in things]


def test_references_that_are_swapped_stand_for_both():
    kernel = parse_kernel(SWAPPING)
    loop = find(kernel, ops.FOR)
    found = referents(kernel)
    assert [names(found[value]) for value in (*loop.carried, *loop.results)] == [["a", "b"]] * 4
    assert sorted(names(written_arrays(kernel))) == ["a", "b"]


def alive_after(kernel, op):
    liveness = Liveness(kernel)
    return set(names(liveness.live_out(next(block for block in liveness.flow.blocks if op in block.ops))))


def test_what_is_alive_in_a_loop():
    kernel = parse_kernel(SWAPPING)
    in_every_pass = {"c", "n", "u", "kept", "i", "src", "dst"}
    assert alive_after(kernel, find(kernel, ops.BARRIER)) == in_every_pass | {"v"}
    assert alive_after(kernel, find(kernel, ops.STORE)) == in_every_pass
