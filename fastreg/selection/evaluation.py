"""`evaluate`: a fitted model's error on test rows, with its uncertainty."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.vectors import comparable_labels
from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.pickling import pickled_by_name
from fastreg.selection.metrics import Metric, chance_losses, own_losses, placements, ranker_of
from fastreg.selection.protocol import is_classifier, is_survival, is_table_model
from fastreg.selection.sample import Sample
from fastreg.selection.survival import Pairs

_MOST_UNITS = 20_000  # more rows are resampled in that many random groups, whose sums vary just as much
_MOST_CLASSES = 50  # past this, the figures for each class would take far longer than the fit did
_MOST_SHOWN_CLASSES = 12  # the confusion matrix of more classes is too wide to print


@pickled_by_name
@dataclass(eq=False, repr=False)
class Evaluation(Tabular):
    """Test metrics. It prints as a table, and ``result["mse"]`` is one value.

    Attributes
    ----------
    table : list of dict
        A row for each ``metric``: its ``value``, ``lower`` and ``upper`` bounds, and the ``baseline`` of the
        best constant prediction for these rows.
    level : float
    n_samples : int
    classes, confusion : ndarray, or None
        For a classifier, the weight of the rows of each true class (down) and each predicted class (across).
    """

    table: Table
    level: float
    n_samples: int
    classes: np.ndarray | None = None
    confusion: np.ndarray | None = None

    def __getitem__(self, metric: str) -> float:
        return {row["metric"]: row["value"] for row in self.table}[metric]

    def _footing(self) -> list[str]:
        lines = [
            f"{self.n_samples:,} rows; {100 * self.level:g}% bootstrap intervals; the baseline is the best constant."
        ]
        if self.confusion is not None and self.classes is not None and self.classes.size <= _MOST_SHOWN_CLASSES:
            labels = list(map(str, self.classes))
            counts = {f"predicted {label}": column for label, column in zip(labels, self.confusion.T, strict=True)}
            lines += ["", *repr(Table.of({"true": labels, **counts})).splitlines()]
        return lines

    def plot(self, ax: Any = None) -> Any:
        """Draw each error as a share of the baseline's."""
        from fastreg import plot

        return plot.evaluation(self, ax=ax)


class _Ingredients(NamedTuple):
    weight: np.ndarray
    columns: Iterable[np.ndarray]  # whose means over the rows give the metrics
    metrics: Callable[[np.ndarray], dict[str, np.ndarray]]  # from those means, with a row for each column
    baseline: dict[str, Any]
    extras: tuple[Any, ...] = ()


def evaluate(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None, *, level: float = 0.95, n_resamples: int = 1000,
    random_state: Any = None, offset: Any = None, strata: Any = None,
) -> Evaluation:  # fmt: skip
    """The errors of a fitted model, with percentile bootstrap intervals.

    A regressor has "mse", "rmse", "r2" and "mae", and its "deviance" or "pinball" loss if it has one. A classifier has
    "accuracy", "log_loss", "auc", "precision" and "recall"; the last three are those of the second of two classes, or
    the means over several. A survival model has its "concordance".

    The intervals have the confidence `level`, and come from `n_resamples` resamples that `random_state` seeds.
    They cover the luck of these test rows, not that of the training rows. Several targets are pooled,
    so their R² is weighted by their variances, where ``score`` takes the plain mean.

    Examples
    --------
    >>> from fastreg import LinearRegression, datasets, evaluate, split
    >>> train, test = split(*datasets.load_housing(), (0.8, 0.2))
    >>> result = evaluate(LinearRegression().fit(*train), *test)
    >>> result["mse"] < result.table[0]["baseline"]
    True
    """
    level, count = arguments.number("level", level, 0, 1, ends="()"), arguments.integer("n_resamples", n_resamples, 2)
    rng = arguments.generator(random_state)
    if is_table_model(model) and y is None and sample_weight is None:
        model, rows = model.__fastreg_table__(X, fitted=True)
    else:
        rows = Sample.of("evaluate", model, X, y, sample_weight, offset, None, strata)
    ingredients = _classification if is_classifier(model) else _survival if is_survival(model) else _regression
    weight, columns, metrics, baseline, extras = ingredients(model, rows)
    kept = np.flatnonzero(weight)
    n, size = kept.size, min(kept.size, _MOST_UNITS)
    unit = np.arange(n) if n == size else rng.permutation(n) % size
    units = np.column_stack(
        [np.bincount(unit, weight[kept]), *(np.bincount(unit, weight[kept] * each[kept]) for each in columns)]
    )
    draws = (np.bincount(rng.integers(size, size=size), minlength=size).astype(np.float64) for _ in range(count))
    sums, table = np.array([units.sum(axis=0), *(np.einsum("i,ij->j", times, units) for times in draws)]).T, Table()
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, values in metrics(sums[1:] / sums[0]).items():
            defined = values[1:][~np.isnan(values[1:])]
            ends = (
                np.quantile(defined, [(1 - level) / 2, (1 + level) / 2], method="nearest")
                if defined.size
                else [np.nan] * 2
            )
            figures = map(float, (values[0], *ends, baseline[name]))
            table.append({"metric": name, **dict(zip(("value", "lower", "upper", "baseline"), figures, strict=True))})
    return Evaluation(table, level, n, *extras)


