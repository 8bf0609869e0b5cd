"""The rows or columns of a compressed matrix. A full one needs no `indices`, so dense matrices fit too."""

from typing import Any

import numpy as np

from fastreg.kernels.jit import Int32s, Ints, OutVector, Vector, inline
from fastreg.kernels.vectors import add_scaled, dot


@inline
def compressed_dot(indptr: Ints, indices: Int32s, values: Vector, j: int, r: Vector) -> float:
    first, last = indptr[j], indptr[j + 1]
    if last - first == r.size:
        return dot(values[first:], r, 0, r.size)
    even = odd = 0.0
    for p in range(np.uint64(first), np.uint64(last)):
        even, odd = odd, even + values[p] * r[np.uint32(indices[p])]
    return even + odd


@inline
def compressed_add(indptr: Ints, indices: Int32s, values: Vector, j: int, factor: float, r: OutVector) -> None:
    first, last = indptr[j], indptr[j + 1]
    if last - first == r.size:
        add_scaled(r, factor, values[first:], 0, r.size)
    else:
        for p in range(np.uint64(first), np.uint64(last)):
            r[np.uint32(indices[p])] += factor * values[p]


def compressed_arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of a CSR or C-ordered matrix, as `indptr`, `indices` and `values`."""
    if isinstance(matrix, np.ndarray):
        return (np.arange(len(matrix) + 1, dtype=np.int64) * matrix.shape[1], np.empty(0, np.int32), matrix.ravel())
    if np.diff(matrix.indptr).max(initial=0) == matrix.shape[1] and not matrix.has_sorted_indices:
        matrix = matrix.sorted_indices()  # a full row is read in order
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
