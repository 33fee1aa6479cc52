"""Launches that repeat an earlier one by a fast path."""

import math
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from cube_magic import synchronize
from cube_magic.backends.cuda import nvrtc
from cube_magic.language.parameters import Comptime
from cube_magic.runtime.compile import cubins
from cube_magic.runtime.launch import launcher, traits
from cube_magic.runtime.launch.interception import Interceptor
from tests.runtime.kernels import floats, kernels
from tests.support import load


@pytest.fixture(autouse=True)
def no_machine_code(monkeypatch):
    """These tests load many variants, and the stand-in runs none of their cubins."""
    monkeypatch.setattr(
        cubins, "build", lambda source, *_: nvrtc.Binary(b"\x7fELF" + source.text.encode(), 0, 0, 0)
    )


@pytest.fixture
def slow_paths(monkeypatch):
    """The launches that took no fast path."""
    taken, bind = [], launcher.bind
    monkeypatch.setattr(launcher, "bind", lambda *args, **kwargs: taken.append(1) or bind(*args, **kwargs))
    return taken


def assert_as_the_slow_path(fake, slow_paths, kernel, calls):
    """Compares each call with a kernel that learns nothing, before and after the others have been made."""

    def outcome(kernel, shape, args, kwargs):
        fake.launches.clear()
        fake.queues.clear()  # these launches are only compared, and never run
        try:
            kernel[shape](*args, **kwargs)
        except (TypeError, ValueError) as error:
            return str(error)
        return [(handed(launch), launch.cube_count, launch.fields) for launch in fake.launches]

    def handed(launch):
        return launch.function, kernel._launcher.latest.variant, kernel._launcher.latest.cube_count

    naive = kernel.options(checked=True)
    naive._launch = lambda shape, /, *args, **kwargs: naive._launcher._slow_path(
        shape, args, kwargs, learn=False
    )
    expected = [outcome(naive, *call) for call in calls]
    assert [outcome(kernel, *call) for call in calls] == expected
    slow_paths.clear()
    assert [outcome(kernel, *call) for call in reversed(calls)] == expected[::-1]
    refused = sum(isinstance(each, str) or not each for each in expected)
    assert len(slow_paths) <= refused + 2 < len(calls)


def test_a_repeated_launch_takes_a_fast_path_with_its_own_addresses_and_numbers(fake, slow_paths):
    k, x = kernels(), fake.array(floats(4))
    outs = [fake.array(floats(4)) for _ in range(3)]
    with Interceptor() as interceptor:
        for factor, out in zip((1.5, 2.5, -1.0), outs):
            k.scale[1, 4](x, factor=factor, out=out)
    synchronize()
    assert [out.memory[1] for out in outs] == [3, 5, -2] and len(slow_paths) == 1
    assert interceptor.calls[k.scale].kwargs["out"] is outs[2]


def test_a_fast_path_is_never_taken_where_the_slow_path_would_differ(fake, slow_paths):
    source = """
        @cube
        def f(a, b, n: int = 0, small: u8 = 1, x: f32 = 1.0, half: bf16 = 1.0, C: comptime = 1):
            b[0] = a[0] + n + small + x + half + len(repr(C))
    """
    memory = floats(64)
    whole, other = fake.array(memory), fake.array(floats(64))
    a, b = whole[:8], whole[8:16]
    calls = [
        *(((1, 1), (a, second), {}) for second in (b, a, whole[4:12], whole[7:15], whole[9:17], other[:8])),
        *(((1, 1), (first, b), {}) for first in (whole[12:20], whole[16:24], whole[:16:2], whole[:7])),
        ((1, 1), (fake.array(memory.view(np.int32))[:8], b), {}),
        *((shape, (a, b), {}) for shape in ((2, 1), (1, 2), ([1], 1), (0, 1))),
        *(((1, 1), (a, b, n), {}) for n in (1, 2**30, -(2**30), 2**40, 2**63, 2.0, True, np.int8(3), None)),
        *(((1, 1), (a, b), {"small": n}) for n in (2, 255, 256, -1)),
        *(((1, 1), (a, b), {"x": x}) for x in (0.1, 1e300, 2, 10**400, np.float16(0.1))),
        *(((1, 1), (a, b), {"half": x}) for x in (0.1, 1e300, 3, 10**400)),
        *(((1, 1), (a, b), {"C": c}) for c in (1, True, (1,), (True,), ([],))),
        ((1, 1), (b,), {"b": a}),
        ((1, 1), (), {"b": a, "a": b}),
        ((1, 1), (a,), {}),
    ]

    assert_as_the_slow_path(fake, slow_paths, load(source).f, calls)


