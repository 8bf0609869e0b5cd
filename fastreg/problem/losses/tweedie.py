"""The families whose variance is a power of the mean: Gaussian (0), Poisson (1), Gamma (2), inverse Gaussian (3)."""

import math

import numpy as np

from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.family import Family
from fastreg.problem.losses.links import LINKS, LOG, Link
from fastreg.problem.losses.squared import Squared
from fastreg.runtime.deferred import scipy

NAMES = {0.0: "gaussian", 1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}
ONLY_ZEROS = (
    "The likelihood has no finite maximum: some rows with y = 0 can be fitted ever more closely, as where a level has "
    "only zeros. Use a penalty, or drop those rows or merge the level."
)
_SERIES_TERMS = 16  # terms on each side of the largest, at steps of at most 0.7 of their spread: 1e-16 is left out
_TABULATED = 1 << 16  # terms of the series whose log-gamma values are cheaper to look up


class Tweedie(Family):
    def __init__(self, power: float, link: Link = LOG) -> None:
        self.power, self.link, self.name = power, link, NAMES.get(power, "tweedie")
        self.dispersed, self.pearson = power != 1, link is LOG and power in (1, 2)
        self.allowed = "finite" if power <= 0 else "at least 0" if power < 2 else "above 0"
        self.canonical = link.exponent == 1 / (1 - power) if power != 1 else link is LOG
        if link is LOG:
            super().__init__("poisson" if power == 1 else "tweedie", power)
            self.convex, self.trust = 1 <= power <= 2, 0.5 / max(abs(1 - power), abs(2 - power), 1.0)
            self.no_optimum = ONLY_ZEROS if power < 2 else None
        else:
            super().__init__("tweedie_power_link", power, link.exponent)
            self.convex, self.trust, self.positive_scores = self.canonical, 0.0, True

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean**self.power

    def allows(self, y: np.ndarray) -> np.ndarray:
        return np.isfinite(y) if self.power <= 0 else y >= 0 if self.power < 2 else y > 0

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        return -1.0 * (y <= 0) if self.link is LOG else np.zeros(y.size)

    @np.errstate(all="ignore")
    def saturated(self, y: np.ndarray, weight: np.ndarray, dispersion: float) -> np.ndarray:
        precision, out = weight / dispersion, np.zeros(y.size)
        if self.power == 0:
            return np.log(precision / (2 * np.pi)) / 2
        positive = y > 0  # at a mean of 0, a zero is certain
        out[positive] = self._saturated_above_zero(y[positive], precision[positive])
        return out

    def _saturated_above_zero(self, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
        power = self.power
        if power == 1:
            return precision * (y * np.log(y) - y - log_factorials(y))
        if power == 2:
            return precision * (np.log(precision) - 1) - scipy.special.gammaln(precision) - np.log(y)
        if power == 3:
            return np.log(precision / (2 * np.pi * y**3)) / 2
        if not (1 < power < 2 and np.isfinite(precision).all() and precision.all()):
            return np.full(y.size, np.nan)
        own = precision * y ** (2 - power) / ((1 - power) * (2 - power))
        return own - np.log(y) + _log_series(power, y, precision)


class Gaussian(Squared, Tweedie):
    """With the identity link, which is the squared loss."""

    name, link, power = "gaussian", LINKS["identity"], 0.0
    dispersed = canonical = True

    def __init__(self) -> None:
        Loss.__init__(self, "squared")

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(y.size)


def log_factorials(y: np.ndarray) -> np.ndarray:
    """Of numbers that need not be whole. Small counts are looked up."""
    whole = np.minimum(y, _TABULATED).astype(np.int64)
    if y.size and (whole == y).all():
        return np.array([math.lgamma(k + 1) for k in range(whole.max() + 1)])[whole]
    return scipy.special.gammaln(y + 1)


def _log_series(power: float, y: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """log Σ zʲ / (j!·Γ(j·shape)) over j ≥ 1, which normalises the compound Poisson density (Dunn and Smyth 2005)."""
    shape = (2 - power) / (power - 1)
    log_z = shape * np.log(y / (power - 1)) + (1 + shape) * np.log(precision) - math.log(2 - power)
    largest = np.maximum(np.round(precision * y ** (2 - power) / (2 - power)), 1.0)
    step = np.maximum(np.floor(0.7 * np.sqrt(largest * (power - 1))), 1.0)
    reach = 2 * _SERIES_TERMS if (step == 1).any() else _SERIES_TERMS + 8

    def denominators(j: np.ndarray) -> np.ndarray:
        return np.where(j >= 1, scipy.special.gammaln(j + 1) + scipy.special.gammaln(j * shape), np.inf)

    last = (largest + reach * step).max(initial=0.0)
    table = denominators(np.arange(last + 1)) if last < _TABULATED else None

    def log_terms(j: np.ndarray) -> np.ndarray:
        return j * log_z - (denominators(j) if table is None else table[np.maximum(j, 0).astype(np.int64)])

    top = log_terms(largest)
    return top + np.log(step * sum(np.exp(log_terms(largest + k * step) - top) for k in range(-reach, reach + 1)))
