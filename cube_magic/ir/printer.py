"""The IR as text, which people read in the inspector and parser.py reads back.

    kernel scale cube_dim(64, 1, 1) index(i32) {
      array x: f32 rank(1)
      scalar factor: f32

      %x: global = array[x]                        # line 2
      %len: i32 = extent[x, 0]
      %factor: f32 = scalar[factor]
      for[loop0] 0, %len, 1 -> (%i: i32) {         # line 3
        %0: f32 = load[4] %x, %i, true             # line 4
        %1: f32 = mul %0, %factor
        store[4] %x, %i, true, %1
        continue[loop0]
      }
      return
    }

An op's attribute stands in brackets. A bare `1` is an i32 and a bare `1.0` an f32; other constants are
written as `u64(1)`, or by their bits as `f32(0x7fc00001)`. A line number holds until the next one.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable

from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check
from cube_magic.ir.memory import ArrayParam, Buffer, Param, ScalarParam, Table
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.types import BOOL, F32, I32

_COMMENT_COLUMN = 64


def print_kernel(kernel: KernelIR, *, lines: bool = True) -> str:
    """The kernel's text, with the line numbers of its source unless `lines` is false."""
    return Printer(lines=lines).print(kernel)


def constant_text(constant: Constant) -> str:
    type = constant.scalar
    if type is BOOL:
        return "true" if constant.number else "false"
    if type.is_integer:
        return str(constant.number) if type is I32 else f"{type}({constant.number})"
    digits = repr(float(str(constant.array[()])))
    if Constant(type, float(digits)) != constant:
        return f"{type}({constant.array.view(f'u{type.size}').item():#x})"
    return digits if type is F32 else f"{type}({digits})"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else _quoted(name)


def _joined(things: Iterable[object]) -> str:
    return ", ".join(map(str, things))


def _param_text(param: Param) -> str:
    if isinstance(param, ScalarParam):
        typing = "" if param.typing == "own" else f" typing({param.typing})"
        return f"scalar {_name(param.name)}: {param.type}{typing}"
    words = [f"array {_name(param.name)}: {param.element} rank({param.rank})"]
    words += [] if param.unit_stride else ["strided"]
    words += [] if param.aligned else ["unaligned"]
    words += [] if param.overlap is None else [f"overlap({param.overlap})"]
    return " ".join(words)


class Printer:
    """Gives a value or a label the same name each time, so that its texts can be compared."""

    def __init__(self, *, lines: bool = True) -> None:
        self.lines = lines
        self.names = _Names()

    def print(self, kernel: KernelIR) -> str:
        return _Listing(kernel, self.names, self.lines).text()


class _Names:
    def __init__(self) -> None:
        self.given: dict[Value | Op | Table, str] = {}
        self.counts: Counter[str] = Counter()

    def value(self, value: Value) -> str:
        if isinstance(value, Constant):
            return constant_text(value)
        if value not in self.given:
            stem = re.sub(r"\W+", "_", value.name)
            stem = "%" if stem.isdigit() else f"%{stem}"
            count = self.count(stem)
            self.given[value] = f"%{count}" if stem == "%" else f"{stem}.{count}" if count else stem
        return self.given[value]

    def label(self, thing: Op | Table) -> str:
        if thing not in self.given:
            stem = "table" if isinstance(thing, Table) else "block" if thing.kind is ops.BLOCK else "loop"
            self.given[thing] = f"{stem}{self.count(stem)}"
        return self.given[thing]

    def count(self, stem: str) -> int:
        self.counts[stem] += 1
        return self.counts[stem] - 1


class _Listing:
    def __init__(self, kernel: KernelIR, names: _Names, lines: bool) -> None:
        self.kernel = kernel
        self.names = names
        self.lines = lines
        self.declarations: dict[object, str] = {param: _param_text(param) for param in kernel.params}
        self.rows: list[str] = []
        self.targets = {op.attr for op in kernel.walk() if isinstance(op.attr, Op)}
        self.place = ""

    def text(self) -> str:
        self.region(Region((), [*self.kernel.preamble, *self.kernel.body.ops]), "  ")
        declarations = [f"  {row}" for row in self.declarations.values()] + [""] * bool(self.declarations)
        return "\n".join([self.header(), *declarations, *self.rows, "}", ""])

    def header(self) -> str:
        kernel = self.kernel
        words = [f"kernel {_name(kernel.name)} cube_dim{kernel.cube_dim} index({kernel.index_type})"]
        words += [f"plane_dim({kernel.plane_dim})"] if kernel.plane_dim != KernelIR.plane_dim else []
        words += ["fast_math"] if kernel.fast_math else []
        words += [f"arena({kernel.arena_size})"] if kernel.arena_size else []
        return " ".join([*words, "{"])

    def region(self, region: Region, indent: str) -> None:
        for op in region.ops:
            row = indent + self.op(op)
            comment = self.comment(op.span)
            self.rows.append(f"{row:{_COMMENT_COLUMN}} # {comment}" if comment else row)
            for position, inner in enumerate(op.regions):
                if position:
                    self.rows.append(indent + "} else {")
                self.region(inner, indent + "  ")
            if op.regions:
                self.rows.append(indent + "}")

    def op(self, op: Op) -> str:
        text = f"{self.definitions(op.results)} = {op.kind}" if op.results else op.kind.name
        bracketed = [self.names.label(op)] if op in self.targets else []
        if op.attr is not None and op.attr is not False:
            bracketed.append(self.attribute(op))
        if bracketed:
            text += f"[{_joined(bracketed)}]"
        if op.operands:
            text += " " + _joined(map(self.names.value, op.operands))
        if op.regions and op.regions[0].args:
            text += f" -> ({self.definitions(op.regions[0].args)})"
        return text + " {" if op.regions else text

    def comment(self, span: Span) -> str:
        function = span.source.function
        place = f"line {span.line}" + ("" if function == self.kernel.name else f" in {_name(function)}")
        is_new, self.place = place != self.place, place
        return place if is_new and self.lines else ""

    def definitions(self, values: Iterable[Value]) -> str:
        return _joined(f"{self.names.value(value)}: {value.type}" for value in values)

    def attribute(self, op: Op) -> str:
        match op.attr:
            case True:
                return op.kind.flag
            case Op():
                return self.names.label(op.attr)
            case ArrayParam(name) | ScalarParam(name):
                return _name(name)
            case (ArrayParam(name), axis):
                return f"{_name(name)}, {axis}"
            case tuple():
                return _joined(op.attr)
            case Buffer():
                return self.buffer(op.attr)
            case Table():
                return self.table(op.attr)
            case Check(fault, buffer, message):
                texts = [buffer, message] if message else [buffer] if buffer else []
                return _joined([fault.value, *map(_quoted, texts)])
            case str():
                return _quoted(op.attr)
        return str(op.attr)

    def buffer(self, buffer: Buffer) -> str:
        name = _name(buffer.name)
        words = [f"buffer {name}: {buffer.element} shape({_joined(buffer.shape)})"]
        words += [f"align({buffer.align})"] if buffer.align != buffer.element.align else []
        words += [f"offset({self.kernel.offsets[buffer]})"] if buffer in self.kernel.offsets else []
        self.declarations[buffer] = " ".join(words)
        return name

    def table(self, table: Table) -> str:
        name = self.names.label(table)
        self.declarations[table] = f'table {name}: {table.element} bytes("{table.data.hex()}")'
        return name
