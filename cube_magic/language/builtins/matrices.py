"""Tensor cores

A fragment is a matrix that the 32 units of a plane hold together, so all of them must reach each of these.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.language.builtins.hints import DType, Floats
from cube_magic.language.intrinsics import device_only
from cube_magic.language.types import Tensor
from cube_magic.language.values import FragmentValue


@device_only
def Fragment(dtype: DType, shape: Sequence[int], fill: float = 0) -> FragmentValue:
    """A fragment full of one number. `shape` is (rows, columns), each a multiple of 8, or 1.

    >>> @cube
    ... def fill(x):
    ...     x[:8, :8] = Fragment(f32, (8, 8), fill=2)
    >>> x = np.zeros((8, 8), np.float32)
    >>> fill[1, 32](x)
    >>> float(x.sum())
    128.0
    """


@device_only
def load_fragment(view: Tensor, right: bool = False) -> FragmentValue:
    """Loads a 2-D view, whose shape is known at compile time (`ldmatrix` where it can).

    `right` lays it out as the right side of `mma`. To store a fragment, assign it to a view.

    >>> @cube
    ... def double(x):
    ...     x[:8, :8] = 2 * load_fragment(x[:8, :8])
    >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
    >>> double[1, 32](x)
    >>> x[0, :3].tolist()
    [0.0, 2.0, 4.0]
    """


@device_only
def mma(a: FragmentValue, b: FragmentValue, acc: FragmentValue) -> FragmentValue:
    """a @ b + acc, on the tensor cores (`mma.sync`).

    `a` and `b` are both `f16`, both `bf16` or both made by `tf32`, and `acc` is `f32`. Shapes go in steps of 16
    x 16 times 16 x 8, or 16 x 8 times 8 x 8 for tf32.

    >>> @cube
    ... def square(x):
    ...     a, b = load_fragment(x[:16, :16]), load_fragment(x[:16, :16], right=True)
    ...     x[:16, :16] = mma(a, b, Fragment(f32, (16, 16)))
    >>> x = np.ones((16, 16), np.float16)
    >>> square[1, 32](x)
    >>> float(x[0, 0])
    16.0
    """


@device_only
def tf32(x: Floats) -> Floats:
    """x rounded to 11 significant bits, and still an `f32`. `mma` takes `f32` fragments only in this form.

    >>> @cube
    ... def narrow(x):
    ...     x[0] = tf32(x[0])
    >>> x = np.float32([1.0001])
    >>> narrow[1, 1](x)
    >>> x.tolist()
    [1.0]
    """


@device_only
def row_sum(fragment: FragmentValue) -> FragmentValue:
    """The sum of each row, as a fragment of one column.

    >>> @cube
    ... def reduce(x):
    ...     x[:8, :1] = row_sum(load_fragment(x[:8, :8]))
    >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
    >>> reduce[1, 32](x)
    >>> x[:3, 0].tolist()
    [28.0, 92.0, 156.0]
    """


@device_only
def row_min(fragment: FragmentValue) -> FragmentValue:
    """The least of each row, as a fragment of one column.

    >>> @cube
    ... def reduce(x):
    ...     x[:8, :1] = row_min(load_fragment(x[:8, :8]))
    >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
    >>> reduce[1, 32](x)
    >>> x[:3, 0].tolist()
    [0.0, 8.0, 16.0]
    """


@device_only
def row_max(fragment: FragmentValue) -> FragmentValue:
    """The greatest of each row, as a fragment of one column.

    >>> @cube
    ... def reduce(x):
    ...     x[:8, :1] = row_max(load_fragment(x[:8, :8]))
    >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
    >>> reduce[1, 32](x)
    >>> x[:3, 0].tolist()
    [7.0, 15.0, 23.0]
    """
