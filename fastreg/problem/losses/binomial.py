"""The binomial family: y is a share of successes, and its weight the number of trials."""

import numpy as np

from fastreg.problem.losses.family import Family
from fastreg.problem.losses.links import Link
from fastreg.problem.losses.logistic import SEPARABLE
from fastreg.problem.losses.tweedie import log_factorials

LINK_NAMES = ("logit", "probit", "cloglog")
_STEEP_TRUST = 0.02  # these links' curvature changes by a factor of e over as little as 1/25 of a score
_LARGEST_HAZARD = 750.0  # e^f, past which a success's curvature under cloglog is exactly 0


class Binomial(Family):
    name, allowed = "binomial", "between 0 and 1"
    no_optimum = SEPARABLE.replace("a finite C", "a penalty")

    def __init__(self, link: Link) -> None:
        super().__init__(link.name)
        self.link = link
        self.canonical = self.pearson = link.name == "logit"
        if self.canonical:
            self.curvature_bound = 0.25
        else:
            self.trust = _STEEP_TRUST if link.name == "probit" else 0.5 / _LARGEST_HAZARD

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Under cloglog a success's curvature falls as exp(−e^f), so ever shorter steps follow its tail."""
        if self.link.name != "cloglog":
            return super().overreach(y, scores, moves)
        hazard = np.exp(np.minimum(scores[:, 0], np.log(_LARGEST_HAZARD)))
        return np.abs(self.terms(y, scores)[2]) * (np.abs(moves[:, 0]) > np.minimum(_STEEP_TRUST, 0.5 / hazard))

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def allows(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        return 1.0 * (y == 1) - (y == 0)

    def saturated(self, y: np.ndarray, weight: np.ndarray, dispersion: float) -> np.ndarray:
        mixed, out = (y > 0) & (y < 1), np.zeros(y.size)
        y, trials = y[mixed], weight[mixed]
        ways = log_factorials(trials) - log_factorials(trials * y) - log_factorials(trials * (1 - y))
        out[mixed] = ways + trials * (y * np.log(y) + (1 - y) * np.log1p(-y))
        return out
