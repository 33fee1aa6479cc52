"""Kernels that are hard to draw."""

from tests.support import load

ATTEND = """
@cube
def attend(q: Tensor[f32, 2], k: Tensor[f32, 2], out: Tensor[f32, 2]):
    t, top = UNIT_POS, CUBE_POS * 64
    q_tile = SharedMemory(f32, (64, 64))
    k_tile = SharedMemory(f32, (64, 64))
    for r in range(t // 64, 64, 4):
        q_tile[r, t % 64] = q[top + r, t % 64]
        k_tile[r, t % 64] = k[r, t % 64]
    sync_cube()
    r, c = t // 4, t % 4 * 16
    acc = LocalArray(f32, 16)
    for d in range(64):
        for j in range(16):
            acc[j] += q_tile[r, d] * k_tile[c + j, d]
    sync_cube()
    scores = SharedMemory(f32, (64, 65))  # padded row
    peaks = SharedMemory(f32, (64, 32))
    for j in range(16):
        scores[r, c + j] = acc[j] * 0.125
    peaks[r, t % 4] = max(acc[j] for j in range(16)) * 0.125
    sync_cube()
    m = peaks[r, 0]
    for j in range(1, 4):
        m = max(m, peaks[r, j])
    for j in range(c, c + 16):
        out[top + r, j] = exp(scores[r, j] - m)
"""

NO_SHARED = """
@cube
def saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = ABSOLUTE_POS
    if i >= len(x):
        return
    y[i] += a * x[i]
"""

TINY = """
@cube
def rescale(x: Array[f32]):
    big = SharedMemory(f32, 16384)
    top = SharedMemory(f32)
    for i in range(UNIT_POS, len(big), CUBE_DIM):
        big[i] = x[i]
    if UNIT_POS == 0:
        top.value = x[0]
    sync_cube()
    for i in range(UNIT_POS, len(big), CUBE_DIM):
        x[i] = big[len(big) - 1 - i] / top.value
"""

WRAPPED = """
@cube
def relay(x: Array[f32], steps: int):
    carry = SharedMemory(f32, 256)
    carry[UNIT_POS] = x[UNIT_POS]
    for step in range(steps):
        sync_cube()
        value = carry[255 - UNIT_POS]
        carry.free()
        scratch = SharedMemory(f32, 256)
        scratch[UNIT_POS] = value
        sync_cube()
        value += scratch[UNIT_POS ^ 1]
        sync_cube()
        x[UNIT_POS] = value
        carry[UNIT_POS] = value
"""

UNROLLED = """
@cube
def shift(src):
    dst = SharedMemory(f32, len(src))
    dst[UNIT_POS] = src[(UNIT_POS + 1) % len(src)]
    sync_cube()
    return dst

@cube
def rotate(x: Array[f32]):
    tile = SharedMemory(f32, CUBE_DIM)
    tile[UNIT_POS] = x[UNIT_POS]
    sync_cube()
    for _ in unroll(3):
        tile = shift(tile)
    x[UNIT_POS] = tile[0]
"""

BRANCHES = """
@cube
def search(keys: Array[i32], out: Array[i32], mode: int):
    if CUBE_POS >= len(out):
        return
    if mode == 0:
        low = SharedMemory(i32, 256)
        low[UNIT_POS] = keys[UNIT_POS]
        sync_cube()
        found = low[255 - UNIT_POS]
    else:
        high = SharedMemory(i32, 512)
        high[UNIT_POS] = -keys[UNIT_POS]
        sync_cube()
        found = high[0]
    i = UNIT_POS
    while i < len(keys):
        if keys[i] == found:
            break
        if keys[i] < 0 and mode > 1:
            i += 2
            continue
        i += 1
    if i < 32:
        sync_cube()
    out[CUBE_POS] = i
"""

TOO_BIG = """
@cube(arch="sm_86")
def crowded(x: Array[f32]):
    left = SharedMemory(f32, 16384)
    right = SharedMemory(f32, 16384)
    for i in range(UNIT_POS, 16384, CUBE_DIM):
        left[i] = x[i]
    sync_cube()
    total = left[16383 - UNIT_POS]
    for i in range(UNIT_POS, 16384, CUBE_DIM):
        right[i] = x[i] * total
    sync_cube()
    x[UNIT_POS] = right[16383 - UNIT_POS]
"""

HOSTILE = '''
@cube
def quoted(x: Array[f32], note: comptime = "</style><b>"):
    """</script><script>alert(1)</script> %s " */ $x$ & \\x1b"""
    σ = SharedMemory(f32, 256)  # <img src=x onerror=alert(1)> ]]> and a comment that goes on and on, far past the edge
    σ[UNIT_POS] = x[UNIT_POS]
    sync_cube()
    print("</pre></div> %s */", σ[0])
'''


def chain(buffers, filler=0):
    """Stages that each read two earlier buffers, with `filler` lines of arithmetic in each."""
    lines = ["@cube", "def chain(x: Array[f32]):", "    v = x[UNIT_POS]"]
    for n in range(buffers):
        lines += [
            f"    s{n} = SharedMemory(f32, {256 * (1 + n * 7 % 5)})",
            f"    s{n}[UNIT_POS] = v",
            "    sync_cube()",
        ]
        lines += [f"    v = s{n}[255 - UNIT_POS] + s{max(0, n - 1 - n % 4)}[UNIT_POS]"]
        lines += [f"    v = v * {k + 2}.5 + x[UNIT_POS + {n * filler + k}]" for k in range(filler)]
    return "\n".join([*lines, "    x[UNIT_POS] = v"])


SOURCES = {
    "attend": ATTEND,
    "no_shared": NO_SHARED,
    "tiny": TINY,
    "wrapped": WRAPPED,
    "unrolled": UNROLLED,
    "branches": BRANCHES,
    "too_big": TOO_BIG,
    "hostile": HOSTILE,
    "forty_buffers": chain(40),
    "hundred_lines": chain(10, filler=6),
    "three_hundred_lines": chain(6, filler=46),
}


def kernel_of(source):
    """The last one that the source defines."""
    return getattr(load(source), source.rpartition("\ndef ")[2].partition("(")[0])


def inspection_of(name, **options):
    return kernel_of(SOURCES[name]).options(**options)._launcher.preview(cube_dim=256).inspect()
