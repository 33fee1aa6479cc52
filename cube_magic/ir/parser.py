"""Reads the text that printer.py writes. It checks only the syntax; verifier.py checks the rest.

Until the first `# line` comment, an op's span is its own line of the text.
"""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Mapping
from itertools import repeat, takewhile
from typing import Any, TypeVar, get_origin

import numpy as np

from cube_magic.diagnostics import Source, Span
from cube_magic.ir import ops
from cube_magic.ir.attributes import Box, Check, Fault
from cube_magic.ir.memory import ArrayParam, Buffer, Param, ScalarParam, Table
from cube_magic.ir.nodes import FALSE, TRUE, Constant, KernelIR, Op, Region, Value
from cube_magic.ir.types import F32, I32, SCALARS, Element, Scalar, SlotType, Space, Type, VectorType

T = TypeVar("T")

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|->|[%-]?[\w.]+(?:(?<=\de)[+-]\d+)?|\S')
_PLACE = re.compile(r"# line (\d+)(?: in (.+))?")
_SCALARS = {scalar.name: scalar for scalar in SCALARS}
_VALUE_TYPES: dict[str, Scalar | Space] = {**_SCALARS, **{space.value: space for space in Space}}
_FAULTS = {fault.value: fault for fault in Fault}


def parse_kernel(text: str) -> KernelIR:
    """Raises ValueError, naming the line, for text that is not IR."""
    return _Parser(text).kernel()


def _unquoted(token: str) -> str:
    return json.loads(token) if token.startswith('"') else token


