"""What `kernel.compile` returns: the public face of a variant."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cube_magic import forking
from cube_magic.allocator.packing import Layout
from cube_magic.diagnostics import Diagnostic
from cube_magic.ir.printer import print_kernel
from cube_magic.runtime.compile.variants import Variant
from cube_magic.runtime.errors import without_our_frames

if TYPE_CHECKING:
    import networkx

    from cube_magic.advice import Advice
    from cube_magic.inspector import Inspection


class CompiledKernel:
    """What `kernel.compile` returns: a kernel for one kind of arguments, one cube size and one set of options.

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> double.compile(cube_dim=64, arch="sm_86")
    <compiled kernel double: 64 units, 0 B of shared memory, for sm_86>
    """

    def __init__(self, variant: Variant) -> None:
        self._variant = variant

    @property
    def layout(self) -> Layout:
        """Where each shared buffer lies, in bytes.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> layout = reverse.compile(cube_dim=64).layout
        >>> layout.size, layout["tile"].offset
        (256, 0)
        """
        return self._variant.layout

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What the compiler warns of, each with its `line` and `message`.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().warnings
        ()
        """
        return self._variant.result.warnings

    @forking.cached_property
    def advice(self) -> tuple[Advice, ...]:
        """Edits that would save shared memory, each with its `line`, its `message` and the bytes that it `saves`.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> reverse.compile().advice
        ()
        """
        from cube_magic.advice import advise

        return advise(self._variant.result)

    @property
    @forking.deferred
    def conflict_graph(self) -> networkx.Graph:
        """The shared buffers by name, joined where two may not share bytes.

        >>> @cube
        ... def mix(x: Array[f32]):
        ...     a, b = SharedMemory(f32, 64), SharedMemory(f32, 64)
        ...     a[UNIT_POS], b[UNIT_POS] = x[UNIT_POS], 1.0
        ...     sync_cube()
        ...     x[UNIT_POS] = a[0] + b[1]
        >>> graph = mix.compile(cube_dim=64).conflict_graph
        >>> list(graph.edges), graph.nodes["b"]["size"]
        ([('a', 'b')], 256)
        """
        from cube_magic.allocator.graphs import conflict_graph

        return conflict_graph(self._variant.result.allocation)

    @property
    @forking.deferred
    def flow_graph(self) -> networkx.DiGraph:
        """The basic blocks, each with its `lines`, and the `buffers` and `variables` that are alive in it.

        >>> @cube
        ... def clip(x: Array[f32]):
        ...     if x[UNIT_POS] < 0:
        ...         x[UNIT_POS] = 0
        >>> list(clip.compile().flow_graph.edges)
        [(0, 1), (0, 2), (1, 3), (2, 3)]
        """
        from cube_magic.allocator.graphs import flow_graph

        return flow_graph(self._variant.result.allocation)

    @property
    def ir(self) -> str:
        """The optimized intermediate representation, as text.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> "barrier" in reverse.compile().ir
        True
        """
        return print_kernel(self._variant.kernel)

    @property
    def cuda_source(self) -> str:
        """The generated CUDA C++.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> "__global__" in double.compile().cuda_source
        True
        """
        return self._variant.cuda(self._variant.specialisation.target).text

    @property
    def cubin(self) -> bytes:
        """The machine code for the architecture that it is compiled for. This needs NVRTC, and no GPU.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().cubin[1:4]
        b'ELF'
        """
        return self._variant.binary(self._variant.specialisation.target).cubin

    @property
    def registers(self) -> int:
        """The registers of one unit, on the architecture that it is compiled for. This needs NVRTC, and no GPU.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().registers <= 32
        True
        """
        return self._variant.binary(self._variant.specialisation.target).registers

    def inspect(self) -> Inspection:
        """The inspector: a picture of its shared memory in a notebook, and `text()`, `svg()` or `html()` elsewhere.

        >>> @cube
        ... def reverse(x: Array[f32]):
        ...     tile = SharedMemory(f32, CUBE_DIM)
        ...     tile[UNIT_POS] = x[UNIT_POS]
        ...     sync_cube()
        ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
        >>> "tile" in reverse.compile().inspect().text()
        True
        """
        return self._variant.inspect()

    @without_our_frames
    @forking.deferred
    def save(self, path: str | PathLike[str]) -> None:
        """Writes a standalone `.cu` file, or the `.cubin`, as the path's suffix says.

        >>> @cube
        ... def double(x: Array[f32]):
        ...     x[UNIT_POS] *= 2
        >>> double.compile().save("double.cu")
        >>> from pathlib import Path
        >>> "__global__" in Path("double.cu").read_text()
        True
        """
        from cube_magic.runtime.compile.standalone import save

        save(self._variant, path)

    def __repr__(self) -> str:
        spec = self._variant.specialisation
        return (
            f"<compiled kernel {self._variant.kernel.name}: {self._variant.kernel.units} units, "
            f"{self.layout.size:,} B of shared memory, for {spec.target.name}>"
        )

    @forking.deferred
    def _repr_mimebundle_(self, **choices: object) -> dict[str, str]:
        return self.inspect().mimebundle()


_in_use: WeakValueDictionary[Variant, CompiledKernel] = WeakValueDictionary()


def compiled_kernel(variant: Variant) -> CompiledKernel:
    """The same object each time."""
    return _in_use.setdefault(variant, CompiledKernel(variant))
