"""The direct solve of a small, well-behaved problem in a few kernel calls. All but its coefficients can wait."""

import functools
from typing import NamedTuple

import numpy as np

from fastreg.design.dense import Dense, gram_row_ns
from fastreg.kernels import dependence, small
from fastreg.kernels.compensated import residual_space
from fastreg.kernels.narrow_gram import is_narrow, narrow_panel_shape
from fastreg.kernels.simd import LANES
from fastreg.problem.cholesky import QR_NOISE, TriangularFactor
from fastreg.problem.gram import LOSS, TINY
from fastreg.problem.moments import Fineprint, Moments, plain_moments
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.solvers import direct
from fastreg.solvers.null_space import dense_null_sums
from fastreg.solvers.plan.sizes import SMALL_COLUMNS, is_small

_PANEL_ROWS = 64  # rows whose products are summed at a time, which stay in the first-level cache
_NARROW_ROWS = 128  # with fewer rows, adding up the lanes of each sum outweighs what a narrow panel saves
_THREADED_NS = 2.5e5  # a Gram matrix that takes longer gains more from threads than their Python costs
_IN_ORDER = np.arange(SMALL_COLUMNS, dtype=np.int64)


class SmallFit(NamedTuple):
    """What the kernel left. Every weight was positive."""

    table: np.ndarray
    squares: np.ndarray
    order: np.ndarray  # the independent columns, and from the end backwards the dependent ones
    rank: int
    rows: int
    epsilon: float  # the relative spacing of the numbers that X was stored in

    @property
    def condition(self) -> float:
        return self.table.item(small.FIGURES, small.CONDITION)

    def involved(self) -> np.ndarray:
        """Every column that takes part in a linear dependence."""
        nulls = self.squares[small.NULLS, : self.order.size - self.rank]
        return np.logical_or.reduce(nulls).nonzero()[0]

    def factor(self) -> TriangularFactor:
        d, rank = self.order.size, self.rank
        upper = np.asfortranarray(self.squares[small.LOWER, :rank, :rank].T)
        factor = TriangularFactor(upper, self.table[small.SCALE, :rank].copy(), self.condition)
        if rank < d:
            factor.kept, factor.dependent = self.order[:rank].copy(), self.order[rank:][::-1].copy()
            factor.mix = -self.squares[small.NULLS][: d - rank, factor.kept].T
        return factor

    def solution(self) -> Solution:
        """What the general route would have given."""
        figures, coef = self.table[small.FIGURES].tolist(), self.table[small.COEF, : self.order.size + 1].copy()
        result = direct.result_of("cholesky", figures[small.ERROR], int(figures[small.STEPS]))
        return Solution(coef[None, :-1], coef[-1:], result, [], self.factor(), np.array([figures[small.RSS]]))

    def moments(self, names: np.ndarray | None, log_weight_sum: float) -> Moments:
        mean, low = (self.table[row, : self.order.size + 1].copy() for row in (small.MEAN, small.MEAN_LOW))
        weight_sum, fine = (
            self.table.item(small.FIGURES, small.WEIGHT_SUM),
            Fineprint(low, log_weight_sum, self.epsilon),
        )
        return plain_moments(self.rows, weight_sum, mean, self.squares[small.CROSS].copy(), names, fine)


@functools.cache
def _limits(epsilon: float, free: bool) -> np.ndarray:
    """The general route's own, so that this one gives at least as many digits."""
    care = direct.care_for(free, for_errors=False)
    limits = {
        small.CANCELLATION: LOSS,
        small.TINY_SQUARES: TINY**2,
        small.MOST_CONDITION: care.most_condition,
        small.STORED_EPS: epsilon,
        small.QR_NOISE: QR_NOISE,
        small.ONE_PASS_ERROR: care.one_pass_error,
        small.LEAST_RSS: care.least_rss,
        small.REFINED_ERROR: care.refined_error,
    }
    return np.array([limits[place] for place in range(len(limits))])


def solve_small(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, alpha: float, fit_intercept: bool, epsilon: float,
    n_jobs: int | None = None,
) -> SmallFit | None:  # fmt: skip
    """For arrays of floats with as many rows. None if the general route must take them."""
    n, d = X.shape
    limits, width = _limits(epsilon, X.size <= direct.FREE_VALUES), (d + 1 + LANES) // LANES * LANES
    table = np.zeros((small.TABLE_ROWS, max(width, small.FIGURE_COUNT)))
    squares = np.zeros((small.SQUARES, d + 1, d + 1))
    if n * gram_row_ns(d + 2) > _THREADED_NS:
        design = Dense(X)
        shift = table[small.SHIFT, : d + 1] = design.guess_mean(y[:, None], weight)
        sums = design.gram(y[:, None], weight, shift, n_jobs)
        plain = small.small_equations(sums, alpha, fit_intercept, limits, table, squares)
    else:
        narrow = n >= _NARROW_ROWS and is_narrow(d + 2, X.strides[0] < X.strides[1])
        height, length = narrow_panel_shape(n, d + 2) if narrow else (max(_PANEL_ROWS, width), width)
        scratch = np.zeros((2, height, length))  # the panel, and the sums
        plain = small.small_moments(
            X, y[:, None], weight, alpha, fit_intercept, limits, narrow, scratch, table, squares
        )
    if not plain:
        return None
    work = residual_space(n, d)
    if small.small_solve(X, y, weight, fit_intercept, limits, _IN_ORDER[:d], work, table, squares):
        return SmallFit(table, squares, _IN_ORDER[:d], d, n, epsilon)
    if alpha or table[small.FIGURES, small.STEPS]:  # no column is dependent
        return None
    orders, spare = np.empty((2, d), np.int64), np.empty((d, d))
    rank, rough = dependence.split_columns(table, squares, orders, spare)
    nulls, kept = squares[small.NULLS, : d - rank], orders[0, :rank]
    if not 0 < rank < d:
        return None
    products = dense_null_sums(X, weight, table[small.MEAN if fit_intercept else small.ZERO], nulls, rough)
    if not dependence.rows_confirm(products, rough, limits, orders, spare, table, squares):
        return None
    if not small.small_solve(X, y, weight, fit_intercept, limits, kept, work, table, squares):
        return None
    dependence.shorten(nulls, fit_intercept, spare, table)
    return SmallFit(table, squares, orders[0], rank, n, epsilon)


def solve_small_rows(rows: Source, fit_intercept: bool) -> Solution | None:
    """Least squares on rows that are already valid, with no warning. None if the general route must take them."""
    if not (isinstance(rows, Rows) and type(rows.design) is Dense and is_small(rows.n_rows, rows.n_features)):
        return None
    X, y = rows.design.matrix, np.ascontiguousarray(rows.y[:, 0])
    if X.dtype.kind != "f" or rows.y.shape[1] > 1 or not rows.weight.all():
        return None
    fit = solve_small(X, y, rows.weight, 0.0, fit_intercept, rows.epsilon, rows.n_jobs)
    return None if fit is None else fit.solution()
