"""The checker against `oracle.py`. Set RACE_ORACLE_SCRIPTS for a longer run."""

import functools
import os

import numpy as np
import pytest

from cube_magic.simulator import batch
from cube_magic.simulator.checks.ordering import release_acquire
from tests.simulator.kernels import kernel_of
from tests.simulator.oracle import BASIC, COPIES, CUBES, HOPPER, RESETS, SIGNALS, STEPS, UNITS, Script

MIXES = {
    "barriers": BASIC,
    "copies": BASIC | COPIES,
    "signals": BASIC | SIGNALS,
    "resets": {"cube": BASIC["cube"], "fence": SIGNALS["fence"], "relaxed": SIGNALS["relaxed"]} | RESETS,
    "hopper": BASIC | HOPPER,
    "all": BASIC | COPIES | SIGNALS | RESETS | HOPPER,
}
START = """
s = SharedMemory(i32, 2)
s[UNIT_POS % 2] = 0
sync_cube()
x = 0
for step in range(len(kinds)):
    kind, place, value = kinds[step], places[step, ABSOLUTE_POS], values[step, ABSOLUTE_POS]
    pass  # A
"""
TILES = f"tiles, barriers = SharedMemory(i32, ({STEPS}, 32)), SharedBarrier(1, {STEPS})"


@functools.cache
def interpreter(mix):
    """Runs a script, with one line for each kind of step."""
    rows = [f"    if kind == {n} and place >= 0: {text}" for n, text in enumerate(MIXES[mix].values())]
    has_tiles = "tile" in MIXES[mix]
    kernel, at = kernel_of(TILES * has_tiles + START + "\n".join(rows), "kinds, places, values, g, flags")
    return kernel.options(arch="sm_90"), dict(enumerate(MIXES[mix], at.A + 1))


@pytest.mark.filterwarnings("ignore::cube_magic.runtime.errors.CompileWarning")
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("seed", range(int(os.environ.get("RACE_ORACLE_SCRIPTS", 6))))
def test_a_script_has_a_finding_just_if_it_has_a_race(mix, seed, monkeypatch):
    kernel, kind_at = interpreter(mix)
    cubes_at_once = 1 + seed % CUBES
    monkeypatch.setattr(batch, "_CUBES", cubes_at_once)
    monkeypatch.setattr(release_acquire, "_FEW_FACTS", 0)
    script = Script(np.random.default_rng(seed), MIXES[mix], cubes_at_once)
    kinds = np.array([list(MIXES[mix]).index(kind) for kind in script.kinds], np.int32)
    report = kernel.check[CUBES, UNITS](kinds, script.places, script.values, *np.zeros((2, 4), np.int32))
    findings = [finding for finding in report.findings if "the cube ends" not in finding.message]
    found = {frozenset(kind_at[line] for line in finding.lines) for finding in findings}
    assert bool(found) == bool(script.races), (findings, script.races)
    assert script.races <= found
