"""Small operations on a copy of some rows or columns, whether that is dense or sparse."""

from typing import Any

import numpy as np


def as_array(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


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
