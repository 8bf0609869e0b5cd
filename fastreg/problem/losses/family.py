"""`Family`: half the deviance of an exponential family, through a link."""

import copy
import math
from abc import abstractmethod

import numpy as np

from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.links import Link
from fastreg.problem.rows import Rows

# While a positive score moves by this share, a power of it keeps its curvature to within a third.
_RELATIVE_TRUST = 0.05


class Family(Loss):
    name: str
    link: Link
    dispersed = False  # the variance has a factor that is estimated
    quasi = False  # that factor is estimated although the distribution has none, so there is no likelihood
    canonical = False  # the observed curvature is the expected one
    allowed = "finite"  # the targets, for an error

    @abstractmethod
    def variance(self, mean: np.ndarray) -> np.ndarray:
        """At a dispersion and a weight of 1."""

    @abstractmethod
    def allows(self, y: np.ndarray) -> np.ndarray:
        """Which targets are in its range."""

    @abstractmethod
    def saturated(self, y: np.ndarray, weight: np.ndarray, dispersion: float) -> np.ndarray:
        """Each row's log-likelihood at μ = y. Less the deviance over twice the dispersion, it is that of a fit."""

    def as_quasi(self) -> "Family":
        """With the same mean and the same shape of variance, and a dispersion that is estimated."""
        twin = copy.copy(self)
        twin.name, twin.dispersed, twin.quasi = f"quasi{self.name}", True, True
        return twin

    def check_targets(self, data: Rows) -> None:
        y = data.y[:, 0]
        if not (fine := self.allows(y)).all():
            row = int(fine.argmin())
            raise ValueError(
                f"Some value(s) of y are out of the valid range of the {self.name} family: y must be {self.allowed}, "
                f"but row {data.first_row + row} has {y[row]:g}{data.place}."
            )

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            scores = self.link.score(mean)
        if not math.isfinite(scores[0]) or (self.positive_scores and scores[0] <= 0):
            raise ValueError(f"The mean of y is {mean[0]:g}, which no score gives under the {self.link.name} link.")
        return scores

    def null_curvature(self, mean: np.ndarray) -> float:
        return float(self.information(self.null_scores(mean))[0])

    def mean(self, scores: np.ndarray) -> np.ndarray:
        return self.link.mean(scores)

    def mean_slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.link.slopes(scores)

    @np.errstate(all="ignore")
    def information(self, scores: np.ndarray) -> np.ndarray:
        """The expected curvature."""
        slope, variance = self.link.slopes(scores)[0], self.variance(self.mean(scores))
        return np.where(variance > 0, slope * slope / variance, 0.0)

    @np.errstate(all="ignore")
    def deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Of each row, for targets and predictions that broadcast."""
        if not (fine := self.allows(y)).all():
            raise ValueError(f"The {self.name} deviance needs y to be {self.allowed}, but it has {y[~fine][0]:g}.")
        y, scores = np.broadcast_arrays(y, self.link.score(mean))
        values = self.terms(y.ravel(), scores.reshape(-1, 1))[0].reshape(y.shape)
        return 2 * np.where(np.isfinite(scores), values, np.where(y == mean, 0.0, np.inf))

    def curvature_fall(self, move: float) -> float:
        return math.inf if move and not self.trust else super().curvature_fall(move)

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        if not self.positive_scores:
            return super().overreach(y, scores, moves)
        return self.information(scores[:, 0]) * (np.abs(moves) > _RELATIVE_TRUST * scores)[:, 0]
