"""A problem without the columns whose penalty factor is infinite."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.problem.moments import Training, on_columns
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows


class Excluded:
    def __init__(self, problem: Problem, factor: np.ndarray) -> None:
        training, self.n_columns = problem.training, problem.training.columns()[0]
        problem.penalty.require_columns(self.n_columns)
        self.kept = np.flatnonzero(factor < np.inf)
        if not self.kept.size:
            raise ValueError("penalty_factor is infinite for every column, which leaves none to fit.")
        rows = training.rows and training.rows.map(partial(_only, self.kept))
        moments = training.moments and on_columns(training.moments, self.kept)
        self.problem = replace(problem, training=Training(rows, moments), penalty=problem.penalty.on(self.kept))

    @classmethod
    def of(cls, problem: Problem) -> "Excluded | None":
        factor = problem.penalty.factor
        return cls(problem, factor) if factor is not None and problem.penalty.excludes else None

    def expanded(self, coefs: np.ndarray) -> np.ndarray:
        whole = np.zeros((*coefs.shape[:-1], self.n_columns))
        whole[..., self.kept] = coefs
        return whole

    def restore(self, solution: Solution) -> Solution:
        """The factor is dropped, as it is that of the fewer columns."""
        return replace(solution, coef=self.expanded(solution.coef), factor=None, centre=None)


def _only(columns: np.ndarray, data: Rows) -> Rows:
    """Messages go on naming each column by its place in the whole."""
    part = data.select(columns)
    if part.names is None:
        part.names = columns.astype(object)
    return part
