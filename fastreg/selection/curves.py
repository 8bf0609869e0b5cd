"""Error against the number of rows, and against a model's complexity."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastreg.design.inputs import indexable
from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.errors import warnings_once
from fastreg.runtime.estimator import clone
from fastreg.runtime.pickling import pickled_by_name
from fastreg.selection.folds import Given
from fastreg.selection.grids import expand_grid
from fastreg.selection.planning import make_plan, summarise
from fastreg.selection.protocol import is_classifier, is_table_model
from fastreg.selection.routes import fold_errors
from fastreg.selection.sample import Sample, fitted_to_rows


@pickled_by_name
@dataclass(eq=False, repr=False)
class Curve(Tabular):
    """A ``table`` of errors, a list of dicts, which prints and plots."""

    table: Table
    metric: str
    kind: str

    def plot(self, ax: Any = None) -> Any:
        from fastreg import plot

        return (plot.learning_curve if self.kind == "learning_curve" else plot.bias_variance)(self, ax=ax)


def learning_curve(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, sizes: Any = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0),
    cv: Any = 10, groups: Any = None, metric: Any = None, random_state: Any = None, n_jobs: int | None = None,
) -> Curve:  # fmt: skip
    """Training and held-out error, as each fold trains on more and more of its rows.

    `sizes` are numbers of rows, or shares of the most that a fold has. The rest is as for `cross_validate`.
    The table has ``size``, ``train``, ``mean`` and ``stderr``.

    Examples
    --------
    >>> from fastreg import Ridge, datasets, learning_curve
    >>> [row["size"] for row in learning_curve(Ridge(), *datasets.load_housing(), sizes=[50, 400]).table]
    [50, 400]
    """
    plan = make_plan("learning_curve", estimator, X, y, sample_weight, cv, None, groups, metric, random_state, n_jobs)
    if plan.rows.y is None or plan.one_out or plan.folds is None:
        raise ValueError("learning_curve needs X and y in memory, and folds of more than one row.")
    n, rng = len(plan.rows.y), arguments.generator(random_state)
    splits = [
        (rng.permutation(plan.folds.rows(k, False, 0, n)), plan.folds.rows(k, True, 0, n)) for k in range(plan.count)
    ]
    most, wanted = min(train.size for train, _ in splits), arguments.non_negative_array("sizes", sizes)
    counts = np.unique(np.round(wanted * most if wanted.max() <= 1 else wanted).astype(int)).tolist()
    if counts[0] < 1 or counts[-1] > most:
        raise ValueError(f"sizes must come to between 1 and {most} rows, the most that every fold trains on.")
    table = Table()
    with warnings_once(""):
        for size in counts:
            smaller = replace(plan, folds=Given([(np.sort(train[:size]), held) for train, held in splits]))
            errors, trained, _ = fold_errors([plan.rows.adapt(fitted_to_rows(clone(estimator), estimator))], smaller)
            mean, stderr = summarise(errors, plan)
            table.append({"size": size, "train": float(trained[0]), "mean": float(mean[0]), "stderr": float(stderr[0])})
    return Curve(table, plan.metric.name, "learning_curve")


def bias_variance(
    estimator: Any, X: Any, y: Any = None, *, grid: Mapping[str, Any], truth: Callable[[Any], Any] | None = None,
    noise: float | None = None, X_test: Any = None, n_rounds: int = 100, random_state: Any = None,
) -> Curve:  # fmt: skip
    """Split a regressor's squared error into its parts, at each point of `grid`.

    Parameters
    ----------
    y : array, optional
        Real targets. Each round fits a bootstrap sample and predicts the rows that it left out. Noise cannot
        be told from bias, so the table has ``bias² + noise``, ``variance`` and ``total``.
    truth, noise : callable and float, optional
        In place of `y`: each round fits ``truth(X)`` plus fresh Gaussian noise of that standard deviation.
        The table has ``bias²``, ``variance``, ``noise`` and ``total``, at `X_test` or else at X.
    n_rounds : int

    Examples
    --------
    >>> from fastreg import BasisRegression, Polynomial, bias_variance
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> curve = bias_variance(
    ...     BasisRegression(Polynomial()), X, truth=lambda X: np.sin(X[:, 0]), noise=0.3, grid={"degree": [1, 9]}
    ... )
    >>> simple, flexible = curve.table
    >>> simple["bias²"] > flexible["bias²"], simple["variance"] < flexible["variance"]
    (True, True)
    """
    rounds, rng = arguments.integer("n_rounds", n_rounds, 2), arguments.generator(random_state)
    if (y is None) == (truth is None) or (truth is None) != (noise is None) or (truth is None and X_test is not None):
        raise ValueError("Give either y; or truth and noise, with X_test if you wish.")
    if is_classifier(estimator) or is_table_model(estimator):
        raise ValueError("bias_variance splits a squared error, so it needs a regressor that takes X and y.")
    points, candidates = expand_grid(estimator, grid)
    rows = Sample.of("bias_variance", estimator, X, y if truth is None else truth(indexable(X)))
    if rows.y is None or rows.y.size != len(rows.y):
        raise ValueError("bias_variance needs X in memory, and one target for each row.")
    rows.y, tested = rows.y.astype(np.float64).ravel(), rows.X if X_test is None else indexable(X_test)
    target = rows.y if truth is None else np.ravel(truth(tested))
    deviation = 0.0 if truth is None else arguments.number("noise", noise)
    seen, (sums, squares) = np.zeros(target.size), np.zeros((2, len(points), target.size))
    with warnings_once("In a round of bias_variance: "):
        for _ in range(rounds):
            if truth is None:
                drawn = rng.integers(target.size, size=target.size)
                sample, unseen = rows.take(drawn), np.bincount(drawn, minlength=target.size) == 0
            else:
                sample = Sample(rows.X, rows.y + deviation * rng.standard_normal(rows.y.size))
                unseen = np.ones(target.size, dtype=bool)
            errors = (
                np.array([sample.fit(clone(candidate)).predict(tested) - target for candidate in candidates]) * unseen
            )
            seen, sums, squares = seen + unseen, sums + errors, squares + errors**2
    if not (used := seen > 1).any():
        raise ValueError("No row was left out twice. Raise n_rounds.")
    seen, sums, squares = seen[used], sums[:, used], squares[:, used]
    variance, total = ((squares - sums**2 / seen) / (seen - 1)).mean(axis=1), (squares / seen).mean(axis=1)
    table = Table()
    for point, spread, whole in zip(points, variance.tolist(), total.tolist(), strict=True):
        bias = max(whole - spread, 0.0)
        parts = (
            {"bias² + noise": bias, "variance": spread}
            if truth is None
            else {"bias²": bias, "variance": spread, "noise": deviation**2}
        )
        table.append({**point, **parts, "total": sum(parts.values())})
    return Curve(table, "mse", "bias_variance")
