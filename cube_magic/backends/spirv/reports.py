"""Faults and printed text. A unit keeps its first fault in registers, and reports it when it ends."""

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.backends.spirv.binary import Storage
from cube_magic.backends.spirv.function import Cell, Function
from cube_magic.backends.spirv.interface import REPORTS_BINDING, Mishap, Report, is_known_to_host
from cube_magic.backends.spirv.memory import Memory
from cube_magic.backends.spirv.values import Val, select, words_of
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.records import FAULT_HEADER_WORDS, PRINT_LOG_WORDS, sites
from cube_magic.ir.types import U32

_PASSES_BETWEEN_LOOKS = 256


def _detail_words(check: Op) -> list[int]:
    """Where the words of its details go in the record, for those that the host does not know."""
    return [
        2 * (FAULT_HEADER_WORDS + number) + word
        for number, detail in enumerate(check.operands[1:])
        if not is_known_to_host(detail)
        for word in range(detail.scalar.size // 4 or 1)
    ]


class Reports:
    def __init__(self, f: Function, kernel: KernelIR, unit: Val, cube: Sequence[Val]) -> None:
        self.f = f
        self.memory = Memory(
            f.module.bound_array(REPORTS_BINDING, Storage.BUFFER, f.module.scalar(U32), 4), Storage.BUFFER
        )
        self._position = [unit, *cube]
        self._site_of = {op: number for number, op in enumerate(sites(kernel), start=1)}
        checks = [op for op in self._site_of if op.kind is ops.CHECK]
        self.polls = bool(checks) and any(op.kind is ops.POLL for op in kernel.walk())
        """Then a fault is reported at once, since another unit may be spinning until it hears of one."""
        self._site = Cell(f.u32(0))
        self._passes = Cell(f.u32(0))
        kept = () if self.polls else sorted({word for check in checks for word in _detail_words(check)})
        self._details = {word: Cell(f.u32(0)) for word in kept}

    def check(self, op: Op, operands: Sequence[Val]) -> Val:
        holds, *details = operands
        unknown = (x for x, detail in zip(details, op.operands[1:]) if not is_known_to_host(detail))
        words = dict(zip(_detail_words(op), (word for x in unknown for word in words_of(x))))
        is_first = ~holds & self._site.value.eq(0)
        self._site.value = select(is_first, self._site_of[op], self._site.value)
        if self.polls:
            self._report(is_first, self._site.value, words)
        else:
            for at, word in words.items():
                self._details[at].value = select(is_first, word, self._details[at].value)
        return holds

    def must_leave(self) -> Val:
        """Whether this unit has faulted, or, as it asks now and then, any other."""
        leaves = Cell(self._site.value.ne(0))
        self._passes.value += 1
        with self.f.when((self._passes.value % _PASSES_BETWEEN_LOOKS).eq(0)):
            leaves.value |= self.memory.atomic("Load", self.f.u32(Report.CLAIM)).ne(0)
        return leaves.take()

    def mishap(self, happened: Val, which: Mishap) -> None:
        """It outranks a fault, which it may have caused."""
        with self.f.when(happened):
            self.memory.atomic_store(self.f.u32(Report.MISHAP), self.f.u32(which))

    def finish(self) -> None:
        site = self._site.value
        if not self.polls and site.known is None:
            self._report(site.ne(0), site, {at: cell.value for at, cell in self._details.items()})
        if self.f.adapter.cuts_loops_short:
            self.mishap(~self._loops_still_repeat(), Mishap.LOOP_CUT_SHORT)

    def _report(self, faulted: Val, site: Val, details: dict[int, Val]) -> None:
        f, memory = self.f, self.memory
        position = {2 * number: word for number, word in enumerate(self._position, start=1)}
        with f.when(faulted), f.when(memory.atomic("Exchange", f.u32(Report.CLAIM), f.u32(1)).eq(0)):
            for at, word in ({Report.SITE.value: site} | position | details).items():
                memory.write(f.u32(at), word)

    def _loops_still_repeat(self) -> Val:
        """The driver's allowance of passes is for the whole shader, so once it is spent this loop makes one."""
        f = self.f
        passes = Cell(f.zeros[0])
        with f.loop() as loop:
            passes.value = passes.value * 3 + 1
            f.jump_if(passes.value > 1, loop.end)
        return passes.take() > 1

    def print(self, op: Op, operands: Sequence[Val]) -> None:
        f, memory = self.f, self.memory
        entry, count = [f.u32(self._site_of[op]), *operands], f.u32(Report.LOG)
        with f.when(memory.atomic("Load", count) < PRINT_LOG_WORDS):  # or the count could wrap
            at = memory.atomic("IAdd", count, f.u32(len(entry))) + 1
            with f.when(at + len(entry) <= PRINT_LOG_WORDS):
                for number, value in enumerate(entry):
                    for half, word in enumerate(words_of(value)):
                        memory.write(at * 2 + (Report.LOG + 2 * number + half), word)
