"""Validated rows. Every pass over data is a function of `Arrays`, summed over a `Source`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from fastreg.core.inputs import as_labels, as_matrix, as_targets, as_weights, column_names, require_finite

T = TypeVar("T")

ALL_WEIGHTS_ZERO = "There are no rows to fit: the data are empty, or every sample_weight is zero."


class Parts(tuple[Any, ...]):
    """Several sums of one pass, which ``+`` adds one by one. None is a sum of nothing."""

    def __add__(self, other: Any) -> Parts:
        return Parts(map(merge, self, other))


def merge(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


def merge_all(parts: Iterable[Any]) -> Any:
    total = None
    for part in parts:
        total = merge(total, part)
    return total


class Source:
    """Rows that can be read any number of times, in chunks."""

    n_jobs: int | None = None
    known_rows: int | None = None  # their number, where that takes no pass

    def chunks(self) -> Iterator[Arrays]:
        """The non-empty chunks, in order. Each may overwrite the one before."""
        raise NotImplementedError

    def reduce(self, function: Callable[[Arrays], T]) -> T:
        """One pass: the sum, by ``+``, of `function` over the chunks."""
        total = merge_all(map(function, self.chunks()))
        if total is None:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return total

    def map(self, function: Callable[[Arrays], Arrays]) -> Source:
        """The same rows with `function` applied to each chunk."""
        return Mapped(self, function)

    def head(self) -> Arrays:
        """At least one of the first rows: enough to know the columns and their rough size."""
        raise NotImplementedError

    def require_fixed_order(self) -> None:
        """From now on, refuse a pass whose rows come in another order. Folds know a row by its place."""


class Mapped(Source):
    """A source whose chunks are transformed as they are read, at most `rows` rows at a time."""

    def __init__(self, source: Source, function: Callable[[Arrays], Arrays], rows: int | None = None) -> None:
        self.source, self.function, self.rows = source, function, rows
        self.n_jobs, self.known_rows = source.n_jobs, source.known_rows

    def chunks(self) -> Iterator[Arrays]:
        for chunk in self.source.chunks():
            yield from _transformed(self.function, self.rows, chunk)

    def require_fixed_order(self) -> None:
        self.source.require_fixed_order()

    def head(self) -> Arrays:
        head = self.source.head()
        return next(_transformed(self.function, 256, head), head)  # only a choice of rows can leave none

    def reduce(self, function: Callable[[Arrays], T]) -> T:
        transform, rows = self.function, self.rows  # not `self`: a cluster would be sent the whole source
        return self.source.reduce(lambda chunk: merge_all(map(function, _transformed(transform, rows, chunk))))


def _transformed(function: Callable[[Arrays], Arrays], rows: int | None, chunk: Arrays) -> Iterator[Arrays]:
    return (part for part in map(function, chunk.blocks(rows)) if part.n_rows)


class Arrays(Source):
    """Rows in memory. X keeps the user's layout and is never written; y is N × targets.

    NaN is not looked for here. It shows in the sums of the first pass, which then calls `require_finite`.
    """

    offset = 0  # of the first row, in the whole source
    place = ""  # how an error names this chunk
    single_precision = False
    groups: np.ndarray | None = None  # each row's cluster, for clustered standard errors

    def __init__(
        self, X: Any, y: np.ndarray, weight: np.ndarray, names: np.ndarray | None = None, n_jobs: int | None = None
    ) -> None:
        self.weight, self.n_jobs = weight, n_jobs
        self.flat = y.ndim == 1
        self.y = y[:, None] if self.flat else y
        self._set_matrix(X, names)

    def _set_matrix(self, X: Any, names: np.ndarray | None) -> None:
        self.X, self.names = X, names
        self.n_rows, self.n_features = X.shape
        self.known_rows = self.n_rows
        self.sparse = not isinstance(X, np.ndarray)
        self._forms: dict[str, Any] = {}  # shared with the copies that `replace` makes

    @classmethod
    def validate(
        cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *,
        n_jobs: int | None = None, labels: bool = False, allow_empty: bool = False,
    ) -> Arrays:  # fmt: skip
        """With `labels`, y keeps its dtype until a classifier encodes it."""
        matrix = as_matrix(X, allow_empty=allow_empty)
        rows = matrix.shape[0]
        names = None if matrix is X else column_names(X)
        targets = as_labels("y", y, rows) if labels else as_targets(y, rows)
        data = cls(matrix, targets, as_weights(sample_weight, rows), names, n_jobs)
        if matrix is not X and matrix.dtype == np.float64:
            stored = np.atleast_1d(X.dtypes) if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
            data.single_precision = any(str(dtype).lower() == "float32" for dtype in stored)
        if groups is not None:
            data.groups = as_labels("groups", groups, rows)
        return data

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

    @property
    def weights(self) -> np.ndarray:
        """One for each row, even where none were given."""
        return self.weight if self.weight.size else np.ones(self.n_rows)

    def chunks(self) -> Iterator[Arrays]:
        yield self

    def reduce(self, function: Callable[[Arrays], T]) -> T:
        return function(self)

    def map(self, function: Callable[[Arrays], Arrays]) -> Arrays:
        return function(self)

    def head(self) -> Arrays:
        return self

    def replace(
        self, *, y: np.ndarray | None = None, weight: np.ndarray | None = None, X: Any = None, names: Any = None
    ) -> Arrays:
        """The same rows with other targets, weights or columns."""
        other = copy.copy(self)
        if y is not None:
            other.flat = y.ndim == 1
            other.y = np.ascontiguousarray(y[:, None] if other.flat else y)
        if weight is not None:
            other.weight = weight
        if X is not None:
            other._set_matrix(X, names)
        return other

    def take(self, rows: slice | np.ndarray) -> Arrays:
        """Some rows, by a slice or by their numbers."""
        part = copy.copy(self)
        if self.sparse:
            X = self.csr()[rows]
        else:
            X = (
                self.X.take(rows, axis=0)
                if isinstance(rows, np.ndarray) and self.X.flags.c_contiguous
                else self.X[rows]
            )
        part._set_matrix(X, self.names)
        part.y = np.ascontiguousarray(self.y[rows])
        part.weight = np.ascontiguousarray(self.weight[rows]) if self.weight.size else self.weight
        part.groups = None if self.groups is None else self.groups[rows]
        part.offset += (rows.start or 0) if isinstance(rows, slice) else 0
        return part

    def blocks(self, rows: int | None) -> Iterator[Arrays]:
        if rows is None or rows >= self.n_rows:
            yield self
        else:
            yield from (self.take(slice(first, first + rows)) for first in range(0, self.n_rows, rows))

    def counted(self) -> Arrays:
        """Without the rows of weight 0, at the price of a copy."""
        return self if self.weight.all() else self.take(np.flatnonzero(self.weight))

    def dense(self) -> np.ndarray:
        return self.X.toarray() if self.sparse else self.X

    def csr(self, shift: np.ndarray | None = None) -> Any:
        """Sparse X − shift by rows. Shift only columns that are nearly full, since the others fill in."""
        forms = self._forms
        if "csr" not in forms:
            forms["csr"] = self.X.tocsr()
        if shift is None or not shift.any():
            return forms["csr"]
        shifted = forms.get("shifted")
        if shifted is None or not np.array_equal(shifted[0], shift):
            shifted = forms["shifted"] = shift.copy(), subtract_from_columns(forms["csr"], shift)
        return shifted[1]

    def csr_parts(self, shift: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        X = self.csr(shift)
        return X.indptr, X.indices, X.data

    def csc(self) -> Any:
        if "csc" not in self._forms:
            self._forms["csc"] = self.X.tocsc()
        return self._forms["csc"]

    def require_finite(self) -> None:
        require_finite("X", self.X, self.names, self.offset, self.place)
        if self.y.dtype.kind == "f":
            require_finite("y", self.y, None, self.offset, self.place)


def joined(parts: list[Arrays]) -> Arrays:
    """The rows of all `parts`, which have one target."""
    if any(part.sparse for part in parts):
        from scipy.sparse import csr_array, vstack

        X = vstack([csr_array(part.X, dtype=np.float64) for part in parts], format="csr")
    else:
        X = np.concatenate([part.X for part in parts])
    weight = np.concatenate([part.weights for part in parts]) if any(part.weight.size for part in parts) else None
    return parts[0].replace(
        X=X, y=np.concatenate([part.y[:, 0] for part in parts]), weight=weight, names=parts[0].names
    )


def subtract_from_columns(X: Any, shift: np.ndarray) -> Any:
    """Sparse ``X - shift``, in X's format."""
    from scipy.sparse import csr_array

    return (X - csr_array(np.ones((X.shape[0], 1))) @ csr_array(shift[None, :])).asformat(X.format).sorted_indices()
