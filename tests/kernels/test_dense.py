"""The passes over dense X against NumPy, in each layout, at sizes on both sides of a vector, a group and a strip."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastreg.design.base import EMPTY, LossPass
from fastreg.design.dense import Dense
from fastreg.problem.losses.squared import SQUARED_LOSS

# Each is a view into a larger array, so that a read past its edge would meet a wild value.
LAYOUTS = {
    "rows": lambda room, n, d: room[1 : n + 1, 1 : d + 1],
    "reversed rows": lambda room, n, d: room[n:0:-1, 1 : d + 1],
    "columns": lambda room, n, d: np.asfortranarray(room)[1 : n + 1, 1 : d + 1],
    "strided": lambda room, n, d: room[1 : n + 1, : 2 * d : 2],
}


@st.composite
def designs(draw):
    """The design, the shift, X less the shift, and a generator."""
    n = draw(st.sampled_from([1, 2, 3, 4, 7, 17, 261]))
    d = draw(st.sampled_from([1, 3, 4, 7, 8, 9, 16, 23, 221, 1003]))
    dtype, rng = draw(st.sampled_from("dflihb")), np.random.default_rng(draw(st.integers(0, 9999)))
    room = np.full((n + 2, 2 * d + 2), np.nan if dtype in "df" else 127, dtype)
    X = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](room, n, d)
    X[:] = 3 * rng.standard_normal((n, d))
    shift = rng.standard_normal(d)
    return Dense(X), shift, X - shift, rng


@given(designs(), st.integers(1, 5), st.booleans())
def test_scores_and_gradients(drawn, fits, weighted):
    design, shift, Z, rng = drawn
    n, d = Z.shape
    y, weights, weight = rng.standard_normal((n, 1)), rng.standard_normal((fits, d + 1)), rng.integers(0, 3, n) / 2
    scores = Z @ weights[:, :-1].T + weights[:, -1]
    assert_allclose(design.scores(weights[:, :-1], weights[:, -1].copy(), shift, None)[0], scores, atol=1e-10)

    rows = y, weight if weighted else EMPTY, EMPTY
    task = LossPass(SQUARED_LOSS.kernel, *rows, np.append(shift, 0.0), weights, reach=True, fits=fits)
    sums, slopes = design.loss_sums(task, None), (scores - y).T * (weight if weighted else 1)
    assert_allclose(sums.totals[0], (slopes * (scores - y).T).sum(axis=1) / 2)
    assert_allclose(sums.gradient, np.column_stack([slopes @ Z, slopes.sum(axis=1)]), atol=1e-8)
    assert_array_equal(sums.reach, np.abs(Z).max(axis=0))


@given(designs(), st.booleans())
def test_column_sums(drawn, weighted):
    design, shift, Z, rng = drawn
    weight = rng.uniform(size=len(Z)) if weighted else np.ones(len(Z))
    found = design.column_sums(weight if weighted else EMPTY, shift, None)
    assert_allclose(found, [weight @ Z, weight @ Z**2], atol=1e-10)


@given(designs(), st.sampled_from([1, 2, 8, 11]))
def test_correlations(drawn, count):
    design, shift, Z, rng = drawn
    residuals = rng.standard_normal((count, len(Z)))
    assert_allclose(design.correlations(residuals, shift, None), residuals @ Z, atol=1e-10)


def test_correlations_that_threads_share_by_columns():
    rng = np.random.default_rng(0)
    X, shift, residuals = rng.standard_normal((37, 15_001)), rng.standard_normal(15_001), rng.standard_normal((3, 37))
    for matrix in X, np.asfortranarray(X):
        for some in residuals, residuals[:1]:
            assert_allclose(Dense(matrix).correlations(some, shift, None), some @ (X - shift), atol=1e-10)
