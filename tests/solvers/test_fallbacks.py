"""A route that falls short hands over to the one fallback that its plan names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr
from fastreg.runtime.estimator import clone
from fastreg.solvers import plan, solve
from fastreg.solvers.plan import Route, StartFrom
from tests.reference import labelled, problem


@pytest.mark.parametrize(
    ("model", "route", "fallback"),
    [
        (fr.Lasso(0.1, tol=1e-10), Route.GRAM, Route.PASSES),
        (fr.LogisticRegression(tol=1e-6), Route.COLUMNS, Route.NEWTON),
        (fr.LogisticRegression(tol=1e-6), Route.DUAL, Route.NEWTON),
        (fr.LinearSVC(tol=1e-6), Route.DUAL, Route.NEWTON),
        (fr.Ridge(), Route.DUAL, Route.NEWTON),
        (fr.LinearSVC(loss="hinge", tol=1e-8), Route.DUAL, Route.LAGRANGIAN),
    ],
    ids=repr,
)
@pytest.mark.parametrize("columns", [6, 150])
def test_the_fallback_finishes_what_a_route_leaves(model, route, fallback, columns, monkeypatch):
    X, y = labelled(60, columns) if model._labels else problem(60, columns)
    expected, ran, by_route = clone(model).fit(X, y).coef_, [], solve._by_route

    def cut_short(problem, control, chosen, start):
        ran.append(chosen.route)
        solution = by_route(problem, control._replace(max_iter=1) if len(ran) == 1 else control, chosen, start)
        solution.result.converged &= len(ran) > 1
        return solution

    monkeypatch.setattr(solve, "_by_route", cut_short)
    with plan.forced(route, StartFrom.NULL):
        model.fit(X, y)
    assert (ran, model.result_.converged) == ([route, fallback], True)
    assert_allclose(model.coef_, expected, atol=1e-4 * np.abs(expected).max())


def shuffled_within_rows(X):
    rows = sparse.csr_array(X)
    order = np.lexsort((np.random.default_rng(0).random(rows.nnz), rows.tocoo().row))
    return sparse.csr_array((rows.data[order], rows.indices[order], rows.indptr), shape=rows.shape)


@pytest.mark.parametrize(
    "model",
    [
        fr.LinearRegression(cov_type="HC3"),
        fr.RidgeCV(),
        fr.Ridge(solver="lbfgs"),
        fr.LassoCV(),
        fr.LogisticRegression(C=np.inf),
        fr.LogisticRegression(l1_ratio=1),
        fr.LinearSVC(solver="cd"),
        fr.LinearSVC(loss="hinge"),
        fr.HuberRegressor(),
        fr.QuantileRegressor(alpha=0.01),
        fr.SGDRegressor(random_state=0),
    ],
    ids=repr,
)
def test_the_order_within_a_sparse_row_changes_nothing(model):
    X, y = labelled(300, 8) if model._labels else problem(300, 8)
    X[10:] *= np.random.default_rng(0).random((290, 8)) < 0.6  # the first rows stay full
    given = shuffled_within_rows(X)
    indices = given.indices.copy()
    assert_allclose(clone(model).fit(given, y).coef_, model.fit(sparse.csr_array(X), y).coef_, rtol=1e-6, atol=1e-9)
    assert np.array_equal(given.indices, indices)


@pytest.mark.parametrize("route", [Route.PASSES, Route.COLUMNS])
@pytest.mark.parametrize("far", [-45.0, -200.0])
def test_an_l1_fit_returns_from_a_start_that_leaves_a_rare_level_no_curvature(route, far):
    """There the quadratic model asks for a step of 1e19 or more, which halving alone would never shorten enough."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(8000), np.arange(8000) < 6])
    y = np.where(X[:, 1], np.arange(8000) > 0, 5 * X[:, 0] + rng.logistic(size=8000) > 0).astype(int)
    with plan.forced(route):
        model = fr.LogisticRegression(l1_ratio=1, warm_start=True).fit(X, y)
        optimum = model.coef_.copy()
        model.coef_ = np.array([[optimum[0, 0], far]])
        assert_allclose(model.fit(X, y).coef_, optimum, atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "columns", "decades"), [(250, 350, 0), (450, 350, 0), (100, 150, 0), (150, 570, 1.5), (60, 300, 1.5)]
)
def test_the_dual_finishes_a_squared_hinge_on_separable_rows(rows, columns, decades):
    """Its gap falls slowly at first, which is no reason to hand over to hundreds of Newton's steps."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    signs = np.sign(X[:, :20].sum(axis=1) + 2 * rng.standard_normal(rows))
    X *= 10 ** rng.uniform(-decades, decades, columns)
    model = fr.LinearSVC(C=3).fit(X, signs)
    assert model.result_.solver == "cd"
    shortfalls = np.maximum(1 - signs * model.decision_function(X), 0)
    primal = model.coef_[0] @ model.coef_[0] / 2 + 3 * shortfalls @ shortfalls
    exact = fr.LinearSVC(C=3, solver="newton", tol=1e-7).fit(X, signs)
    shortfalls = np.maximum(1 - signs * exact.decision_function(X), 0)
    assert primal <= (exact.coef_[0] @ exact.coef_[0] / 2 + 3 * shortfalls @ shortfalls) * (1 + 1e-8)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_duals_sweeps_leave_its_fallback_all_of_max_iter(loss):
    """Equal rows with opposite labels take the dual thousands of sweeps."""
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.standard_normal((30, 300)), (2, 1)), rng.integers(0, 2, 60)
    limited, free = (fr.LinearSVC(C=100, loss=loss, max_iter=limit).fit(X, y) for limit in (100, None))
    assert limited.result_.converged
    assert_allclose(limited.decision_function(X), free.decision_function(X), atol=0.02)
