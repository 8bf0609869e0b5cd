"""An upper Cholesky factor R, stored by rows, that gains and loses columns in O(size²)."""

import math

from fastreg.kernels.jit import Matrix, OutMatrix, OutVector, helper
from fastreg.kernels.simd import LANES, load, muladd, splat, store
from fastreg.kernels.vectors import add_scaled, dot


@helper
def solve_lower(R: Matrix, size: int, x: OutVector) -> None:
    """x ← R'⁻¹x."""
    for i in range(size):
        x[i] /= R[i, i]
        add_scaled(x, -x[i], R[i], i + 1, size)


@helper
def solve_upper(R: Matrix, size: int, x: OutVector) -> None:
    """x ← R⁻¹x."""
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - dot(R[i], x, i + 1, size)) / R[i, i]


@helper
def remove_column(R: OutMatrix, size: int, gone: int) -> None:
    """Close the gap, and rotate each later pair of rows to restore the triangle. Rows need `LANES` spare."""
    for i in range(gone + 1):
        for j in range(gone, size - 1, LANES):
            store(R, (i, j), load(R, (i, j + 1)))
    for i in range(gone, size - 1):
        # Row i has moved left already. Row i + 1 moves as it is rotated.
        length = math.sqrt(R[i, i] * R[i, i] + R[i + 1, i + 1] * R[i + 1, i + 1])
        cos, sin = splat(R[i, i] / length), splat(R[i + 1, i + 1] / length)
        for j in range(i, size - 1, LANES):
            above, below = load(R, (i, j)), load(R, (i + 1, j + 1))
            store(R, (i, j), muladd(cos, above, sin * below))
            store(R, (i + 1, j), cos * below - sin * above)
