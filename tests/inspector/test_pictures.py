"""From compiled kernels to the data of the picture, and to each form of it."""

import base64
import functools
import re
from dataclasses import replace
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
from bs4 import BeautifulSoup
from nbconvert import HTMLExporter

from cube_magic import CompileError
from cube_magic.inspector import characters
from cube_magic.inspector.cards import cards
from cube_magic.inspector.picture import Barrier
from cube_magic.inspector.survey.blocks import blocks
from cube_magic.inspector.survey.memory import Memory
from cube_magic.inspector.survey.variables import variables
from cube_magic.pipeline import as_written
from examples.kernels import blur_thrice
from tests.inspector import gallery
from tests.support import load

inspection_of = functools.cache(gallery.inspection_of)


def tile(picture, name):
    return next(tile for tile in picture.buffers if tile.name == name)


def lines(picture, lives):
    return [(picture.rows[life.first].line, picture.rows[life.last].line) for life in lives]


def unoptimized(name):
    compiled = inspection_of(name).compiled
    memory = Memory(compiled.allocation)
    return as_written(compiled.function, compiled.specialisation), memory


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", gallery.SOURCES)
def test_no_rectangles_overlap_and_each_holds_its_accesses(name):
    picture = inspection_of(name).picture
    rows = {tile.name: {row for life in tile.lives for row in life.rows} for tile in picture.buffers}
    for a, b in combinations(picture.buffers, 2):
        assert not (a.offset < b.end and b.offset < a.end and rows[a.name] & rows[b.name])
    for each in picture.buffers:
        assert each.writes and each.reads | each.writes <= rows[each.name]
    assert max(picture.live_bytes()) <= picture.headline.size
    ElementTree.fromstring(inspection_of(name).svg())


def test_lives_holds_and_reasons():
    picture = inspection_of("attend").picture
    scores = tile(picture, "scores")
    assert (lines(picture, scores.lives), lines(picture, scores.held)) == ([(19, 26)], [(15, 26)])
    assert lines(picture, tile(picture, "q_tile").held) == [(2, 15)]
    assert scores.reuses and "the barrier on line 15" in scores.reason
    assert picture.conflicts == {(0, 1), (2, 3)}
    assert (picture.peak.size, [row.line for row in picture.rows if row.barrier]) == (32768, [9, 15, 21])


def test_each_pair_has_its_own_reason():
    inspection = inspection_of("attend")
    assert set(inspection.picture.reasons) == set(combinations(range(4), 2))
    assert inspection.why("q_tile", "k_tile") == inspection.picture.reasons[0, 1]
    assert inspection.why("scores", "peaks").startswith("`scores` and `peaks` conflict. `scores` is alive")
    assert "the barrier on line 15" in inspection.why("peaks", "q_tile")
    with pytest.raises(ValueError, match="q_tile, k_tile, scores and peaks"):
        inspection.why("q", "k_tile")


def test_a_large_kernel_has_every_pass_and_its_listings_can_be_had_whole():
    inspection = inspection_of("three_hundred_lines")
    assert "cut short" in inspection.html() and ">promote_slots<" in inspection.html()
    assert all("cut short" not in inspection.whole_listing(tab) for tab in ("IR", "CUDA"))


def test_a_sanitized_export_has_the_picture_in_characters_and_hides_the_rest():
    output = nbformat.v4.new_output("display_data", inspection_of("tiny").mimebundle())
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    html, _ = HTMLExporter(sanitize_html=True).from_notebook_node(notebook)
    page = BeautifulSoup(html, "html.parser")
    rich, plain = page.select(".jp-RenderedHTML > div > div")
    assert re.search(rf"\.{rich['class'][0]} {{\s*display: none", html)
    assert plain.text.startswith("Kernel: rescale") and plain.text.endswith(inspection_of("tiny").text())
    assert "█" in plain.select_one(".ansi-blue-fg:-soup-contains('●')").text


def test_in_characters_a_buffer_lies_under_the_one_whose_bytes_it_takes():
    drawn = characters.render(blur_thrice._launcher.preview().inspect().picture, 48)
    lines = BeautifulSoup(f"<pre>{drawn}</pre>", "html.parser").text.split("\n")
    halo, once, twice, thrice = (
        next(found.start() for line in lines if (found := re.search(f"[█●○] {name} ", line)))
        for name in ("halo", "once", "twice", "thrice")
    )
    assert halo == twice != once == thrice
    assert all("sync_cube()" in line for line in lines if re.search(r"barrier \d", line))


