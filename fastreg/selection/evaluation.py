"""`evaluate`: a fitted model's error on test rows, with its uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg import plot
from fastreg.runtime import arguments
from fastreg.runtime.text import Table
from fastreg.selection.metrics import Metric
from fastreg.selection.protocol import is_classifier, is_table_model
from fastreg.selection.sample import Sample

_MOST_UNITS = 20_000  # more rows are resampled in that many random groups, whose sums vary just as much


@dataclass(eq=False, repr=False)
class Evaluation:
    """Test metrics. It prints as a table, and ``result["mse"]`` is one value.

    Attributes
    ----------
    table : list of dict
        A row for each ``metric``: its ``value``, ``lower`` and ``upper`` bounds, and the ``baseline`` of the
        best constant prediction for these rows.
    level : float
    n_samples : int
    """

    table: Table
    level: float
    n_samples: int

    def __getitem__(self, metric: str) -> float:
        return {row["metric"]: row["value"] for row in self.table}[metric]

    def __repr__(self) -> str:
        return (
            f"{self.table!r}\n{self.n_samples:,} rows; {100 * self.level:g}% bootstrap intervals; the baseline is the "
            "best constant."
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each error as a share of the baseline's."""
        return plot.evaluation(self, ax=ax)


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    level: float = 0.95,
    n_resamples: int = 1000,
    random_state: Any = None,
    offset: Any = None,
) -> Evaluation:
    """MSE, RMSE and R², or accuracy and log loss, of a fitted model, with percentile bootstrap intervals.

    The intervals cover the luck of these test rows, not that of the training rows. Several targets are pooled,
    so their R² is weighted by their variances, where ``score`` takes the plain mean.

    Examples
    --------
    >>> from fastreg import LinearRegression, datasets, evaluate, split
    >>> train, test = split(*datasets.load_housing(), (0.8, 0.2))
    >>> result = evaluate(LinearRegression().fit(*train), *test)
    >>> result["mse"] < result.table[0]["baseline"]
    True
    """
    level, count = (arguments.number("level", level, 0, 1, ends="()"), arguments.integer("n_resamples", n_resamples, 2))
    rng = arguments.generator(random_state)
    if is_table_model(model) and y is None and sample_weight is None:
        model, rows = model.__fastreg_table__(X, fitted=True)
    else:
        rows = Sample.of("evaluate", model, X, y, sample_weight, offset)
    columns, weight, metrics, baseline = (_classification if is_classifier(model) else _regression)(model, rows)
    units = np.column_stack([weight, columns * weight[:, None]])[weight > 0]
    n = len(units)
    if n > _MOST_UNITS:
        units = np.add.reduceat(rng.permutation(units), np.arange(_MOST_UNITS) * n // _MOST_UNITS)
    sums = np.array(
        [
            units.sum(axis=0),
            *(units.take(rng.integers(len(units), size=len(units)), axis=0).sum(axis=0) for _ in range(count)),
        ]
    )
    table = Table()
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, values in metrics(sums[:, 1:] / sums[:, :1]).items():
            lower, upper = np.quantile(values[1:], [(1 - level) / 2, (1 + level) / 2], method="nearest").tolist()
            table.append(
                {
                    "metric": name,
                    "value": float(values[0]),
                    "lower": lower,
                    "upper": upper,
                    "baseline": float(baseline[name]),
                }
            )
    return Evaluation(table, level, n)


_Ingredients = tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], dict[str, np.ndarray]], dict[str, float]]


def _weights(weight: np.ndarray | None, n: int) -> np.ndarray:
    if weight is not None and not weight.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to score.")
    return np.ones(n) if weight is None else weight


def _regression(model: Any, rows: Sample) -> _Ingredients:
    """Columns whose means give the metrics, the weights, that function, and the baseline."""
    losses, y, given = Metric("mse").row_losses(model, rows)
    weight, y = _weights(given, len(y)), y.reshape(len(y), -1).astype(np.float64)
    centred = y - np.average(y, axis=0, weights=weight)
    spread = (centred**2).mean(axis=1)

    def metrics(means: np.ndarray) -> dict[str, np.ndarray]:
        variance = means[:, 1] - (means[:, 2:] ** 2).mean(axis=1)
        return {"mse": means[:, 0], "rmse": np.sqrt(means[:, 0]), "r2": 1 - means[:, 0] / variance}

    variance = np.average(spread, weights=weight)
    return (
        np.column_stack([losses, spread, centred]),
        weight,
        metrics,
        {"mse": variance, "rmse": variance**0.5, "r2": 0.0},
    )


def _classification(model: Any, rows: Sample) -> _Ingredients:
    wrong, y, given = Metric("error").row_losses(model, rows)
    weight, columns = _weights(given, len(y)), {"accuracy": 1 - wrong}
    if hasattr(model, "predict_proba"):
        columns["log_loss"] = Metric("log_loss").row_losses(model, rows)[0]
    shares = np.bincount(np.unique(y, return_inverse=True)[1].ravel(), weight) / weight.sum()
    baseline = {"accuracy": shares.max(), "log_loss": -np.sum(shares[shares > 0] * np.log(shares[shares > 0]))}
    return (
        np.column_stack(list(columns.values())),
        weight,
        lambda means: dict(zip(columns, means.T, strict=True)),
        baseline,
    )
