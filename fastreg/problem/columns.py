"""Column means and variances in one O(ND) pass, for solvers that form no Gram matrix."""

import numpy as np

from fastreg.design.dense import Dense
from fastreg.design.scaling import ColumnStats
from fastreg.problem.gram import LOSS, MOST_PASSES, refuse_sums, refuse_underflow
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source


def column_stats(source: Source) -> ColumnStats:
    stats = source.reduce(chunk_stats)
    if stats.n_samples == 0:
        raise ValueError(ALL_WEIGHTS_ZERO)
    return stats


def chunk_stats(data: Rows, *, checked: bool = True) -> ColumnStats:
    """Weights that a solver has made may be tiny without the columns being so: then they are not `checked`."""
    weight, shift = data.weight_sum, data.design.guess_mean(data.y, data.weight)
    for _ in range(MOST_PASSES):
        sums, raw = _sums(data, shift)
        if checked and not np.isfinite(raw).all():
            refuse_sums(data, raw)
        move = sums / (weight or 1.0)
        mean, squares = shift + move, np.maximum(raw - move * sums, 0.0)
        cancelled = raw > LOSS * squares
        if not cancelled.any():
            break
        shift = np.where(cancelled, mean, shift)
    if checked:
        refuse_underflow(data, mean, raw)
    rows = int(np.count_nonzero(data.weight)) if data.weight.size else data.n_rows
    return ColumnStats.of(data.design.shape, rows, weight, mean, squares, data.names, data.flat)


@np.errstate(all="ignore")
def _sums(data: Rows, shift: np.ndarray) -> np.ndarray:
    d = data.n_features
    sums = data.design.column_sums(data.weight, shift[:d], data.n_jobs)
    if not data.y.size:
        return sums
    return np.hstack([sums, Dense(data.y).column_sums(data.weight, shift[d:], data.n_jobs)])
