"""Residuals and X'r in double-double arithmetic (106 bits), for iterative refinement.

A number is a pair (high, low). The error-free sum is Knuth's; the error-free product uses one fused
multiply-add. The helpers take scalars or vectors.
"""

from typing import Any

import numpy as np

from fastreg.kernels.jit import Dense, Indices, Matrix, OutMatrix, OutVector, Vector, inline, kernel
from fastreg.kernels.panel import load_panel
from fastreg.kernels.simd import LANES, aligned_zeros, fma, load, load_first, magnitude, muladd, splat, store, total

_RESIDUAL_ROWS = 4  # rows of work space that `dense_residual_sums` needs, beside one for each column
_PANEL_VALUES = 2560  # in its panel, which then stays in the first-level cache
_STEP = 32  # rows that go together, in four of the widest vectors
_FEW_COLUMNS = 64  # up to this many, a panel of two steps is faster than one, although it outgrows that cache
_HEADROOM = 4.0  # a sum that starts at this many times the sizes of its terms stays within a factor of 2 of that


def residual_space(rows: int, columns: int) -> np.ndarray:
    """The `work` of `dense_residual_sums`. Few columns get long panels, which spread what each costs to begin."""
    height = columns + _RESIDUAL_ROWS
    steps = min(_PANEL_VALUES // (height * _STEP), -(-rows // _STEP))
    least = 2 if columns <= _FEW_COLUMNS else 1
    return aligned_zeros(height, max(steps, least) * _STEP + 2 * LANES)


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


@inline
def _add_to_biased(high: Any, low: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """`add_product` in a third of the operations, for a `high` that a bias keeps far above every product."""
    moved = fma(a, b, high)
    return moved, low + fma(a, b, high - moved)


@inline
def _add_sizes(column: Vector, k: int, size: Any, sums: Any) -> Any:
    return (
        muladd(magnitude(load(column, k)), size, sums[0]),
        muladd(magnitude(load(column, k + LANES)), size, sums[1]),
        muladd(magnitude(load(column, k + 2 * LANES)), size, sums[2]),
        muladd(magnitude(load(column, k + 3 * LANES)), size, sums[3]),
    )


@inline
def _add_products(column: Vector, k: int, factor: Any, pairs: Any) -> Any:
    return (
        _add_to_biased(pairs[0][0], pairs[0][1], load(column, k), factor),
        _add_to_biased(pairs[1][0], pairs[1][1], load(column, k + LANES), factor),
        _add_to_biased(pairs[2][0], pairs[2][1], load(column, k + 2 * LANES), factor),
        _add_to_biased(pairs[3][0], pairs[3][1], load(column, k + 3 * LANES), factor),
    )


@inline
def _residuals(panel: Matrix, count: int, coef: Vector, high: OutVector, low: OutVector) -> None:
    """Subtract the scores from the targets in `high`. The panel has a row for each column, and then one of ones.

    Four vectors of rows go together, which stay in registers and do not wait for each other.
    """
    zero, room = splat(0.0), splat(_HEADROOM)
    for k in range(0, count, 4 * LANES):
        biases = _add_sizes(high, k, room, (zero, zero, zero, zero))
        for j in range(coef.size):
            biases = _add_sizes(panel[j], k, splat(_HEADROOM * abs(coef[j])), biases)
        pairs = (biases[0], zero), (biases[1], zero), (biases[2], zero), (biases[3], zero)
        pairs = _add_products(high, k, splat(1.0), pairs)
        for j in range(coef.size):
            pairs = _add_products(panel[j], k, splat(-coef[j]), pairs)
        for v in range(4):
            store(high, k + v * LANES, pairs[v][0] - biases[v])
            store(low, k + v * LANES, pairs[v][1])


@inline
def _pair_dot(x: Vector, count: int, high: Vector, low: Vector) -> tuple[Any, Any]:
    """Σ x·(high + low) as a pair of vectors. Two sums take turns, so that neither waits for its last step."""
    size = other_size = rest = other_rest = tail = splat(0.0)
    for k in range(0, count, 2 * LANES):
        size = muladd(magnitude(load(x, k)), magnitude(load(high, k)), size)
        other_size = muladd(magnitude(load(x, k + LANES)), magnitude(load(high, k + LANES)), other_size)
    running = other = bias = (size + other_size) * splat(_HEADROOM)
    for k in range(0, count, 2 * LANES):
        even, odd = load(x, k), load(x, k + LANES)
        running, rest = _add_to_biased(running, rest, even, load(high, k))
        other, other_rest = _add_to_biased(other, other_rest, odd, load(high, k + LANES))
        tail = tail + muladd(even, load(low, k), odd * load(low, k + LANES))
    running, lost = two_sum(running - bias, other - bias)
    return running, (rest + other_rest) + (tail + lost)


@kernel
def dense_residual_sums(
    X: Dense, y: Vector, weight: Vector, coef: Vector, start: int, stop: int, work: OutMatrix, out: OutMatrix
) -> float:
    """Add Σ w·r·x_j to ``out[:, j]``, for r = y − [X 1]·coef and x_D = 1. Returns Σ w·r².

    `work` is zeroed. Its row j holds a panel of column j, a multiple of four vectors long, and then two vectors of
    running sums.
    """
    d = X.shape[1]
    rows = work.shape[1] - 2 * LANES
    ones, zeros, high, low = work[d], work[d + 1], work[d + 2], work[d + 3]
    zero = squares = splat(0.0)
    for k in range(rows):
        ones[k] = 1.0
    for first in range(start, stop, rows):
        count = min(rows, stop - first)
        for k in range(count, rows):
            ones[k] = 0.0
        load_panel(X[first : first + count].T, 0, d, 0, zeros, work)
        for k in range(0, count, LANES):
            store(high, k, load_first(y, first + k, min(LANES, count - k)))
        _residuals(work, count, coef, high, low)
        for k in range(0, count, LANES):
            w = load_first(weight, first + k, min(LANES, count - k)) if weight.size else load(ones, k)
            a, b, square = weighted_pair(load(high, k), load(low, k), w, zero)
            store(high, k, a)
            store(low, k, b)
            squares = squares + square
        for k in range(count, count + -count % (2 * LANES)):
            high[k] = low[k] = 0.0
        for j in range(d + 1):
            a, b = _pair_dot(work[j], count, high, low)
            running, error = two_sum(load(work, (j, rows)), a)
            store(work, (j, rows), running)
            store(work, (j, rows + LANES), load(work, (j, rows + LANES)) + (b + error))
    for j in range(d + 1):
        for k in range(rows, rows + LANES):
            out[0, j], lost = two_sum(out[0, j], work[j, k])
            out[1, j] += lost + work[j, k + LANES]
            work[j, k] = work[j, k + LANES] = 0.0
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
