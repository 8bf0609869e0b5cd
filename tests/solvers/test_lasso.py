import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg import ConvergenceWarning, ElasticNet, Lasso, Moments, regularization_path
from tests.reference import exact_ridge, lasso_by_signs, problem, shared, violation

SHAPES = st.sampled_from([(40, 1), (50, 8), (8, 30), (30, 150), (300, 90)])
SEEDS = st.integers(0, 999)
FORMS = st.sampled_from([np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])


@given(SEEDS, st.floats(1e-3, 2))
def test_matches_enumeration_of_signs(seed, alpha):
    X, y = problem(20, 4, seed)
    assert_allclose(Lasso(alpha, tol=1e-12).fit(X, y).coef_, lasso_by_signs(X, y, alpha), atol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@given(SHAPES, SEEDS, FORMS, st.floats(0.01, 1), *[st.booleans()] * 5)
def test_optimality_conditions(
    l1_ratio, shape, seed, form, alpha, intercept, positive, standardize, weighted, factored
):
    (X, y), rng = problem(*shape, seed), np.random.default_rng(seed)
    weight = rng.uniform(0.1, 2, len(y)) if weighted else np.ones(len(y))
    factor = np.r_[0, rng.uniform(0.5, 2, shape[1] - 1)] if factored else np.ones(shape[1])
    options = {"fit_intercept": intercept, "positive": positive, "standardize": standardize, "penalty_factor": factor}
    model = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, **options).fit(form(X), y, weight)
    share, residual = weight / weight.sum(), y - model.predict(X)
    unit = np.sqrt(share @ (X - share @ X) ** 2) if standardize else 1.0
    gradient = alpha * (1 - l1_ratio) * factor * unit**2 * model.coef_ - X.T @ (share * residual)
    assert violation(gradient, model.coef_, alpha * l1_ratio * factor * unit, positive) < 1e-5
    assert abs(share @ residual) < 1e-10 if intercept else model.intercept_ == 0
    assert not positive or model.coef_.min() >= 0


@given(SHAPES, SEEDS, FORMS)
def test_weights_are_repeated_rows_in_any_form(shape, seed, form):
    X, y = problem(*shape, seed)
    counts = np.r_[1, 1, np.random.default_rng(seed).integers(0, 4, len(y) - 2)]
    weighted = ElasticNet(0.1, tol=1e-14).fit(form(X), y, counts)
    assert_allclose(
        weighted.coef_, ElasticNet(0.1, tol=1e-14).fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_, atol=1e-6
    )


def duality_gaps(X, y, path):
    residuals = y[:, None] - X @ path.coefs.T - path.intercepts
    primal = np.mean(residuals**2, axis=0) / 2 + path.alphas * np.abs(path.coefs).sum(axis=1)
    dual = residuals * np.minimum(1, path.alphas * len(y) / np.abs(X.T @ residuals).max(axis=0))
    return 1 - ((y - y.mean()) @ dual - (dual**2).sum(axis=0) / 2) / len(y) / primal


@pytest.mark.parametrize("name", ["tall", "wide", "riboflavin", "sms_spam"])
def test_every_point_of_a_path_is_certified(name):
    if name == "riboflavin":
        X, y = (np.load(shared("wide/riboflavin.npz"))[key].astype(float) for key in "Xy")
    elif name == "sms_spam":
        X, y = (sparse.load_npz(shared("sparse/sms_spam.npz")).astype(float), np.load(shared("sparse/sms_spam_y.npy")))
    else:
        X, y = problem(*((500, 100) if name == "tall" else (60, 900)))
    path = regularization_path(Lasso(), X, y, eps=1e-2)
    assert duality_gaps(X, y, path).max() <= 1.01e-6
    assert (path.coefs[0].any(), path.coefs[1].any(), path.converged.all()) == (False, True, True)


def test_diabetes_variables_come_and_go_in_the_published_order():
    table = np.loadtxt(shared("diabetes.csv"), delimiter=",", skiprows=1)
    active = regularization_path(Lasso(standardize=True), table[:, :-1], table[:, -1], alphas=3000, eps=1e-4).coefs != 0
    events = [("enter" if active[k + 1, j] else "leave", j + 1) for k, j in np.argwhere(active[1:] != active[:-1])]
    published = csv.DictReader(shared("diabetes_lasso_order.csv").read_text().splitlines())
    assert events == [(row["action"], int(row["column_1based"])) for row in published]


@given(SHAPES, SEEDS, st.floats(0.05, 0.9))
def test_the_bound_is_met_at_the_reported_alpha(shape, seed, share):
    X, y = problem(*shape, seed)
    bound = share * np.abs(Lasso(1e-3).fit(X, y).coef_).sum()
    model = Lasso(l1_bound=bound).fit(X, y)
    assert np.abs(model.coef_).sum() == pytest.approx(bound, rel=1e-9)
    assert violation(X.T @ (model.predict(X) - y) / len(y), model.coef_, model.alpha_) < 1e-4


def test_no_penalty_and_a_loose_bound_are_least_squares():
    X, y = problem()
    for model in Lasso(0), Lasso(l1_bound=1e3):
        assert_allclose(model.fit(X, y).coef_, exact_ridge(X, y)[0], rtol=1e-8)
    assert model.alpha_ == 0


@pytest.mark.parametrize("shape", [(50, 6), (30, 120)])
def test_several_targets_and_a_warm_start(shape):
    X, y = problem(*shape)
    Y = np.column_stack([y, X[:, 0] - y])
    model = Lasso(0.5, warm_start=True, tol=1e-12).fit(X, Y).set_params(alpha=0.1).fit(X, Y)
    assert_allclose(model.coef_, [Lasso(0.1, tol=1e-12).fit(X, column).coef_ for column in Y.T], atol=1e-7)
    assert_allclose(
        regularization_path(Lasso(tol=1e-12), Moments.from_arrays(X, Y), alphas=[0.1]).coefs[0], model.coef_, atol=1e-7
    )


def test_a_short_fit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not Lasso(1e-4, max_iter=1).fit(*problem(40, 60)).result_.converged


@pytest.mark.parametrize("seed", range(3))
def test_nearly_parallel_sparse_columns_converge(seed):
    """With one or two values in a column, many columns differ by little more than their scale."""
    rng = np.random.default_rng(seed)
    X = sparse.random(1500, 6000, 0.001, format="csc", random_state=seed, data_rvs=rng.standard_normal)
    y = X @ rng.normal(size=6000) + rng.normal(size=1500)
    alpha = 0.002 * np.abs(X.T @ (y - y.mean())).max() / len(y)
    model = Lasso(alpha, tol=1e-10).fit(X, y)
    assert model.result_.converged and np.count_nonzero(model.coef_) > 1000
    assert violation(X.T @ (model.predict(X) - y) / len(y), model.coef_, alpha) < 1e-3 * alpha
