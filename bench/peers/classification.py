"""Peers for logistic regression and the hinge loss."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, special

from bench.peers import TOLERANCES, Peer, as_given, by_columns, weights
from bench.problems import Problem


def options(problem: Problem) -> dict[str, Any]:
    return {"C": float(problem.extra.get("C", 1)), "fit_intercept": bool(problem.extra.get("intercept", True))}


def _sklearn(problem: Problem, tol: float, solver: str, dual: bool = False) -> Any:
    from sklearn.linear_model import LogisticRegression

    # liblinear penalises the intercept; a large scaling makes that negligible.
    model = LogisticRegression(
        solver=solver, tol=tol, max_iter=2000, intercept_scaling=100.0, dual=dual, **options(problem)
    )
    return weights(model.fit(problem.X, problem.y))


def _onedal(problem: Problem, tol: float, solver: str) -> Any:
    from sklearnex.linear_model import LogisticRegression

    return weights(
        LogisticRegression(solver=solver, tol=tol, max_iter=2000, **options(problem)).fit(problem.X, problem.y)
    )


def _glum(problem: Problem, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=1 / len(problem.y), l1_ratio=0, gradient_tol=tol)
    return weights(model.fit(problem.X, (problem.y > 0).astype(float)))


def _scipy(problem: Problem, tol: float) -> Any:
    X, y, n = problem.X, problem.y, len(problem.y)

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        margin = y * (X @ w[:-1] + w[-1])
        slope = -y * special.expit(-margin)
        value = w[:-1] @ w[:-1] / 2 - special.log_expit(margin).sum()
        return value / n, np.append(X.T @ slope + w[:-1], slope.sum()) / n

    options = {"gtol": tol, "ftol": 0, "maxiter": 2000}
    w = optimize.minimize(objective, np.zeros(X.shape[1] + 1), jac=True, method="L-BFGS-B", options=options).x
    return w[:-1], w[-1]


def _liblinear(problem: Problem, tol: float) -> Any:
    from sklearn.svm import LinearSVC

    model = LinearSVC(loss="hinge", fit_intercept=False, tol=tol, max_iter=100_000, random_state=0)
    return weights(model.fit(problem.X, problem.y))


BOTH = (as_given, by_columns)
LOGISTIC = (
    *(
        Peer(f"scikit-learn {name}", partial(_sklearn, solver=name), TOLERANCES)
        for name in ("newton-cholesky", "lbfgs", "liblinear")  # the one that is sure to finish sets the pace
    ),
    *(Peer(f"oneDAL {name}", partial(_onedal, solver=name), TOLERANCES) for name in ("lbfgs", "newton-cg")),
    Peer("glum", _glum, TOLERANCES, BOTH),
)
_ITERATIVE = (
    *(Peer(f"scikit-learn {name}", partial(_sklearn, solver=name), TOLERANCES) for name in ("newton-cg", "lbfgs")),
    *(Peer(f"oneDAL {name}", partial(_onedal, solver=name), TOLERANCES) for name in ("lbfgs", "newton-cg")),
)
MULTINOMIAL = _ITERATIVE
WIDE_LOGISTIC = (
    Peer("liblinear", partial(_sklearn, solver="liblinear"), TOLERANCES),
    Peer("liblinear, dual", partial(_sklearn, solver="liblinear", dual=True), TOLERANCES),
    *_ITERATIVE,
)
LBFGS = (Peer("SciPy L-BFGS-B", _scipy, TOLERANCES, BOTH),)
HINGE = (Peer("liblinear", _liblinear, (3.0, 1.0, *TOLERANCES)),)
