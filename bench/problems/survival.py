"""Survival times."""

import numpy as np

from bench.problems import Problem, synthetic


def survival(n: int, d: int) -> Problem:
    """Gaussian columns, and exponential times with no ties. About a third are censored."""
    problem, rng = synthetic(n, d), np.random.default_rng(1)
    times = rng.exponential(np.exp(-problem.y / problem.y.std()))
    ends = rng.exponential(2.5, n)
    return Problem(problem.X, np.column_stack([np.minimum(times, ends), times < ends]))


def with_cox_alphas(problem: Problem, smallest: float) -> Problem:
    """100 alphas, from where the first column enters."""
    order = np.argsort(problem.y[:, 0])
    event = problem.y[order, 1]
    residuals = event - np.cumsum(event / np.arange(event.size, 0, -1))
    problem.extra["alphas"] = np.abs(residuals @ problem.X[order]).max() / event.size * np.geomspace(1, smallest, 100)
    return problem
