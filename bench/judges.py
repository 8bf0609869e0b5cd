"""One judge for each task, in plain NumPy and SciPy. It sees coefficients only, whoever computed them.

An answer is ``(coef, intercept)``, with a row for each alpha of a path. `Judge.optimum` finds the optimal
objective, or a lower bound on it, once for each problem.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from bench.problems import Problem


@dataclass(frozen=True)
class Judge:
    objective: Callable[[Problem, Any], Any]
    optimum: Callable[[Problem], Any]

    def excess(self, problem: Problem, answer: Any) -> float:
        """The largest relative distance of the answer's objective from the optimum."""
        return float(np.max(np.abs(self.objective(problem, answer) / problem.extra["optimum"] - 1)))


def _scores(problem: Problem, answer: Any) -> np.ndarray:
    return problem.X @ np.ravel(answer[0]) + np.ravel(answer[1])[0]


def _squared(problem: Problem, answer: Any) -> float:
    return np.mean((problem.y - _scores(problem, answer)) ** 2)


def _squared_optimum(problem: Problem) -> float:
    mean = problem.X.mean(axis=0)
    centred, y = problem.X - mean, problem.y - problem.y.mean()
    gram = centred.T @ centred
    coef = np.linalg.solve(gram, centred.T @ y)
    coef += np.linalg.solve(gram, centred.T @ (y - centred @ coef))
    return _squared(problem, (coef, problem.y.mean() - mean @ coef))


def _lasso(problem: Problem, answer: Any) -> np.ndarray:
    coefs = np.atleast_2d(answer[0])
    residuals = problem.y[:, None] - problem.X @ coefs.T - np.ravel(answer[1])
    return np.mean(residuals**2, axis=0) / 2 + problem.extra["alphas"] * np.abs(coefs).sum(axis=1)


def _lasso_bound(problem: Problem) -> np.ndarray:
    """The dual objective at a feasible point. Weak duality makes it a bound wherever the point came from."""
    import fastreg

    X, y, alphas = problem.X, problem.y - problem.y.mean(), problem.extra["alphas"]
    residuals = y[:, None] - X @ fastreg.regularization_path(fastreg.Lasso(tol=1e-10), X, y, alphas=alphas).coefs.T
    residuals -= residuals.mean(axis=0)
    dual = residuals * np.minimum(1, alphas * len(y) / np.abs(X.T @ residuals).max(axis=0))
    return (y @ dual - (dual**2).sum(axis=0) / 2) / len(y)


def _logistic(problem: Problem, answer: Any) -> float:
    return np.logaddexp(0, -problem.y * _scores(problem, answer)).sum() + np.sum(np.square(answer[0])) / 2


def _logistic_optimum(problem: Problem) -> float:
    X = problem.X.toarray() if sparse.issparse(problem.X) else problem.X
    Z = np.column_stack([X, np.ones(len(X))])
    ridge, w = np.r_[np.ones(X.shape[1]), 0.0], np.zeros(Z.shape[1])
    for _ in range(50):
        wrong = special.expit(-problem.y * (Z @ w))
        gradient = ridge * w - Z.T @ (problem.y * wrong)
        step = np.linalg.solve((Z.T * (wrong * (1 - wrong))) @ Z + np.diag(ridge), gradient)
        w -= step
        if gradient @ step < 1e-9:
            return _logistic(problem, (w[:-1], w[-1]))
    raise RuntimeError("The judge's Newton iteration did not converge.")


def _hinge(problem: Problem, answer: Any) -> float:
    return np.maximum(0, 1 - problem.y * _scores(problem, answer)).sum() + np.sum(np.square(answer[0])) / 2


def _hinge_bound(problem: Problem) -> float:
    """The dual objective without an intercept, at the point that Newton's method gives for a softened hinge."""
    Z = problem.y[:, None] * (problem.X.toarray() if sparse.issparse(problem.X) else problem.X)
    w = np.zeros(Z.shape[1])
    for width in np.geomspace(1, 1e-6, 13):

        def softened(w: np.ndarray, width: float = width) -> float:
            return width * np.logaddexp(0, (1 - Z @ w) / width).sum() + w @ w / 2

        for _ in range(50):
            dual = special.expit((1 - Z @ w) / width)
            gradient = w - Z.T @ dual
            step = np.linalg.solve((Z.T * (dual * (1 - dual) / width)) @ Z + np.eye(w.size), gradient)
            if gradient @ step < 1e-10:
                break
            w = min((w - step / 2**k for k in range(12)), key=softened)
    return dual.sum() - np.sum((Z.T @ dual) ** 2) / 2


def folds(n: int) -> list[np.ndarray]:
    """Ten runs of rows: what ``cv=10`` means to scikit-learn."""
    return np.array_split(np.arange(n), 10)


def _lasso_cv_errors(problem: Problem) -> np.ndarray:
    from sklearn.linear_model import lasso_path

    errors = []
    for held in folds(len(problem.y)):
        X, y = np.delete(problem.X, held, axis=0), np.delete(problem.y, held)
        mean, level = X.mean(axis=0), y.mean()
        coefs = lasso_path(X - mean, y - level, alphas=problem.extra["alphas"], tol=1e-12, max_iter=100_000)[1]
        errors.append(np.mean((problem.y[held, None] - level - (problem.X[held] - mean) @ coefs) ** 2, axis=0))
    return np.mean(errors, axis=0)


def _ridge_loo_error(problem: Problem) -> float:
    y = problem.y - problem.y.mean()
    U, values, _ = np.linalg.svd(problem.X - problem.X.mean(axis=0), full_matrices=False)
    shrink = values[:, None] ** 2 / (values[:, None] ** 2 + problem.extra["alphas"])
    residuals = (y[:, None] - U @ (shrink * (U.T @ y)[:, None])) / (1 - 1 / len(y) - U**2 @ shrink)
    return np.mean(residuals**2, axis=0).min()


SQUARED = Judge(_squared, _squared_optimum)
LASSO = Judge(_lasso, _lasso_bound)
LOGISTIC = Judge(_logistic, _logistic_optimum)
HINGE = Judge(_hinge, _hinge_bound)
# Cross-validation answers with its errors: the whole curve for the lasso, the best one for ridge.
LASSO_CV = Judge(lambda problem, errors: errors, _lasso_cv_errors)
RIDGE_LOO = Judge(lambda problem, error: error, _ridge_loo_error)
