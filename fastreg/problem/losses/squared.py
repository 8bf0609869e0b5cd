"""½·(y − f)²."""

import math

import numpy as np

from fastreg.problem.losses.base import DualBox, Loss


class Squared(Loss):
    quadratic = of_residual = True
    curvature_bound = 1.0
    trust = math.inf
    sgd_floor = 1e-3

    def __init__(self) -> None:
        super().__init__("squared")

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def dual_box(self, weight: np.ndarray) -> DualBox:
        return DualBox(np.full(weight.size, np.inf), 1 / weight, lower=-math.inf)


SQUARED_LOSS = Squared()
