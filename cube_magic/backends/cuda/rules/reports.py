"""Checks, polls and prints, which reach the host as ir/records.py says.

A check costs a test and a few conditional moves: the unit keeps its first fault in registers, goes on, and
reports when it leaves the kernel. Only the unit that claims the record writes it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cube_magic.backends.cuda.plan import Plan
from cube_magic.backends.cuda.rules.inputs import ARGUMENT_ROLES, member_read_by
from cube_magic.backends.cuda.syntax import Expr, call, literal
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.ir import ops
from cube_magic.ir.arguments import Role
from cube_magic.ir.attributes import Fault
from cube_magic.ir.nodes import Constant, Op, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.records import FAULT_HEADER_WORDS, PRINT_LOG_WORDS

_PASSES_BETWEEN_POLLS = 1024

_FAULT_STRUCT = """\
struct Fault : FirstFault<{word}, {count}> {{
  const Arguments& args;
  __device__ __forceinline__ Fault(const Arguments& args) : args(args) {{}}
  __device__ __forceinline__ ~Fault() {{ report(); }}
  __device__ __forceinline__ void report() const {{
    if (site == 0 || atomicCAS(args.{claim}, 0, 1) != 0) return;
    volatile u64* details = args.{record} + {header};
    switch (site) {{
{cases}    }}
    finish_fault_record(args.{record}, args.{tag}, site);
  }}
}};"""


def fault_struct(plan: Plan) -> list[str]:
    """The type of the kernel's `fault`, which knows how to complete each site's details."""
    checks = [op for op in plan.site_of if op.kind is ops.CHECK]
    cases: dict[str, list[str]] = {}
    for check in checks:
        if check.operands[1:]:
            cases.setdefault(_reported_details(check, plan), []).append(f"case {plan.site_of[check]}:")
    kept = [_kept_details(check) for check in checks]
    return _FAULT_STRUCT.format(
        word="u64" if any(value.scalar.bits == 64 for values in kept for value in values) else "u32",
        count=max(1, *map(len, kept)),
        claim=plan.member(Role.FAULT_CLAIM),
        record=plan.member(Role.FAULT_RECORD),
        tag=plan.member(Role.FAULT_TAG),
        header=FAULT_HEADER_WORDS,
        cases="".join(f"      {' '.join(labels)} {write}; break;\n" for write, labels in cases.items()),
    ).split("\n")


def report_before_waiting(w: Writer) -> None:
    """A unit that has faulted must not wait in silence for one that spins until it hears of a fault."""
    if w.plan.listens and not w.has_just_reported:
        w.statement("fault.report();")
        w.has_just_reported = True


@contextmanager
def listening_for_faults(w: Writer) -> Iterator[str]:
    """Gives the head of a loop that is started again for ever, unless the launch has faulted meanwhile.

    A test of the count inside one endless loop doubled the time of a tight one.
    """
    w.statement("while (true) {")
    with w.indented():
        count = w.plan.names.fresh("pass")
        yield f"for (int {count} = 0; {count} < {_PASSES_BETWEEN_POLLS}; ++{count})"
        w.line(f"if (launch_has_faulted(args.{w.plan.member(Role.FAULT_CLAIM)})) return;")
    w.line("}")


def _kept_details(check: Op) -> list[Value]:
    """Arguments and constant lengths need no register: the site tells them.

    A constant index is kept all the same, or each copy of an unrolled access would need a case of its own.
    """
    details = check.operands[1:]
    lengths = details[1::2] if check.attr.fault is Fault.INDEX else []
    varying = [value for value in details if not (isinstance(value, Constant) and value in lengths)]
    return list(
        dict.fromkeys(value for value in varying if not (value.op and value.op.kind in ARGUMENT_ROLES))
    )


def _reported_details(check: Op, plan: Plan) -> str:
    kept = _kept_details(check)

    def detail(value: Value) -> Expr:
        if value in kept:
            return call(value.scalar.name, f"detail[{kept.index(value)}]")
        if isinstance(value, Constant):
            return literal(value)
        assert value.op is not None
        return Expr(f"args.{member_read_by(value.op, plan)}")

    return call("write_words", "details", *map(detail, check.operands[1:])).text


def _check(w: Writer, op: Op) -> None:
    w.has_just_reported = False
    test = call(
        "fault.check", w[op.operands[0]], w.plan.site_of[op], *(w[value] for value in _kept_details(op))
    )
    if w.uses[op.result]:
        w.define(op.result, test, "ok")
    else:
        w.statement(f"{test};")


def _poll(w: Writer, op: Op) -> None:
    """Of other units' faults the loop hears by `listening_for_faults`."""
    if w.plan.polls:
        w.statement("if (fault.site) return;")


def _print(w: Writer, op: Op) -> Expr:
    log = f"args.{w.plan.member(Role.PRINT_LOG)}"
    return call(
        f"print_values<{PRINT_LOG_WORDS}>", log, w.plan.site_of[op], *(w[value] for value in op.operands)
    )


RULES: dict[OpDef, Rule] = {ops.CHECK: _check, ops.POLL: _poll, ops.PRINT: _print}
