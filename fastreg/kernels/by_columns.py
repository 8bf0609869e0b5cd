"""Passes over X that is stored by columns, which the kernels take transposed: each row of theirs is a column.

Vectors run down the columns, in long runs. That needs no panel, which on few columns would be mostly padding, and on
very many would take one cache line from each.
"""

import numpy as np

from fastreg.kernels.gradient import LossRows, PassSpace, weighted_loss
from fastreg.kernels.jit import Dense, Matrix, OutMatrix, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.losses import SPARE
from fastreg.kernels.simd import LANES, farther, load, muladd, prefetch, splat, store, total

_AHEAD = 2  # columns between asking for a run and reading it, as the processor cannot foresee where the next begins


@inline
def _upcoming(run: Dense, j: int) -> int:
    return np.int64(run.ctypes.data) + (j + _AHEAD) * run.strides[0]  # type: ignore[return-value]


@inline
def _add_to_scores(run: Dense, j: int, centre: float, coef: float, scores: OutVector) -> None:
    count, ahead = run.shape[1], _upcoming(run, j)
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        prefetch(ahead + i * run.itemsize)
        store(scores, i, muladd(load(run, (j, i)) - splat(centre), splat(coef), load(scores, i)))
    for i in range(whole, count):  # rounded in the same way, so that equal rows get equal scores
        scores[i] = muladd(run[j, i] - centre, coef, scores[i])


@inline
def _times_slopes(run: Dense, j: int, centre: float, slopes: Vector) -> float:
    count, ahead = run.shape[1], _upcoming(run, j)
    whole, even, odd = count - count % (2 * LANES), splat(0.0), splat(0.0)
    for i in range(0, whole, 2 * LANES):
        prefetch(ahead + i * run.itemsize)
        even = muladd(load(run, (j, i)) - splat(centre), load(slopes, i), even)
        odd = muladd(load(run, (j, i + LANES)) - splat(centre), load(slopes, i + LANES), odd)
    product = total(even + odd)
    for i in range(whole, count):
        product += (run[j, i] - centre) * slopes[i]
    return product


@inline
def _largest_size(run: Dense, j: int, centre: float, lanes: OutVector) -> float:
    count = run.shape[1]
    whole, sizes, largest = count - count % LANES, splat(0.0), 0.0
    for i in range(0, whole, LANES):
        sizes = farther(sizes, load(run, (j, i)) - splat(centre))
    store(lanes, 0, sizes)
    for lane in range(LANES):
        largest = max(largest, lanes[lane])
    for i in range(whole, count):
        largest = max(largest, abs(run[j, i] - centre))
    return largest


@kernel
def correlate_columns(X: Dense, shift: Vector, r: Vector, out: OutVector) -> None:
    """``out += (X - shift) @ r``."""
    for j in range(X.shape[0]):
        out[j] += _times_slopes(X, j, shift[j], r)


@kernel
def sum_columns(X: Dense, weight: Vector, shift: Vector, out: OutMatrix) -> None:
    """Add Σ w·z and Σ w·z² to the two rows of `out`, for z = x − shift."""
    whole = X.shape[1] - X.shape[1] % LANES
    for j in range(X.shape[0]):
        sums = squares = splat(0.0)
        for i in range(0, whole, LANES):
            z = load(X, (j, i)) - splat(shift[j])
            weighted = z * load(weight, i) if weight.size else z
            sums, squares = sums + weighted, muladd(weighted, z, squares)
        out[0, j] += total(sums)
        out[1, j] += total(squares)
        for i in range(whole, X.shape[1]):
            value, own_weight = X[j, i] - shift[j], weight[i] if weight.size else 1.0
            out[0, j] += own_weight * value
            out[1, j] += own_weight * value * value


@helper
def _find_scores(run: Dense, shift: Vector, coef: Matrix, intercept: Vector, f: OutMatrix) -> None:
    for k in range(coef.shape[0]):
        for i in range(run.shape[1]):
            f[k, i] = intercept[k]
    for j in range(run.shape[0]):
        for k in range(coef.shape[0]):
            _add_to_scores(run, j, shift[j], coef[k, j], f[k])


@kernel
def column_scores(X: Dense, shift: Vector, coef: Matrix, intercept: Vector, f: OutMatrix, out: OutMatrix) -> bool:
    """Fill `out`, one column for each row of `coef`, as many rows at a time as `f` holds. Returns if all are finite."""
    finite = True
    for first in range(0, X.shape[1], f.shape[1]):
        run, part = X[:, first : first + f.shape[1]], out[first:]
        _find_scores(run, shift, coef, intercept, f)
        for k in range(coef.shape[0]):
            for i in range(run.shape[1]):
                part[i, k] = f[k, i]
                finite &= 0.0 * f[k, i] == 0
    return finite


@kernel
def column_gradient(X: Dense, rows: LossRows, coef: Matrix, intercept: Vector, space: PassSpace) -> None:
    """The work space has room for `LANES` rows at least."""
    f, gradient, reach, shift = space.f, space.gradient, space.reach, rows.shift
    for first in range(0, X.shape[1], f.shape[1]):
        run = X[:, first : first + f.shape[1]]
        _find_scores(run, shift, coef, intercept, f)
        weighted_loss(rows, first, run.shape[1], f, space)
        for j in range(X.shape[0]):
            for k in range(coef.shape[0]):
                gradient[k, j] += _times_slopes(run, j, shift[j], f[k])
            if reach.size:
                reach[j] = max(reach[j], _largest_size(run, j, shift[j], space.work[SPARE]))
