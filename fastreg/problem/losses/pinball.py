"""q·(y − f) above the fit, and (1 − q)·(f − y) below it. Its minimum is the quantile q."""

import numpy as np

from fastreg.problem.losses.base import Loss


class Pinball(Loss):
    of_residual = True
    smooth = pearson = False

    def __init__(self, quantile: float) -> None:
        super().__init__("pinball", quantile)
        self.quantile = quantile

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def slope_range(self) -> tuple[float, float]:
        return -self.quantile, 1 - self.quantile

    def of_predictions(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (y - predicted) * (self.quantile - (y < predicted))
