"""Many blocks of rows times one matrix."""

import numpy as np

from fastreg.kernels.products import add_matrix_product
from fastreg.kernels.simd import LANES, aligned_zeros, padded

_MOST_ROWS = 400  # a matrix with more rows leaves the cache, and BLAS's packing then beats the kernel


class Multiplier:
    """Calling it gives ``rows[:, :len(matrix)] @ matrix``, with columns of zeros after it, for rows in C order.

    OpenBLAS falls back to half the vector width on processors that it does not know, which our tile does not.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = aligned_zeros(len(matrix), padded(matrix.shape[1]))
        self.matrix[:, : matrix.shape[1]] = matrix

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        depth, width = self.matrix.shape
        tiled = len(rows) // LANES * LANES if depth <= _MOST_ROWS else 0
        out = aligned_zeros(len(rows), width)
        if tiled:
            add_matrix_product(rows, self.matrix, out[:tiled])
        np.matmul(rows[tiled:, :depth], self.matrix, out=out[tiled:])
        return out
