"""Runs a random kernel in its arena and watches every byte. Nothing here reads the allocator's reasoning.

python -m tests.allocator.arena_trial 10000 [--first SEED] [--transfers]
"""

import argparse
import inspect
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cube_magic import CompileError, pipeline
from cube_magic.ir.memory import ArrayParam, ScalarParam
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.types import I32, SCALAR_OF_DTYPE, Space
from cube_magic.language.function import CubeFunction
from cube_magic.simulator.batch import Grid
from cube_magic.simulator.launch import run
from cube_magic.simulator.machine import Watcher
from cube_magic.simulator.scheduler import Meeting
from cube_magic.targets import TARGETS
from tests.allocator.random_kernels import MAX_BUFFERS, UNITS, random_kernel
from tests.allocator.random_transfers import random_transfers
from tests.support import load


def arguments_of(seed):
    rng = np.random.default_rng(seed)
    return {
        "out": np.zeros(UNITS, np.int32),
        "stamps": np.zeros((MAX_BUFFERS, UNITS), np.int32),
        "flags": np.array([rng.integers(4), *rng.integers(2, size=2)], np.int32),
        "n": int(rng.choice([0, 1, 2, 2, 2, 3])),
        "source": rng.integers(1, 256, 64, np.int32),
        "due": np.zeros((MAX_BUFFERS, UNITS), np.int32),
        "groups": np.zeros((2, UNITS), np.int32),
        "blocks": np.zeros((2, 16, 16), np.float16),
        "sink": np.zeros((4, 32), np.int32),
    }


def _parameter(name, example):
    if isinstance(example, int):
        return ScalarParam(name, I32)
    return ArrayParam(name, SCALAR_OF_DTYPE[example.dtype], example.ndim)


PARAMETERS = {name: _parameter(name, example) for name, example in arguments_of(0).items()}


class Unsafe(AssertionError):
    pass


class ByteWatcher(Watcher):
    """Fails if two buffers touch one byte with no barrier between that every remaining unit came to.

    A copy touches its bytes from its start to its wait. The simulator's own guard would also object to the reads
    of dead contents that these kernels make and discard.
    """

    def begin(self, machine):
        self.batch = machine.batch
        self.users = {}
        self.in_flight = defaultdict(Counter)

    def access(self, access):
        self.touch(access.op, access.block.name, self.bytes_of(access))

    def copy_issued(self, access):
        self.access(access)
        self.in_flight[access.block.name].update(self.bytes_of(access))

    def copy_landed(self, access):
        self.in_flight[access.block.name] -= Counter(self.bytes_of(access))

    def bulk_began(self, bulk):
        self.touch(bulk.op, bulk.block.name, bytes_of_bulk(bulk))
        self.in_flight[bulk.block.name].update(bytes_of_bulk(bulk))

    def bulk_ended(self, bulk, units):
        self.in_flight[bulk.block.name] -= Counter(bytes_of_bulk(bulk))

    def barrier(self, op, meeting, present, absent):
        if meeting is Meeting.CUBE and not absent.any():
            self.users = {name: set(held) for name, held in self.in_flight.items()}

    def bytes_of(self, access):
        if access.block.space is not Space.SHARED:
            return []
        starts = self.batch.pick(access.offset, access.mask) + access.block.address
        return (starts[:, None] + np.arange(access.width)).ravel().tolist()

    def touch(self, op, name, touched):
        for other, theirs in self.users.items():
            if other != name and not theirs.isdisjoint(touched):
                raise Unsafe(f"`{other}` and `{name}` race for a byte on line {op.span.line}")
        self.users.setdefault(name, set()).update(touched)


def bytes_of_bulk(bulk):
    return [bulk.block.address + start + byte for start in bulk.starts for byte in range(bulk.size)]


@dataclass
class Trial:
    """One kernel, optimized but not yet allocated."""

    seed: int
    source: str
    kernel: KernelIR

    @classmethod
    def of(cls, seed, write=random_kernel):
        """None for the few kernels that are refused. Barriers may be divergent, and copies never awaited."""
        source = write(seed)
        options = pipeline.Options(checked=seed % 2 == 0)
        function = load(source).kernel
        parameters = tuple(map(PARAMETERS.get, inspect.signature(function).parameters))
        specialisation = pipeline.Specialisation(parameters, (UNITS, 1, 1), I32, TARGETS["sm_90"], options)
        try:
            kernel, *_ = pipeline._translate(CubeFunction(function), specialisation, pipeline._look_away)
        except CompileError as error:
            if "no write" not in error.message and "No barrier can be added" not in error.message:
                raise
            return None
        for optimize in pipeline.PASSES:
            optimize(kernel)
        return cls(seed, source, kernel)

    def allocated(self, reuse):
        kernel = self.kernel.copy()
        allocation = pipeline.allocate(kernel, reuse=reuse)
        pipeline._apply(allocation, kernel)
        return kernel, allocation

    def check(self, allocated=None):
        """Raises `Unsafe`, or tells what the layout put to the test."""
        kernel, allocation = allocated or self.allocated(reuse=True)
        shared = any(
            a.offset < b.offset + b.size and b.offset < a.offset + a.size
            for a, b in combinations(allocation.layout.buffers, 2)
        )
        if shared:
            expected = self.output(self.allocated(reuse=False)[0], Watcher())
            if not np.array_equal(self.output(kernel, ByteWatcher(), shuffle=self.seed), expected):
                raise Unsafe("the results differ from those with reuse off")
        return Counter(
            compiled=1, sharing_bytes=int(shared), with_added_barriers=int(bool(allocation.barrier_sites))
        )

    def arguments(self):
        return arguments_of(self.seed)

    def output(self, kernel, watcher, shuffle=None):
        arguments = self.arguments()
        run(Grid(kernel, (1, 1, 1), range(1)), arguments, watcher, shuffle)
        return arguments["out"]


def check_seeds(seeds, write=random_kernel, make=Trial.of):
    counts = Counter()
    for seed in seeds:
        try:
            trial = make(seed, write)
            counts += trial.check() if trial else Counter(refused=1)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{write(seed)}")
            raise
    return counts


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--transfers", action="store_true", help="with copies, tile stores and matrices")
    given = parser.parse_args()
    seeds, totals = range(given.first, given.first + given.count), Counter()
    for start in range(0, len(seeds), 250):
        totals += check_seeds(
            seeds[start : start + 250], random_transfers if given.transfers else random_kernel
        )
        print(dict(totals), flush=True)


if __name__ == "__main__":
    main()
