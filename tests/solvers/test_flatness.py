"""Descent on many columns with no penalty, which is certified without a D × D matrix."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import lsqr

import fastreg
from fastreg import LinearRegression, SGDRegressor
from fastreg.runtime import machine
from fastreg.runtime.errors import UnavailableError
from fastreg.selection import cross_validation
from tests.reference import mse

MODELS = [LinearRegression(solver="lbfgs"), LinearRegression(solver="gd", tol=1e-3), SGDRegressor(alpha=0)]


def table(hidden=None):
    """With a cause that shows only in a small combination of large columns."""
    rng = np.random.default_rng(0)
    X, cause = rng.standard_normal((3000, 700)), rng.standard_normal(3000)
    y = X[:, :5].sum(axis=1) + rng.standard_normal(3000)
    if hidden == "timestamps":
        X[:, 9] = 1.7e9 + 3e7 * rng.random(3000)
        X[:, 400] = X[:, 9] + 100 * cause
    elif hidden == "a sum":
        X[:, 400] = X[:, 9] - 2 * X[:, 10] + X[:, 11] + 1e-5 * cause
    return X, y + 3 * cause * (hidden is not None)


@pytest.mark.parametrize("hidden", [None, "timestamps", "a sum"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_reaches_the_optimum(model, hidden):
    X, y = table(hidden)
    kind, value, _ = model.fit(X, y).result_.certificate
    assert (kind, model.result_.converged) == ("backward_error", True)
    assert mse(model, X, y) <= (1 + 1.1 * value**2 + 1e-8) * mse(LinearRegression().fit(X, y), X, y)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_needs_a_fraction_of_one_gram_matrix(model):
    X, y = fastreg.datasets.make_regression(5000, 2000, correlation=0)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 2


def test_dependent_columns_are_named():
    X, y = table()
    X[:, 400] = X[:, 9] + X[:, 10]
    with pytest.warns(fastreg.RankWarning, match="9.*10.*400"):
        found = LinearRegression(solver="lbfgs").fit(X, y).coef_
    assert_allclose(found, np.linalg.lstsq(X - X.mean(axis=0), y, rcond=1e-10)[0], atol=1e-6)


def test_columns_too_nearly_dependent_to_resolve_are_not_certified():
    X, y = table()
    X[:, 400] = X[:, 9] + 1e-10 * (y - X[:, :5].sum(axis=1))
    with pytest.warns(fastreg.ConvergenceWarning):
        assert not LinearRegression(solver="lbfgs", max_iter=200).fit(X, y).result_.converged


@pytest.mark.parametrize("rows", [5000, 400])
@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_least_squares_descends_where_no_gram_matrix_fits(rows, monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", lambda: 1 << 20)
    X = sparse.random(rows, 800, density=0.02, format="csr", random_state=0)
    y = X @ np.ones(800) + np.random.default_rng(0).standard_normal(rows)
    model = LinearRegression(fit_intercept=False).fit(X, y)
    assert model.result_.converged
    assert_allclose(model.predict(X), X @ lsqr(X, y, atol=1e-13, btol=1e-13)[0], atol=1e-6)
    with pytest.raises(UnavailableError, match="memory"):
        _ = model.stderr_


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_a_direction_among_very_many_columns_is_not_passed_over(model):
    X, y = table()
    X[:, 400] = X[:, 100:300].sum(axis=1) + 1e-8 * (y - X[:, :5].sum(axis=1))
    assert not model.fit(X, y).result_.converged or mse(model, X, y) < 1e-3


def test_many_dependent_columns_are_counted_and_a_constant_one_is_named():
    X, y = table()
    with pytest.warns(fastreg.RankWarning, match="rank 650 "):
        LinearRegression(solver="lbfgs").fit(np.hstack([X[:, :650], X[:, :50]]), y)
    X[:, 123] = 7.0
    with pytest.warns(fastreg.RankWarning, match="constant.*123"):
        LinearRegression(solver="lbfgs").fit(X, y)


@pytest.mark.parametrize("rows", [3000, 300])
def test_empty_columns_get_no_coefficients(rows, monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", lambda: 1 << 19)
    levels, y = np.arange(rows) % 100, np.random.default_rng(0).standard_normal(rows)
    X = sparse.csr_array((np.ones(rows), levels, np.arange(rows + 1)), shape=(rows, 2000))
    with pytest.warns(fastreg.RankWarning, match="other coefficients fit as well"):
        model = LinearRegression().fit(X, y)
    assert_allclose(model.predict(X[:100]), y.reshape(-1, 100).mean(axis=0), atol=1e-6)
    assert not model.coef_[100:].any()


def test_what_needs_a_gram_matrix_that_does_not_fit_advises_a_fit_that_works(monkeypatch):
    for module in machine, cross_validation:
        monkeypatch.setattr(module, "memory_bytes", lambda: 1 << 19)
    X = np.random.default_rng(0).standard_normal((900, 300))
    y = X.sum(axis=1)
    for rows in X, X[:200]:
        with pytest.raises(ValueError, match="cv=10"):
            fastreg.RidgeCV().fit(rows, y[: len(rows)])
    with pytest.raises(ValueError, match=r"Ridge\(solver='lbfgs'\)"):
        fastreg.BayesianRidge().fit(X, y)
    for advised in fastreg.RidgeCV([1.0], cv=10), fastreg.Ridge(solver="lbfgs"):
        assert advised.fit(X, y).score(X, y) > 0.99
