"""Least squares and ridge from the normal equations (X'X + diag(ridge))·w = X'y.

Cholesky loses κ² of relative accuracy, for κ the condition number of X with unit columns. So:

* well conditioned: Cholesky alone, in the one pass that made the moments;
* poorly conditioned, or so small that it costs nothing: refine against the rows;
* dependent columns, with κ of the others up to 10⁴: confirm the dependence on the rows, and go on without them;
* κ past 10⁶: take the factor from a QR of the rows, then refine.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.kernels.dependence import CONFIRMED_CONDITION
from fastreg.problem.cholesky import (
    EPS,
    GRAM_NOISE,
    QR_NOISE,
    TriangularFactor,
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
from fastreg.solvers.null_space import confirm_dependence
from fastreg.solvers.qr import data_triangle
from fastreg.solvers.refine import refine

TOLERANCE = 1e-8  # a direct solve warns if its relative error may be larger
FREE_VALUES = 50_000  # up to this many values of X, refining takes about as long as the rest of the call
_FREE_COLUMNS = 200  # on so small an X with up to this many columns, QR is as cheap
_ROUNDINGS = 8  # a margin on estimates of rounding error
# Refinement ends at this share of all coefficients together, so that the small ones have their digits too.
_BELOW_ROUNDING = 1e-3 * EPS


class Care(NamedTuple):
    """When a direct solve reads the rows again. That has to gain more, the more it costs."""

    most_condition: float = 1e6  # for Cholesky, past which refinement would converge slowly or not at all
    one_pass_error: float = 1e-12  # the relative error that may be left unrefined
    least_rss: float = 1e-6  # of y's squares: moments have lost a residual sum that is smaller
    refined_error: float = 1e-15  # a step that gained more would not be worth its pass


_STREAMED = Care(one_pass_error=1e-10, least_rss=1e-9)
EXACT_ERRORS_CONDITION = 300.0  # up to this condition number, a Cholesky factor gives standard errors to eleven digits


def care_for(free: bool, *, for_errors: bool) -> Care:
    """For rows in memory. Where passes are `free`, it always refines, and takes QR early for standard errors."""
    if not free:
        return Care()
    always = Care(one_pass_error=0.0, refined_error=_BELOW_ROUNDING)
    return always._replace(most_condition=EXACT_ERRORS_CONDITION) if for_errors else always


def solve_direct(problem: Problem, *, qr: bool = False, n_jobs: int | None = None) -> Solution:
    """The rows are read again, if they can be, only where the moments do not keep enough digits."""
    training, fit_intercept = problem.training, problem.fit_intercept
    rows = training.source("solver='qr'") if qr else training.rows
    moments = training.summed()
    d, mean = moments.n_features, moments.mean
    penalty = problem.penalty.for_sum(moments.weight_sum)
    penalty.require_columns(d)
    ridge = penalty.weights(stats_of(moments).variance)[1] if penalty.l2 else np.zeros(d)
    care = _STREAMED
    if isinstance(rows, Rows):
        free = rows.stored * moments.n_targets <= FREE_VALUES and d <= _FREE_COLUMNS
        care = care_for(free, for_errors=not ridge.any())
    with blas_threads(d**3 / 3, n_jobs):
        sums = products(moments, fit_intercept)
        factor = None if qr else _cholesky_factor(moments, sums, rows, ridge, fit_intercept, care.most_condition)
        if factor is None:
            factor, coef = _rank_revealing(moments, sums, rows, ridge, fit_intercept)
            solver = "cholesky" if rows is None else "qr"
        else:
            solver, coef = "cholesky", factor.solve(sums.cross)

        intercept = mean[d:] - coef.dot(mean[:d]) if fit_intercept else np.zeros(len(coef))
        rss = np.maximum(sums.squares - (coef * (sums.cross + ridge * coef)).sum(axis=1), 0.0)
        error, steps = EPS * factor.condition**2, 0
        lost_digits = error > care.one_pass_error or (rss < care.least_rss * sums.squares).any()
        if rows is not None and (solver == "qr" or lost_digits):
            rate = min(_ROUNDINGS * (EPS * factor.condition if solver == "qr" else error), 1.0)
            error, enough = 0.0, _BELOW_ROUNDING if solver == "qr" else care.refined_error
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
    attributes = {"rank_": factor.rank, "condition_": factor.condition}
    return Solution(coef, intercept, result_of(solver, error, steps), warnings, factor, rss, attributes=attributes)


def result_of(solver: str, error: float, steps: int) -> Result:
    """Of a solve by "cholesky" or "qr", and so many steps of refinement."""
    how = "Cholesky of the normal equations" if solver == "cholesky" else "QR of the rows"
    certificate = Certificate("relative_error", error, TOLERANCE)
    return Result(solver, error <= TOLERANCE, 1 + steps, certificate, how + (", then refined." if steps else "."))


def column_factor(moments: Moments, rows: Source, fit_intercept: bool) -> TriangularFactor:
    """A factor of X'X that shows which columns are dependent."""
    with blas_threads(moments.n_features**3, rows.n_jobs):
        task = moments, products(moments, fit_intercept), rows, np.zeros(moments.n_features), fit_intercept
        return _cholesky_factor(*task, EXACT_ERRORS_CONDITION) or _rank_revealing(*task)[0]


