"""Tests of passes, text in and text out.

golden/<pass>.ir holds cases: a `=== title` line, the IR, a `---` line, then the IR after the pass, or
`unchanged` where the pass must not fire. With `UPDATE_GOLDEN=1`, pytest rewrites what follows each `---`,
except that it never overwrites an `unchanged`.
"""

import os
import re
from pathlib import Path

import pytest

from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.printer import print_kernel
from cube_magic.ir.verifier import verify

CASE = re.compile(r"^=== ([^\n]*)\n(.*?)^---\n(.*?)\n*(?=^===|\Z)", re.MULTILINE | re.DOTALL)
UNCHANGED = "unchanged"


def outcome(run, text):
    kernel = parse_kernel(text)
    verify(kernel)
    before = print_kernel(kernel, lines=False)
    run(kernel)
    verify(kernel)
    after = print_kernel(kernel, lines=False)
    verify(parse_kernel(after))
    return UNCHANGED if after == before else after.rstrip()


def regenerate(run, path):
    sections = [
        f"=== {title}\n{text}---\n{UNCHANGED if expected == UNCHANGED else outcome(run, text)}\n"
        for title, text, expected in CASE.findall(path.read_text())
    ]
    path.write_text("\n".join(sections))


def golden_cases(test_file, passes):
    """Parametrizes a test by `run`, `text` and `expected`, from the folder `golden` beside its file."""
    params = []
    for run in dict.fromkeys(passes):
        path = Path(test_file).with_name("golden") / f"{run.__name__}.ir"
        if os.environ.get("UPDATE_GOLDEN"):
            regenerate(run, path)
        cases = CASE.findall(path.read_text())
        kinds = {expected == UNCHANGED for _, _, expected in cases}
        assert kinds == {True, False}, f"{path.name} needs a case that fires, and one that must not"
        params += [pytest.param(run, *texts, id=f"{run.__name__}: {title}") for title, *texts in cases]
    return pytest.mark.parametrize(("run", "text", "expected"), params)
