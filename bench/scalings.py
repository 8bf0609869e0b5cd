"""The stages and solvers of the complexity report, with N and D as parameters."""

from collections.abc import Callable
from typing import Any

import fastreg
from fastreg.complexity.stages import passes
from fastreg.problem.cholesky import cholesky

ROWS, COLUMNS = (5_000, 40_000), (10, 100, 1000)
STAGES = ("xty", "gram", "cholesky", "gradient")
SOLVERS = ("auto", "cholesky", "lbfgs", "gd", "sgd")


def stage_call(stage: str, n: int, d: int) -> Callable[[], Any]:
    X, y = fastreg.datasets.make_regression(n, d)
    if stage != "cholesky":
        return passes(X)[stage][0]
    gram = fastreg.Moments.from_arrays(X, y).cross_products[:d, :d]
    return lambda: cholesky(gram)


def solver_call(solver: str, n: int, d: int) -> Callable[[], Any]:
    """Each at its default tolerance."""
    X, y = fastreg.datasets.make_regression(n, d)
    model = fastreg.SGDRegressor(alpha=0.0) if solver == "sgd" else fastreg.LinearRegression(solver=solver)
    return lambda: model.fit(X, y)
