"""Whatever a kernel read from outside, changing it changes the next launch."""

import numpy as np
import pytest

from tests.support import load

SETTING = """
    import functools, types
    from dataclasses import dataclass

    K = 1
    WEIGHTS = [1, 5]
    cfg = types.SimpleNamespace(tile=1, inner=types.SimpleNamespace(k=1))

    class Plain:
        size = 1
        def __init__(self): self.k = 1
        def get(self): return self.k
        @property
        def twice(self): return self.k * K

    @dataclass(frozen=True)
    class Record:
        x: int
        def scaled(self): return self.x

    class Named:
        def __init__(self, k): self.k = k
        def __eq__(self, other): return isinstance(other, Named)
        def __hash__(self): return 7

    plain, named = Plain(), Named(1)
    module = types.ModuleType("settings")
    module.k = 1
    def helper(x): return x
    def reads_global(): return K
    def indirect(): return reads_global()
    def tile_of(c): return c.tile
    def from_module(): return module.k
    def defaulted(x, by=1): return x * by

    def make():
        k = 1
        def get(x): return x * k
        def put(new):
            nonlocal k
            k = new
        return get, put
    get, put = make()
"""


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("K", "K = 2"),
        ("1 + (K is True)", "K = True"),
        ("cfg.tile", "cfg.tile = 2"),
        ("cfg.inner.k", "cfg.inner.k = 2"),
        ("WEIGHTS[0]", "WEIGHTS[0] = 2"),
        ("WEIGHTS[n - 1]", "WEIGHTS.insert(0, 2)"),
        ("helper(n)", "helper = reads_twice"),
        ("helper(n)", "helper.__code__ = reads_twice.__code__"),
        ("indirect()", "K = 2"),
        ("tile_of(cfg)", "cfg.tile = 2"),
        ("getattr(cfg, 'tile')", "cfg.tile = 2"),
        ("from_module()", "module.k = 2"),
        ("plain.get()", "plain.k = 2"),
        ("plain.twice", "K = 2"),
        ("named.k", "named = Named(2)"),
        ("Plain.size", "Plain.size = 2"),
        ("Plain().get()", "Plain.get = lambda self: 2"),
        ("Record(n).scaled()", "Record.scaled = doubled"),
        ("defaulted(n)", "defaulted.__defaults__ = (2,)"),
        ("get(n)", "put(2)"),
        ("get(1)", "put(2)"),
        ("abs(n)", "abs = reads_twice"),
    ],
)
def test_the_next_launch_sees_the_change(expression, change):
    source = f"""{SETTING}
    def reads_twice(x): return 2 * x
    def doubled(self): return 2 * self.x

    @cube(backend="sim")
    def kernel(out, n):
        out[0] = {expression}
    """
    module, out = load(source), np.zeros(1, np.int32)
    module.kernel[1, 1](out, 1)
    assert out[0] == 1
    exec(change, module.globals)
    module.kernel[1, 1](out, 1)
    assert out[0] == 2


def test_the_languages_names_win_in_annotations(backend):
    source = """
        from __future__ import annotations
        class Tensor: pass

        @cube
        def kernel(out: Tensor[f32, 2]):
            out[0, 0] = 3
    """
    out = np.zeros((1, 1), np.float32)
    load(source).kernel[1, 1](out)
    assert out[0, 0] == 3


def test_a_kernel_from_a_factory_sees_its_locals(backend):
    source = """
        def make(T, k):
            @cube
            def kernel(out: Array[T]):
                out[0] = k
            return kernel
    """
    make, out = load(source).make, np.zeros(1, np.uint8)
    make(np.uint8, 4)[1, 1](out)
    assert out[0] == 4
    with pytest.raises(TypeError, match="out"):
        make(np.int8, 4)[1, 1](out)
