"""What to say about Python that a kernel cannot use, and about other tools' spellings."""

from __future__ import annotations

import ast
import re

_FAULTS = "Use `assert condition, message` to stop a launch."
_COROUTINES = ("`async` and `await`", "")

_SYNTAX: dict[type[ast.AST], tuple[str, str]] = {
    ast.Try: ("`try`", "Test the condition with `if` first."),
    ast.TryStar: ("`try`", "Test the condition with `if` first."),
    ast.Raise: ("`raise`", _FAULTS),
    ast.With: ("`with`", ""),
    ast.ClassDef: ("`class`", "Define a NamedTuple or a frozen dataclass outside the kernel."),
    ast.Import: ("`import`", "Import outside the kernel: it sees the globals."),
    ast.ImportFrom: ("`import`", "Import outside the kernel: it sees the globals."),
    ast.Global: ("`global`", "A kernel can read globals. To give a result, write it to an array argument."),
    ast.Nonlocal: ("`nonlocal`", "Return the new value, and assign it where the function is called."),
    ast.Delete: (
        "`del`",
        "Variables cost nothing after their last use. For a shared buffer, write `s.free()`.",
    ),
    ast.Yield: ("`yield`", "Return a tuple or a list."),
    ast.YieldFrom: ("`yield from`", "Return a tuple or a list."),
    ast.AsyncFunctionDef: _COROUTINES,
    ast.AsyncFor: _COROUTINES,
    ast.AsyncWith: _COROUTINES,
    ast.Await: _COROUTINES,
    ast.Starred: ("`*` in this place", ""),
    ast.MatMult: ("`@`", "Write the loops, dot(v, w) for two vectors, or mma(a, b, acc) for fragments."),
}


def syntax(node: ast.AST) -> tuple[str, str]:
    """A message and a hint."""
    name, hint = _SYNTAX.get(type(node), (f"`{type(node).__name__}`", ""))
    return f"{name} is not supported in a kernel", hint


_ATTRIBUTES = {
    "sum|min|max|any|all": "Write {name}({owner}).",
    "astype|to|float|int|item": "To convert a number, write f32(x) or i32(x).",
    "x|y|z": "A position's axes have names of their own, as in UNIT_POS_X.",
    "bit_count": "Write count_ones(x).",
    "bit_length": "Write 32 - leading_zeros(u32(x)).",
    "view": "Write bitcast(T, x).",
    "fill": "Write b[:] = x.",
    "ravel|flatten|flat": "Write b.reshape(-1).",
    "numel": "Write b.size.",
    "dim": "Write {owner}.ndim.",
    "stride": "Write b.strides[k].",
    "t|transpose": "Write {owner}.T.",
    "abs|exp|log|sqrt|rsqrt|sin|cos|tanh": "Write {name}(x).",
    "itemsize": "Write {owner}.dtype.itemsize.",
    "copy": "Declare a LocalArray, and store to it: a[:] = b.",
}


REDUCE_BY_ROW = "To reduce a fragment, write row_sum(f), row_min(f) or row_max(f)."
LOAD_A_FRAGMENT = (
    "Load a view with two axes, as in load_fragment(tile[r : r + 16, c : c + 16]), "
    "or for one row load_fragment(bias[c : c + 16].reshape(1, -1))."
)


def attribute(name: str, owner: str) -> str:
    """What to write for an attribute that arrays or numbers have elsewhere."""
    hints = (hint for names, hint in _ATTRIBUTES.items() if name in names.split("|"))
    return next(hints, "").format(name=name, owner=owner)


_SPELLINGS = {
    "threadIdx": "UNIT_POS_{axis}",
    "blockIdx": "CUBE_POS_{axis}",
    "blockDim": "CUBE_DIM_{axis}",
    "gridDim": "CUBE_COUNT_{axis}",
    "grid": "ABSOLUTE_POS, or ABSOLUTE_POS_X and ABSOLUTE_POS_Y",
    "gridsize": "CUBE_COUNT * CUBE_DIM",
    "program_id": "CUBE_POS_X, CUBE_POS_Y or CUBE_POS_Z",
    "num_programs": "CUBE_COUNT_X, CUBE_COUNT_Y or CUBE_COUNT_Z",
    "arange": "UNIT_POS, since a kernel here is the program of one unit",
    "prange": "range(...), or one unit for each pass",
    "printf": "print(...), with an f-string",
    "where": "select(condition, a, b)",
    "f(?P<op>abs|min|max)": "{op}(...)",
    "(?P<op>min|max)imum": "{op}(...)",
    "constexpr": "comptime",
    "warp[sS]ize": "PLANE_DIM",
    "laneid": "UNIT_POS_PLANE",
    "syncthreads|debug_barrier": "sync_cube()",
    "syncwarp": "sync_plane()",
    r"threadfence\w*": "fence()",
    r"shared(\.array|_memory|__)?": "SharedMemory(f32, shape)",
    r"local\.array": "LocalArray(f32, shape)",
    r"shfl_(?P<op>xor|up|down)_sync": "plane_shuffle_{op}(x, n)",
    "shfl_sync": "plane_shuffle(x, lane)",
    r"(?P<op>all|any|ballot)_sync": "plane_{op}(condition)",
    r"atomic[._]?(?i:(?P<op>add|sub|min|max|and|or|xor))_?": "atomic_{op}(b[i], x)",
    r"atomic[._]?(?i:exch|xchg)": "atomic_exchange(b[i], x)",
    r"atomic[._]?(?i:cas|compare_and_swap)": "atomic_compare_exchange(b[i], expected, new)",
    "load|ldg": "b[i]",
    "store": "b[i] = x",
    "popc(ll)?": "count_ones(x)",
    "clz(ll)?": "leading_zeros(x)",
    "brev(ll)?": "reverse_bits(x)",
    "f?(?P<op>exp|exp2|log|log2|sqrt|rsqrt|sin|cos|tanh|pow|abs|min|max|fma|floor|ceil)f": "{op}(...)",
    "(?P<kind>f)loat(?P<bits>16|32|64)|(?P<int>[iu])i?nt(?P<width>8|16|32|64)": "{kind}{bits}{int}{width}",
    "Line": "Vector[T, n]",
    "true": "True",
    "false": "False",
}

FOREIGN_PACKAGES = frozenset({"numba", "numba_cuda", "triton", "cupyx"})


def our_spelling(dotted: str) -> str | None:
    """How to write what CUDA C++, Numba, Triton or cupyx.jit calls `dotted`."""
    name = re.sub(r"^((numba|cuda|triton|language|tl|cupyx|jit)\.)*_*", "", dotted)
    for theirs, ours in _SPELLINGS.items():
        if found := re.fullmatch(rf"(?:{theirs})(?:\.(?P<axis>[xyz]))?", name):
            parts = {key: (text or "").lower() for key, text in found.groupdict().items()}
            return ours.format(**parts | {"axis": parts["axis"].upper() or "X"})
    return None
