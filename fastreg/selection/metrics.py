"""The errors and scores of predictions: one set for models, paths, cross-validation and evaluation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.inputs import require_finite
from fastreg.design.vectors import as_weights, comparable_labels
from fastreg.runtime import arguments
from fastreg.selection.protocol import is_classifier, is_survival
from fastreg.selection.sample import Sample
from fastreg.selection.scorers import is_scorer, require_error, scorer_for, scorer_names
from fastreg.selection.survival import SURVIVAL_METRICS, Pairs

RowLosses = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from targets and predictions, which broadcast

LEAST_CHANCE = 2.0**-52  # a probability counts as at least this, as in scikit-learn, so that its logarithm is finite
_OF_VALUES: dict[str, RowLosses] = {
    "mse": lambda y, predicted: (y - predicted) ** 2,
    "rmse": lambda y, predicted: (y - predicted) ** 2,
    "mae": lambda y, predicted: np.abs(y - predicted),
}
_OF_CLASSES = ("error", "log_loss", "auc")


def weighted_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The mean over rows; an empty `weight` stands for equal weights."""
    if weight.size and not weight.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to score.")
    return np.average(values, axis=0, weights=weight if weight.size else None)


def explained(error: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """1 − error/spread. A constant target scores 1 if it is met exactly, else 0."""
    return np.where(spread > 0, 1 - error / np.where(spread > 0, spread, 1.0), error == 0)


def r_squared(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """R², averaged over targets."""
    spread = weighted_mean((y - weighted_mean(y, weight)) ** 2, weight)
    return float(np.mean(explained(weighted_mean((y - predicted) ** 2, weight), spread)))


def accuracy(predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
    labels = comparable_labels(y, len(predicted), predicted[0])
    return float(weighted_mean(labels == predicted, as_weights(sample_weight, len(predicted))))


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """The log-softmax along the last axis; for one score, that of [0, score]."""
    if scores.shape[-1] == 1:
        return -np.logaddexp(0.0, scores * [1, -1])
    below = scores - scores.max(axis=-1, keepdims=True)
    return below - np.log1p(np.where(below < 0, np.exp(below), 0).sum(-1, keepdims=True) + _ties(below))


def _ties(below: np.ndarray) -> np.ndarray:
    return np.count_nonzero(below == 0, axis=-1, keepdims=True) - 1


def chance_losses(y: np.ndarray, chances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the probability that each row's own class was given."""
    own = (chances * (y.reshape(-1, 1) == classes)).sum(axis=1)
    return -np.log(np.maximum(own, LEAST_CHANCE))


def placements(scores: np.ndarray, positive: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class that it is rightly ranked against. A tie counts as half."""
    places = np.unique(scores, return_inverse=True)[1]
    inside, outside = (np.bincount(places, weight * side) / (weight @ side or np.nan) for side in (positive, ~positive))
    return np.where(positive, (np.cumsum(outside) - outside / 2)[places], (1 - np.cumsum(inside) + inside / 2)[places])


def ranker_of(model: Any) -> Callable[..., np.ndarray] | None:
    """The method whose results rank a classifier's rows. Of two classes, scores do not round to ties as chances do."""
    names = ["decision_function", "predict_proba"]
    ordered = names if len(model.classes_) == 2 else names[::-1]
    return next((getattr(model, name) for name in ordered if hasattr(model, name)), None)


def gives_chances(estimator: Any) -> bool:
    """Whether it is a binomial GLM, or wraps one."""
    return any(key.endswith("family") and value == "binomial" for key, value in estimator.get_params().items())


def binary_classes(y: np.ndarray) -> np.ndarray:
    if not np.isin(y, (0, 1)).all():
        raise ValueError("metric='auc' needs y to be 0 or 1, and not a share.")
    return np.array([0, 1])


def area_under_curve(y: np.ndarray, scores: np.ndarray, classes: np.ndarray, weight: np.ndarray) -> float:
    """Of the second of two classes; of several, the mean of each against the rest. `scores` has a column for each."""
    judged = [(classes[1], scores[:, -1])] if len(classes) == 2 else zip(classes, scores.T, strict=True)
    areas = []
    for label, own in judged:
        positive = y == label
        if weight[positive].any() and weight[~positive].any():
            areas.append(np.average(placements(own, positive, weight), weights=weight * positive))
    if not areas:
        raise ValueError("metric='auc' needs two classes among the held-out rows of every fold. Use fewer folds.")
    return float(np.mean(areas))


def own_losses(estimator: Any) -> dict[str, RowLosses]:
    """The metrics that only this estimator can give, such as its deviance. The first is its default."""
    return estimator.__fastreg_metrics__() if hasattr(type(estimator), "__fastreg_metrics__") else {}


@dataclass(frozen=True)
class Metric:
    """A named error or the AUC; or the user's own `function`, which is an error or one of scikit-learn's scorers."""

    name: str
    function: Callable[..., float] | None = None
    scorer: bool = False

    @classmethod
    def of(cls, metric: Any, estimator: Any, rows: Sample) -> "Metric":
        labels = is_classifier(estimator)
        if callable(metric):
            name = getattr(getattr(metric, "_score_func", metric), "__name__", "metric")
            if is_scorer(metric):
                return cls("neg_" + name if getattr(metric, "_sign", 1) < 0 else name, scorer_for(metric), True)
            if is_survival(estimator):
                raise ValueError("A survival model takes metric='deviance' or 'concordance', or a scikit-learn scorer.")
            require_error(name, metric, rows.some_targets(), labels=labels)
            return cls(name, metric)
        names = _OF_CLASSES if labels else (*own_losses(estimator), *_OF_VALUES)
        if is_survival(estimator):
            names = SURVIVAL_METRICS
        if gives_chances(estimator):
            names = (*names, "auc")
        if isinstance(metric, str) and metric not in names and metric in scorer_names():
            return cls(metric, scorer_for(metric), True)
        return cls(names[0] if metric is None else arguments.choice("metric", metric, names))

    @property
    def is_auc(self) -> bool:
        return self.function is None and self.name == "auc"

    @property
    def sign(self) -> int:
        """Times this, less is better."""
        return -1 if self.scorer or self.is_auc or self.name == "concordance" else 1

    @property
    def from_squares(self) -> bool:
        return self.function is None and self.name in ("mse", "rmse")

    def finish(self, mean_loss: Any) -> Any:
        return np.sqrt(mean_loss) if self.name == "rmse" else mean_loss

    def of_values(self, model: Any) -> RowLosses:
        return _OF_VALUES.get(self.name) or own_losses(model)[self.name]

    def of_scores(self, y: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Rows × fits, from a classifier's scores, which are rows × fits × scores. Other labels are never predicted."""
        places = np.minimum(np.searchsorted(classes, y), classes.size - 1)
        seen, places = (classes[places] == y)[:, None], places[:, None]
        if self.name == "error":
            chosen = scores[:, :, 0] > 0 if scores.shape[2] == 1 else scores.argmax(axis=2)
            return ~((chosen == places) & seen)
        if scores.shape[2] == 1:
            margins = scores[:, :, 0] * (2.0 * places - 1)
            losses = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0.0)
        else:
            losses = -np.take_along_axis(log_probabilities(scores), places[:, :, None], axis=2)[:, :, 0]
        return np.minimum(np.where(seen, losses, np.inf), -np.log(LEAST_CHANCE))

    @staticmethod
    def outcomes(model: Any, rows: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Targets, predictions that can be compared with them, and weights. Numbers come as N × targets."""
        y, predicted, weight = rows.outcomes(model.predict)
        if is_classifier(model):
            return comparable_labels(y, len(predicted), model.classes_[0]), predicted, weight
        targets = y.reshape(len(y), -1).astype(np.float64)
        require_finite("y", targets)
        if predicted.size != targets.size:
            raise ValueError(f"y has {targets.shape[1]} columns, but the model predicts {predicted.size // len(y)}.")
        return targets, predicted.reshape(targets.shape), weight

    def row_losses(self, model: Any, rows: Sample) -> tuple[np.ndarray, np.ndarray | None]:
        """The loss of each row under a fitted model, and the weights."""
        if self.name == "log_loss":
            y, predicted, weight = rows.outcomes(model.predict_proba)
            return chance_losses(
                comparable_labels(y, len(predicted), model.classes_[0]), predicted, model.classes_
            ), weight
        y, predicted, weight = self.outcomes(model, rows)
        if self.name == "error":
            return (predicted != y).astype(np.float64), weight
        return self.of_values(model)(y, predicted).mean(axis=1), weight

    def __call__(self, model: Any, rows: Sample) -> float:
        if is_survival(model) and self.function is None:
            if self.name != "concordance":
                raise ValueError("A survival model's deviance needs the training rows too. Pass metric='concordance'.")
            return Pairs(rows.source(None).head(), rows.outcomes(model.predict)[1]).concordance()
        if self.is_auc and not is_classifier(model):
            y, chances, weight = rows.outcomes(model.predict)
            return area_under_curve(
                y, chances[:, None], binary_classes(y), np.ones(len(y)) if weight is None else weight
            )
        if self.is_auc:
            y, scores, weight = rows.outcomes(ranker_of(model) or model.decision_function)
            y, weight = comparable_labels(y, len(y), model.classes_[0]), np.ones(len(y)) if weight is None else weight
            return area_under_curve(y, scores.reshape(len(y), -1), model.classes_, weight)
        if self.function is not None and self.scorer:
            if rows.y is None or rows.offset is not None:
                raise ValueError(f"The scorer {self.name} needs X and y in memory, and no offset. Use a named metric.")
            try:
                return self.function(model, rows.X, rows.y, EMPTY if rows.weight is None else rows.weight)
            except AttributeError as error:
                raise ValueError(f"The scorer {self.name} does not suit this model: {error}") from None
        if self.function is not None:
            y, predicted, weight = rows.outcomes(model.predict)
            return float(self.function(y, predicted, **({} if weight is None else {"sample_weight": weight})))
        losses, weight = self.row_losses(model, rows)
        if weight is not None and not weight.any():
            raise ValueError(NOTHING_HELD)
        return float(self.finish(np.average(losses, weights=weight)))


NOTHING_HELD = "A fold holds out no rows with weight. Use fewer folds."


RULES = ("best", "one_se")


def within_one_se(errors: np.ndarray, strengths: np.ndarray) -> int:
    """The strongest penalty whose mean error is within a standard error of the lowest. `errors` are fits × folds."""
    if errors.shape[1] < 2:
        raise ValueError("rule='one_se' needs a standard error, and so at least two folds.")
    means = errors.mean(axis=1)
    limit = means.min() + errors[means.argmin()].std(ddof=1) / np.sqrt(errors.shape[1])
    return int(np.where(means <= limit, strengths, -np.inf).argmax())
