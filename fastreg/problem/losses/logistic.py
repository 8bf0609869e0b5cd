"""log(1 + exp(−y·f)), for y = ±1."""

import math
from collections.abc import Callable

import numpy as np

from fastreg.problem.losses.base import DualBox, Loss
from fastreg.problem.losses.links import LOGIT

SEPARABLE = (
    "The classes are separable, wholly or in part, so the likelihood has no finite maximum: the coefficients would "
    "grow for ever. Use a finite C, or drop the columns that give the label away."
)


class Logistic(Loss):
    curvature_bound = 0.25
    no_optimum = SEPARABLE
    never_reaches_zero = True

    def __init__(self) -> None:
        super().__init__("logistic")

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        logs = np.log(mean)
        return logs[1:] - logs[:1]

    def null_curvature(self, mean: np.ndarray) -> float:
        return float(mean[0] * mean[1])

    def mean(self, scores: np.ndarray) -> np.ndarray:
        return LOGIT.mean(scores)

    def mean_slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return LOGIT.slopes(scores)

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        return y

    def dual_box(self, weight: np.ndarray) -> DualBox:
        return DualBox(weight, np.zeros(weight.size), entropy=True)

    def separates(self, value: float, lightest: Callable[[], float]) -> bool:
        """A row on the wrong side would lose at least log 2."""
        return value < math.log(2) * lightest()
