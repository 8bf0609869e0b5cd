"""What a singular Hessian means: dependent columns, columns too nearly so for a Gram matrix, or a tail."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.design.either_form import beside
from fastreg.problem.cholesky import TriangularFactor, cholesky, pivoted_cholesky
from fastreg.problem.losses.base import CoupledLoss
from fastreg.problem.moments import Training, chunk_moments
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import column_factor, rank_warning
from fastreg.solvers.smooth.objective import Objective

_NEARLY_DEPENDENT = 1e4  # the condition number from which unequal curvatures can make a Hessian singular


class Dependence:
    """A rank-revealing QR of the rows, for a few columns that are in doubt."""

    def __init__(self, objective: Objective, columns: np.ndarray) -> None:
        self.objective, self.columns = objective, columns
        self.rank, self.factor = objective.d, None
        if self.columns.size:
            rows = objective.source.map(partial(Rows.select, columns=self.columns))
            if isinstance(objective.loss, CoupledLoss) and isinstance(rows, Rows):
                rows = objective.loss.compared(rows, objective.shift[self.columns])
            self.moments = rows.reduce(chunk_moments)
            self.factor = column_factor(self.moments, rows, objective.fit_intercept)
            self.rank -= self.columns.size - self.factor.rank
        self.nearly = self.factor is not None and self.factor.condition > _NEARLY_DEPENDENT

    @classmethod
    def behind(cls, objective: Objective, hessian: TriangularFactor) -> "Dependence":
        """For the columns that the `hessian`'s factor could not tell apart."""
        involved = np.unique(hessian.involved() % (objective.d + 1))
        return cls(objective, involved[involved < objective.d])

    def explains(self, hessian: TriangularFactor) -> bool:
        return hessian.rank >= self.objective.count * (self.rank + self.objective.fit_intercept)

    def to_minimum_norm(self, solution: Solution) -> None:
        """Move to the shortest coefficients with the same scores, and warn, as the direct solve does."""
        objective, columns, factor = self.objective, self.columns, self.factor
        if factor is None or self.rank == objective.d:
            return
        coef = factor.minimum_norm(factor.basic(solution.coef[:, columns]))
        if objective.fit_intercept:
            solution.intercept += (solution.coef[:, columns] - coef) @ self.moments.mean[: columns.size]
        solution.coef[:, columns] = coef
        sizes = self.rank, objective.d, columns[factor.involved()], objective.head.names, self.moments.n_samples
        solution.warnings.append(rank_warning(*sizes, objective.fit_intercept))


class Rotation:
    """The same problem with those columns turned into orthogonal ones, which leaves an L2 penalty diagonal."""

    def __init__(self, dependence: Dependence) -> None:
        objective, factor = dependence.objective, dependence.factor
        assert factor is not None
        self.columns, self.rest = dependence.columns, np.setdiff1d(np.arange(objective.d), dependence.columns)
        self.centre = dependence.moments.mean[: self.columns.size] * objective.fit_intercept
        l2, upper = objective.l2[: objective.d], factor.in_units()
        penalised = bool(l2[self.columns].all())
        units = np.sqrt(l2[self.columns]) if penalised else np.linalg.norm(upper, axis=0) + 1e-300
        with blas_threads(10 * self.columns.size**3):
            self.turn = np.linalg.svd(upper / units, full_matrices=False)[2].T / units[:, None]
        factors = np.append(l2[self.rest], np.full(self.turn.shape[1], float(penalised)))
        rows = objective.source.map(partial(_turned, self.rest, self.columns, self.centre, self.turn))
        penalty = replace(objective.penalty, l2=float(factors.any()), factor=factors, standardize=False, averaged=False)
        self.possible = penalised or not l2[self.columns].any()
        self.problem: Problem = replace(objective.problem, training=Training(rows), penalty=penalty)

    def restore(self, solution: Solution) -> Solution:
        coef = np.empty((len(solution.coef), self.rest.size + self.columns.size))
        coef[:, self.rest] = solution.coef[:, : self.rest.size]
        coef[:, self.columns] = solution.coef[:, self.rest.size :] @ self.turn.T
        intercept = solution.intercept - coef[:, self.columns] @ self.centre
        return replace(solution, coef=coef, intercept=intercept, factor=None)


def rotation_for(objective: Objective, gram: np.ndarray) -> Rotation | None:
    """One that parts nearly dependent columns, if the penalised Gram matrix of [X 1] shows some."""
    if not np.isfinite(gram.diagonal()).all():
        objective.explain_overflow()
    size = objective.d + objective.fit_intercept
    gram, l2 = gram[:size, :size], objective.l2[:size]
    with blas_threads(size**3 / 3, objective.source.n_jobs):
        if (factor := cholesky(gram, l2)) and factor.condition <= _NEARLY_DEPENDENT:
            return None
        factor = pivoted_cholesky(gram + np.diag(l2), 10 / _NEARLY_DEPENDENT * np.sqrt(gram.diagonal() + l2))
    dependence = Dependence.behind(objective, factor)
    return rotation if dependence.factor and (rotation := Rotation(dependence)).possible else None


def _turned(rest: np.ndarray, columns: np.ndarray, centre: np.ndarray, turn: np.ndarray, data: Rows) -> Rows:
    kept = data.design.select(rest).standardized(np.zeros(rest.size), np.empty(0), np.ones(rest.size))
    return data.replace(X=beside(kept, (data.design.select(columns).dense() - centre) @ turn))
