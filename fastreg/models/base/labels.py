"""Labels of any type, as the numbers that a loss takes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fastreg.kernels.frames import DTYPES
from fastreg.kernels.labels import TALLIES, tally_labels
from fastreg.problem.losses.base import Loss
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem, Targets
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import listing, warn

MOST_CLASSES = 10_000  # more classes are refused, as such a target is nearly always a quantity or an identifier
_SUSPECT_CLASSES = 20  # past this many classes, an average of under two rows each gives a warning
_IDENTIFIER_CLASSES = 200  # past this many classes, an average of under two rows each is refused
_NEAR_LABELS = 128  # whole labels within this distance of the first are counted in a table, which is quick to clear
_LARGEST_COUNTED = 2**31  # a label that is counted so is far from where a float loses whole numbers


@dataclass(eq=False)
class Tally:
    """The labels that carry weight, in order, with the weight of each."""

    classes: np.ndarray
    totals: np.ndarray
    n_samples: int

    @classmethod
    def of(cls, data: Rows) -> Tally:
        if tally := cls._of_whole_numbers(data):
            return tally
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
    def _of_whole_numbers(cls, data: Rows) -> Tally | None:
        """Those that lie near the first need no sort. None if the labels are anything else."""
        y = data.y.astype(np.int32) if data.y.dtype.kind == "b" else data.y
        if not (y.size and y.dtype in DTYPES and y.flags.aligned and abs(first := y.item(0)) < _LARGEST_COUNTED):
            return None
        lowest, totals = int(first) - _NEAR_LABELS, np.zeros((TALLIES, 2 * _NEAR_LABELS))
        if not tally_labels(y, data.weight, lowest, totals):
            return None
        places = totals[0].nonzero()[0]
        rows = int(np.count_nonzero(data.weight)) if data.weight.size else data.n_rows
        return cls((places + lowest).astype(data.y.dtype), totals[0].take(places), rows)

    @classmethod
    def _merged(cls, labels: np.ndarray, weight: np.ndarray | None, n_samples: int) -> Tally:
        classes = np.unique(labels)
        if classes.dtype.kind == "O" and classes.size and not isinstance(classes[0], str):
            plain = np.array(classes.tolist())
            classes = plain if plain.tolist() == classes.tolist() else classes  # huge integers may have become floats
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

    @classmethod
    def of(cls, source: Source, class_weight: Any, owner: str) -> Labelled:
        tally = source.reduce(Tally.of)
        if tally.n_samples == 0:
            raise ValueError(ALL_WEIGHTS_ZERO)
        _refuse_identifier(tally)
        factors = class_factors(class_weight, tally.classes, tally.totals)
        classes, totals = tally.classes, tally.totals
        if factors is not None:
            kept = totals * factors > 0
            classes, totals, factors = classes[kept], (totals * factors)[kept], factors[kept]
        if classes.size < 2:
            raise ValueError(
                f"{owner} needs at least 2 classes with weight, but y has only {classes.size} class: "
                f"{classes.tolist()}. In cross-validation, that holds for the training rows of every fold."
            )
        return cls(source, classes, totals, tally.n_samples, factors)

    def encoded(self, positive: int | None) -> Source:
        """With y = +1 for the `positive` class and −1 for the others; for None, with y the class's number."""
        return self.rows.map(partial(_encode, self.classes, self._factors_for(positive), positive))

    def numbered(self) -> Source:
        """With y the class's number, and no class weights. A row of any other label has the weight 0."""
        return self.rows.map(
            partial(_encode, self.classes, None if self.factors is None else np.ones(self.classes.size), None)
        )

    def _factors_for(self, positive: int | None) -> np.ndarray | None:
        """One against the rest, a class has its weight only in its own problem, as in liblinear."""
        if self.factors is None or positive is None or self.classes.size == 2:
            return self.factors
        return np.where(np.arange(self.classes.size) == positive, self.factors, 1.0)

    def problem(self, positive: int | None, loss: Loss, penalty: Penalty, fit_intercept: bool) -> Problem:
        totals = self.totals
        if positive is not None and (totals.size, positive) != (2, 1):
            unweighted = totals if self.factors is None or totals.size == 2 else totals / self.factors
            totals = np.array([unweighted[:positive].sum() + unweighted[positive + 1 :].sum(), totals[positive]])
        weight_sum = sum(totals.tolist())
        targets = Targets(self.n_samples, weight_sum, totals / weight_sum)
        return Problem(Training(self.encoded(positive)), loss, penalty, fit_intercept, targets)

    def against_the_rest(self, loss: Loss, penalty: Penalty, fit_intercept: bool) -> list[Problem]:
        """One problem for each of the `positives`."""
        return [self.problem(k, loss, penalty, fit_intercept) for k in self.positives()]

    def positives(self) -> range:
        """The classes that get a score of their own."""
        return range(1, 2) if self.classes.size == 2 else range(self.classes.size)


def _refuse_identifier(tally: Tally) -> None:
    count = tally.classes.size
    if count <= _SUSPECT_CLASSES or 2 * count <= tally.n_samples:
        return
    message = (
        f"y has {count:,} different labels in {tally.n_samples:,} rows, so it looks like an identifier or a quantity, "
        "not like classes. Check the target; for a quantity, use a regressor."
    )
    if count > _IDENTIFIER_CLASSES:
        raise ValueError(message)
    warn(UserWarning(message))


def _encode(classes: np.ndarray, factors: np.ndarray | None, positive: int | None, data: Rows) -> Rows:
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


def class_numbers(classes: np.ndarray, data: Rows) -> Rows:
    """With y the number of each label among the `classes`. Another label is an error in a row that has weight."""
    y = data.y[:, 0]
    comparable = isinstance(y[0], str) == isinstance(classes[0], str)
    numbers = classes[:-1].searchsorted(y) if comparable else np.zeros(y.size, int)
    unknown = classes[numbers] != y
    if np.count_nonzero(unknown) and (labels := np.unique(y[unknown & (data.weights > 0)]).tolist()):
        raise ValueError(f"y has the labels {listing(list(map(repr, labels)))}, which are not among classes.")
    return data.replace(y=numbers.astype(np.float64))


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
