"""Losses of the residual that are 0 within a band, then quadratic, and then linear. Either part may be missing."""

import math

import numpy as np

from fastreg.problem.losses.base import Loss

# A slope that a step carries past the steepest by less than this share changes the gap only by its square.
_SLACK = 1e-7
_CORNER = 1e300  # a curvature that stands for none at all


class Band(Loss):
    """Huber's loss has a `width` of 0. The ε-insensitive loss has a corner, and its square no `steepest` slope."""

    of_residual = True
    pearson = False
    trust = 0.0
    sgd_floor = 1e-3

    def __init__(self, width: float, curvature: float = _CORNER, steepest: float = math.inf) -> None:
        super().__init__("band", width, curvature, steepest)
        self.width, self.steepest = width, steepest
        self.smooth = curvature < _CORNER
        self.curvature_bound = curvature if self.smooth else 1.0  # a nominal one, for SGD's steps

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def curvature_fall(self, move: float) -> float:
        return math.inf if move else 1.0

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        _, slopes, curvature = self.terms(y, scores)
        predicted = slopes[:, 0] + curvature * moves[:, 0]
        too_steep = np.abs(predicted) > self.steepest * (1 + _SLACK)
        enters_band = (self.width > 0) & (predicted * slopes[:, 0] < 0)
        return curvature * (too_steep | enters_band)

    def smoothed(self, width: float) -> Loss:
        return Band(self.width, self.steepest / width, self.steepest)

    def tangents(self, y: np.ndarray, scores: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return slopes * (scores - y) - self.width * np.abs(slopes)
