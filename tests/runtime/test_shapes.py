"""Cube counts that are worked out: by `over`, or by a function."""

import pickle

import numpy as np
import pytest

from cube_magic import pipeline, synchronize
from cube_magic.ir.types import I32, I64
from cube_magic.runtime.launch.interception import Interceptor
from cube_magic.runtime.shapes import Covering, count_follows, resized
from tests.runtime.kernels import floats
from tests.support import load

SOURCE = """
    @cube
    def bump(x: Array[f32], STEP: comptime = 1):
        if ABSOLUTE_POS * STEP < len(x):
            for k in range(STEP):
                x[ABSOLUTE_POS * STEP + k] += 1

    @cube
    def paint(image: Tensor[f32, 2]):
        if ABSOLUTE_POS_Y < image.shape[0] and ABSOLUTE_POS_X < image.shape[1]:
            image[ABSOLUTE_POS_Y, ABSOLUTE_POS_X] += 1

    class Adder:
        amount = 2

        @cube
        def add(self, x: Array[f32]):
            if ABSOLUTE_POS < len(x):
                x[ABSOLUTE_POS] += self.amount

    tuned = autotune(STEP=[1, 2], cube_dim=[32, 64], quiet=True)(bump)
"""


def by_step(c):
    return -(-len(c.x) // (c.cube_dim * c["STEP"]))


def shape_of_last(kernel):
    launch = kernel._launcher.latest
    return launch.cube_count, launch.variant.kernel.cube_dim


@pytest.fixture
def k(monkeypatch):
    monkeypatch.setattr("cube_magic.runtime.benchmark.MOST_RUNS", 1)
    return load(SOURCE)


def test_over_gives_each_point_a_unit(k, anywhere):
    x, image = np.zeros(600, np.float32), np.zeros((17, 40), np.float32)
    k.bump.over(len(x))(x)
    k.paint.over((40, 17))(image)
    assert (x == 1).all() and shape_of_last(k.bump) == ((3, 1, 1), (256, 1, 1))
    assert (image == 1).all() and shape_of_last(k.paint) == ((3, 2, 1), (16, 16, 1))
    k.paint.options(cube_dim=(8, 4)).over(image.T.shape)(image)
    k.bump.over(0)(x)
    assert (x == 1).all() and (image == 2).all() and shape_of_last(k.paint) == ((5, 5, 1), (8, 4, 1))


def test_a_function_sees_the_arguments_their_defaults_and_the_cubes_size(k, sim):
    x = np.zeros(100, np.float32)
    k.bump[by_step, 8](x)
    assert shape_of_last(k.bump) == ((13, 1, 1), (8, 1, 1))
    k.bump.options(cube_dim=16)[by_step](x, STEP=2)
    assert shape_of_last(k.bump) == ((4, 1, 1), (16, 1, 1))
    k.bump[by_step, lambda c: 2 * c.STEP](x, 5)
    assert shape_of_last(k.bump) == ((2, 1, 1), (10, 1, 1)) and (x == 3).all()
    k.bump.options(cube_dim=1)[lambda c: (2, 3)](x)
    assert shape_of_last(k.bump) == ((2, 3, 1), (1, 1, 1))


def test_methods_tuned_kernels_checks_benchmarks_and_pickles_take_both_forms(k, sim):
    x, add = np.zeros(64, np.float32), k.Adder().add
    add.over(64)(x)
    add[lambda c: len(c.x) // c.cube_dim // (c.self.amount - 1), 8](x)
    assert not add.check.over(64)(x).findings and (x == 6).all()
    k.tuned.over(64)(x)
    assert not k.tuned.check.over(64)(x).findings and not k.bump.check[by_step, 8](x).findings
    pickle.loads(pickle.dumps(k.bump.over(64)))(x)
    assert k.bump.benchmark.over(64)(x).median > 0 and k.bump.benchmark[by_step, 8](x).median > 0
    assert (x == 10).all()


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        (lambda k, x: k.bump.over(2.5)(x), TypeError, r"the size in `over\(...\)` must be an int"),
        (lambda k, x: k.bump.over(-1)(x), ValueError, "at least 0"),
        (lambda k, x: k.paint.over((1, 2**21))(x[None]), ValueError, "cube_count is 131,072 along y"),
        (lambda k, x: k.bump[by_step](x), TypeError, r"launch with `bump\[cube_count, cube_dim\]"),
        (lambda k, x: k.bump[by_step, 8](), TypeError, "missing a required argument"),
        (lambda k, x: k.bump[1, None](x), TypeError, "cube_dim must be an int"),
    ],
)
def test_a_bad_shape(k, sim, launch, error, message):
    with pytest.raises(error, match=message):
        launch(k, floats(4))


def test_limits_and_the_width_of_indices_follow_the_size_that_was_chosen(k, sim, monkeypatch):
    def index_type(points):
        return k.bump._launcher.request(Covering(points), (floats(4),), {}).specialisation.index_type

    assert (index_type(2**30 - 256), index_type(2**30 - 255)) == (I32, I64)
    monkeypatch.setattr(pipeline, "choose_cube_dim", lambda function: (1, 1, 128))
    with pytest.raises(ValueError, match="cube_dim is 128 along z"):
        k.paint.over(4)(floats(4)[None])


def test_a_chosen_size_shares_its_variant_with_the_same_size_given(k, sim):
    assert k.bump.compile() is k.bump.compile(cube_dim=256)
    assert k.paint.compile(cube_dim=(16, 16)) is k.paint.compile()


def test_repeated_launches_on_a_gpu_work_out_their_counts_anew(k, fake):
    for length in (2, 256, 258, 0, 700):
        x = fake.array(np.zeros(length, np.float32))
        k.bump.over(length)(x)
        k.bump[by_step, 32](x, STEP=2)
        synchronize()
        assert (x.memory == 2).all()
    assert [launch.cube_count[0] for launch in fake.launches] == [1, 1, 1, 4, 2, 5, 3, 11]
    assert len(k.bump._launcher._fast_paths) == 2


def test_an_intercepted_launch_can_be_repeated_under_other_settings(k, sim):
    def count_for(launch, cube_dim, **changes):
        with Interceptor() as interceptor:
            launch(floats(256))
        (call,) = interceptor.calls.values()
        request = call.function._launcher.request(
            resized(call.shape, cube_dim), call.args, call.kwargs | changes
        )
        return count_follows(call.shape), request.cube_count[0]

    assert count_for(k.bump[2, 128], (16, 1, 1)) == (False, 2)
    assert count_for(k.bump.over(256), (16, 1, 1)) == (True, 16)
    assert count_for(k.bump[lambda c: 256 // c.cube_dim[0], (128,)], (16, 1, 1)) == (True, 16)
    assert count_for(k.tuned[by_step], (16, 1, 1), STEP=4) == (True, 4)
