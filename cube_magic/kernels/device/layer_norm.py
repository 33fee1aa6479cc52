"""Layer normalisation along rows. The variance is taken about the mean, so that nothing cancels."""

from cube_magic import CUBE_POS, Array, Tensor, comptime, cube, dot, plane_sum, rsqrt
from cube_magic.kernels.device.common import Row, cube_reduce


@cube
def layer_norm(
    x: Tensor[float, 2],
    weight: Array[float],
    bias: Array[float],
    out: Tensor[float, 2],
    eps: float = 1e-5,
    WIDTH: comptime = 4,
    HELD: comptime = 4,
    EXACT: comptime = False,
):
    """One cube for each row. A unit keeps HELD pieces of WIDTH elements in registers."""
    row, count = Row.of(x[CUBE_POS], WIDTH, HELD, EXACT), x.shape[1]
    # Measured from its first element, a constant row is exactly zero, and an offset costs the mean no digits.
    origin = x[CUBE_POS, 0]
    row = row.map(lambda piece: piece - origin)
    mean = cube_reduce(row.fold(lambda total, piece, _: total + sum(piece), 0), plane_sum, 0) / count
    row = row.map(lambda piece: piece - mean)
    variance = (
        cube_reduce(row.fold(lambda total, piece, _: total + dot(piece, piece), 0), plane_sum, 0) / count
    )
    scale = rsqrt(variance + eps)
    weights, biases = row.alike(weight), row.alike(bias)
    row.store(out[CUBE_POS], lambda piece, i: piece * scale * weights[i] + biases[i])
