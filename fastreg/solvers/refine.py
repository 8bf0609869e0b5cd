"""Iterative refinement of least squares and ridge, with residuals and X'r in double-double."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.kernels.normal_equations import correction
from fastreg.problem.cholesky import EPS, TriangularFactor
from fastreg.problem.moments import Moments, fineprint, products
from fastreg.problem.rows import Rows, Source, merge_all
from fastreg.runtime.threads import parallel_map, row_blocks

_MOST_STEPS = 12  # steps of refinement, each of which gains several digits unless the factor is of no use


@dataclass
class _ResidualSums:
    """Σ w·r·[x 1] as rows of high and low parts, and Σ w·r²."""

    pairs: np.ndarray
    rss: float

    def __add__(self, other: _ResidualSums) -> _ResidualSums:
        a, b = self.pairs[0], other.pairs[0]
        high = a + b
        part = high - a
        low = (a - (high - part)) + (b - part) + self.pairs[1] + other.pairs[1]
        return _ResidualSums(np.array([high, low]), self.rss + other.rss)


def _residual_sums(coef: np.ndarray, target: int, data: Rows) -> _ResidualSums:
    y = np.ascontiguousarray(data.y[:, target])

    def run(block: tuple[int, int]) -> _ResidualSums:
        return _ResidualSums(*data.design.residual_sums(y, data.weight, coef, block))

    return merge_all(parallel_map(run, row_blocks(data.n_rows, 3 + 2 * data.stored / data.n_rows), data.n_jobs))


def refine(
    source: Source,
    moments: Moments,
    factor: TriangularFactor,
    ridge: np.ndarray,
    fit_intercept: bool,
    coef: np.ndarray,
    target: int,
    rate: float,
    enough: float,
) -> tuple[float, float, int]:
    """Improve ``coef = [w, b]`` in place by w += (R'R)⁻¹(X'r − ridge·w), one pass over the data a step.

    Each step should shrink the error by `rate`, until it is small `enough`.

    Returns the relative error left, the residual sum of squares and the number of steps.
    """
    d = moments.n_features
    mean, low = (moments.mean, fineprint(moments).mean_low) if fit_intercept else (np.zeros(d), np.zeros(d))
    kept = np.arange(d) if factor.kept is None else factor.kept.astype(np.int64)
    system = mean, low, ridge, np.ascontiguousarray(factor.upper.T), factor.scale, kept
    solved, step = np.empty(d), np.zeros(d + 1)
    floor = EPS**2 * products(moments, True).squares.item(target)
    previous = np.inf
    for steps in range(1, _MOST_STEPS + 1):
        sums = source.reduce(partial(_residual_sums, coef, target))
        moved, current, fall, shift = correction(sums.pairs, *system, coef, solved, step)
        size = (moved / (current + floor or 1.0)) ** 0.5
        if size > previous:  # only rounding is left, or the factor is too poor to converge
            return size, sums.rss, steps
        rss = sums.rss - fall
        if fit_intercept:
            residual = sums.pairs.item(0, d) + sums.pairs.item(1, d)
            step[d] = residual / moments.weight_sum - shift
            rss -= residual * residual / moments.weight_sum
        coef += step
        if size * rate < enough or size > previous / 2:
            break
        previous = size
    return max(size * (rate if size <= previous / 2 or size == previous else 1.0), EPS), max(rss, 0.0), steps
