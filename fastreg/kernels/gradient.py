"""Scores, loss and gradient in one pass over the rows.

A score is a row's linear predictor, a slope is the loss's derivative in it, and a panel is a few rows of X in cache.
Unless a kernel says otherwise, `coef` and the gradient have a row for each score, of one fit or of several.
"""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.by_rows import add_row_gradient, row_scores, widen_reach
from fastreg.kernels.compressed import sparse_add, sparse_dot
from fastreg.kernels.elementary import exp
from fastreg.kernels.jit import Dense, Indices, Matrix, OutMatrix, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.losses import CURVATURE, TARGETS, VALUE, WEIGHT, apply_loss, load_weights, summed_loss
from fastreg.kernels.panel import load_panel, row_address
from fastreg.kernels.simd import LANES, load, muladd, splat, store
from fastreg.kernels.tile import HALF, TILE_VECTORS, add_tile
from fastreg.kernels.vectors import add_scaled, dot


class LossRows(NamedTuple):
    """What the loss needs of some rows, beside X."""

    y: Matrix
    weight: Vector
    offset: Vector
    first_row: int  # the place of the first of these rows among all rows
    shift: Vector  # subtracted from each column of X, and then from y
    loss: Vector  # its kind and its parameters


class PassSpace(NamedTuple):
    """The work space of a pass, and the sums that it adds to."""

    f: OutMatrix  # scores × the rows of a panel, which become the weighted slopes
    work: OutMatrix  # the loss's own
    gradient: OutMatrix
    totals: OutMatrix  # a column for each fit: its weighted loss and, if there is a second row, its Pearson sum
    slope_sums: OutVector  # the gradient of each intercept
    derivatives: OutMatrix  # if not empty, receives each row's weighted curvature and then its unweighted slopes
    reach: OutVector  # if not empty, receives the largest size of each shifted column


@inline
def pearson_sum(slopes: OutMatrix, count: int, work: OutMatrix) -> float:
    """Σ weight·slope²/curvature; for a softmax, the odds against the label. It overwrites the values."""
    value, curvature = work[VALUE], work[CURVATURE]
    if slopes.shape[0] > 1:
        for i in range(count):
            value[i] = exp(value[i]) - 1
    else:
        for i in range(count):
            value[i] = slopes[0, i] * slopes[0, i] / (curvature[i] + 1e-300)
    return dot(value, work[WEIGHT], 0, count)


@helper
def weighted_loss(rows: LossRows, first: int, count: int, f: OutMatrix, space: PassSpace) -> None:
    """Turn the scores in f, of `count` rows from the `first`, into weighted slopes, and add to the totals."""
    y, weight, offset, first_row, shift, loss = rows
    work, totals, slope_sums, derivatives = space.work, space.totals, space.slope_sums, space.derivatives
    targets, y_shift = y[first:], shift[-1]
    scores_per_fit = f.shape[0] // totals.shape[1]
    for i in range(count):
        work[TARGETS, i] = targets[i, 0] - y_shift
    load_weights(weight, first, count, work)
    for fit in range(totals.shape[1]):
        scores = f[fit * scores_per_fit : (fit + 1) * scores_per_fit]
        if offset.size:
            add_scaled(scores[0], 1.0, offset[first:], 0, count)
        totals[0, fit] += summed_loss(loss, scores, count, work, weight.size > 0)
        if totals.shape[0] > 1:
            totals[1, fit] += pearson_sum(scores, count, work)
    if derivatives.shape[0]:
        curvatures = derivatives[0, first_row + first :]
        for i in range(count):
            curvatures[i] = work[CURVATURE, i] * work[WEIGHT, i]
        for k in range(derivatives.shape[0] - 1):
            slopes = derivatives[k + 1, first_row + first :]
            for i in range(count):
                slopes[i] = f[k, i]
    for k in range(f.shape[0]):
        slope_sums[k] += dot(f[k], work[WEIGHT], 0, count)
        for i in range(count if weight.size else 0):
            f[k, i] *= work[WEIGHT, i]


