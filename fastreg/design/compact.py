"""Sparse X without its empty columns. In text, a vector with a value for every word would outweigh X itself."""

from typing import Any

import numpy as np

from fastreg.kernels.compact import compact_rows


class Compact:
    """`matrix` has the columns that are `kept`.

    With `merge`, the columns that hold a single value become one for each row, after the others. Under an even L2
    penalty that changes nothing: their coefficients are in proportion to their values.
    """

    def __init__(self, rows: Any, counts: np.ndarray, *, merge: bool) -> None:
        """`rows` is X in CSR form, with under 2³¹ values. `counts` has the number of values in each of its columns."""
        self.n_columns, self.kept = counts.size, np.flatnonzero(counts > merge)
        # A column's coefficient is its share of that of its source in `matrix`.
        self._sources, self._shares = np.zeros(counts.size, np.int64), np.zeros(counts.size)
        self._sources[self.kept], self._shares[self.kept] = np.arange(self.kept.size), 1.0
        indptr, indices, values = np.empty(rows.indptr.size, np.int32), np.empty(rows.nnz, np.int32), np.empty(rows.nnz)
        places = self.kept.size, self._sources, self._shares
        written = indptr, indices, values, np.empty(counts.size, np.int64)
        columns = compact_rows(rows.indptr, rows.indices, rows.data, *places, *written)
        self.matrix = type(rows)((values[: indptr[-1]], indices[: indptr[-1]], indptr), shape=(rows.shape[0], columns))

    def expanded(self, coefs: np.ndarray) -> np.ndarray:
        """Coefficients of `matrix` along the last axis, as those of X."""
        if not coefs.shape[-1]:
            return np.zeros((*coefs.shape[:-1], self.n_columns))
        out = coefs.take(self._sources, axis=-1)
        out *= self._shares
        out += 0.0  # or an empty column could get −0
        return out

    def reduced(self, coefs: np.ndarray) -> np.ndarray:
        """The other way, with the same scores."""
        size = self.matrix.shape[1]
        return np.array([np.bincount(self._sources, row * self._shares, size)[:size] for row in coefs])
