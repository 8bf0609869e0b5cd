"""Draw a problem. Its objective is the mean loss + alpha·(ρ‖w‖₁ + (1−ρ)‖w‖²/2)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from scipy import signal, sparse

from bench.problems import Problem, real, tables

MOST_VALUES = 2e7  # stored in X, and fewer for a path or CV, so that a hundred races take minutes
FOLDS = 5
_SOURCES = {"table": 0.55, "text": 0.15, "panel": 0.05, "generated": 0.25}


@dataclass(kw_only=True)
class Draw(Problem):
    loss: str  # "squared", "logistic", "hinge" (squared) or "poisson"
    task: str  # "fit", "path", "cv" or "absorbed"
    l1_ratio: float
    alphas: np.ndarray
    weight: np.ndarray | None = None  # of mean 1
    label: str
    table: Problem | None = None  # for absorbed effects, what the contenders get; X and y then have those projected out

    @property
    def matrix(self) -> Any:
        return self.X.astype(float) if sparse.issparse(self.X) else np.asarray(self.X, dtype=float)

    @property
    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        rows = np.arange(len(self.y))
        return [(rows[rows % FOLDS != k], rows[k::FOLDS]) for k in range(FOLDS)]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _columns(rng: np.random.Generator, form: str, most: float) -> tuple[Any, str]:
    while True:
        n, d = int(_log_uniform(rng, 50, 1e6)), int(_log_uniform(rng, 2, 5e4))
        share = min(0.3, _log_uniform(rng, 5, 100) / d) if form == "sparse" else 1.0
        if n * d * share * (4 if form == "sparse" else 1) <= most and (d >= 20 or form != "sparse"):
            break
    if form == "sparse":
        return sparse.random_array((n, d), density=share, format="csr", rng=rng), f"{share:.2%} filled"
    correlation = rng.choice([0.0, 0.5, 0.9])
    X = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal((n, d)))
    return X, f"correlation {correlation}"


def _targets(rng: np.random.Generator, X: Any, loss: str, classes: int) -> np.ndarray:
    n, d = X.shape
    used = max(20, d // 5) if sparse.issparse(X) else 20
    scores = X @ (rng.standard_normal((d, classes)) * (rng.permutation(d) < used)[:, None])
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0) * rng.uniform(0.5, 3)
    if loss == "squared":
        return scores[:, 0] + rng.standard_normal(n)
    if loss == "poisson":
        return rng.poisson(np.exp(np.clip(scores[:, 0] / 3, -4, 4))).astype(float)
    y = np.argmax(scores + rng.gumbel(size=scores.shape) + rng.choice([0, 3]) * np.linspace(1, 0, classes), axis=1)
    y[: FOLDS * classes] = np.arange(classes).repeat(FOLDS)  # every fold has every class
    return y


def _generated(rng: np.random.Generator, loss: str, most_values: float) -> real.Data:
    classes = int(rng.choice([2, 2, 3, 10])) if loss == "logistic" else 2
    form = str(rng.choice(["dense", "sparse"], p=[0.7, 0.3]))
    X, note = _columns(rng, form, most_values / (classes - 1))
    y = _targets(rng, X, loss, classes)
    if rng.random() < 0.3:
        scales = 10 ** rng.uniform(-1.5, 1.5, X.shape[1])
        X, note = sparse.csr_array(X.multiply(scales)) if form == "sparse" else X * scales, note + ", scales"
    return real.Data(X, y, note)


def absorbed(frame: pandas.DataFrame, numbers: list[str], factors: list[str], note: str) -> Draw:
    table = tables.table_problem(frame, frame.y, numbers, factors, "gaussian")
    within, label = tables.projected(table), f"absorbed, {len(frame):,} x {len(numbers)}, {note}"
    return Draw(
        within[:, :-1],
        within[:, -1],
        loss="squared",
        task="absorbed",
        l1_ratio=0.0,
        alphas=np.zeros(1),
        label=label,
        table=table,
    )


def _any_panel(rng: np.random.Generator) -> Draw:
    """One in which the effects leave every number some variation of its own."""
    while True:
        frame, numbers, factors, note = real.panel(rng)
        found = absorbed(frame, numbers, factors, note)
        shares = found.X / frame[numbers].std().to_numpy() / np.sqrt(len(frame))
        if np.linalg.svd(shares, compute_uv=False).min() > 1e-3:
            return found


def strengths(rows: int, entry: float) -> np.ndarray:
    """For a path or CV: down from the `entry` of an L1 penalty or, if that is 0, across the range of an L2 one."""
    return entry * np.geomspace(1, 1e-2, 50) if entry else np.geomspace(1e3, 1e-1, 9) / rows


def entry_alpha(loss: str, X: Any, y: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The least at which an L1 penalty leaves every coefficient at 0."""
    targets = np.eye(y.max() + 1)[y] if loss == "logistic" else y[:, None]
    residuals = (targets - np.average(targets, axis=0, weights=weight)) * (1 if weight is None else weight[:, None])
    return np.abs(X.T @ residuals).max() / len(y)


