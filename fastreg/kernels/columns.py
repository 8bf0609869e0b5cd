"""Sums down the columns of X. Dense X is read in strips, so any width stays in cache."""

import math

import numpy as np

from fastreg.kernels.by_rows import shifted
from fastreg.kernels.elementary import SMALLEST_NORMAL, log
from fastreg.kernels.jit import Dense, Indices, Ints, Matrix, OutMatrix, OutVector, Vector, inline, kernel
from fastreg.kernels.panel import load_panel
from fastreg.kernels.simd import LANES, in_order, load, load_first, muladd, prefetch, splat, store, total
from fastreg.kernels.tile import HALF, TILE_VECTORS, add_tile

SUMMED_ROWS = 16  # rows whose sums stay in registers
SUMMED_COLUMNS = 1000  # columns in a strip, whose sums stay in the first-level cache


@inline
def _add_sums(rows: Dense, shift: Vector | None, weight: Vector, rest: Dense, out: OutMatrix, left: int) -> None:
    """For rows of a strip, as `by_rows.py` takes them, into `out` from column `left`.

    `rest` is the strip below those rows. It gives the width, and its first rows are fetched meanwhile.
    """
    for j in range(0, rest.shape[1], LANES):
        sums = squares = splat(0.0)
        for k in range(rows.shape[0]):
            if shift is not None:
                prefetch(np.int64(rest.ctypes.data) + k * rest.strides[0] + j * rest.itemsize)
            z = shifted(rows, shift, k, j, rows.shape[1] - j)
            wz = z * splat(weight[k]) if weight.size else z
            sums, squares = sums + wz, muladd(wz, z, squares)
        store(out, (0, left + j), load(out, (0, left + j)) + sums)
        store(out, (1, left + j), load(out, (1, left + j)) + squares)


@kernel
def dense_column_sums(X: Dense, weight: Vector, shift: Vector, panel: OutMatrix, out: OutMatrix) -> None:
    """Add Σ w·z and Σ w·z² to the two padded rows of `out`, for z = x − shift.

    If X has contiguous rows, the `panel` may be empty.
    """
    for left in range(0, X.shape[1], SUMMED_COLUMNS):
        strip = X[:, left : left + SUMMED_COLUMNS]
        for first in range(0, X.shape[0], SUMMED_ROWS):
            stop = min(first + SUMMED_ROWS, X.shape[0])
            if panel.shape[0]:
                load_panel(strip, first, stop - first, stop, shift[left:], panel)
                _add_sums(panel[: stop - first], None, weight[first:], strip[stop:], out, left)
            else:
                _add_sums(strip[first:stop], shift[left:], weight[first:], strip[stop:], out, left)


@kernel
def column_medians(X: Dense, rows: Ints, work: OutMatrix, out: OutVector) -> None:
    """Of a few `rows`, at least one; or 0 where that is not finite. `work` takes a strip of their columns."""
    middle = rows.size // 2
    for left in range(0, X.shape[1], work.shape[1]):
        strip = X[:, left : left + work.shape[1]]
        for a in range(rows.size):
            for j in range(strip.shape[1]):
                work[a, j] = strip[rows[a], j]
        for a in range(middle + 1):  # selection, with no branch, so that the columns share vectors
            for j in range(0, strip.shape[1], LANES):
                least = load(work, (a, j))
                for b in range(a + 1, rows.size):
                    least, other = in_order(least, load(work, (b, j)))
                    store(work, (b, j), other)
                store(work, (a, j), least)
        for j in range(strip.shape[1]):
            out[left + j] = work[middle, j] if math.isfinite(work[middle, j]) else 0.0


@kernel
def centre_columns(
    sums: Matrix, weight: float, most_lost: float, shift: OutVector, mean: OutVector, squares: OutVector
) -> tuple[bool, float]:
    """From the two rows of `sums` about a `shift`. A column whose squares cancel too far gets its mean as its shift.

    Returns whether any did; and the least raw sum of squares, or NaN if one is not finite.
    """
    cancelled, least, check = False, np.inf, 0.0
    for j in range(shift.size):
        move, raw = sums[0, j] / weight, sums[1, j]
        mean[j], squares[j] = shift[j] + move, max(raw - move * sums[0, j], 0.0)
        if raw > most_lost * squares[j]:
            shift[j], cancelled = mean[j], True
        least = min(least, raw)
        check += 0.0 * raw
    return cancelled, least + check


