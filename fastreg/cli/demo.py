"""``fastreg demo``."""

import time
from argparse import Namespace

import numpy as np

import fastreg
from fastreg.runtime.text import format_table


def demo(args: Namespace) -> None:
    housing = fastreg.datasets.load_housing()
    train, test = fastreg.split(housing.X, housing.y, (0.8, 0.2))
    print(f"Boston housing (Harrison and Rubinfeld 1978): {len(train.y)} rows to train on, {len(test.y)} to test.")

    plain = fastreg.LinearRegression().fit(*train)
    print("\nLeast squares")
    print(
        format_table(
            {"term": housing.feature_names, "coef": plain.coef_, "stderr": plain.stderr_, "p": plain.pvalues_}, ["term"]
        )
    )

    model = fastreg.BasisRegression(fastreg.Polynomial(interactions=True), fastreg.Ridge())
    chosen = fastreg.select(model, *train, grid={"degree": [1, 2, 3], "alpha": np.logspace(-1, 3, 5)})
    print(f"\nPolynomial ridge, chosen by cross-validation: {chosen}")
    print(f"\nIts test error\n{fastreg.evaluate(chosen.best_model, *test)}")

    X, y = fastreg.datasets.make_regression(500_000, 50)
    start = time.perf_counter()
    fastreg.LinearRegression().fit(X, y)
    print(f"\nLeast squares on 500,000 x 50: {1e3 * (time.perf_counter() - start):.0f} ms")
