"""What an unpenalised fit keeps for inference. It is O(D²), holds no rows, and computes nothing until asked."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.problem.factor import Factor
from fastreg.problem.moments import Moments, fineprint, products
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.threads import blas_threads


@dataclass(eq=False)
class Estimates:
    """The sampling distribution of ``[w, the score at centre]``, with covariance ``root.T @ root`` for each score."""

    factor: Factor
    centre: np.ndarray
    n_samples: int
    fit_intercept: bool

    @property
    def roots(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def t_degrees(self) -> float:
        """The degrees of freedom of the test statistic; infinite for a normal one."""
        return math.inf

    @property
    def n_parameters(self) -> int:
        return self.factor.rank

    def log_likelihood(self) -> np.ndarray:
        raise NotImplementedError

    def facts(self) -> list[dict[str, Any]]:
        """Figures about the whole fit: one set for each target."""
        raise NotImplementedError

    def aic(self) -> np.ndarray:
        return 2 * self.n_parameters - 2 * self.log_likelihood()

    def bic(self) -> np.ndarray:
        return math.log(self.n_samples) * self.n_parameters - 2 * self.log_likelihood()

    def _criteria(self, t: int) -> dict[str, Any]:
        return {"log-likelihood": self.log_likelihood()[t], "AIC": self.aic()[t], "BIC": self.bic()[t]}

    def stderr(self) -> np.ndarray:
        """A row ``[w, b]`` for each score. A coefficient that the data do not determine has NaN."""
        errors = np.column_stack(
            [np.linalg.norm(self.roots[:, :, :-1], axis=1), self.score_stderr(np.zeros((1, self.centre.size)))[0]]
        )
        involved = self.factor.involved() % (self.centre.size + 1)
        errors[:, involved[involved < self.centre.size]] = np.nan
        return errors

    def score_stderr(self, X: np.ndarray) -> np.ndarray:
        """N × scores."""
        rows = X - self.centre
        with blas_threads(rows.size * self.roots.shape[1], None):
            return np.column_stack([np.linalg.norm(rows @ root[:, :-1].T + root[:, -1], axis=1) for root in self.roots])

    def quantile(self, level: float) -> float:
        from scipy import special

        tail = (1 - arguments.number("level", level, 0, 1, ends="()")) / 2
        return -float(special.ndtri(tail) if math.isinf(self.t_degrees) else special.stdtrit(self.t_degrees, tail))

    def p_values(self, statistics: np.ndarray) -> np.ndarray:
        from scipy import special

        far = -np.abs(statistics)
        return 2 * (special.ndtr(far) if math.isinf(self.t_degrees) else special.stdtr(self.t_degrees, far))


@dataclass(eq=False)
class Gaussian(Estimates):
    """y = Xw + b + noise of variance σ²/weight."""

    weight_sum: float
    log_weight_sum: float
    rss: np.ndarray
    tss: np.ndarray
    cov_type: str = "nonrobust"
    robust_roots: np.ndarray | None = None

    @classmethod
    def of(cls, moments: Moments, factor: Factor, rss: np.ndarray, fit_intercept: bool) -> Gaussian:
        d, tss = moments.n_features, products(moments, True).squares
        centre = moments.mean[:d]
        if not fit_intercept:
            centre, tss = np.zeros(d), tss + moments.weight_sum * moments.mean[d:] ** 2
        weights = moments.weight_sum, fineprint(moments).log_weight_sum
        return cls(factor, centre, moments.n_samples, fit_intercept, *weights, rss, tss)

    @property
    def n_parameters(self) -> int:
        return self.factor.rank + self.fit_intercept

    @property
    def residual_degrees(self) -> int:
        if self.n_samples <= self.n_parameters:
            raise UnavailableError(
                f"{self.n_samples} rows leave no degrees of freedom for {self.n_parameters} coefficients, so the "
                "noise cannot be estimated."
            )
        return self.n_samples - self.n_parameters

    @property
    def t_degrees(self) -> float:
        return self.residual_degrees if self.robust_roots is None else math.inf

    def sigma(self) -> np.ndarray:
        return np.sqrt(self.rss / self.residual_degrees)

    def unit_root(self) -> np.ndarray:
        """The root of the covariance at σ = 1."""
        root = np.zeros((self.factor.rank + 1, self.centre.size + 1))
        with blas_threads(self.factor.rank**3, None):
            root[:-1, :-1], root[-1, -1] = (self.factor.inverse_root(), self.fit_intercept / math.sqrt(self.weight_sum))
        return root

    @cached_property
    def roots(self) -> np.ndarray:
        return self.sigma()[:, None, None] * self.unit_root() if self.robust_roots is None else self.robust_roots

    def log_likelihood(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return (self.log_weight_sum - self.n_samples * (np.log(2 * np.pi * self.rss / self.n_samples) + 1)) / 2

    def facts(self) -> list[dict[str, Any]]:
        from scipy import special

        degrees, rank, out = self.residual_degrees, self.factor.rank, []
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained, f = self.rss / self.tss, (self.tss - self.rss) / rank / self.sigma() ** 2
        for t, share in enumerate(unexplained):
            facts = {"rows": self.n_samples, "residual df": degrees, "sigma": self.sigma()[t], "R-squared": 1 - share}
            facts["adjusted R-squared"] = 1 - share * (self.n_samples - self.fit_intercept) / degrees
            if self.robust_roots is None:
                facts.update({"F": f[t], "p of F": special.fdtrc(rank, degrees, f[t])})
            out.append({**facts, **self._criteria(t), "condition": self.factor.condition, "covariance": self.cov_type})
        return out


@dataclass(eq=False)
class Wald(Estimates):
    """Logistic regression, from the factor of its Hessian. Multinomial weights sum to 0 over the classes."""

    deviance: float
    null_deviance: float

    @property
    def _scores(self) -> int:
        return self.factor.size // (self.centre.size + 1)

    @property
    def n_parameters(self) -> int:
        return self.factor.rank // self._scores * max(self._scores - 1, 1)

    @cached_property
    def roots(self) -> np.ndarray:
        with blas_threads(self.factor.rank**3, None):
            roots = self.factor.inverse_root().reshape(-1, self._scores, self.centre.size + 1).transpose(1, 0, 2)
        return roots if len(roots) == 1 else roots - roots.mean(axis=0)

    def log_likelihood(self) -> np.ndarray:
        return np.array([-self.deviance / 2])

    def facts(self) -> list[dict[str, Any]]:
        return [
            {
                "rows": self.n_samples,
                "deviance": self.deviance,
                "pseudo R-squared": 1 - self.deviance / self.null_deviance,
                **self._criteria(0),
            }
        ]
