"""Scores, loss and gradient in one pass over the rows.

`coef` and `gradient` have a row for each score. `shift` covers X and then y. Where `detail` has rows, it
receives each row's weighted curvature and then its unweighted slopes, from which Hessians are made.
"""

import numpy as np

from fastreg.kernels.jit import Dense, Indices, Matrix, OutMatrix, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.losses import CURVATURE, TARGETS, VALUE, WEIGHT, apply_loss, load_weights
from fastreg.kernels.panel import load_panel, row_address
from fastreg.kernels.simd import LANES, load, muladd, prefetch, splat, store, total
from fastreg.kernels.vectors import dot

GROUP = 4  # rows that share each load of the coefficients; a panel holds a multiple of it


@inline
def panel_scores(
    panel: Matrix, count: int, coef: Vector, intercept: float, out: OutVector, ahead: int, step: int
) -> None:
    """``out = panel @ coef + intercept`` for padded `coef`, prefetching `step` bytes from `ahead` for each vector."""
    for i in range(0, count, GROUP):
        a = b = c = d = splat(0.0)
        for j in range(0, coef.size, LANES):
            for line in range(GROUP):
                prefetch(ahead + line * step)
            ahead += GROUP * step
            w = load(coef, j)
            a, b = muladd(load(panel, (i, j)), w, a), muladd(load(panel, (i + 1, j)), w, b)
            c, d = muladd(load(panel, (i + 2, j)), w, c), muladd(load(panel, (i + 3, j)), w, d)
        out[i], out[i + 1] = total(a) + intercept, total(b) + intercept
        out[i + 2], out[i + 3] = total(c) + intercept, total(d) + intercept


@inline
def add_panel_gradient(panel: Matrix, count: int, slopes: OutVector, out: OutVector, ahead: int, step: int) -> None:
    """``out += slopes[:count] @ panel[:count]``, prefetching likewise."""
    for i in range(count, count + -count % GROUP):
        slopes[i] = 0.0
    for i in range(0, count, GROUP):
        a, b, c, d = splat(slopes[i]), splat(slopes[i + 1]), splat(slopes[i + 2]), splat(slopes[i + 3])
        for j in range(0, out.size, LANES):
            for line in range(GROUP):
                prefetch(ahead + line * step)
            ahead += GROUP * step
            first = muladd(load(panel, (i, j)), a, muladd(load(panel, (i + 1, j)), b, load(out, j)))
            store(out, j, muladd(load(panel, (i + 2, j)), c, muladd(load(panel, (i + 3, j)), d, first)))


@helper
def _weighted_loss(
    loss: int, y: Matrix, weight: Vector, y_shift: Vector, first: int, count: int,
    f: OutMatrix, work: OutMatrix, slope_sums: OutVector, detail: OutMatrix,
) -> float:  # fmt: skip
    """Turn the scores in f into weighted slopes. Returns the weighted loss."""
    for t in range(y.shape[1]):
        for i in range(count):
            work[TARGETS + t, i] = y[first + i, t] - y_shift[t]
    load_weights(weight, first, count, work, 0)
    apply_loss(loss, f, count, work)
    if detail.shape[0]:
        for i in range(count):
            detail[0, first + i] = work[CURVATURE, i] * work[WEIGHT, i]
        for k in range(detail.shape[0] - 1):
            for i in range(count):
                detail[k + 1, first + i] = f[k, i]
    for k in range(f.shape[0]):
        slope_sums[k] += dot(f[k], work[WEIGHT], 0, count)
        for i in range(count):
            f[k, i] *= work[WEIGHT, i]
    return dot(work[VALUE], work[WEIGHT], 0, count)


@kernel
def dense_gradient(
    X: Dense, panel: OutMatrix, y: Matrix, weight: Vector, shift: Vector, loss: int, coef: Matrix, intercept: Vector,
    start: int, stop: int, f: OutMatrix, work: OutMatrix, gradient: OutMatrix, slope_sums: OutVector, detail: OutMatrix,
) -> float:  # fmt: skip
    value = 0.0
    for first in range(start, stop, panel.shape[0]):
        count = min(panel.shape[0], stop - first)
        load_panel(X, first, count, first + count, shift, panel)
        ahead, row_bytes = row_address(X, first + count)
        step = row_bytes * LANES // (2 * coef.shape[0] * coef.shape[1]) + 1
        span = step * count * (coef.shape[1] // LANES)
        for k in range(coef.shape[0]):
            panel_scores(panel, count, coef[k], intercept[k], f[k], ahead, step)
            ahead += span
        value += _weighted_loss(loss, y, weight, shift[X.shape[1] :], first, count, f, work, slope_sums, detail)
        for k in range(coef.shape[0]):
            add_panel_gradient(panel, count, f[k], gradient[k], ahead, step)
            ahead += span
    return value


@inline
def sparse_dot(indptr: Indices, indices: Indices, values: Vector, row: int, coef: Vector) -> float:
    even = odd = 0.0
    for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        even, odd = odd, muladd(values[p], coef[np.uint64(indices[p])], even)
    return even + odd


@inline
def sparse_add(indptr: Indices, indices: Indices, values: Vector, row: int, factor: float, out: OutVector) -> None:
    for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        out[np.uint64(indices[p])] += factor * values[p]


@kernel
def sparse_gradient(
    indptr: Indices, indices: Indices, values: Vector, y: Matrix, weight: Vector, shift: Vector, loss: int,
    coef: Matrix, intercept: Vector, start: int, stop: int, f: OutMatrix, work: OutMatrix, gradient: OutMatrix,
    slope_sums: OutVector, detail: OutMatrix,
) -> float:  # fmt: skip
    """The same from CSR rows. Only y is shifted here."""
    value = 0.0
    for first in range(start, stop, f.shape[1]):
        count = min(f.shape[1], stop - first)
        for k in range(coef.shape[0]):
            for i in range(count):
                f[k, i] = intercept[k] + sparse_dot(indptr, indices, values, first + i, coef[k])
        value += _weighted_loss(
            loss, y, weight, shift[shift.size - y.shape[1] :], first, count, f, work, slope_sums, detail
        )
        for k in range(coef.shape[0]):
            for i in range(count):
                sparse_add(indptr, indices, values, first + i, f[k, i], gradient[k])
    return value