def _cholesky_factor(
    moments: Moments, sums: Products, rows: Source | None, ridge: np.ndarray, fit_intercept: bool, most_condition: float
) -> TriangularFactor | None:
    """None where the columns are so nearly dependent that only a rank-revealing factor can tell."""

    def is_sound(factor: TriangularFactor | None) -> bool:
        if factor is None or not factor.condition <= most_condition:
            return False
        return bool(ridge.all()) or not _near_noise(moments, factor)  # a penalty determines w whatever the noise

    if is_sound(factor := cholesky(sums.gram, ridge)):
        return factor
    if rows is None or ridge.any():
        return None
    factor = pivoted_cholesky(sums.gram, _noise(moments, sums, ridge, GRAM_NOISE))
    if factor.rank == factor.size or factor.condition > CONFIRMED_CONDITION or not is_sound(factor):
        return None
    centre = moments.mean[: factor.size] * fit_intercept
    return factor if confirm_dependence(rows, factor, centre, _noise(moments, sums, ridge, QR_NOISE)) else None


def _noise(moments: Moments, sums: Products, ridge: np.ndarray, floor: float) -> np.ndarray:
    d = moments.n_features
    raw = moments.cross_products.diagonal()[:d] + moments.weight_sum * moments.mean[:d] ** 2
    raw = np.where(ridge > 0, 0.0, raw)  # a penalised coefficient is determined whatever the noise
    return storage_noise(sums.gram.diagonal() + ridge, raw, fineprint(moments).epsilon, floor)


def _near_noise(moments: Moments, factor: TriangularFactor) -> bool:
    """Whether some combination of columns could be as short as the rounding in their stored values."""
    mean = moments.mean[: moments.n_features]
    offsets = (mean if factor.kept is None else mean[factor.kept]) / factor.scale
    noise = _ROUNDINGS * fineprint(moments).epsilon * factor.condition
    return (1 + moments.weight_sum * float(offsets.dot(offsets))) * noise**2 > 1


def _rank_revealing(
    moments: Moments, sums: Products, rows: Source | None, ridge: np.ndarray, fit_intercept: bool
) -> tuple[TriangularFactor, np.ndarray]:
    d, mean = moments.n_features, moments.mean
    if rows is None:
        factor = pivoted_cholesky(sums.gram + np.diag(ridge), _noise(moments, sums, ridge, GRAM_NOISE))
        return factor, factor.solve(sums.cross)
    noise, coefs = _noise(moments, sums, ridge, max(QR_NOISE, d * EPS)), []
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
    cause = f"these columns are {what}: {listing([column_label(j, names) for j in involved.tolist()])}"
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
