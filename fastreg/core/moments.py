"""`Moments`: everything that a squared-loss model needs to know about its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import ALL_WEIGHTS_ZERO, Arrays, Source
from fastreg.core.gram import centred_sums
from fastreg.core.inputs import require_same_names


@dataclass(eq=False, repr=False)
class Moments:
    """The row count, weight sum, means and centred cross-products of ``[X y]``, in float64.

    Make them with `from_arrays`, merge them with ``+``, and pass them to ``fit`` in place of X and y.
    Their size is (D + targets)², whatever the number of rows.

    Attributes
    ----------
    n_samples : int
        Rows with a weight above zero.
    n_features : int
        Columns of X. The targets follow them in `mean` and `cross_products`.
    weight_sum : float
    mean : ndarray of shape (D + targets,)
    cross_products : ndarray of shape (D + targets, D + targets)
        Σ w (z − mean)(z − mean)' over the rows z of ``[X y]``.
    feature_names : ndarray of str, or None

    Examples
    --------
    >>> from fastreg import LinearRegression, Moments
    >>> monday = Moments.from_arrays([[0.0], [1.0]], [1.0, 3.0])
    >>> tuesday = Moments.from_arrays([[2.0], [3.0]], [5.0, 7.0])
    >>> LinearRegression().fit(monday + tuesday).coef_.round(12)
    array([2.])
    """

    n_samples: int
    n_features: int
    weight_sum: float
    mean: np.ndarray
    cross_products: np.ndarray
    feature_names: np.ndarray | None
    _mean_low: np.ndarray  # the rounding error of `mean`: merging timestamps needs it
    _log_weight_sum: float  # for the Gaussian likelihood
    _epsilon: float  # the precision that X was stored in
    _flat: bool  # y was a vector

    @classmethod
    def from_arrays(cls, X: Any, y: Any, sample_weight: Any = None, *, n_jobs: int | None = None) -> Moments:
        """Read the rows once. X is dense in any layout, memory-mapped, sparse or a frame; it may have no rows."""
        return chunk_moments(Arrays.validate(X, y, sample_weight, n_jobs=arguments.jobs(n_jobs), allow_empty=True))

    @property
    def n_targets(self) -> int:
        return self.mean.size - self.n_features

    def __add__(self, other: Moments) -> Moments:
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        if not isinstance(other, Moments):
            return NotImplemented
        names = self._common_names(other)
        heavy, light = (self, other) if self.weight_sum >= other.weight_sum else (other, self)
        weight = heavy.weight_sum + light.weight_sum
        share = light.weight_sum / weight if weight else 0.0
        gap = (light.mean - heavy.mean) + (light._mean_low - heavy._mean_low)
        move = heavy._mean_low + share * gap
        mean = heavy.mean + move
        scaled = gap * np.sqrt(heavy.weight_sum * share)
        cross = heavy.cross_products + light.cross_products
        cross += np.outer(scaled, scaled)
        return replace(
            heavy,
            n_samples=self.n_samples + other.n_samples,
            weight_sum=weight,
            mean=mean,
            cross_products=cross,
            feature_names=names,
            _mean_low=move - (mean - heavy.mean),
            _log_weight_sum=self._log_weight_sum + other._log_weight_sum,
            _epsilon=max(self._epsilon, other._epsilon),
            _flat=self._flat and other._flat,
        )

    def __radd__(self, other: int) -> Moments:
        """Lets the built-in ``sum`` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Moments(n_samples={self.n_samples}, n_features={self.n_features}, n_targets={self.n_targets})"

    def _common_names(self, other: Moments) -> np.ndarray | None:
        if (self.n_features, self.n_targets) != (other.n_features, other.n_targets):
            raise ValueError(f"Cannot add {other!r} to {self!r}: their features or targets differ in number.")
        if self.feature_names is None:
            return other.feature_names
        require_same_names(self.feature_names, other.feature_names)
        return self.feature_names

    def _products(self, centred: bool) -> np.ndarray:
        """Cross-products about the means or about zero. Do not write to them."""
        if centred:
            return self.cross_products
        return self.cross_products + self.weight_sum * np.outer(self.mean, self.mean)

    def _variance(self) -> np.ndarray:
        return self.cross_products.diagonal()[: self.n_features] / self.weight_sum


def chunk_moments(data: Arrays) -> Moments:
    rows, log_weight = data.n_rows, 0.0
    if data.weight.size:
        rows = int(np.count_nonzero(data.weight))
        for start in range(0, data.n_rows, 1 << 16):
            part = data.weight[start : start + (1 << 16)]
            log_weight += float(np.log(part if rows == data.n_rows else part[part > 0]).sum())
    if data.n_rows:
        weight, mean, low, cross = centred_sums(data)
    else:
        width = data.n_features + data.y.shape[1]
        weight, mean, low, cross = 0.0, np.zeros(width), np.zeros(width), np.zeros((width, width))
    return Moments(rows, data.n_features, weight, mean, cross, data.names, low, log_weight, data.epsilon, data.flat)


@dataclass(eq=False)
class Training:
    """What a model is fitted to: rows, their moments, or both."""

    rows: Source | None
    moments: Moments | None = None

    def summed(self) -> Moments:
        """The moments, from one pass if they are not yet known."""
        if self.moments is None:
            self.moments = self.source("").reduce(chunk_moments)
        if self.moments.n_samples == 0:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return self.moments

    def source(self, needed_by: str) -> Source:
        if self.rows is None:
            raise ValueError(f"{needed_by} needs the rows themselves, which Moments and partial_fit do not keep.")
        return self.rows

    def columns(self) -> tuple[int, np.ndarray | None, int, bool]:
        """The number of features, their names, the number of targets, and whether y was a vector."""
        if self.moments is not None:
            return (self.moments.n_features, self.moments.feature_names, self.moments.n_targets, self.moments._flat)
        head = self.source("").head()
        return head.n_features, head.names, head.y.shape[1], head.flat
