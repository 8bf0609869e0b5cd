"""The base of the classifiers: labels of any type in, and out again."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import ALL_WEIGHTS_ZERO, Arrays, Source
from fastreg.core.errors import listing
from fastreg.core.inputs import as_weights, comparable_labels
from fastreg.core.metrics import weighted_mean
from fastreg.core.threads import parallel_map, row_blocks
from fastreg.models.base import lazy_on_dask
from fastreg.models.reporting import Reporting

MOST_CLASSES = 10_000


@dataclass(eq=False)
class Tally:
    """The labels that carry weight, in order, with the weight of each."""

    classes: np.ndarray
    totals: np.ndarray
    n_samples: int

    @classmethod
    def of(cls, data: Arrays) -> Tally:
        y, weight = data.y[:, 0], data.weight
        if not weight.all():
            y, weight = y[weight > 0], weight[weight > 0]
        first = y == y[:1]
        other = y[first.argmin() :][:1] if y.size else y
        if y.size and not first.all() and (first | (y == other)).all():  # two classes need no sort
            totals = [weight.sum(where=mask) if weight.size else np.count_nonzero(mask) for mask in (first, ~first)]
            return cls._merged(np.concatenate([y[:1], other]), np.array(totals, dtype=np.float64), y.size)
        return cls._merged(y, weight if weight.size else None, y.size)

    @classmethod
    def _merged(cls, labels: np.ndarray, weight: np.ndarray | None, n_samples: int) -> Tally:
        classes = np.unique(labels)
        if classes.dtype.kind == "O" and classes.size and not isinstance(classes[0], str):
            classes = np.array(classes.tolist())
        if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
            raise ValueError(
                "Unknown label type: continuous. y has fractions, so it is no set of classes; use a regressor."
            )
        if classes.size > MOST_CLASSES:
            raise ValueError(
                f"y has more than {MOST_CLASSES:,} different labels. If it is a quantity, use a regressor."
            )
        return cls(
            classes, np.bincount(np.searchsorted(classes, labels), weight, classes.size).astype(np.float64), n_samples
        )

    def __add__(self, other: Tally) -> Tally:
        if len({isinstance(tally.classes[0], str) for tally in (self, other) if tally.classes.size}) > 1:
            raise TypeError("y is text in some chunks and numbers in others. Give all labels one type.")
        labels, totals = (np.concatenate([self.classes, other.classes]), np.concatenate([self.totals, other.totals]))
        return self._merged(labels, totals, self.n_samples + other.n_samples)


@dataclass(eq=False)
class Labelled:
    """Rows with raw labels, and what each class weighs once the class weights are applied."""

    rows: Source
    classes: np.ndarray
    totals: np.ndarray
    n_samples: int
    factors: np.ndarray | None = field(default=None)

    def against_rest(self, k: int) -> tuple[Source, np.ndarray]:
        """With y = +1 for class k and −1 for the others; and the totals of those two."""
        return self.rows.map(partial(_encode, self.classes, self.factors, k)), np.array(
            [np.delete(self.totals, k).sum(), self.totals[k]]
        )

    def numbered(self) -> Source:
        return self.rows.map(partial(_encode, self.classes, self.factors, None))

    def positives(self) -> range:
        """The classes that get a score of their own."""
        return range(1, 2) if self.classes.size == 2 else range(self.classes.size)

    def columns(self) -> tuple[int, np.ndarray | None, int, bool]:
        head = self.rows.head()
        return head.n_features, head.names, len(self.positives()), self.classes.size == 2


def _encode(classes: np.ndarray, factors: np.ndarray | None, positive: int | None, data: Arrays) -> Arrays:
    y, weight = data.y[:, 0], None
    if factors is not None or positive is None:
        numbers = np.minimum(np.searchsorted(classes, y), classes.size - 1)  # a row of weight 0 may have any label
        if factors is not None:
            weight = factors[numbers] * data.weights * (classes[numbers] == y)
    if positive is None:
        return data.replace(y=numbers.astype(np.float64), weight=weight)
    signs = (y == classes[positive]).astype(np.float64)
    signs += signs
    signs -= 1
    return data.replace(y=signs, weight=weight)


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray | None:
    if class_weight is None:
        return None
    if not hasattr(class_weight, "keys"):
        arguments.choice("class_weight", class_weight, ("balanced", None))
        return totals.sum() / (totals.size * totals)
    labels = classes.tolist()
    unknown = [repr(label) for label in class_weight.keys() if label not in labels]  # noqa: SIM118
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(list(map(repr, labels)))}."
        )
    return np.array([arguments.number(f"class_weight[{label!r}]", class_weight.get(label, 1.0)) for label in labels])


class LinearClassifier(Reporting):
    """Predicts the class of the largest score; with two classes, the second where the one score is positive."""

    classes_: np.ndarray
    class_weight: Any
    _labels = True

    def _training(self, X: Any, y: Any, sample_weight: Any) -> Labelled:
        source = self._open(X, y, sample_weight)
        tally = source.reduce(Tally.of)
        if tally.n_samples == 0:
            raise ValueError(ALL_WEIGHTS_ZERO)
        factors = class_factors(self.class_weight, tally.classes, tally.totals)
        totals = tally.totals if factors is None else tally.totals * factors
        kept = totals > 0
        if kept.sum() < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least 2 classes with weight, but y has only {kept.sum()} class: "
                f"{tally.classes[kept].tolist()}. "
                "In cross-validation, that holds for the training rows of every fold."
            )
        return Labelled(
            source, tally.classes[kept], totals[kept], tally.n_samples, None if factors is None else factors[kept]
        )

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: a vector for two classes, else a column for each class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label for each row of X."""
        scores = self._scores(X)
        return self.classes_.take((scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted correctly."""
        return accuracy(np.asarray(self.predict(X)), y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = ("classifier", ClassifierTags(), True)
        return tags


def accuracy(predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
    labels = comparable_labels(y, len(predicted), predicted[0])
    return float(weighted_mean(labels == predicted, as_weights(sample_weight, len(predicted))))


def probabilities(scores: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The softmax of each row; for one score, that of [0, score]."""
    out = np.empty((len(scores), max(scores.shape[1], 2)))

    def run(block: tuple[int, int]) -> None:
        f, p = scores[slice(*block)], out[slice(*block)]
        if f.shape[1] == 1:
            with np.errstate(over="ignore"):
                p[:, 0], p[:, 1] = 1 / (1 + np.exp(f[:, 0])), 1 / (1 + np.exp(-f[:, 0]))
        else:
            np.exp(f - f.max(axis=1, keepdims=True), out=p)
            p /= p.sum(axis=1, keepdims=True)

    parallel_map(run, row_blocks(len(out), 10 * out.shape[1]), n_jobs)
    return out


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:
        return -np.logaddexp(0.0, scores * [1, -1])
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
