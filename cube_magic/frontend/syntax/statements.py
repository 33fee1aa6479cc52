"""The syntax of statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import count
from typing import Any

from cube_magic.frontend.host.evaluation import too_many
from cube_magic.frontend.memory import access
from cube_magic.frontend.python.calls import call
from cube_magic.frontend.python.iteration import for_each, unroll
from cube_magic.frontend.python.operators import compare, in_place
from cube_magic.frontend.python.special_methods import is_true
from cube_magic.frontend.python.text import fault_message
from cube_magic.frontend.syntax.assignment import assign, destination
from cube_magic.frontend.syntax.expressions import (
    annotation_of,
    call_as_written,
    callee_of,
    closure,
    condition,
    iterable,
)
from cube_magic.frontend.syntax.lost_results import refuse_if_dropped, refuse_if_not_stored
from cube_magic.frontend.trace.control import block, branch, jump, leave_kernel, loop, nothing
from cube_magic.frontend.trace.limits import MAX_UNROLL
from cube_magic.frontend.trace.scope import Target, names_of_loop
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import Tracer, syntax
from cube_magic.frontend.trace.values import describe, is_static
from cube_magic.frontend.trace.variables import bind
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.nodes import FALSE, TRUE, Value
from cube_magic.language.types import comptime, element_of


@syntax(ast.Pass)
def pass_(t: Tracer, node: ast.Pass) -> None:
    pass


@syntax(ast.Expr)
def expression(t: Tracer, node: ast.Expr) -> None:
    start = len(t.region.ops)
    if isinstance(node.value, ast.Call):
        callee = callee_of(t, node.value)
        value = call_as_written(t, callee, node.value)
    else:
        callee, value = None, t.evaluate(node.value)
    refuse_if_dropped(t, node.value, callee, value, t.region.ops[start:])


@syntax(ast.Assign)
def assignment(t: Tracer, node: ast.Assign) -> None:
    if isinstance(node.value, ast.GeneratorExp) and any(isinstance(x, ast.Name) for x in node.targets):
        raise t.error(
            "a generator cannot be kept for later, since a kernel computes its items where it is written",
            "Write a list, [... for ...], or put the generator inside the call that uses it.",
        )
    value = t.evaluate(node.value)
    for target in node.targets:
        if isinstance(target, ast.Name):
            refuse_if_not_stored(t, node, target.id, value)
        assign(t, target, value)


@syntax(ast.AnnAssign)
def annotated_assignment(t: Tracer, node: ast.AnnAssign) -> None:
    if node.value is None and not isinstance(node.target, ast.Name):
        raise t.error("this is an annotation, and stores nothing: write `=` in place of `:`")
    annotation = annotation_of(t, node.annotation)
    value = None if node.value is None else t.evaluate(node.value)
    if annotation is comptime and not is_static(value):
        raise not_known(t, value, f"`{ast.unparse(node.target)}`")
    if (element := element_of(annotation)) is not None and isinstance(node.target, ast.Name):
        t.scope.pinned[node.target.id] = element
    if node.value is not None:
        assign(t, node.target, value)


@syntax(ast.AugAssign)
def augmented_assignment(t: Tracer, node: ast.AugAssign) -> None:
    with t.at(node.target):
        target = destination(t, node.target)
        old = access.fetch(t, target.locate())
    new = in_place(t, type(node.op), old, t.evaluate(node.value))
    if isinstance(node.target, ast.Name):
        refuse_if_not_stored(t, node, node.target.id, new)
    with t.at(node.target):
        target.write(new)


@syntax(ast.FunctionDef)
def nested_function(t: Tracer, node: ast.FunctionDef) -> None:
    function: Any = closure(t, node)
    for decorator in reversed(node.decorator_list):
        if ast.unparse(decorator).rpartition(".")[2] != "cube":
            function = call(t, t.evaluate(decorator), [function], {})
    bind(t, node.name, function)


@syntax(ast.Return)
def return_(t: Tracer, node: ast.Return) -> None:
    value = None if node.value is None else t.evaluate(node.value)
    if (target := t.scope.frame.returns_to) is not None:
        jump(t, target, value)
    if value is not None:
        raise t.error(
            f"a kernel cannot return {describe(value)}", "Write results to an array argument: out[i] = x."
        )
    leave_kernel(t)


@syntax(ast.If)
def if_(t: Tracer, node: ast.If) -> None:
    holds = condition(t, node.test)
    with t.at(node.test):
        branch(t, holds, lambda: t.execute(node.body), lambda: t.execute(node.orelse))


@syntax(ast.Break, ast.Continue)
def loop_jump(t: Tracer, node: ast.Break | ast.Continue) -> None:
    end, next_pass = t.scope.frame.loops[-1]
    jump(t, end if isinstance(node, ast.Break) else next_pass)


def _run_pass(t: Tracer, body: Sequence[ast.stmt], end: Target, next_pass: Target) -> None:
    loops = t.scope.frame.loops
    loops.append((end, next_pass))
    try:
        t.execute(body)
    finally:
        loops.pop()


def _with_else(t: Tracer, node: ast.For | ast.While, run: Callable[[Target | None], None]) -> None:
    """`run` is told where a `break` goes if that is not simply the loop's end."""

    def then_else(past_else: Target) -> None:
        run(past_else)
        t.execute(node.orelse)

    if node.orelse:
        block(t, then_else)
    else:
        run(None)


