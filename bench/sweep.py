"""Look for cliffs and losses to scikit-learn beyond the race: ``python -m bench.sweep [PATTERN]``.

Both libraries run with their defaults, under which fastreg is at least as accurate.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model, svm
from threadpoolctl import threadpool_limits

import fastreg
from fastreg.complexity.effort import repeats

_SHAPES = [(30, 2), (1001, 1), (1001, 13), (100_003, 1), (100_003, 7), (100_003, 33), (20_011, 129), (10_007, 517), (4001, 2003), (101, 5000), (1001, 5000)]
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


def _cases(name: str) -> Iterator[tuple[str, Callable[[Any], Callable[[], Any]]]]:
    for n, d in _SHAPES:
        X, y = fastreg.datasets.make_regression(n, d)
        if name in ("logistic", "svm", "multinomial"):
            y = np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75] if name == "multinomial" else [0.5]), y)
        for variant in ("", *(_VARIANTS if d in (33, 517) else ())):
            matrix = np.asfortranarray(X) if variant == "fortran" else X.astype(np.float32) if variant == "float32" else X
            weight = np.linspace(0.5, 1.5, n) if variant == "weights" else None
            yield f"{n:,} x {d:,} {variant}", lambda model, X=matrix, y=y, weight=weight: partial(model.fit, X, y, sample_weight=weight)
        if d == 33:
            for label, rows in ("one row", X[:1]), ("2,000,060 rows", np.tile(X, (20, 1))):
                yield f"predict {label}", lambda model, X=X, y=y, rows=rows: partial(model.fit(X[:999], y[:999]).predict, rows)


def main(pattern: str = "*") -> None:
    warnings.simplefilter("ignore")
    for name, (ours, theirs) in _PAIRS.items():
        for label, make in _cases(name) if fnmatch(name, pattern) else ():
            threads = 1 if label.endswith("one thread") else None
            with threadpool_limits(threads):
                (call := make(ours.set_params(n_jobs=threads)))()
                mine = min(repeats(call, 0.1))
                best = min(repeats(make(theirs), 0.1))
            time.sleep(0.1)  # the peer's idle threads spin
            print(f"{name:12}{label:28}{1e3 * mine:11.3f} ms{1e3 * best:11.3f} ms{best / mine:8.1f}x{'  LOSS' * (mine > best)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
