"""Tab in a `%%cube` cell. IPython adds what it knows itself: Python's names, the notebook's, and files."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from IPython.utils.tokenutil import token_at_cursor

from cube_magic.notebook.cells import LANGUAGE, is_cube_text
from cube_magic.notebook.editor.variables import Variables, stand_in_for_end, variables_at
from cube_magic.notebook.flags import words_after
from cube_magic.notebook.library import library_names

if TYPE_CHECKING:
    from IPython.core.completer import CompletionContext, SimpleMatcherResult


def complete(context: CompletionContext) -> SimpleMatcherResult:
    """A matcher of IPython 8.6 and later, the first that shows one the whole cell."""
    line = context.text_until_cursor
    text = "\n".join([*context.full_text.split("\n")[: context.cursor_line], line])
    if magic := re.fullmatch(r"\s*(%%cube|%cube_load)\s(?:.*[\s=])?([^\s=]*)", line):
        before = re.split(r"[\s=]+", line[: magic.start(2)])[-2]
        words = words_after(before) if magic[1] == "%%cube" else library_names()
        return _matches(magic[2], dict.fromkeys(words, "param"), only=True)
    head = re.sub(r"\w+$", "", line)
    typed = line[len(head) :]
    if not is_cube_text(text) or "#" in line:
        return _matches(typed, {}, only=False)
    variables = variables_at(text)
    if head.endswith("."):
        owner = type(stand_in_for_end(head[:-1], variables))
        members = {name: _kind_of(getattr(owner, name)) for name in dir(owner) if not name.startswith("_")}
        return _matches(typed, members, only=True)
    names = {name: _kind_of(value) for name, value in LANGUAGE.items()}
    return _matches(typed, names | dict.fromkeys(_keywords(text, variables), "param"), only=False)


vars(complete).update(matcher_api_version=2, matcher_priority=1)


def _matches(typed: str, kinds: dict[str, str], *, only: bool) -> SimpleMatcherResult:
    from IPython.core.completer import SimpleCompletion

    found = [SimpleCompletion(word, type=kind) for word, kind in kinds.items() if word.startswith(typed)]
    return {"completions": found, "matched_fragment": typed, "suppress": only}


def _kind_of(value: object) -> str:
    """In Jedi's words, for which front ends have icons."""
    if isinstance(value, property):
        return "property"
    return "class" if isinstance(value, type) else "function" if inspect.isroutine(value) else "instance"


def _keywords(text: str, variables: Variables) -> Iterator[str]:
    """Of the call whose next argument is being typed."""
    if start := re.search(r"[(,]\s*(?=\w*$)", text):
        name = token_at_cursor(text[: start.end()], start.end())
        if name not in variables and callable(callee := LANGUAGE.get(name)):
            with suppress(ValueError):
                for parameter in inspect.signature(callee).parameters.values():
                    if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                        yield f"{parameter.name}="
