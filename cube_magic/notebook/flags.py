"""What may follow `%%cube`."""

from __future__ import annotations

import argparse
import re
import shlex
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from IPython.core.error import UsageError

from cube_magic.runtime.devices import PLATFORMS
from cube_magic.runtime.errors import Refusal
from cube_magic.runtime.settings import Settings
from cube_magic.targets import TARGETS

T = TypeVar("T")


@dataclass(frozen=True)
class Flags:
    settings: Settings
    check: bool
    quiet: bool
    export: str | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().rstrip()}")


def cube_size(text: str) -> tuple[int, ...]:
    """Reads `256`, `32,8`, `(32, 8)` and `32x8`."""
    parts = re.split(r"[\s,x×]+", text.strip("()[], "))
    if not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"a cube's size is written as 256 or 32,8, not {text!r}")
    return tuple(map(int, parts))


def _make_parser() -> _Parser:
    parser = _Parser(prog="%%cube", add_help=False, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("--backend", metavar="NAME", help="cuda, cpu, sim or vulkan")
    add("--arch", metavar="sm_86", help="the GPU to lay out for, present or not")
    add("--cube-dim", metavar="32,8", nargs="+", help="the cube's size for compiling without a launch")
    add("--check", action="store_true", help="launch in the checking simulator; findings fail the cell")
    add("--unchecked", action="store_false", dest="checked", help="no bounds checks")
    add("--fast-math", action="store_true", help="approximate math functions, flushed denormals")
    add("--max-registers", metavar="N", type=int, help="a cap on the registers of one unit")
    add("--no-reuse", action="store_false", dest="reuse", help="lay shared buffers end to end")
    add("--quiet", action="store_true", help="no inspector")
    add("--export", metavar="FILE.py", help="write the cell's functions as a module")
    return parser


_PARSER = _make_parser()


def documented(magic: T) -> T:
    """Adds the flags to what `%%cube?` shows."""
    magic.__doc__ = f"{magic.__doc__}\n\n{_PARSER.format_help()}"
    return magic


def words_after(word: str) -> list[str]:
    """What Tab offers: the values of a flag that takes one, or else the flags."""
    actions = {action.option_strings[0]: action for action in _PARSER._actions}
    if word not in actions or actions[word].nargs == 0:
        return list(actions)
    return {"--backend": [platform.name for platform in PLATFORMS], "--arch": list(TARGETS)}.get(word, [])


def read_flags(line: str, defaults: dict[str, Any]) -> Flags:
    """`defaults` has the notebook's configuration, under the names of the options."""
    try:
        # Not by POSIX's rules, which would eat the backslashes of a Windows path.
        words = [word.strip("'\"") for word in shlex.split(line, comments=True, posix=False)]
    except ValueError as error:
        raise UsageError(f"{error} in {line}") from None
    if "--help" in words or "-h" in words:
        raise UsageError(_PARSER.format_help().rstrip())
    given = defaults | vars(_PARSER.parse_args(words))
    check, quiet, export = given.pop("check"), given.pop("quiet"), given.pop("export", None)
    try:
        if isinstance(size := given["cube_dim"], list | str):
            given["cube_dim"] = cube_size(size if isinstance(size, str) else " ".join(map(str, size)))
        return Flags(Settings.of(**given), check, quiet, export)
    except (Refusal, argparse.ArgumentTypeError) as error:
        raise UsageError(str(error)) from None
