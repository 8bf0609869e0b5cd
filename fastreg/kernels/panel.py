"""Copy a few rows of any dense matrix into a padded float64 panel that stays in cache.

A kernel that works on panels need not know about layouts and dtypes.
"""

import numpy as np

from fastreg.kernels.jit import Dense, OutMatrix, Vector, helper, inline
from fastreg.kernels.simd import (
    LANES,
    aligned_zeros,
    load,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    transpose_square,
)


def new_panel(rows: int, columns: int) -> np.ndarray:
    """A zeroed panel. An odd number of vectors in a row keeps a column from crowding one cache set."""
    return aligned_zeros(rows, (padded(columns) // LANES | 1) * LANES if columns > 64 else padded(columns))


@helper
def load_panel(X: Dense, start: int, count: int, upcoming: int, shift: Vector, panel: OutMatrix) -> None:
    """``panel[:count, :D] = X[start:start + count] - shift[:D]``. The rest of the last vector may be zeroed.

    If X is stored by columns, which are too many streams for the processor to foresee, this also prefetches as many
    rows from `upcoming`. Otherwise the caller does, in the midst of its arithmetic.
    """
    width = X.shape[1]
    whole = width - width % LANES
    if X.strides[1] == X.itemsize:
        last_shift = load_first(shift, whole, width - whole)
        for k in range(count):
            for j in range(0, whole, LANES):
                store(panel, (k, j), load(X, (start + k, j)) - load(shift, j))
            if whole < width:
                store(panel, (k, whole), load_first(X, (start + k, whole), width - whole) - last_shift)
        return
    if X.strides[0] == X.itemsize and whole and count >= LANES:
        ahead = np.int64(X.ctypes.data) + upcoming * X.itemsize
        for first in range(0, width, LANES):
            j = min(first, width - LANES)  # the last square overlaps the one before it
            for top in range(0, count, LANES):
                k = min(top, count - LANES)
                transpose_square(X, (start + k, j), panel, (k, j), load(shift, j))
                for column in range(first, j + LANES):
                    prefetch(ahead + k * X.itemsize + column * X.strides[1])
    elif width > count:
        for row in range(np.uint64(count)):
            for place in range(np.uint64(width)):
                panel[row, place] = X[np.uint64(start) + row, place] - shift[place]
    else:
        for place in range(np.uint64(width)):
            centre = shift[place]
            for row in range(np.uint64(count)):
                panel[row, place] = X[np.uint64(start) + row, place] - centre


@inline
def scale_row(panel: OutMatrix, k: int, factor: float) -> None:
    for j in range(0, panel.shape[1], LANES):
        store(panel, (k, j), load(panel, (k, j)) * splat(factor))


@inline
def row_address(X: Dense, row: int) -> tuple[int, int]:
    """Where `row` starts and how many bytes a row spans, for prefetching; 0 bytes unless rows are dense."""
    dense_rows = 0 < X.strides[0] <= 2 * X.shape[1] * X.itemsize
    return np.int64(X.ctypes.data) + row * X.strides[0], X.strides[0] if dense_rows else 0  # type: ignore[return-value]
