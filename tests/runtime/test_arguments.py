import enum
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

from cube_magic import bf16
from cube_magic.ir.types import I32, I64
from cube_magic.runtime.arrays.libraries import view_of
from tests.runtime.kernels import floats, kernels
from tests.support import load

VIEWS = {
    "transposed": lambda a: a.T,
    "every other": lambda a: a[::2, ::2],
    "reversed": lambda a: a[::-1, ::-1],
    "inner": lambda a: a[1:-1, 1:-2],
    "one row": lambda a: a[2:3],
    "one column": lambda a: a[:, 3:4],
    "fortran": np.asfortranarray,
}


def test_any_view_reads_as_its_contiguous_copy(anywhere):
    k = kernels()
    for view in [*VIEWS.values(), lambda a: np.broadcast_to(a[0], (5, 8))]:
        src = view(floats(6, 8))
        dst = np.zeros(src.shape, np.float32)
        k.copy[1, 64](src, dst)
        np.testing.assert_array_equal(dst, 2 * src)


def test_writing_a_view_changes_its_elements_and_no_others(anywhere):
    k = kernels()
    for name in VIEWS.keys() - {"fortran"}:
        whole, expected = -floats(6, 8), -floats(6, 8)
        src = floats(*VIEWS[name](whole).shape)
        k.copy[1, 64](src, VIEWS[name](whole))
        VIEWS[name](expected)[...] = 2 * src
        np.testing.assert_array_equal(whole, expected, name)


def test_overlapping_arguments_alias(anywhere):
    k = kernels()
    a, seen = floats(8), floats(1)
    k.reread[1, 1](a, floats(8), seen)
    assert seen[0] == 0
    k.reread[1, 1](a, a[1:], seen)
    assert (seen[0], a[1]) == (5, 7)
    k.scale[1, 8](a, a)
    np.testing.assert_array_equal(a, [2, 14, 6, 8, 10, 12, 14, 16])
    k.scale[1, 4](a[::2], a[1::2], 10)
    np.testing.assert_array_equal(a, [2, 20, 6, 60, 10, 100, 14, 140])


def test_a_read_only_array_is_an_input_and_no_output(anywhere):
    k = kernels()
    frozen, out = floats(4), floats(4)
    frozen.flags.writeable = False
    k.scale[1, 4](frozen, out)
    np.testing.assert_array_equal(out, 2 * floats(4))
    with pytest.raises(ValueError, match=r"`scale` writes to `out`.*read-only"):
        k.scale[1, 4](out, frozen)
    np.testing.assert_array_equal(frozen, floats(4))


def test_empty_arrays_and_zero_cubes_do_nothing(anywhere):
    k = kernels()
    k.scale[0, 32](floats(0), floats(0))
    k.scale[1, 32](floats(0), floats(0))
    out = floats(4)
    k.scale[(4, 0), 32](floats(4), out)
    np.testing.assert_array_equal(out, floats(4))


def test_a_fault_leaves_the_neighbours_alone_and_the_next_launch_works(anywhere):
    k = kernels()
    whole = np.zeros(6, np.float32)
    with pytest.raises(IndexError, match="index 4 is out of bounds for `out`, of length 4") as caught:
        k.poke[1, 1](whole[1:5], 4)
    assert caught.value.line == 18
    k.poke[1, 1](whole[1:5], 3)
    np.testing.assert_array_equal(whole, [0, 0, 0, 0, 1, 0])


def test_printed_text_goes_to_stdout(anywhere, capsys):
    kernels().speak[1, 32](np.array([7], np.int32))
    assert capsys.readouterr().out == "got 7\n"


def test_scalars_arrive_exactly(anywhere):
    k = load("""
        @cube
        def f(x, n, a: f32, b: f16, c: bf16, d: float, e: bool, g: u64, h: i8, i: int):
            x[0], x[1], x[2], x[3] = a, b, c, d
            n[0], n[1], n[2], n[3] = u64(e), g, u64(-h), u64(i)
    """)
    x, n = np.zeros(4), np.zeros(4, np.uint64)
    k.f[1, 1](x, n, 3, 0.1, np.float64(0.1), 0.1, np.True_, 2**64 - 1, -128, i=np.int64(2**40))
    assert x.tolist() == [3.0, float(np.float16(0.1)), float(bf16(0.1)), 0.1]
    assert n.tolist() == [1, 2**64 - 1, 128, 2**40]


