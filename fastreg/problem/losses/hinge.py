"""max(0, 1 − y·f) and its square, for y = ±1."""

import math

import numpy as np

from fastreg.problem.losses.base import DualBox, Loss

_SLACK = 1e-7  # a row that a step carries no further than this past a corner changes the gap by its square


class _Piecewise(Loss):
    """Quadratic between its corners, so that its curvature is a guide up to the next one, however near that is."""

    trust = 0.0
    curved: tuple[float, float]  # the range of 1 − y·f in which it has curvature

    def curvature_fall(self, move: float) -> float:
        return math.inf if move else 1.0

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        short = 1 - y * (scores + moves)[:, 0]
        return self.terms(y, scores)[2] * ((short < self.curved[0] - _SLACK) | (short > self.curved[1] + _SLACK))


class Hinge(_Piecewise):
    """With a `width`, its corner is rounded over that range of margins."""

    sgd_floor = 0.5
    pearson = False

    def __init__(self, width: float = 0.0) -> None:
        super().__init__("hinge", width)
        self.smooth, self.curved = width > 0, (-width / 2, width / 2)
        self.curvature_bound = 1 / width if width else 1.0  # a nominal one, for SGD's steps

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return np.sign(np.diff(mean))

    def null_curvature(self, mean: np.ndarray) -> float:
        return 1.0

    def dual_box(self, weight: np.ndarray) -> DualBox | None:
        return None if self.smooth else DualBox(weight, np.zeros(weight.size))

    def smoothed(self, width: float) -> Loss:
        return Hinge(width)


class SquaredHinge(_Piecewise):
    curvature_bound = 2.0
    curved = (0.0, math.inf)

    def __init__(self) -> None:
        super().__init__("squared_hinge")

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return np.diff(mean)

    def dual_box(self, weight: np.ndarray) -> DualBox | None:
        return DualBox(np.full(weight.size, np.inf), 0.5 / weight)


class ModifiedHuber(_Piecewise):
    """The squared hinge down to a margin of −1, and linear below."""

    curvature_bound = 2.0
    pearson = False

    def __init__(self) -> None:
        super().__init__("modified_huber")

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return np.diff(mean)

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        _, slopes, curvature = self.terms(y, scores)
        predicted = -y * (slopes[:, 0] + curvature * moves[:, 0])
        return curvature * ((predicted < -_SLACK) | (predicted > 4 * (1 + _SLACK)))