def draw(seed: int, number: int) -> Draw:
    rng = np.random.default_rng([seed, number])
    source = str(rng.choice(list(_SOURCES), p=list(_SOURCES.values())))
    if source == "panel":
        return _any_panel(rng)
    chances = [0.2, 0.6, 0.2, 0.0] if source == "text" else [0.4, 0.35, 0.1, 0.15]
    loss = str(rng.choice(["squared", "logistic", "hinge", "poisson"], p=chances))
    penalty = "l2" if loss == "hinge" else str(rng.choice(["none", "l2", "l1", "both"], p=[0.2, 0.3, 0.35, 0.15]))
    tasks = ["fit"] + ["path"] * (penalty in ("l1", "both"))
    task = str(rng.choice(tasks + ["cv"] * (loss in ("squared", "logistic") and penalty != "none")))
    make = {"table": real.table, "text": real.text, "generated": _generated}[source]
    X, y, note = make(rng, loss, MOST_VALUES / {"fit": 1, "path": 4, "cv": 20}[task])
    (n, d), classes = X.shape, y.max() + 1 if loss in ("logistic", "hinge") else 1
    if task == "cv" and classes > 1:  # rows are dealt to the folds in turn, so each fold then has each class
        X, y = X[order := np.argsort(y, kind="stable")], y[order]
    weight = rng.uniform(0.2, 1.8, n) if rng.random() < 0.25 and task != "cv" else None
    if weight is not None:
        weight, note = weight / weight.mean(), note + ", weights"
    may_have_no_optimum = loss != "squared" and (source != "generated" or n < 20 * d * classes)
    if penalty == "none" and (may_have_no_optimum or n < 2 * d):
        penalty = "l2"
    l1_ratio = {"l1": 1.0, "both": 0.5}.get(penalty, 0.0)
    entry = l1_ratio and entry_alpha(loss, X, y, weight) / l1_ratio
    if task != "fit":
        alphas = strengths(n, entry)
    elif l1_ratio:
        alphas = np.array([entry * _log_uniform(rng, 1e-2, 0.5)])
    else:
        alphas = np.array([_log_uniform(rng, 0.1, 100) / n * (penalty != "none")])
    X, form = _stored_somehow(rng, X)
    name = f"{loss}, {classes} classes," if classes > 2 else loss
    label = f"{name} {penalty} {task}, {n:,} x {d:,} {form}, {note}"
    return Draw(X, y, loss=loss, task=task, l1_ratio=l1_ratio, alphas=alphas, weight=weight, label=label)


def _stored_somehow(rng: np.random.Generator, X: Any) -> tuple[Any, str]:
    form = "sparse" if sparse.issparse(X) else "dense"
    if rng.random() < 0.25:
        X, form = X.astype(np.float32), form + " float32"
    if not sparse.issparse(X) and rng.random() < 0.25:
        return pandas.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]), form + " frame"
    if rng.random() < 0.3:
        return X.tocsc() if sparse.issparse(X) else np.asfortranarray(X), form + " by columns"
    return X, form
