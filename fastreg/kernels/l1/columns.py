"""Products of one column with vectors over the rows. A full column is read in vectors, and another by its indices."""

from typing import Any

import numpy as np

from fastreg.kernels.compressed import compressed_add, compressed_dot
from fastreg.kernels.jit import Matrix, OutVector, Vector, inline
from fastreg.kernels.l1.workspace import Columns
from fastreg.kernels.simd import LANES, load, muladd, prefetch, splat, total

_LINE_VALUES = 8  # doubles in a cache line


@inline
def stored(columns: Columns, j: int) -> int:
    return columns.indptr[j + 1] - columns.indptr[j]


@inline
def column_dot(columns: Columns, j: int, vector: Vector) -> float:
    return compressed_dot(columns.indptr, columns.indices, columns.values, j, vector)


@inline
def add_column(columns: Columns, j: int, factor: float, out: OutVector) -> None:
    compressed_add(columns.indptr, columns.indices, columns.values, j, factor, out)


@inline
def _term(weight: Vector, vector: Vector, mean: Vector | None, i: Any) -> float:
    if mean is None:
        return weight[i] * vector[i]
    return weight[i] * (vector[i] - mean[i])


@inline
def _terms(weight: Vector, vector: Vector, mean: Vector | None, k: int) -> Any:
    if mean is None:
        return load(weight, k) * load(vector, k)
    return load(weight, k) * (load(vector, k) - load(mean, k))


@inline
def weighted_dot(columns: Columns, j: int, weight: Vector, vector: Vector, mean: Vector | None, upcoming: int) -> float:
    """Σ z·weight·(vector − mean). While it reads a full column, it asks for the `upcoming` one."""
    first, last = columns.indptr[j], columns.indptr[j + 1]
    even = odd = 0.0
    if last - first != weight.size:
        for p in range(np.uint64(first), np.uint64(last)):
            i = np.uint32(columns.indices[p])
            even, odd = odd, even + columns.values[p] * _term(weight, vector, mean, i)
        return even + odd
    z, whole = columns.values[first:], weight.size - weight.size % (2 * LANES)
    ahead = np.int64(columns.values.ctypes.data) + 8 * columns.indptr[upcoming]
    low = high = splat(0.0)
    for k in range(0, whole, 2 * LANES):
        for line in range(0, 2 * LANES, _LINE_VALUES):
            prefetch(ahead + 8 * (k + line))
        low = muladd(load(z, k), _terms(weight, vector, mean, k), low)
        high = muladd(load(z, k + LANES), _terms(weight, vector, mean, k + LANES), high)
    for k in range(whole, weight.size):
        even += z[k] * _term(weight, vector, mean, k)
    return even + total(low + high)


@inline
def add_coupled(columns: Columns, j: int, factor: float, chances: Vector, out: OutVector, mean: OutVector) -> None:
    """``out += factor·z`` and ``mean += factor·z·chances``."""
    first, last = columns.indptr[j], columns.indptr[j + 1]
    if last - first == out.size:
        z = columns.values[first:]
        for k in range(np.uint64(out.size)):
            out[k] += factor * z[k]
            mean[k] += factor * z[k] * chances[k]
        return
    for p in range(np.uint64(first), np.uint64(last)):
        i, move = np.uint32(columns.indices[p]), factor * columns.values[p]
        out[i] += move
        mean[i] += move * chances[i]


@inline
def weigh_column(
    columns: Columns, j: int, weight: Vector, own: float, chances: Vector, start: int, stop: int, out: OutVector
) -> None:
    """``out = z·weight·(own − chances)`` where z is stored, or ``z·weight`` with no `chances`.

    Of a full column, only the rows from `start` to `stop` are written.
    """
    first, last = columns.indptr[j], columns.indptr[j + 1]
    z = columns.values[first:]
    if last - first != out.size:
        for p in range(np.uint64(first), np.uint64(last)):
            i = np.uint32(columns.indices[p])
            out[i] = columns.values[p] * weight[i] * (own - chances[i] if chances.size else 1.0)
    elif chances.size:
        for k in range(np.uint64(start), np.uint64(stop)):
            out[k] = z[k] * weight[k] * (own - chances[k])
    else:
        for k in range(np.uint64(start), np.uint64(stop)):
            out[k] = z[k] * weight[k]


@inline
def clear_column(columns: Columns, j: int, out: OutVector) -> None:
    """Undo `weigh_column`. Where all columns are full, the next one overwrites it."""
    first, last = columns.indptr[j], columns.indptr[j + 1]
    if last - first != out.size:
        for p in range(np.uint64(first), np.uint64(last)):
            out[np.uint32(columns.indices[p])] = 0.0
    elif columns.indices.size:
        for k in range(np.uint64(out.size)):
            out[k] = 0.0


@inline
def four_dots(
    columns: Columns, j: int, vectors: Matrix, row: int, start: int, stop: int
) -> tuple[float, float, float, float]:
    """With four `vectors` from that `row`, which share each load of z. Past the last one, that is repeated.

    Of a full column, only the rows from `start` to `stop` count.
    """
    final = vectors.shape[0] - 1
    a, b = vectors[row], vectors[min(row + 1, final)]
    c, d = vectors[min(row + 2, final)], vectors[min(row + 3, final)]
    first, last = columns.indptr[j], columns.indptr[j + 1]
    with_a = with_b = with_c = with_d = 0.0
    if last - first != a.size:
        for p in range(np.uint64(first), np.uint64(last)):
            i, value = np.uint32(columns.indices[p]), columns.values[p]
            with_a, with_b = with_a + value * a[i], with_b + value * b[i]
            with_c, with_d = with_c + value * c[i], with_d + value * d[i]
        return with_a, with_b, with_c, with_d
    z, whole = columns.values[first:], stop - (stop - start) % (2 * LANES)
    low_a = low_b = low_c = low_d = high_a = high_b = high_c = high_d = splat(0.0)
    for k in range(start, whole, 2 * LANES):
        low, high = load(z, k), load(z, k + LANES)
        low_a, high_a = muladd(low, load(a, k), low_a), muladd(high, load(a, k + LANES), high_a)
        low_b, high_b = muladd(low, load(b, k), low_b), muladd(high, load(b, k + LANES), high_b)
        low_c, high_c = muladd(low, load(c, k), low_c), muladd(high, load(c, k + LANES), high_c)
        low_d, high_d = muladd(low, load(d, k), low_d), muladd(high, load(d, k + LANES), high_d)
    for q in range(np.uint64(whole), np.uint64(stop)):
        with_a, with_b = with_a + z[q] * a[q], with_b + z[q] * b[q]
        with_c, with_d = with_c + z[q] * c[q], with_d + z[q] * d[q]
    with_a, with_b = with_a + total(low_a + high_a), with_b + total(low_b + high_b)
    with_c, with_d = with_c + total(low_c + high_c), with_d + total(low_d + high_d)
    return with_a, with_b, with_c, with_d
