"""Standard errors of quantile regression, from a kernel density at 0 with Hall and Sheather's bandwidth."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from fastreg.inference.estimates import Centred
from fastreg.inference.robust import Sandwich, make_robust
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import UnavailableError

_ON_FIT = 1e-9  # of the bandwidth: a residual this small is 0
_LEAST_SPREAD = 1e-12  # of the targets' deviation


@dataclass(eq=False)
class Quantiles(Centred):
    level: float = 0.5
    density: float = 1.0
    pinball: float = 0.0  # the mean loss

    @property
    def t_degrees(self) -> float:
        return self.residual_degrees

    def classical_roots(self) -> np.ndarray:
        return self.unit_roots() * (
            (self.level * (1 - self.level) * self.weight_sum / self.n_samples) ** 0.5 / self.density
        )

    def log_likelihood(self) -> np.ndarray:
        raise UnavailableError("Quantile regression assumes no distribution, so it has no likelihood.")

    def note(self) -> str:
        return " The errors assume that the residuals have one density at the quantile."

    def facts(self) -> list[dict[str, Any]]:
        return [{"rows": self.n_samples, "quantile": self.level, "pinball": self.pinball, "sparsity": 1 / self.density}]


def _residuals(solution: Solution, data: Rows) -> np.ndarray:
    return data.y - data.scores(solution.coef, solution.intercept)


def _slopes(solution: Solution, level: float, tiny: float, data: Rows, centred: np.ndarray) -> tuple[np.ndarray, float]:
    return level - (_residuals(solution, data) <= tiny), 1.0


def quantile_estimates(problem: Problem, solution: Solution, level: float) -> Quantiles | str:
    """Or why there are none."""
    source, stats, normal = problem.training.source(""), problem.training.stats(), NormalDist()
    assert solution.factor is not None and solution.deviance is not None
    parts = source.reduce(lambda data: [(_residuals(solution, data)[:, 0], data.weights.copy())])
    r, weight = (np.concatenate(each) for each in zip(*parts, strict=True))
    r, weight, z, n = r[weight > 0], weight[weight > 0], normal.inv_cdf(level), stats.n_samples
    reach = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    if reach >= min(level, 1 - level) or n <= solution.factor.rank + problem.fit_intercept:
        return f"{n} rows are too few to estimate the residuals' density at the quantile {level:g}."
    deviation = float(np.sqrt(stats.squares[-1] / stats.weight_sum))
    spread = min(deviation, float(np.diff(np.quantile(r, [0.25, 0.75]))[0]) / 1.34)
    if spread <= _LEAST_SPREAD * deviation:
        return "Half of the residuals are equal, so they have no density, which standard errors need."
    width = spread * (normal.inv_cdf(level + reach) - normal.inv_cdf(level - reach))
    density = float(np.sum(weight * np.maximum(1 - (r / width) ** 2, 0.0))) * 0.75 / (width * stats.weight_sum)
    centre, pinball = stats.x_mean * problem.fit_intercept, float(solution.deviance[0]) / 2 / stats.weight_sum
    estimates = Quantiles(solution.factor, centre, n, problem.fit_intercept, stats.weight_sum, level, density, pinball)
    slopes = partial(_slopes, solution, level, _ON_FIT * width)
    make_robust(
        source,
        estimates,
        Sandwich("HC0"),
        lambda data, centred: (slopes(data, centred)[0] / density, 1.0),
        estimates.unit_roots(),
    )
    return estimates