@inline
def _add_rows(
    part: Dense, shift: Vector | None, first: int, upcoming: tuple[int, int],
    rows: LossRows, coef: Matrix, intercept: Vector, space: PassSpace,
) -> None:  # fmt: skip
    """The `part` is the rows from the `first`, as `by_rows.py` takes them. As many are fetched from `upcoming`."""
    (ahead, row_bytes), count = upcoming, part.shape[0]
    # The prefetches are spread evenly over the two products, `step` bytes at a time.
    step = row_bytes * LANES // (2 * coef.shape[0] * coef.shape[1]) + 1
    span = step * count * (coef.shape[1] // LANES)
    for k in range(coef.shape[0]):
        row_scores(part, shift, coef[k], intercept[k], space.f[k], ahead, step)
        ahead += span
    widen_reach(part, shift, space.reach)
    weighted_loss(rows, first, count, space.f, space)
    for k in range(coef.shape[0]):
        add_row_gradient(part, shift, space.f[k], space.gradient[k], ahead, step)
        ahead += span


@kernel
def dense_gradient(
    X: Dense, panel: OutMatrix, rows: LossRows, coef: Matrix, intercept: Vector, space: PassSpace
) -> None:
    """A few rows at a time, while the next are fetched. If X has contiguous rows, the `panel` may be empty."""
    for first in range(0, X.shape[0], space.f.shape[1]):
        count = min(space.f.shape[1], X.shape[0] - first)
        upcoming = row_address(X, first + count)
        if panel.shape[0]:
            load_panel(X, first, count, first + count, rows.shift, panel)
            _add_rows(panel[:count], None, first, upcoming, rows, coef, intercept, space)
        else:
            _add_rows(X[first : first + count], rows.shift, first, upcoming, rows, coef, intercept, space)


@kernel
def tiled_gradient(
    X: Dense, panel: OutMatrix, rows: LossRows, coef: Matrix, intercept: Vector, space: PassSpace, scores: OutMatrix
) -> None:
    """The pass for many scores, as two matrix products in register tiles.

    Here `coef` has a row for each column. The panel's rows, and those of `f` and `gradient`, are padded.
    """
    f, gradient, reach = space.f, space.gradient, space.reach
    classes, width = intercept.size, gradient.shape[1]
    strip = TILE_VECTORS * LANES
    for first in range(0, X.shape[0], panel.shape[0]):
        count = min(panel.shape[0], X.shape[0] - first)
        load_panel(X, first, count, first + count, rows.shift, panel)
        widen_reach(panel[:count], None, reach)
        for i in range(scores.shape[0]):
            for k in range(0, scores.shape[1], LANES):
                store(scores, (i, k), splat(0.0))
        # The next rows are fetched evenly through both products: `step` bytes for each vector of a tile's width.
        ahead, row_bytes = row_address(X, first + count)
        step = row_bytes * LANES * LANES // (2 * X.shape[1] * scores.shape[1]) + 1
        for i in range(0, count, LANES):
            for k in range(0, scores.shape[1], strip):
                vectors = min((scores.shape[1] - k) // LANES, TILE_VECTORS)
                add_tile(scores, panel.T, coef, X.shape[1], (i, k), (i, k), (LANES, vectors), (ahead, step * vectors))
                ahead += step * vectors * X.shape[1]
        for k in range(classes):
            for i in range(count):
                f[k, i] = scores[i, k] + intercept[k]
        slopes = f[:classes]
        weighted_loss(rows, first, count, slopes, space)
        for j in range(0, width, strip):
            for k in range(0, classes, LANES):
                height, vectors = HALF if classes - k <= HALF else LANES, min((width - j) // LANES, TILE_VECTORS)
                add_tile(gradient, f.T, panel, count, (k, j), (k, j), (height, vectors), (ahead, step * vectors))
                ahead += step * vectors * count


@inline
def _widen_sparse_reach(indices: Indices, values: Vector, start: int, stop: int, reach: OutVector) -> None:
    if reach.size:
        for p in range(np.uint64(start), np.uint64(stop)):
            reach[np.uint64(indices[p])] = max(reach[np.uint64(indices[p])], abs(values[p]))


@kernel
def sparse_gradient(
    indptr: Indices, indices: Indices, values: Vector, rows: LossRows, coef: Matrix, intercept: Vector, space: PassSpace
) -> None:
    """The pass over CSR rows. Only y is shifted here."""
    f, gradient, reach = space.f, space.gradient, space.reach
    n = indptr.size - 1
    for first in range(0, n, f.shape[1]):
        count = min(f.shape[1], n - first)
        for k in range(coef.shape[0]):
            for i in range(count):
                f[k, i] = intercept[k] + sparse_dot(indptr, indices, values, first + i, coef[k])
        _widen_sparse_reach(indices, values, indptr[first], indptr[first + count], reach)
        weighted_loss(rows, first, count, f, space)
        for k in range(coef.shape[0]):
            for i in range(count):
                sparse_add(indptr, indices, values, first + i, f[k, i], gradient[k])


@kernel
def sparse_tiled_gradient(
    indptr: Indices,
    indices: Indices,
    values: Vector,
    rows: LossRows,
    coef: Matrix,
    intercept: Vector,
    space: PassSpace,
    scores: OutMatrix,
) -> None:
    """The pass over CSR rows for many scores. `coef` and the gradient have a row for each column."""
    f, gradient, reach = space.f, space.gradient, space.reach
    n, classes = indptr.size - 1, intercept.size
    for first in range(0, n, f.shape[1]):
        count = min(f.shape[1], n - first)
        for k in range(0, classes, LANES):
            for i in range(count):
                even = odd = splat(0.0)
                for p in range(np.uint64(indptr[first + i]), np.uint64(indptr[first + i + 1])):
                    even, odd = odd, muladd(splat(values[p]), load(coef, (np.int64(indices[p]), k)), even)
                store(scores, (i, k), even + odd)
        for k in range(classes):
            for i in range(count):
                f[k, i] = scores[i, k] + intercept[k]
        _widen_sparse_reach(indices, values, indptr[first], indptr[first + count], reach)
        slopes = f[:classes]
        weighted_loss(rows, first, count, slopes, space)
        for k in range(classes):
            for i in range(count):
                scores[i, k] = f[k, i]
        for k in range(0, classes, LANES):
            for i in range(count):
                slope = load(scores, (i, k))
                for p in range(np.uint64(indptr[first + i]), np.uint64(indptr[first + i + 1])):
                    place = np.int64(indices[p]), k
                    store(gradient, place, muladd(splat(values[p]), slope, load(gradient, place)))


@kernel
def loss_terms(loss: Vector, f: OutMatrix, work: OutMatrix) -> None:
    """`apply_loss` for Python."""
    apply_loss(loss, f, f.shape[1], work)
