"""Scores (X − shift)·coef + intercept, small matrix products, and the checks of input that are too slow in NumPy."""

from typing import Any

import numpy as np

from fastreg.kernels.by_rows import row_scores
from fastreg.kernels.compressed import sparse_dot
from fastreg.kernels.jit import (
    Dense,
    Indices,
    Ints,
    Matrix,
    OutInt32s,
    OutInts,
    OutMatrix,
    OutVector,
    Vector,
    inline,
    kernel,
)
from fastreg.kernels.panel import load_panel, row_address
from fastreg.kernels.simd import LANES, load, load_first, muladd, prefetch, splat, total
from fastreg.kernels.tile import TILE_VECTORS, add_tile
from fastreg.kernels.vectors import dot

_GATHERED_ROWS = 64  # rows of a C-ordered X whose columns are gathered at a time, so that they stay in cache
_ROWS_AHEAD = 12  # rows between asking for one and copying it
_FETCHED_BYTES = 2048  # of a row; the processor fetches the rest of a longer one by itself


@kernel
def dense_scores(
    X: Dense, shift: Vector, coef: Matrix, intercept: Vector, panel: OutMatrix, f: OutVector, out: OutMatrix
) -> bool:
    """Fill `out`, one column for each padded row of `coef`. Returns whether all are finite.

    If X has contiguous rows, the `panel` may be empty.
    """
    finite = True
    for first in range(0, X.shape[0], f.size):
        count = min(f.size, X.shape[0] - first)
        if panel.shape[0]:
            load_panel(X, first, count, first + count, shift, panel)
        ahead, row_bytes = row_address(X, first + count)
        step = row_bytes * LANES // (coef.shape[0] * coef.shape[1]) + 1
        for t in range(coef.shape[0]):
            if panel.shape[0]:
                row_scores(panel[:count], None, coef[t], intercept[t], f, ahead, step)
            else:
                row_scores(X[first : first + count], shift, coef[t], intercept[t], f, ahead, step)
            ahead += step * count * (coef.shape[1] // LANES)
            for k in range(count):
                out[first + k, t] = f[k]
                finite &= 0.0 * f[k] == 0
    return finite


@kernel
def sparse_scores(
    indptr: Indices,
    indices: Indices,
    values: Vector,
    coef: Matrix,
    intercept: Vector,
    start: int,
    stop: int,
    out: OutMatrix,
) -> bool:
    check = 0.0
    for i in range(start, stop):
        for t in range(coef.shape[0]):
            score = intercept[t] + sparse_dot(indptr, indices, values, i, coef[t])
            out[i, t] = score
            check += 0.0 * score
    return check == 0


@kernel
def add_matrix_product(left: Matrix, right: Matrix, out: OutMatrix) -> None:
    """``out += left[:, :len(right)] @ right``. Both sides of `out` are multiples of `LANES`."""
    rows, width = out.shape
    for j in range(0, width, TILE_VECTORS * LANES):
        shape = LANES, min((width - j) // LANES, TILE_VECTORS)
        for i in range(0, rows, LANES):
            add_tile(out, left.T, right, len(right), (i, j), (i, j), shape, (row_address(left, i)[0], 0))


@inline
def _row_outside(indptr: Indices, indices: Indices, size: int) -> int:
    for i in range(indptr.size - 1):
        for p in range(indptr[i], indptr[i + 1]):
            if not 0 <= indices[p] < size:
                return i
    return -1


@kernel
def inspect_compressed(indptr: Indices, indices: Indices, size: int) -> tuple[int, bool]:
    """A row of a CSR matrix that points out of bounds, or −1; and whether each row's indices rise.

    `indptr` starts at 0. The indices are read in one run, which takes vectors however short the rows are.
    """
    for i in range(indptr.size - 1):
        if not 0 <= indptr[i] <= indptr[i + 1] <= indices.size:
            return i, False
    stored = int(indptr[-1])
    if not stored:
        return -1, True
    earlier, later = indices[: stored - 1], indices[1:stored]
    low = high = indices[0]
    falls = 0
    for p in range(np.uint64(later.size)):
        low, high = min(low, later[p]), max(high, later[p])
        falls += later[p] <= earlier[p]
    if low < 0 or high >= size:
        return _row_outside(indptr, indices, size), False
    for i in range(1, indptr.size - 1):  # a fall from one row to the next does not count
        start = min(int(indptr[i]), stored - 1)
        begins = (indptr[i] < indptr[i + 1]) & (start > 0)
        falls -= begins & (indices[start] <= indices[max(start - 1, 0)])
    return -1, falls == 0


@kernel
def has_duplicates(indptr: Indices, indices: Indices, last_rows: OutInts) -> bool:
    """Whether a row of a sound CSR matrix holds a column twice. `last_rows` has a zero for each column."""
    found = False
    for i in range(1, indptr.size):
        for p in range(np.uint64(indptr[i - 1]), np.uint64(indptr[i])):
            found |= last_rows[np.uint64(indices[p])] == i
            last_rows[np.uint64(indices[p])] = i
    return found


@kernel
def copy_rows(X: Dense, rows: Ints, shift: Vector, out: OutMatrix) -> None:
    """``out[:, :D] = X[rows] - shift``, for any strides. Empty `rows` are all."""
    for k in range(out.shape[0]):
        if rows.size:  # rows in a random order are each a wait for memory, unless they are asked for early
            ahead, size = row_address(X, rows[min(k + _ROWS_AHEAD, rows.size - 1)])
            for offset in range(0, min(size, _FETCHED_BYTES) + 63, 64):
                prefetch(ahead + offset)
        i = np.uint64(rows[k] if rows.size else k)
        for j in range(np.uint64(X.shape[1])):
            out[k, j] = X[i, j] - shift[j]


@inline
def _row_squares(values: Dense, i: int) -> Any:
    """Four running sums, as one would wait for each addition in turn."""
    size = values.shape[1]
    whole = size - size % (4 * LANES)
    a = b = c = d = splat(0.0)
    for j in range(0, whole, 4 * LANES):
        p, q = load(values, (i, j)), load(values, (i, j + LANES))
        r, s = load(values, (i, j + 2 * LANES)), load(values, (i, j + 3 * LANES))
        a, b, c, d = muladd(p, p, a), muladd(q, q, b), muladd(r, r, c), muladd(s, s, d)
    for j in range(whole, size, LANES):
        p = load_first(values, (i, j), min(LANES, size - j))
        a = muladd(p, p, a)
    return (a + b) + (c + d)


@kernel
def sum_of_squares(values: Dense, y: Vector, weight: Vector) -> float:
    """Of all three together, which shows a NaN or a huge value before any step is taken."""
    sizes, rest = splat(0.0), dot(y, y, 0, y.size) + dot(weight, weight, 0, weight.size)
    for i in range(values.shape[0]):
        if values.strides[1] == values.itemsize:
            sizes = sizes + _row_squares(values, i)
        else:
            for j in range(values.shape[1]):
                rest += float(values[i, j]) ** 2
    return rest + total(sizes)


@kernel
def gather_columns(X: Dense, columns: Ints, shift: Vector, scale: Vector, out: OutMatrix) -> None:
    """``out[:, :N] = ((X - shift) / scale)[:, columns].T``. X stored by rows is read a few rows at a time."""
    n = X.shape[0]
    step = n if abs(X.strides[0]) < abs(X.strides[1]) else _GATHERED_ROWS
    for first in range(0, n, step):
        for k in range(columns.size):
            j, line = np.uint64(columns[k]), out[k]
            centre, factor = shift[j], 1 / scale[j]
            for i in range(np.uint64(first), np.uint64(min(first + step, n))):
                line[i] = (X[i, j] - centre) * factor


@kernel
def gather_sparse_columns(
    indptr: Indices, indices: Indices, values: Vector, n: int, columns: Ints, scale: Vector,
    rows: OutInt32s, out: OutVector,
) -> None:  # fmt: skip
    """Some `columns` of a CSC matrix of n rows, over their `scale`. A full one is put in order, to be read as dense."""
    written = 0
    for j in columns:
        first, size, factor = indptr[j], indptr[j + 1] - indptr[j], 1 / scale[j]
        for p in range(size):
            row = indices[first + p]
            place = written + (row if size == n else p)
            rows[place], out[place] = row, values[first + p] * factor
        written += size
