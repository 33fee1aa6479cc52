"""Checks each function of cube_magic.kernels on random data, then times it beside its peers.

    python benchmarks/kernels.py [NAME ...]

Needs a GPU, PyTorch, Triton and CuPy. The contestants take turns. A turn is a batch of calls between two events,
queued behind other work so that the host's time does not count; the figure is the median turn.
"""

import statistics
import sys
from dataclasses import dataclass
from unittest import mock

import cupy
import peers
import torch
from cupyx.scipy import ndimage
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import cube_magic
from cube_magic import kernels
from cube_magic.kernels import hopper
from cube_magic.runtime.launch.interception import Interceptor
from cube_magic.runtime.settings import Settings

ROUNDS, CALLS_A_TURN = 7, 8
SIDE = 8192
OURS = "cube_magic"


@dataclass
class Contest:
    title: str
    work: float
    unit: str
    expected: torch.Tensor
    tolerance: float
    contestants: dict
    """Each is a function of no arguments. Those whose label starts with ours are checked."""


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda", dtype=dtype)


def inside(context, function):
    def run():
        with context():
            return function()

    return run


def without_hopper(function):
    """The kernel that an older GPU gets."""
    return inside(lambda: mock.patch.object(hopper, "takes", lambda *operands: False), function)


def moving(title, count, expected, contestants, tolerance=1e-5):
    return Contest(title, count, "GB/s", expected, tolerance, contestants)


def streaming_contests():
    a, weight, bias = random(SIDE, SIDE), random(SIDE), random(SIDE)
    c, out = cupy.from_dlpack(a), torch.empty_like(a)
    both_ways = 2 * a.nbytes
    copies = {"PyTorch": lambda: out.copy_(a), "CuPy": c.copy}
    yield moving("copy, 8192² f32", both_ways, a, copies)
    yield moving("transpose, 8192² f32", both_ways, a.T, {
        OURS: lambda: kernels.transpose(a),
        "Triton": lambda: peers.transpose(a),
        "PyTorch": lambda: a.T.contiguous(),
        "CuPy": lambda: cupy.ascontiguousarray(c.T),
    }, 0)  # fmt: skip
    yield moving("softmax, 8192² f32", both_ways, a.double().softmax(1), {
        OURS: lambda: kernels.softmax(a),
        "Triton": lambda: peers.softmax(a),
        "PyTorch": lambda: a.softmax(1),
    })  # fmt: skip
    expected = functional.layer_norm(a.double(), (SIDE,), weight.double(), bias.double())
    yield moving("layer norm, 8192² f32", both_ways, expected, {
        OURS: lambda: kernels.layer_norm(a, weight, bias),
        "Triton": lambda: peers.layer_norm(a, weight, bias),
        "PyTorch": lambda: functional.layer_norm(a, (SIDE,), weight, bias),
    })  # fmt: skip
    x = torch.rand(1 << 26, device="cuda")
    y = cupy.from_dlpack(x)
    yield moving(
        "sum, 2²⁶ f32",
        x.nbytes,
        x.double().sum(),
        {OURS: lambda: kernels.sum(x), "PyTorch": x.sum, "CuPy": y.sum},
    )
    scans = {OURS: lambda: kernels.cumsum(x), "PyTorch": lambda: x.cumsum(0), "CuPy": y.cumsum}
    yield moving("cumsum, 2²⁶ f32", 2 * x.nbytes, x.double().cumsum(0), scans)
    octets = torch.randint(256, (1 << 28,), device="cuda", dtype=torch.uint8)
    counts = {OURS: lambda: kernels.histogram(octets), "PyTorch": lambda: octets.bincount(minlength=256)}
    yield moving("histogram, 2²⁸ u8", octets.nbytes, octets.bincount(), counts, 0)
    rows = random(65536, 1024)
    sorts = {OURS: lambda: kernels.sort(rows)[1], "PyTorch": lambda: rows.sort()}
    yield moving(
        "sort with indices, 65,536 × 1,024 f32", 4 * rows.nbytes, rows.sort(stable=True)[1], sorts, 0
    )

    def blur_thrice(image):
        for _ in range(3):
            image = ndimage.correlate(image, box)
        return image

    box = cupy.full((3, 3), 1 / 9)
    expected, box = torch.from_dlpack(blur_thrice(c.astype(float))), box.astype(cupy.float32)
    yield moving("blur, 8192² f32", both_ways, expected, {
        OURS: lambda: kernels.blur(a),
        f"{OURS}, reuse off": inside(lambda: Interceptor(Settings.of(reuse=False)), lambda: kernels.blur(a)),
        "cupyx.scipy correlate": lambda: blur_thrice(c),
        "cupyx.scipy uniform_filter": lambda: ndimage.uniform_filter(ndimage.uniform_filter(ndimage.uniform_filter(c))),
    })  # fmt: skip


