"""Awkward shapes, layouts and dtypes, at which a change of route or a kernel's remainder loop would show as a cliff."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.problems import synthetic
from bench.problems.drawn import Draw

_SHAPES = [
    (30, 2), (1001, 1), (1001, 13), (100_003, 1), (100_003, 7), (100_003, 33), (20_011, 129), (10_007, 517),
    (4001, 2003), (101, 5000), (1001, 5000),
]  # fmt: skip
_VARIED_WIDTHS = (33, 517)  # the shapes that are also tried in each of the variants
_VARIANTS = ("fortran", "float32", "weights")
_MODELS = {  # the loss, and the number of classes
    "ols": ("squared", 0), "ridge": ("squared", 0), "lasso": ("squared", 0),
    "logistic": ("logistic", 2), "multinomial": ("logistic", 4), "svm": ("hinge", 2),
}  # fmt: skip


def _shaped(model: str, n: int, d: int, variant: str = "") -> Draw:
    problem, (loss, classes) = synthetic(n, d), _MODELS[model]
    X, y = problem.X, problem.y
    if classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    if variant == "fortran":
        X = np.asfortranarray(X)
    elif variant == "float32":
        X = X.astype(np.float32)
    return Draw(
        X, y, loss=loss, task="fit", l1_ratio=1.0 if model == "lasso" else 0.0,
        alphas=np.array([{"ols": 0.0, "lasso": 0.05}.get(model, 1 / n)]),
        weight=np.linspace(0.5, 1.5, n) if variant == "weights" else None, label=f"{model}, {n:,} x {d:,} {variant}",
    )  # fmt: skip


SHAPES: dict[str, Callable[[], Draw]] = {}
for model in _MODELS:
    for n, d in _SHAPES:
        SHAPES[f"{model}-{n}x{d}"] = partial(_shaped, model, n, d)
        if d in _VARIED_WIDTHS:
            SHAPES |= {f"{model}-{n}x{d}-{variant}": partial(_shaped, model, n, d, variant) for variant in _VARIANTS}