def _weights(weight: np.ndarray | None, n: int) -> np.ndarray:
    if weight is not None and not weight.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to score.")
    return np.ones(n) if weight is None else weight


def _quantile(y: np.ndarray, weight: np.ndarray, level: float) -> float:
    order = np.argsort(y)
    return y[order[min(np.searchsorted(np.cumsum(weight[order]), level * weight.sum()), y.size - 1)]]


def _regression(model: Any, rows: Sample) -> _Ingredients:
    y, predicted, given = Metric.outcomes(model, rows)
    weight = _weights(given, len(y))
    mean = np.average(y, axis=0, weights=weight)
    centred, losses = y - mean, {"mae": Metric("mae").of_values(model), **own_losses(model)}
    spread = (centred**2).mean(axis=1)
    variance = np.average(spread, weights=weight)
    baseline = {"mse": variance, "rmse": variance**0.5, "r2": 0.0}
    for name, loss in losses.items():
        level = 0.5 if name == "mae" else getattr(model, "quantile", None)
        best = mean if level is None else np.array([_quantile(column, weight, level) for column in y.T])
        baseline[name] = np.average(loss(y, best).mean(axis=1), weights=weight)

    def metrics(means: np.ndarray) -> dict[str, np.ndarray]:
        variance = means[1] - (means[2 + len(losses) :] ** 2).mean(axis=0)
        squared = {"mse": means[0], "rmse": np.sqrt(means[0]), "r2": 1 - means[0] / variance}
        return squared | dict(zip(losses, means[2:], strict=False))

    others = (loss(y, predicted).mean(axis=1) for loss in losses.values())
    return _Ingredients(weight, [((y - predicted) ** 2).mean(axis=1), spread, *others, *centred.T], metrics, baseline)


def _survival(model: Any, rows: Sample) -> _Ingredients:
    data = rows.source(None).head()
    if baseline := vars(model).get("_baseline"):
        baseline.require_strata(data.strata)
    pairs = Pairs(data, rows.outcomes(model.predict)[1])
    value = pairs.concordance()

    def metrics(means: np.ndarray) -> dict[str, np.ndarray]:
        # A pair has two rows, so to first order a resample moves it twice as far as it moves the rows' own shares.
        return {"concordance": np.clip(2 * means[0] / means[1] - value, 0.0, 1.0)}

    return _Ingredients(_weights(rows.weight, data.n_rows), pairs.by_row(), metrics, {"concordance": 0.5})


def _classification(model: Any, rows: Sample) -> _Ingredients:
    wanted = {"chances": getattr(model, "predict_proba", None), "ranks": ranker_of(model)}
    offered = {name: method for name, method in wanted.items() if method is not None}
    y, predicted, *others, given = rows.outcomes(model.predict, *offered.values())
    y, made = comparable_labels(y, len(predicted), model.classes_[0]), dict(zip(offered, others, strict=True))
    weight, plain = _weights(given, len(y)), {"accuracy": 1.0 * (y == predicted)}
    if "chances" in made:
        plain["log_loss"] = chance_losses(y, made["chances"], model.classes_)
    classes = np.union1d(model.classes_, y)
    truth, chosen = np.searchsorted(classes, y), np.searchsorted(classes, predicted)
    shares = np.bincount(truth, weight, classes.size) / weight.sum()
    baseline = {"accuracy": shares.max(), "log_loss": -np.sum(shares[shares > 0] * np.log(shares[shares > 0]))}
    if classes.size > _MOST_CLASSES:
        return _Ingredients(weight, plain.values(), lambda means: dict(zip(plain, means, strict=True)), baseline)
    confusion = np.bincount(truth * classes.size + chosen, given, classes.size**2).reshape(classes.size, -1)
    known = np.searchsorted(classes, model.classes_).tolist()
    judged = known[1:] if len(known) == 2 else [k for k in known if shares[k]]
    scores = made["ranks"].reshape(len(y), -1) if "ranks" in made else None
    commonest = np.equal(judged, shares.argmax())
    baseline |= {"auc": 0.5, "precision": np.mean(commonest * shares.max()), "recall": np.mean(commonest)}

    def columns() -> Iterator[np.ndarray]:
        yield from plain.values()
        for k in judged:
            own = np.zeros(len(y)) if scores is None else scores[:, min(known.index(k), scores.shape[1] - 1)]
            ranked = placements(own, truth == k, weight)
            yield from (
                truth == k,
                chosen == k,
                (truth == k) & (chosen == k),
                ranked * (truth == k),
                ranked * (truth != k),
            )

    def metrics(means: np.ndarray) -> dict[str, np.ndarray]:
        true, said, both, inside, outside = means[len(plain) :].reshape(len(judged), 5, -1).swapaxes(0, 1)
        # To first order, a resample's AUC moves by the sum of what the two classes' placements do (DeLong).
        auc = np.clip(inside / true + outside / (1 - true) - inside[:, :1] / true[:, :1], 0.0, 1.0)
        found = {"auc": auc} if scores is not None else {}
        found |= {"precision": np.nan_to_num(both / said), "recall": both / true}
        return dict(zip(plain, means, strict=False)) | {name: values.mean(axis=0) for name, values in found.items()}

    return _Ingredients(weight, columns(), metrics, baseline, (classes, confusion))
