"""One judge for each task, in plain NumPy and SciPy. It sees coefficients only, whoever computed them.

An answer is ``(coef, intercept)``, with a row for each alpha of a path. `Judge.optimum` finds the optimal
objective, or a lower bound on it, once for each problem.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse import linalg

from bench.problems import Problem


@dataclass(frozen=True)
class Judge:
    objective: Callable[[Problem, Any], Any]
    optimum: Callable[[Problem], Any]

    def excess(self, problem: Problem, answer: Any) -> float:
        """The largest relative distance of the answer's objective from the optimum."""
        return float(np.max(np.abs(self.objective(problem, answer) / problem.extra["optimum"] - 1)))


class Distance(Judge):
    """For answers that are judged by their coefficients: the largest error, as a share of the largest of them."""

    def excess(self, problem: Problem, answer: Any) -> float:
        truth = problem.extra["optimum"]
        return float(np.abs(self.objective(problem, answer) - truth).max() / np.abs(truth).max())


def scores_of(problem: Problem, answer: Any) -> np.ndarray:
    X = problem.X.to_numpy(dtype=float) if hasattr(problem.X, "iloc") else problem.X
    return X @ np.ravel(answer[0]) + np.ravel(answer[1])[0]


def _squared(problem: Problem, answer: Any) -> float:
    return np.mean((problem.y - scores_of(problem, answer)) ** 2)


def _squared_optimum(problem: Problem) -> float:
    X = np.asarray(problem.X, dtype=float)
    mean = X.mean(axis=0)
    centred, y = X - mean, problem.y - problem.y.mean()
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
    losses = np.logaddexp(0, -problem.y * scores_of(problem, answer))
    return problem.extra.get("C", 1) * losses.sum() + np.sum(np.square(answer[0])) / 2


def newton_cg(objective: Callable[[np.ndarray], tuple[float, np.ndarray, Callable]], size: int) -> float:
    """The least value of a function that also gives its gradient and its Hessian's product with a vector."""
    w = np.zeros(size)
    for _ in range(200):
        value, gradient, product = objective(w)
        step = linalg.cg(linalg.LinearOperator((size, size), product), gradient, rtol=1e-3)[0]
        if gradient @ step < 1e-13 * value:
            return value
        w = next(w - step / 2**k for k in range(40) if objective(w - step / 2**k)[0] < value)
    raise RuntimeError("The judge's Newton iteration did not converge.")


def with_ones(problem: Problem) -> tuple[Any, np.ndarray]:
    """[X 1] with unit columns, or X alone; and the penalty's weight on each."""
    X, ones = problem.X, np.ones((len(problem.y), int(problem.extra.get("intercept", True))))
    if sparse.issparse(X):
        return sparse.hstack([X, ones]).tocsr(), np.r_[np.ones(X.shape[1]), ones[0] * 0]
    scale = np.where(X.std(axis=0) > 1, X.std(axis=0), 1)
    return np.hstack([(X - X.mean(axis=0) * ones.shape[1]) / scale, ones]), np.r_[scale**-2, ones[0] * 0]


def _logistic_optimum(problem: Problem) -> float:
    (Z, ridge), y, C = with_ones(problem), problem.y, problem.extra.get("C", 1)

    def objective(w: np.ndarray) -> tuple[float, np.ndarray, Callable]:
        margin = y * (Z @ w)
        wrong = special.expit(-margin)
        value, curvature = C * np.logaddexp(0, -margin).sum() + ridge @ w**2 / 2, C * wrong * (1 - wrong)
        return value, ridge * w - C * (Z.T @ (y * wrong)), lambda v: Z.T @ (curvature * (Z @ v)) + ridge * v

    return newton_cg(objective, ridge.size)


def _multinomial(problem: Problem, answer: Any) -> float:
    logs = special.log_softmax(problem.X @ np.transpose(answer[0]) + answer[1], axis=1)
    return np.sum(np.square(answer[0])) / 2 - logs[np.arange(len(logs)), problem.y].sum()


