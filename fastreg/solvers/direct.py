"""Least squares and ridge from the normal equations (X'X + diag(ridge))·w = X'y.

Cholesky loses κ² of relative accuracy, for κ the condition number of X with unit columns. So:

* well conditioned: Cholesky alone, in the one pass that made the moments;
* poorly conditioned, or so small that it costs nothing: refine against the rows;
* κ past 10⁶, or dependent columns: take the factor from a QR of the rows, then refine.
"""

from functools import partial

import numpy as np

from fastreg.problem.factor import (
    EPS,
    GRAM_NOISE,
    Factor,
    cholesky,
    pivoted_cholesky,
    pivoted_qr,
    storage_noise,
    triangular_solve,
)
from fastreg.problem.moments import Moments, Products, fineprint, products, stats_of, target_groups
from fastreg.problem.problem import Problem
from fastreg.problem.result import Certificate, Result, Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import ConvergenceWarning, RankWarning, column_label, listing
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.qr import data_triangle
from fastreg.solvers.refine import refine

TOLERANCE = 1e-8  # a direct solve warns if its relative error may be larger
QR_NOISE = 256 * EPS
_FREE_VALUES, _FREE_COLUMNS = 50_000, 200  # up to these, refining takes about as long as the rest of the call
_MOST_CONDITION = 1e6  # for Cholesky, past which refinement would converge slowly or not at all
MOST_CONDITION_FREE = 300.0  # where QR costs nothing, standard errors get its better factor early
_ONE_PASS_ERROR, _ONE_PASS_ERROR_STREAMED = 1e-12, 1e-10  # reading a stream again costs more, so must gain more
_BELOW_ROUNDING = 1e-3 * EPS  # of all coefficients together, so that the small ones have their digits too
_REFINED_ERROR = 1e-15  # on many rows, a step that gained more would not be worth its pass
_CANCELLED, _CANCELLED_STREAMED = 1e-6, 1e-9  # of y's squares: moments have lost a residual sum smaller than this
_ROUNDINGS = 8  # a margin on estimates of rounding error


def solve_direct(problem: Problem, *, qr: bool = False, n_jobs: int | None = None) -> Solution:
    """The rows are read again, if they can be, only where the moments do not keep enough digits."""
    training, fit_intercept = problem.training, problem.fit_intercept
    rows = training.source("solver='qr'") if qr else training.rows
    moments = training.summed()
    d, mean = moments.n_features, moments.mean
    penalty = problem.penalty.for_sum(moments.weight_sum)
    penalty.require_columns(d)
    ridge = penalty.weights(stats_of(moments).variance)[1] if penalty.l2 else np.zeros(d)
    free = isinstance(rows, Rows) and rows.stored * moments.n_targets <= _FREE_VALUES and d <= _FREE_COLUMNS
    with blas_threads(d**3 / 3, n_jobs):
        sums = products(moments, fit_intercept)
        factor = None if qr else cholesky(sums.gram, ridge)
        most = MOST_CONDITION_FREE if free else _MOST_CONDITION
        if factor is None or factor.condition > most or _near_noise(moments, factor):
            factor, coef = _rank_revealing(moments, sums, rows, ridge, fit_intercept)
            solver = "cholesky" if rows is None else "qr"
        else:
            solver, coef = "cholesky", factor.solve(sums.cross)

        intercept = mean[d:] - coef.dot(mean[:d]) if fit_intercept else np.zeros(len(coef))
        rss = np.maximum(sums.squares - (coef * (sums.cross + ridge * coef)).sum(axis=1), 0.0)
        error, steps = EPS * factor.condition**2, 0
        if rows is not None and (free or solver == "qr" or _needs_rows(rows, error, rss, sums.squares)):
            rate = min(_ROUNDINGS * (EPS * factor.condition if solver == "qr" else error), 1.0)
            error, enough = 0.0, _BELOW_ROUNDING if free or solver == "qr" else _REFINED_ERROR
            for t in range(len(coef)):
                both = np.concatenate([coef[t], intercept[t : t + 1]])
                left, rss[t], taken = refine(rows, moments, factor, ridge, fit_intercept, both, t, rate, enough)
                coef[t], intercept[t] = both[:d], both[d]
                error, steps = max(error, left), max(steps, taken)

        warnings: list[Warning] = []
        if factor.rank < d:
            basic, coef = coef, factor.minimum_norm(coef)
            if fit_intercept:
                intercept += (basic - coef) @ mean[:d]
            sizes = factor.rank, d, factor.involved(), moments.feature_names, moments.n_samples
            warnings.append(rank_warning(*sizes, fit_intercept, rows is None))
    if error > TOLERANCE:
        warnings.append(digits_warning(error, factor.condition, rows is None))
    how = "Cholesky of the normal equations" if solver == "cholesky" else "QR of the rows"
    certificate = Certificate("relative_error", error, TOLERANCE)
    result = Result(solver, error <= TOLERANCE, 1 + steps, certificate, how + (", then refined." if steps else "."))
    attributes = {"rank_": factor.rank, "condition_": factor.condition}
    return Solution(coef, intercept, result, warnings, factor, rss, attributes=attributes)


