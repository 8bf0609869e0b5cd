"""Confirm on the rows that columns are dependent. A Gram matrix can only suggest it, as it resolves half the digits."""

from functools import partial

import numpy as np

from fastreg.kernels.dependence import null_sums
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.cholesky import TriangularFactor, cholesky
from fastreg.problem.rows import Rows, Source

_BLOCK_VALUES = 1 << 18  # values that are copied or made at a time: of a frame, or of sparse X times the null vectors
_LEAST_ROWS = 1024  # rows in such a block, which outweigh the Python around it
_PANEL_ROWS = 136  # rows at a time in the kernel: an odd number of cache lines, so that columns share no cache set


def confirm_dependence(rows: Source, factor: TriangularFactor, centre: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the kept columns explain each of the others to within its `noise`. If so, ``factor.mix`` is refined."""
    kept, dependent, mix = factor.kept, factor.dependent, factor.mix
    assert kept is not None and dependent is not None and mix is not None
    nulls = np.zeros((dependent.size, factor.size))
    nulls[:, kept], nulls[np.arange(dependent.size), dependent] = -mix.T, 1.0
    block = max(_LEAST_ROWS, _BLOCK_VALUES // (dependent.size if rows.head().design.shape.sparse else factor.size))
    products = rows.reduce(partial(Rows.in_blocks, function=partial(_image_sums, nulls, centre), rows=block))
    squares = products[:, -1]
    refined = mix.copy()
    for t in np.flatnonzero(mix.any(axis=0)):
        # One step of refinement, on only the columns that take part, takes out the Gram matrix's rounding.
        involved = np.flatnonzero(mix[:, t])
        columns = factor.upper[:, involved] * factor.scale[involved]
        own = cholesky(columns.T @ columns)
        if own is None:
            return False
        step = own.solve(products[t : t + 1, kept[involved]])[0]
        refined[involved, t] += step
        squares[t] -= step @ products[t, kept[involved]]
    if not (squares <= noise[dependent] ** 2).all():
        return False
    factor.mix = refined
    return True


def dense_null_sums(
    X: np.ndarray, weight: np.ndarray, centre: np.ndarray, nulls: np.ndarray, refining: bool
) -> np.ndarray:
    """For each of the `nulls` v and r = (x − centre)·v: Σ weight·r·(x − centre) if `refining`, and Σ weight·r²."""
    n, d = X.shape
    products = np.zeros((len(nulls), d + 1))
    null_sums(X, weight, centre, nulls, refining, aligned_zeros(d + 3, min(padded(n or 1), _PANEL_ROWS)), products)
    return products


def _image_sums(nulls: np.ndarray, centre: np.ndarray, data: Rows) -> np.ndarray:
    """Those sums in any layout. Sparse rows are centred afterwards, or they would fill in."""
    if not data.design.shape.sparse:
        return dense_null_sums(data.design.dense(), data.weight, centre, nulls, refining=True)
    unshifted = np.zeros_like(centre)
    images = data.design.scores(nulls, -nulls @ centre, unshifted, data.n_jobs)[0].T
    weighted = images * data.weights
    products = data.design.correlations(weighted, unshifted, data.n_jobs) - np.outer(weighted.sum(axis=1), centre)
    return np.column_stack([products, np.einsum("ti,ti->t", images, weighted)])
