"""Scores, loss and gradient for wide X that is stored by columns, which the kernel takes transposed.

A panel in cache would hold so few rows that each column gave it one cache line, from another page each time. Reading X
twice, in long runs, is several times faster.
"""

import numpy as np

from fastreg.kernels.gradient import LossRows, PassSpace, weighted_loss
from fastreg.kernels.jit import Dense, Matrix, OutVector, Vector, inline, kernel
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
    for i in range(whole, count):
        scores[i] += (run[j, i] - centre) * coef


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
    """``out += (X - shift) @ r``, where each row of X is a contiguous column of the data."""
    for j in range(X.shape[0]):
        out[j] += _times_slopes(X, j, shift[j], r)


@kernel
def column_gradient(X: Dense, rows: LossRows, coef: Matrix, intercept: Vector, space: PassSpace) -> None:
    """Each row of X is a contiguous column of the data. The work space has room for `LANES` rows at least."""
    f, gradient, reach, shift = space.f, space.gradient, space.reach, rows.shift
    for first in range(0, X.shape[1], f.shape[1]):
        run = X[:, first : first + f.shape[1]]
        for k in range(coef.shape[0]):
            for i in range(run.shape[1]):
                f[k, i] = intercept[k]
        for j in range(X.shape[0]):
            for k in range(coef.shape[0]):
                _add_to_scores(run, j, shift[j], coef[k, j], f[k])
        weighted_loss(rows, first, run.shape[1], f, space)
        for j in range(X.shape[0]):
            for k in range(coef.shape[0]):
                gradient[k, j] += _times_slopes(run, j, shift[j], f[k])
            if reach.size:
                reach[j] = max(reach[j], _largest_size(run, j, shift[j], space.work[SPARE]))
