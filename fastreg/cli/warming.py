"""Tiny fits that between them reach every kernel, for float64, float32 and sparse X.

The two halves share few helpers, so two processes can compile them side by side.
"""

from typing import Any

import numpy as np
from scipy import sparse

import fastreg
from fastreg.design.base import EMPTY
from fastreg.design.dense import Dense
from fastreg.design.frame import Frame
from fastreg.design.levels import Levels, Term
from fastreg.kernels.levels import mark_codes, recode
from fastreg.kernels.lines import as_lines, weigh_lines
from fastreg.kernels.quasi_newton import long_dot
from fastreg.runtime.errors import warnings_held
from fastreg.solvers.absorbed.counting import is_nested, parameters
from fastreg.solvers.absorbed.projection import Factor, Projection

_FORMS = (np.asarray, lambda X: X.astype(np.float32), sparse.csr_array)


def _data() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    tall, wide = rng.standard_normal((700, 3)), rng.standard_normal((700, 800))
    return tall, wide, tall.sum(axis=1) + rng.standard_normal(700)


def _in_each_form(*fits: tuple[Any, np.ndarray, np.ndarray]) -> None:
    with warnings_held():
        for form in _FORMS:
            for model, X, target in fits:
                model.fit(form(X), target).predict(form(X))


def squares() -> None:
    tall, wide, y = _data()
    _in_each_form(
        (fastreg.LinearRegression(n_jobs=1), tall, y),
        (fastreg.LinearRegression(solver="qr"), tall, y),
        (fastreg.LinearRegression(cov_type="HC3"), tall, y),
        (fastreg.RidgeCV(), tall, y),
        (fastreg.Lasso(), tall, y),
        (fastreg.ElasticNet(1e-3, l1_ratio=0.01, max_iter=20), wide, y),
        (fastreg.QuantileRegressor(), tall, y),
        (fastreg.GroupLasso(alpha=0.1), tall, y),
    )
    for form in _FORMS[:2]:  # only a large lasso comes this way
        Dense(form(tall)).gram_rows(y[:, None], EMPTY, np.zeros(4), np.arange(2), 1)
        for residuals in y[None], np.array([y, y]):
            Dense(np.asfortranarray(form(tall))).correlations(residuals, np.zeros(3), 1)
    Frame([y]).column_sums(EMPTY, np.zeros(1), 1)
    fastreg.regularization_path(fastreg.GroupLasso(), wide, y, alphas=[0.3, 0.05])  # partly in single precision
    _reach_the_rest(tall, y)


def other_losses() -> None:
    tall, wide, y = _data()
    _in_each_form(
        (fastreg.Ridge(solver="bfgs"), tall, y),
        (fastreg.Ridge(solver="lbfgs"), tall, y),
        (fastreg.SGDRegressor(), tall, y),
        (fastreg.LogisticRegression(), tall, y > 0),
        (fastreg.LogisticRegression(), tall, np.digitize(y, [-1, 0, 1])),
        (fastreg.LinearSVC(loss="hinge"), tall, y > 0),
        (fastreg.LinearSVC(solver="cd"), tall, y > 0),
        (fastreg.LogisticRegression(l1_ratio=1.0), tall, np.digitize(y, [-1, 1])),
        (fastreg.LogisticRegression(l1_ratio=1.0, C=0.05), wide[:40], y[:40] > 0),
    )
    mean, scale = np.empty((2, y.size))
    weigh_lines(*as_lines(tall), np.ones(3), 0.0, y, np.empty(tall.size), mean, scale, np.zeros(3))
    fastreg.regularization_path(fastreg.LogisticRegression(l1_ratio=1.0), tall, y > 0, alphas=3)


def _reach_the_rest(X: np.ndarray, y: np.ndarray) -> None:
    """The kernels of small fits, many fits and factors."""
    codes = np.arange(y.size, dtype=np.int32) % 7
    fastreg.LinearRegression().fit(X, y).predict(X[:1])
    fastreg.rolling(fastreg.Ridge(), X, y, window=9)
    for model in fastreg.Ridge(), fastreg.Lasso():
        fastreg.fit_by(model, X, y, by=codes)
    factors = [Factor(codes, 7), Factor(codes // 2, 4)]
    Projection(factors, np.ones(y.size), 1).remove(X.copy())
    parameters(factors, np.ones(y.size))
    is_nested(factors[0], codes, np.ones(y.size))
    levels = Levels([Term(codes, width=7)], y.size)
    levels.dense()
    fastreg.Ridge().fit(levels, y).predict(levels)
    fastreg.PoissonRegressor().fit(levels, np.abs(y))
    for dtype in np.int8, np.int16, np.int32, np.int64:
        mark_codes(codes.astype(dtype), np.zeros(7, np.int64))
        recode(codes.astype(dtype), codes, codes.copy())
    long_dot(y, y)
    fastreg.Moments.from_arrays(X, y, np.ones(y.size))


if __name__ == "__main__":
    other_losses()
