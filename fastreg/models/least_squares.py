"""`LinearRegression` and `Ridge`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import Source
from fastreg.core.moments import Moments
from fastreg.core.objective import Penalty
from fastreg.models.squared import SquaredLossModel
from fastreg.solvers.auto import solve_squared


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(SquaredLossModel):
    fit_intercept: bool = True
    solver: Any = "auto"
    n_jobs: int | None = None

    def _fit(self, data):
        solution, moments, flat, names = solve_squared(data, Penalty(), self.fit_intercept, self.solver, self.n_jobs)
        return self._store(solution, flat, names, _moments=moments)

@dataclass(eq=False, repr=False)
class Ridge(SquaredLossModel):
    alpha: Any = 1.0
    fit_intercept: bool = True
    standardize: bool = False
    solver: Any = "auto"
    n_jobs: int | None = None

    def _fit(self, data):
        solution, moments, flat, names = solve_squared(data, Penalty(l2=self.alpha, standardize=self.standardize), self.fit_intercept, self.solver, self.n_jobs)
        return self._store(solution, flat, names, _moments=moments)
