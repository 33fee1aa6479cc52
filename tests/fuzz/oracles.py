"""Ways to run a generated program, all of which must agree."""

from dataclasses import dataclass, replace

from cube_magic import KernelFault, pipeline
from cube_magic.analysis.ranges import Ranges
from cube_magic.analysis.ranges.intervals import WHOLE
from cube_magic.backends import Backend
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import Constant, Region
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.printer import print_kernel
from cube_magic.ir.rewrite import expand
from cube_magic.ir.types import I32, I64, INTEGERS
from cube_magic.runtime.compile.compiled import CompiledKernel
from cube_magic.runtime.launch.binding import bind
from cube_magic.simulator import check, simulate
from tests.support import load


@dataclass
class Outcome:
    fault: KernelFault | None
    arrays: dict | None
    """A faulted launch's are unspecified."""


def outcome(program, launch):
    arguments = program.arguments()
    try:
        launch(arguments)
    except KernelFault as fault:
        return Outcome(fault, None)
    return Outcome(None, {name: arguments[name].tolist() for name in ("own", "twin", "out", "tally")})


def simulated(program, kernel, **options):
    return outcome(program, lambda arguments: simulate(kernel, program.cube_count, arguments, **options))


def compiled(program):
    launcher = load(program.source).kernel._launcher
    return CompiledKernel(launcher.preview(**program.arguments(), cube_dim=program.cube_dim))


def stages(program, *wanted, index_type=I32, plane_dim=32):
    """A verified copy of the IR after each of the wanted stages of the pipeline."""
    function = load(program.source).kernel
    params = bind(function, (), program.arguments()).params
    params = tuple(replace(param, type=index_type) if param.name == "n" else param for param in params)
    specialisation = pipeline.Specialisation(
        params, program.cube_dim, index_type, backend=Backend("sim", plane_dim)
    )
    copies = {}

    def keep(stage, kernel):
        if stage in wanted:
            pipeline.verifier(stage, kernel)
            copies[stage] = kernel.copy()

    pipeline.compile_kernel(function, specialisation, keep)
    return [copies[stage] for stage in wanted]


def some_index_type(program):
    """A launch gets the wide one only for huge arrays, but it is right for any."""
    return I64 if program.data_seed % 4 == 3 else I32


def assert_optimized_agrees(program):
    written, optimized = stages(program, "frontend", "allocate", index_type=some_index_type(program))
    expected, actual = simulated(program, written), simulated(program, optimized, guard_arena=True)
    assert actual.arrays == expected.arrays
    assert fault_site(actual) == fault_site(expected)


def fault_site(outcome):
    return outcome.fault and (type(outcome.fault), outcome.fault.line, outcome.fault.message)


def assert_ranges_hold(program):
    (kernel,) = stages(program, "hoist_invariants", index_type=some_index_type(program))
    stray = simulated(program, with_ranges_asserted(kernel)).fault
    assert stray is None, str(stray)


def assert_text_parses_back(program):
    for kernel in stages(program, "frontend", "allocate"):
        text = print_kernel(kernel)
        reread = parse_kernel(text)
        assert print_kernel(reread) == text
        assert simulated(program, reread).arrays == simulated(program, kernel).arrays


def assert_race_free(program):
    (kernel,) = stages(program, "promote_slots")
    kinds = {finding.kind for finding in check(kernel, program.cube_count, program.arguments()).findings}
    assert kinds <= {"out-of-bounds", "division-by-zero", "assertion"}


def with_ranges_asserted(kernel):
    """Makes every claim of the range analysis a check, and silences the kernel's own checks."""
    ranges = Ranges(kernel)

    def asserted(op):
        build = Builder(Region(), op.span)
        for value, interval in zip(op.operands, ranges.operands(op)):
            if value.op and interval and interval != WHOLE[value.type]:
                wide = value if value.type in INTEGERS else build.value(ops.CAST, value, type=I32)
                low, high = (Constant(wide.type, end) for end in interval)
                holds = build.value(ops.AND, build.value(ops.GE, wide, low), build.value(ops.LE, wide, high))
                claim = Check(Fault.ASSERTION, message=f"{value} is {{}} at `{op.kind}`, outside {interval}")
                build.value(ops.CHECK, holds, wide, type=holds.type, attr=claim)
        if op.kind is ops.CHECK:
            op.kind, op.attr, op.operands = ops.AND, None, op.operands[:1] * 2
        return [*build.region.ops, op]

    expand(kernel, asserted)
    return kernel
