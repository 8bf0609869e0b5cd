"""What a model adds to its loss."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

NO_BOX = np.empty((2, 0))
POSITIVE = np.array([[0.0], [np.inf]])


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ_j factor_j · (l1·|s_j·w_j| + ½·l2·(s_j·w_j)²) + group·Σ_g √size·‖s·w‖_g, with s_j the column's deviation or 1.

    It is added to the weighted sum of the losses or, if it is `averaged`, to their weighted mean. A group's norm covers
    all targets, and is multiplied by the mean factor of its columns.
    """

    l1: float = 0.0
    l2: float = 0.0
    factor: np.ndarray | None = None
    standardize: bool = False
    bounds: np.ndarray | None = None  # a row of lower and a row of upper ones: for each column, or one for all
    averaged: bool = False
    variance: np.ndarray | None = None  # to standardise by, in place of the rows' own
    group: float = 0.0
    groups: np.ndarray | None = None  # each column's, numbered from 0; by default a column is a group
    anchor: np.ndarray | None = None  # w is measured from here, away from 0, which turns part of the L2 term into L1

    def __bool__(self) -> bool:
        return bool(self.l2) or not self.smooth or self.excludes

    @property
    def excludes(self) -> bool:
        """Whether some column has an infinite factor, which leaves it out at any strength."""
        return self.factor is not None and bool(np.isinf(self.factor).any())

    @property
    def smooth(self) -> bool:
        return not (self.l1 or self.group) and self.bounds is None

    def times(self, strength: float, averaged: bool | None = None) -> Penalty:
        """Spelt out, as `replace` would take a twentieth of a small fit's time."""
        l1, l2, group = [part and part * strength for part in (self.l1, self.l2, self.group)]
        averaged = self.averaged if averaged is None else averaged
        return Penalty(
            l1, l2, self.factor, self.standardize, self.bounds, averaged, self.variance, group, self.groups, self.anchor
        )

    def for_sum(self, weight_sum: float) -> Penalty:
        """The penalty that has the same optimum beside the sum of the losses."""
        return self.times(weight_sum, averaged=False) if self.averaged else self

    def for_mean(self, weight_sum: float) -> Penalty:
        return self if self.averaged else self.times(1 / weight_sum, averaged=True)

    def with_scales(self, variance: np.ndarray) -> Penalty:
        """Standardised by these variances, whatever those of the rows are."""
        return replace(self, variance=variance) if self.standardize else self

    def on(self, columns: np.ndarray) -> Penalty:
        by_column = self.factor, self.variance, self.anchor
        factor, variance, anchor = (None if each is None else each[columns] for each in by_column)
        bounds = self.bounds if self.bounds is None or self.bounds.shape[1] == 1 else self.bounds[:, columns]
        groups = None if self.groups is None else np.unique(self.groups[columns], return_inverse=True)[1]
        return replace(self, factor=factor, variance=variance, anchor=anchor, bounds=bounds, groups=groups)

    def require_columns(self, count: int) -> None:
        bounds = None if self.bounds is None or self.bounds.shape[1] == 1 else self.bounds[0]
        for name, values in ("penalty_factor", self.factor), ("bounds", bounds), ("the penalty's groups", self.groups):
            if values is not None and values.size != count:
                raise ValueError(f"{name} must hold {count} values, one for each column, not {values.size}.")

    def units(self, variance: np.ndarray) -> np.ndarray:
        """s², for each column."""
        variance = variance if self.variance is None else self.variance
        return np.where(variance > 0, variance, 1.0) if self.standardize else np.ones(variance.size)

    def weights(self, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The multipliers of |w_j| and of ½·w_j², in the user's units."""
        return self.in_units(variance.size, self.units(variance))

    def in_units(self, count: int, squared: Any = 1.0) -> tuple[Any, Any]:
        """The same for `count` columns whose s² are `squared`. What is alike in all columns may be one number."""
        self.require_columns(count)
        if self.excludes:  # `solvers/excluded.py` has taken such columns out of any fit that can do without them
            raise ValueError("This kind of fit takes no infinite penalty_factor. Leave that column out of the data.")
        factor = 1.0 if self.factor is None else self.factor
        l1, l2 = self.l1 * factor * (np.sqrt(squared) if self.standardize else squared), self.l2 * factor * squared
        return l1 if self.anchor is None else l1 + l2 * np.abs(self.anchor), l2

    def box(self, scale: np.ndarray) -> np.ndarray:
        """The bounds on scale·w as the kernels take them, with no columns if there are none."""
        return NO_BOX if self.bounds is None else np.ascontiguousarray(self.bounds * scale)


def feasible_gradients(gradient: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The size of the `gradient` at each zero coefficient, if descent is in a direction that the bounds allow."""
    return np.maximum(gradient * (box[1] > 0), -gradient * (box[0] < 0)) if box.size else np.abs(gradient)


def clipped(w: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.clip(w, box[0], box[1]) if box.size else w
