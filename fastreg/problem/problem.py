"""`Problem`: data × loss × penalty, and what the caller needs besides the coefficients."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.problem.losses.base import Loss
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty


class Targets(NamedTuple):
    """What a first look at y found. For labels, `mean` holds the share of the weight in each class."""

    n_samples: int
    weight_sum: float
    mean: np.ndarray


@dataclass(eq=False, slots=True)
class Problem:
    """Minimise Σ weight·loss(y, x·w + b + offset) + penalty(w)."""

    training: Training
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    targets: Targets | None = None  # a quadratic loss needs none
    needs_inference: bool = False  # the solution must bring the factor of its Hessian
    needs_moments: bool = False  # the training data must hold their moments afterwards, where those fit in memory

    def at(self, strength: float) -> "Problem":
        """With `strength` times the penalty."""
        needs = self.needs_inference, self.needs_moments
        return Problem(self.training, self.loss, self.penalty.times(strength), self.fit_intercept, self.targets, *needs)


class Control(NamedTuple):
    """Which solver runs, when it stops, and whether it reports on the way."""

    tol: float
    max_iter: int | None = None  # None is the solver's own limit
    verbose: bool = False
    n_jobs: int | None = None
    solver: Any = "auto"  # a name, or a descent method
    scale: float = 1.0  # of the objective in the history, so that it is the model's own

    def limit(self, default: int) -> int:
        return default if self.max_iter is None else self.max_iter
