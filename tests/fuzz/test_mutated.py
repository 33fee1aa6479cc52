"""Damaged source compiles, or is refused with a CompileError. Nothing else may come out."""

import ast
import re
import warnings
from contextlib import suppress
from dataclasses import replace

from hypothesis import strategies

import cube_magic
from cube_magic import CompileError, pipeline
from tests.fuzz.kernels import random_program
from tests.fuzz.oracles import compiled
from tests.fuzz.shards import for_all, shards

EXPRESSIONS = (
    *(
        "None",
        "...",
        "'text'",
        "b''",
        "1.5",
        "-1",
        "0",
        "True",
        "2**70",
        "1e999",
        "1j",
        "()",
        "[]",
        "{}",
        "{1}",
    ),
    *(
        "(a, b)",
        "[a, x]",
        "{0: a}",
        "lambda: a",
        "f'{a}'",
        "(z := a)",
        "(k for k in data)",
        "[k for k in range(n)]",
    ),
    *(
        "data",
        "grid",
        "mine",
        "x",
        "undefined",
        "kernel",
        "data[1:]",
        "grid[0]",
        "data[::2]",
        "grid.shape",
        "a.dtype",
    ),
    *(
        "len",
        "range",
        "range(3)",
        "print",
        "min",
        "sum",
        "int",
        "np",
        "np.pi",
        "np.zeros(2)",
        "Vector[f32, 4](x)",
    ),
    *(
        "SharedMemory(f32, 4)",
        "LocalArray(f16, (2, 2))",
        "f16(x)",
        "sync_cube()",
        "data.unchecked",
        "data.view(u8)",
    ),
)
STATEMENTS = (
    *(
        "pass",
        "break",
        "continue",
        "return",
        "return a",
        "del a",
        "global g",
        "raise ValueError",
        "import os",
    ),
    *(
        "a, b = b",
        "a, *b = 1, 2",
        "a: f64 = 0",
        "data = a",
        "a.b = 1",
        "yield a",
        "with a: pass",
        "class C: pass",
    ),
    *(
        "def a(): return b",
        "data.free()",
        "for a in mine: pass",
        "while True: pass",
        "assert a, b",
        "mine[:] = 0",
    ),
)
LANGUAGE = tuple(name for name in cube_magic.__all__ if name != "synchronize")


def mutated(random):
    program = random_program(random)
    source = program.source
    for _ in range(1 + random.randrange(2)):
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            candidate = random.choice((swap_expression, swap_expression, swap_line))(source, random)
            compile(candidate, "<mutant>", "exec")
            source = candidate
    return replace(program, source=source)


def swap_expression(source, random):
    """Puts something else in the place of an expression inside a function."""
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    nodes = [
        n for f in functions for statement in f.body for n in ast.walk(statement) if isinstance(n, ast.expr)
    ]
    node, donor = random.choice(nodes), random.choice(nodes)
    old, name = ast.unparse(node), random.choice(LANGUAGE)
    new = random.choice(
        (
            random.choice(EXPRESSIONS),
            ast.unparse(donor),
            name,
            f"{name}({old})",
            f"{name}({old}, {random.choice(EXPRESSIONS)})",
        )
    )
    lines = source.splitlines(keepends=True)
    line = lines[node.lineno - 1]
    lines[node.lineno - 1] = f"{line[: node.col_offset]}({new}){line[node.end_col_offset :]}"
    return "".join(lines)


def swap_line(source, random):
    lines = source.splitlines(keepends=True)
    inside = [number for number, line in enumerate(lines) if line.startswith(" ")]
    number = random.choice(inside)
    new = random.choice((random.choice(STATEMENTS), lines[random.choice(inside)].strip()))
    lines[number] = re.match(" +", lines[number])[0] + new + "\n"
    return "".join(lines)


def compiles_or_is_refused(program):
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            kernel = compiled(program)
    except CompileError as error:
        assert error.line and error.message
    else:
        pipeline.verifier("allocate", kernel._variant.kernel)
        assert kernel.cuda_source


@shards(by_default=100)
def test_mutated_source_compiles_or_is_refused(shard):
    for_all(shard, strategies.randoms(use_true_random=False).map(mutated), compiles_or_is_refused)
