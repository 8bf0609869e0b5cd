"""The columns' means and spreads, and `Scaling`: how a solver sees the columns once it knows them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fastreg.design.cost import Shape
from fastreg.design.sparse import FAR
from fastreg.kernels.quasi_newton import multiply
from fastreg.runtime.pickling import pickled_by_name


@pickled_by_name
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

    @classmethod
    def of(
        cls, shape: Shape, n_samples: int, weight_sum: float, mean: np.ndarray, squares: np.ndarray,
        names: np.ndarray | None = None, flat: bool = True,
    ) -> ColumnStats:  # fmt: skip
        return cls(n_samples, shape.columns, weight_sum, mean, squares, shape.stored, shape.sparse, names, flat)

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
        return np.where(self.x_mean**2 > FAR**2 * self.variance, self.x_mean, 0.0)


class Scaling:
    """The columns Z = (X − centre)/scale, of unit mean square, and y − y_centre. With no intercept, nothing is centred.

    Kernels subtract only `shift`. Sparse X would fill in, so it loses only its far means.
    """

    def __init__(self, stats: ColumnStats, fit_intercept: bool) -> None:
        d = stats.n_features
        self.centred, self.variance, self.weight_sum = fit_intercept, stats.variance, stats.weight_sum
        mean = stats.mean if fit_intercept else np.zeros_like(stats.mean)
        self.centre, self.y_centre = mean[:d], mean[d:]
        self.shift = stats.far_means() if stats.sparse and fit_intercept else self.centre
        self.mean_square = self.variance if fit_intercept else self.variance + stats.x_mean**2
        self.scale = np.sqrt(np.where(self.mean_square > 0, self.mean_square, 1.0))

    def intercepts(self, coefs: np.ndarray, target: int | slice = slice(None)) -> np.ndarray:
        """Those that go with rows of coefficients in the user's units."""
        return self.y_centre[target] - times_vector(coefs, self.centre)


def times_vector(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """``rows[..., :len(vector)] @ vector``, which wakes no thread of BLAS and starts sooner than `einsum`."""
    out = np.empty(rows.shape[:-1])
    matrix = np.ascontiguousarray(rows).reshape(out.size, rows.shape[-1])
    assert vector.size <= matrix.shape[1]
    multiply(matrix, np.ascontiguousarray(vector), out.reshape(-1))
    return out