def _multinomial_optimum(problem: Problem) -> float:
    (Z, ridge), chosen = with_ones(problem), np.eye(problem.y.max() + 1)[problem.y]
    ridge = ridge[:, None]

    def objective(w: np.ndarray) -> tuple[float, np.ndarray, Callable]:
        W = w.reshape(ridge.size, -1)
        logs = special.log_softmax(Z @ W, axis=1)
        p = np.exp(logs)

        def product(v: np.ndarray) -> np.ndarray:
            moves = p * (Z @ v.reshape(W.shape))
            return (Z.T @ (moves - p * moves.sum(axis=1, keepdims=True)) + ridge * v.reshape(W.shape)).ravel()

        return np.sum(ridge * W**2) / 2 - np.sum(chosen * logs), (Z.T @ (p - chosen) + ridge * W).ravel(), product

    return newton_cg(objective, ridge.size * chosen.shape[1])


def _l1_logistic(problem: Problem, answer: Any) -> np.ndarray:
    margins = problem.y[:, None] * (problem.X @ answer[0].T + np.ravel(answer[1]))
    return np.logaddexp(0, -margins).mean(axis=0) + problem.extra["alphas"] * np.abs(answer[0]).sum(axis=1)


def _tight_logistic_path(X: Any, y: np.ndarray, alphas: np.ndarray) -> Any:
    import fastreg

    return fastreg.regularization_path(fastreg.LogisticRegression(l1_ratio=1, tol=1e-9), X, y, alphas=alphas)


def _l1_logistic_bound(problem: Problem) -> np.ndarray:
    """The dual objective at a feasible point, as for the lasso."""
    X, y, alphas = problem.X, problem.y[:, None], problem.extra["alphas"]
    path = _tight_logistic_path(X, problem.y, alphas)
    dual = special.expit(-y * (X @ path.coefs.T + path.intercepts))
    plus, minus = (dual * (y > 0)).sum(axis=0), (dual * (y < 0)).sum(axis=0)
    dual *= np.minimum(plus, minus) / np.where(y > 0, plus, minus)
    dual *= np.minimum(1, alphas * len(y) / np.abs(X.T @ (y * dual)).max(axis=0))
    return np.mean(special.entr(dual) + special.entr(1 - dual), axis=0)


def _logistic_cv_error(problem: Problem) -> float:
    """The least held-out log loss. The folds are dealt in turn, so that each has both classes."""
    losses, places = [], np.arange(len(problem.y)) % 10
    for k in range(10):
        path = _tight_logistic_path(problem.X[places != k], problem.y[places != k], problem.extra["alphas"])
        scores = problem.X[places == k] @ path.coefs.T + path.intercepts
        losses.append(np.logaddexp(0, -problem.y[places == k, None] * scores).mean(axis=0))
    return np.mean(losses, axis=0).min()


def _hinge(problem: Problem, answer: Any) -> float:
    return np.maximum(0, 1 - problem.y * scores_of(problem, answer)).sum() + np.sum(np.square(answer[0])) / 2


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
MULTINOMIAL = Judge(_multinomial, _multinomial_optimum)
L1_LOGISTIC = Judge(_l1_logistic, _l1_logistic_bound)
HINGE = Judge(_hinge, _hinge_bound)
# Cross-validation answers with its errors: the whole curve for the lasso, the best one for ridge.
LASSO_CV = Judge(lambda problem, errors: errors, _lasso_cv_errors)
LASSO_CV_LEAST = Judge(lambda problem, errors: np.min(errors), lambda problem: _lasso_cv_errors(problem).min())
LOGISTIC_CV = Judge(lambda problem, errors: np.min(errors), _logistic_cv_error)
RIDGE_LOO = Judge(lambda problem, error: error, _ridge_loo_error)
