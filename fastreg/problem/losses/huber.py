"""σ/2 + σ·h((y − f)/σ), for h(z) = z²/2 up to |z| = ε and linear beyond. It is convex in f and σ together."""

import math

import numpy as np

from fastreg.kernels.huber import clipped_squares
from fastreg.problem.losses.base import WithParameter

_SLACK = 1e-7  # a slope that a step carries past ε by less than this share changes the gap only by its square
_SMALLEST_SCALE = 1e-12  # residuals below this share of the targets' spread are rounding


class Huber(WithParameter):
    of_residual = True
    pearson = False
    trust = 0.0

    def __init__(self, epsilon: float, scale: float, spread: float, *, fixed: bool = True) -> None:
        super().__init__("huber", epsilon, scale)
        self.epsilon, self.parameter, self.spread = epsilon, scale, spread
        self.estimates, self.limits = None if fixed else "scale_", (_SMALLEST_SCALE * spread, math.inf)
        self.curvature_bound = 1 / scale

    def at(self, parameter: float, *, fixed: bool = True) -> "Huber":
        return Huber(self.epsilon, parameter, self.spread, fixed=fixed)

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def null_curvature(self, mean: np.ndarray) -> float:
        return self.spread**2 / self.parameter

    def yardstick(self, value: float, weight_sum: float) -> float:
        """One wild target could otherwise dwarf all that the other rows have to gain."""
        return min(value, 2 * self.parameter * weight_sum)

    def curvature_fall(self, move: float) -> float:
        return math.inf if move else 1.0

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        _, slopes, curvature = self.terms(y, scores)
        return curvature * (np.abs(slopes[:, 0] + curvature * moves[:, 0]) > self.epsilon * (1 + _SLACK))

    def negligible(self, tol: float) -> bool:
        return self.parameter <= tol * self.spread

    def parameter_sums(self, parameter: float, y: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        y, scores, weight = map(np.ascontiguousarray, (y, scores, weight))
        shortfall, inside = clipped_squares(y, scores, weight, parameter, self.epsilon)
        return parameter * np.array([shortfall / 2, shortfall / 2 + inside])
