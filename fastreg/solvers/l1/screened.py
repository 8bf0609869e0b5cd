"""One alpha on tall, dense X, from only those rows of X'X that the solution needs.

A fit to a sample guesses the support S. One pass then forms X_S'X, which is the Gram matrix of the problem on S
and gives the exact gradient of every other column. Columns that would enter join S in a further pass; once none
would, the gap on S is that of the whole problem. The sample decides the time taken, and never the answer.
"""

from dataclasses import replace

import numpy as np

from fastreg.design.scaling import ColumnStats
from fastreg.problem.gram import LOSS
from fastreg.problem.moments import Training, moments_from_sums
from fastreg.problem.penalty import feasible_gradients
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows
from fastreg.solvers.l1.forms import GramForm
from fastreg.solvers.l1.solve import solve_lasso
from fastreg.solvers.plan.squared import SCREENED_SAMPLE

_PASS = 16  # reading X costs as much as this many rows of X'X; the whole triangle costs D/2
_NEAR = 0.85  # a column joins S when its gradient reaches this share of its penalty
_LARGEST_SUPPORT = 0.25  # if S holds more than this share of the columns, the whole Gram matrix is cheaper
# A column with a smaller sum of squares could underflow, and is left to the route that reports it.
_SMALLEST_SQUARES = 1e-200
_GUESS = Control(tol=1e-2, max_iter=50)


def solve_screened(problem: Problem, control: Control) -> Solution | None:
    """None where the whole Gram matrix is cheaper, or the data need the care and the errors of its pass."""
    data = problem.training.in_memory()
    assert data is not None
    d, entering = data.n_features, _guess_support(problem, data)
    if entering is None or entering.size > _LARGEST_SUPPORT * d:
        return None
    entering = np.append(entering, [d, d + 1])  # y, and the column of ones
    shift = data.design.guess_mean(data.y, data.weight)
    chosen, sums, budget = np.empty(0, dtype=np.int64), np.empty((0, d + 2)), d / 2
    while (budget := budget - _PASS - entering.size) > 0:
        rows, squares = data.design.gram_rows(data.y, data.weight, shift, entering, data.n_jobs)
        chosen = np.append(chosen, entering)
        order = np.argsort(chosen)
        chosen, sums = chosen[order], np.vstack([sums, rows])[order]
        representable = np.isfinite(squares) & ((squares > _SMALLEST_SQUARES) | (squares == 0))
        if not (representable.all() and squares[-1] > 0):
            return None
        weight, move = squares[-1], sums[-1, :-1] / squares[-1]
        variance = squares[:-1] / weight - move**2
        if (squares[:-1] > LOSS * weight * variance).any():
            return None
        support, with_y, mean = chosen[:-2], chosen[:-1], shift + move
        cross = sums[:-1, :-1] - weight * np.outer(move[with_y], move)
        penalty = problem.penalty.for_mean(weight)
        moments = moments_from_sums(data, weight, mean[with_y], cross[:, with_y])
        solution = solve_lasso(GramForm(moments, problem.fit_intercept), penalty.on(support), control)
        products = cross if problem.fit_intercept else cross + weight * np.outer(moments.mean, mean)
        gradient = (products[-1, :d] - np.einsum("i,ij", solution.coef[0], products[:-1, :d])) / weight
        sizes, limit = feasible_gradients(gradient, penalty.box(np.ones(d))), penalty.weights(variance[:d])[0]
        sizes[support] = 0.0
        if (sizes <= limit).all():
            coef = np.zeros((1, d))
            coef[:, support] = solution.coef
            solution.result.message = f"Coordinate descent on {support.size} rows of the Gram matrix."
            stats = ColumnStats.of(data.design.shape, data.n_rows, weight, mean, weight * variance)
            problem.training.known_stats = stats
            return replace(solution, coef=coef)
        entering = np.flatnonzero(sizes > _NEAR * limit)
    return None


def _guess_support(problem: Problem, data: Rows) -> np.ndarray | None:
    """Never empty. None if the sample cannot be fitted."""
    rows = np.random.default_rng(0).integers(data.n_rows, size=data.n_rows // SCREENED_SAMPLE + 1)
    try:
        form = GramForm(Training(data.take(np.sort(rows))).summed(), problem.fit_intercept)
    except ValueError:  # the pass over all rows will name the right one
        return None
    coef = solve_lasso(form, problem.penalty.for_mean(data.weight_sum).times(_NEAR), _GUESS).coef[0]
    return np.union1d(np.flatnonzero(coef), [0])
