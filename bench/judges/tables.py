"""Judges for fits to frames. Each library codes levels in its own way, so a fit with levels answers with its fitted
means, or a function that gives them. A fit with absorbed effects answers with its coefficients.
"""

from typing import Any

import numpy as np
from scipy import sparse, special

from bench.judges import Distance, Judge
from bench.problems import Problem
from bench.problems.tables import exposure_of, one_hot, projected


def _deviance(problem: Problem, mean: Any) -> float:
    y, mean, family = problem.y, mean() if callable(mean) else mean, problem.extra["family"]
    if family == "gaussian":
        return np.sum((y - mean) ** 2)
    return np.sum(special.kl_div(y, mean) + (special.kl_div(1 - y, 1 - mean) if family == "binomial" else 0))


def _least_deviance(problem: Problem) -> float:
    Z, family = sparse.hstack([np.ones((len(problem.y), 1)), one_hot(problem)], format="csr"), problem.extra["family"]
    scores = np.log(exposure_of(problem) / 10) if family == "poisson" else np.zeros(len(problem.y))
    for _ in range(25):
        mean = {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}[family](scores)
        variance = {"gaussian": np.ones_like(mean), "binomial": mean * (1 - mean), "poisson": mean}[family]
        step = Z @ np.linalg.solve((Z.T @ Z.multiply(variance[:, None])).toarray(), Z.T @ (problem.y - mean))
        scores = scores + step / (1 if family == "gaussian" else max(1, np.abs(step).max() / 2))
    return _deviance(problem, mean)


def _exact_coefficients(problem: Problem) -> np.ndarray:
    values = projected(problem)
    return np.linalg.lstsq(values[:, :-1], values[:, -1], rcond=None)[0]


def _two_stages(problem: Problem) -> np.ndarray:
    """The numbers are the controls, an endogenous column and two instruments. Its coefficient comes first."""
    values = projected(problem)
    X, Z = np.roll(values[:, :-3], 1, axis=1), np.delete(values[:, :-1], -3, axis=1)
    return np.linalg.lstsq(Z @ np.linalg.lstsq(Z, X, rcond=None)[0], values[:, -1], rcond=None)[0]


TWO_STAGES = Distance(lambda problem, coef: coef, _two_stages)
DEVIANCE = Judge(_deviance, _least_deviance)
COEFFICIENTS = Distance(lambda problem, coef: coef, _exact_coefficients)
