"""Each back end's lowerings, text in and text out."""

from cube_magic.backends import cpu, cuda, spirv
from tests.golden import golden_cases, outcome


@golden_cases(__file__, (*cuda.CUDA.lowerings, *cpu.CPU.lowerings, *spirv.LOWERINGS))
def test_lowering(run, text, expected):
    assert outcome(run, text) == expected
