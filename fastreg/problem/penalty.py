"""What a model adds to its loss."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ_j factor_j · (l1·|s_j·w_j| + ½·l2·(s_j·w_j)²), with s_j the column's deviation or 1; optionally w ≥ 0.

    It is added to the weighted sum of the losses or, if it is `averaged`, to their weighted mean.
    """

    l1: float = 0.0
    l2: float = 0.0
    factor: np.ndarray | None = None
    standardize: bool = False
    positive: bool = False
    averaged: bool = False
    variance: np.ndarray | None = None  # to standardise by, in place of the rows' own

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2 or self.positive)

    @property
    def smooth(self) -> bool:
        return not (self.l1 or self.positive)

    def times(self, strength: float) -> Penalty:
        l1, l2 = (part and part * strength for part in (self.l1, self.l2))
        return Penalty(l1, l2, self.factor, self.standardize, self.positive, self.averaged, self.variance)

    def for_sum(self, weight_sum: float) -> Penalty:
        """The penalty that has the same optimum beside the sum of the losses."""
        return replace(self.times(weight_sum), averaged=False) if self.averaged else self

    def for_mean(self, weight_sum: float) -> Penalty:
        return self if self.averaged else replace(self.times(1 / weight_sum), averaged=True)

    def with_scales(self, variance: np.ndarray) -> Penalty:
        """Standardised by these variances, whatever those of the rows are."""
        return replace(self, variance=variance) if self.standardize else self

    def on(self, columns: np.ndarray) -> Penalty:
        factor, variance = (None if each is None else each[columns] for each in (self.factor, self.variance))
        return replace(self, factor=factor, variance=variance)

    def require_columns(self, count: int) -> None:
        if self.factor is not None and self.factor.size != count:
            raise ValueError(f"penalty_factor must hold {count} values, one for each column, not {self.factor.size}.")

    def weights(self, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The multipliers of |w_j| and of ½·w_j², in the user's units."""
        self.require_columns(variance.size)
        factor = np.ones(variance.size) if self.factor is None else self.factor
        variance = variance if self.variance is None else self.variance
        squared = np.where(variance > 0, variance, 1.0) if self.standardize else 1.0
        return self.l1 * factor * np.sqrt(squared), self.l2 * factor * squared
