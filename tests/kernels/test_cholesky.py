import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastreg.problem.cholesky import cholesky


@example(481, 7, 0)  # which LAPACK factors
@example(480, 1, 0)
@given(st.integers(1, 140), st.integers(1, 9), st.integers(0, 2**32))
def test_the_factor_its_condition_and_its_solves(size, sides, seed):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((size + 3, size)) + rng.standard_normal((size + 3, 1))) * 10.0 ** rng.uniform(-3, 3, size)
    gram, rhs = X.T @ X, rng.standard_normal((sides, size))
    factor = cholesky(gram)
    unit = gram / np.outer(factor.scale, factor.scale)
    assert_allclose(factor.upper.T @ factor.upper, unit, atol=1e-13)
    assert 0.3 <= factor.condition**2 / np.linalg.cond(unit, 1) <= 1 + 1e-6
    assert_allclose(factor.solve(rhs * factor.scale) * factor.scale @ unit, rhs, atol=1e-13 * factor.condition**2)


@pytest.mark.parametrize("corner", [1.5, np.nan])
def test_a_matrix_that_is_not_positive_definite_has_none(corner):
    assert cholesky(np.array([[1.0, corner], [corner, 1.0]])) is None


@pytest.mark.parametrize("place", range(19))
def test_a_bad_pivot_is_found_in_any_block(place):
    gram = np.eye(19) + 1
    gram[place, place - 1] = gram[place - 1, place] = 3.0
    assert cholesky(gram) is None
