"""The estimates of least squares."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.inference.base import Centred
from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.moments import Moments, fineprint, products
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.pickling import pickled_by_name

COUNTS = " Weights are counts: a row of weight 2 is as two rows."
PRECISIONS = " Weights are precisions, not counts of rows: a row's noise has the variance sigma² / weight."
SAMPLING_WEIGHTS = " Weights are sampling weights: each row is one observation."
_IN_SPAN = 1e-12  # the share of a column of ones that the other columns may leave unexplained, and still hold it


@pickled_by_name
@dataclass(eq=False)
class Gaussian(Centred):
    """y = Xw + b + noise of variance σ²/weight."""

    log_weight_sum: float
    rss: np.ndarray
    tss: np.ndarray
    own_constant: bool = False  # with no intercept, whether the columns span one; `tss` is then about the mean

    @classmethod
    def of(cls, moments: Moments, factor: TriangularFactor, rss: np.ndarray, fit_intercept: bool) -> Gaussian:
        d, tss = moments.n_features, products(moments, True).squares
        centre, own_constant = moments.mean[:d], False
        if not fit_intercept:
            own_constant = bool(1 - moments.weight_sum * factor.solve(centre[None])[0] @ centre < _IN_SPAN)
            centre, tss = np.zeros(d), tss + (not own_constant) * moments.weight_sum * moments.mean[d:] ** 2
        weights = moments.weight_sum, fineprint(moments).log_weight_sum
        return cls(factor, centre, moments.n_samples, fit_intercept, *weights, rss, tss, own_constant=own_constant)

    @property
    def has_sigma(self) -> bool:
        return True

    def note(self) -> str:
        if self.weight_sum == self.n_samples and self.log_weight_sum == 0:
            return ""
        return PRECISIONS if self.robust_roots is None else SAMPLING_WEIGHTS

    def sigma(self) -> np.ndarray:
        return np.sqrt(self.rss / self.residual_degrees)

    def classical_roots(self) -> np.ndarray:
        return self.sigma()[:, None, None] * self.unit_roots()

    def log_likelihood(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return (self.log_weight_sum - self.n_samples * (np.log(2 * np.pi * self.rss / self.n_samples) + 1)) / 2

    def facts(self) -> list[dict[str, Any]]:
        from scipy import special

        degrees, rank, out = self.residual_degrees, self.factor.rank - self.own_constant, []
        centred = self.fit_intercept or self.own_constant or self.absorbed > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained = self.rss / (self.whole_deviance or self.tss)
            f = (self.tss - self.rss) / rank / self.sigma() ** 2
        for t, share in enumerate(unexplained):
            facts: dict[str, Any] = {"rows": self.n_samples, "residual df": degrees, "sigma": self.sigma()[t]}
            facts["R-squared"] = 1 - share
            facts["adjusted R-squared"] = 1 - share * (self.n_samples - centred) / degrees
            if self.absorbed:
                facts["within R-squared"] = 1 - self.rss[t] / (self.tss[t] or np.nan)
            if not centred:
                facts["R-squared and F"] = "uncentred"
            if self.compares_deviances:
                facts.update({"F": f[t], "p of F": special.fdtrc(rank, degrees, f[t])})
            out.append({**facts, **self._criteria(t), "condition": self.factor.condition, **self._covariance_facts()})
        return out


@pickled_by_name
@dataclass(eq=False)
class TwoStage(Gaussian):
    """Of two-stage least squares. The factor is that of the fitted columns, and `rss` of the true ones' residuals."""

    tests: dict[str, float] = field(default_factory=dict)  # of the instruments, as the summary shows them

    @property
    def compares_deviances(self) -> bool:
        return False

    def log_likelihood(self) -> np.ndarray:
        raise UnavailableError("Two-stage least squares maximises no likelihood.")

    def _criteria(self, t: int) -> dict[str, Any]:
        return dict(self.tests)

    def note(self) -> str:
        note = (
            super().note() + " Two-stage least squares. Wu-Hausman tests whether the instrumented terms are exogenous"
        )
        name = next((name for name in ("Sargan", "Hansen J") if name in self.tests), None)
        return note + (f", and {name} the over-identifying restrictions." if name else ".")
