"""Sandwich covariances (White; MacKinnon and White; Liang and Zeger; Cameron, Gelbach and Miller; Newey and West;
Driscoll and Kraay).

The bread is an inverse Hessian. `meat.py` sums the scores in coordinates where that is the identity.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastreg.inference.base import Estimates
from fastreg.inference.meat import Meat, RowScores, Sandwich, Slopes, meat_of
from fastreg.problem.cholesky import GRAM_NOISE, pivoted_cholesky
from fastreg.problem.gram import weighted_gram
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import column_label, listing, warn
from fastreg.runtime.threads import blas_threads

_EIGEN_ROUNDING = 1e-15  # an eigenvalue below this share of the largest is rounding
_INDEFINITE = 1e-9  # a two-way sum with an eigenvalue below minus this share of the largest is no covariance
_BLOCK_VALUES = 1 << 18  # values of X at a time, so that the temporaries stay small
_HESSIAN_CONDITION = 1e3  # up to this condition number, a Gram matrix that is whitened afterwards keeps ten digits


def whitened_gram(estimates: Estimates, root: np.ndarray, data: Rows, weight: np.ndarray) -> np.ndarray:
    """Σ weight·u·u' for u = root·[x − centre, 1]. Nearly dependent columns are whitened before they are squared."""
    centre = estimates.centre
    if estimates.factor.condition <= _HESSIAN_CONDITION:
        gram = weighted_gram(data, np.maximum(weight, 0.0), centre)
        if weight.min() < 0:
            gram -= weighted_gram(data, np.maximum(-weight, 0.0), centre)
        return root @ gram @ root.T

    def on_block(block: Rows) -> np.ndarray:
        whitened = (block.design.dense() - centre) @ root[:, :-1].T + root[:, -1]
        return (whitened.T * block.weight) @ whitened

    return data.replace(weight=weight).in_blocks(on_block, max(256, _BLOCK_VALUES // root.shape[1]))


def inverse_root(hessian: np.ndarray) -> np.ndarray:
    """R with R'R the inverse of a Hessian in whitened coordinates."""
    return pivoted_cholesky(hessian, GRAM_NOISE * np.sqrt(np.maximum(hessian.diagonal(), 0.0))).inverse_root()


def roots_under(source: Source, estimates: Estimates, curvature: Callable[[Rows], np.ndarray]) -> np.ndarray:
    """The bread of a sandwich: the roots of the inverse Hessian, if the rows have that unweighted `curvature`."""
    roots = estimates.unit_roots()

    def hessian(data: Rows) -> np.ndarray:
        return whitened_gram(estimates, roots[0], data, np.where(data.weights > 0, data.weights * curvature(data), 0.0))

    with blas_threads(roots.size * roots.shape[1], source.n_jobs):
        return inverse_root(source.total(hessian)) @ roots


def make_robust(source: Source, estimates: Estimates, sandwich: Sandwich, slopes: Slopes, roots: np.ndarray) -> None:
    """Give `estimates` that covariance. `roots` are those of the inverse Hessian, as from `Estimates.unit_roots`."""
    meat = meat_of(source, estimates, sandwich, RowScores(slopes, roots, estimates.centre, estimates.factor.condition))
    adopt_meat(source, estimates, sandwich, meat, roots)


def adopt_meat(source: Source, estimates: Estimates, sandwich: Sandwich, meat: Meat, roots: np.ndarray) -> None:
    """Give `estimates` the covariance of that `meat`, between the bread that the `roots` make."""
    with blas_threads(roots.size * roots.shape[1], source.n_jobs):
        values, vectors = np.linalg.eigh(meat.correction * meat.matrix)
        if (values[:, :1] < -_INDEFINITE * values[:, -1:]).any():
            warn(UserWarning("The two-way covariance had negative eigenvalues, which were set to 0. It is rough."))
        values = np.where(values > _EIGEN_ROUNDING * values[:, -1:], values, 0.0)
        classical = estimates.stderr()
        robust_roots = (vectors * np.sqrt(values)[:, None, :]).transpose(0, 2, 1) @ roots
    estimates.robust_roots = robust_roots[: len(classical)]  # a further score is a nuisance, such as Huber's scale
    del estimates.roots
    estimates.cov_type, estimates.clusters, estimates.lags = sandwich.cov_type, meat.clusters, meat.lags
    lost = np.flatnonzero((np.isnan(estimates.stderr()) & ~np.isnan(classical)).any(axis=0))
    if lost.size:
        _warn_of_lost(sandwich.cov_type, lost.tolist(), source.head())


def _warn_of_lost(cov_type: str, lost: list[int], head: Rows) -> None:
    labels = listing([column_label(j, head.names) if j < head.n_features else "the intercept" for j in lost])
    unit = {"cluster": "cluster", "DK": "period"}.get(cov_type, "row")
    warn(UserWarning(
        f"cov_type={cov_type!r} gives no standard error for {labels}: the fit matches each {unit} that bears on "
        f"them exactly, as it does where a column marks one {unit}. They are NaN."
    ))  # fmt: skip


def residual_slopes(coef: np.ndarray, centre: np.ndarray, level: np.ndarray, data: Rows) -> tuple[np.ndarray, float]:
    """Those of least squares. `level` is the score at the centre."""
    return (data.y - level) - data.design.scores(coef, 0 * level, centre, data.n_jobs)[0], 1.0
