"""Column means and variances in one O(ND) pass, for solvers that form no Gram matrix."""

import numpy as np

from fastreg.design.dense import Dense
from fastreg.design.scaling import ColumnStats
from fastreg.kernels.columns import centre_columns
from fastreg.problem.gram import LOSS, MOST_PASSES, TINY, refuse_sums, refuse_underflow
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source


def column_stats(source: Source) -> ColumnStats:
    stats = source.reduce(chunk_stats)
    if stats.n_samples == 0:
        raise ValueError(ALL_WEIGHTS_ZERO)
    return stats


def chunk_stats(data: Rows, *, checked: bool = True) -> ColumnStats:
    """Weights that a solver has made may be tiny without the columns being so: then they are not `checked`."""
    weight, shift = data.weight_sum, data.design.guess_mean(data.y, data.weight)
    mean, squares = np.empty((2, shift.size))
    for _ in range(MOST_PASSES):
        sums = _sums(data, shift)
        cancelled, least = centre_columns(sums, weight or 1.0, LOSS, shift, mean, squares)
        if checked and least != least:
            refuse_sums(data, sums[1])
        if not cancelled:
            break
    if checked and least < TINY**2:
        refuse_underflow(data, mean, sums[1])
    rows = int(np.count_nonzero(data.weight)) if data.weight.size else data.n_rows
    return ColumnStats.of(data.design.shape, rows, weight, mean, squares, data.names, data.flat)


def _sums(data: Rows, shift: np.ndarray) -> np.ndarray:
    d = data.n_features
    sums = data.design.column_sums(data.weight, shift[:d], data.n_jobs)
    if not data.y.size:
        return np.ascontiguousarray(sums)
    return np.concatenate([sums, Dense(data.y).column_sums(data.weight, shift[d:], data.n_jobs)], axis=1)
