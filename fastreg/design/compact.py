"""Sparse X without its empty columns. In text, a vector with a value for every word would outweigh X itself."""

from typing import Any

import numpy as np


class Compact:
    """`matrix` has the columns that are `kept`.

    With `merge`, the columns that hold a single value become one for each row, after the others. Under an even L2
    penalty that changes nothing: their coefficients are in proportion to their values.
    """

    def __init__(self, rows: Any, counts: np.ndarray, *, merge: bool) -> None:
        """`rows` is X in CSR form, and `counts` has the number of values in each of its columns."""
        self.n_columns, self.kept = counts.size, np.flatnonzero(counts > merge)
        places = np.full(counts.size, -1, rows.indices.dtype)
        places[self.kept] = np.arange(self.kept.size)
        indptr, indices, values = rows.indptr, places[rows.indices], rows.data
        lone = np.flatnonzero(indices < 0)
        owners = np.searchsorted(indptr, lone, side="right") - 1
        merged_rows, firsts, sources = np.unique(owners, return_index=True, return_inverse=True)
        self._lone, self._sources, self._shares = rows.indices[lone], self.kept.size + sources, values[lone]
        if lone.size:
            lengths = np.hypot.reduceat(np.abs(self._shares), firsts)
            self._shares /= np.where(lengths > 0, lengths, 1.0)[sources]
            gone = np.searchsorted(lone, indptr)
            ends, stays = (indptr - gone)[merged_rows + 1], indices >= 0
            indices = np.insert(indices[stays], ends, self.kept.size + np.arange(merged_rows.size))
            values = np.insert(values[stays], ends, lengths)
            indptr = (indptr - gone + np.searchsorted(merged_rows, np.arange(indptr.size))).astype(indices.dtype)
        self.matrix = type(rows)((values, indices, indptr), shape=(rows.shape[0], self.kept.size + merged_rows.size))

    def expanded(self, coefs: np.ndarray) -> np.ndarray:
        """Coefficients of `matrix` along the last axis, as those of X."""
        out = np.zeros((*coefs.shape[:-1], self.n_columns))
        out[..., self.kept] = coefs[..., : self.kept.size]
        out[..., self._lone] = coefs[..., self._sources] * self._shares
        return out

    def reduced(self, coefs: np.ndarray) -> np.ndarray:
        """The other way, with the same scores."""
        out = np.zeros((len(coefs), self.matrix.shape[1]))
        out[:, : self.kept.size] = coefs[:, self.kept]
        np.add.at(out.T, self._sources, (coefs[:, self._lone] * self._shares).T)
        return out
