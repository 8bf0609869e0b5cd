"""Bounds, penalty factors, groups, the one-SE rule and the relaxed fit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model

import fastreg as fr
from fastreg.solvers import plan
from fastreg.solvers.plan import Route
from tests.reference import chunked, exact_ridge, labelled, logistic_gradient, problem


def random_bounds(seed, d):
    rng = np.random.default_rng(seed)
    lower = rng.choice([-np.inf, -0.3, 0.0, 0.2], d)
    return lower, np.maximum(rng.choice([np.inf, 0.4, 0.0, -0.1], d), lower + 0.05)


@given(st.integers(0, 1000), st.sampled_from([Route.GRAM, Route.COLUMNS, Route.PASSES]))
def test_bounded_least_squares_matches_scipy(seed, route):
    (X, y), bounds = problem(50, 8, seed), random_bounds(seed, 8)
    expected = optimize.lsq_linear(X - X.mean(axis=0), y - y.mean(), bounds, method="bvls", tol=1e-14).x
    with plan.forced(route):
        model = fr.LinearRegression(bounds=bounds).fit(X, y)
    assert_allclose(model.coef_, expected, atol=1e-6)
    assert_allclose(model.predict(X).mean(), y.mean(), atol=1e-6)
    assert_allclose(fr.LinearRegression(bounds=bounds).fit(fr.Moments.from_arrays(X, y)).coef_, expected, atol=1e-7)


def stationarity(gradient, coef, l1, bounds):
    """How far a proximal step would move."""
    moved = np.sign(coef - gradient) * np.maximum(np.abs(coef - gradient) - l1, 0)
    return np.abs(np.clip(moved, *bounds) - coef).max()


@pytest.mark.parametrize("d", [6, 400])
@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("kind", ["squared", "logistic", "multinomial", "poisson"])
def test_bounds_and_factors_meet_their_optimality_conditions(kind, share, d):
    X, y = problem(80, d) if kind == "squared" else labelled(80, d, classes=2 if kind == "logistic" else 3)
    bounds, factor = np.array(random_bounds(1, d)) * (1 if d < 10 else 0.1), np.r_[0, 2, np.ones(d - 2)]
    options = {"bounds": tuple(bounds), "penalty_factor": factor, "l1_ratio": share, "tol": 1e-9}
    if kind in ("squared", "poisson"):
        model = (fr.ElasticNet if kind == "squared" else fr.PoissonRegressor)(alpha=0.05, **options).fit(X, y)
        gradient = (model.predict(X) - y) @ X / 80
        path = fr.regularization_path(model, sparse.csr_array(X), y, alphas=[0.5, 0.1, 0.08, 0.05])
        assert_allclose(path.coefs[-1], model.coef_, atol=1e-4)
    else:
        model = fr.LogisticRegression(C=1 / (0.05 * 80), **options).fit(X, y)
        gradient = logistic_gradient(model, X, y)[0] / 80
    assert model.result_.converged
    assert ((model.coef_ >= bounds[0]) & (model.coef_ <= bounds[1])).all()
    assert (
        stationarity(gradient + 0.05 * (1 - share) * factor * model.coef_, model.coef_, 0.05 * share * factor, bounds)
        < 1e-5
    )


@pytest.mark.parametrize(("n", "d"), [(50, 4), (30, 70)])
def test_ridge_factors_match_exact_arithmetic(n, d):
    (X, y), factor = problem(n, d), np.r_[0, 3, np.ones(d - 2)]
    assert_allclose(fr.Ridge(2.0, penalty_factor=factor).fit(X, y).coef_, exact_ridge(X, y, 2 * factor)[0], atol=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fr.Ridge(bounds=([0, 2, 0, 0], 1)), "column 1"),
        (fr.Lasso(bounds=([0, 0], 1)), "bounds must hold 4"),
        (fr.GLM(bounds=(0, [1, 1, np.nan, 1])), "column 2"),
        (fr.LinearRegression(bounds=3), "bounds must be"),
        (fr.Ridge(penalty_factor=[1, 1, -1, 1]), "column 2"),
        (fr.GroupLasso([0, 0, None, 1]), "column 2"),
        (fr.GroupLasso([0, 1]), "groups must hold 4"),
        (fr.Lasso(relax=0.5, positive=True), "relax"),
    ],
    ids=repr,
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*problem())


@pytest.mark.parametrize("d", [8, 90])
def test_the_relaxed_lasso_blends_in_least_squares(d):
    X, y = problem(60, d)
    lasso = fr.Lasso(0.3, tol=1e-12).fit(X, y)
    free = linear_model.LinearRegression().fit(X[:, lasso.coef_ != 0], y).predict(X[:, lasso.coef_ != 0])
    relaxed = fr.Lasso(0.3, relax=0.25, tol=1e-12)
    for parts in (X, y), (chunked(X, y),):
        assert_allclose(relaxed.fit(*parts).predict(X), 0.25 * lasso.predict(X) + 0.75 * free)
    assert_allclose(fr.regularization_path(relaxed, X, y, alphas=[1, 0.3]).coefs[1], relaxed.coef_, atol=1e-9)


def test_the_one_se_rule():
    X, y = problem(120, 20, noise=3)
    model = fr.LassoCV(rule="one_se", cv=6).fit(X, y)
    mean, best = model.mse_path_.mean(axis=1), model.mse_path_.mean(axis=1).argmin()
    near = mean <= mean[best] + model.mse_path_[best].std(ddof=1) / np.sqrt(6)
    assert model.alphas_[best] < model.alpha_ == model.alphas_[near].max()
    assert_allclose(model.coef_, fr.Lasso(model.alpha_).fit(X, y).coef_, atol=1e-6)
    for cv in None, 5:
        best, simple = (
            fr.RidgeCV(np.geomspace(0.1, 1e4, 30), cv=cv, rule=rule).fit(X, y) for rule in ("best", "one_se")
        )
        assert simple.alpha_ > best.alpha_
    best, simple = (
        fr.LogisticRegressionCV(Cs=30, scoring="neg_log_loss", rule=rule).fit(*labelled())
        for rule in ("best", "one_se")
    )
    assert simple.C_ < best.C_


@pytest.mark.parametrize(
    "model", [fr.Lasso(), fr.Ridge(), fr.GroupLasso(np.arange(20) // 2), fr.LogisticRegression(l1_ratio=1)], ids=repr
)
def test_select_walks_the_models_own_path(model):
    X, y = problem(120, 20, noise=2)
    y = y > 2 if isinstance(model, fr.LogisticRegression) else y
    chosen, path = fr.select(model, X, y, cv=3), fr.regularization_path(model, X, y)
    assert_allclose(chosen.table.column(*chosen.best_params), path.alphas if path.Cs is None else path.Cs)
    assert 0 < chosen.best_index < 99


@pytest.mark.parametrize(("n", "d", "form"), [(80, 12, np.array), (40, 120, np.array), (40, 120, sparse.csr_array)])
@pytest.mark.parametrize("share", [0.0, 0.4])
@pytest.mark.parametrize("standardize", [False, True])
def test_groups_meet_their_optimality_conditions(n, d, form, share, standardize):
    (X, y), labels, weight = problem(n, d), np.arange(d) ** 2 % (d // 2 + 1), np.linspace(0.5, 2, n)
    model = fr.GroupLasso(labels, l1_ratio=share, standardize=standardize, tol=1e-10)
    path = fr.regularization_path(model, form(X), y, weight, alphas=12, eps=0.01)
    unit = np.sqrt(np.diag(np.cov(X.T, aweights=weight, bias=True))) if standardize else 1.0
    assert np.abs(path.coefs[0]).max() < 1e-9 < np.abs(path.coefs[1]).max()
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        w = coef * unit
        moved = w + (weight * (y - X @ coef - intercept)) @ X / unit / weight.sum()
        moved = np.sign(moved) * np.maximum(np.abs(moved) - alpha * share, 0)
        for own in labels == np.unique(labels)[:, None]:
            length = np.linalg.norm(moved[own])
            assert_allclose(
                w[own], moved[own] * max(1 - alpha * (1 - share) * np.sqrt(own.sum()) / (length or 1), 0), atol=1e-7
            )
    assert_allclose(model.set_params(alpha=alpha).fit(form(X), y, weight).coef_, coef, atol=1e-5)


def test_groups_of_timestamps_converge():
    rng = np.random.default_rng(0)
    start, wait = 1.7e9 + 3e5 * rng.random(200), rng.standard_normal(200)
    X = np.column_stack([start, start + 300 * wait, rng.standard_normal((200, 2))])
    model = fr.GroupLasso([0, 0, 1, 1], alpha=0.05).fit(X, wait + X[:, 2])
    assert model.result_.converged and model.score(X, wait + X[:, 2]) > 0.99
