"""The syntax of expressions. What they mean is decided in the modules that these rules call."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from cube_magic.diagnostics import CompileError
from cube_magic.frontend import access
from cube_magic.frontend.assignment import assign
from cube_magic.frontend.attributes import locate_attribute
from cube_magic.frontend.calls import call
from cube_magic.frontend.control import branch
from cube_magic.frontend.functions import PLACES_TAKEN, TAKE_A_STREAM
from cube_magic.frontend.host import in_python
from cube_magic.frontend.inlining import inline, special_method
from cube_magic.frontend.iteration import Stream, each, visit
from cube_magic.frontend.known import not_known
from cube_magic.frontend.names import bind, refuse_foreign
from cube_magic.frontend.numbers import boolean, truth
from cube_magic.frontend.operators import apply, compare, is_true
from cube_magic.frontend.scope import Scope, assigned_in
from cube_magic.frontend.tracer import Tracer, syntax
from cube_magic.frontend.values import Closure, is_static
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.language import TYPE_NAMES
from cube_magic.language.function import CubeFunction

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@syntax(ast.Constant)
def constant(t: Tracer, node: ast.Constant) -> Any:
    return node.value


@syntax(ast.Tuple, ast.List, ast.Set)
def display(t: Tracer, node: ast.Tuple | ast.List | ast.Set) -> Any:
    items = _items(t, node.elts)
    if isinstance(node, ast.Tuple):
        return tuple(items)
    return t.own(items if isinstance(node, ast.List) else in_python(t, set, items))


def _items(t: Tracer, nodes: Sequence[ast.expr]) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        items += each(t, t.evaluate(node.value)) if isinstance(node, ast.Starred) else [t.evaluate(node)]
    return items


@syntax(ast.Dict)
def dictionary(t: Tracer, node: ast.Dict) -> Any:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values):
        in_python(
            t, result.update, t.evaluate(value) if key is None else [(t.evaluate(key), t.evaluate(value))]
        )
    return t.own(result)


@syntax(ast.Slice)
def slice_(t: Tracer, node: ast.Slice) -> slice:
    return slice(*(part and t.evaluate(part) for part in (node.lower, node.upper, node.step)))


@syntax(ast.NamedExpr)
def walrus(t: Tracer, node: ast.NamedExpr) -> Any:
    if node.target.id not in t.scope.owned:
        raise t.error("`:=` inside a comprehension is not supported in a kernel", "Write a `for` statement.")
    bind(t, node.target.id, t.evaluate(node.value))
    return t.scope.variables[node.target.id]


@syntax(ast.Subscript, ast.Attribute)
def read_part(t: Tracer, node: ast.Subscript | ast.Attribute) -> Any:
    return access.fetch(t, _locate_part(t, node))


def locate(t: Tracer, node: ast.expr) -> Any:
    """Evaluates an expression, but stops short of reading an element that it names."""
    if not isinstance(node, ast.Subscript | ast.Attribute):
        return t.evaluate(node)
    with t.at(node):
        return _locate_part(t, node)


def _locate_part(t: Tracer, node: ast.Subscript | ast.Attribute) -> Any:
    if isinstance(node, ast.Attribute):
        refuse_foreign(t, node)
        return locate_attribute(t, t.evaluate(node.value), node.attr)
    base, index = locate(t, node.value), t.evaluate(node.slice)
    if isinstance(base, CubeFunction):
        raise t.error("a kernel cannot launch another", f"Call it as a helper: {base.name}(...).")
    if (method := special_method(t, base, "__getitem__")) and not is_static((base, index)):
        return inline(t, method, [base, index], {})
    return access.locate(t, base, index)


@syntax(ast.BinOp)
def binary(t: Tracer, node: ast.BinOp) -> Any:
    # A long sum leans left; walking down it keeps Python's stack shallow.
    spine = [node]
    while isinstance(spine[-1].left, ast.BinOp):
        spine.append(spine[-1].left)
    result = t.evaluate(spine[-1].left)
    for step in reversed(spine):
        right = t.evaluate(step.right)
        t.span = t.scope.frame.span_of(step)
        result = apply(t, type(step.op), result, right)
    return result


@syntax(ast.UnaryOp)
def unary(t: Tracer, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return boolean(t.compute(ops.NOT, condition(t, node.operand)))
    return apply(t, type(node.op), t.evaluate(node.operand))


def condition(t: Tracer, node: ast.expr) -> Value:
    """An expression of which only the truth matters, so that `a and b` need not give `a` and `b` one type."""
    with t.at(node):
        if isinstance(node, ast.BoolOp):
            return truth(t, _short_circuit(t, node, node.values, lambda part: boolean(condition(t, part))))
        return is_true(t, t.evaluate(node))


@syntax(ast.BoolOp)
def boolean_operator(t: Tracer, node: ast.BoolOp) -> Any:
    return _short_circuit(t, node, node.values, t.evaluate)


def _short_circuit(
    t: Tracer, node: ast.BoolOp, parts: list[ast.expr], value_of: Callable[[ast.expr], Any]
) -> Any:
    result = value_of(parts[0])
    for part in parts[1:]:
        arms = [lambda part=part: value_of(part), lambda result=result: result]
        result = branch(t, is_true(t, result), *(arms if isinstance(node.op, ast.And) else arms[::-1]))
    return result


@syntax(ast.Compare)
def comparison(t: Tracer, node: ast.Compare) -> Any:
    def chain(left: Any, position: int) -> Any:
        right = t.evaluate(node.comparators[position])
        result = compare(t, type(node.ops[position]), left, right)
        if position + 1 == len(node.ops):
            return result
        return branch(t, truth(t, result), lambda: chain(right, position + 1), lambda: False)

    return chain(t.evaluate(node.left), 0)


@syntax(ast.IfExp)
def conditional(t: Tracer, node: ast.IfExp) -> Any:
    return branch(t, condition(t, node.test), lambda: t.evaluate(node.body), lambda: t.evaluate(node.orelse))


@syntax(ast.Call)
def call_expression(t: Tracer, node: ast.Call) -> Any:
    return call_as_written(t, t.evaluate(node.func), node)


def call_as_written(t: Tracer, callee: Any, node: ast.Call) -> Any:
    args: list[Any] = []
    for position, argument in enumerate(node.args):
        if position < PLACES_TAKEN.get(id(callee), 0) and not isinstance(argument, ast.Starred):
            args.append(locate(t, argument))
        elif position == 0 and id(callee) in TAKE_A_STREAM and isinstance(argument, ast.GeneratorExp):
            args.append(_stream(t, argument, at_run_time=True))
        else:
            args += _items(t, [argument])
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = t.evaluate(keyword.value)
        more = {keyword.arg: value} if keyword.arg else in_python(t, dict, value)
        if twice := [name for name in more if name in kwargs]:
            raise t.error(f"the argument `{twice[0]}` is given twice")
        kwargs |= more
    return call(t, callee, args, kwargs)


@syntax(ast.Lambda)
def closure(t: Tracer, node: ast.Lambda | ast.FunctionDef) -> Closure:
    kinds, given = inspect.Parameter, node.args
    positional: list[tuple[ast.arg, Any]] = [(a, kinds.POSITIONAL_ONLY) for a in given.posonlyargs]
    positional += [(a, kinds.POSITIONAL_OR_KEYWORD) for a in given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    rows = [(*row, default) for row, default in zip(positional, defaults)]
    rows += [(given.vararg, kinds.VAR_POSITIONAL, None)] if given.vararg else []
    rows += [(a, kinds.KEYWORD_ONLY, default) for a, default in zip(given.kwonlyargs, given.kw_defaults)]
    rows += [(given.kwarg, kinds.VAR_KEYWORD, None)] if given.kwarg else []
    parameters = [
        kinds(a.arg, kind, default=t.evaluate(d) if d else kinds.empty, annotation=_if_known(t, a.annotation))
        for a, kind, d in rows
    ]
    returns = _if_known(t, getattr(node, "returns", None))
    return Closure(node, t.scope, inspect.Signature(parameters, return_annotation=returns), t.tick())


def annotation_of(t: Tracer, node: ast.expr) -> Any:
    """The language's names win over the globals."""
    if isinstance(node, ast.Name) and node.id in TYPE_NAMES and not t.scope.owner_of(node.id):
        return TYPE_NAMES[node.id]
    return t.evaluate(node)


