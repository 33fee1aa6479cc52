import numpy as np
import pytest

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.printer import Printer, constant_text, print_kernel
from cube_magic.ir.types import SCALARS
from cube_magic.ir.verifier import verify

EVERY_FORM = r"""kernel σ cube_dim(32, 8, 1) index(i32) plane_dim(8) fast_math arena(528) {
  array x: Vector[f32, 4] rank(2) strided unaligned overlap(0)
  scalar n: i32 typing(index)
  buffer "tile (2)": f32 shape(4, 33) align(16) offset(0)
  buffer one: u8 shape()
  table table0: u8 bytes("0102ff")

  %x: global = array[x]
  %rows: i32 = extent[x, 0]
  %n: i32 = scalar[n]
  %tile: shared = shared["tile (2)"]
  %0: local = local[one]
  %1: constant = table[table0]
  %v: slot<f64> = slot
  slot_store %v, f64(1e-300)
  %acc: f32 = for[loop0, no_wrap] 0, %n, -1, -0.0 -> (%i: i32, %acc.1: f32) {
    %2: bool = in_bounds %i, %rows
    %3: bool = check[index, "x"] %2, %i, %rows
    %4: f32, %5: f32 = load[16] %x, %i, %3
    if %3 {
      break[loop0] -inf
    } else {
      yield
    }
    %i.1: i32 = add[no_wrap] %i, 1
    continue[loop0] 1e+30
  }
  barrier[added]
  copy_async[4, 16, 16] %tile, 0, true, %x, %n, false
  copy_wait[0]
  %d: f32, %e: f32, %f: f32, %g: f32 = mma[f32] 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 0.0, 0.0, 0.0, 0.0
  %6: bool = check[assertion, "", "no # \"comment\" {}"] false, u64(18446744073709551615)
  print["{} </script>\n"] f32(0x7fc00001)
  return
}
"""


def test_text_parses_back():
    kernel = parse_kernel(EVERY_FORM)
    verify(kernel)
    assert print_kernel(kernel, lines=False) == EVERY_FORM


def test_line_numbers_parse_back():
    text = print_kernel(parse_kernel(EVERY_FORM))
    assert "# line 8" in text
    assert print_kernel(parse_kernel(text)) == text


def test_one_printer_keeps_its_names():
    kernel = parse_kernel("kernel k {\n %0: i32 = neg 1\n %1: i32 = neg 2\n return\n}")
    printer = Printer()
    printer.print(kernel)
    del kernel.body.ops[0]
    assert "%1: i32 = neg 2" in printer.print(kernel)
    assert "%0: i32 = neg 2" in print_kernel(kernel)


def test_a_line_number_holds_until_the_next():
    kernel = parse_kernel("kernel k {\n poll # line 7\n fence\n return # line 2 in helper\n}")
    assert [(op.span.line, op.span.source.function) for op in kernel.walk()] == [
        (7, "k"),
        (7, "k"),
        (2, "helper"),
    ]


@pytest.mark.parametrize("type", SCALARS, ids=str)
def test_constants_keep_their_bits(type):
    noise = np.random.default_rng(0).integers(0, 2 if type.name == "bool" else 256, 300 * type.size, np.uint8)
    with np.errstate(all="ignore"):
        constants = [Constant(type, number) for number in noise.view(type.dtype)]
        kernel = parse_kernel(
            f'kernel k {{\n print[""] {", ".join(map(constant_text, constants))}\n return\n}}'
        )
    assert next(op for op in kernel.walk() if op.kind is ops.PRINT).operands == constants


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("%a: i32 = plus 1, 2", "`plus` is not an op"),
        ("%a: i32 = add %b, 2", "`%b` is not defined"),
        ("%a: i33 = add 1, 2", "`i33` is not a type"),
        ("%a: i32 = add 1 2", "unexpected `2`"),
        ("break[nowhere]", "`nowhere` is not a label"),
    ],
)
def test_bad_text_names_its_line(row, complaint):
    with pytest.raises(ValueError, match=f"line 2 of the IR: {complaint}"):
        parse_kernel(f"kernel k {{\n{row}\nreturn\n}}")
