"""A kind of value is one class and its rules. This one is a dual number, which carries its derivative."""

import ast
from dataclasses import dataclass

import numpy as np

from cube_magic.frontend.python.operators import apply
from cube_magic.frontend.python.text import printed
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.tracer import implements
from cube_magic.frontend.trace.values import RunTime
from tests.language.kernels import error_of, kernel_of


@dataclass(eq=False, slots=True)
class Dual(RunTime):
    value: object
    slope: object

    def describe(self):
        return "a dual number"

    def parts(self):
        return self.value, self.slope

    def layout(self):
        return Dual

    def rebuilt(self, parts):
        return Dual(*parts)

    def filled_with(self, number):
        return number, 0


def variable(x):
    raise NotImplementedError


implements(variable)(lambda t, x: Dual(x, 1))
rule(Dual, "__getattr__")(lambda t, dual, name: getattr(dual, name))
rule(Dual, "__bool__")(lambda t, dual: dual.value)
rule(Dual, "stand_ins")(lambda t, dual: [complex])
rule(Dual, "printed")(lambda t, dual, spec, spelling: printed(t, dual.parts(), spec, spelling))


@rule(Dual, "__mul__", "__rmul__")
def product(t, a, b):
    b = b if isinstance(b, Dual) else Dual(b, 0)
    slope = apply(t, ast.Add, apply(t, ast.Mult, a.slope, b.value), apply(t, ast.Mult, a.value, b.slope))
    return Dual(apply(t, ast.Mult, a.value, b.value), slope)


def test_it_goes_through_loops_containers_and_helpers(backend, capsys):
    body = """
        def times(a, b): return a * b
        x, power = variable(n), 1
        for _ in range(4):
            power = times(power, x)
        chosen = [(power, 2 * x)[n - 3]]
        out[:] = chosen[0].value, chosen[0].slope, bool(x), isinstance(x, complex)
        print(power)
    """
    kernel_of(body, "out, n", variable=variable)[1, 1](out := np.zeros(4, np.int32), 3)
    assert out.tolist() == [81, 108, 1, 1]
    assert capsys.readouterr().out == "(81, 108)\n"


def test_what_it_has_no_rule_for_is_an_error():
    for use, says in (
        ("len(x)", "has no length"),
        ("x[0]", "cannot be indexed"),
        ("x + 1", "a number is needed"),
    ):
        error = error_of(f"x = make(n)\ny = {use}", make=variable)
        assert says in error.message and "a dual number" in error.message