class _Line:
    """The tokens of one line, taken from left to right."""

    def __init__(self, number: int, text: str) -> None:
        self.number = number
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.comment = self.tokens.pop(0) if self.tokens and self.tokens[0].startswith("#") else ""

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self) -> str:
        if not self.tokens:
            raise ValueError("the line ends too soon")
        return self.tokens.pop()

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise ValueError(f"expected `{token}`")

    def name(self) -> str:
        return _unquoted(self.take())

    def one_of(self, known: Mapping[str, T], what: str) -> T:
        name = self.name()
        if name not in known:
            raise ValueError(f"`{name}` is not {what}")
        return known[name]

    def several(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def options(self) -> dict[str, list[Any]]:
        """Words such as `strided` and `shape(4, 8)`."""
        options: dict[str, list[Any]] = {}
        while self.peek() not in ("", "{"):
            arguments = options[self.take()] = []
            if self.accept("(") and not self.accept(")"):
                arguments += [
                    int(token) if token.isdigit() else _unquoted(token) for token in self.several(self.take)
                ]
                self.expect(")")
        return options


class _Parser:
    def __init__(self, text: str) -> None:
        self.rows = tuple(textwrap.dedent(text).lstrip("\n").split("\n"))
        lines = [_Line(number, row) for number, row in enumerate(self.rows, 1)]
        self.pending = [line for line in reversed(lines) if line.tokens]
        self.line = lines[0]
        self.last_line = max([int(m[1]) for line in lines if (m := _PLACE.match(line.comment))], default=0)
        self.sources: dict[str, Source] = {}
        self.place: Span | None = None
        self.values: dict[str, Value] = {}
        self.labels: dict[str, Op] = {}
        self.params: dict[str, Param] = {}
        self.buffers: dict[str, Buffer] = {}
        self.tables: dict[str, Table] = {}
        self.offsets: dict[Buffer, int] = {}

    def kernel(self) -> KernelIR:
        try:
            return self.definition()
        except ValueError as error:
            raise ValueError(f"line {self.line.number} of the IR: {error}\n{self.line.text}") from None

    def definition(self) -> KernelIR:
        self.advance().expect("kernel")
        self.source = Source(self.line.name(), "<ir>", 1, self.rows)
        span = self.span()
        options = self.line.options()
        self.line.expect("{")
        while self.at_declaration():
            self.declaration(self.advance())
        body = self.region([])
        preamble = tuple(takewhile(lambda op: op.kind in (ops.HOST, ops.DEFINE), body.ops))
        del body.ops[: len(preamble)]
        self.finish_line()
        if self.pending:
            self.advance()
            raise ValueError("the kernel has already ended")
        x, y, z = [*options.get("cube_dim", []), 1, 1, 1][:3]
        return KernelIR(
            self.source.function,
            span,
            tuple(self.params.values()),
            (x, y, z),
            _SCALARS[options.get("index", ["i32"])[0]],
            body,
            plane_dim=options.get("plane_dim", [KernelIR.plane_dim])[0],
            fast_math="fast_math" in options,
            offsets=self.offsets,
            arena_size=options.get("arena", [0])[0],
            preamble=preamble,
        )

    def advance(self) -> _Line:
        if not self.pending:
            raise ValueError("the text ends before the kernel does")
        if self.line is not self.pending[-1]:
            self.finish_line()
        self.line = self.pending.pop()
        return self.line

    def finish_line(self) -> None:
        if self.line.tokens:
            raise ValueError(f"unexpected `{self.line.peek()}`")

    def span(self) -> Span:
        if match := _PLACE.match(self.line.comment):
            function = _unquoted(match[2] or self.source.function)
            if function not in self.sources:
                self.sources[function] = Source(function, "<ir>", 1, ("",) * self.last_line)
            self.place = Span(self.sources[function], int(match[1]))
        return self.place or Span(self.source, self.line.number, 0, len(self.line.text))

    def at_declaration(self) -> bool:
        return bool(self.pending) and self.pending[-1].peek() in ("array", "scalar", "buffer", "table")

    def declaration(self, line: _Line) -> None:
        keyword, name = line.take(), line.name()
        line.expect(":")
        element = self.element()
        options = line.options()

        def option(key: str, default: Any) -> Any:
            return options.get(key, [default])[0]

        if keyword == "array":
            flags = ("strided" not in options, "unaligned" not in options)
            self.params[name] = ArrayParam(name, element, option("rank", 1), *flags, option("overlap", None))
        elif keyword == "scalar":
            self.params[name] = ScalarParam(name, element.scalar, option("typing", "own"))
        elif keyword == "table":
            self.tables[name] = Table(element.scalar, bytes.fromhex(option("bytes", "")))
        else:
            shape = tuple(options.get("shape", ()))
            buffer = self.buffers[name] = Buffer(
                name, element, shape, option("align", element.align), self.span()
            )
            if "offset" in options:
                self.offsets[buffer] = option("offset", 0)

    def element(self) -> Element:
        line = self.line
        if not line.accept("Vector"):
            return line.one_of(_SCALARS, "a type")
        line.expect("[")
        scalar = line.one_of(_SCALARS, "a type")
        line.expect(",")
        lanes = int(line.take())
        line.expect("]")
        return VectorType(scalar, lanes)

    def type(self) -> Type:
        if not self.line.accept("slot"):
            return self.line.one_of(_VALUE_TYPES, "a type")
        self.line.expect("<")
        holds = self.line.one_of(_VALUE_TYPES, "a type")
        self.line.expect(">")
        return SlotType(holds)

    def region(self, args: list[Value]) -> Region:
        """Reads up to and including the closing brace."""
        region = Region(args)
        while not self.advance().accept("}"):
            region.ops.append(self.op(self.line))
        return region

    def op(self, line: _Line) -> Op:
        op = Op(ops.RETURN, (), (), self.span())
        if line.peek().startswith("%"):
            op.results = line.several(lambda: self.new_value(op))
            line.expect("=")
        op.kind = line.one_of(ops.OPS, "an op")
        if line.accept("["):
            op.attr = self.attribute(op)
            line.expect("]")
        if line.peek() not in ("", "->", "{"):
            op.operands = line.several(self.operand)
        args = []
        if line.accept("->"):
            line.expect("(")
            args = line.several(lambda: self.new_value(op))
            line.expect(")")
        if line.accept("{"):
            op.regions = (self.region(args),)
            if self.line.accept("else"):
                self.line.expect("{")
                op.regions += (self.region([]),)
            elif op.kind is ops.IF:
                op.regions += (Region((), [Op(ops.YIELD, (), (), op.span)]),)
        return op

    def new_value(self, op: Op) -> Value:
        token = self.line.take()
        if token in self.values or not token.startswith("%"):
            raise ValueError(f"`{token}` cannot name a new value")
        self.line.expect(":")
        stem = token[1:].partition(".")[0]
        value = self.values[token] = Value(self.type(), op, "" if stem.isdigit() else stem)
        return value

    def operand(self) -> Value:
        line = self.line
        if line.peek().startswith("%"):
            return line.one_of(self.values, "defined")
        token = line.take()
        if token in ("true", "false"):
            return TRUE if token == "true" else FALSE
        if token not in _SCALARS:
            return Constant(I32, int(token)) if token.lstrip("-").isdigit() else Constant(F32, float(token))
        type = _SCALARS[token]
        line.expect("(")
        digits = line.take()
        line.expect(")")
        if type.is_float and digits.startswith("0x"):
            return Constant(type, np.array(int(digits, 16), f"u{type.size}").view(type.dtype)[()])
        return Constant(type, float(digits) if type.is_float else int(digits, 0))

    def box(self) -> Box:
        self.line.expect("box", "(")
        element = self.line.one_of(_SCALARS, "a type")
        self.line.expect(",")
        words = self.line.several(self.line.take)
        self.line.expect(")")
        panels, rows, columns, stride = map(int, words[:4])
        return Box(element, panels, rows, columns, stride, "swizzled" in words, "transposed" in words)

    def attribute(self, op: Op) -> object:
        line = self.line
        if op.kind.attribute is ops.OpDef:
            return line.one_of(ops.OPS, "an op")
        if op.kind.regions:
            words = line.several(line.take)
            self.labels[words[0]] = op
            return op.kind.flag in words or None
        if op.kind.is_terminator:
            return line.one_of(self.labels, "a label")
        return line.accept(op.kind.flag) or self.literal(op.kind.attribute)

    def literal(self, type: Any) -> object:
        line = self.line
        if get_origin(type) is tuple:
            types = repeat(type.__args__[0]) if ... in type.__args__ else iter(type.__args__)
            return tuple(line.several(lambda: self.literal(next(types, int))))
        if type is Check:
            fault = line.one_of(_FAULTS, "a fault")
            return Check(fault, *(line.several(line.name) if line.accept(",") else ()))
        named: dict[object, tuple[Mapping[str, object], str]] = {
            ArrayParam: (self.params, "a parameter"),
            ScalarParam: (self.params, "a parameter"),
            Buffer: (self.buffers, "a buffer"),
            Table: (self.tables, "a table"),
            Space: (_VALUE_TYPES, "a kind of memory"),
            Scalar: (_SCALARS, "a type"),
        }
        if type in named:
            return line.one_of(*named[type])
        if type in (Box, str):
            return self.box() if type is Box else line.name()
        return int(line.take())
