"""Least squares and ridge from the normal equations (X'X + diag(ridge))·w = X'y.

Cholesky loses κ² of relative accuracy, for κ the condition number of X with unit columns. So:

* well conditioned: Cholesky alone, in the one pass that made the moments;
* poorly conditioned, or so small that it costs nothing: refine against the rows;
* κ past 10⁶, or dependent columns: take the factor from a QR of the rows, then refine.
"""

import numpy as np

from fastreg.core.data import Arrays, Source
from fastreg.core.errors import ConvergenceWarning, RankWarning, column_label, listing
from fastreg.core.factor import EPS, Factor, cholesky, pivoted_cholesky, pivoted_qr, storage_noise, triangular_solve
from fastreg.core.moments import Moments
from fastreg.core.objective import Penalty
from fastreg.core.result import Certificate, Result, Solution
from fastreg.core.threads import blas_threads
from fastreg.solvers.qr import data_triangle
from fastreg.solvers.refine import refine

TOLERANCE = 1e-8  # a direct solve warns if its relative error may be larger
QR_NOISE = 256 * EPS
GRAM_NOISE = 4.5e-7  # the square root of the rounding error in a cross-product of long columns
_SMALL = 50_000  # values of X: refining takes about as long as the rest of the call
_MOST_CONDITION, _MOST_CONDITION_SMALL = 1e6, 300.0  # for Cholesky; small data afford the better factor early
_ONE_PASS_ERROR, _ONE_PASS_ERROR_STREAMED = 1e-12, 1e-10


def solve_direct(
    moments: Moments,
    rows: Source | None,
    penalty: Penalty,
    fit_intercept: bool,
    *,
    qr: bool = False,
    n_jobs: int | None = None,
) -> Solution:
    """Minimise ‖r‖² + penalty.l2·‖w‖². `rows` are those behind `moments`, if they can be read again."""
    d = moments.n_features
    with blas_threads(d**3 / 3, n_jobs):
        products = moments._products(fit_intercept)
        ridge = penalty.weights(moments._variance())[1] if penalty.l2 else np.zeros(d)
        small = isinstance(rows, Arrays) and rows.stored * moments.n_targets <= _SMALL and d <= 200
        factor = None if qr else cholesky(products[:d, :d], ridge)
        most = _MOST_CONDITION_SMALL if small else _MOST_CONDITION
        if factor is None or factor.condition > most or _near_noise(moments, factor):
            factor, coef = _rank_revealing(moments, rows, ridge, fit_intercept)
            solver = "cholesky" if rows is None else "qr"
        else:
            solver, coef = "cholesky", factor.solve(products[d:, :d])

        mean = moments.mean
        intercept = mean[d:] - coef.dot(mean[:d]) if fit_intercept else np.zeros(len(coef))
        squares = products.diagonal()[d:]
        rss = np.empty(len(coef)) if small else squares - (coef * (products[d:, :d] + ridge * coef)).sum(axis=1)
        error, steps = EPS * factor.condition**2, 0
        enough = _ONE_PASS_ERROR if isinstance(rows, Arrays) else _ONE_PASS_ERROR_STREAMED
        if rows is not None and (small or solver == "qr" or error > enough or _cancels(rows, rss, squares)):
            rate = min(8 * (EPS * factor.condition if solver == "qr" else error), 1.0)
            error = 0.0
            for t in range(len(coef)):
                both = np.concatenate([coef[t], intercept[t : t + 1]])
                left, rss[t], taken = refine(rows, moments, factor, ridge, fit_intercept, both, t, rate)
                coef[t], intercept[t], error, steps = both[:d], both[d], max(error, left), max(steps, taken)
        elif rows is None:
            rss = np.maximum(rss, 0.0)

        warnings: list[Warning] = []
        if factor.rank < d:
            basic, coef = coef, factor.minimum_norm(coef)
            if fit_intercept:
                intercept += (basic - coef) @ mean[:d]
            warnings.append(
                rank_warning(
                    factor.rank,
                    d,
                    factor.involved(),
                    moments.feature_names,
                    moments.n_samples,
                    fit_intercept,
                    rows is None,
                )
            )
    if error > TOLERANCE:
        warnings.append(digits_warning(error, factor.condition, rows is None))
    certificate = Certificate("relative_error", error, TOLERANCE)
    how = "Cholesky of the normal equations" if solver == "cholesky" else "QR of the rows"
    result = Result(solver, error <= TOLERANCE, 1 + steps, certificate, how + (", then refined." if steps else "."))
    return Solution(
        coef, intercept, result, warnings, factor, rss, {"rank_": factor.rank, "condition_": factor.condition}
    )


def column_factor(moments: Moments, rows: Source, fit_intercept: bool) -> Factor:
    """A factor of X'X that shows which columns are dependent."""
    with blas_threads(moments.n_features**3, rows.n_jobs):
        return _rank_revealing(moments, rows, 0.0, fit_intercept)[0]


def _cancels(rows: Source, rss: np.ndarray, squares: np.ndarray) -> bool:
    """Whether the fit is so close that the moments have lost the residual sum of squares."""
    return bool((rss < (1e-6 if isinstance(rows, Arrays) else 1e-9) * squares).any())


def _near_noise(moments: Moments, factor: Factor) -> bool:
    """Whether some combination of columns could be as short as the rounding in their stored values."""
    mean = moments.mean[: moments.n_features]
    offsets = (mean if factor.kept is None else mean[factor.kept]) / factor.scale
    return (1 + moments.weight_sum * float(offsets.dot(offsets))) * (8 * moments._epsilon * factor.condition) ** 2 > 1


def _rank_revealing(
    moments: Moments, rows: Source | None, ridge: np.ndarray | float, fit_intercept: bool
) -> tuple[Factor, np.ndarray]:
    d = moments.n_features
    products = moments._products(fit_intercept)
    squares = products.diagonal()[:d] + ridge
    raw = moments.cross_products.diagonal()[:d] + moments.weight_sum * moments.mean[:d] ** 2
    raw = np.where(np.asarray(ridge) > 0, 0.0, raw)  # a penalised coefficient is determined whatever the noise
    if rows is None:
        gram = products[:d, :d] + np.diag(np.broadcast_to(ridge, d))
        factor = pivoted_cholesky(gram, storage_noise(squares, raw, moments._epsilon, GRAM_NOISE))
        return factor, factor.solve(products[d:, :d])
    upper = data_triangle(rows, moments.mean, fit_intercept)
    if np.any(ridge):
        upper = np.vstack([upper, np.eye(d, upper.shape[1]) * np.sqrt(ridge)[:, None]])
    noise = storage_noise(squares, raw, moments._epsilon, max(QR_NOISE, d * EPS))
    factor, rotated = pivoted_qr(upper[:, :d], upper[:, d:], noise)
    return factor, factor.place(triangular_solve(factor.upper, rotated).T)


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
