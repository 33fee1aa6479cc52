"""Asynchronous copies hold their buffers until they are complete."""

import pytest

from tests.allocator.programs import compile_source, source_of

WORDS = {
    "copy": "(copy_async(A[u], out[u]))",
    "commit": "(copy_commit())",
    "wait0": "(copy_wait())",
    "wait1": "(copy_wait(1))",
}


def compile_copying(program):
    return compile_source(source_of("+A " + " ".join(WORDS.get(word, word) for word in program.split())))


@pytest.mark.parametrize(
    ("program", "size"),
    [
        ("copy commit wait0 | A? | B! | B?", 1024),
        ("copy commit commit wait1 | B! | B?", 1024),
        ("copy commit wait1 | | B! | B?", 2048),
        ("copy wait0 | B! | B?", 1024),
        ("copy wait1 | B! | B?", 2048),
        ("copy commit | wait0 B! | B?", 2048),
        ("copy commit if { wait0 } | B! | B?", 2048),
        ("copy if { commit } commit wait1 | B! | B?", 2048),
        ("copy commit if (u < n) { wait0 } | B! | B?", 2048),
        ("copy commit if (u < n) { return } wait0 | B! | B?", 2048),
        ("if (u < n) { return } copy commit wait0 | B! | B?", 1024),
        ("copy commit A.free() B! | B?", 2048),
        ("copy commit wait0 A.free() B! | B?", 1024),
        ("B! | B? | copy commit", 1024),
        ("for { +A +B B! | B? | copy commit | }", 2048),
        ("copy commit for { copy commit wait1 | A? | } B! | B?", 2048),
        ("copy commit for { copy commit wait1 | A? | } wait0 | B! | B?", 1024),
    ],
)
def test_size(program, size):
    allocation = compile_copying(program).allocation
    assert allocation.layout.size == size
    assert allocation.reason(*allocation.buffers).may_share == (size == 1024)


def test_the_reason_names_the_missing_wait():
    allocation = compile_copying("copy commit | B! | B?").allocation
    assert "no `copy_wait` surely completes it" in allocation.reason(*allocation.buffers).message


def test_a_read_that_a_copy_may_overtake_is_not_uniform():
    assert not compile_copying(
        "copy commit wait0 | if (A[0] > 0) { | }"
    ).allocation.timeline.unproved_barriers
    assert compile_copying("copy commit | if (A[0] > 0) { | } wait0").allocation.timeline.unproved_barriers


def test_a_copy_raises_alignment():
    program = "(A = SharedMemory(i32, 1024)) (V = Vector[i32, 4]) (copy_async(A.view(V)[u], out.view(V)[u]))"
    assert compile_source(source_of(program)).allocation.layout["A"].align == 16