@syntax(ast.For)
def for_(t: Tracer, node: ast.For) -> None:
    items = iterable(t, node.iter)

    def run(past_else: Target | None) -> None:
        def body(item: Any, end: Target, next_pass: Target) -> None:
            assign(t, node.target, item)
            _run_pass(t, node.body, past_else or end, next_pass)

        with t.at(node.iter):
            for_each(t, items, names_of_loop(node, t.scope.frame.tree), body)

    _with_else(t, node, run)


@syntax(ast.While)
def while_(t: Tracer, node: ast.While) -> None:
    def run(past_else: Target | None) -> None:
        def body(position: Any, end: Target, next_pass: Target) -> None:
            if not t.compile_time_only:
                t.emit(ops.POLL)
            elif position == MAX_UNROLL:
                raise too_many(t)
            branch(t, condition(t, node.test), nothing, lambda: jump(t, end))
            _run_pass(t, node.body, past_else or end, next_pass)

        with t.at(node.test):
            if t.compile_time_only:
                unroll(t, count(), body)
            else:
                loop(t, names_of_loop(node, t.scope.frame.tree), body)

    _with_else(t, node, run)


@syntax(ast.Assert)
def assert_(t: Tracer, node: ast.Assert) -> None:
    holds = condition(t, node.test)
    # After a guard that returns, `assert False` marks a dead end, and `assert TILE > 8` is still a demand.
    under_control = t.controlled_after(0) or (t.last_return and isinstance(node.test, ast.Constant))

    def fail() -> None:
        message = t.evaluate(node.msg) if node.msg else f"`{ast.unparse(node.test)}` is false"
        template, details = fault_message(t, message)
        if holds == FALSE and not under_control and not details:
            raise t.error(f"assertion failed at compile time: {template.format()}")
        t.check(FALSE, Check(Fault.ASSERTION, message=f"assertion failed: {template}"), *details)
        # What follows may count on the assertion, with no checks of its own.
        leave_kernel(t)

    branch(t, holds, nothing, fail)


@syntax(ast.Match)
def match_(t: Tracer, node: ast.Match) -> None:
    subject = t.evaluate(node.subject)

    def take(case: ast.match_case, end: Target) -> None:
        for part in ast.walk(case.pattern):
            if isinstance(part, ast.MatchAs) and part.name:
                bind(t, part.name, subject)
        branch(t, condition(t, case.guard) if case.guard else TRUE, lambda: run(case, end))

    def run(case: ast.match_case, end: Target) -> None:
        t.execute(case.body)
        jump(t, end)

    def try_cases(end: Target) -> None:
        for case in node.cases:
            with t.at(case.pattern):
                branch(t, _matches(t, case.pattern, subject), partial(take, case, end))

    block(t, try_cases)


def _matches(t: Tracer, pattern: ast.pattern, subject: Any) -> Value:
    match pattern:
        case ast.MatchValue(value):
            return is_true(t, compare(t, ast.Eq, subject, t.evaluate(value)))
        case ast.MatchSingleton(value):
            return is_true(t, compare(t, ast.Is, subject, value))
        case ast.MatchOr(patterns):
            return reduce(t.either, (_matches(t, alternative, subject) for alternative in patterns))
        case ast.MatchAs(inner):
            return _matches(t, inner, subject) if inner else TRUE
    raise t.error(
        "this pattern is not supported in a kernel", "Match on values: case 0, case 1 | 2, or case _."
    )
