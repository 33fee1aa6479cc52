"""Matrix ops need whole planes, and `wgmma` whole groups."""

import pytest

from cube_magic import CompileError
from tests.allocator.programs import compile_source, line_of, source_of

pytestmark = pytest.mark.filterwarnings("ignore::cube_magic.CompileWarning")

PRODUCTS = {
    "mma": "f = Fragment(f16, (16, 16), n); g = mma(f, f.T, f32(f))",
    "wgmma": "g = wgmma_wait(wgmma(tile, tile))",
}
TILE = "(tile = SharedMemory(f16, (64, 64), swizzle=True)) (tile[0, 0] = 1) |"


@pytest.mark.parametrize(
    ("product", "program", "condition"),
    [
        ("mma", "if (u < n) { PRODUCT }", "u < n"),
        ("mma", "if (u >= 40) { return } PRODUCT", "u >= 40"),
        ("mma", "for { PRODUCT if (u == n) { return } }", "u == n"),
        ("mma", "if (PLANE_POS < n) { PRODUCT }", None),
        ("mma", "if (ABSOLUTE_POS // PLANE_DIM >= n) { return } PRODUCT", None),
        ("mma", "PRODUCT if (u < n) { return } (out[u] = 1)", None),
        ("mma", "if (PLANE_POS == 0) { if (u < n) { return } } else { PRODUCT }", None),
        ("mma", "if (PLANE_POS == 0) { if (u < n) { return } } PRODUCT", "u < n"),
        ("wgmma", "if (PLANE_POS >= n) { return } PRODUCT", "PLANE_POS >= n"),
        ("wgmma", "if (u >= 160) { return } PRODUCT", "u >= 160"),
        ("wgmma", "if (u >= 128) { return } PRODUCT", None),
        ("wgmma", "if (u == 128) { (out[0] = 1) } else { PRODUCT }", "u == 128"),
        ("wgmma", "if (u == 128) { (out[0] = 1) } else { if (u < 128) { PRODUCT } }", None),
        ("wgmma", "if (u == 128) { return } if (u > 128) { return } PRODUCT", None),
    ],
)
def test_a_branch_that_splits_a_team_is_warned_of(product, program, condition):
    source = source_of(f"{TILE} {program}".replace("PRODUCT", "(PRODUCT)")).replace(
        "PRODUCT", PRODUCTS[product]
    )
    warnings = [
        (w.line, f"`{condition}`" in w.message) for w in compile_source(source, arch="sm_90").warnings
    ]
    assert warnings == [(line_of(source, "mma"), True)] * bool(condition)


@pytest.mark.parametrize("sides", ["tile, blank", "blank, tile"])
def test_each_side_of_a_product_must_have_been_written(sides):
    program = f"{TILE} (blank = SharedMemory(f16, (64, 64), swizzle=True)) (wgmma_wait(wgmma({sides})))"
    with pytest.raises(CompileError, match=r"^`blank` is read here, but no write"):
        compile_source(source_of(program), arch="sm_90")
