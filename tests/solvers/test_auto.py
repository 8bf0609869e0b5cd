import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg import LinearRegression, RankWarning, Ridge, datasets


@pytest.fixture(scope="module")
def easy():
    return datasets.make_regression(10_000, 2000, correlation=0.0)


def test_descent_runs_where_it_is_cheaper_and_is_as_accurate(easy):
    model = LinearRegression().fit(*easy)
    assert (model.result_.solver, model.result_.converged) == ("lbfgs", True)
    assert_allclose(model.coef_, LinearRegression(solver="cholesky").fit(*easy).coef_, atol=1e-7)


def test_descent_hands_over_on_hard_data():
    model = LinearRegression().fit(*datasets.make_regression(10_000, 2000, condition=100))
    assert model.result_.solver == "cholesky"
    assert "handed over" in model.result_.message


def test_a_dependent_column_does_not_slip_past_descent(easy):
    X = easy.X.copy()
    X[:, 7] = 2 * X[:, 3]
    with pytest.warns(RankWarning, match="3, 7"):
        LinearRegression(tol=1e-3).fit(X, easy.y)


def test_very_wide_sparse_ridge_is_matrix_free():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        (rng.random(200_000), (rng.integers(20_000, size=200_000), rng.integers(300_000, size=200_000)))
    )
    y = rng.standard_normal(X.shape[0])
    model = Ridge().fit(X, y)
    assert model.result_.solver == "lbfgs"
    assert_allclose(X.T @ (y - model.predict(X)), model.coef_, atol=1e-6)
