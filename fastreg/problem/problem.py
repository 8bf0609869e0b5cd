"""`Problem`: data × loss × penalty, and what the caller needs besides the coefficients."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.inputs import require_finite
from fastreg.problem.gram import TINY
from fastreg.problem.losses.base import Loss
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Parts, Rows, Source


class Targets(NamedTuple):
    """What a first look at y found. For labels, `mean` holds the share of the weight in each class."""

    n_samples: int
    weight_sum: float
    mean: np.ndarray
    offset: float = 0.0  # what the intercept must make up for at the start: the mean offset, or else the least

    @classmethod
    def of(cls, source: Source, loss: Loss) -> "Targets":
        """For a quantity, which is checked."""
        rows, weight, total, offset, least = source.reduce(partial(_target_sums, loss))
        if not rows:
            raise ValueError(ALL_WEIGHTS_ZERO)
        if not loss.of_residual:  # the slopes are then of y's own size, and every bound rests on their squares
            _require_ordinary(abs(total / weight))
        return cls(rows, weight, np.array([total / weight]), min(least) if loss.positive_scores else offset / weight)


def _require_ordinary(mean: float) -> None:
    if mean > 1 / TINY:
        raise ValueError("y is too large to square in float64. Rescale it.")
    if 0 < mean < TINY:
        raise ValueError("y is too small to square in float64. Rescale it.")


def _target_sums(loss: Loss, data: Rows) -> Parts:
    weight, y = data.weight, data.y[:, 0]

    def summed(values: np.ndarray) -> float:
        return float(np.einsum("i,i", weight, values) if weight.size else values.sum())

    total, offset = summed(y), summed(data.offset) if data.offset.size else 0.0
    if not math.isfinite(total):
        require_finite("y", data.y, None, data.first_row, data.place)
        raise ValueError("y is too large to sum in float64. Rescale it.")
    loss.check_targets(data)
    rows = int(np.count_nonzero(weight)) if weight.size else data.n_rows
    return Parts([rows, data.weight_sum, total, offset, [data.offset.min() if data.offset.size else 0.0]])


@dataclass(eq=False, slots=True)
class Problem:
    """Minimise Σ weight·loss(y, x·w + b + offset) + penalty(w)."""

    training: Training
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    targets: Targets | None = None  # a quadratic loss needs none
    needs_inference: bool = False  # the solution must bring the factor of its Hessian
    may_defer_inference: bool = False  # the caller can keep the rows, and find standard errors when they are wanted
    relax: float = 1.0  # the share of the penalised answer; the rest is least squares on its support

    def at(self, strength: float) -> "Problem":
        """With `strength` times the penalty."""
        return Problem(
            self.training, self.loss, self.penalty.times(strength), self.fit_intercept, self.targets,
            self.needs_inference, self.may_defer_inference, self.relax,
        )  # fmt: skip

    def by_target(self) -> list["Problem"]:
        """One for each target, unless a penalty on groups ties them together."""
        source = self.training.source("This solver")
        d, _, targets, _ = self.training.columns()
        if targets == 1 or self.penalty.group:
            return [self]
        stats, each = self.training.stats(), []
        for target in range(targets):
            own = np.append(np.arange(d), d + target)
            known = replace(stats, mean=stats.mean[own], squares=stats.squares[own])
            each.append(replace(self, training=Training(source.map(partial(_only_target, target)), None, known)))
        return each


def _only_target(target: int, data: Rows) -> Rows:
    return data.replace(y=data.y[:, target])


class Control(NamedTuple):
    """Which solver runs, when it stops, and whether it reports on the way."""

    tol: float
    max_iter: int | None = None  # None is the solver's own limit
    verbose: bool = False
    n_jobs: int | None = None
    solver: Any = "auto"  # a name, or a descent method
    scale: float = 1.0  # of the objective in the history, so that it is the model's own
    rough: bool = False  # the answer is only a start, so an estimate may stand for its certificate
    near_start: bool = False  # the start solves these rows at a nearby penalty or scale, so it needs no check

    def limit(self, default: int) -> int:
        return default if self.max_iter is None else self.max_iter
