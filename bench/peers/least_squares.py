"""Peers for least squares and SGD."""

from functools import partial
from typing import Any

import numpy as np

from bench.peers import Peer, as_given, by_columns, weights
from bench.problems import Problem


def _sklearn(problem: Problem, _: None) -> Any:
    from sklearn.linear_model import LinearRegression

    return weights(LinearRegression().fit(problem.X, problem.y))


def _sklearn_ridge(problem: Problem, _: None) -> Any:
    from sklearn.linear_model import Ridge

    return weights(Ridge(alpha=1e-10, solver="cholesky").fit(problem.X, problem.y))


def _onedal(problem: Problem, _: None) -> Any:
    from sklearnex.linear_model import LinearRegression

    return weights(LinearRegression().fit(problem.X, problem.y))


def _glum(problem: Problem, _: None) -> Any:
    from glum import GeneralizedLinearRegressor

    return weights(GeneralizedLinearRegressor(family="normal", alpha=0).fit(problem.X, problem.y))


def _numpy(problem: Problem, _: None) -> Any:
    """Normal equations with no copy, no checks and no guard: centred after the products are formed."""
    X, y, n = problem.X.to_numpy(dtype=float) if hasattr(problem.X, "iloc") else problem.X, problem.y, len(problem.y)
    mean, level = np.ones(n) @ X / n, y.mean()
    coef = np.linalg.solve(X.T @ X - n * np.outer(mean, mean), y @ X - n * level * mean)
    return coef, level - mean @ coef


def _sklearn_sgd(problem: Problem, setting: tuple[int, float], shuffle: bool) -> Any:
    from sklearn.linear_model import SGDRegressor

    epochs, rate = setting
    model = SGDRegressor(
        penalty=None, average=True, shuffle=shuffle, max_iter=epochs, tol=None, eta0=rate, random_state=0
    )
    return weights(model.fit(problem.X, problem.y))


BOTH = (as_given, by_columns)
DIRECT = (
    Peer("oneDAL", _onedal, layouts=BOTH),
    Peer("scikit-learn Ridge", _sklearn_ridge, layouts=BOTH),
    Peer("scikit-learn LinearRegression", _sklearn),
    Peer("glum", _glum, layouts=BOTH),
    Peer("NumPy normal equations", _numpy, layouts=BOTH),
)
FRAME = tuple(Peer(peer.name, peer.fit) for peer in DIRECT)
_EPOCHS = [(epochs, rate) for epochs in (1, 2, 4, 8) for rate in (0.01, 0.003)]
SGD = (
    Peer("scikit-learn averaged, in order", partial(_sklearn_sgd, shuffle=False), _EPOCHS),
    Peer("scikit-learn averaged, shuffled", partial(_sklearn_sgd, shuffle=True), _EPOCHS),
)
