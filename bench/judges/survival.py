"""Judges for Cox's model on times with no ties. See `bench.judges`."""

from typing import Any

import numpy as np
from scipy import optimize

from bench.judges import Judge
from bench.problems import Problem


def _loss_and_slopes(problem: Problem, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `coefs`: the mean loss, and its gradient."""
    order = np.argsort(-problem.y[:, 0])
    scores, event = (problem.X @ coefs.T)[order], problem.y[order, 1:]
    at_risk = np.cumsum(np.exp(scores), axis=0)
    slopes = np.empty(scores.shape)
    slopes[order] = np.exp(scores) * np.cumsum((event / at_risk)[::-1], axis=0)[::-1] - event
    return np.mean(event * (np.log(at_risk) - scores), axis=0), slopes.T @ problem.X / len(order)


def _cox(problem: Problem, answer: Any) -> float:
    return _loss_and_slopes(problem, np.atleast_2d(answer[0]))[0][0]


def _cox_optimum(problem: Problem) -> float:
    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = _loss_and_slopes(problem, w[None])
        return loss[0], gradient[0]

    start = np.zeros(problem.X.shape[1])
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-10}).fun


def _l1_cox(problem: Problem, answer: Any) -> np.ndarray:
    return _loss_and_slopes(problem, answer[0])[0] + problem.extra["alphas"] * np.abs(answer[0]).sum(axis=1)


def _l1_cox_bound(problem: Problem) -> np.ndarray:
    """The dual objective at the scaled slopes of a tight fit. Its bound holds whoever made that fit."""
    import fastreg

    alphas, model = problem.extra["alphas"], fastreg.CoxRegression(l1_ratio=1, tol=1e-9)
    coefs = fastreg.regularization_path(model, problem.X, problem.y, alphas=alphas).coefs
    loss, gradients = _loss_and_slopes(problem, coefs)
    scale = np.minimum(1, alphas / np.abs(gradients).max(axis=1))
    return scale * (loss - np.einsum("aj,aj->a", gradients, coefs))


COX = Judge(_cox, _cox_optimum)
L1_COX = Judge(_l1_cox, _l1_cox_bound)
