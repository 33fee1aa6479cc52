"""Source text as lines of tokens, by Pygments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import groupby
from typing import Any

from pygments import token
from pygments.lexer import Lexer, RegexLexer
from pygments.lexers.python import PythonLexer

from cube_magic.inspector.markup import Markup, join, tag
from cube_magic.inspector.picture import Token

COLOURS = 8


def _lexer(keywords: str, *rules: tuple[str, Any]) -> Lexer:
    """For generated text, which is long and regular. Pygments' own lexer of CUDA is slow on it."""
    keyword = rf"(?:{keywords.replace(' ', '|')})\b"

    class Generated(RegexLexer):
        tokens = {  # noqa: RUF012
            "root": [
                (r'"(\\.|[^"\\])*"', token.String),
                *rules,
                (keyword, token.Keyword),
                (rf"(?:[ ,:;=()\[\]]|[%@^][\w.]+|(?!{keyword})[^\W\d]\w*)+|\w+|[\s\S]", token.Text),
            ]
        }

    return Generated()


PYTHON: Lexer = PythonLexer()
CUDA = _lexer(
    "extern const if else for while do goto break continue return asm volatile __global__ __shared__",
    (r"//.*|#.*", token.Comment),
    (r"\d[\w.]*", token.Number),
)
IR = _lexer("kernel if else for loop block yield break continue return barrier", (r"#.*", token.Comment))

_KINDS: tuple[tuple[Any, Any], ...] = (
    (token.Keyword.Type, "plain"),
    (token.Keyword, "keyword"),
    (token.Operator.Word, "keyword"),
    (token.Comment, "comment"),
    (token.String.Doc, "comment"),
    (token.String, "string"),
    (token.Number, "number"),
    (token.Name, "name"),
    (token.Token, "plain"),
)
# One-letter elements, since listings are most of an inspector's bytes.
_ELEMENTS = {"keyword": "b", "comment": "i", "string": "q", "number": "u"}


def tokenize(lines: Iterable[str], lexer: Lexer) -> list[tuple[Token, ...]]:
    rows: list[list[Token]] = [[]]
    for _, category, text in lexer.get_tokens_unprocessed("".join(f"{line}\n" for line in lines)):
        kind = _kind(category)
        first, *others = text.split("\n")
        rows[-1].append(Token(kind, first))
        rows.extend([Token(kind, other)] for other in others)
    return [tuple(part for part in row if part.text) for row in rows[:-1]]


@cache
def _kind(category: Any) -> Any:
    return next(kind for parent, kind in _KINDS if category in parent)


def colour(buffer: int) -> str:
    return f"c{buffer % COLOURS}"


def code(tokens: Iterable[Token], names: Mapping[str, int] | None = None) -> Markup:
    """The tokens as HTML, with each name of a buffer in that buffer's colour."""
    parts: list[str] = []
    for kind, run in groupby(tokens, key=lambda part: part.kind):
        text = "".join(part.text for part in run)
        if kind == "name" and names and text in names:
            parts.append(chip(text, names[text]))
        else:
            parts.append(tag(_ELEMENTS[kind], "", text) if kind in _ELEMENTS else text)
    return join(parts)


def chip(name: str, buffer: int) -> Markup:
    return tag("mark", f"t{buffer} {colour(buffer)}", name)
