"""The rows or columns of a compressed matrix. A full one needs no `indices`, so dense matrices fit too."""

from typing import Any

import numpy as np

from fastreg.kernels.jit import Indices, Int32s, Ints, OutVector, Vector, inline, intrinsic
from fastreg.kernels.simd import LANES, load, load_first, muladd, splat, total
from fastreg.kernels.vectors import add_scaled, dot

_gather, _scatter = intrinsic("indexed.gather"), intrinsic("indexed.scatter")


@inline
def sparse_dot(indptr: Indices, indices: Indices, values: Vector, j: int, r: Vector) -> float:
    p, stop = np.int64(indptr[j]), np.int64(indptr[j + 1])
    if p == stop:
        return 0.0
    sums = splat(0.0)
    while p + LANES < stop:
        sums = muladd(load(values, p), _gather(r, indices, p, LANES), sums)
        p += LANES
    return total(muladd(load_first(values, p, stop - p), _gather(r, indices, p, stop - p), sums))


@inline
def sparse_add(indptr: Indices, indices: Indices, values: Vector, j: int, factor: float, r: OutVector) -> None:
    """No index may be repeated within j."""
    p, stop = np.int64(indptr[j]), np.int64(indptr[j + 1])
    if p == stop:
        return
    scale = splat(factor)
    while p + LANES < stop:
        _scatter(r, indices, p, LANES, muladd(scale, load(values, p), _gather(r, indices, p, LANES)))
        p += LANES
    left = stop - p
    _scatter(r, indices, p, left, muladd(scale, load_first(values, p, left), _gather(r, indices, p, left)))


@inline
def compressed_dot(indptr: Ints, indices: Int32s, values: Vector, j: int, r: Vector) -> float:
    first, last = indptr[j], indptr[j + 1]
    if last - first == r.size:
        return dot(values[first:], r, 0, r.size)
    return sparse_dot(indptr, indices, values, j, r)


@inline
def compressed_add(indptr: Ints, indices: Int32s, values: Vector, j: int, factor: float, r: OutVector) -> None:
    first, last = indptr[j], indptr[j + 1]
    if last - first == r.size:
        add_scaled(r, factor, values[first:], 0, r.size)
    else:
        sparse_add(indptr, indices, values, j, factor, r)


def compressed_arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of a CSR or C-ordered matrix, as `indptr`, `indices` and `values`."""
    if isinstance(matrix, np.ndarray):
        return (np.arange(len(matrix) + 1, dtype=np.int64) * matrix.shape[1], np.empty(0, np.int32), matrix.ravel())
    if np.diff(matrix.indptr).max(initial=0) == matrix.shape[1] and not matrix.has_sorted_indices:
        matrix = matrix.sorted_indices()  # a full row is read in order
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
