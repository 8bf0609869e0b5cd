"""Sandwich errors of Huber's regression.

The coefficients and the scale σ are estimated together. Under skewed noise an error in σ moves the fit, so σ enters
the sandwich as a second score, which is the same for every row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.inference.base import DistributionFree
from fastreg.inference.meat import Sandwich
from fastreg.inference.sandwich import inverse_root, make_robust, whitened_gram
from fastreg.problem.moments import Training
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, count_observations
from fastreg.runtime.machine import square_fits
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import column_factor

# Of an inlier's curvature. An outlier has none, so a coefficient that rests on outliers alone is not determined:
# this gives it an enormous error, where a singular Hessian would give it none.
_OUTLIER_CURVATURE = 1e-9
_LEAST_INLIERS = 2  # for each parameter: with fewer, the fit all but passes through them, and σ is near 0


@pickled_by_name
@dataclass(eq=False)
class HuberEstimates(DistributionFree):
    scale: float = 1.0

    def classical_roots(self) -> np.ndarray:
        return self.unit_roots() * (self.scale * (self.weight_sum / self.n_samples) ** 0.5)

    def facts(self) -> list[dict[str, Any]]:
        return [{"rows": self.n_samples, "scale": self.scale, **self._covariance_facts()}]


def _standardised(solution: Solution, data: Rows) -> np.ndarray:
    """The residuals over σ."""
    return (data.y - data.scores(solution.coef, solution.intercept))[:, 0] / solution.attributes["scale_"]


def _slopes(solution: Solution, epsilon: float, data: Rows) -> tuple[np.ndarray, float]:
    """Minus the derivatives of a row's loss, in its score and in σ."""
    clipped = np.clip(_standardised(solution, data), -epsilon, epsilon)
    return np.array([clipped, (clipped * clipped - 1) / 2]).T, 1.0


class _HessianSums(NamedTuple):
    """σ times the Hessian is Σ weight·[u, z][u, z]' over the inliers, for whitened rows u and residuals z over σ."""

    uu: np.ndarray
    uz: np.ndarray
    zz: float
    weight: float
    z: float
    inliers: int

    def __add__(self, other: Any) -> _HessianSums:
        return _HessianSums(*(a + b for a, b in zip(self, other, strict=True)))


def _hessian_sums(
    solution: Solution, epsilon: float, estimates: HuberEstimates, root: np.ndarray, data: Rows
) -> _HessianSums:
    z = _standardised(solution, data)
    inside = np.abs(z) <= epsilon
    z, weight = np.where(inside, z, 0.0), data.weights * inside
    weighted_z = weight * z
    sums = np.append(data.design.correlations(weighted_z[None], estimates.centre, data.n_jobs), weighted_z.sum())
    return _HessianSums(
        uu=whitened_gram(estimates, root, data, np.maximum(weight, _OUTLIER_CURVATURE * data.weights)),
        uz=root @ sums,
        zz=float(np.einsum("i,i", weighted_z, z)),
        weight=weight.sum(),
        z=sums[-1],
        inliers=int((data.observations * inside).sum()),
    )


def huber_estimates(problem: Problem, solution: Solution, epsilon: float, sandwich: Sandwich) -> HuberEstimates | str:
    """Or why there are none."""
    source, scale = problem.training.source(""), solution.attributes["scale_"]
    if not (solution.result.converged and square_fits(solution.coef.size)):
        return "Inference needs the Hessian at the optimum, which this fit did not reach."
    columns = source.map(Rows.without_targets)
    moments = Training(columns).summed()
    factor, centre = column_factor(moments, columns, problem.fit_intercept), moments.mean * problem.fit_intercept
    n = count_observations(source, moments.n_samples)
    estimates = HuberEstimates(factor, centre, n, problem.fit_intercept, moments.weight_sum, scale)
    root = estimates.unit_roots()[0]
    with blas_threads(root.size * len(root), source.n_jobs):
        sums = source.total(partial(_hessian_sums, solution, epsilon, estimates, root))
        if sums.inliers < _LEAST_INLIERS * estimates.n_parameters:
            return f"{sums.inliers} rows lie within epsilon·scale_ of the fit, which is too few for standard errors."
        uu, uz = sums.uu, sums.uz
        if not sandwich:  # every row has the same distribution of z, so the sums over rows factor
            uu = np.eye(len(root)) * (sums.weight / moments.weight_sum)
            uz = root @ np.append(moments.mean - centre, 1.0) * sums.z
        inverse = inverse_root(np.block([[uu, uz[:, None]], [uz, sums.zz]]) / scale)
        roots = np.zeros((2, len(inverse), root.shape[1]))
        roots[0], roots[1, :, -1] = inverse[:, :-1] @ root, inverse[:, -1]
    make_robust(source, estimates, sandwich, partial(_slopes, solution, epsilon), roots)
    return estimates
