"""What SGD must know about the columns to step safely on raw data: their centres, scales and overlap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastreg.design.scaling import ColumnStats
from fastreg.kernels.sgd import GAIN, L1, L2, SHIFT
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.columns import chunk_stats
from fastreg.problem.losses.base import Loss
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import serial_blas

_SAMPLE_VALUES = 100_000  # enough to tell the largest eigenvalue
_LONGEST_ROW = 200.0  # squared, in scaled columns


@dataclass(eq=False)
class Census:
    """Column statistics, and the weight of the rows that store each column."""

    stats: ColumnStats
    present: np.ndarray

    @classmethod
    def of(cls, data: Rows) -> Census:
        return cls(chunk_stats(data), data.design.presence(data.weight))

    def __add__(self, other: Census) -> Census:
        return Census(self.stats + other.stats, self.present + other.present)


def column_table(census: Census, loss: Loss, penalty: Penalty, fit_intercept: bool) -> tuple[np.ndarray, float]:
    """The kernels' `columns`, with the penalty of a dense step; and the mean squared length of a row."""
    stats, d = census.stats, census.stats.n_features
    table = aligned_zeros(4, padded(d))
    if fit_intercept:  # centring a sparse column that is half full at most doubles its values
        table[SHIFT, :d] = stats.x_mean * (census.present > stats.weight_sum / 2)
    # The kernels scale the weights to a mean of 1, and the objective does not.
    table[L1 : L2 + 1, :d] = np.array(penalty.weights(stats.variance)) * (stats.n_samples / stats.weight_sum)
    curvature = loss.curvature_bound * (stats.variance + (stats.x_mean - table[SHIFT, :d]) ** 2)
    np.divide(1.0, curvature + table[L2, :d], out=table[GAIN, :d], where=curvature > 0)
    if penalty.l2 and d > stats.n_samples and census.present.min() < stats.weight_sum / 2:
        # Thousands of rare columns, each at full gain, would force a rate too slow for the common ones.
        while (curvature * table[GAIN, :d]).sum() > _LONGEST_ROW:
            np.minimum(table[GAIN], table[GAIN].max() / 2, out=table[GAIN])
    return table, float((curvature * table[GAIN, :d]).sum()) + fit_intercept


def overlap(data: Rows, table: np.ndarray, loss: Loss, fit_intercept: bool, mean_weight: float) -> tuple[float, float]:
    """From a sample of scaled rows: the largest eigenvalue λ of their second moment, and E‖z‖⁴ / E‖z‖².

    A batch of B rows is stable at the rate 1 / (λ + E‖z‖⁴ / E‖z‖² / B) (Jain et al. 2018).
    """
    d = data.n_features
    wanted = max(256, _SAMPLE_VALUES * data.n_rows // (data.stored + data.n_rows))
    part = data.take(slice(None, None, data.n_rows // wanted | 1))
    root, weight = np.sqrt(loss.curvature_bound * table[GAIN, :d]), part.weights / mean_weight
    Z = part.design.standardized(table[SHIFT, :d], np.empty(0), np.ones(d))
    with serial_blas():
        lengths = weight * ((Z * Z) @ root**2 + fit_intercept)
        # The kernels damp the rare row that is far longer than the rest, so it need not slow them all.
        damping = np.minimum(1.0, 10 * lengths.mean() / np.maximum(lengths, 1e-300))
        weight, lengths = weight * damping, lengths * damping
        v, largest = np.random.default_rng(0).standard_normal(d + 1) + 1.0, 0.0
        for _ in range(8):
            f = weight * (Z @ (root * v[:d]) + fit_intercept * v[d]) / (part.n_rows * (np.linalg.norm(v) or 1.0))
            v = np.append(root * (Z.T @ f), fit_intercept * f.sum())
            largest = float(np.linalg.norm(v))
    return max(largest, 1.0), float((lengths**2).sum() / (lengths.sum() or 1.0))
