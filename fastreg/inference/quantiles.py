"""Standard errors of quantile regression: Powell's sandwich, whose bread weighs each row by its density at the fit.

The densities come from a kernel on the residuals. One bandwidth cannot suit rows whose noise differs tenfold, so each
residual is first divided by its row's scale, from a regression of log |residual| on the columns. That regression need
not be right: it only sets how wide each row's kernel is.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.multiplier import Multiplier
from fastreg.inference.base import DistributionFree
from fastreg.inference.meat import Sandwich
from fastreg.inference.sandwich import make_robust, roots_under
from fastreg.problem.gram import weighted_blocks
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source, count_observations
from fastreg.runtime.pickling import pickled_by_name

_ROUNDING = 1e-13  # a residual below this share of the terms of its score is 0, and the row lies on the fit
_SAMPLE_ROWS = 50_000  # this many rows are enough for the quantiles that set the bandwidth
_SCALE_RANGE = (0.07, 100.0)  # times the median, between which |residual| is clipped, so that no outlier sets a scale
# The kernel's half-width, over that of the window that holds Hall and Sheather's share of the rows. Of 1.4 and 2,
# this covered better in simulations of skewed, heavy-tailed and uneven noise.
_WIDTH = 1.4
# Rows within the kernel, at which their density counts as much as the smooth one. In simulations, 2 left levels of ten
# rows short of their coverage, and 4 did so for noise that no linear scale describes.
_FEW_NEIGHBOURS = 3.0
_BLOCK_VALUES = 1 << 15  # values of X at a time, which stay in cache while they are whitened


@pickled_by_name
@dataclass(eq=False)
class Quantiles(DistributionFree):
    level: float = 0.5
    density: float = 1.0  # of the residuals at 0, averaged over the rows
    pinball: float = 0.0  # the mean loss
    pooled: bool = True  # whether every row was given that density

    def classical_roots(self) -> np.ndarray:
        return self.unit_roots() * (
            (self.level * (1 - self.level) * self.weight_sum / self.n_samples) ** 0.5 / self.density
        )

    def note(self) -> str:
        return " The errors assume that the residuals have one density at the quantile." if self.pooled else ""

    def facts(self) -> list[dict[str, Any]]:
        fit = {"rows": self.n_samples, "quantile": self.level, "pinball": self.pinball, "sparsity": 1 / self.density}
        return [fit | self._covariance_facts()]


class _Residuals(NamedTuple):
    """The residuals of any rows, and their scales."""

    solution: Solution
    size: float  # of the terms that a score is summed from
    centre: np.ndarray
    scale_coef: np.ndarray | None = None  # the regression of the log scale on the centred columns
    scale_level: float = 0.0
    log_range: tuple[float, float] = (0.0, 0.0)

    def of(self, data: Rows) -> np.ndarray:
        """Exactly 0 for the rows on the fit."""
        y = data.y[:, 0]
        residuals = y - data.scores(self.solution.coef, self.solution.intercept)[:, 0]
        return np.where(np.abs(residuals) <= _ROUNDING * (np.abs(y) + self.size), 0.0, residuals)

    def log_sizes(self, residuals: np.ndarray) -> np.ndarray:
        return np.log(np.clip(np.abs(residuals), *np.exp(self.log_range)))

    def scales(self, data: Rows) -> np.ndarray:
        if self.scale_coef is None:
            return np.ones(data.n_rows)
        logs = data.design.scores(self.scale_coef, np.array([self.scale_level]), self.centre, data.n_jobs)[0][:, 0]
        return np.exp(np.clip(logs, *self.log_range))


def _hall_sheather(level: float, n: int) -> float:
    """The share of the rows, on each side of the quantile, from which its density is best estimated for an interval."""
    normal = NormalDist()
    z = normal.inv_cdf(level)
    return (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)


def _sampled(residuals: _Residuals, share: float, data: Rows) -> list[np.ndarray]:
    """The scaled residuals of a random `share` of the observations, and their weights."""
    if share < 1 or data.counts is not None:
        ends = np.cumsum(data.observations)
        total = int(ends[-1])
        drawn = np.random.default_rng(data.first_row).choice(total, round(share * total), replace=False)
        data = data.take(np.searchsorted(ends, np.sort(drawn), side="right"))
    if not (data := data.counted()).n_rows:
        return []
    return [np.array([residuals.of(data) / residuals.scales(data), data.weights / data.observations])]


def _with_scales(source: Source, residuals: _Residuals, estimates: Quantiles, sample: np.ndarray) -> _Residuals:
    """Regress log |residual| on the columns, in one pass. `sample` holds some residuals that are not 0."""
    low, high = np.log(np.median(np.abs(sample)) * np.array(_SCALE_RANGE)).tolist()
    residuals = residuals._replace(log_range=(low, high))
    level = float(residuals.log_sizes(sample).mean())

    def correlations(data: Rows) -> np.ndarray:
        own = residuals.of(data)
        logs = np.where(own != 0, residuals.log_sizes(own) - level, 0.0)
        return data.design.correlations((logs * data.weights)[None], estimates.centre, data.n_jobs)

    return residuals._replace(scale_coef=estimates.factor.solve(source.total(correlations)), scale_level=level)


def _kernel(scaled: np.ndarray, width: float) -> np.ndarray:
    """Epanechnikov's."""
    return 0.75 / width * np.maximum(1 - np.square(scaled / width), 0.0)


