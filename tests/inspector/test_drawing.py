"""Geometry, words and markup, from data made by hand."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cube_magic.inspector import svg, words
from cube_magic.inspector.cards import cards
from cube_magic.inspector.geometry import Scale, label_rows, margin_labels, shortened
from cube_magic.inspector.markup import prose, tag
from cube_magic.inspector.picture import Barrier, Headline, Life, Note, Picture, Row, SharedBuffer, Token
from cube_magic.inspector.survey.history import history
from cube_magic.targets import TARGETS

HEAD = Headline("k", TARGETS["sm_90"], (256, 1, 1), 32768, 57600, registers=32)


def picture(*tiles, rows=8, **head):
    lines = tuple(Row(n + 1, (Token("plain", "x"),), 4 * bool(n)) for n in range(rows))
    return Picture(replace(HEAD, **head), lines, tiles)


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (4, "4 B"),
        (1023, "1,023 B"),
        (1024, "1 KiB"),
        (1536, "1.5 KiB"),
        (16640, "16.25 KiB"),
        (38096, "37.2 KiB"),
    ],
)
def test_sizes_are_rounded_for_people(size, text):
    assert words.rounded(size) == text


def test_the_cards_answer_the_four_questions():
    kernel, memory, occupancy, limit = cards(picture(ran_on="an H100"))
    assert kernel.details == ("256 units", "Ran on an H100")
    assert (memory.value, memory.remark, memory.details[1]) == (
        "32 KiB",
        "43% saved by reuse",
        "Fits in 227 KiB on sm_90",
    )
    assert (occupancy.value, occupancy.remark) == ("75%", "up from 38%")
    assert occupancy.pips == ("kept",) * 3 + ("won",) * 3 + ("empty",) * 2
    assert limit.value == "Shared memory"
    assert cards(picture(registers=128))[3].value == "Registers"


def test_the_scale_is_linear_until_a_buffer_would_vanish():
    even = Scale(picture(SharedBuffer("a", "", 0, 1024), SharedBuffer("b", "", 1024, 3072)))
    assert (even(1024), even(2048), even(4096), even.is_stretched) == (0.25, 0.5, 1, False)
    assert [text for _, text in even.ticks(limit=10**6)] == ["0", "1 KiB", "2 KiB", "3 KiB", "4 KiB"]
    uneven = Scale(picture(SharedBuffer("a", "", 0, 65536), SharedBuffer("b", "", 65536, 4)))
    assert uneven(65540) - uneven(65536) > 0.04 and uneven.is_stretched


def test_bytes_taken_in_turn_on_one_row_count_once():
    tiles = SharedBuffer("a", "", 0, 100, (Life(0, 1),)), SharedBuffer("b", "", 50, 100, (Life(1, 2),))
    assert picture(*tiles, rows=4).live_bytes() == [100, 150, 100, 0]


def test_the_margin_repeats_no_figure_and_an_unused_buffer_is_not_counted():
    tiles = (
        SharedBuffer("a", "", 0, 1030, (Life(0, 2),)),
        SharedBuffer("b", "", 1030, 4, (Life(1, 1),)),
        SharedBuffer("c", "", 0, 0),
    )
    shown = picture(*tiles, rows=3)
    assert [text for _, text in margin_labels(shown)] == ["1.0 KiB", "", ""]
    assert cards(shown)[1].details[0].startswith("2 buffers")


def test_the_still_picture_hides_no_life_under_hatching_and_counts_the_notes_left_out():
    tiles = (
        SharedBuffer("a", "", 0, 64, (Life(0, 2),)),
        SharedBuffer("b", "", 0, 64, (Life(4, 5),), held=(Life(2, 5),)),
    )
    drawing = svg.render(replace(picture(*tiles), notes=(Note("warning", "!"),) * 8))
    assert re.findall(r'rx="5" fill="(.)', drawing) == ["u", "#", "#"]
    assert "And 2 more notes." in drawing


def test_the_still_picture_marks_an_update_and_a_life_that_wraps():
    tile = SharedBuffer(
        "a", "", 0, 64, (Life(1, 3, wraps_out=True),), reads=frozenset({1, 2}), writes=frozenset({1, 3})
    )
    drawing = svg.render(picture(tile))
    assert (drawing.count("<circle"), drawing.count('class="half"'), "↺" in drawing, "↓" in drawing) == (
        3,
        1,
        True,
        False,
    )


def test_a_label_keeps_clear_of_barriers():
    shown = picture(SharedBuffer("a", "", 0, 4, (Life(1, 7),)))
    shown = replace(
        shown, rows=tuple(replace(r, barrier=Barrier.WRITTEN if r.line == 4 else None) for r in shown.rows)
    )
    assert label_rows(shown, shown.buffers[0]) == [Life(4, 7)]


def test_a_long_kernel_folds_its_quiet_lines_and_keeps_each_mark_on_its_line():
    tile = SharedBuffer(
        "a", "", 0, 4, (Life(100, 200),), writes=frozenset({100}), reads=frozenset({102, 200})
    )
    short = shortened(picture(tile, rows=300))
    assert [row.line or row.text for row in short.rows] == [
        *(1, "99 more lines", 101, 102, 103, "97 more lines", 201, "99 more lines")
    ]
    assert (short.buffers[0].lives, short.buffers[0].reads) == ((Life(2, 6),), {4, 6})


def test_text_and_attributes_are_escaped():
    assert tag("p", "", "<&\x1b", title='"><') == '<p title="&quot;&gt;&lt;">&lt;&amp;\ufffd</p>'
    assert prose("`a<b` <i>") == "<code>a&lt;b</code> &lt;i&gt;"


@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=20), min_size=1, max_size=4))
def test_any_texts_come_back_from_their_listing(stages):
    texts = [[str(line) for line in lines] for lines in stages]
    merged = history([("pass", "\n".join(lines)) for lines in texts])
    assert [merged.after(stage) for stage in range(len(texts))] == texts


def test_one_listing_holds_the_text_after_every_pass():
    texts = ["a\nb\nc\n", "a\nc\nd\n", "a\nc\nd\n", "z\nb\nd\n"]
    merged = history([(str(n), text) for n, text in enumerate(texts)])
    assert [merged.after(stage) for stage in range(4)] == [text.split() for text in texts]
    assert [merged.changes(stage) for stage in range(4)] == [(3, 0), (1, 1), (0, 0), (2, 2)]
