"""Confirm on the rows that columns are dependent. A Gram matrix can only suggest it, as it resolves half the digits."""

from functools import partial

import numpy as np

from fastreg.problem.cholesky import TriangularFactor, cholesky
from fastreg.problem.rows import Parts, Rows, Source

_BLOCK_VALUES = 1 << 16  # values of X times the null vectors that are made at a time, so that they stay in cache


def confirm_dependence(rows: Source, factor: TriangularFactor, centre: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the kept columns explain each of the others to within its `noise`. If so, ``factor.mix`` is refined."""
    kept, dependent, mix = factor.kept, factor.dependent, factor.mix
    assert kept is not None and dependent is not None and mix is not None
    nulls = np.zeros((dependent.size, factor.size))
    nulls[:, kept], nulls[np.arange(dependent.size), dependent] = -mix.T, 1.0
    block = max(1024, _BLOCK_VALUES // dependent.size)
    squares, products = rows.reduce(partial(Rows.in_blocks, function=partial(_image_sums, nulls, centre), rows=block))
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


def _image_sums(nulls: np.ndarray, centre: np.ndarray, data: Rows) -> Parts:
    """Σ weight·r² and Σ weight·r·(x − centre), for r = (x − centre)·v and each of the `nulls` v."""
    shift = np.zeros_like(centre) if data.design.shape.sparse else centre  # which would fill sparse rows in
    images = data.design.scores(nulls, nulls @ (shift - centre), shift, data.n_jobs)[0].T
    weighted = images * data.weights
    products = data.design.correlations(weighted, shift, data.n_jobs) + np.outer(weighted.sum(axis=1), shift - centre)
    return Parts([np.einsum("ti,ti->t", images, weighted), products])
