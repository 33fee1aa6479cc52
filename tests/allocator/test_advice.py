"""Advice gives exactly the saving that it names, and the error for too much memory adds up."""

import re
import textwrap

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.advice import advise, apply_edits
from tests.allocator.programs import compile_program, compile_source, kernel_of, run, source_of

LINE = r"line (\d+)(?: of \w+ \(from line \d+\))?"


def follow(source, message):
    """Does what the words say, as a person would."""
    lines = source.splitlines()
    above, below = {}, {}

    def indented(text, like):
        return re.match(r"\s*", lines[like - 1])[0] + text

    for line in re.findall(rf"(?i)add `sync_cube\(\)` above {LINE}", message):
        above.setdefault(int(line), []).append(indented("sync_cube()", int(line)))
    for code, line in re.findall(rf"(?i)add `(\w+\.free\(\))` after the statement on {LINE}", message):
        below.setdefault(end_of_statement(lines, int(line)), []).append(indented(code, int(line)))
    for line, loop in re.findall(
        rf"(?i)move the declaration of `\w+` from {LINE} to the top of the loop on line (\d+)", message
    ):
        below.setdefault(int(loop), []).append(indented(lines[int(line) - 1].strip(), int(loop) + 1))
        lines[int(line) - 1] = ""
    rows = [[*above.get(number, ()), text, *below.get(number, ())] for number, text in enumerate(lines, 1)]
    return "\n".join(text for row in rows for text in row) + "\n"


def end_of_statement(lines, line):
    depth = len(lines[line - 1]) - len(lines[line - 1].lstrip())
    while line < len(lines) and lines[line].startswith(" " * (depth + 1)):
        line += 1
    return line


def checked_advice(source):
    source = textwrap.dedent(source).lstrip("\n")
    compiled = compile_source(source)
    size, advice = compiled.allocation.layout.size, advise(compiled)
    for piece in advice:
        assert piece.saves > 0
        assert f"line {piece.line}" in piece.message and f"{piece.saves:,} B" in piece.message
        assert piece.always_valid == ("valid only if" not in piece.message)
        for changed in (
            follow(source, piece.message),
            "\n".join(apply_edits(source.splitlines(), piece.edits)),
        ):
            after = compile_source(changed)
            assert after.allocation.layout.size == size - piece.saves, changed
            assert len(after.warnings) <= len(compiled.warnings)
            np.testing.assert_array_equal(
                run(kernel_of(changed).on("sim"), 2), run(kernel_of(source).on("sim"), 2)
            )
    return advice


@pytest.mark.parametrize(
    ("program", "saves", "says"),
    [
        ("A! | A? B! | B?", 1024, ["Add `sync_cube()` above line 8"]),
        ("A! | A? if (u < n * 128) { | } B! | B?", 1024, ["Add `sync_cube()` above line 10"]),
        ("A! | A? for (range(u, 256, 256 + n)) { B! } | B?", 1024, ["Add `sync_cube()` above line 8"]),
        ("for { +A +B A! | A? | B! | B? }", 1024, ["Add `sync_cube()` above line 6"]),
        ("for { +A +B A! | A? B! | B? }", 1024, ["above line 6", "above line 9", "Together"]),
        ("A! | A? B! | B? C! | C?", 1024, ["above line 9", "above line 12", "Together"]),
        ("for { A! | A? | B! | B? | }", 1024, ["declaration of `A`", "declaration of `B`", "valid only if"]),
        (
            "for { +B A! | A? | B! | B? | }",
            1024,
            ["Move the declaration of `A` from line 3", "valid only if"],
        ),
        ("for { A! | A? B! | B? }", 1024, ["declaration of `A`", "declaration of `B`", "sync_cube"]),
        ("A! | A? | B! | B? | A! | A?", 1024, ["`A.free()`", "valid only if"]),
        ("A! | for { A? } B! | B? | A! | A?", 1024, ["`A.free()`", "valid only if"]),
        ("for { A! | A? | +B B! | B? | } A! | A?", 1024, ["`A.free()`", "valid only if"]),
    ],
)
def test_advice_saves_what_it_says(program, saves, says):
    best, *_ = checked_advice(source_of(program))
    assert best.saves == saves
    assert all(words in best.message for words in says), best.message


@pytest.mark.parametrize(
    "program",
    [
        "A! | A?",
        "A! | A? | B! | B?",
        "A! B! | A? B?",
        "A! | for { A? | B! | B? | }",
        "A! | for { (A[u] += 1) | B! | B? | } A?",
        "for { if (_ == 0) { A! } | A? | +B B! | B? | }",
        "if (u < 32) { A! sync_plane A? B! sync_plane B? }",
        # These writes cannot replace what is read later.
        "A! | A? | B! | B? | if (u == 0) { (A[0] = 7) } | A?",
        "(R = SharedMemory(i32, (2, 256))) (R[0, u] = u) | "
        "for { (R[1 - _ % 2, u] = u + _) (out[u] += R[_ % 2, 255 - u]) | +B B! | B? | }",
    ],
)
def test_no_advice_where_nothing_helps(program):
    assert advise(compile_source(source_of(program))) == ()


def test_advice_inside_a_helper_counts_for_every_call():
    best, *_ = checked_advice("""
        def twice(x):
            first = SharedMemory(i32, 256)
            first[UNIT_POS] = x
            sync_cube()
            x = first[255 - UNIT_POS]
            second = SharedMemory(i32, 256)
            second[UNIT_POS] = x
            sync_cube()
            x = second[(UNIT_POS + 40) % 256]
            sync_cube()
            return x

        def kernel(out: Array[i32], n: i32):
            out[UNIT_POS] = twice(twice(UNIT_POS))
    """)
    assert (best.line, best.saves, best.span.source.function) == (7, 1024, "twice")


