import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg import ConvergenceWarning, Lasso, LinearRegression, RankWarning, Ridge, datasets
from fastreg.solvers import solve


@pytest.fixture(scope="module")
def large():
    return datasets.make_regression(6200, 3000, correlation=0.0)


@pytest.mark.slow
def test_standard_errors_and_partial_fit_at_3000_columns(large):
    X, y = large
    model = LinearRegression().fit(X[:6000], y[:6000])
    Z = np.column_stack([X, np.ones(len(y))])
    inverse = np.linalg.inv(Z[:6000].T @ Z[:6000])
    assert_allclose(model.stderr_, model.sigma_ * np.sqrt(inverse.diagonal()[:-1]), rtol=1e-9)
    assert_allclose(model.partial_fit(X[6000:], y[6000:]).coef_, np.linalg.solve(Z.T @ Z, Z.T @ y)[:-1], atol=1e-9)


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.1, tol=1e-12), Ridge(solver="cd", tol=1e-14)], ids=repr)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("rows", [30, 3000])
def test_partial_fit_follows_a_fit_of_100_columns_by_any_route(model, form, rows, large):
    X, y = form(large.X[: rows + 200, :100]), large.y[: rows + 200]
    unpickled = pickle.loads(pickle.dumps(model.fit(X[:rows] * 1.0, y[:rows])))
    assert_allclose(unpickled.partial_fit(X[rows:], y[rows:]).coef_, model.fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize(("model", "d"), [(Ridge(), 101), (Lasso(0.1), 101), (Ridge(solver="lbfgs"), 5)], ids=repr)
@pytest.mark.parametrize("rows", [30, 3000])
def test_past_that_the_first_rows_must_go_to_partial_fit_too(model, d, rows, large):
    X, y = large.X[:rows, :d].copy(), large.y[:rows]
    coef, alive = model.fit(X, y).coef_, weakref.ref(X)
    with pytest.raises(ValueError, match="up to 100 columns"):
        model.partial_fit(X, y)
    del X
    assert model.coef_ is coef and alive() is None


def thin_problem(dependent=False):
    X = sparse.random_array((11_000, 3200), density=0.003, format="csr", random_state=0)
    X = sparse.hstack([X, X[:, :1]], format="csr") if dependent else X
    return X, X @ np.cos(np.arange(X.shape[1])) + np.sin(np.arange(11_000))


def test_sparse_least_squares_makes_its_factor_only_when_it_is_wanted():
    X, y = thin_problem()
    model, direct = LinearRegression().fit(X, y), LinearRegression(solver="cholesky").fit(X, y)
    assert model.result_.solver == "lbfgs" and "rank_" not in vars(model)
    assert_allclose(model.coef_, direct.coef_, atol=1e-6)
    more = X[:50].copy(), y[:50].copy()
    X.data[:], y[:] = 1.0, 0.0  # the model has its own copy
    assert_allclose(model.stderr_, direct.stderr_, rtol=1e-10)
    assert model.rank_ == 3200
    assert_allclose(model.partial_fit(*more).coef_, direct.partial_fit(*more).coef_, atol=1e-9)


@pytest.mark.slow
def test_dependent_sparse_columns_still_get_the_shortest_solution():
    with pytest.warns(RankWarning, match="rank 3200 but 3201 columns.*: 0, 3200"):
        model = LinearRegression().fit(*thin_problem(dependent=True))
    assert model.coef_[0] == pytest.approx(model.coef_[-1], rel=1e-9)


def test_very_wide_sparse_ridge_is_matrix_free():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        (rng.random(200_000), (rng.integers(20_000, size=200_000), rng.integers(300_000, size=200_000)))
    )
    y = rng.standard_normal(X.shape[0])
    model = Ridge().fit(X, y)
    assert model.result_.solver == "cd"
    assert_allclose(X.T @ (y - model.predict(X)), model.coef_, atol=1e-6)


@pytest.mark.parametrize(("alpha", "solver"), [(1.0, "lbfgs"), (10.0, "cd")])
def test_tall_sparse_ridge_needs_no_gram_matrix(alpha, solver):
    X, y = sparse.random_array((5200, 2000), density=0.005, format="csr", random_state=0), np.sin(np.arange(5200))
    model = Ridge(alpha).fit(X, np.column_stack([y, 1e6 + y * y]))
    assert model.result_.solver == solver
    assert_allclose(model.coef_, Ridge(alpha, solver="cholesky").fit(X, np.column_stack([y, y * y])).coef_, atol=1e-7)


def test_wide_ridge_leaves_a_slow_descent_for_the_direct_solve(monkeypatch):
    X, y = datasets.make_regression(1500, 4000, correlation=0.98)
    with pytest.warns(ConvergenceWarning, match="lbfgs"):  # a limit from the user is kept
        Ridge(tol=1e-4, max_iter=5).fit(X, y)
    tried, by_route = [], solve._by_route

    def spy(problem, control, *others):
        solution = by_route(problem, control, *others)
        tried.append((solution.result.n_iter, control.max_iter))
        return solution

    monkeypatch.setattr(solve, "_by_route", spy)
    model = Ridge(tol=1e-4).fit(X, y)
    (steps, allowed), _ = tried
    assert steps < allowed / 2
    assert model.result_.converged and model.result_.solver != "lbfgs"
    assert_allclose(X.T @ (y - model.predict(X)), model.coef_, atol=1e-6)
