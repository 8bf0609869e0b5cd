"""Look for cliffs and losses to scikit-learn beyond the race: ``python -m bench.sweep [PATTERN]``.

Both libraries run with their defaults. "excess" is scikit-learn's objective over fastreg's, less 1: where
scikit-learn is faster, that tells a loss from an answer that is merely rougher.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn import linear_model, svm
from threadpoolctl import threadpool_limits

import fastreg
from fastreg.complexity.effort import repeats

_SHAPES = [
    (30, 2),
    (1001, 1),
    (1001, 13),
    (100_003, 1),
    (100_003, 7),
    (100_003, 33),
    (20_011, 129),
    (10_007, 517),
    (4001, 2003),
    (101, 5000),
    (1001, 5000),
]
_VARIANTS = ("fortran", "float32", "weights", "one thread")
_PAIRS: dict[str, tuple[Any, Any]] = {
    "ols": (fastreg.LinearRegression(), linear_model.LinearRegression()),
    "ridge": (fastreg.Ridge(), linear_model.Ridge()),
    "lasso": (fastreg.Lasso(0.05), linear_model.Lasso(0.05)),
    "logistic": (fastreg.LogisticRegression(), linear_model.LogisticRegression()),
    "multinomial": (fastreg.LogisticRegression(), linear_model.LogisticRegression()),
    "svm": (fastreg.LinearSVC(), svm.LinearSVC()),
    "sgd": (fastreg.SGDRegressor(), linear_model.SGDRegressor()),
}


def _cases(name: str) -> Iterator[tuple[str, Callable[[Any], partial]]]:
    for n, d in _SHAPES:
        X, y = fastreg.datasets.make_regression(n, d)
        if name in ("logistic", "svm", "multinomial"):
            y = np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75] if name == "multinomial" else [0.5]), y)
        for variant in ("", *(_VARIANTS if d in (33, 517) else ())):
            matrix = (
                np.asfortranarray(X) if variant == "fortran" else X.astype(np.float32) if variant == "float32" else X
            )
            weight = np.linspace(0.5, 1.5, n) if variant == "weights" else None
            yield (
                f"{n:,} x {d:,} {variant}",
                lambda model, X=matrix, y=y, weight=weight: partial(model.fit, X, y, sample_weight=weight),
            )
        if d == 33:
            for label, rows in ("one row", X[:1]), ("2,000,060 rows", np.tile(X, (20, 1))):
                yield (
                    f"predict {label}",
                    lambda model, X=X, y=y, rows=rows: partial(model.fit(X[:999], y[:999]).predict, rows),
                )


def _objective(name: str, model: Any, X: np.ndarray, y: np.ndarray, weight: Any) -> float:
    w, n = np.atleast_2d(model.coef_).astype(float), len(y)
    f, squares = X @ w.T + model.intercept_, np.sum(w**2)
    if name == "multinomial":
        losses = special.logsumexp(f, axis=1) - f[np.arange(n), y]
    elif name in ("logistic", "svm"):
        margin = (2 * y - 1) * f[:, 0]
        losses = np.logaddexp(0, -margin) if name == "logistic" else np.maximum(0, 1 - margin) ** 2
    else:
        losses = (y - f[:, 0]) ** 2 / 2
    penalty = {"ols": 1e-12 * n, "lasso": 0.05 * n * np.abs(w).sum(), "sgd": 1e-4 * n * squares / 2}.get(
        name, squares / 2
    )
    return n * np.average(losses, weights=weight) + penalty


def main(pattern: str = "*") -> None:
    warnings.simplefilter("ignore")
    print(f"{'':40}{'fastreg':>14}{'scikit-learn':>14}{'ratio':>9}{'excess':>10}")
    for name, (ours, theirs) in _PAIRS.items():
        for label, make in _cases(name) if fnmatch(name, pattern) else ():
            threads = 1 if label.endswith("one thread") else None
            with threadpool_limits(threads):
                (call := make(ours.set_params(n_jobs=threads)))()
                mine, best = min(repeats(call, 0.1)), min(repeats(make(theirs), 0.1))
            excess = 0.0
            if call.keywords:
                exact, rough = (
                    _objective(name, model, *call.args, call.keywords["sample_weight"]) for model in (ours, theirs)
                )
                excess = rough / exact - 1
            verdict = "" if mine <= best else "LOSS" if excess <= (1e-3 if name == "sgd" else 1e-6) else "rougher"
            print(
                f"{name:12}{label:28}{1e3 * mine:11.3f} ms{1e3 * best:11.3f} ms{best / mine:8.1f}x{excess:10.0e}  "
                f"{verdict}",
                flush=True,
            )
            time.sleep(0.1)  # the peer's idle threads spin


if __name__ == "__main__":
    main(*sys.argv[1:])
