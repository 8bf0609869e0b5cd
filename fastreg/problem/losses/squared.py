"""½·(y − f)²."""

import math

import numpy as np

from fastreg.problem.losses.base import Loss


class Squared(Loss):
    quadratic = of_residual = True
    curvature_bound = 1.0
    trust = math.inf
    sgd_floor = 1e-3

    def __init__(self) -> None:
        super().__init__("squared")

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return mean


SQUARED_LOSS = Squared()
