"""The R of a tall matrix by Householder QR over blocks of rows, without a copy of the matrix."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.problem.gram import weighted_blocks
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import blas_threads, checkpoint


@dataclass
class _Triangle:
    """The R of some rows. Adding two gives the R of both sets."""

    upper: np.ndarray

    def __add__(self, other: _Triangle) -> _Triangle:
        with blas_threads(self.upper.size * self.upper.shape[1]):
            return _Triangle(upper_factor(np.vstack([self.upper, other.upper])))


def upper_factor(matrix: np.ndarray) -> np.ndarray:
    """The R of `matrix`, which may be overwritten."""
    size = min(matrix.shape)
    return np.triu(scipy.linalg.lapack.dgeqrt(min(size, 32), matrix, overwrite_a=True)[0][:size])


def _chunk_triangle(shift: np.ndarray, data: Rows) -> _Triangle:
    width = shift.size + 1
    rows = max(2048, 4 * width)
    upper = np.empty((0, width))
    with blas_threads(2 * min(rows, data.n_rows) * width**2, data.n_jobs):
        for block in weighted_blocks(data, shift, rows):
            checkpoint()
            both = np.empty((len(upper) + len(block), width), order="F")
            both[: len(upper)] = upper
            both[len(upper) :, 0], both[len(upper) :, 1:] = block[:, width - 1], block[:, : width - 1]
            upper = upper_factor(both)
    return _Triangle(upper)


def data_triangle(source: Source, mean: np.ndarray, centred: bool) -> np.ndarray:
    """R with R'R the weighted cross-products of [X y], about their exact mean or about zero.

    A leading column of ones takes out what subtracting the rounded `mean` leaves behind.
    """
    upper = source.reduce(partial(_chunk_triangle, mean if centred else np.zeros_like(mean))).upper
    rows = upper[1:, 1:] if centred else upper[:, 1:]
    return rows if len(rows) else np.zeros((1, mean.size))