@pytest.mark.parametrize(
    "declarations",
    [
        "(A, B = SharedMemory(i32, 256), SharedMemory(i32, 256))",
        "(make = lambda: SharedMemory(i32, 256)) (A = make()) (B = make())",
    ],
)
def test_a_free_is_advised_however_the_buffer_got_its_name(declarations):
    source = source_of(f"{declarations} for {{ A! | A? | B! | B? | }}")
    (advice,) = checked_advice(re.sub(r"    [AB] = SharedMemory.*\n", "", source))
    assert "`A.free()`" in advice.message and "`B.free()`" in advice.message


@pytest.mark.parametrize(
    "declaration",
    [
        "A = SharedMemory(i32, 256); k = 0",
        "A = SharedMemory(i32, 256)\n    k = len(A)",
        "k = 0\n    T = f32\n    A = SharedMemory(T, 256)\n    T = i32",
        "k = 0\n    A = (SharedMemory(i32, 256), atomic_add(out[u], 1))[0]",
    ],
)
def test_a_declaration_is_not_moved_if_more_would_change_than_its_life(declaration):
    source = source_of("(DECLARE) for { (k += 1) (A[u] = 2**24 + k) | (out[u] += i32(A[0])) | +B B! | B? | }")
    (advice,) = checked_advice(source.replace("DECLARE", declaration))
    assert "`A.free()`" in advice.message


def test_a_free_is_advised_for_a_tile_that_was_copied_in():
    source = """
        def kernel(x: Tensor[i32, 2], out: Array[i32]):
            tile = SharedMemory(i32, (8, 32))
            later = SharedMemory(i32, 256)
            landed = SharedBarrier(1)
            if UNIT_POS == 0:
                copy_tile(tile, x, (0, 0), landed)
            landed.wait(0)
            value = tile[PLANE_POS, 0]
            later[UNIT_POS] = value
            sync_cube()
            out[UNIT_POS] = later[255 - UNIT_POS]
    """
    (advice,) = advise(compile_source(source, arch="sm_90"))
    assert (advice.line, advice.saves, advice.always_valid) == (8, 1024, False)
    assert "`tile.free()`" in advice.message and "has been waited for" in advice.message


def test_a_barrier_is_spelled_as_the_file_spells_it():
    source = source_of("A! | A? B! | B?").replace("sync_cube", "cm.sync_cube")
    (advice,) = advise(compile_source("import cube_magic as cm\ndel sync_cube\n" + source))
    assert "Add `cm.sync_cube()` above line 10" in advice.message


def large(program, length):
    return source_of(program).replace("SharedMemory(i32, 256)", f"SharedMemory(i32, {length})")


def test_advice_gives_the_occupancy_that_it_gains():
    (advice,) = kernel_of(large("A! | A? B! | B?", 8000)).compile(cube_dim=256, arch="sm_86").advice
    assert (advice.saves, advice.occupancy_before.cubes, advice.occupancy_after.cubes) == (32_000, 1, 3)
    assert "occupancy rises from 17% to 50%" in advice.message


@pytest.mark.parametrize(("number", "cubes"), [("1", 8), ("9", 6), ("1 + n", 4)])
def test_occupancy_counts_named_barriers(number, cubes):
    kernel = kernel_of(source_of(f"(sync_named({number}, 256)) A! | A? B! | B?"))
    (advice,) = kernel.compile(cube_dim=256, arch="sm_90").advice
    assert advice.occupancy_after.cubes == cubes
    assert (advice.occupancy_after.limited_by == "barriers") == (cubes < 8)


def too_large(source, **options):
    with pytest.raises(CompileError) as error:
        kernel_of(source).options(**options).compile(cube_dim=256, arch="sm_86")
    needed, allowed, excess = (
        int(n.replace(",", "")) for n in re.findall(r"([\d,]+) B", error.value.message)
    )
    rows = [int(n.replace(",", "")) for n in re.findall(r"(?m)^ +([\d,]+) B  ", error.value.hint)]
    assert (allowed, needed - allowed, sum(rows)) == (101_376, excess, needed)
    return error.value


def test_over_the_limit_names_the_buffers_and_the_line_of_the_peak():
    error = too_large(large("C! | C? | A! B! | A? B?", 16_384))
    assert error.line == 11
    assert "`A`, i32[16384]" in error.hint and "`B`" in error.hint and "`C`" not in error.hint
    assert "at least 29,696 B" in error.hint and "sm_90" in error.hint and "sm_89" not in error.hint


def test_over_the_limit_says_what_would_make_it_fit():
    assert "Add `sync_cube()` above line 8" in too_large(large("A! | A? B! | B?", 16_384)).hint
    assert (
        "Turn reuse on: it then needs 65,536 B"
        in too_large(large("A! | A? | B! | B?", 16_384), reuse=False).hint
    )


def test_over_the_limit_counts_padding():
    source = large("A! B! | A? B?", "16_385, align=128")
    assert re.search(r"124 B  padding", too_large(source).hint)


@pytest.mark.parametrize(("length", "is_given"), [(1, False), (32, True)])
def test_a_saving_of_a_few_bytes_is_not_worth_advice(length, is_given):
    program = f"(f = SharedMemory(i32, {length})) (f[0] = n) | (out[u] = f[0]) A! | A?"
    assert bool(advise(compile_program(program))) == is_given
