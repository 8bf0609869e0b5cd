"""Column means and variances in one O(ND) pass, for solvers that form no Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fastreg.core.data import ALL_WEIGHTS_ZERO, Arrays, Source
from fastreg.core.gram import LOSS, guess_mean, refuse_sums, refuse_underflow
from fastreg.core.threads import parallel_map, row_blocks
from fastreg.kernels.columns import dense_column_sums, sparse_column_sums
from fastreg.kernels.simd import aligned_zeros, padded


@dataclass(eq=False)
class ColumnStats:
    """The diagonal of `Moments`: `mean` and centred `squares` cover the columns of [X y]."""

    n_samples: int
    n_features: int
    weight_sum: float
    mean: np.ndarray
    squares: np.ndarray
    stored: int
    sparse: bool
    feature_names: np.ndarray | None
    flat: bool

    def __add__(self, other: ColumnStats) -> ColumnStats:
        heavy, light = (self, other) if self.weight_sum >= other.weight_sum else (other, self)
        weight = heavy.weight_sum + light.weight_sum
        share = light.weight_sum / weight if weight else 0.0
        gap = light.mean - heavy.mean
        return replace(
            self,
            n_samples=self.n_samples + other.n_samples,
            weight_sum=weight,
            mean=heavy.mean + share * gap,
            squares=heavy.squares + light.squares + heavy.weight_sum * share * gap**2,
            stored=self.stored + other.stored,
            sparse=self.sparse or other.sparse,
        )

    @property
    def x_mean(self) -> np.ndarray:
        return self.mean[: self.n_features]

    @property
    def variance(self) -> np.ndarray:
        return self.squares[: self.n_features] / self.weight_sum

    def far_means(self) -> np.ndarray:
        """The mean of each column in which leaving it would cancel, and 0 for the others."""
        return np.where(self.x_mean**2 > 16 * self.variance, self.x_mean, 0.0)

    def shift(self) -> np.ndarray:
        """What kernels subtract from X. Sparse X would fill in, so it loses only its far means."""
        return self.far_means() if self.sparse else self.x_mean.copy()


def column_stats(source: Source) -> ColumnStats:
    stats = source.reduce(chunk_stats)
    if stats.n_samples == 0:
        raise ValueError(ALL_WEIGHTS_ZERO)
    return stats


def chunk_stats(data: Arrays) -> ColumnStats:
    weight, shift = data.weight_sum, guess_mean(data)
    for _ in range(4):
        sums, raw = _sums(data, shift)
        if not np.isfinite(raw).all():
            refuse_sums(data, raw)
        move = sums / (weight or 1.0)
        mean, squares = shift + move, np.maximum(raw - move * sums, 0.0)
        cancelled = raw > LOSS * squares
        if not cancelled.any():
            break
        shift = np.where(cancelled, mean, shift)
    refuse_underflow(data, mean, raw)
    rows = int(np.count_nonzero(data.weight)) if data.weight.size else data.n_rows
    return ColumnStats(rows, data.n_features, weight, mean, squares, data.stored, data.sparse, data.names, data.flat)


def _sums(data: Arrays, shift: np.ndarray) -> np.ndarray:
    d = data.n_features
    parts = data.csr_parts(shift[:d]) if data.sparse else None

    def dense(matrix: np.ndarray, centre: np.ndarray, block: tuple[int, int]) -> np.ndarray:
        width = padded(matrix.shape[1])
        out = np.zeros((2, width))
        dense_column_sums(matrix, data.weight, centre, *block, aligned_zeros(16, min(width, 1000)), out)
        return out[:, : matrix.shape[1]]

    def run(block: tuple[int, int]) -> np.ndarray:
        if parts:
            out = np.zeros((2, d))
            sparse_column_sums(*parts, data.weight, *block, out)
        else:
            out = dense(data.X, shift, block)
        return np.hstack([out, dense(data.y, shift[d:], block)])

    blocks = row_blocks(data.n_rows, 4 + 0.7 * data.stored / data.n_rows, most=data.stored // (64 * d))
    with np.errstate(all="ignore"):
        return sum(parallel_map(run, blocks, data.n_jobs))  # type: ignore[return-value]
