"""The errors that cross-validation can minimise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.core import arguments
from fastreg.core.inputs import comparable_labels, require_finite
from fastreg.selection.rows import Rows, is_classifier

_REGRESSION, _CLASSIFICATION = ("mse", "rmse", "mae"), ("error", "log_loss")


def row_losses(name: str, model: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The loss of each row, with the targets and the weights."""
    y, predicted, weight = rows.outcomes(model.predict_proba if name == "log_loss" else model.predict)
    if name in _CLASSIFICATION:
        y = comparable_labels(y, len(predicted), model.classes_[0])
    if name == "log_loss":
        chance = (predicted * (y.reshape(-1, 1) == model.classes_)).sum(axis=1)
        return -np.log(np.maximum(chance, 1e-300)), y, weight
    if name == "error":
        return (predicted != y.reshape(len(y))).astype(np.float64), y, weight
    targets = y.reshape(len(y), -1).astype(np.float64)
    require_finite("y", targets)
    if predicted.size != targets.size:
        raise ValueError(f"y has {targets.shape[1]} columns, but the model predicts {predicted.size // len(y)}.")
    residuals = np.abs(targets - predicted.reshape(targets.shape))
    return (residuals if name == "mae" else residuals**2).mean(axis=1), y, weight


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[..., float] | None = None

    @classmethod
    def of(cls, metric: Any, estimator: Any) -> "Metric":
        if callable(metric):
            return cls(getattr(metric, "__name__", "metric"), metric)
        names = _CLASSIFICATION if is_classifier(estimator) else _REGRESSION
        return cls(names[0] if metric is None else arguments.choice("metric", metric, names))

    @property
    def from_squares(self) -> bool:
        return self.function is None and self.name in ("mse", "rmse")

    def finish(self, mean_loss: Any) -> Any:
        return np.sqrt(mean_loss) if self.name == "rmse" else mean_loss

    def __call__(self, model: Any, rows: Rows) -> float:
        if self.function is not None:
            y, predicted, weight = rows.outcomes(model.predict)
            return float(self.function(y, predicted, **({} if weight is None else {"sample_weight": weight})))
        losses, _, weight = row_losses(self.name, model, rows)
        if weight is not None and not weight.any():
            raise ValueError("A fold holds out no rows with weight. Use fewer folds.")
        return float(self.finish(np.average(losses, weights=weight)))
