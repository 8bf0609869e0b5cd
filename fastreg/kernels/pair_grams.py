"""The Gram matrices of all pairs of classes, which make up a multinomial Hessian, as one matrix product.

Each row has a product for every pair of its columns, and another for every pair of its classes' probabilities. Pairs
are numbered along the rows of a lower triangle: with its diagonal for columns, and without it for classes.
"""

import numpy as np

from fastreg.kernels.jit import Ints, Matrix, OutMatrix, Vector, inline, kernel
from fastreg.kernels.simd import LANES, aligned_zeros, load, padded, store
from fastreg.kernels.tile import TILE_VECTORS, add_tile

MOST_PAIRED_COLUMNS = 64  # with more, the sums outgrow the cache, and one Gram matrix at a time is as fast
MOST_PAIRED_CLASSES = 100  # with more, the products of even a few rows outgrow it
ENTRY_NS = 0.08  # nanoseconds for each row, to multiply a pair of its columns
PRODUCT_NS = 0.3 / LANES  # the same to add that to the sum of one pair of classes
_DEPTH = 64  # rows whose products are formed at a time: they stay in cache, and repay reading the sums


def pair_space(width: int, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last three arguments of `add_pair_grams`, for up to `width` columns."""
    entries, pairs = padded(width * (width + 1) // 2), padded(classes * (classes - 1) // 2)
    return aligned_zeros(LANES, _DEPTH), aligned_zeros(_DEPTH, pairs), aligned_zeros(entries, pairs)


@inline
def _pair_classes(chances: Matrix, first: int, count: int, out: OutMatrix) -> None:
    pair = 0
    for later in range(1, chances.shape[0]):
        for earlier in range(later):
            left, right = chances[later, first:], chances[earlier, first:]
            for i in range(count):
                out[i, pair] = left[i] * right[i]
            pair += 1


@kernel
def add_pair_grams(
    values: Vector, starts: Ints, weight: Vector, chances: Matrix,
    by_columns: OutMatrix, by_classes: OutMatrix, sums: OutMatrix,
) -> None:  # fmt: skip
    """The columns begin at `starts` in `values`. They and the rows' `weight` are padded.

    `sums` has a row for each pair of columns, and a column for each pair of classes.
    """
    n, no_fetch = chances.shape[1], (np.int64(sums.ctypes.data), 0)
    for first in range(0, n, _DEPTH):
        count = min(_DEPTH, n - first)
        _pair_classes(chances, first, count, by_classes)
        a = b = 0
        for entry in range(0, starts.size * (starts.size + 1) // 2, LANES):
            for row in range(LANES):  # past the last pair of columns, it is repeated
                left, right = starts[a] + first, starts[b] + first
                for i in range(0, count, LANES):
                    weighted = load(weight, first + i) * load(values, left + i)  # first, so that 0 stops an overflow
                    store(by_columns, (row, i), weighted * load(values, right + i))
                if b < a:
                    b += 1
                elif a + 1 < starts.size:
                    a, b = a + 1, 0
            for j in range(0, sums.shape[1], TILE_VECTORS * LANES):
                shape = LANES, min((sums.shape[1] - j) // LANES, TILE_VECTORS)
                add_tile(sums, by_columns.T, by_classes, count, (entry, j), (0, j), shape, no_fetch)
