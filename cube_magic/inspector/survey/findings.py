"""The checking simulator's report, on the rows of the picture."""

from __future__ import annotations

from collections.abc import Iterator

from cube_magic.inspector import words
from cube_magic.inspector.picture import BankMap, Note
from cube_magic.inspector.survey.listing import Listing
from cube_magic.simulator.report import BANK_WIDTH, BANKS, Others, Report, Traffic
from cube_magic.wording import place


def notes(report: Report, listing: Listing) -> Iterator[Note]:
    for finding in report.digest:
        rows = tuple(sorted({listing.row_of(span) for span in finding.spans}))
        times = f" It happened {finding.count:,} times." * (finding.count > 1)
        message = finding.message[0].upper() + finding.message[1:].removesuffix(".") + "." + times
        where = "" if isinstance(finding, Others) else place(finding.spans[-1])
        yield Note("finding", message, rows, where, finding.kind)
    for row, traffic in _worst_by_row(report, listing).items():
        if traffic.ways > 1:
            message = (
                f"A plane’s {traffic.access} of `{traffic.buffer}` has a {traffic.ways}-way bank conflict. "
                f"{traffic.hint}"
            )
            yield Note("warning", message, (row,), place(traffic.span), f"{traffic.ways}-way")
    yield Note("note", " ".join([f"Checked {report.summary}.", *report.notes]))


def bank_maps(report: Report, listing: Listing) -> list[BankMap]:
    return [_bank_map(row, traffic) for row, traffic in _worst_by_row(report, listing).items()]


def _worst_by_row(report: Report, listing: Listing) -> dict[int, Traffic]:
    mapped = sorted((traffic for traffic in report.traffic if traffic.bank_map), key=lambda t: t.ways)
    return dict(sorted({listing.row_of(traffic.span): traffic for traffic in mapped}.items()))


def _bank_map(row: int, traffic: Traffic) -> BankMap:
    request = traffic.bank_map
    assert request is not None
    phases: dict[int, list[dict[int, list[int]]]] = {}
    for access in request.lanes:
        banks = phases.setdefault(access.phase, [{} for _ in range(BANKS)])
        for word in range(access.word, access.word + -(-request.width // BANK_WIDTH)):
            banks[word % BANKS].setdefault(word, []).append(access.lane)
    worst = max(phases.values(), key=lambda banks: max(map(len, banks)))
    elements = list(dict.fromkeys(f"`{access.element}`" for access in request.lanes))
    remark = (
        f"Plane {request.plane} of cube {request.cube} {'reads' if traffic.access == 'read' else 'writes'} "
        f"{words.listed(elements, 3)}. Each column is a bank, and each box a word with the lane that wants it; "
        "a bank serves one word at a time."
    )
    if len(phases) > 1:
        remark += f" So wide an access goes in {len(phases)} phases, of which this is the worst."
    return BankMap(row, traffic.ways, tuple(tuple(map(tuple, bank.values())) for bank in worst), remark)
