"""``fastreg demo``."""

import time

import numpy as np

from fastreg.datasets import load_housing, make_regression
from fastreg.models.least_squares import LinearRegression


def demo() -> None:
    housing = load_housing()
    test = np.arange(506) % 5 == 0
    model = LinearRegression().fit(housing.X[~test], housing.y[~test])
    for name, value in zip(housing.feature_names, model.coef_, strict=True):
        print(f"{name:>10} {value:10.4f}")
    print(f"Test MSE: {np.mean((model.predict(housing.X[test]) - housing.y[test]) ** 2):.2f}")
    X, y = make_regression(500_000, 50)
    start = time.perf_counter()
    LinearRegression().fit(X, y)
    print(f"Least squares on 500,000 x 50: {1e3 * (time.perf_counter() - start):.0f} ms")
