"""Validated rows. Every pass over data is a function of `Arrays`, summed over a `Source`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from fastreg.core.inputs import as_matrix, as_targets, as_weights, column_names, require_finite

T = TypeVar("T")

ALL_WEIGHTS_ZERO = "There are no rows to fit: the data are empty, or every sample_weight is zero."


class Source:
    """Rows that can be read any number of times, in chunks."""

    n_jobs: int | None = None

    def chunks(self) -> Iterator[Arrays]:
        """The non-empty chunks, in order."""
        raise NotImplementedError

    def reduce(self, function: Callable[[Arrays], T]) -> T:
        """One pass: the sum, by ``+``, of `function` over the chunks."""
        total: Any = None
        for chunk in self.chunks():
            part = function(chunk)
            total = part if total is None else total + part
        if total is None:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return total


class Arrays(Source):
    """Rows in memory. X keeps the user's layout and is never written; y is N × targets.

    NaN is not looked for here. It shows in the sums of the first pass, which then calls `require_finite`.
    """

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray,
        names: np.ndarray | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.X, self.weight, self.names, self.n_jobs = X, weight, names, n_jobs
        self.flat = y.ndim == 1
        self.y = y[:, None] if self.flat else y
        self.n_rows, self.n_features = X.shape
        self.sparse = not isinstance(X, np.ndarray)
        self._csr: Any = None
        self._shifted: tuple[np.ndarray, Any] | None = None

    @classmethod
    def validate(cls, X: Any, y: Any, sample_weight: Any = None, n_jobs: int | None = None, *, allow_empty: bool = False) -> Arrays:
        matrix = as_matrix(X, allow_empty=allow_empty)
        rows = matrix.shape[0]
        names = None if matrix is X else column_names(X)
        data = cls(matrix, as_targets(y, rows), as_weights(sample_weight, rows), names, n_jobs)
        if matrix is not X and matrix.dtype == np.float64 and getattr(X, "dtype", None) == np.float32:
            data.single_precision = True
        return data

    single_precision = False

    @property
    def epsilon(self) -> float:
        """The relative spacing of the numbers that X was stored in."""
        return 2.0**-23 if self.single_precision or self.X.dtype.char == "f" else 2.0**-52

    @property
    def stored(self) -> int:
        """How many values of X a pass reads."""
        return self.X.nnz if self.sparse else self.X.size

    @property
    def weight_sum(self) -> float:
        return float(self.weight.sum()) if self.weight.size else float(self.n_rows)

    def chunks(self) -> Iterator[Arrays]:
        yield self

    def reduce(self, function: Callable[[Arrays], T]) -> T:
        return function(self)

    def replace(self, y: np.ndarray | None = None, weight: np.ndarray | None = None) -> Arrays:
        """The same X with other targets or weights."""
        other = copy.copy(self)
        if y is not None:
            other.flat, other.y = y.ndim == 1, np.ascontiguousarray(y).reshape(self.n_rows, -1)
        if weight is not None:
            other.weight = weight
        return other

    def take(self, rows: slice | np.ndarray) -> Arrays:
        X = (self.csr() if self.sparse else self.X)[rows]
        y = np.ascontiguousarray(self.y[rows, 0] if self.flat else self.y[rows])
        weight = np.ascontiguousarray(self.weight[rows]) if self.weight.size else self.weight
        part = Arrays(X, y, weight, self.names, self.n_jobs)
        part.single_precision = self.single_precision
        return part

    def csr(self, shift: np.ndarray | None = None) -> Any:
        """Sparse X − shift by rows. Shift only columns that are nearly full, since the others fill in."""
        if self._csr is None:
            self._csr = self.X.tocsr()
        if shift is None or not shift.any():
            return self._csr
        if self._shifted is None or not np.array_equal(self._shifted[0], shift):
            self._shifted = shift.copy(), subtract_from_columns(self._csr, shift)
        return self._shifted[1]

    def csr_parts(self, shift: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        X = self.csr(shift)
        return X.indptr, X.indices, X.data

    def require_finite(self) -> None:
        require_finite("X", self.X, self.names)
        require_finite("y", self.y)


def subtract_from_columns(X: Any, shift: np.ndarray) -> Any:
    """Sparse ``X - shift``, in X's format."""
    from scipy.sparse import csr_array

    return (X - csr_array(np.ones((X.shape[0], 1))) @ csr_array(shift[None, :])).asformat(X.format).sorted_indices()
