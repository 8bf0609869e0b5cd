"""Starts and stand-ins that only some shapes get. Each test shows that one ran, and that the answer is the optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import fastreg as fr
from fastreg.design.dense import Dense
from fastreg.kernels import library
from fastreg.solvers import plan
from fastreg.solvers.l1 import screening
from fastreg.solvers.plan import columns as columns_plan
from tests.reference import labelled, logistic_gradient, problem, violation


def softmax_gradient(model, X, y, weight):
    slopes = (special.softmax(X @ model.coef_.T + model.intercept_, axis=1) - np.eye(y.max() + 1)[y]) * weight[:, None]
    return np.column_stack([(X.T @ slopes).T + model.coef_ / model.C, slopes.sum(axis=0) * model.fit_intercept])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "d"), [(1500, 60), (64_000, 60)])
def test_a_gram_matrix_for_each_class(n, d, intercept, form):
    rng = np.random.default_rng(0)
    X, weight = rng.standard_normal((n, d)) + 1, rng.integers(0, 3, n).astype(float)
    y = np.argmax((X - 1) @ rng.standard_normal((d, 12)) + rng.gumbel(size=(n, 12)), axis=1)
    model = fr.LogisticRegression(fit_intercept=intercept, tol=1e-6).fit(form(X), y, weight)
    assert model.result_.converged
    assert np.abs(softmax_gradient(model, X, y, weight)).max() < 1e-6 * n
    assert "each class" in model.result_.message or form is not np.array


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_fit_starts_from_its_rows(classes, intercept):
    X, y = labelled(60, 8000, classes=classes)
    X[7], weight = X[8], np.arange(60.0) % 3
    model = fr.LogisticRegression(fit_intercept=intercept, penalty_factor=1 + np.arange(8000) % 2, tol=1e-6)
    started = model.fit(X, y, weight).coef_, model.n_iter_[0]
    with plan.forced(plan.Route.NEWTON, plan.StartFrom.SCALES):
        model.fit(X, y, weight)
    assert_allclose(started[0], model.coef_, atol=1e-6)
    assert started[1] <= 2 < 10 < model.n_iter_[0]


@pytest.mark.parametrize(
    "model", [fr.LogisticRegression(), fr.LogisticRegression(l1_ratio=1), fr.LinearSVC(), fr.GLM("poisson")], ids=repr
)
def test_a_fit_in_one_kernel_keeps_its_history(model):
    X, y = labelled(300, 6)
    quick = model.fit(X, y).coef_, model.result_
    with plan.forced(plan.Route.PASSES if model.get_params().get("l1_ratio") else plan.Route.NEWTON):
        model.fit(X, y)
    assert_allclose(quick[0], model.coef_, atol=1e-6)
    objectives = quick[1].history["objective"]
    assert objectives.size == quick[1].n_iter + 1 > 2 and (np.diff(objectives) <= 1e-12 * objectives[0]).all()
    assert_allclose(objectives[[0, -1]], model.result_.history["objective"][[0, -1]])


@pytest.mark.parametrize(("unit", "tol"), [(1, 1e-4), (1, 1e-9), (1e8, 1e-4), (1e20, 1e-4)])
def test_a_path_on_large_sets_of_groups_closes_its_gaps(unit, tol):
    X, y = problem(300, 1400, noise=3)
    X, y, alphas = (X - X.mean(axis=0)) * unit, y - y.mean(), np.geomspace(0.5, 0.05, 12) * unit
    path = fr.regularization_path(fr.GroupLasso(np.arange(1400) // 7, tol=tol), X, y, alphas=alphas)
    for alpha, w in zip(alphas * np.sqrt(7), path.coefs, strict=True):
        r = y - X @ w
        primal = r @ r / 600 + alpha * np.linalg.norm(w.reshape(-1, 7), axis=1).sum()
        r /= max(1, np.linalg.norm((r @ X).reshape(-1, 7), axis=1).max() / 300 / alpha)
        assert primal - (r @ y - r @ r / 2) / 300 <= 1.01 * tol * primal


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("shape", [(1, 1), (7, 13), (70_001, 9), (103, 5303)])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, lambda X: X.repeat(2, axis=1)[:, ::2]])
def test_correlations_by_rows_by_columns_and_in_panels(form, shape, count):
    rng = np.random.default_rng(0)
    X, shift, residuals = (rng.integers(-9, 9, size) * 1.0 for size in (shape, shape[1], (count, shape[0])))
    assert np.array_equal(Dense(form(X)).correlations(residuals, shift, 2), residuals @ (X - shift))


def test_slow_descent_leaves_early_for_the_hessian():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((700, 720)).cumsum(axis=1) * 10 ** rng.uniform(-1.5, 0, 720)
    y = X[:, 5] / X[:, 5].std() + rng.logistic(size=700) > 0
    model = fr.LogisticRegression().fit(X, y)
    slopes = special.expit(model.decision_function(X)) - y
    assert np.abs(X.T @ slopes + model.coef_[0]).max() < 1e-3
    assert model.result_.solver == "newton" and model.n_iter_[0] < 100


@pytest.mark.parametrize("model", [fr.ElasticNet(2e-4), fr.PoissonRegressor(alpha=1e-4, l1_ratio=0.5)], ids=repr)
def test_a_crowd_of_thin_columns_enters_through_rough_fits(model):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((2000, 780)) * (rng.random((2000, 780)) < 0.01))
    y = rng.poisson(np.exp(X @ rng.standard_normal(780) / 3)).astype(float)
    w = model.set_params(tol=1e-10).fit(X, y).coef_
    pull = X.T @ (y - model.predict(X)) / len(y) / (model.alpha / 2) - w
    assert "working sets" in model.result_.message and np.count_nonzero(w) > 400
    assert_allclose(pull[w != 0], np.sign(w[w != 0]), atol=1e-3)
    assert np.abs(pull).max() < 1 + 1e-3


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("n", "d", "classes", "filled"), [(60, 350, 2, 1), (300, 90, 4, 1), (150, 900, 3, 0.03)])
def test_an_l2_path_of_moderate_size_stays_in_the_kernel(n, d, classes, filled, raw, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < filled)
    y = np.argmax(X @ rng.standard_normal((d, classes)) + rng.gumbel(size=(n, classes)), axis=1)
    X *= 10 ** rng.uniform(-2, 2, d) if raw else 1
    alphas, given = np.geomspace(100, 1e-4, 7), sparse.csr_array(X) if filled < 1 else X
    tight = fr.regularization_path(fr.LogisticRegression(tol=1e-8), given, y, alphas=alphas)
    if library.IN_USE:
        monkeypatch.delattr("fastreg.solvers.smooth.path._one_by_one")
    path = fr.regularization_path(fr.LogisticRegression(), given, y, alphas=alphas)

    def objective(model):
        return np.sum(model.coef_**2) / (2 * model.C) - model.predict_log_proba(X)[np.arange(n), y].sum()

    for k in range(alphas.size):
        best = tight.model(k)
        gradient, intercept_gradient = logistic_gradient(best, X, y)
        gap = best.C * np.sum((gradient + best.coef_ / best.C) ** 2) / 2
        assert gap <= 1e-10 * objective(best) and np.abs(intercept_gradient).max() < 1e-5
        assert objective(path.model(k)) <= (1 + 1.1e-8) * objective(best)


@pytest.mark.parametrize("route", [plan.Route.PASSES, plan.Route.COLUMNS])
@pytest.mark.parametrize("classes", [4, 6])
def test_an_l1_path_does_not_jump_between_equal_solutions(classes, route):
    """With an even number of classes, a column's coefficients can often move together at no cost."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 12))
    y = np.argmax(X @ rng.standard_normal((12, classes)) / 2 + rng.gumbel(size=(1000, classes)), axis=1)
    with plan.forced(route):
        path = fr.regularization_path(fr.LogisticRegression(l1_ratio=1), X, y, alphas=np.geomspace(0.2, 2e-3, 50))
    assert np.abs(np.diff(path.coefs, axis=0)).max() < 0.15


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("form", "as_path"), [(np.array, False), (np.array, True), (sparse.csr_array, True)])
def test_a_working_set_that_fills_up_is_handed_to_passes(form, as_path, classes, monkeypatch):
    monkeypatch.setattr(columns_plan, "_CACHED_VALUES", 0)
    monkeypatch.setattr(columns_plan, "NEWTON_SIZE", 20)
    handed, follow = [], screening.follow
    monkeypatch.setattr(screening, "follow", lambda *given: handed.append(1) or follow(*given))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 210)) * (rng.random((1500, 210)) < 0.3)
    y = np.argmax(X @ rng.standard_normal((210, classes)) / 4 + rng.gumbel(size=(1500, classes)), axis=1)
    model = fr.LogisticRegression(l1_ratio=1, C=0.5, tol=1e-8)
    with plan.forced(plan.Route.COLUMNS, plan.StartFrom.NULL):
        if as_path:
            model = fr.regularization_path(model, form(X), y, alphas=np.geomspace(30, 2, 12) / 1500).model(11)
        else:
            model.fit(form(X), y)
    assert handed
    slopes = (model.predict_proba(X) - np.eye(classes)[y])[:, -len(model.coef_) :]
    assert violation((X.T @ slopes).T, model.coef_, 2.0) < 1e-4
    assert np.abs(slopes.sum(axis=0)).max() < 1e-4


def test_the_start_from_the_rows_is_solved_although_their_curvatures_differ_widely():
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.standard_normal((330, 16_000)))
    y = rng.poisson(np.exp(X[:, 0])).astype(float)
    model = fr.PoissonRegressor(alpha=0.01).fit(X, y)
    slopes = (model.predict(X) - y) / 330
    objective = model.deviance_ / 660 + 0.01 * model.coef_ @ model.coef_ / 2
    assert np.sum((slopes @ X + 0.01 * model.coef_) ** 2) / 0.02 < 1e-8 * objective and abs(slopes.sum()) < 1e-7
    assert model.n_iter_ <= 2


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "d"), [(2, 3), (20, 20), (30, 100)])
def test_small_ridge_may_have_more_columns_than_rows(n, d, intercept):
    X, y = problem(n, d)
    model = fr.Ridge(0.5, fit_intercept=intercept).fit(X, y)
    assert vars(model)["_pending"]
    Z = X - intercept * X.mean(axis=0)
    coef = Z.T @ np.linalg.solve(Z @ Z.T + 0.5 * np.eye(n), y - intercept * y.mean())
    assert_allclose(model.coef_, coef, atol=1e-11)
    assert model.result_.converged
