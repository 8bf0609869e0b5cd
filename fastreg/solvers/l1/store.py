"""A changing set of columns, copied out of X into one CSC buffer."""

import numpy as np

from fastreg.design.base import Design
from fastreg.kernels.compact import keep_columns
from fastreg.kernels.simd import aligned_zeros, padded


class ColumnStore:
    """Holds (X − shift)/unit for some columns, after the intercept's. Dense X needs no indices."""

    def __init__(self, design: Design, shift: np.ndarray, unit: np.ndarray, fit_intercept: bool) -> None:
        self._design, self._shift, self._unit = design, shift, unit
        n, sparse = design.shape.rows, design.shape.sparse
        self.height = n if sparse else padded(n)  # of a full column
        self.values = np.zeros(self.height * fit_intercept)
        self.values[:n] = 1.0
        self.indptr = np.array([0, self.values.size])
        self.indices = np.zeros(self.values.size + 1 if sparse else 0, np.int32)

    def append(self, columns: np.ndarray, *, final: bool = False) -> None:
        """Unless they are the `final` ones, it makes room for as many again."""
        first = int(self.indptr[-1])
        ends = first + self._design.column_ends(columns, self._shift)
        last = int(ends[-1])
        if last > self.values.size:
            capacity = last if final else 2 * last
            self.values = _moved(self.values[:first], aligned_zeros(1, capacity)[0])
            if self.indices.size:
                self.indices = _moved(self.indices[:first], np.empty(capacity, np.int32))
        self._design.gather(columns, self._shift, self._unit, self.indices[first:last], self.values[first:last])
        self.indptr = np.concatenate([self.indptr, ends])

    def keep(self, kept: np.ndarray) -> None:
        """`kept` has a flag for each column that is held. The first is the intercept's, which must be set."""
        columns = np.flatnonzero(kept)
        keep_columns(columns, self.indptr, self.indices, self.values)
        self.indptr = self.indptr[: columns.size + 1]


def _moved(used: np.ndarray, larger: np.ndarray) -> np.ndarray:
    larger[: used.size] = used
    return larger
