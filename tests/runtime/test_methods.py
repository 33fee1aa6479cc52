import inspect
import pickle

import numpy as np
import pytest

from cube_magic import UNIT_POS, Array, autotune, comptime, cube, f32
from cube_magic.runtime import benchmark

pytestmark = pytest.mark.usefixtures("sim")


class Amplifier:
    def __init__(self, gain):
        self.gain = gain

    @cube
    def louder(self, value):
        return self.gain * value

    @cube
    def apply(self, x: Array[f32]):
        x[UNIT_POS] = self.louder(x[UNIT_POS])

    @autotune(STEP=[1, 2], quiet=True)
    @cube
    def tuned(self, x: Array[f32], STEP: comptime):
        for i in range(STEP):
            x[STEP * UNIT_POS + i] *= self.gain

    @staticmethod
    @cube
    def clear(x):
        x[UNIT_POS] = 0


@pytest.fixture
def x(monkeypatch):
    monkeypatch.setattr(benchmark, "MOST_RUNS", 1)
    return np.ones(4, np.float32)


def test_each_instance_launches_with_its_attributes_as_they_are_now(x):
    first, second = Amplifier(2), Amplifier(3)
    first.apply[1, 4](x)
    second.apply.on("cpu")[1, 4](x=x)
    first.gain = 5
    first.apply[1, 4](x)
    Amplifier.apply[1, 4](second, x)
    assert (x == 90).all()
    first.clear[1, 4](x)
    assert not x.any()


def test_a_method_has_a_kernels_attributes(x):
    apply = Amplifier(2).apply
    assert not apply.check[1, 4](x).findings and (x == 2).all()
    assert apply.check(write=False)[2, 4](x).findings
    assert apply.benchmark[1, 4](x).median > 0 and (x == 2).all()
    assert "apply_kernel" in apply.compile(cube_dim=4).cuda_source
    assert "apply" in apply.inspect().mimebundle()["text/plain"]
    assert dir(apply) == dir(Amplifier.apply) and apply.name == "apply"
    with pytest.raises(TypeError, match=r"apply\.check\[cube_count"):
        apply.check(x)


def test_a_tuned_method(x):
    amplifier, shape = Amplifier(3), (1, lambda c: len(c.x) // c.STEP)
    amplifier.tuned[shape](x)
    assert not amplifier.tuned.on("sim").check[shape](x).findings
    assert amplifier.tuned.benchmark[shape](x).median > 0
    assert (x == 9).all() and amplifier.tuned.best["STEP"] in (1, 2)


def test_it_is_still_a_helper_and_a_method_of_the_host(x):
    amplifier = Amplifier(2)

    @cube
    def through(x, function: comptime):
        x[UNIT_POS] = function(amplifier.louder(x[UNIT_POS]))

    through[1, 4](x, amplifier.louder)
    amplifier.gain = 3
    through[1, 4](x, amplifier.louder)
    assert (x == 36).all() and amplifier.louder(2) == 6
    assert inspect.ismethod(amplifier.louder) and amplifier.louder == amplifier.louder != Amplifier(3).louder


def test_it_pickles_with_its_instance(x):
    pickle.loads(pickle.dumps(Amplifier(7).apply[1, 4]))(x)
    assert (x == 7).all()
