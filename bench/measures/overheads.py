"""Pairs of calls whose times have a bar."""

import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model

import fastreg
from bench.timing import SPIN, fastest


def _seconds(call: Callable[[], Any]) -> float:
    time.sleep(SPIN)
    return fastest(call, 0.5)


def _pair(label: str, first: Callable[[], Any], second: Callable[[], Any], bar: str) -> None:
    one, other = _seconds(first), _seconds(second)
    print(f"{label:52}{1e3 * one:10,.1f} ms{1e3 * other:10,.1f} ms{one / other:7.2f} (bar: {bar})", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    X, y = fastreg.datasets.make_regression(100_000, 200)
    several, by_columns = np.column_stack([y, y + X[:, 0], X[:, 1] - y]), np.asfortranarray(X)
    for name, options, target in (
        ("MultiTaskLasso", {"alpha": 0.05}, several),
        ("MultiTaskElasticNetCV", {"alphas": 10, "eps": 0.01, "cv": 3}, several),
        ("RidgeClassifier", {}, y > 0),
        ("RidgeClassifierCV", {}, y > 0),
        ("BayesianRidge", {}, y),
    ):
        theirs, ours = (partial(getattr(each, name)(**options).fit, X, target) for each in (linear_model, fastreg))
        ours()
        _pair(f"{name}: scikit-learn over fastreg", theirs, ours, "at least 5")
    alphas = np.geomspace(2, 2e-3, 100)
    chosen = partial(fastreg.select, fastreg.Lasso(), X, y, grid={"alpha": alphas}, cv=10)
    _pair("select over LassoCV", chosen, partial(fastreg.LassoCV(alphas=alphas, cv=10).fit, X, y), "at most 1.3")
    for name, target in ("LinearRegression", y), ("LogisticRegression", y > 0), ("SGDRegressor", y):
        model = getattr(fastreg, name)()
        calls = (partial(model.fit, each, target) for each in (by_columns, X))
        _pair(f"{name}: Fortran order over C order", *calls, "at most 1.25")
    model, row = fastreg.LinearRegression().fit(X[:999, :13], y[:999]), X[:1, :13].copy()
    calls = lambda: model.predict(row), lambda: row @ model.coef_ + model.intercept_
    ours, bare = (min(timeit.repeat(call, number=1000, repeat=20)) * 1e3 for call in calls)
    print(f"predict on one row adds {ours - bare:.1f} µs to {bare:.1f} µs (bar: at most 5)")
