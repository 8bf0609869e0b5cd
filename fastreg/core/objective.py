"""What a model minimises, apart from its data."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ_j factor_j · (l1·|s_j·w_j| + ½·l2·(s_j·w_j)²), with s_j the column's deviation or 1; optionally w ≥ 0."""

    l1: float = 0.0
    l2: float = 0.0
    factor: np.ndarray | None = None
    standardize: bool = False
    positive: bool = False

    def weights(self, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The multipliers of |w_j| and of ½·w_j², in the user's units."""
        factor = np.ones(variance.size) if self.factor is None else self.factor
        if factor.size != variance.size:
            raise ValueError(
                f"penalty_factor must hold {variance.size} values, one for each column, not {factor.size}."
            )
        squared = np.where(variance > 0, variance, 1.0) if self.standardize else 1.0
        return self.l1 * factor * np.sqrt(squared), self.l2 * factor * squared


@dataclass(frozen=True)
class Control:
    """When an iterative solver stops, and whether it reports on the way. None is the solver's own limit."""

    tol: float
    max_iter: int | None = None
    verbose: bool = False
    n_jobs: int | None = None

    def limit(self, default: int) -> int:
        return default if self.max_iter is None else self.max_iter
