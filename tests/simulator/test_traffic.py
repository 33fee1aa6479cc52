import json
from pathlib import Path

import numpy as np
import pytest

from cube_magic.simulator.checks.traffic import banks
from tests.simulator.kernels import checked, kernel_of

COLUMN = """
    tile = SharedMemory(f32, (32, {}))
    for row in range(32):
        tile[row, U] = row
    sync_plane()
    out[ABSOLUTE_POS] = i32(tile[U, 3])  # A
"""


# Hardware counters, as `benchmarks/checker_banks.py --save` wrote them.
MEASURED = json.loads(Path(__file__).with_name("nsight_h200.json").read_text())["patterns"]


@pytest.mark.parametrize("pattern", MEASURED, ids=lambda pattern: f"{pattern['width']} B, {pattern['name']}")
def test_costs_are_those_that_nsight_compute_measured(pattern):
    places, width = np.array([pattern["places"]]), pattern["width"]
    offset, mask = places * width, places >= 0
    for access in ("read", "write"):
        ways = banks.ways(offset, mask, width, banks.phases(offset, mask, width, may_pair=access == "read"))
        assert (ways.sum(), ways.sum() - np.count_nonzero(ways)) == (
            pattern[access],
            pattern[f"{access} conflicts"],
        )
    for_the_places = 4
    assert banks.sectors(offset, mask, width)[0] + for_the_places == pattern["sectors"]


@pytest.mark.parametrize(
    ("element", "ways"), [("u8", 2), ("f16", 4), ("f32", 8), ("f64", 8), ("Vector[f32, 4]", 8)]
)
def test_every_eighth_element_conflicts_by_its_width(element, ways):
    run = checked(f"s = SharedMemory({element}, 256)\ns[8 * U] = 1  # A\nsync_cube()\nx = s[0]", units=32)
    assert run.report.bank_conflicts == {run.at.A: ways}


def test_a_column_conflicts_unless_the_tile_is_padded():
    run = checked(COLUMN.format(32), cubes=3, units=32)
    assert run.report.bank_conflicts == {run.at.A: 32}
    assert checked(COLUMN.format(33), units=32).report.bank_conflicts == {}
    worst = run.report.bank_map(run.at.A)
    assert (worst.requests, worst.transactions, worst.least) == (3, 96, 3)
    assert [(lane.element, lane.bank) for lane in worst.bank_map.lanes] == [
        (f"tile[{u}, 3]", 3) for u in range(32)
    ]


def test_the_worst_request_of_any_cube_and_plane_is_kept():
    run = checked(
        """
        s = SharedMemory(i32, 256)
        stride = 4 if CUBE_POS == 2 and PLANE_POS == 1 else 1
        s[U * stride] = 1  # A
        """,
        cubes=4,
        units=50,
    )
    worst = run.report.bank_map(run.at.A)
    assert (worst.ways, worst.transactions, worst.least) == (3, 10, 8)
    assert (worst.bank_map.cube, worst.bank_map.plane, len(worst.bank_map.lanes)) == (2, 1, 18)


def test_a_vector_wider_than_an_instruction_counts_as_several():
    run = checked("s = SharedMemory(Vector[f32, 8], 32)\ns[U] = Vector[f32, 8](1.0)  # A", units=32)
    worst = run.report.bank_map(run.at.A)
    assert (worst.ways, worst.transactions, worst.least) == (2, 16, 8)


@pytest.mark.parametrize(
    ("index", "made", "least"),
    [
        ("UNIT_POS", 4, 4),
        ("31 - UNIT_POS", 4, 4),
        ("UNIT_POS + 1", 5, 4),
        ("UNIT_POS * 8", 32, 4),
        ("3", 1, 1),
    ],
)
def test_global_transactions_against_the_least(index, made, least):
    kernel, at = kernel_of(f"x = g[{index}]  # A", "g: Array[i32]")
    assert kernel.check[5, 32](np.zeros(256, np.int32)).global_transactions == {at.A: (5 * made, 5 * least)}


def test_accesses_for_each_unit():
    report = checked(COLUMN.format(33), cubes=2, units=32).report
    assert report.per_unit == {"global writes": 1, "shared reads": 1, "shared writes": 32}
