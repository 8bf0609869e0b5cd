"""The direct solve of a small, well-behaved problem in one kernel call. All but its coefficients can wait."""

from typing import NamedTuple

import numpy as np

from fastreg.kernels import small
from fastreg.kernels.simd import LANES
from fastreg.problem.factor import Factor
from fastreg.problem.gram import LOSS
from fastreg.problem.moments import Fineprint, Moments, plain_moments
from fastreg.problem.result import Certificate, Result, Solution
from fastreg.solvers.direct import MOST_CONDITION_FREE, TOLERANCE
from fastreg.solvers.plan import SMALL_COLUMNS

_LIMITS = {
    single: np.array([LOSS, 1e-280, MOST_CONDITION_FREE, 2.0 ** (-23 if single else -52)]) for single in (False, True)
}
_ORDER = np.arange(SMALL_COLUMNS, dtype=np.int64)
_PANEL_ROWS = 64


class Small(NamedTuple):
    """What is known of the rows besides the kernel's table. Every weight is positive."""

    rows: int
    names: np.ndarray | None
    single_precision: bool
    log_weight_sum: float


def solve_small(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, alpha: float, fit_intercept: bool, single_precision: bool
) -> np.ndarray | None:
    """For float64 arrays with as many rows. The kernel's table, or None if the general route must take them."""
    d, limits = X.shape[1], _LIMITS[single_precision]
    width = (d + 1 + LANES) // LANES * LANES
    scratch, work = np.zeros((2, _PANEL_ROWS, width)), np.zeros((d + 2, _PANEL_ROWS + 2 * LANES))
    table = np.zeros((small.CROSS + 2 * d + 1, max(width, 4)))
    solved = small.small_fit(X, y[:, None], y, weight, alpha, fit_intercept, limits, _ORDER, scratch, work, table)
    return table if solved else None


def unfold(table: np.ndarray, data: Small) -> tuple[Solution, Moments]:
    """What the general route would have given."""
    d = (len(table) - small.CROSS) // 2
    total, rss, condition, error = table[small.FIGURES, :4].tolist()
    cross, lower = np.vsplit(table[small.CROSS :, : d + 1], [d + 1])
    mean, low, coef = (table[row, : d + 1].copy() for row in (small.MEAN, small.MEAN_LOW, small.COEF))
    factor = Factor(np.asfortranarray(lower[:, :d].T), table[small.SCALE, :d].copy(), condition)
    certificate = Certificate("relative_error", error, TOLERANCE)
    result = Result("cholesky", True, 2, certificate, "Cholesky of the normal equations, then refined.")
    solution = Solution(coef[None, :d], coef[d:], result, [], factor, np.array([rss]))
    fine = Fineprint(low, data.log_weight_sum, _LIMITS[data.single_precision].item(-1))
    return solution, plain_moments(data.rows, total, mean, cross.copy(), data.names, fine)
