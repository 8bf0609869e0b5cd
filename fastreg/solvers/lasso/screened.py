"""One alpha on tall, dense X, from only those rows of X'X that the solution needs.

A fit to a sample guesses the support S. One pass then forms X_S'X, which is the Gram matrix of the problem on S
and gives the exact gradient of every other column. Columns that would enter join S in a further pass; once none
would, the gap on S is that of the whole problem. The sample decides the time taken, and never the answer.
"""

from dataclasses import replace

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.gram import LOSS, guess_mean, raw_gram_rows
from fastreg.core.moments import Moments, Training
from fastreg.core.objective import Control, Penalty
from fastreg.core.result import Solution
from fastreg.solvers.lasso.forms import GramForm
from fastreg.solvers.lasso.solve import choose_form, prefers_gram, solve_lasso

_LEAST_WORK, _LEAST_COLUMNS = 5e9, 150  # of N·D² and of D; below them a wrong guess would cost too large a share
_SAMPLE = 32  # one row in this many
_PASS = 16  # reading X costs as much as this many rows of X'X; the whole triangle costs D/2
_NEAR = 0.85  # a column joins S at this share of the pull that lets it in


def solve_screened(
    training: Training, penalty: Penalty, alpha: float, fit_intercept: bool, control: Control
) -> Solution | None:
    """None where the whole Gram matrix is cheaper, or the data need the care and the errors of its pass."""
    data = training.rows
    if training.moments is not None or not isinstance(data, Arrays) or data.sparse or data.y.shape[1] > 1:
        return None
    n, d = data.X.shape
    if n * d * d < _LEAST_WORK or not _LEAST_COLUMNS <= d <= n // _SAMPLE:
        return None
    if alpha * penalty.l1 == 0 or not prefers_gram(data, many_alphas=False):
        return None
    entering = _guess_support(data, penalty, alpha, fit_intercept)
    if entering is None or entering.size > d / 4:
        return None
    entering = np.append(entering, [d, d + 1])  # y, and the column of ones
    shift, chosen, sums, budget = guess_mean(data), np.empty(0, dtype=np.int64), np.empty((0, d + 2)), d / 2
    while (budget := budget - _PASS - entering.size) > 0:
        rows, squares = raw_gram_rows(data, shift, entering)
        order = np.argsort(chosen := np.append(chosen, entering))
        chosen, sums = chosen[order], np.vstack([sums, rows])[order]
        if not (np.isfinite(squares).all() and np.all((squares > 1e-200) | (squares == 0)) and squares[-1] > 0):
            return None
        weight, move = squares[-1], sums[-1, :-1] / squares[-1]
        variance = squares[:-1] / weight - move**2
        if (squares[:-1] > LOSS * weight * variance).any():
            return None
        support, mean = chosen[:-2], shift + move
        cross = sums[:-1, :-1] - weight * np.outer(move[chosen[:-1]], move)
        moments = Moments(
            n,
            support.size,
            weight,
            mean[chosen[:-1]],
            cross[:, chosen[:-1]],
            None,
            np.empty(0),
            0.0,
            data.epsilon,
            True,
        )
        restricted = penalty if penalty.factor is None else replace(penalty, factor=penalty.factor[support])
        solution = solve_lasso(GramForm(moments, fit_intercept), restricted, alpha, control)
        products = cross if fit_intercept else cross + weight * np.outer(moments.mean, mean)
        gradient = (products[-1, :d] - np.einsum("i,ij", solution.coef[0], products[:-1, :d])) / weight
        pull, limit = gradient if penalty.positive else np.abs(gradient), alpha * penalty.weights(variance[:d])[0]
        pull[support] = 0.0
        if (pull <= limit).all():
            coef = np.zeros((1, d))
            coef[:, support] = solution.coef
            solution.result.message = f"Coordinate descent on {support.size} rows of the Gram matrix."
            return replace(solution, coef=coef)
        entering = np.flatnonzero(pull > _NEAR * limit)
    return None


def _guess_support(data: Arrays, penalty: Penalty, alpha: float, fit_intercept: bool) -> np.ndarray | None:
    """Never empty. None if the sample cannot be fitted."""
    size = data.n_rows // _SAMPLE
    sample = data.take(np.sort(np.random.default_rng(0).integers(data.n_rows, size=size)))
    try:
        form = choose_form(Training(sample), fit_intercept, many_alphas=False)
    except ValueError:  # the pass over all rows will name the right one
        return None
    coef = solve_lasso(form, penalty, _NEAR * alpha, Control(1e-2, 50)).coef[0]
    return np.union1d(np.flatnonzero(coef), [0])