def test_helpers_lie_under_their_calls_and_names_take_their_buffers_colours():
    picture = blur_thrice._launcher.preview().inspect().picture
    assert [tile.name for tile in picture.buffers] == ["halo", "once", "twice", "thrice"]
    assert [tile.reuses for tile in picture.buffers] == [(), (), ("halo",), ("once",)]
    calls = [n for n, row in enumerate(picture.rows) if " = blur(" in row.text]
    assert [picture.rows[n + 1].text for n in calls] == ["def blur(src):"] * 3
    stores = [row.names for row in picture.rows if row.text.startswith("dst[y, x]")]
    assert stores == [{"dst": 1, "src": 0}, {"dst": 2, "src": 1}, {"dst": 3, "src": 2}]


def test_a_life_that_wraps_round_a_loop_is_two_rectangles():
    picture = inspection_of("wrapped").picture
    carry = tile(picture, "carry")
    assert lines(picture, carry.lives) == [(4, 7), (15, 15)] and carry.lives[1].wraps_out
    assert carry.when == "lines 4–7, 15, round the loop"
    assert [row.line for row in picture.rows if row.barrier is Barrier.ADDED] == [8]


def test_passes_of_an_unrolled_loop_are_written_out_only_if_they_share_bytes():
    assert [row.caption for row in inspection_of("unrolled").picture.rows if row.caption] == [
        "pass 2",
        "pass 3",
    ]
    assert not any(row.caption for row in inspection_of("unrolled", reuse=False).picture.rows)


def test_an_unproved_barrier_is_marked():
    picture = inspection_of("branches").picture
    assert [row.text for row in picture.rows if row.barrier is Barrier.UNPROVED] == ["sync_cube()"]
    assert not picture.notes


def test_over_the_limit_there_is_a_line_and_advice():
    inspection = inspection_of("too_big")
    assert inspection.picture.peak.size == 131072
    assert 'class="beyond"' in inspection.html()
    (advice,) = inspection.picture.notes
    assert advice.kind == "advice" and "65,536 B" in advice.message


def test_variables_live_from_their_setting_to_their_last_use():
    kernel, memory = unoptimized("attend")
    found = {v.name: v for v in variables(kernel, memory.folded, memory.listing)}
    picture = inspection_of("attend").picture
    assert lines(picture, found["top"].lives) == [(3, 26)] and not found["top"].divergent
    assert lines(picture, found["m"].lives) == [(22, 26)] and found["m"].divergent
    assert lines(picture, found["j"].lives) == [(13, 14), (18, 19), (23, 26)]


def test_the_graph_has_the_sources_branches_and_marks_the_divergent():
    kernel, memory = unoptimized("branches")
    graph = blocks(kernel, memory.listing)
    last = [memory.listing.rows[block.rows[-1]].line if block.rows else "end" for block in graph]
    edges = {line: [last[n] for n in block.successors] for line, block in zip(last, graph)}
    assert edges == {
        **{3: [4, 5], 4: ["end"], 5: [9, 14], 9: [16], 14: [16], 16: [17, 23], 17: [18, 19], 18: [23]},
        **{19: [21, 22], 21: [16], 22: [16], 23: [24, 25], 24: [25], 25: ["end"], "end": []},
    }
    assert [line for line, block in zip(last, graph) if block.divergent] == [17, 18, 19, 21, 22, 24]


def test_the_text_is_the_same_for_every_gpu():
    assert inspection_of("too_big").text() == inspection_of("too_big", arch="sm_90").text()


def test_users_text_stays_text():
    inspection = inspection_of("hostile")
    page = Page(inspection.html())
    assert "script" not in page.tags and "onerror" not in page.attributes
    assert page.text.count("</script><script>alert(1)</script>") >= 2 and "note='</style><b>'" in page.text
    still = re.search(r"base64,([^\"]+)", inspection.html())[1]
    assert "</script><script>" in "".join(ElementTree.fromstring(base64.b64decode(still)).itertext())


def test_the_page_has_no_ids_so_two_can_share_a_notebook():
    assert not {"id", "for", "href"} & Page(inspection_of("tiny").html()).attributes