def column_factor(moments: Moments, rows: Source, fit_intercept: bool) -> Factor:
    """A factor of X'X that shows which columns are dependent."""
    with blas_threads(moments.n_features**3, rows.n_jobs):
        sums = products(moments, fit_intercept)
        factor = cholesky(sums.gram)
        if factor is not None and factor.condition <= MOST_CONDITION_FREE and not _near_noise(moments, factor):
            return factor
        return _rank_revealing(moments, sums, rows, np.zeros(moments.n_features), fit_intercept)[0]


def _needs_rows(rows: Source, error: float, rss: np.ndarray, squares: np.ndarray) -> bool:
    if isinstance(rows, Rows):
        return error > _ONE_PASS_ERROR or bool((rss < _CANCELLED * squares).any())
    return error > _ONE_PASS_ERROR_STREAMED or bool((rss < _CANCELLED_STREAMED * squares).any())


def _near_noise(moments: Moments, factor: Factor) -> bool:
    """Whether some combination of columns could be as short as the rounding in their stored values."""
    mean = moments.mean[: moments.n_features]
    offsets = (mean if factor.kept is None else mean[factor.kept]) / factor.scale
    noise = _ROUNDINGS * fineprint(moments).epsilon * factor.condition
    return (1 + moments.weight_sum * float(offsets.dot(offsets))) * noise**2 > 1


def _rank_revealing(
    moments: Moments, sums: Products, rows: Source | None, ridge: np.ndarray, fit_intercept: bool
) -> tuple[Factor, np.ndarray]:
    d, mean, epsilon = moments.n_features, moments.mean, fineprint(moments).epsilon
    squares = sums.gram.diagonal() + ridge
    raw = moments.cross_products.diagonal()[:d] + moments.weight_sum * mean[:d] ** 2
    raw = np.where(ridge > 0, 0.0, raw)  # a penalised coefficient is determined whatever the noise
    if rows is None:
        factor = pivoted_cholesky(sums.gram + np.diag(ridge), storage_noise(squares, raw, epsilon, GRAM_NOISE))
        return factor, factor.solve(sums.cross)
    noise, coefs = storage_noise(squares, raw, epsilon, max(QR_NOISE, d * EPS)), []
    groups = target_groups(d, moments.n_targets)
    for group in groups:
        part = rows if len(groups) == 1 else rows.map(partial(_some_targets, group))
        upper = data_triangle(part, np.append(mean[:d], mean[d:][group]), fit_intercept)
        if ridge.any():
            upper = np.vstack([upper, np.eye(d, upper.shape[1]) * np.sqrt(ridge)[:, None]])
        factor, rotated = pivoted_qr(upper[:, :d], upper[:, d:], noise)
        coefs.append(factor.place(triangular_solve(factor.upper, rotated).T))
    return factor, factor.basic(np.vstack(coefs))


def _some_targets(group: slice, data: Rows) -> Rows:
    return data.replace(y=data.y[:, group])


def rank_warning(
    rank: int,
    size: int,
    involved: np.ndarray,
    names: np.ndarray | None,
    n_samples: int,
    centred: bool,
    moments_only: bool = False,
) -> RankWarning:
    what = "linearly dependent" + (" or constant" if centred else " or zero")
    cause = f"these columns are {what}: {listing([column_label(j, names) for j in involved])}"
    if n_samples - centred < size:
        cause = f"with n_samples={n_samples}, {cause}"
    doubt = " Moments cannot tell this from nearly dependent columns; a fit from the rows can." if moments_only else ""
    return RankWarning(
        f"X has rank {rank} but {size} columns; {cause}. "
        f"The coefficients are the minimum-norm solution. Drop columns or add a ridge penalty.{doubt}"
    )


def digits_warning(error: float, condition: float, moments_only: bool = False) -> ConvergenceWarning:
    advice = (
        "Moments hold X'X alone, which squares it: fit from the rows or from fastreg.stream to get them back."
        if moments_only
        else "Drop nearly dependent columns or add a ridge penalty."
    )
    digits = max(0, int(-np.log10(error)))
    return ConvergenceWarning(
        f"The coefficients may have only {digits} correct digits, as X has condition number {condition:.1e}. {advice}"
    )
