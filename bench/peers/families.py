"""Peers for Poisson, Huber and quantile regression."""

from functools import partial
from typing import Any

from bench.peers import TOLERANCES, Peer, as_given, by_columns, rscript, weights
from bench.problems import Problem
from bench.timing import SelfTimed


def _sklearn_poisson(problem: Problem, tol: float, solver: str) -> Any:
    from sklearn.linear_model import PoissonRegressor

    return weights(PoissonRegressor(alpha=0, solver=solver, tol=tol, max_iter=2000).fit(problem.X, problem.y))


def _glum_poisson(problem: Problem, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    return weights(GeneralizedLinearRegressor(family="poisson", alpha=0, gradient_tol=tol).fit(problem.X, problem.y))


def _sklearn_huber(problem: Problem, tol: float) -> Any:
    from sklearn.linear_model import HuberRegressor

    return weights(HuberRegressor(alpha=0, tol=tol, max_iter=2000).fit(problem.X, problem.y))


def _quantreg(problem: Problem, tol: float, method: str) -> SelfTimed:
    out, seconds = rscript.run("quantreg.R", {"x": problem.X, "y": problem.y}, problem.extra["quantile"], method, tol)
    return SelfTimed((out[1:], out[0]), seconds)


BOTH = (as_given, by_columns)
POISSON = (
    *(
        Peer(f"scikit-learn {name}", partial(_sklearn_poisson, solver=name), TOLERANCES)
        for name in ("lbfgs", "newton-cholesky")
    ),
    Peer("glum", _glum_poisson, TOLERANCES[1::2], BOTH),
)
HUBER = (Peer("scikit-learn", _sklearn_huber, (1e3, 3e2, 1e2, 30, 10, 1, *TOLERANCES), BOTH),)
QUANTILE = tuple(Peer(f"quantreg {name}", partial(_quantreg, method=name), TOLERANCES[1::2]) for name in ("pfn", "fn"))
