"""Each pass of the optimizer, text in and text out."""

from cube_magic.optimizer import PASSES, promote_slots
from tests.golden import golden_cases, outcome


@golden_cases(__file__, (promote_slots, *PASSES))
def test_pass(run, text, expected):
    assert outcome(run, text) == expected
