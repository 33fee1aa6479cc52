"""Which checks the optimizer removes. A line that ends in `# stays` must keep one, and no other line may."""

import textwrap

import pytest

from cube_magic.ir import ops
from examples import kernels
from tests.support import load

HEADING = """\
@cube
def kernel(x: Array[i32], t: Tensor[i32, 2], n: int, k: i32, h: u32):
    u, s = UNIT_POS, SharedMemory(i32, 64)
    s[u] = 0
"""

CASES = {
    "the cube's size": """
        s[63 - u] = s[u // 2] + s[u ^ 1] + s[(u + 1) % 64] + s[PLANE_POS * 32 + UNIT_POS_PLANE]
        s[u + 1] = 1  # stays
        s[u - 1] = 1  # stays
    """,
    "types and masks": """
        s[k & 63] = s[h % 64] + s[k % 64] + s[u8(k) >> 2] + s[h >> 26] + s[count_ones(h)]
        s[k >> 26] = 1  # stays
        s[abs(k) % 65] = 1  # stays
        s[min(abs(k), 63)] = 1  # stays
    """,
    "a guard": """
        if ABSOLUTE_POS < len(x):
            x[ABSOLUTE_POS] = x[ABSOLUTE_POS // 2] + x[0] + x[len(x) - 1 - ABSOLUTE_POS]
            x[ABSOLUTE_POS + 1] = 1  # stays
        else:
            x[ABSOLUTE_POS] = 1  # stays
    """,
    "a guard ends with its arm": """
        if u < len(x):
            x[u] = 1
        x[u] = 2  # stays
    """,
    "a guard needs both ends": """
        if k < len(x):
            x[k] = 1  # stays
        if 0 <= k < len(x):
            x[k] = 1
        if h < len(x):
            x[h] = 1
        if k >= 0 or k < len(x):
            x[k] = 1  # stays
    """,
    "a sum that may wrap": """
        if k >= 0 and k + 1 < len(x):
            x[k] = 1  # stays
        if n >= 0 and n + 1 < len(x):
            x[n] = x[n + 1]
    """,
    "an early exit": """
        row, column = CUBE_POS_Y, CUBE_POS_X * 64 + u
        if row >= t.shape[0] or column >= t.shape[1]:
            return
        t[row, column] = 1
        t[column, row] = 1  # stays
    """,
    "a short circuit past a load": """
        if u < len(x) and x[u] > 0:
            x[u] = 0
        if u < len(x) or s[u] > 0:
            x[u] = 0  # stays
    """,
    "a unit goes on after a bad index, but not after a false assertion": """
        x[u + 1] = 1  # stays
        x[u] = 1  # stays
        assert u + 2 < len(x)  # stays
        x[u + 2] = 1
    """,
    "range loops": """
        for i in range(ABSOLUTE_POS, len(x), CUBE_COUNT * CUBE_DIM):
            x[i] = 1
        for i in range(1, len(x) - 1):
            x[i] = x[i - 1] + x[i + 1]
        for i in range(len(x) - 1, -1, -1):
            for j in range(i):
                x[j] = x[i]
        for i in range(len(x) // 4):
            x[4 * i + 3] = 1
            x[4 * i + 4] = 1  # stays
        for i in range(u * 4, 64, 4):
            s[i + 3] = 1
        for i in range(0, len(x), k):  # stays
            x[i] = 1  # stays
        for i in range(n):
            x[i] = 1  # stays
    """,
    "while loops": """
        i = u
        while i < len(x):
            x[i] = 1
            i += 64
        half = 32
        while half > 0:
            if u < half:
                s[u] += s[u + half]
            half //= 2
        i = u
        while i < len(x):
            x[i] = 1  # stays
            i += k
    """,
    "a binary search": """
        low, high = 0, len(x)
        while low < high:
            middle = (low + high) // 2
            if x[middle] < k:
                low = middle + 1
            else:
                high = middle
        s[u] = x[low]  # stays
    """,
    "clamps, when the array may be empty": """
        s[u] = x[min(max(k, 0), len(x) - 1)]  # stays
        if len(x) > 0:
            s[u] = x[min(max(k, 0), len(x) - 1)] + x[k % len(x)] + x[u + 1 if u + 1 < len(x) else 0]
    """,
    "another unit's value": """
        s[plane_shuffle(u, 0)] = 1  # stays
    """,
    "a table": """
        s[(5, 63, 0, 9)[u % 4]] = 1
        s[(5, 64, 0, 9)[u % 4]] = 1  # stays
    """,
    "a divisor": """
        s[u] = k // (u + 1) + k % CUBE_COUNT
        s[u] = k // u  # stays
        if u != 0:
            s[u] = k // u
    """,
    "tiles of a length that is known to divide": """
        for i in range(0, len(x), 16):
            s[u] = x[i : i + 16][15]  # stays
        if len(x) % 16 == 0:
            for i in range(0, len(x), 16):
                s[u] = x[i : i + 16].view(Vector[i32, 4])[3][0]
        if len(x) & 8 == 0 and len(x) % 24 == 0:
            for i in range(0, len(x), 16):
                s[u] = x[i + 15]  # stays
        for i in range(0, len(x), 16):
            s[u] = x[i + 1]  # stays
        for i in range(len(x) // 16):
            s[u] = x[i * 16 : i * 16 + 16].view(Vector[i32, 4])[3][0]
    """,
    "alignment": """
        s[u] = s[u // 4 * 4 : u // 4 * 4 + 4].view(Vector[i32, 4])[0][1]
        s[u] = s[u // 4 * 2 : u // 4 * 2 + 4].view(Vector[i32, 4])[0][1]  # stays
    """,
}


def checked_lines(kernel):
    return {op.span.line for op in kernel.walk() if op.kind is ops.CHECK}


@pytest.mark.parametrize("name", CASES)
def test_checks(name):
    source = HEADING + textwrap.indent(textwrap.dedent(CASES[name]), "    ")
    staying = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# stays")}
    assert checked_lines(load(source).kernel._launcher.preview(cube_dim=64).kernel) == staying


@pytest.mark.parametrize(
    ("name", "cube_dim", "arrays"),
    [("transpose", (32, 8), ["dst"]), ("total", 256, ["out"]), ("blur_thrice", 256, ["image", "out"])],
)
def test_the_examples_keep_only_checks_that_some_arguments_would_fail(name, cube_dim, arrays):
    """No example looks at the shape of its output, and `blur_thrice` reads its image even if it is empty."""
    kernel = getattr(kernels, name).compile(cube_dim=cube_dim)._variant.kernel
    assert [op.attr.buffer for op in kernel.walk() if op.kind is ops.CHECK] == arrays
    assert not any(op.kind in (ops.FLOOR_DIV, ops.MOD) for op in kernel.walk())
    assert all(op.attr for op in kernel.walk() if op.kind is ops.FOR)
