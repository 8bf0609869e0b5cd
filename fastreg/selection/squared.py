"""Cross-validation of squared-loss models at the price of one fit: each fold is solved and scored from moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fastreg.core.columns import column_stats
from fastreg.core.data import Arrays, Mapped, Source
from fastreg.core.factor import EPS
from fastreg.core.machine import memory_bytes
from fastreg.core.moments import Moments, Training
from fastreg.core.threads import blas_threads, parallel_map
from fastreg.selection.folds import Folds

T = TypeVar("T")


@dataclass(eq=False)
class Fold:
    training: Training
    held: Training


class FoldedData:
    """The folds of `source`, with their moments where those are cheaper than the rows."""

    def __init__(self, source: Source, folds: Folds) -> None:
        self.source, self.folds, self.whole = source, folds, Training(source)
        self.pairs: list[tuple[Moments, Moments]] | None = None
        if not isinstance(source, Arrays) or _suits_moments(source, folds.count):
            self.pairs = folds.moments(source)
            self.whole.moments = folds.whole(source, self.pairs)
        else:
            column_stats(source)  # names a bad row by its place in the whole

    def fold(self, k: int) -> Fold:
        moments = self.pairs[k] if self.pairs else (None, None)
        sides = (
            Training(self.folds.side(self.source, k, held, lazy=bool(self.pairs)), moments[held])
            for held in (False, True)
        )
        return Fold(*sides)

    def each(self, function: Callable[[Fold], T]) -> list[T]:
        """Threads pay only where kernels, not Python, take the time."""
        busy = self.whole.columns()[0] > 50 and isinstance(self.source, Arrays)
        return parallel_map(
            lambda k: function(self.fold(k)), range(self.folds.count), self.source.n_jobs if busy else 1
        )


def _suits_moments(data: Arrays, count: int) -> bool:
    d = data.n_features
    return (d <= 64 or (2 * d <= data.n_rows and d <= 3000)) and 4 * 8 * count * d * d <= memory_bytes() / 4


def mean_squares(data: Training, coefs: np.ndarray, intercepts: np.ndarray, *, exact: bool = True) -> np.ndarray:
    """The weighted mean squared residual of each of `coefs` (fits × targets × D), as fits × targets.

    Moments give it without the rows, unless the fit is so close that it cancels.
    """
    moments, rows = data.moments, data.rows
    if moments is not None:
        d, cross = moments.n_features, moments.cross_products
        with blas_threads(coefs.size * d):
            explained = np.einsum("atj,atj->at", coefs, 2 * cross[d:, :d] - coefs @ cross[:d, :d])
            level = moments.mean[d:] - intercepts - coefs @ moments.mean[:d]
            size = cross.diagonal()[d:] + (np.abs(coefs) @ np.sqrt(cross.diagonal()[:d])) ** 2
        squares = np.maximum(cross.diagonal()[d:] - explained, 0.0) + moments.weight_sum * level**2
        if rows is None or not exact or (EPS * size <= 1e-9 * squares).all():
            return squares / moments.weight_sum
    assert rows is not None
    flat = coefs.reshape(-1, coefs.shape[-1])
    used = np.flatnonzero(flat.any(axis=0))
    flat = np.ascontiguousarray(flat[:, used].T)

    def on_block(block: Arrays) -> np.ndarray:
        with blas_threads(1e6):
            residuals = (block.X[:, used] @ flat).reshape(-1, *intercepts.shape) + intercepts - block.y[:, None, :]
        return np.append(np.einsum("i,iat,iat->at", block.weights, residuals, residuals), block.weight_sum)

    sums = Mapped(rows, lambda block: block, 2048).reduce(on_block)
    if sums[-1] == 0:
        raise ValueError("A fold holds out no rows with weight. Use fewer folds.")
    return sums[:-1].reshape(intercepts.shape) / sums[-1]


def target_variance(data: Training) -> np.ndarray:
    if data.moments is not None:
        return data.moments.cross_products.diagonal()[data.moments.n_features :] / data.moments.weight_sum
    stats = column_stats(data.source(""))
    return stats.squares[stats.n_features :] / stats.weight_sum