def _width_and_density(scaled: np.ndarray, weight: np.ndarray, reach: float, ties: float) -> tuple[float, float]:
    """The kernel's half-width, and the density at 0 that it finds. Of the zeros, only the share of `ties` counts."""
    width = _WIDTH * float(np.quantile(np.abs(scaled[scaled != 0]), 2 * reach))
    return width, float(np.average(_kernel(scaled, width), weights=weight * np.where(scaled == 0, ties, 1.0)))


class _Densities(NamedTuple):
    """Each row's density at the fit."""

    residuals: _Residuals
    estimates: Quantiles
    width: float
    scaled_density: float  # that of the scaled residuals, over all rows
    on_fit: float  # what a residual of 0 counts as
    window: float  # the share of the rows that lie within the kernel

    def _leverages(self, data: Rows) -> np.ndarray:
        """At a mean weight of 1."""
        estimates = self.estimates
        roots = estimates.unit_roots() * (estimates.weight_sum / estimates.n_samples) ** 0.5

        whiten, size = Multiplier(roots[0].T), max(_BLOCK_VALUES // roots.shape[2], 64)
        blocks = weighted_blocks(data.without_targets(EMPTY), estimates.centre, size)
        return np.concatenate([np.einsum("ij,ij->i", whitened, whitened) for whitened in map(whiten, blocks)])

    def of(self, data: Rows) -> np.ndarray:
        """A row of leverage h has about 1/h others like it, as in a rare level. Where the kernel holds few of those,
        its estimate is mostly noise, and gives way to a smooth one that is never above the pooled density."""
        own, scales = self.residuals.of(data), self.residuals.scales(data)
        local = np.where(own == 0, self.on_fit, _kernel(own / scales, self.width)) / scales
        smooth = np.minimum(self.scaled_density / scales, self.estimates.density)
        trust = 1 / (1 + np.square(_FEW_NEIGHBOURS * self._leverages(data) / self.window))
        return trust * local + (1 - trust) * smooth


def _slopes(residuals: _Residuals, level: float, signed: bool, data: Rows) -> tuple[np.ndarray, float]:
    """Unless their signs matter, every row's has the size that it has on average."""
    if not signed:
        return np.full((data.n_rows, 1), (level * (1 - level)) ** 0.5), 1.0
    return (level - (residuals.of(data) <= 0))[:, None], 1.0


def quantile_estimates(problem: Problem, solution: Solution, level: float, sandwich: Sandwich) -> Quantiles | str:
    """Or why there are none."""
    source, stats = problem.training.source(""), problem.training.stats()
    assert solution.factor is not None and solution.deviance is not None
    n, centre = count_observations(source, stats.n_samples), stats.x_mean * problem.fit_intercept
    estimates = Quantiles(solution.factor, centre, n, problem.fit_intercept, stats.weight_sum, level)
    estimates.pinball, estimates.pooled = float(solution.deviance[0]) / 2 / stats.weight_sum, not sandwich
    reach, share = _hall_sheather(level, n), min(_SAMPLE_ROWS / n, 1.0)
    if reach >= min(level, 1 - level) or n <= 2 * estimates.n_parameters:
        return f"{n} rows are too few to estimate the residuals' density at the quantile {level:g}."
    size = np.abs(solution.coef[0]) @ (np.abs(stats.x_mean) + np.sqrt(stats.variance)) + abs(solution.intercept[0])
    residuals = _Residuals(solution, float(size), centre)
    scaled, weight = np.hstack(source.reduce(partial(_sampled, residuals, share)))

    # The fit passes through a row for each parameter, which says nothing of the density. Further zeros are ties.
    zeros = int(np.count_nonzero(scaled == 0))
    forced = min(estimates.n_parameters * share, zeros)
    if 2 * (zeros - forced) >= scaled.size - forced:
        return "Half of the residuals are 0, so they have no density, which standard errors need."
    ties = 1 - forced / zeros if zeros else 0.0
    estimates.density = _width_and_density(scaled, weight, reach, ties)[1]
    if sandwich:
        residuals = _with_scales(source, residuals, estimates, scaled[scaled != 0])
        scaled, weight = np.hstack(source.reduce(partial(_sampled, residuals, share)))
        width, density = _width_and_density(scaled, weight, reach, ties)
        on_fit = ties * 0.75 / width + (1 - ties) * density
        densities = _Densities(residuals, estimates, width, density, on_fit, 2 * reach)
        roots = roots_under(source, estimates, densities.of)
    else:
        roots = estimates.unit_roots() / estimates.density**0.5
    make_robust(source, estimates, sandwich, partial(_slopes, residuals, level, sandwich.correlated), roots)
    return estimates
