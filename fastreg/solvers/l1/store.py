"""A changing set of columns, copied out of X into one CSC buffer."""

import numpy as np

from fastreg.design.base import EMPTY, Design
from fastreg.kernels.compressed import compressed_arrays


class ColumnStore:
    """Holds (X − shift)/unit for some columns, after the intercept's. Dense X needs no indices."""

    def __init__(self, design: Design, shift: np.ndarray, unit: np.ndarray, fit_intercept: bool) -> None:
        self._design, self._shift, self._unit = design, shift, unit
        ones = design.shape.rows * fit_intercept
        self.indptr, self.values = np.array([0, ones]), np.ones(ones)
        self.indices = np.zeros(ones + 1 if design.shape.sparse else 0, np.int32)

    def append(self, columns: np.ndarray, *, final: bool = False) -> None:
        """Unless they are the `final` ones, it makes room for as many again."""
        indptr, indices, values = compressed_arrays(self._design.gather(columns, self._shift, EMPTY, self._unit))
        first, last = self.indptr[-1], self.indptr[-1] + indptr[-1]
        if last > self.values.size:
            capacity = last if final else 2 * last
            self.values = _enlarged(self.values, first, capacity)
            self.indices = _enlarged(self.indices, first, capacity) if self.indices.size else self.indices
        self.values[first:last] = values
        self.indices[first:last] = indices
        self.indptr = np.concatenate([self.indptr, first + indptr[1:]])

    def keep(self, kept: np.ndarray) -> None:
        """`kept` has a flag for each column that is held. The first is the intercept's, which must be set."""
        sizes = np.diff(self.indptr)
        stored = np.repeat(kept, sizes)
        self.indptr = np.append(0, np.cumsum(sizes[kept]))
        for buffer in (self.values, self.indices) if self.indices.size else (self.values,):
            buffer[: self.indptr[-1]] = buffer[: stored.size][stored]


def _enlarged(buffer: np.ndarray, used: int, capacity: int) -> np.ndarray:
    larger = np.empty(capacity, buffer.dtype)
    larger[:used] = buffer[:used]
    return larger
