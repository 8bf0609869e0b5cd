"""The passes over level codes, against NumPy and exact fractions on the indicators that they stand for."""

import pickle
from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastreg.design.base import EMPTY, LossPass, symmetric
from fastreg.design.levels import Levels, Term
from fastreg.problem.losses.squared import SQUARED_LOSS

SEEDS, ROWS = st.integers(0, 9999), st.sampled_from([1, 5, 136, 137, 700])


def drawn(seed, n):
    """Numbers, factors and their products in any order; the matrix; a shift of the numbers; and weights or none."""
    rng, terms, columns, shift = np.random.default_rng(seed), [], [], []
    for kind in rng.permutation([1, *rng.integers(0, 3, rng.integers(0, 14))]):
        values, width, skipped = rng.standard_normal(n), int(rng.integers(1, 6)), int(rng.integers(2))
        codes = rng.integers(-1, width + skipped, n, dtype=np.int32)
        marks = 1.0 * (codes[:, None] == skipped + np.arange(width))
        terms.append(
            [Term(values=values), Term(codes, EMPTY, width, skipped), Term(codes, values, width, skipped)][kind]
        )
        columns.append([values, marks, marks * values[:, None]][kind])
        shift += [0.0] * width if kind else [rng.standard_normal()]
    weight = rng.integers(0, 3, n) / 2 if rng.random() < 0.5 else EMPTY
    return pickle.loads(pickle.dumps(Levels(terms, n))), np.column_stack(columns), np.array(shift), weight, rng


@given(SEEDS, ROWS, st.integers(0, 2))
def test_the_gram_matrix(seed, n, targets):
    design, X, shift, weight, rng = drawn(seed, n)
    y, shift = rng.standard_normal((n, targets)), np.append(shift, rng.standard_normal(targets))
    Z = np.column_stack([np.hstack([X, y]) - shift, np.ones(n)])
    found = symmetric(design.gram(y, weight, shift, None), Z.shape[1])
    assert_allclose(found, (Z.T * (weight if weight.size else 1)) @ Z, atol=1e-10)
    assert_allclose(design.dense(), X)


@given(SEEDS, ROWS, st.integers(1, 5))
def test_scores_and_gradients(seed, n, fits):
    design, X, shift, weight, rng = drawn(seed, n)
    y, offset, weights = (
        rng.standard_normal((n, 1)),
        rng.standard_normal(n),
        rng.standard_normal((fits, shift.size + 1)),
    )
    Z = np.column_stack([X - shift, np.ones(n)])
    assert_allclose(design.scores(weights[:, :-1], weights[:, -1].copy(), shift, None)[0], Z @ weights.T, atol=1e-12)
    task = LossPass(SQUARED_LOSS.kernel, y, weight, offset, np.append(shift, 0.0), weights, reach=True, fits=fits)
    sums, residuals = design.loss_sums(task, None), weights @ Z.T + offset - y.T
    pulls = residuals * (weight if weight.size else 1)
    assert_allclose(sums.totals[0], (pulls * residuals).sum(axis=1) / 2)
    assert_allclose(sums.gradient, pulls @ Z, atol=1e-10)
    largest = np.abs(Z[:, :-1]).max(axis=0)
    assert ((sums.reach == largest) | ((sums.reach == 1) & (largest == 0))).all()


@given(SEEDS, st.sampled_from([3, 140]))
def test_residual_sums_have_twice_the_digits(seed, n):
    design, X, shift, weight, rng = drawn(seed, n)
    y, coef, exact = rng.standard_normal(n), rng.standard_normal(shift.size + 1), np.vectorize(Fraction, otypes="O")
    Z = exact(np.column_stack([X, np.ones(n)]))
    truth = ((exact(y) - Z @ exact(coef)) * exact(weight if weight.size else np.ones(n))) @ Z
    pairs = design.residual_sums(y, weight, coef, (0, n))[0]
    assert np.abs(exact(pairs).sum(axis=0) - truth).max() < 1e-25