def matmul_contest(side, dtype):
    a, b = random(side, side, dtype=dtype), random(side, side, dtype=dtype)
    contestants = {OURS: lambda: kernels.matmul(a, b), "cuBLAS": lambda: a @ b}
    if dtype is torch.bfloat16:
        contestants["Triton"] = lambda: peers.matmul(a, b)
        contestants[f"{OURS}, mma.sync"] = without_hopper(contestants[OURS])
    name, tolerance = ("f32", 1e-5) if dtype is torch.float32 else ("bf16", 4e-3)
    return Contest(
        f"matmul, {side}³ {name}", 2 * side**3, "TFLOP/s", a.double() @ b.double(), tolerance, contestants
    )


def attention_contest(causal):
    q, k, v = (random(4, 16, 4096, 128, dtype=torch.bfloat16) for _ in range(3))

    def pytorch(backend, dtype=torch.bfloat16):
        arrays = [x.to(dtype) for x in (q, k, v)]
        return inside(
            lambda: sdpa_kernel(backend),
            lambda: functional.scaled_dot_product_attention(*arrays, is_causal=causal),
        )

    contestants = {
        OURS: lambda: kernels.attention(q, k, v, causal),
        f"{OURS}, mma.sync": without_hopper(lambda: kernels.attention(q, k, v, causal)),
        "PyTorch flash": pytorch(SDPBackend.FLASH_ATTENTION),
        "cuDNN": pytorch(SDPBackend.CUDNN_ATTENTION),
    }
    title = f"{'causal ' * causal}attention, 4×16×4096×128 bf16"
    work = 4 * q.numel() * 4096 / (2 if causal else 1)
    return Contest(title, work, "TFLOP/s", pytorch(SDPBackend.MATH, torch.float32)(), 6e-3, contestants)


def contests():
    yield from streaming_contests()
    yield from (
        matmul_contest(*case)
        for case in [(4096, torch.float32), (4096, torch.bfloat16), (8192, torch.bfloat16)]
    )
    yield from (attention_contest(causal) for causal in (False, True))


def verify(contest):
    for label, run in contest.contestants.items():
        result = run()
        if label.startswith(OURS):
            cube_magic.synchronize()
            expected = contest.expected.double()
            error = ((result.double() - expected).norm() / expected.norm()).item()
            assert error <= contest.tolerance, f"{contest.title}: {label} is off by {error:.2g}"


def seconds(contestants):
    turns = {label: [] for label in contestants}
    for _ in range(ROUNDS):
        for label, run in contestants.items():
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(5_000_000)
            run()
            start.record()
            for _ in range(CALLS_A_TURN):
                run()
            stop.record()
            stop.synchronize()
            turns[label].append(start.elapsed_time(stop) / 1000 / CALLS_A_TURN)
    return {label: statistics.median(times) for label, times in turns.items()}


def main(names):
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}\n")
    print("| Kernel | Contestant | µs | Rate | Our speed over theirs |\n|---|---|---:|---:|---:|")
    for contest in contests():
        if names and not any(name in contest.title for name in names):
            continue
        verify(contest)
        times, title = seconds(contest.contestants), contest.title
        for label, time in times.items():
            rate = contest.work / time / (1e9 if contest.unit == "GB/s" else 1e12)
            ratio = f"{time / times[OURS]:.2f}" if OURS in times and label != OURS else ""
            print(
                f"| {title} | {label} | {time * 1e6:,.0f} | {rate:,.1f} {contest.unit} | {ratio} |",
                flush=True,
            )
            title = ""


if __name__ == "__main__":
    main(sys.argv[1:])
