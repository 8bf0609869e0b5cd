import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from bench.nist import DEGREES, digits
from fastreg import (
    ConvergenceWarning,
    ElasticNet,
    Lasso,
    LinearRegression,
    Moments,
    RankWarning,
    Ridge,
    datasets,
    regularization_path,
)
from tests.reference import exact_ridge, nist, peak_bytes, problem


@pytest.mark.parametrize("name", DEGREES)
def test_nist_certified_values(name):
    X, y, estimates, errors = nist(name)
    model = LinearRegression(fit_intercept=not name.startswith("NoInt")).fit(X, y)
    assert digits(np.r_[model.intercept_, model.coef_][-estimates.size :], estimates) >= (7 if name == "Filip" else 13)
    assert digits(np.r_[model.intercept_stderr_, model.stderr_][-errors.size :], errors) >= (
        6 if name == "Filip" else 10
    )


@pytest.mark.parametrize("solver", ["auto", "qr"])
@given(
    st.integers(0, 999),
    st.sampled_from([0, 1e-3, 10]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([np.array, sparse.csr_array]),
)
def test_raw_columns_match_exact_arithmetic(solver, seed, alpha, intercept, weighted, form):
    (X, y), rng = problem(30, 4, seed), np.random.default_rng(seed)
    X = (X + 10.0 ** rng.integers(0, 6, 4) * (rng.random(4) < 0.5)) * 10.0 ** rng.integers(-8, 8, 4)
    weight = rng.uniform(0, 3, 30) if weighted else None
    model = Ridge(alpha, fit_intercept=intercept, solver=solver).fit(form(X), y, weight)
    assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[exact_ridge(X, y, alpha, weight, intercept)], rtol=1e-9)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("unit", [1, 1e7])
def test_wide_ridge(form, intercept, unit):
    X, y = problem(12, 66)
    X[:, 0] *= unit
    weight = np.r_[0, np.arange(1.0, 12)]
    model = Ridge(0.3, fit_intercept=intercept).fit(form(X), y, weight)
    assert "D exceeds N" in model.result_.message
    gradient = X.T @ (weight * (y - model.predict(X))) - 0.3 * model.coef_
    assert np.abs(gradient / np.linalg.norm(X, axis=0)).max() < 1e-9


@pytest.mark.parametrize("shape", [(3, 5), (20, 100)])
def test_too_few_rows_give_the_minimum_norm(shape):
    X, y = problem(*shape)
    with pytest.warns(RankWarning):
        model = LinearRegression().fit(X, y)
    assert model.rank_ == len(y) - 1
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-12) @ y, atol=1e-11)


def test_standardize_and_an_alpha_for_each_target():
    X, y = problem()
    model = Ridge([1.0, 30.0], standardize=True).fit(X, np.column_stack([y, y**2]))
    assert_allclose(
        model.coef_, [exact_ridge(X, y, X.var(axis=0))[0], exact_ridge(X, y**2, 30 * X.var(axis=0))[0]], rtol=1e-12
    )


def test_positive_matches_active_set_method():
    X, y = problem(80, 8)
    assert_allclose(
        LinearRegression(positive=True).fit(X, y).coef_, optimize.nnls(X - X.mean(axis=0), y - y.mean())[0], atol=1e-9
    )


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(2.0), Lasso(0.05), ElasticNet(0.05)], ids=repr)
def test_partial_fit_and_moments_are_exact(model):
    X, y = problem()
    for rows in np.split(np.arange(60), [1, 1, 20]):
        model.partial_fit(X[rows], y[rows])
    found = model.coef_
    assert_allclose(found, model.fit(X, y).coef_, atol=1e-11)
    assert_allclose(found, model.fit(Moments.from_arrays(X, y)).coef_, atol=1e-11)


def test_moments_alone_say_when_digits_are_lost():
    X, y = datasets.make_regression(300, 6, condition=1e5)
    with pytest.warns(ConvergenceWarning, match="Moments hold"):
        assert not LinearRegression().fit(Moments.from_arrays(X, y)).result_.converged
    assert_allclose(LinearRegression().fit(X, y).coef_, exact_ridge(X, y)[0], rtol=1e-12)


@pytest.mark.parametrize("shape", [(40, 5), (20, 70)])
def test_ridge_path(shape):
    X, y = problem(*shape)
    path, Z = regularization_path(Ridge(), X, y, alphas=[0.1, 30, 2]), X - X.mean(axis=0)
    assert_allclose(
        path.coefs, [np.linalg.solve(Z.T @ Z + alpha * np.eye(shape[1]), Z.T @ y) for alpha in (0.1, 30, 2)], atol=1e-10
    )


def test_a_timestamp_does_not_make_wide_sparse_ridge_dense():
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.random((200, 20_000)) * (rng.random((200, 20_000)) < 1e-3)), rng.standard_normal(200)
    X = sparse.hstack([X, 1.7e9 + 3e7 * rng.random((200, 1))]).tocsr()
    model = Ridge().fit(X, y)
    assert peak_bytes(lambda: model.fit(X, y)) < 0.25 * 8 * 200 * 20_000
    assert_allclose((X.T @ (y - model.predict(X)))[:-1], model.coef_[:-1], atol=1e-8)


def test_memory_grows_in_step_with_the_targets():
    X, Y = problem(100, 5)[0], np.random.default_rng(0).standard_normal((100, 4000))
    model = LinearRegression().fit(X[:60], Y[:60])
    assert peak_bytes(lambda: LinearRegression().fit(X, Y)) < 3 * Y.nbytes
    assert_allclose(model.partial_fit(X[60:], Y[60:]).coef_[-1], exact_ridge(X, Y[:, -1])[0], atol=1e-12)


@pytest.mark.parametrize(
    "form", [np.asarray, np.float32, lambda X: pd.DataFrame(X, columns=list("abc")).astype({"a": "f"})]
)
def test_one_kernel_call_gives_what_the_general_route_gives(form):
    X, y = problem(50, 3)
    X, weight = form(X), np.linspace(0.5, 3, 50)
    quick, general = (LinearRegression(n_jobs=jobs).fit(X, y, weight) for jobs in (None, 1))
    assert vars(quick)["_pending"] and "_pending" not in vars(general)
    assert repr(quick.summary().table) == repr(general.summary().table)
    assert quick.log_likelihood_ == pytest.approx(general.log_likelihood_, rel=1e-12)
    assert_allclose(quick.partial_fit(X[:9], y[:9]).coef_, general.partial_fit(X[:9], y[:9]).coef_, rtol=1e-12)


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_past_a_hundred_columns_only_a_fit_with_standard_errors_continues_on_either_route(n_jobs):
    X, y = problem(400, 150)
    plain, ridge = (model.fit(X[:300], y[:300]) for model in (LinearRegression(n_jobs=n_jobs), Ridge(n_jobs=n_jobs)))
    assert all(bool(vars(model).get("_pending")) == (n_jobs is None) for model in (plain, ridge))
    centred = X - X.mean(axis=0)
    assert_allclose(plain.partial_fit(X[300:], y[300:]).coef_, np.linalg.lstsq(centred, y, rcond=None)[0], atol=1e-9)
    with pytest.raises(ValueError, match="up to 100 columns"):
        ridge.partial_fit(X[300:], y[300:])
