"""A compiled kernel as a file that needs no Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations
from os import PathLike
from pathlib import Path

from cube_magic.backends.cuda import CUDA
from cube_magic.backends.cuda.syntax import comment
from cube_magic.ir import ops
from cube_magic.ir.arguments import Field, Role
from cube_magic.ir.memory import INDEX_LIMIT, ArrayParam, ScalarParam
from cube_magic.ir.records import FAULT_WORDS, PRINT_LOG_WORDS, sites
from cube_magic.ir.types import I32, WIDEST_ACCESS
from cube_magic.language.parameters import Comptime
from cube_magic.runtime.compile.variants import Variant
from cube_magic.runtime.errors import ArgumentValueError

_LAUNCHER = """
cudaError_t launch_{name}(const Arguments& args, dim3 cube_count, cudaStream_t stream = nullptr) {{
  const dim3 cube_dim({x}, {y}, {z});
  const int shared_bytes = {shared};
{checks}
  cudaError_t status = cudaFuncSetAttribute({entry}, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  if (status != cudaSuccess || !cube_count.x || !cube_count.y || !cube_count.z) return status;
  {entry}<<<cube_count, cube_dim, shared_bytes, stream>>>(args);
  return cudaGetLastError();
}}
"""
_SPAN = """\
  struct Span {  // The bytes that an array covers. Sizes are doubles, which do not overflow.
    unsigned long long address, start, stop;
    double element, bytes, covered, largest = 0;
    bool negative = false;
    Span(const void* first, int size)
        : address((unsigned long long)first), start(address), stop(address + size), element(size),
          bytes(first ? size : 0), covered(size) {}
    Span axis(long long extent, long long stride) {
      const double step = element * (stride < 0 ? -double(stride) : double(stride));
      const double reach = step * (extent > 1 ? extent - 1 : 1);
      if (extent > 1) {
        (stride < 0 ? start : stop) += (unsigned long long)element * stride * (extent - 1);
        covered += reach;
      }
      negative |= extent < 0;
      bytes *= extent;
      if (reach > largest) largest = reach;
      if (extent > largest) largest = double(extent);
      return *this;
    }
    bool reaches(double limit) const { return largest >= limit || bytes >= limit || (bytes && covered >= limit); }
    bool overlaps(const Span& other) const { return bytes && other.bytes && start < other.stop && other.start < stop; }
  };"""
_REPORTS = (Role.FAULT_CLAIM, Role.FAULT_RECORD, Role.PRINT_LOG)


def save(variant: Variant, path: str | PathLike[str]) -> None:
    path = Path(path).expanduser()
    if path.suffix not in (".cu", ".cubin"):
        raise ArgumentValueError(
            f"a compiled kernel is saved as .cu or .cubin, not as {path.name!r}. "
            "For its picture, call `.inspect().save(path)`"
        )
    variant = variant.for_backend(CUDA).require_fit()
    path.write_bytes(
        standalone(variant).encode()
        if path.suffix == ".cu"
        else variant.binary(variant.specialisation.target).cubin
    )


def standalone(variant: Variant) -> str:
    source = variant.cuda(variant.specialisation.target)
    x, y, z = variant.kernel.cube_dim
    launcher = _LAUNCHER.format(
        name=source.entry.removesuffix("_kernel"),
        entry=source.entry,
        x=x,
        y=y,
        z=z,
        shared=variant.layout.size,
        checks="\n".join(_checks(variant, source.members)),
    )
    notes = "".join(f"{comment(line).rstrip()}\n" for line in (*_assumptions(variant), *_reports(variant)))
    return f"{source.text}\n{notes}{launcher}"


def _checks(variant: Variant, members: Mapping[Field, str]) -> Iterator[str]:
    """What a launch from Python would have compiled another variant for, or refused."""
    spec = variant.specialisation
    arrays = [param for param in spec.arguments if isinstance(param, ArrayParam)]
    spans = {array: f"span{number}" for number, array in enumerate(arrays)}
    if arrays:
        yield _SPAN
    yield from (f"  const Span {span} = {_span_of(array, members)};" for array, span in spans.items())
    faults = [f"!args.{name}" for field, name in members.items() if field.role in _REPORTS]
    for array, span in spans.items():
        align = WIDEST_ACCESS if array.aligned else min(array.element.align, WIDEST_ACCESS)
        faults.append(f"{span}.negative || ({span}.bytes && {span}.address % {align})")
    for a, b in combinations(arrays, 2):
        if {a.name, b.name} & variant.written and (a.overlap is None or a.overlap != b.overlap):
            faults.append(f"{spans[a]}.overlaps({spans[b]})")
    if spec.index_type is I32:
        faults += [f"{span}.reaches({INDEX_LIMIT})" for span in spans.values()]
        faults += [
            f"args.{name} <= -{INDEX_LIMIT} || args.{name} >= {INDEX_LIMIT}"
            for field, name in members.items()
            if isinstance(field.param, ScalarParam) and field.param.typing == "index"
        ]
        faults.append(
            f"{variant.kernel.units}.0 * cube_count.x * cube_count.y * cube_count.z >= {INDEX_LIMIT}"
        )
    yield from (f"  if ({fault}) return cudaErrorInvalidValue;" for fault in faults)


def _span_of(array: ArrayParam, members: Mapping[Field, str]) -> str:
    """What the kernel never reads is not in the struct, and counts as the least that it could be."""
    known = {
        (field.role, field.axis): f"args.{name}" for field, name in members.items() if field.param == array
    }
    text = f"Span({known[Role.ADDRESS, 0]}, {array.element.size})"
    for axis in range(array.rank):
        is_packed = array.unit_stride and axis == array.rank - 1
        text += (
            f".axis({known.get((Role.EXTENT, axis), 1)}, {known.get((Role.STRIDE, axis), int(is_packed))})"
        )
    return text


def _assumptions(variant: Variant) -> Iterator[str]:
    spec = variant.specialisation
    fast_math = " --use_fast_math" if spec.options.fast_math else ""
    arch = f"-arch={spec.target.name}"
    if any(op.kind.hopper for op in variant.kernel.walk()):
        arch = "-gencode=arch=compute_90a,code=sm_90a"
    yield f"Build with: nvcc -std=c++20 {arch}{fast_math}"
    for number, each in enumerate(variant.tile_maps, 1):
        swizzle = (
            f"a swizzle of {each.columns * each.array.element.size} B" if each.swizzled else "no swizzle"
        )
        box = f"{each.rows} rows of {each.columns}"
        yield f"TileMap {number} is cuTensorMapEncodeTiled's for {each.array.name}, with a box of {box} and {swizzle}."
    yield "Strides count elements. The code relies on what follows. The launcher returns cudaErrorInvalidValue"
    yield "if the arguments show it to be false."
    arrays = [param for param in spec.arguments if isinstance(param, ArrayParam)]
    for array in arrays:
        partners = [a.name for a in arrays if a is not array and a.overlap == array.overlap]
        facts = [
            f"{array.element} of rank {array.rank}",
            *(["its last axis is contiguous"] if array.unit_stride else []),
            *([f"its address is a multiple of {WIDEST_ACCESS}"] if array.aligned else []),
        ]
        if array.name in variant.written:
            but = "" if array.overlap is None else f" but {', '.join(partners)}"
            facts.append(f"it is written, and overlaps no other array{but}")
        yield f"  {array.name}: {'; '.join(facts)}"
    for constant in spec.arguments:
        if isinstance(constant, Comptime):
            yield f"  {constant.name} = {constant.value!r}"
    if spec.index_type is I32:
        yield f"  Each array's span in bytes, each index and the count of units are below {INDEX_LIMIT:,}."


def _reports(variant: Variant) -> Iterator[str]:
    all_sites = sites(variant.kernel)
    if any(site.kind is ops.PRINT for site in all_sites):
        yield f"print_log must point to {PRINT_LOG_WORDS:,} zeroed u64s on the device."
    checks = [(number, site) for number, site in enumerate(all_sites, 1) if site.kind is ops.CHECK]
    if checks:
        yield f"fault_claim must point to a zeroed u32 on the device, and fault_record to {FAULT_WORDS} u64s."
        yield "After a fault the low half of fault_record[0] is no longer 0, and says where it was:"
    for number, site in checks:
        yield f"  {number}: line {site.span.line} of {site.span.source.function}, {site.span.text}"
