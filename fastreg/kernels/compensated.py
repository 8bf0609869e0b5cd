"""Residuals and X'r in double-double arithmetic (106 bits), for iterative refinement.

A number is a pair (high, low). The error-free sum is Knuth's; the error-free product uses one fused
multiply-add. The helpers take scalars or vectors.
"""

from typing import Any

from fastreg.kernels.jit import Dense, Indices, OutMatrix, Vector, inline, kernel
from fastreg.kernels.panel import load_panel
from fastreg.kernels.simd import LANES, fma, load, load_first, splat, store, total


@inline
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@inline
def add_product(high: Any, low: Any, a: Any, b: Any, zero: Any) -> tuple[Any, Any]:
    """(high, low) + a·b."""
    product = a * b
    high, error = two_sum(high, product)
    return high, low + (error + fma(a, b, zero - product))


@inline
def weighted_pair(high: Any, low: Any, w: Any, zero: Any) -> tuple[Any, Any, Any]:
    """w·r as a pair, and w·r², for r = (high, low)."""
    high, low = two_sum(high, low)
    product = high * w
    return product, fma(high, w, zero - product) + low * w, product * high


@kernel
def dense_residual_sums(
    X: Dense, y: Vector, weight: Vector, coef: Vector, start: int, stop: int, work: OutMatrix, out: OutMatrix
) -> float:
    """Set ``out[:, j]`` to Σ w·r·x_j, for r = y − [X 1]·coef and x_D = 1. Returns Σ w·r².

    `work` is zeroed and has D + 2 rows. Row j holds a panel of column j, then two vectors of running sums.
    """
    d = X.shape[1]
    rows = work.shape[1] - 2 * LANES
    zero = squares = splat(0.0)
    for k in range(rows):
        work[d, k] = 1.0
    for first in range(start, stop, rows):
        count = min(rows, stop - first)
        load_panel(X[first : first + count].T, 0, d, 0, work[d + 1], work)
        for k in range(0, count, LANES):
            left = min(LANES, count - k)
            high, low = load_first(y, first + k, left), zero
            for j in range(d + 1):
                high, low = add_product(high, low, load(work, (j, k)), splat(-coef[j]), zero)
            w = load_first(weight, first + k, left) if weight.size else load_first(work, (d, 0), left)
            high, low, square = weighted_pair(high, low, w, zero)
            squares = squares + square
            for j in range(d + 1):
                x = load(work, (j, k))
                a, b = add_product(load(work, (j, rows)), load(work, (j, rows + LANES)), x, high, zero)
                store(work, (j, rows), a)
                store(work, (j, rows + LANES), fma(x, low, b))
    for j in range(d + 1):
        for k in range(rows, rows + LANES):
            out[0, j], error = two_sum(out[0, j], work[j, k])
            out[1, j] += error + work[j, k + LANES]
    return total(squares)


@kernel
def sparse_residual_sums(
    indptr: Indices,
    indices: Indices,
    values: Vector,
    y: Vector,
    weight: Vector,
    coef: Vector,
    start: int,
    stop: int,
    out: OutMatrix,
) -> float:
    """`dense_residual_sums` for CSR rows."""
    d = coef.size - 1
    squares = 0.0
    for i in range(start, stop):
        high, low = two_sum(y[i], -coef[d])
        for p in range(indptr[i], indptr[i + 1]):
            high, low = add_product(high, low, values[p], -coef[indices[p]], 0.0)
        high, low, square = weighted_pair(high, low, weight[i] if weight.size else 1.0, 0.0)
        squares += square
        for p in range(indptr[i], indptr[i + 1] + 1):
            j, x = (indices[p], values[p]) if p < indptr[i + 1] else (d, 1.0)
            out[0, j], rest = add_product(out[0, j], out[1, j], x, high, 0.0)
            out[1, j] = fma(x, low, rest)
    return squares
