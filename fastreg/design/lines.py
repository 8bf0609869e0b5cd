"""A changing set of standardised columns, copied out of X so that each lies in one line of memory."""

from typing import Any

import numpy as np

from fastreg.design.base import Design
from fastreg.design.cost import factorisation

_LARGEST_SPARSE_GRAM = 600  # columns; past this, a sweep of sparse lines costs far less than one of their Gram matrix
_STEP_NS = 15  # of a coordinate step, apart from its line's values


class Lines:
    """Row k of `matrix` is the column in slot k, as root·(x − shift)/scale."""

    def __init__(self, design: Design, shift: np.ndarray, root: np.ndarray, scale: np.ndarray) -> None:
        self._design, self._scaling = design, (shift, root, scale)
        self._store = np.empty((0, design.shape.rows))
        self.matrix: Any = self._store

    def gram_pays(self, most: int) -> int:
        """The number of columns up to which a sweep is cheaper on their Gram matrix, at size², than on the lines."""
        shape = self._design.shape
        return _LARGEST_SPARSE_GRAM if shape.sparse else min(most, max(3 * shape.rows, 256))

    def sweeps_for_a_factor(self) -> int:
        """How many sweeps on the lines take as long as to factor their Gram matrix."""
        count = self.matrix.shape[0]
        return int(factorisation(count) / (self.matrix.size + _STEP_NS * count))  # a stored value takes about 1 ns

    def update(self, columns: np.ndarray, changed: np.ndarray) -> None:
        """Hold `columns`, of which those in the `changed` slots are new."""
        if self._design.shape.sparse:
            self.matrix = self._design.gather(columns, *self._scaling)
            return
        if columns.size > len(self._store):
            self._store = np.empty((min(2 * columns.size, self._design.shape.columns + 1), self._design.shape.rows))
            self._store[: len(self.matrix)] = self.matrix
        self._store[changed] = self._design.gather(columns[changed], *self._scaling)
        self.matrix = self._store[: columns.size]

    def products(self, slots: np.ndarray) -> np.ndarray:
        """The inner products of the lines in `slots` with all the lines."""
        return as_array(self.matrix[slots] @ self.matrix.T)


def as_array(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def squared_lengths(matrix: Any) -> np.ndarray:
    """Of each row of a matrix from `Design.standardized` or `Design.gather`."""
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->i", matrix, matrix)
    return type(matrix)((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape) @ np.ones(matrix.shape[1])


def beside(matrix: Any, columns: np.ndarray) -> Any:
    """Such a matrix, with dense `columns` after its own."""
    if isinstance(matrix, np.ndarray):
        return np.hstack([matrix, columns])
    from scipy import sparse

    return sparse.hstack([matrix, sparse.csr_array(columns)], format="csr")


def with_diagonal_rows(matrix: Any, columns: np.ndarray) -> Any:
    """Such a matrix, and below it a row for each of `columns` with a 1 there."""
    if not columns.size:
        return matrix
    from scipy import sparse

    ones = sparse.csr_array(
        (np.ones(columns.size), columns, np.arange(columns.size + 1)), (columns.size, matrix.shape[1])
    )
    return (
        np.vstack([matrix, ones.toarray()]) if isinstance(matrix, np.ndarray) else sparse.vstack([matrix, ones], "csr")
    )
