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