CROWDED = "\n".join(
    [
        "@cube\ndef crowded(x: Array[f32]):\n    v = x[UNIT_POS]",
        *(
            f"    s{n} = SharedMemory(f32, 256); s{n}[UNIT_POS] = sqrt(v * x[UNIT_POS + {n}] + 1.5) / (v + 2)\n"
            f"    sync_cube(); v = s{n}[255 - UNIT_POS] + s{max(0, n - 2)}[UNIT_POS] * x[2 * UNIT_POS + {n}]"
            for n in range(40)
        ),
        *(f"    x[UNIT_POS + {n}] = v * {n}" for n in range(18)),
    ]
)


@pytest.mark.parametrize(
    "source", [gallery.SOURCES["hundred_lines"], CROWDED], ids=["plain", "forty buffers"]
)
def test_a_hundred_lines_take_under_200_kb(source):
    assert len(source.splitlines()) > 100
    bundle = gallery.kernel_of(source)._launcher.preview().inspect().mimebundle()
    assert sum(len(form.encode()) for form in bundle.values()) < 200_000


def test_it_saves_as_svg_and_as_one_whole_page(tmp_path):
    inspection = inspection_of("forty_buffers")
    inspection.save(tmp_path / "k.html")
    inspection.save(tmp_path / "k.svg")
    assert "cut short" in inspection.html() and "cut short" not in (tmp_path / "k.html").read_text("utf-8")
    assert ElementTree.parse(tmp_path / "k.svg").getroot().tag.endswith("svg")
    with pytest.raises(ValueError, match=r"\.html or \.svg"):
        inspection.save(tmp_path / "k.png")


def test_a_kernel_that_cannot_be_built_is_drawn_with_the_reason():
    def build():
        raise CompileError(None, "too few registers")

    picture = replace(inspection_of("tiny"), build=build).picture
    assert picture.headline.registers is None and picture.notes[0].message.endswith(": too few registers")


def test_named_barriers_limit_occupancy():
    kernel = load("@cube(arch='sm_90')\ndef k(n: int):\n    sync_named(n, 32)").k
    _, _, occupancy, limit = cards(kernel._launcher.preview(cube_dim=32).inspect().picture)
    assert (occupancy.details, limit.value) == (("4 of 32 cubes per SM",), "Barriers")


def test_the_ir_after_any_pass():
    inspection = inspection_of("branches")
    assert "slot_store" in inspection.ir("frontend") and "slot_store" not in inspection.ir("promote_slots")
    with pytest.raises(ValueError, match="promote_slots"):
        inspection.ir("mem2reg")


def test_a_kernel_whose_global_has_changed_is_drawn_as_it_was_compiled():
    module = load(
        "N = 8\n@cube\ndef k(x: Array[f32]):\n    s = SharedMemory(f32, N)\n    s[0] = 1\n    x[0] = s[0]"
    )
    compiled = module.k._launcher.preview()
    module.globals["N"] = "no size"
    assert "f32[8]" in compiled.inspect().html() and "Only the last pass" in compiled.inspect().html()


def test_a_nested_function_shows_only_its_own_lines_and_a_lambda_none():
    module = load(
        """
        @cube
        def k(x: Array[f32]):
            s = SharedMemory(f32, 256)
            def put(value):
                s[UNIT_POS] = value
                sync_cube()
            get = lambda: s[0]
            put(x[0])
            x[1] = get()
        """
    )
    picture = module.k._launcher.preview().inspect().picture
    assert [row.line for row in picture.rows] == [2, 3, 4, 5, 6, 7, 8, 4, 5, 6, 9]
    assert (picture.buffers[0].writes, picture.buffers[0].reads) == ({8}, {10})


def test_many_findings_flag_every_line_in_a_few_notes():
    kernel = load("@cube\ndef k(x: Array[i32]):\n" + "    x[0] += UNIT_POS\n" * 20).k
    report = kernel.check[1, 32](np.zeros(1, np.int32))
    picture = replace(kernel.compile(cube_dim=32).inspect(), report=report).picture
    found = [note for note in picture.notes if note.kind == "finding"]
    assert len(found) == 4 and found[-1].message.startswith("207 more")
    assert {picture.rows[row].line for note in found for row in note.rows} == set(range(3, 23))
