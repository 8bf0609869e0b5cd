"""The Cholesky factor of a small matrix, its condition, and solves with it. LAPACK factors the larger ones."""

import math
from typing import Any

import numpy as np

from fastreg.kernels.jit import Ints, Matrix, OutMatrix, OutVector, Vector, helper, inline, kernel, linked
from fastreg.kernels.simd import LANES, load, load_first, magnitude, muladd, splat, store, store_first, total
from fastreg.kernels.vectors import dot

_ESTIMATE_ROUNDS = 5  # rounds of Hager's condition estimate, as in LAPACK; it nearly always settles in two
BLOCK_ROWS = 8  # rows of the factor that are updated together: enough sums to keep the multipliers busy


@helper
def forward(d: int, lower: Matrix, x: OutVector) -> None:
    """Overwrite b by the x with Lx = b, for the leading d × d block.

    It goes a vector at a time, since a vector that has just been written in parts is slow to read.
    """
    for first in range(0, d, LANES):
        last = min(first + LANES, d)
        for i in range(first, last):
            x[i] -= dot(lower[i], x, 0, first)
        for i in range(first, last):
            left = x[i]
            for k in range(first, i):
                left -= lower[i, k] * x[k]
            x[i] = left * (1 / lower[i, i])  # the next row need not wait for this division


@helper
def backward(d: int, lower: Matrix, x: OutVector) -> None:
    """The same for L'x = b."""
    for first in range((d - 1) // LANES * LANES, -1, -LANES):
        last = min(first + LANES, d)
        for i in range(last - 1, first - 1, -1):
            left = x[i]
            for k in range(last - 1, i, -1):
                left -= lower[k, i] * x[k]
            x[i] = left * (1 / lower[i, i])
        for j in range(0, first, LANES):
            known = splat(0.0)
            for k in range(first, last):
                known = muladd(splat(x[k]), load(lower, (k, j)), known)
            store(x, j, load(x, j) - known)


@kernel
def solve_lower(lower: Matrix, transposed: bool, rows: OutMatrix) -> None:
    """Overwrite each of the `rows` b by the x with Lx = b, or with L'x = b."""
    for k in range(rows.shape[0]):
        if transposed:
            backward(lower.shape[0], lower, rows[k])
        else:
            forward(lower.shape[0], lower, rows[k])


@inline
def solve_one(d: int, lower: Matrix, x: OutVector) -> None:
    """Overwrite b by the x with LL'x = b, for the leading d × d block."""
    forward(d, lower, x)
    backward(d, lower, x)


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


@inline
def _add_four(sums: Any, upper: Matrix, k: int, i: int, vector: Any) -> Any:
    return (
        muladd(splat(upper[k, i]), vector, sums[0]),
        muladd(splat(upper[k, i + 1]), vector, sums[1]),
        muladd(splat(upper[k, i + 2]), vector, sums[2]),
        muladd(splat(upper[k, i + 3]), vector, sums[3]),
    )


@inline
def _subtract_above(d: int, upper: OutMatrix, first: int) -> None:
    """Take out of the block of rows from `first` what the finished rows above it explain."""
    zero = splat(0.0)
    for j in range(first, d, LANES):
        count = min(LANES, d - j)
        top = bottom = (zero, zero, zero, zero)
        for k in range(first):
            vector = load_first(upper, (k, j), count)
            top, bottom = _add_four(top, upper, k, first, vector), _add_four(bottom, upper, k, first + 4, vector)
        for a, explained in enumerate(top + bottom):
            store_first(upper, (first + a, j), load_first(upper, (first + a, j), count) - explained, count)


@inline
def _finish_row(d: int, upper: OutMatrix, first: int, i: int, least_square: float) -> bool:
    """Take out what the rows of its own block explain, and divide by the pivot. Returns whether there is one."""
    square = upper[i, i]
    for k in range(first, i):
        square -= upper[k, i] * upper[k, i]
    pivot = math.sqrt(square) if square > least_square else 0.0
    inverse = splat(1 / pivot if pivot else 0.0)
    for j in range(first, d, LANES):
        count, explained = min(LANES, d - j), splat(0.0)
        for k in range(first, i):
            explained = muladd(splat(upper[k, i]), load_first(upper, (k, j), count), explained)
        store_first(upper, (i, j), (load_first(upper, (i, j), count) - explained) * inverse, count)
    upper[i, i] = pivot
    return pivot > 0


@helper
def factor_upper(d: int, matrix: OutMatrix, least_square: float) -> int:
    """Overwrite the upper triangle of the leading d × d block by its factor, and spoil a few places below it.

    Returns the rank. A column whose squared pivot is not above `least_square` is skipped, and gets a row of zeros.
    """
    first = rank = 0
    for last in range((d - 1) % BLOCK_ROWS + 1, d + 1, BLOCK_ROWS):  # only the first block may be short
        if first:
            _subtract_above(d, matrix, first)
        for i in range(first, last):
            rank += _finish_row(d, matrix, first, i, least_square)
        first = last
    return rank


@kernel
def factor_in_place(d: int, matrix: OutMatrix) -> bool:
    """Overwrite the leading d × d block, which is symmetric, by its lower factor. False if it is not positive definite.

    It first builds the upper factor, whose rows are sums of whole vectors of earlier rows.
    """
    if factor_upper(d, matrix, 0.0) < d:
        return False
    for left in range(0, d, BLOCK_ROWS):  # in strips, which stay in cache
        for i in range(left, d):
            for j in range(left, min(left + BLOCK_ROWS, i)):
                matrix[i, j], matrix[j, i] = matrix[j, i], 0.0
    return True


_factor_in_place = linked(factor_in_place)


@inline
def factor_columns(gram: Matrix, scale: Vector, columns: Ints, lower: OutMatrix, work: OutVector) -> float:
    """The same for the Gram matrix of some `columns`, each over its `scale`. Returns that matrix's 1-norm, or NaN."""
    for a, i in enumerate(columns):
        work[a] = 1 / scale[i]
    norm = 0.0
    for a in range(np.uint64(columns.size)):
        row, given, own, sizes = lower[a], gram[columns[a]], work[a], splat(0.0)
        for b in range(np.uint64(columns.size)):
            row[b] = given[np.uint64(columns[b])] * own * work[b]
        row[a] = 1.0
        for j in range(0, columns.size, LANES):
            sizes = sizes + magnitude(load_first(row, j, min(LANES, columns.size - j)))
        norm = max(norm, total(sizes))
    return norm if _factor_in_place(columns.size, lower) else math.nan
