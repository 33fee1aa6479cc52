"""The syntax of expressions. What they mean is decided in the modules that these rules call."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cube_magic.diagnostics import CompileError
from cube_magic.frontend.builtins import PLACES_TAKEN, TAKE_A_STREAM, TAKE_ITERATORS
from cube_magic.frontend.host.evaluation import in_python
from cube_magic.frontend.memory import access
from cube_magic.frontend.numbers.promotion import boolean, truth
from cube_magic.frontend.python.attributes import locate_attribute
from cube_magic.frontend.python.calls import call
from cube_magic.frontend.python.containers import as_dict
from cube_magic.frontend.python.iteration import Stream, each, visit
from cube_magic.frontend.python.operators import apply, compare
from cube_magic.frontend.python.special_methods import is_true
from cube_magic.frontend.syntax import misuse, unsupported
from cube_magic.frontend.syntax.assignment import assign
from cube_magic.frontend.trace.control import branch
from cube_magic.frontend.trace.scope import Scope, assigned_in
from cube_magic.frontend.trace.static_values import not_known, static_key
from cube_magic.frontend.trace.tracer import Tracer, syntax
from cube_magic.frontend.trace.values import Closure, Generator
from cube_magic.frontend.trace.variables import bind, read_name, refuse_foreign
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.language.annotations import LostName, meaning_inside, unaliased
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
    return t.own(items) if isinstance(node, ast.List) else _as_set(t, items)


def _as_set(t: Tracer, items: list[Any]) -> Any:
    static_key(t, items)
    return t.own(in_python(t, set, items))


def _items(t: Tracer, nodes: Sequence[ast.expr]) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        items += each(t, t.evaluate(node.value)) if isinstance(node, ast.Starred) else [t.evaluate(node)]
    return items


@syntax(ast.Dict)
def dictionary(t: Tracer, node: ast.Dict) -> Any:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values):
        result |= as_dict(t, t.evaluate(value) if key is None else [(t.evaluate(key), t.evaluate(value))])
    return t.own(result)


@syntax(ast.Slice)
def slice_(t: Tracer, node: ast.Slice) -> slice:
    return slice(*(part and t.evaluate(part) for part in (node.lower, node.upper, node.step)))


@syntax(ast.Yield, ast.YieldFrom)
def yield_(t: Tracer, node: ast.Yield | ast.YieldFrom) -> None:
    if (yielded := t.scope.frame.yielded) is None:
        raise t.error(*unsupported.syntax(node))
    value = node.value and t.evaluate(node.value)
    t.allow_change(yielded)
    yielded += each(t, value) if isinstance(node, ast.YieldFrom) else [value]


@syntax(ast.NamedExpr)
def walrus(t: Tracer, node: ast.NamedExpr) -> Any:
    if node.target.id not in t.scope.owned:
        raise t.error("`:=` inside a comprehension is not supported in a kernel", "Write a `for` statement.")
    bind(t, node.target.id, t.evaluate(node.value))
    return t.scope.variables[node.target.id]


@syntax(ast.Name)
def name(t: Tracer, node: ast.Name) -> Any:
    return t.objects.read_whole(read_name(t, node))


@syntax(ast.Subscript, ast.Attribute)
def read_part(t: Tracer, node: ast.Subscript | ast.Attribute) -> Any:
    return t.objects.read_whole(access.fetch(t, _locate_part(t, node)))


def locate(t: Tracer, node: ast.expr) -> Any:
    """Evaluates an expression, but stops short of reading an element that it names, or all of a container."""
    if not isinstance(node, ast.Name | ast.Subscript | ast.Attribute):
        return t.evaluate(node)
    t.step()
    with t.at(node):
        return t.on_device(read_name(t, node) if isinstance(node, ast.Name) else _locate_part(t, node))


def _locate_part(t: Tracer, node: ast.Subscript | ast.Attribute) -> Any:
    misuse.refuse_form(t, node)
    if isinstance(node, ast.Attribute):
        refuse_foreign(t, node)
        return locate_attribute(t, locate(t, node.value), node.attr)
    base, index = locate(t, node.value), t.evaluate(node.slice)
    if isinstance(base, CubeFunction):
        raise t.error("a kernel cannot launch another", f"Call it as a helper: {base.name}(...).")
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
        return branch(t, is_true(t, result), lambda: chain(right, position + 1), lambda: False)

    return chain(t.evaluate(node.left), 0)


@syntax(ast.IfExp)
def conditional(t: Tracer, node: ast.IfExp) -> Any:
    return branch(t, condition(t, node.test), lambda: t.evaluate(node.body), lambda: t.evaluate(node.orelse))


@syntax(ast.Call)
def call_expression(t: Tracer, node: ast.Call) -> Any:
    return call_as_written(t, callee_of(t, node), node)


def callee_of(t: Tracer, node: ast.Call) -> Any:
    misuse.refuse_form(t, node)
    return t.evaluate(node.func)


def call_as_written(t: Tracer, callee: Any, node: ast.Call) -> Any:
    args: list[Any] = []
    for position, argument in enumerate(node.args):
        if position < PLACES_TAKEN.get(id(callee), 0) and not isinstance(argument, ast.Starred):
            args.append(locate(t, argument))
        elif position == 0 and id(callee) in TAKE_A_STREAM and isinstance(argument, ast.GeneratorExp):
            args.append(_stream(t, argument))
        elif id(callee) in TAKE_ITERATORS and not isinstance(argument, ast.Starred):
            args.append(iterable(t, argument))
        else:
            args += _items(t, [argument])
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = t.evaluate(keyword.value)
        more = {keyword.arg: value} if keyword.arg else as_dict(t, value)
        if twice := [name for name in more if name in kwargs]:
            raise t.error(f"the argument `{twice[0]}` is given twice")
        kwargs |= more
    misuse.refuse_arguments(t, callee, node, args)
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
        kinds(
            a.arg,
            kind,
            default=t.evaluate(d) if d else kinds.empty,
            annotation=annotation_of(t, a.annotation),
        )
        for a, kind, d in rows
    ]
    returns = annotation_of(t, getattr(node, "returns", None))
    return Closure(t.tick(), node, t.scope, inspect.Signature(parameters, return_annotation=returns))


def annotation_of(t: Tracer, node: ast.expr | None) -> Any:
    """It may be meant for a type checker alone, so what cannot be evaluated is no error."""
    if node is None:
        return None
    if any(
        isinstance(x, ast.Attribute) or (isinstance(x, ast.Name) and t.scope.owner_of(x.id))
        for x in ast.walk(node)
    ):
        try:
            return unaliased(t.evaluate(node))
        except CompileError:
            return None
    meaning = meaning_inside(node, t.scope.function, t.objects.reads)
    if isinstance(meaning, LostName):
        raise t.error(str(meaning))
    return meaning


@syntax(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def comprehension(t: Tracer, node: Comprehension) -> Any:
    items = [*each(t, _generator(t, node))]
    if isinstance(node, ast.SetComp | ast.DictComp):
        return _as_set(t, items) if isinstance(node, ast.SetComp) else t.own(as_dict(t, items))
    return t.own(items) if isinstance(node, ast.ListComp) else tuple(items)


def iterable(t: Tracer, node: ast.expr) -> Any:
    """What is about to be gone through. A generator expression there computes each item when its turn comes."""
    return _generator(t, node) if isinstance(node, ast.GeneratorExp) else t.evaluate(node)


def _scope_of(t: Tracer, node: Comprehension) -> Scope:
    return Scope(t.scope.frame, assigned_in(g.target for g in node.generators), t.scope, t.scope.function)


def _element(t: Tracer, node: Comprehension) -> Any:
    return (
        (t.evaluate(node.key), t.evaluate(node.value))
        if isinstance(node, ast.DictComp)
        else t.evaluate(node.elt)
    )


def _generator(t: Tracer, node: Comprehension) -> Generator:
    scope, outermost = _scope_of(t, node), iterable(t, node.generators[0].iter)

    def passes(test: ast.expr) -> bool:
        if not isinstance(holds := condition(t, test), Constant):
            hint = "Only sum, min, max, any and all can filter at run time."
            raise not_known(t, boolean(holds), "the `if` of a comprehension", hint)
        return bool(holds.number)

    def items(source: Any, depth: int) -> Iterator[Any]:
        clause, is_last = node.generators[depth], depth + 1 == len(node.generators)
        for item in each(t, source):
            with t.within(scope):
                assign(t, clause.target, item)
                if not all(map(passes, clause.ifs)):
                    continue
                found = _element(t, node) if is_last else iterable(t, node.generators[depth + 1].iter)
            yield from (found,) if is_last else items(found, depth + 1)

    return Generator(t.tick(), lambda: items(outermost, 0))


def _stream(t: Tracer, node: ast.GeneratorExp) -> Stream:
    outermost = iterable(t, node.generators[0].iter)

    def feed(consume: Callable[[Any], None], depth: int = 0) -> None:
        if depth == len(node.generators):
            consume(t.evaluate(node.elt))
            return
        clause = node.generators[depth]

        def keep_if(tests: list[ast.expr]) -> None:
            if tests:
                branch(t, condition(t, tests[0]), lambda: keep_if(tests[1:]))
            else:
                feed(consume, depth + 1)

        def take(item: Any) -> None:
            assign(t, clause.target, item)
            keep_if(clause.ifs)

        visit(t, iterable(t, clause.iter) if depth else outermost, take)

    return Stream(_scope_of(t, node), feed)