def _if_known(t: Tracer, annotation: ast.expr | None) -> Any:
    """An annotation may be meant for a type checker alone."""
    try:
        return annotation and annotation_of(t, annotation)
    except CompileError:
        return None


@syntax(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def comprehension(t: Tracer, node: Comprehension) -> Any:
    items: list[Any] = []
    stream = _stream(t, node, at_run_time=False)
    with t.within(stream.scope):
        stream.feed(items.append)
    kind = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict, ast.GeneratorExp: tuple}[type(node)]
    return t.own(in_python(t, kind, items))


def _stream(t: Tracer, node: Comprehension, *, at_run_time: bool) -> Stream:
    scope = Scope(t.scope.frame, assigned_in(g.target for g in node.generators), t.scope, t.scope.function)
    outermost = t.evaluate(node.generators[0].iter)

    def feed(consume: Callable[[Any], None], depth: int = 0) -> None:
        if depth == len(node.generators):
            is_pair = isinstance(node, ast.DictComp)
            consume((t.evaluate(node.key), t.evaluate(node.value)) if is_pair else t.evaluate(node.elt))  # type: ignore[union-attr]
            return
        clause = node.generators[depth]

        def keep_if(tests: list[ast.expr]) -> None:
            if not tests:
                feed(consume, depth + 1)
                return
            passes = condition(t, tests[0])
            if not at_run_time and not isinstance(passes, Constant):
                raise not_known(
                    t,
                    boolean(passes),
                    "the `if` of a comprehension",
                    "Only sum, min, max, any and all can filter at run time.",
                )
            branch(t, passes, lambda: keep_if(tests[1:]))

        def take(item: Any) -> None:
            assign(t, clause.target, item)
            keep_if(clause.ifs)

        iterable = t.evaluate(clause.iter) if depth else outermost
        if at_run_time:
            visit(t, iterable, take)
        else:
            for item in each(t, iterable):
                take(item)

    return Stream(scope, feed)
