"""Every Python example in the manual runs, in the order of its page."""

import re
from pathlib import Path

import pytest

import cube_magic
from cube_magic import kernels
from cube_magic.frontend.trace import limits
from tests.conftest import has_gpu
from tests.support import load

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = ROOT / "docs/reference.md"


def examples_of(page):
    blocks = re.findall(
        r"^```python( gpu)?\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    return [code for needs_gpu, code in blocks if not needs_gpu or has_gpu()]


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = examples_of(page)
    if any("import torch" in block for block in blocks):
        pytest.importorskip("torch")
    if not any(re.search("^%", block, re.MULTILINE) for block in blocks):
        load("\n".join(blocks))
        return
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    try:
        for block in ["%load_ext cube_magic", *blocks]:
            shell.run_cell(block).raise_error()
    finally:
        InteractiveShell.clear_instance()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_by_its_label(page):
    """tests/vulkan runs the one that needs Vulkan, and test_reference.py those of the reference."""
    known = {"python", "python gpu", "sh", "text", *["python vulkan"] * (page.name == "backends.md")}
    known = {"pycon"} if page == REFERENCE else known
    assert set(re.findall(r"^ *```(.+)", page.read_text(encoding="utf-8"), re.MULTILINE)) <= known


def without_examples(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", without_examples(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", without_examples(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def names_in(prose):
    """Those set as code. An ending stands for a relative of a name in its paragraph: `atomic_sub`, `_min`."""
    names = set()
    for paragraph in re.split(r"\n(?=\n|- |\|)", prose):
        words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", paragraph))))
        stems = {stem for word in words for stem in (word, word.rpartition("_")[0])}
        names |= words | {stem + word for word in words if word.startswith("_") for stem in stems}
    return names


def test_a_name_counts_only_if_it_is_code_and_whole():
    names = names_in("The sum is `plane_sum(x)`, or `_max`.\n\n`atomic_add` is apart.")
    assert {"plane_sum", "plane_max", "atomic_add"} <= names
    assert not {"sum", "plane", "max", "atomic_max", "apart"} & names


@pytest.mark.parametrize("module", [cube_magic, kernels], ids=lambda module: module.__name__)
def test_every_public_name_is_in_the_manual(module):
    """In its prose, or imported by an example. The reference has every name, so it does not count."""
    documented = set().union(*(names_in(without_examples(page)) for page in PAGES if page != REFERENCE))
    imports = (
        re.findall(rf"from {module.__name__} import (.*)", "".join(examples_of(page))) for page in PAGES
    )
    documented |= {name for lines in imports for line in lines for name in line.split(", ")}
    assert [name for name in module.__all__ if name not in documented] == []


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ("Items in one unrolled loop", limits.MAX_UNROLL),
        ("Operations after inlining", limits.MAX_OPS),
        ("Steps of compile-time evaluation", limits.MAX_STEPS),
        ("Depth of helper calls", limits.MAX_CALL_DEPTH),
        ("depth of branches and loops", limits.MAX_NESTING),
        ("Local arrays", limits.MAX_LOCAL_BYTES / 1024),
        ("one table", limits.MAX_TABLE_BYTES / 1024),
        ("Shared buffers", limits.MAX_SHARED_BUFFERS),
        ("A compile-time integer", limits.MAX_LITERAL_BITS),
    ],
)
def test_the_stated_limits_are_the_real_ones(row, limit):
    table = (ROOT / "docs/language.md").read_text(encoding="utf-8").partition("\n## Limits")[2]
    stated = re.search(rf"{row}[^|\n]*\| ([\d,]+)", table)[1]
    assert int(stated.replace(",", "")) == limit
