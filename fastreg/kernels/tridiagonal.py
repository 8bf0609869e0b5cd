"""Products with the inverse of T + αI, for a symmetric tridiagonal T, through its bidiagonal Cholesky factor L."""

import math

import numpy as np

from fastreg.kernels.jit import Matrix, OutMatrix, OutVector, Vector, inline, kernel
from fastreg.kernels.vectors import add_scaled


@kernel
def factor_shifted(diagonal: Vector, beside: Vector, alpha: float, factor: OutMatrix) -> None:
    """The rows of `factor` get the inverse of L's diagonal, and what lies to the left of that diagonal."""
    for j in range(diagonal.size):
        left = beside[j - 1] * factor[0, j - 1] if j else 0.0
        factor[0, j], factor[1, j] = 1 / math.sqrt(diagonal[j] + alpha - left * left), left


@inline
def _substitute(factor: Matrix, j: int, given: Vector, last: OutVector) -> None:
    """From row j − 1 of a solution to row j."""
    inverse, left = factor[0, j], factor[1, j]
    for k in range(np.uint64(last.size)):
        last[k] = (given[k] - left * last[k]) * inverse


@kernel
def whiten(factor: Matrix, columns: Matrix, out: OutMatrix) -> None:
    """``out = L⁻¹ @ columns``."""
    for j in range(len(columns)):
        for k in range(out.shape[1]):
            out[j, k] = out[j - 1, k] if j else 0.0
        _substitute(factor, j, columns[j], out[j])


@kernel
def whitened_sums(factor: Matrix, basis: Matrix, whitened: Matrix, out: OutMatrix) -> None:
    """For W = L⁻¹ @ basis: add ``whitened.T @ W`` to the first rows of `out`, and W's squares to the next.

    The last row of `out` is work space, which starts at zero.
    """
    count, size = whitened.shape[1], basis.shape[1]
    squares, row = out[count], out[count + 1]
    for j in range(len(basis)):
        _substitute(factor, j, basis[j], row)
        for k in range(np.uint64(size)):
            squares[k] += row[k] * row[k]
        for t in range(count):
            add_scaled(out[t], whitened[j, t], row, 0, size)
