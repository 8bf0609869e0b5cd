"""Counts with the variance μ + μ²/θ, through the log link."""

import numpy as np

from fastreg.problem.losses.base import WithParameter
from fastreg.problem.losses.family import Family
from fastreg.problem.losses.links import LOG
from fastreg.problem.losses.tweedie import ONLY_ZEROS, log_factorials
from fastreg.runtime.deferred import scipy


class NegativeBinomial(Family, WithParameter):
    name, link, allowed, no_optimum = "negative_binomial", LOG, "at least 0", ONLY_ZEROS
    limits = (1e-8, 1e7)  # past the second, the family is Poisson's to within the rounding of θ's derivative

    def __init__(self, theta: float, *, fixed: bool = True) -> None:
        super().__init__("negative_binomial", theta)
        self.parameter, self.estimates = theta, None if fixed else "theta_"

    def at(self, parameter: float, *, fixed: bool = True) -> "NegativeBinomial":
        return NegativeBinomial(parameter, fixed=fixed)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean + mean * mean / self.parameter

    def allows(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        return -1.0 * (y == 0)

    def saturated(self, y: np.ndarray, weight: np.ndarray, dispersion: float) -> np.ndarray:
        theta, positive, out = self.parameter, y > 0, np.zeros(y.size)
        y = y[positive]
        ways = scipy.special.gammaln(y) - scipy.special.betaln(theta, y) - log_factorials(y)
        out[positive] = ways - y * np.log1p(theta / y) - theta * np.log1p(y / theta)
        return weight * out

    def parameter_sums(self, parameter: float, y: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        theta, mean = parameter, self.mean(scores)
        counts, places = np.unique(y, return_inverse=True)
        rise, bend = (each[places] for each in _digamma_differences(theta, counts))
        gap = (y - mean) / (mean + theta)
        first = np.sum(weight * (rise + np.log1p(np.maximum(gap, 2.0**-53 - 1)) - gap))
        second = np.sum(weight * (bend + gap * gap / (y + theta)))
        return -np.array([theta * first, theta * first + theta * theta * second])


def _digamma_differences(theta: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g(y + θ) − g(θ) and its derivative, for g(x) = ψ(x) − log x. For a large θ, the difference would cancel."""
    x = y + theta
    if theta > 1e3:
        return (
            y / (2 * x * theta) + (theta**-2 - x**-2) / 12 - (theta**-4 - x**-4) / 120,
            (x**-2 - theta**-2) / 2 + (x**-3 - theta**-3) / 6,
        )
    special = scipy.special
    return (
        special.psi(x) - special.psi(theta) - np.log1p(y / theta),
        special.polygamma(1, x) - special.polygamma(1, theta) + y / (x * theta),
    )
