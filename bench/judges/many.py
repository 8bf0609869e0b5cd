"""Judges for many small fits. An answer is the coefficients, a row for each fit."""

from typing import Any

import numpy as np

from bench.judges import Distance
from bench.problems import Problem

_CHECKED = 997  # the judge solves one window in this many, each alone


def _alone(problem: Problem, rows: Any) -> np.ndarray:
    X = problem.X[rows]
    return np.linalg.lstsq(X - X.mean(axis=0), problem.y[rows], rcond=None)[0]


def _each_group(problem: Problem) -> np.ndarray:
    by = problem.extra["by"]
    return np.array([_alone(problem, rows) for rows in np.split(np.argsort(by), np.cumsum(np.bincount(by))[:-1])])


def _some_windows(problem: Problem) -> np.ndarray:
    window = problem.extra["window"]
    return np.array([_alone(problem, slice(i, i + window)) for i in range(0, len(problem.y) - window + 1, _CHECKED)])


GROUPS = Distance(lambda problem, coefs: coefs, _each_group)
WINDOWS = Distance(lambda problem, coefs: coefs[::_CHECKED], _some_windows)
