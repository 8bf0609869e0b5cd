"""Clustered sums that the tests of instruments take from the stages, without a pass of their own.

A cluster's sum of residual·[x, 1] is linear in the residual. Each test's residual is Σ share × a stage's residual, so
its sums are Σ share × that stage's sums.
"""

import numpy as np

from fastreg.inference.correlated import Cells

_ROWS_PER_CELL = 2  # with fewer rows for each cell of all the stages, their sums would take nearly as much room as X


class StageSums:
    """A residual is given as a combination of [X, y, 1], and is known by its entries for the stages' `responses`."""

    def __init__(self, responses: np.ndarray, n_rows: int) -> None:
        self._responses, self._most_cells = responses, n_rows // (_ROWS_PER_CELL * responses.size)
        self._residuals: list[np.ndarray] = []
        self.cells: list[Cells] = []

    def record(self, residual: np.ndarray, cells: Cells) -> None:
        """Keep one stage's sums, if they are few enough."""
        if len(cells.merged()[0]) <= self._most_cells:
            self._residuals.append(residual[self._responses])
            self.cells.append(cells)

    @property
    def complete(self) -> bool:
        return len(self.cells) == self._responses.size

    def shares_in(self, residual: np.ndarray) -> np.ndarray:
        """Each stage's share in a test's residual."""
        return np.linalg.solve(np.transpose(self._residuals), residual[self._responses])
