"""How a function's bytecode uses its names, which tells what it can read without running it."""

from __future__ import annotations

import dis
from collections.abc import Hashable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Literal, NamedTuple

from cube_magic.language.function import CubeFunction
from cube_magic.language.syntax_trees import codes_in

Step = tuple[Literal["attribute", "item"], Hashable]


class Use(NamedTuple):
    """`cfg.sizes["tile"]` reads no more of `cfg` than that. What the path ends in may be used in any way."""

    scope: Literal["global", "variable", "import"]
    name: str
    path: tuple[Step, ...] = ()


@lru_cache(maxsize=1024)
def uses_in(code: CodeType) -> tuple[Use, ...]:
    """In the function and in those that it defines."""
    return tuple(
        dict.fromkeys([*_own_uses(code), *(use for inner in codes_in(code) for use in uses_in(inner))])
    )


@lru_cache(maxsize=1024)
def words_in(code: CodeType) -> frozenset[str]:
    """The names of all the attributes that it may ask for."""
    words = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
    if any(step.opname == "MATCH_CLASS" for step in _instructions(code)):
        words.add("__match_args__")
    return frozenset(words.union(*map(words_in, codes_in(code))))


def has_instruction(code: CodeType, name: str) -> bool:
    is_here = any(step.opname == name for step in _instructions(code))
    return is_here or any(has_instruction(inner, name) for inner in codes_in(code))


def names_read(function: FunctionType) -> set[str]:
    """The words in a function, and in the helpers that it names as globals."""
    functions = [function]
    for current in functions:
        for scope, name, _ in uses_in(current.__code__):
            value = current.__globals__.get(name) if scope == "global" else None
            helper = value.function if isinstance(value, CubeFunction) else value
            if isinstance(helper, FunctionType) and helper not in functions:
                functions.append(helper)
    return {word for each in functions for word in words_in(each.__code__)}


@lru_cache(maxsize=16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _own_uses(code: CodeType) -> Iterator[Use]:
    steps = _instructions(code)
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = (argument.argval for argument in steps[at - 2 : at])
            yield Use("import", "." * level + step.argval)
            if not names:  # `import a.b` gives `a`.
                yield Use("import", step.argval.partition(".")[0])
        elif step.opname.endswith("_GLOBAL") or step.opname == "LOAD_NAME":
            if step.argval.isidentifier():  # pytest's rewritten `assert` has names such as `@pytest_ar`.
                yield Use("global", step.argval, _path(steps, at))
        elif "LOAD_FAST" in step.opname or step.opname.endswith("DEREF"):
            # One instruction may take two variables.
            *others, last = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            yield from (Use("variable", name) for name in others)
            yield Use("variable", last, _path(steps, at))


def _path(steps: list[dis.Instruction], at: int) -> tuple[Step, ...]:
    """The attributes and constant items that are taken, at once, of what an instruction loads."""
    path: list[Step] = []
    while "LOAD" in steps[at].opname or path:
        step, after = (*steps[at + 1 : at + 3], steps[-1], steps[-1])[:2]
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(("attribute", step.argval))
            at += 1
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and (
            after.opname == "BINARY_SUBSCR" or (after.opname, after.argrepr) == ("BINARY_OP", "[]")
        ):
            path.append(("item", step.argval))
            at += 2
        else:
            break
    return tuple(path)
