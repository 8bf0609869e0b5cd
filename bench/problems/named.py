"""Real problems of the kinds that are hardest to win, each with the least ratio that the project accepts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas
from scipy import sparse

from bench import problems
from bench.problems import real
from bench.problems.drawn import Draw, absorbed, entry_alpha, strengths


def _table(package: str, item: str, target: str | int, *, raw: bool = False) -> real.Data:
    frame = real.complete_rows(package, item)
    y = frame.pop(frame.columns[target] if isinstance(target, int) else target)
    y = y.to_numpy(float) if y.dtype.kind in "iuf" else pandas.factorize(y, sort=True)[0]
    return real.Data(real.design_of(frame, raw=raw), y, f"{package}/{item}")


def _as_quantity(data: real.Data) -> real.Data:
    return data._replace(y=data.y.astype(float))


def _a9a(rows: int, rare: bool = False) -> real.Data:
    X, y, note = real.commonest("a9a", 2)
    kept = np.flatnonzero((y == 0) | (np.arange(y.size) % 10 == 0) | (not rare))[:rows]
    return real.Data(X[kept], y[kept], note)


def _indicators() -> real.Data:
    problem = problems.imbalanced_indicators(2000, 300)
    return real.Data(sparse.csr_array(problem.X), 1 * (problem.y > 0), "indicators")


def _genes(labels: bool) -> real.Data:
    problem = problems.riboflavin()
    return real.Data(problem.X, 1 * (problem.y > np.median(problem.y)) if labels else problem.y, "riboflavin")


def _crossed() -> Draw:
    rng, n = np.random.default_rng(0), 70_000
    frame = pandas.DataFrame({"g0": rng.integers(3000, size=n), "g1": rng.integers(1000, size=n)})
    effects = rng.standard_normal(3000)[frame.g0] + rng.standard_normal(1000)[frame.g1]
    frame["x0"], frame["x1"] = rng.standard_normal((2, n)) + effects
    frame["y"] = frame.x0 - frame.x1 + effects + rng.standard_normal(n)
    return absorbed(frame, ["x0", "x1"], ["g0", "g1"], "two crossed factors")


def _draw(make: Callable[[], real.Data], loss: str, task: str, l1_ratio: float = 0.0, C: float = 1.0) -> Draw:
    X, y, note = make()
    if task == "cv" and loss == "logistic":
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
    alphas = np.array([1 / (C * len(y))]) if task == "fit" else strengths(len(y), l1_ratio and entry_alpha(loss, X, y))
    label = f"{loss} {task}, {X.shape[0]:,} x {X.shape[1]:,}, {note}"
    return Draw(X, y, loss=loss, task=task, l1_ratio=l1_ratio, alphas=alphas, label=label)


def _named(make: Any, *arguments: Any, **options: Any) -> Callable[[], Draw]:
    return partial(_draw, make, *arguments, **options)


_NEWS = partial(real.commonest, "reuters", 4)
NAMED: dict[str, tuple[Callable[[], Draw], float]] = {
    "dependent": (_named(partial(_table, "COUNT", "mdvis", "numvisit", raw=True), "squared", "fit", C=np.inf), 1),
    "loo-wide": (_named(lambda: _as_quantity(_table("modeldata", "grants_test", "class")), "squared", "cv"), 1.5),
    "loo-narrow": (_named(partial(_table, "wooldridge", "airfare", "passen"), "squared", "cv"), 2),
    "ridge-wide": (_named(lambda: _as_quantity(_table("modeldata", "hepatic_injury_qsar", 0)), "squared", "fit"), 1.2),
    "svm-small": (_named(partial(_table, "heplots", "Skulls", "epoch", raw=True), "hinge", "fit"), 1.2),
    "svm-text": (_named(_NEWS, "hinge", "fit"), 1.5),
    "svm-rare": (_named(partial(_a9a, 50_000, rare=True), "hinge", "fit"), 1.5),
    "logistic-text": (_named(_NEWS, "logistic", "fit"), 2),
    "logistic-text-cv": (_named(_NEWS, "logistic", "cv"), 3),
    "logistic-indicators-cv": (_named(_indicators, "logistic", "cv"), 3),
    "l1-text": (_named(partial(real.commonest, "reuters", 10), "logistic", "fit", 1.0, C=5.3), 1),
    "l1-small-cv": (_named(partial(_table, "Stat2Data", "ThreeCars", "CarType"), "logistic", "cv", 1.0), 2),
    "l1-poisson": (_named(partial(_table, "Ecdat", "Schooling", "exp76"), "poisson", "path", 1.0), 2),
    "genes-logistic": (_named(partial(_genes, labels=True), "logistic", "path", 1.0), 2.5),
    "genes-lasso": (_named(partial(_genes, labels=False), "squared", "path", 1.0), 4),
    "crossed": (_crossed, 1.5),
}