def test_vectors_come_from_a_last_axis_or_a_flat_array(anywhere):
    k = load("""
        @cube
        def f(x: Array[Vector[f32, 4]]):
            x[UNIT_POS] = x[UNIT_POS] + len(x)
    """)
    for x in (floats(3, 4), floats(12), floats(6, 4)[::-2]):
        expected = x + 3
        k.f[1, 3](x)
        np.testing.assert_array_equal(x, expected)


misaligned = np.zeros(17, np.uint8)[1:].view(np.float32)
packed_field = np.zeros(4, [("a", "f4"), ("b", "u1")])["a"]


@pytest.mark.parametrize(
    ("annotation", "value", "error", "message"),
    [
        ("Array[f32]", np.zeros(4), TypeError, r"float64.*`p: Array\[f32\]`.*astype\('float32'\)"),
        ("Array[f32]", [1.0, 2.0], TypeError, r"the list \[1.0, 2.0\].*np.array\(..., dtype=np.float32\)"),
        ("Array[f32]", None, TypeError, "got None"),
        ("Array[f32]", 3.0, TypeError, "the float 3.0"),
        ("Array[f32]", floats(2, 2), TypeError, r"rank 2, not 1.*`Tensor`.*\.ravel\(\)"),
        ("Tensor[f32, 2]", floats(4), TypeError, "rank 1, not 2"),
        ("Tensor", np.zeros((1,) * 9), TypeError, "the most is 8"),
        ("Array[float]", np.zeros(4, np.int32), TypeError, "its elements are i32"),
        ("Array[int]", floats(4), TypeError, "its elements are f32"),
        ("Array", np.zeros(4, np.complex64), TypeError, "no type for complex64"),
        ("Array", np.array(["a"]), TypeError, "no type for <U1"),
        ("Array", np.array([None]), TypeError, "no type for object"),
        ("Array[f32]", np.zeros(4, ">f4"), TypeError, "byte order"),
        ("Array[f32]", np.ma.array(floats(4)), TypeError, "mask"),
        ("Array[f32]", misaligned, ValueError, "misaligned"),
        ("Array[f32]", packed_field, ValueError, "steps by 5 bytes"),
        ("Array[Vector[f32, 4]]", floats(6), ValueError, "does not divide"),
        ("Array[Vector[f32, 4]]", floats(2, 3), TypeError, "4 lanes"),
        ("Array[Vector[f32, 4]]", floats(9)[1:], ValueError, "alignment of 16"),
        ("Array[Vector[f32, 4]]", floats(16)[::2], ValueError, "adjacent"),
        ("Array[Vector[f32, 4]]", floats(2, 5)[:, :4], ValueError, "steps by 20 bytes"),
        ("i32", 2**40, ValueError, "1099511627776 for `p: i32`: it does not fit"),
        ("u32", -1, ValueError, "does not fit"),
        ("int", 2**63, ValueError, "does not fit"),
        pytest.param("f32", 10**5000, ValueError, "too large", id="huge"),
        ("i32", 3.0, TypeError, "takes an integer"),
        ("bool", 1, TypeError, "True or False"),
        ("f32", "3", TypeError, "the str '3'"),
        ("f32", floats(1), TypeError, r"\.item\(\)"),
        ("comptime", [1], TypeError, "hashable"),
        ("comptime", floats(1), TypeError, "not a compile-time value"),
        ("", [1, 2], TypeError, r"np\.array"),
    ],
)
def test_a_bad_argument_is_refused_by_name_before_anything_runs(sim, annotation, value, error, message):
    k = load(f"@cube\ndef f(out, p{annotation and ': '}{annotation}):\n    out[0] = 1")
    out = np.zeros(1)
    with pytest.raises(error, match=message) as caught:
        k.f[1, 1](out, value)
    assert "`f` got" in str(caught.value) and "for `p" in str(caught.value)
    assert len(caught.traceback) == 1
    assert out[0] == 0


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [(1, {}, "got 1 argument: missing.*'out'"), (4, {}, "too many"), (2, {"facter": 1}, "facter")],
)
def test_the_wrong_number_of_arguments(sim, args, kwargs, message):
    with pytest.raises(TypeError, match=rf"`scale\(x, out, factor\)`.*{message}"):
        kernels().scale[1, 1](*[floats(1)] * args, **kwargs)


