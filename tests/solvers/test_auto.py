import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg import ConvergenceWarning, Lasso, LinearRegression, Ridge, datasets


@pytest.fixture(scope="module")
def large():
    return datasets.make_regression(6200, 3000, correlation=0.0)


def test_standard_errors_and_partial_fit_at_3000_columns(large):
    X, y = large
    model = LinearRegression().fit(X[:6000], y[:6000])
    Z = np.column_stack([X, np.ones(len(y))])
    inverse = np.linalg.inv(Z[:6000].T @ Z[:6000])
    assert_allclose(model.stderr_, model.sigma_ * np.sqrt(inverse.diagonal()[:-1]), rtol=1e-9)
    assert_allclose(model.partial_fit(X[6000:], y[6000:]).coef_, np.linalg.solve(Z.T @ Z, Z.T @ y)[:-1], atol=1e-9)


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.1, tol=1e-12)], ids=repr)
@pytest.mark.parametrize("rows", [300, 6000])
def test_partial_fit_follows_any_route(model, rows, large):
    X, y = large.X[: rows + 200, :1500], large.y[: rows + 200]
    found = model.fit(X[:rows], y[:rows]).partial_fit(X[rows:], y[rows:]).coef_
    assert_allclose(found, model.fit(X, y).coef_, atol=1e-6)


def test_a_model_does_not_keep_x_alive_nor_trust_a_changed_one():
    X, y = datasets.make_regression(50, 400)
    model = Lasso(0.1).fit(X, y)
    X[3, 7] += 1.0
    with pytest.raises(ValueError, match="changed or freed"):
        model.partial_fit(X, y)
    alive = weakref.ref(X := X.copy())
    model.fit(X, y)
    del X
    assert alive() is None


def test_very_wide_sparse_ridge_is_matrix_free():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        (rng.random(200_000), (rng.integers(20_000, size=200_000), rng.integers(300_000, size=200_000)))
    )
    y = rng.standard_normal(X.shape[0])
    model = Ridge().fit(X, y)
    assert model.result_.solver == "lbfgs"
    assert_allclose(X.T @ (y - model.predict(X)), model.coef_, atol=1e-6)


def test_tall_sparse_ridge_descends_and_can_still_go_on():
    X, y = sparse.random_array((5200, 2000), density=0.005, format="csr", random_state=0), np.sin(np.arange(5200))
    model = Ridge().fit(X[:5000], y[:5000])
    assert model.result_.solver == "lbfgs"
    assert_allclose(model.partial_fit(X[5000:], y[5000:]).coef_, Ridge(solver="cholesky").fit(X, y).coef_, atol=1e-9)


def test_wide_ridge_leaves_a_slow_descent_for_the_direct_solve():
    X, y = datasets.make_regression(1500, 4000, correlation=0.98)
    with pytest.warns(ConvergenceWarning, match="lbfgs"):  # a limit from the user is kept
        Ridge(tol=1e-4, max_iter=5).fit(X, y)
    model = Ridge(tol=1e-4).fit(X, y)
    assert model.result_.converged and model.result_.solver != "lbfgs"
    assert_allclose(X.T @ (y - model.predict(X)), model.coef_, atol=1e-6)
