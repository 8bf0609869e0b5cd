"""The base of the squared-loss models, which fit from rows or from `Moments` and can be updated exactly."""

from typing import Any, Self

from fastreg.core.data import Source
from fastreg.core.moments import Moments, chunk_moments
from fastreg.models.base import LinearRegressor


class SquaredLossModel(LinearRegressor):
    _moments: Moments | None  # None after a fit that never formed them

    def _fit(self, data: Source | Moments) -> Self:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and y, or to `Moments` passed as X.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (N, D); or Moments
        y : array of shape (N,) or (N, targets)
        sample_weight : array of shape (N,), optional
            A weight of 0 drops the row.
        """
        return self._fit(self._read(X, y, sample_weight))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far, and solve again. The result is that of one fit to their `Moments`."""
        data = self._read(X, y, sample_weight)
        moments = data if isinstance(data, Moments) else data.reduce(chunk_moments)
        if self.__sklearn_is_fitted__():
            self._check_columns(moments.n_features, moments.feature_names)
            if self._moments is None:
                raise ValueError(
                    "partial_fit continues from Moments, and this model holds none: it was loaded, or its solver "
                    "formed none. Start with partial_fit instead of fit."
                )
            moments = self._moments + moments
        return self._fit(moments)
