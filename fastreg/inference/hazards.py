"""Grambsch and Therneau's test of proportional hazards: the score test of a coefficient that changes with time."""

import math

import numpy as np

from fastreg.inference.hypotheses import Anova
from fastreg.inference.sandwich import inverse_root
from fastreg.problem.cholesky import GRAM_NOISE, pivoted_cholesky
from fastreg.problem.losses.cox import Cox
from fastreg.problem.rows import Rows
from fastreg.runtime.display import Table
from fastreg.runtime.threads import blas_threads

TRANSFORMS = ("km", "rank", "identity", "log")
_OFF_OPTIMUM = 0.01  # standard errors: rows whose optimum is further than this from the fit are not those of the fit


def _failed_before(data: Rows, times: np.ndarray) -> np.ndarray:
    """One less Kaplan and Meier's survival just before each of the `times`, for all strata together."""
    counts, stop = data.observations, data.y[:, -2]
    distinct = np.unique(times)
    past = np.searchsorted(distinct, stop, side="right")
    first = np.searchsorted(distinct, data.y[:, 0], side="right") if data.y.shape[1] == 3 else 0 * past
    entering, leaving = (np.bincount(each, counts, distinct.size + 1) for each in (first, past))
    events = np.bincount(past, counts * data.y[:, -1], distinct.size + 1)[1:]
    survival = np.cumprod(1 - events / np.cumsum(entering - leaving)[:-1])
    return 1 - np.append(1.0, survival)[np.searchsorted(distinct, times)]


def _clock(transform: str, data: Rows, times: np.ndarray) -> np.ndarray:
    """The scale of time along which the coefficients are to change."""
    if transform == "km":
        return _failed_before(data, times)
    if transform == "rank":
        order = np.argsort(data.y[:, -2])
        stops, counts = data.y[:, -2][order], np.append(0.0, np.cumsum(data.observations[order]))
        return (counts[np.searchsorted(stops, times)] + counts[np.searchsorted(stops, times, side="right")]) / 2
    if transform == "log" and times.min() <= 0:
        raise ValueError(f"transform='log' needs the events at positive times, but one is at {times.min():g}.")
    return np.log(times) if transform == "log" else times


def _derivatives(
    loss: Cox, data: Rows, shift: np.ndarray, scores: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the Hessian, if each time's part in the loss is multiplied by its factor."""
    slopes = loss.reweighted_slopes(scores, factors)
    return data.design.correlations(slopes[None], shift, data.n_jobs)[0], loss.swept_hessian(data, shift)


def score_tests(
    loss: Cox, data: Rows, shift: np.ndarray, scores: np.ndarray, terms: dict[str, np.ndarray], transform: str
) -> Anova:
    """For each term's columns, and for all. The `scores` are those of the fit to these rows."""
    from scipy import special

    clock = _clock(transform, data, loss.times)
    clock = clock - np.average(clock, weights=loss.sets.totals(data.weight))
    (gradient, plain), (changing, mixed), (_, squared) = (
        _derivatives(loss, data, shift, scores, clock**power) for power in range(3)
    )
    table = Table()
    with blas_threads(len(plain) ** 3, data.n_jobs):
        root = inverse_root(plain)
        if np.linalg.norm(root @ gradient) > _OFF_OPTIMUM * math.sqrt(data.weights.mean()):
            raise ValueError("These are not the rows of the fit. Pass the same X, y, weights, strata and offset.")
        explained = root @ mixed
        covariance = squared - explained.T @ explained
        for name, columns in [*terms.items(), ("all terms", np.arange(len(plain)))]:
            noise = GRAM_NOISE * np.sqrt(np.maximum(squared.diagonal()[columns], 0.0))
            factor = pivoted_cholesky(covariance[np.ix_(columns, columns)], noise)
            chi2 = float(np.sum((factor.inverse_root() @ changing[columns]) ** 2)) if factor.rank else math.nan
            table.append(
                {"term": name, "statistic": chi2, "df": factor.rank, "p": float(special.chdtrc(factor.rank, chi2))}
            )
    return Anova(
        table,
        f"The score test's chi2 for a coefficient that changes with time, on the scale {transform!r}. A small p says "
        "that the hazards are not proportional. It takes the rows as independent, and weights as counts; under "
        "robust errors, as counts with a mean of 1.",
    )