@pytest.mark.parametrize(
    ("shape", "error", "message"),
    [
        (4, TypeError, r"scale\[cube_count, cube_dim\]"),
        ((1, 32, 0, 1024), TypeError, "shared memory is sized for you"),
        ((100 / 32, 32), TypeError, "cdiv"),
        ((-1, 32), ValueError, "cube_count must be at least 0"),
        ((1, 0), ValueError, "cube_dim must be at least 1"),
        (((1, 1, 1, 1), 32), ValueError, "one to three axes"),
        ((1, (64, 32)), ValueError, "2,048 units.*at most 1,024"),
        ((1, (1, 1, 128)), ValueError, "cube_dim is 128 along z"),
        (((1, 65536), 1), ValueError, "cube_count is 65,536 along y.*65,535"),
    ],
)
def test_a_bad_launch_shape(sim, shape, error, message):
    with pytest.raises(error, match=message):
        kernels().scale[shape](floats(1), floats(1))


def test_a_launch_shape_may_hold_numpy_integers_and_lists(sim):
    out = floats(8)
    kernels().scale[np.int64(2), [4, 1]](floats(8), out)
    np.testing.assert_array_equal(out, 2 * floats(8))


def test_an_output_that_overlaps_itself_is_refused(sim):
    for out in (np.broadcast_to(floats(3), (3, 3)), as_strided(floats(5), (3, 3), (4, 4))):
        with pytest.raises(ValueError, match=r"writes to `dst`.*overlap one another"):
            kernels().copy[1, 9](floats(3, 3), out)


@settings(max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-7, 7)), max_size=3))
def test_self_overlap_is_exact(axes):
    shape, strides = [extent for extent, _ in axes], [stride for _, stride in axes]
    places = as_strided(np.arange(200, dtype=np.uint8)[100:], shape, strides)
    assert view_of(places).overlaps_itself() == (len(np.unique(places)) < places.size)


def test_a_parameter_without_an_annotation_takes_its_type_from_the_argument():
    mode = enum.IntEnum("Mode", "A B").B
    k = load("@cube\ndef f(a, b, c, d, e, g, h): pass")
    arguments = k.f.compile(
        floats(2, 2), np.uint8(1), True, 1, 1.0, mode, np.float32
    )._variant.specialisation.arguments
    a, *scalars, g, h = arguments
    assert (str(a.element), a.rank) == ("f32", 2)
    assert [(str(p.type), p.typing) for p in scalars] == [
        ("u8", "own"),
        ("bool", "own"),
        ("i32", "index"),
        ("f64", "literal"),
    ]
    assert g.value is mode and h.value is np.float32


def test_the_index_widens_at_two_to_the_thirty():
    k = kernels()

    def index_type(length=1, stride=4, at=0):
        return k.poke.compile(as_strided(floats(1), (length,), (stride,)), at)._variant.kernel.index_type

    assert index_type(2**28 - 1) is index_type(at=2**30 - 1) is index_type(at=1 - 2**30) is I32
    assert index_type(2**28) is index_type(2, 2**30) is index_type(2, -(2**30)) is I64
    assert index_type(at=2**30) is index_type(at=-(2**30)) is index_type(2**30, 0) is I64
    empty = as_strided(floats(1), (2**20, 0), (2**12, 4))
    assert k.copy.compile(empty, empty)._variant.kernel.index_type is I64
    for cubes, wanted in ((2**20 - 1, I32), (2**20, I64)):
        request = k.poke._launcher.request((cubes, 1024), (floats(1), 0), {})
        assert request.specialisation.index_type is wanted


@pytest.mark.skipif(sys.platform != "linux", reason="relies on pages that are never touched taking no memory")
@pytest.mark.parametrize("where", ["sim", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_element_past_two_to_the_thirty_one(where):
    k = load("@cube\ndef f(a):\n    a[65536, 0] = 9")
    big = np.zeros((65537, 32768), np.uint8)
    k.f.on(where)[1, 1](big)
    assert (big[65536, 0], big[0, 0]) == (9, 0)
