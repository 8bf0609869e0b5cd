"""Sandwich covariances (White; MacKinnon and White; Liang and Zeger), from one more pass over the rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.inference.estimates import Gaussian
from fastreg.problem.gram import weighted_blocks
from fastreg.problem.rows import Mapped, Rows, Source
from fastreg.runtime.errors import column_label, listing, warn
from fastreg.runtime.threads import blas_threads

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
_EIGEN_ROUNDING = 1e-15  # of the largest eigenvalue
_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}


@dataclass
class _Clusters:
    """Each cluster's summed scores. Parts are merged once they have doubled, which keeps the work linear."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: _Clusters) -> _Clusters:
        both = _Clusters(self.parts + other.parts)
        return (
            _Clusters([both.merged()]) if sum(len(part[0]) for part in both.parts) > 2 * len(both.parts[0][0]) else both
        )

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        labels, values = map(np.concatenate, zip(*self.parts, strict=True))
        order = np.argsort(labels, kind="stable")
        distinct, starts = np.unique(labels[order], return_index=True)
        return distinct, np.add.reduceat(values[order], starts)


def _meat(cov_type: str, shift: np.ndarray, root: np.ndarray, coef: np.ndarray, data: Rows) -> np.ndarray | _Clusters:
    """Σ s·s' for the scores s = weight·residual·root·z, in which the fit's own covariance is the identity."""
    d, width = data.n_features, shift.size
    block = next(weighted_blocks(data, shift, data.n_rows))
    with blas_threads(block.size * d, data.n_jobs):
        whitened = block[:, :d] @ root[:, :d].T + block[:, width, None] * root[:, d]
        residuals = block[:, d:width] - block[:, :d] @ coef.T
        if cov_type in _LEVERAGE_POWER:
            free = 1 - np.einsum("ij,ij->i", whitened, whitened)
            if free.min() < 1e-10:
                raise ValueError(
                    f"cov_type={cov_type!r} divides by 1 − leverage, and row {data.first_row + free.argmin()} has "
                    "leverage 1: "
                    "it alone determines a coefficient. Use 'HC1', or drop that row's column."
                )
            residuals /= free[:, None] ** _LEVERAGE_POWER[cov_type]
        scores = residuals[:, :, None] * whitened[:, None, :]
        if cov_type != "cluster":
            return scores.transpose(1, 2, 0) @ scores.transpose(1, 0, 2)
    if data.groups is None:
        raise ValueError(
            "cov_type='cluster' needs each row's cluster: pass groups= to fit, or as the fourth item of every chunk."
        )
    return _Clusters([(data.groups[data.weights > 0], scores[data.weights > 0])])


def make_robust(source: Source, estimates: Gaussian, shift: np.ndarray, coef: np.ndarray) -> None:
    """Give `estimates` the covariance of its `cov_type`. `shift` is the mean of [X y], or zeros with no intercept."""
    root, n, cov_type = estimates.unit_root(), estimates.n_samples, estimates.cov_type
    blocks = Mapped(source, lambda chunk: chunk, max(256, (1 << 18) // (shift.size * len(coef))))
    meat = blocks.reduce(partial(_meat, cov_type, shift, root, coef))
    correction = n / estimates.residual_degrees if cov_type == "HC1" else 1.0
    with blas_threads(root.size * len(root), source.n_jobs):
        if isinstance(meat, _Clusters):
            sums = meat.merged()[1]
            if len(sums) < 2:
                raise ValueError("cov_type='cluster' needs at least two clusters in groups.")
            estimates.clusters = len(sums)
            correction = len(sums) / (len(sums) - 1) * (n - 1) / estimates.residual_degrees
            meat = sums.transpose(1, 2, 0) @ sums.transpose(1, 0, 2)
        values, vectors = np.linalg.eigh(correction * meat)
        values = np.where(values > _EIGEN_ROUNDING * values[:, -1:], values, 0.0)
        classical = estimates.stderr()
        estimates.robust_roots = (vectors * np.sqrt(values)[:, None, :]).transpose(0, 2, 1) @ root
    del estimates.roots
    lost = np.flatnonzero((np.isnan(estimates.stderr()) & ~np.isnan(classical)).any(axis=0))
    if lost.size:
        names, d = source.head().names, estimates.centre.size
        labels = listing([column_label(j, names) if j < d else "the intercept" for j in lost.tolist()])
        unit = "cluster" if cov_type == "cluster" else "row"
        warn(UserWarning(
            f"cov_type={cov_type!r} gives no standard error for {labels}: the fit matches each {unit} that bears on "
            f"them exactly, as it does where a column marks one {unit}. They are NaN."
        ))  # fmt: skip
