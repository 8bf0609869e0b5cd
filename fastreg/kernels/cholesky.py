"""The Cholesky factor of a small matrix, its condition, and solves with it. LAPACK factors the larger ones."""

import math

from fastreg.kernels.jit import Ints, Matrix, OutMatrix, OutVector, Vector, helper, inline, kernel, linked
from fastreg.kernels.vectors import add_scaled, dot

_ESTIMATE_ROUNDS = 5  # rounds of Hager's condition estimate, as in LAPACK; it nearly always settles in two


@inline
def _forward(d: int, lower: Matrix, x: OutVector) -> None:
    for i in range(d):
        x[i] = (x[i] - dot(lower[i], x, 0, i)) / lower[i, i]


@inline
def _backward(d: int, lower: Matrix, x: OutVector) -> None:
    for i in range(d - 1, -1, -1):
        x[i] /= lower[i, i]
        add_scaled(x, -x[i], lower[i], 0, i)


@kernel
def solve_lower(lower: Matrix, transposed: bool, rows: OutMatrix) -> None:
    """Overwrite each of the `rows` b by the x with Lx = b, or with L'x = b."""
    for k in range(rows.shape[0]):
        if transposed:
            _backward(lower.shape[0], lower, rows[k])
        else:
            _forward(lower.shape[0], lower, rows[k])


@helper
def solve_one(d: int, lower: Matrix, x: OutVector) -> None:
    """Overwrite b by the x with LL'x = b, for the leading d × d block."""
    _forward(d, lower, x)
    _backward(d, lower, x)


@kernel
def solve_factored(lower: Matrix, rows: OutMatrix) -> None:
    """Overwrite each of the `rows` b by the x with LL'x = b."""
    for k in range(rows.shape[0]):
        solve_one(lower.shape[0], lower, rows[k])


@helper
def _solved_norm(d: int, lower: Matrix, x: OutVector) -> float:
    solve_one(d, lower, x)
    norm = 0.0
    for i in range(d):
        norm += abs(x[i])
    return norm


@kernel
def inverse_norm(d: int, lower: Matrix, x: OutVector) -> float:
    """The 1-norm of (LL')⁻¹, estimated from a few solves (Hager 1984; Higham 1988)."""
    for i in range(d):
        x[i] = 1 / d
    estimate = _solved_norm(d, lower, x)
    for _ in range(_ESTIMATE_ROUNDS):
        for i in range(d):
            x[i] = math.copysign(1.0, x[i])
        solve_one(d, lower, x)
        steepest = 0
        for i in range(d):
            if abs(x[i]) > abs(x[steepest]):
                steepest = i
        for i in range(d):
            x[i] = i == steepest
        column = _solved_norm(d, lower, x)
        if not column > estimate:
            break
        estimate = column
    for i in range(d):  # alternating signs catch the matrices on which that search stalls
        x[i] = (1 + i / max(d - 1, 1)) * (-1 if i % 2 else 1)
    return max(estimate, 2 * _solved_norm(d, lower, x) / (3 * d))


_inverse_norm = linked(inverse_norm)


@kernel
def factor_in_place(d: int, lower: OutMatrix, norm: float, work: OutVector) -> float:
    """Overwrite the leading d × d block, whose 1-norm is `norm`, by its lower factor.

    Returns the factor's condition, or NaN if the matrix is not positive definite.
    """
    for j in range(d):
        square = lower[j, j] - dot(lower[j], lower[j], 0, j)
        if not square > 0:
            return math.nan
        pivot = math.sqrt(square)
        lower[j, j] = pivot
        for i in range(j + 1, d):
            lower[i, j] = (lower[i, j] - dot(lower[i], lower[j], 0, j)) / pivot
            lower[j, i] = 0.0
    return math.sqrt(norm * _inverse_norm(d, lower, work))


_factor_in_place = linked(factor_in_place)


@inline
def factor_columns(gram: Matrix, scale: Vector, columns: Ints, lower: OutMatrix, work: OutVector) -> float:
    """The same for the Gram matrix of some `columns`, each divided by its `scale`."""
    norm = 0.0
    for a, i in enumerate(columns):
        length = 0.0
        for b, j in enumerate(columns):
            lower[a, b] = 1.0 if a == b else gram[i, j] / (scale[i] * scale[j])
            length += abs(lower[a, b])
        norm = max(norm, length)
    return _factor_in_place(columns.size, lower, norm, work)
