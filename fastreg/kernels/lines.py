"""The rows or columns of a compressed matrix. A full one needs no `indices`, so dense matrices fit too."""

import math
from typing import Any

import numpy as np

from fastreg.kernels.jit import Int32s, Ints, OutVector, Vector, inline, kernel
from fastreg.kernels.vectors import add_scaled, dot

_CANCELLED = 1e-13  # of a sum of squares: what centring leaves below this is rounding


@inline
def line_dot(indptr: Ints, indices: Int32s, values: Vector, j: int, r: Vector) -> float:
    first, last = indptr[j], indptr[j + 1]
    if last - first == r.size:
        return dot(values[first:], r, 0, r.size)
    even = odd = 0.0
    for p in range(np.uint64(first), np.uint64(last)):
        even, odd = odd, even + values[p] * r[np.uint32(indices[p])]
    return even + odd


@inline
def line_add(indptr: Ints, indices: Int32s, values: Vector, j: int, factor: float, r: OutVector) -> None:
    first, last = indptr[j], indptr[j + 1]
    if last - first == r.size:
        add_scaled(r, factor, values[first:], 0, r.size)
    else:
        for p in range(np.uint64(first), np.uint64(last)):
            r[np.uint32(indices[p])] += factor * values[p]


@kernel
def weigh_lines(
    indptr: Ints, indices: Int32s, raw: Vector, root: Vector, centring: float, coef: Vector,
    values: OutVector, mean: OutVector, scale: OutVector, fitted: OutVector,
) -> None:  # fmt: skip
    """`values` become root·`raw`/`scale`: lines of unit length about their `mean`, which is `centring`·(line @ root).

    Adds `coef` times the lines, before scaling, to `fitted`.
    """
    for j in range(scale.size):
        first, last = np.uint64(indptr[j]), np.uint64(indptr[j + 1])
        if indptr[j + 1] - indptr[j] == root.size:
            for i in range(np.uint64(root.size)):
                values[first + i] = raw[first + i] * root[i]
        else:
            for p in range(first, last):
                values[p] = raw[p] * root[np.uint32(indices[p])]
        squares = dot(values, values, indptr[j], indptr[j + 1])
        centre = centring * line_dot(indptr, indices, values, j, root)
        scale[j] = math.sqrt(max(squares - centre * centre, _CANCELLED * squares) + 1e-300)
        inverse = 1 / scale[j]
        mean[j] = centre * inverse
        if coef[j] != 0:
            line_add(indptr, indices, values, j, coef[j], fitted)
        for p in range(first, last):
            values[p] *= inverse


def as_lines(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of a CSR or C-ordered matrix, as `indptr`, `indices` and `values`."""
    if isinstance(matrix, np.ndarray):
        return (np.arange(len(matrix) + 1, dtype=np.int64) * matrix.shape[1], np.empty(0, np.int32), matrix.ravel())
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
