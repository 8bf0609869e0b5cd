"""Judges for Poisson, Huber and quantile regression and the group lasso. See `bench.judges`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special

from bench.judges import Judge, newton_cg, scores_of, with_ones
from bench.problems import Problem

_EPSILON = 1.35  # the default of Huber's


def _poisson(problem: Problem, answer: Any) -> float:
    return special.kl_div(problem.y, np.exp(scores_of(problem, answer))).sum()


def _poisson_optimum(problem: Problem) -> float:
    Z, y = with_ones(problem)[0], problem.y

    def objective(w: np.ndarray) -> tuple[float, np.ndarray, Callable]:
        mean = np.exp(Z @ w)
        return special.kl_div(y, mean).sum(), Z.T @ (mean - y), lambda v: Z.T @ (mean * (Z @ v))

    return newton_cg(objective, Z.shape[1])


def _l1_poisson(problem: Problem, answer: Any) -> np.ndarray:
    means = np.exp(problem.X @ answer[0].T + np.ravel(answer[1]))
    losses = special.kl_div(problem.y[:, None], means).mean(axis=0)
    return losses + problem.extra["alphas"] * np.abs(answer[0]).sum(axis=1)


def _l1_poisson_bound(problem: Problem) -> np.ndarray:
    """The dual objective at a feasible point, as for the lasso."""
    import fastreg

    X, y, alphas = problem.X, problem.y[:, None], problem.extra["alphas"]
    path = fastreg.regularization_path(fastreg.PoissonRegressor(l1_ratio=1, tol=1e-9), X, problem.y, alphas=alphas)
    means = np.exp(X @ path.coefs.T + path.intercepts)
    residuals = y - means * y.sum() / means.sum(axis=0)
    means = y - residuals * np.minimum(1, alphas * len(y) / np.abs(X.T @ residuals).max(axis=0))
    return np.mean(special.entr(means) + means - special.entr(y) - y, axis=0)


def _huber(problem: Problem, answer: Any) -> float:
    """At the best scale for these coefficients."""
    residuals = problem.y - scores_of(problem, answer)
    return optimize.minimize_scalar(
        lambda s: np.exp(s) * np.mean(1 + 2 * special.huber(_EPSILON, residuals / np.exp(s))), (-1, 1), tol=1e-10
    ).fun


def _huber_optimum(problem: Problem) -> float:
    Z, y = with_ones(problem)[0], problem.y

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = (y - Z @ w[:-1]) / w[-1]
        slopes = np.clip(scaled, -_EPSILON, _EPSILON)
        gradient = np.append(-2 * slopes @ Z / len(y), 1 - np.mean(slopes**2))
        return w[-1] * np.mean(1 + 2 * special.huber(_EPSILON, scaled)), gradient

    bounds, start = [(None, None)] * Z.shape[1] + [(1e-6, None)], np.append(np.zeros(Z.shape[1]), 1.0)
    return optimize.minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 0, "gtol": 1e-10}).fun


def _pinball(problem: Problem, answer: Any) -> float:
    residuals = problem.y - scores_of(problem, answer)
    return residuals @ (problem.extra["quantile"] - (residuals < 0))


def _pinball_bound(problem: Problem) -> float:
    """The dual program's value, where the rows far from a good fit keep their signs. That too is a bound."""
    import fastreg

    Z, y, level = with_ones(problem)[0], problem.y, float(problem.extra["quantile"])
    residuals = y - fastreg.QuantileRegressor(quantile=level, alpha=0).fit(problem.X, y).predict(problem.X)
    dual, near = level - (residuals < 0), np.argsort(np.abs(residuals))[:3000]
    dual[near] = 0
    return y @ dual - optimize.linprog(-y[near], A_eq=Z[near].T, b_eq=-dual @ Z, bounds=(level - 1, level)).fun


def _group_norms(problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = problem.extra["group_starts"]
    return np.sqrt(np.add.reduceat(rows**2, starts, axis=1)), np.sqrt(np.diff(starts, append=rows.shape[1]))


def _group_lasso(problem: Problem, answer: Any) -> np.ndarray:
    residuals = problem.y[:, None] - problem.X @ answer[0].T - np.ravel(answer[1])
    norms, factors = _group_norms(problem, answer[0])
    return np.mean(residuals**2, axis=0) / 2 + problem.extra["alphas"] * (norms @ factors)


def _group_lasso_bound(problem: Problem) -> np.ndarray:
    import fastreg

    X, y, alphas = problem.X, problem.y - problem.y.mean(), problem.extra["alphas"]
    model = fastreg.GroupLasso(problem.extra["groups"], tol=1e-8)
    residuals = y[:, None] - X @ fastreg.regularization_path(model, X, y, alphas=alphas).coefs.T
    residuals -= residuals.mean(axis=0)
    norms, factors = _group_norms(problem, residuals.T @ X)
    dual = residuals * np.minimum(1, alphas * len(y) / (norms / factors).max(axis=1))
    return (y @ dual - (dual**2).sum(axis=0) / 2) / len(y)


POISSON = Judge(_poisson, _poisson_optimum)
L1_POISSON = Judge(_l1_poisson, _l1_poisson_bound)
HUBER = Judge(_huber, _huber_optimum)
PINBALL = Judge(_pinball, _pinball_bound)
GROUP_LASSO = Judge(_group_lasso, _group_lasso_bound)