@pytest.mark.parametrize("annotation", ["Tensor", "Tensor[Vector[f32, 2]]", "Array[Vector[f32, 2]]"])
def test_a_fast_path_packs_what_the_slow_path_would_for_any_extents(fake, slow_paths, annotation):
    source = f"""
        @cube
        def f(a: {annotation}, b: Tensor[f32]):
            b[(0,) * b.ndim] = sum(a.shape) + sum(a.strides) + sum(b.shape) + sum(b.strides)
    """
    memory, rng = floats(96), random.Random(0)

    def array():
        shape = rng.choices([0, 1, 2, 2, 3, 4, 6], k=rng.randint(1, 2))
        view = memory[rng.randrange(0, 60, 2) :][: math.prod(shape)].reshape(shape)
        return fake.array(rng.choice([view, view, view, view.T, view[::-1]]))

    def huge(length):
        return fake.array(as_strided(memory, (length,), (4,)))

    counts = [1, 7, np.int64(2), (3, 2), (3, 65_536), [1, 2, 3], 2**20 - 1, 2**20, 2**31, 1.0]
    calls = [((rng.choice(counts[:2]), 1024), (array(), array()), {}) for _ in range(120)]
    calls += [((count, 1024), (huge(4), fake.array(floats(4))), {}) for count in counts]
    calls += [((1, 1024), (huge(length), huge(4)), {}) for length in (4, 2**28 - 2, 2**28, 2**28 + 2)]
    for start in range(0, len(calls), 45):
        assert_as_the_slow_path(fake, slow_paths, load(source).f, calls[start : start + 45])


def test_a_fast_path_sees_new_globals_and_defaults(fake):
    k, out, x = kernels(), fake.array(np.zeros(1, np.int32)), fake.array(floats(1))
    for k.globals["K"] in (1, 1, 2, 2):
        k.store_k[1, 1](out)
        synchronize()
        assert out.memory[0] == k.globals["K"]
    k.scale[1, 1](x, x)
    k.scale.function.__defaults__ = (5.0,)
    k.scale[1, 1](x, x)
    synchronize()
    assert x.memory[0] == 10


def test_one_fast_path_serves_contiguous_arrays_of_every_length(fake, slow_paths):
    k = kernels()
    for length in range(1, 20):
        k.increment[length, 1](x := fake.array(floats(length)))
        synchronize()
        np.testing.assert_array_equal(x.memory, floats(length) + 1)
    assert len(slow_paths) == 1


@pytest.mark.parametrize(
    "trait",
    [lambda a: a.shape[-1], lambda a: 8 if a.strides[0] % 64 else 9, lambda a: math.gcd(a.shape[0], 4)],
    ids=["kept", "decided on", "as an int"],
)
def test_a_new_trait_is_one_row_and_the_fast_path_guards_it(fake, slow_paths, monkeypatch, trait):
    def row(facts):
        facts.params["N"] = Comptime("N", trait(facts.arrays["a"]))

    monkeypatch.setattr(traits, "TRAITS", [*traits.TRAITS, row])
    kernel = load("@cube\ndef f(a: Tensor[f32, 2], N: comptime = 0):\n    a[0, 0] = N").f
    for shape in [(4, 64), (4, 64), (2, 63), (4, 64), (2, 63)]:
        kernel[1, 1](a := fake.array(np.zeros(shape, np.float32)))
        synchronize()
        assert a.memory[0, 0] == trait(a)
    assert len(slow_paths) == 2
