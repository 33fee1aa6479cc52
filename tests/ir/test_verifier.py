import pytest

from cube_magic.diagnostics import InternalError
from cube_magic.ir import ops
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.verifier import RULES, verify

PRELUDE = """kernel k {
array x: f32 rank(1)
buffer a: f32 shape(4)
%x: global = array[x]
%a: local = local[a]
"""

BROKEN = [
    ("%v: i32 = add 1, 1.0; return", "does not take"),
    ("%v: f32 = add 1, 1; return", "its results are"),
    ("%v: f32 = add[no_wrap] 1.0, 1.0; return", "takes no attribute"),
    ("%v: i32 = cast f16(1.0); return", "cannot make i32 of f16"),
    ("%v: i64 = bitcast 1; return", "cannot make i64 of i32"),
    ("%v: i32 = extent[x, 1]; return", "no such axis"),
    ("%v: i64 = unit_pos[0]; return", "its results are"),
    ("%v: f32 = load[4] %x, u32(0), true; return", "its offset"),
    ("%v: f32 = load[4] %x, 0, 1; return", "its guard"),
    ("%v: f32, %w: i32 = load[4] %x, 0, true; return", "its results are"),
    ("%v: f32 = load_read_only[4] %a, 0, true; return", "its reference cannot be local"),
    ("%v: f32 = atomic_add[4] %a, 0, true, 1.0; return", "its reference cannot be local"),
    ("%v: f32 = atomic_or[4] %x, 0, true, 1.0; return", "cannot move f32"),
    ("store[4] %x, 0, true; return", "lacks an operand"),
    ("%s: slot<i32> = slot; slot_store %s, 1.0; return", "its operands are"),
    ("copy_async[4, 4, 4] %a, 0, true, %x, 0, true; return", "its to cannot be local"),
    ("copy_wait; return", "its attribute is not"),
    ("%a0: f32, %b: f32, %c: f32, %d: f32 = mma[i32]; return", "does not multiply i32"),
    ("free %x; return", "its buffer cannot be global"),
    ("%v: f32 = plane_shuffle 1.0; return", "its operands are"),
    ("%v: f32 = plane_sum 1.0, 1; return", "its mask cannot be i32"),
    ("%v: f32 = plane_sum 1.0, u32(1), u32(1); return", "more than one mask"),
    ("%v: i32 = null; return", "not a reference"),
    ("%v: f32 = define[exp] -> (%y: f32) {; yield %y; }; return", "not in the preamble"),
    ('%v: bool = check[index, "x"] true, 1; return', "lacks its length"),
    ("if true {; %v: i32 = neg 1; yield; }; %w: i32 = neg %v; return", "not defined on every path"),
    ("%v: i32 = block {; yield %v; }; return", "not defined on every path"),
    ("%v: i32 = if true {; yield 1; }; return", "its operands are"),
    ("poll", "ends in a terminator"),
    ("return; return", "ends in a terminator"),
    ("yield", "ends in `return`"),
    ("block {; }; return", "empty"),
    ("loop {; yield; }; return", "never yields"),
    ("block[b] {; continue[b]; }; return", "cannot name `block`"),
    ("block[b] {; yield; }; break[b]", "does not enclose"),
    ("%r: i32 = loop[l] 0 -> (%c: i32) {; continue[l] 1.0; }; return", "its operands are"),
    ("%r: i32 = loop[l] 0 -> (%c: f32) {; continue[l] 1; }; return", "its arguments are"),
    ("for[l] u32(0), u32(4), u32(1) -> (%i: u32) {; continue[l]; }; return", "counts in i32 or i64"),
]


@pytest.mark.parametrize(("body", "complaint"), BROKEN)
def test_broken_ir_is_refused(body, complaint):
    kernel = parse_kernel(PRELUDE + body.replace("; ", "\n") + "\n}")
    with pytest.raises(InternalError, match=complaint):
        verify(kernel)


@pytest.mark.parametrize(
    ("preamble", "complaint"),
    [
        ("%v: f64 = define[exp] -> (%y: f32) {; yield f64(1.0); }", "its results are"),
        ("%v: f32 = define[exp] -> (%y: f32) {; barrier; yield %y; }", "more than arithmetic"),
        ("%v: f32 = host {; yield 1.0; }", "its results are"),
        ("%v: f32 = define[exp] -> (%y: f32) {; yield %y; }; %w: f32 = neg %v", "not defined on every path"),
    ],
)
def test_a_broken_preamble_is_refused(preamble, complaint):
    with pytest.raises(InternalError, match=complaint):
        verify(parse_kernel(f"kernel k {{; {preamble}; return; }}".replace("; ", "\n")))


def test_an_op_in_two_places_is_refused():
    kernel = parse_kernel(PRELUDE + "return\n}")
    verify(kernel)
    kernel.body.ops.insert(0, kernel.body.ops[0])
    with pytest.raises(InternalError, match="two places"):
        verify(kernel)


def test_a_rule_decides_the_results_that_a_row_leaves_open():
    assert set(ops.kinds(lambda kind: kind.results is None)) <= set(RULES)


def test_a_check_may_report_a_narrow_index():
    verify(parse_kernel(PRELUDE + '%v: bool = check[index, "x"] true, u8(200), 4\nreturn\n}'))
