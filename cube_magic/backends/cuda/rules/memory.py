"""Buffers, loads, stores and atomics.

A buffer is reached through pointers of any type. NVRTC draws no conclusions from a pointer's type, so views
and reused bytes of the arena are safe; tests/cuda holds it to that.
"""

from __future__ import annotations

from cube_magic.backends.cuda.plan import stored
from cube_magic.backends.cuda.syntax import NULL, Expr, Level, call, choice, infix, literal, prefix
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.ir import ops
from cube_magic.ir.nodes import TRUE, Constant, Op, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.rewrite import lanes_moved
from cube_magic.ir.types import BF16, BOOL, F16, F32, F64, HALVES, I64, U64, WIDEST_ACCESS, Scalar, Space

# The function for each atomic, then the types that need another.
_ATOMICS: dict[OpDef, tuple[str, dict[Scalar, str]]] = {
    ops.ATOMIC_ADD: ("atomicAdd", {F16: "atomic_add_f16", BF16: "atomic_add_bf16"}),
    ops.ATOMIC_MIN: ("atomicMin", dict.fromkeys((F32, F64), "atomic_fmin")),
    ops.ATOMIC_MAX: ("atomicMax", dict.fromkeys((F32, F64), "atomic_fmax")),
    ops.ATOMIC_AND: ("atomicAnd", {}),
    ops.ATOMIC_OR: ("atomicOr", {}),
    ops.ATOMIC_XOR: ("atomicXor", {}),
    ops.ATOMIC_EXCHANGE: ("atomic_exchange", {}),
    ops.ATOMIC_COMPARE_EXCHANGE: ("atomic_compare_exchange", {}),
    ops.ATOMIC_LOAD: ("load_acquire", {}),
    ops.ATOMIC_STORE: ("store_release", {}),
}


def _null(w: Writer, op: Op) -> None:
    w[op.result] = NULL


def _buffer(w: Writer, op: Op) -> None:
    """All are declared at the top of the kernel, since a reference may outlive the region that made it."""
    w[op.result] = name = Expr(w.plan.storage[op.attr])
    if op.kind is ops.LOCAL:
        w.statement(f"fill_with_zeros({name});")


def _element(type: Scalar, lanes: int) -> str:
    return stored(type).name if lanes == 1 else f"Vector<{stored(type)}, {lanes}>"


def address_of(w: Writer, reference: Value, offset: Value, unit: int) -> Expr:
    scale, rest = divmod(unit, w.plan.pointer(reference).element.size)
    base, scale = (prefix("(u8*)", w[reference]), unit) if rest else (w[reference], scale)
    return infix(base, "+", w[offset] if scale == 1 else infix(w[offset], "*", Expr(str(scale))))


def define_lanes(w: Writer, op: Op, vector: Expr) -> None:
    """The op's results are the lanes of one variable."""
    type = op.results[0].scalar
    name = w.variable(f"const {_element(type, len(op.results))}", op.results[0].name or "v", vector)
    for lane, result in enumerate(op.results):
        w[result] = _from_memory(Expr(f"{name}.lane[{lane}]"), type)


def _place(w: Writer, op: Op, type: Scalar, lanes: int = 1) -> Expr:
    """The lvalue that an access reads or writes."""
    reference, offset = op.operands[:2]
    pointer, element = w.plan.pointer(reference), _element(type, lanes)
    cast = f"({'const ' * pointer.is_const}{element}*)"
    if op.attr != type.size * lanes:
        return prefix(f"*{cast}", address_of(w, reference, offset, op.attr))
    typed = w[reference] if element == pointer.element.name else prefix(cast, w[reference])
    return Expr(f"{typed.within(Level.PRIMARY)}[{w[offset]}]")


def _address(place: Expr) -> str:
    return place.text[1:] if place.text.startswith("*") else f"&{place}"


def _guarded(w: Writer, op: Op, access: Expr, zero: Expr) -> Expr:
    guard = op.operands[2]
    return access if guard == TRUE else choice(w[guard], access, zero)


def guarded_statement(w: Writer, op: Op, statement: str) -> None:
    guard = op.operands[2]
    w.statement(statement if guard == TRUE else f"if ({w[guard]}) {statement}")


def _load(w: Writer, op: Op) -> Expr | None:
    type, lanes = op.results[0].scalar, len(op.results)
    read = _place(w, op, type, lanes)
    is_global = op.operands[0].type is Space.GLOBAL
    if op.kind is ops.LOAD_READ_ONLY and is_global and type.size * lanes <= WIDEST_ACCESS:
        read = call("__ldg" if lanes == 1 and type not in HALVES else "load_read_only", _address(read))
    if lanes == 1:
        return _guarded(w, op, _from_memory(read, type), literal(Constant(type, 0)))
    define_lanes(w, op, _guarded(w, op, read, Expr(f"{_element(type, lanes)}{{}}")))
    return None


def _from_memory(read: Expr, type: Scalar) -> Expr:
    return infix(read, "!=", Expr("0")) if type is BOOL else read


def _store(w: Writer, op: Op) -> None:
    values = op.operands[3:]
    lanes = ", ".join(w[value].text for value in values)
    place = _place(w, op, values[0].scalar, len(values))
    guarded_statement(w, op, f"{place} = {lanes};" if len(values) == 1 else f"{place} = {{{{{lanes}}}}};")


def _atomic(w: Writer, op: Op) -> Expr | None:
    type = lanes_moved(op)[0].scalar
    values = [w[value] for value in op.operands[3:]]
    usual, special = _ATOMICS[op.kind]
    function = special.get(type, usual)
    if function == "atomicAdd" and type is I64:
        access = call("i64", call(function, _address(_place(w, op, U64)), call("u64", *values)))
    else:
        keeps_denormals = op.operands[0].type is Space.GLOBAL and not w.plan.kernel.fast_math
        if function == "atomicAdd" and type is F32 and keeps_denormals:
            function = "atomic_add_f32"
        access = call(function, _address(_place(w, op, type)), *values)
    if op.results and w.uses[op.result]:
        return _guarded(w, op, access, literal(Constant(type, 0)))
    guarded_statement(w, op, f"{access};")
    return None


RULES: dict[OpDef, Rule] = {
    **dict.fromkeys((ops.ARRAY, ops.TABLE, ops.SHARED, ops.LOCAL), _buffer),
    ops.NULL: _null,
    **dict.fromkeys(_ATOMICS, _atomic),
    ops.FREE: lambda w, op: None,
    ops.LOAD: _load,
    ops.LOAD_READ_ONLY: _load,
    ops.STORE: _store,
}