@kernel
def sparse_column_sums(
    indptr: Indices, indices: Indices, values: Vector, weight: Vector, start: int, stop: int, out: OutMatrix
) -> None:
    for i in range(start, stop):
        w = weight[i] if weight.size else 1.0
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint64(indices[p])
            out[0, j] += w * values[p]
            out[1, j] += w * values[p] * values[p]


@inline
def _add_panel(residuals: Matrix, used: int, panel: Matrix, count: int, rest: Dense, sums: OutMatrix) -> None:
    """``sums[:used] += residuals[:count, :used].T @ panel[:count]``, with the `rest` of the strip as in `_add_sums`."""
    vectors, ahead = (rest.shape[1] + LANES - 1) // LANES, np.int64(rest.ctypes.data)
    for v in range(0, vectors, TILE_VECTORS):
        for k in range(count if rest.strides[1] == rest.itemsize else 0):
            for line in range(v, v + TILE_VECTORS):
                prefetch(ahead + k * rest.strides[0] + line * LANES * rest.itemsize)
        for i in range(0, used, LANES):
            shape = HALF if used - i <= HALF else LANES, min(vectors - v, TILE_VECTORS)
            corner = i, v * LANES
            add_tile(sums, residuals, panel, count, corner, corner, shape, (np.int64(sums.ctypes.data), 0))


@kernel
def dense_correlations(
    X: Dense, shift: Vector, residuals: Matrix, panel: OutMatrix, sums: OutMatrix, left: int, out: OutMatrix
) -> None:
    """Write ``residuals.T @ (X - shift)`` to `out` from column `left`, in strips as wide as `panel` and `sums`.

    Those two and `residuals` are padded, and `sums` is 0.
    """
    for start in range(0, X.shape[1], panel.shape[1]):
        strip = X[:, start : start + panel.shape[1]]
        for first in range(0, X.shape[0], panel.shape[0]):
            count = min(panel.shape[0], X.shape[0] - first)
            load_panel(strip, first, count, first + count, shift[start:], panel)
            _add_panel(residuals[first:], out.shape[0], panel, count, strip[first + count :], sums)
        for i in range(out.shape[0]):
            own = out[i, left + start :]
            for j in range(np.uint64(strip.shape[1])):
                own[j], sums[i, j] = sums[i, j], 0.0


@kernel
def correlate_rows(X: Dense, shift: Vector, r: Vector, out: OutVector) -> None:
    """``out += r @ (X - shift)`` for contiguous rows. One residual would not repay a panel."""
    n, d = X.shape
    whole, fours = d - d % LANES, n - n % 4
    for i in range(0, fours, 4):
        a, b, c, e = splat(r[i]), splat(r[i + 1]), splat(r[i + 2]), splat(r[i + 3])
        for j in range(0, whole, LANES):
            centre = load(shift, j)
            half = muladd(load(X, (i, j)) - centre, a, muladd(load(X, (i + 1, j)) - centre, b, load(out, j)))
            store(out, j, muladd(load(X, (i + 2, j)) - centre, c, muladd(load(X, (i + 3, j)) - centre, e, half)))
        for k in range(i, i + 4):
            for j in range(whole, d):
                out[j] += r[k] * (X[k, j] - shift[j])
    for i in range(fours, n):
        for j in range(d):
            out[j] += r[i] * (X[i, j] - shift[j])


@kernel
def sparse_correlations(
    indptr: Indices, indices: Indices, values: Vector, residuals: Matrix, start: int, stop: int, sums: OutMatrix,
    out: OutMatrix,
) -> None:  # fmt: skip
    """``out[:, start:stop] = residuals.T @ X[:, start:stop]`` for CSC X. `residuals` and `sums` are padded."""
    for first in range(start, stop, sums.shape[0]):
        count = min(sums.shape[0], stop - first)
        for k in range(0, out.shape[0], LANES):
            for j in range(count):
                running = splat(0.0)
                for p in range(np.uint64(indptr[first + j]), np.uint64(indptr[first + j + 1])):
                    running = muladd(splat(values[p]), load(residuals, (np.int64(indices[p]), k)), running)
                store(sums, (j, k), running)
        for k in range(out.shape[0]):
            row = out[k, first:]
            for j in range(count):
                row[j] = sums[j, k]


@kernel
def log_sum(values: Vector, work: OutVector) -> float:
    """Σ log(value), over those that are positive."""
    sums = splat(0.0)
    for first in range(0, values.size, work.size):
        part, count = values[first:], min(work.size, values.size - first)
        for i in range(count):
            work[i] = log(max(part[i], SMALLEST_NORMAL) if part[i] > 0 else 1.0)
        for i in range(0, count, LANES):
            sums = sums + load_first(work, i, min(LANES, count - i))
    return total(sums)
