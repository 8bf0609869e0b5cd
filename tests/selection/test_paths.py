"""What a path gives beside its coefficients; and columns that are left out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg.runtime.estimator import clone
from fastreg.solvers import plan
from fastreg.solvers.l1.screening import ColumnPath
from tests.reference import chunked, problem
from tests.survival import survival_times

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")
TARGETS = {
    "number": lambda y: y,
    "two numbers": lambda y: np.c_[y, np.sin(y)],
    "count": lambda y: np.random.default_rng(0).negative_binomial(2, 2 / (2 + np.exp(y / y.std() / 2))),
    "label": lambda y: np.where(y > np.median(y), "yes", "no"),
    "three labels": lambda y: np.digitize(y, np.quantile(y, [0.3, 0.7])),
    "time": lambda y: survival_times(np.random.default_rng(0), y / y.std(), ties=True),
}
SPARSE_ANSWERS = [
    (fr.Lasso(tol=1e-10), "number"),
    (fr.ElasticNet(standardize=True, tol=1e-10), "two numbers"),
    (fr.MultiTaskLasso(tol=1e-10), "two numbers"),
    (fr.GroupLasso(tol=1e-10), "number"),
    (fr.LogisticRegression(l1_ratio=1, tol=1e-9), "label"),
    (fr.LogisticRegression(l1_ratio=0.5, alpha=3.0, class_weight="balanced", tol=1e-9), "three labels"),
    (fr.PoissonRegressor(l1_ratio=1, tol=1e-9), "count"),
    (fr.CoxRegression(l1_ratio=1, tol=1e-9), "time"),
]
ALL = [
    *SPARSE_ANSWERS,
    (fr.Lasso(relax=0.5, tol=1e-10), "number"),
    (fr.Ridge(), "number"),
    (fr.RidgeClassifier(), "label"),
    (fr.LogisticRegression(tol=1e-7), "label"),
    (fr.GLM("negative_binomial", tol=1e-7), "count"),
    (fr.HuberRegressor(tol=1e-8), "number"),
    (fr.QuantileRegressor(), "number"),
    (fr.CoxRegression(tol=1e-7), "time"),
]


@pytest.mark.parametrize(("model", "kind"), ALL, ids=str)
def test_a_point_of_a_path_is_the_model_fitted_there(model, kind, tmp_path):
    X, y = problem(90, 6)
    X, y, weight = pd.DataFrame(X).add_prefix("c"), TARGETS[kind](y), np.linspace(0.5, 4, 90)
    path = pickle.loads(pickle.dumps(fr.regularization_path(model, X, y, weight, alphas=4, eps=0.02)))
    path.model(-2).save(tmp_path / "model.json")
    found, refitted = fr.load(tmp_path / "model.json"), clone(path.model(2)).fit(X, y, weight)
    assert np.shape(found.coef_) == np.shape(refitted.coef_) and found.result_.converged and "c0" in found.to_markdown()
    assert_allclose(found.coef_, refitted.coef_, atol=1e-5)
    assert_allclose(found.score(X, y), refitted.score(X, y), atol=1e-5)
    if kind == "time":
        assert_allclose(found.predict_survival(X, [1, 3]), refitted.predict_survival(X, [1, 3]), atol=1e-5)
    with pytest.raises(ValueError, match="feature names"):
        found.predict(X[X.columns[::-1]])
    with pytest.raises(IndexError, match="4 fits"):
        path.model(4)


def test_a_point_is_a_copy_and_remembers_its_offset():
    X, y = problem()
    model = fr.PoissonRegressor(l1_ratio=1)
    path = fr.regularization_path(model, X, TARGETS["count"](y), offset=X[:, 0])
    model.set_params(l1_ratio=0)
    path.model(50).coef_[:] = 7
    assert path.model(50).l1_ratio == 1 and (path.coefs != 7).all()
    with pytest.raises(ValueError, match="offset"):
        path.model(50).predict(X)


def test_the_frame_has_the_coefficients():
    X, y = problem(d=2)
    X = pd.DataFrame(X, columns=["age", "alpha"])
    path = fr.regularization_path(fr.Lasso(), X, y, alphas=3)
    assert list(path.to_frame())[:5] == ["alpha", "non-zero", "gap", "intercept", "age"]
    assert_array_equal(path.to_frame().iloc[:, [0, 3, 4, 5]], np.c_[path.alphas, path.intercepts, path.coefs])
    labels = np.array(list("abc"))[TARGETS["three labels"](y)]
    path = fr.regularization_path(fr.LogisticRegression(l1_ratio=1), X, labels, alphas=3)
    assert_array_equal(path.to_frame()[["C", "b: age"]], np.c_[path.Cs, path.coefs[:, 1, 0]])


@pytest.mark.parametrize(("model", "kind"), SPARSE_ANSWERS, ids=str)
@pytest.mark.parametrize(("d", "route"), [(12, plan.Route.GRAM), (12, plan.Route.PASSES), (300, plan.Route.COLUMNS)])
def test_max_features_cuts_the_same_path(model, kind, d, route):
    X, y = problem(80, d, noise=3)
    with plan.forced(route):
        whole, cut = (
            fr.regularization_path(model, X, TARGETS[kind](y), alphas=20, eps=0.03, max_features=most)
            for most in (None, 4)
        )
    count = np.argmax(whole.coefs.reshape(20, -1, d).any(axis=1).sum(axis=1) > 4)
    assert 0 < count == len(cut.alphas) == len(cut.gaps)
    assert_allclose(cut.coefs, whole.coefs[:count], atol=1e-5)


def test_max_features_saves_the_rest_of_the_path_and_keeps_the_order(monkeypatch):
    (X, y), solved, solve = problem(80, 4000), [], ColumnPath._solve_on_set
    monkeypatch.setattr(
        ColumnPath, "_solve_on_set", lambda path, alphas, **named: solved.extend(alphas) or solve(path, alphas, **named)
    )
    path = fr.regularization_path(fr.Lasso(), X, y, max_features=5)
    assert min(solved) > path.alphas[-1] / 3
    alphas = [path.alphas[-1], 1e-6, path.alphas[3]]
    again = fr.regularization_path(fr.Lasso(), X, y, alphas=alphas, max_features=5)
    assert again.alphas.tolist() == alphas[::2]
    assert_allclose(again.coefs, path.coefs[[-1, 3]], atol=1e-4)
    with pytest.raises(ValueError, match="max_features=5 is fewer"):
        fr.regularization_path(fr.Ridge(), X, y, max_features=5)


FACTORS, KEPT = np.array([1, np.inf, 0, 2, np.inf, 1]), [0, 2, 3, 5]
LEFT_OUT = [
    *((clone(model).set_params(alpha=0.05), kind) for model, kind in ALL),
    (fr.Ridge(0.0), "number"),
    (fr.Lasso(l1_bound=0.5), "number"),
    (fr.LogisticRegression(C=np.inf), "three labels"),
    (fr.LassoCV(), "number"),
    (fr.RidgeCV(), "number"),
    (fr.LogisticRegressionCV(Cs=3), "label"),
]


@pytest.mark.parametrize(("model", "kind"), LEFT_OUT, ids=str)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_an_infinite_factor_leaves_a_column_out(model, kind, form):
    X, y = problem(90, 6, noise=2)
    found = clone(model).set_params(penalty_factor=FACTORS).fit(form(X), TARGETS[kind](y))
    expected = clone(model).set_params(penalty_factor=FACTORS[KEPT]).fit(form(X[:, KEPT]), TARGETS[kind](y))
    assert not found.coef_[..., [1, 4]].any()
    assert_allclose(found.coef_[..., KEPT], expected.coef_, atol=1e-6)
    assert "coefficient of 0" in found.summary()


def test_columns_are_left_out_of_paths_streams_updates_and_groups():
    X, y = problem(90, 6)
    model, fewer = fr.Lasso(0.05, penalty_factor=FACTORS), fr.Lasso(0.05, penalty_factor=FACTORS[KEPT])
    expected = fewer.fit(X[:, KEPT], y).coef_
    assert_allclose(clone(model).fit(chunked(X, y)).coef_[KEPT], expected, atol=1e-6)
    assert_allclose(
        clone(model).partial_fit(X[:40], y[:40]).partial_fit(X[40:], y[40:]).coef_[KEPT], expected, atol=1e-6
    )
    assert_allclose(fr.fit_by(model, X, y, by=np.zeros(90)).coefs[0, KEPT], expected, atol=1e-6)
    assert_allclose(
        fr.regularization_path(model, X, y).coefs[:, KEPT], fr.regularization_path(fewer, X[:, KEPT], y).coefs
    )
    ridges = fr.Ridge(0.0, penalty_factor=FACTORS), fr.Ridge(0.0)
    assert_allclose(
        *(fr.cross_validate(one, own, y, cv="loo").mean for one, own in zip(ridges, (X, X[:, KEPT]), strict=True))
    )
    X[7, 5] = np.nan
    with pytest.raises(ValueError, match="row 7, column 5"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="every column"):
        fr.Lasso(penalty_factor=[np.inf] * 6).fit(X, y)


def test_a_point_has_an_alpha_in_place_of_a_bound():
    X, y = problem()
    model = fr.regularization_path(fr.Lasso(l1_bound=0.1), X, y).model(50)
    assert_allclose(clone(model).fit(X, y).coef_, model.coef_, atol=1e-4)
