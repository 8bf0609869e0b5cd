"""Proximal Newton on working sets of columns, against the conditions for an optimum."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

import fastreg as fr
from fastreg.design.compact import Compact
from fastreg.solvers import plan
from fastreg.solvers import solve as solving
from fastreg.solvers.l1 import screening
from fastreg.solvers.l1.working_set import WorkingSet
from fastreg.solvers.plan import Route, StartFrom
from tests import hostile
from tests.reference import labelled, problem

FORMS = pytest.mark.parametrize("form", [np.array, sparse.csr_array])


def slopes_of(model, X, y):
    """Rows × scores."""
    scores = X @ np.atleast_2d(model.coef_).T + model.intercept_
    if not hasattr(model, "classes_"):
        return np.exp(scores) - y[:, None]
    if scores.shape[1] == 1:
        return special.expit(scores) - y[:, None]
    return special.softmax(scores, axis=1) - np.eye(scores.shape[1])[y]


def words(rng, rows, columns, classes):
    places = (columns * rng.random(rows * 10) ** 3).astype(int)
    X = sparse.csr_array((rng.random(rows * 10) + 0.1, (np.arange(rows).repeat(10), places)), (rows, columns))
    return X, (X @ rng.standard_normal((columns, classes)) + rng.gumbel(size=(rows, classes)) / 3).argmax(axis=1)


@pytest.mark.parametrize("largest_hessian", [0, 4000], ids=["sweeps alone", "with Hessians"])
@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("share", [1.0, 0.5])
def test_classes_of_text_reach_their_optimum(classes, share, largest_hessian, monkeypatch):
    monkeypatch.setattr(screening, "LARGEST_HESSIAN", largest_hessian)
    X, y = words(np.random.default_rng(0), 900, 3000, classes)
    weight = np.arange(900.0) % 3
    model = fr.LogisticRegression(C=3, l1_ratio=share, tol=1e-8).fit(X, y, weight)
    slopes, w = slopes_of(model, X, y) * weight[:, None], model.coef_
    pull = -3 * (X.T @ slopes).T - (1 - share) * w
    assert model.result_.converged and np.count_nonzero(w) > 200
    assert_allclose(pull[w != 0], share * np.sign(w[w != 0]), atol=3e-3)
    assert np.abs(pull).max() < share + 3e-3 and np.abs(slopes.sum(axis=0)).max() < 1e-4


@FORMS
@pytest.mark.parametrize("start", [StartFrom.NULL, StartFrom.ALL_COLUMNS], ids=lambda start: start.name)
@pytest.mark.parametrize("classes", [0, 2, 3], ids=["poisson", "binomial", "multinomial"])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.3, 0), (0, 0.5)])
def test_groups_are_a_penalty_for_any_loss(classes, l1, l2, start, form, monkeypatch):
    X, y = labelled(150, 60, classes=classes or 4)
    X, groups = X * (np.abs(X) > 0.5), np.random.default_rng(0).permutation(60) // 5
    solve = solving._by_plan

    def with_groups(stated, *others):
        penalty = replace(stated.penalty, l1=l1, l2=l2, group=5.0, groups=groups, averaged=False)
        return solve(replace(stated, penalty=penalty), *others)

    monkeypatch.setattr(solving, "_by_plan", with_groups)
    with plan.forced(Route.COLUMNS, start):
        model = (fr.LogisticRegression if classes else fr.PoissonRegressor)(tol=1e-10).fit(form(X), y)
    slopes, w = slopes_of(model, X, y), np.atleast_2d(model.coef_)
    moved = w - slopes.T @ X - l2 * w
    moved = np.sign(moved) * np.maximum(np.abs(moved) - l1, 0)
    norms = np.sqrt(np.bincount(groups, (moved**2).sum(axis=0)))
    assert model.result_.converged and 0 < np.unique(groups[w.any(axis=0)]).size < 12
    assert_allclose(moved * np.maximum(1 - 5 * np.sqrt(5) / norms, 0)[groups], w, atol=1e-4)
    assert np.abs(slopes.sum(axis=0)).max() < 1e-5


def test_a_path_drops_idle_columns_and_keeps_its_hessian_right(monkeypatch):
    change, dropped = WorkingSet.change, []

    def noted(self, entering, kept=None, **options):
        dropped.append(kept is not None)
        change(self, entering, kept, **options)

    monkeypatch.setattr(WorkingSet, "change", noted)
    X, y = problem(50, 3000)
    X += np.random.default_rng(0).standard_normal((50, 1))
    path = fr.regularization_path(fr.Lasso(tol=1e-9), X, y)
    pulls = (y - path.coefs @ X.T - path.intercepts[:, None]) @ X / 50 / path.alphas[:, None]
    assert any(dropped) and np.abs(pulls).max() < 1 + 1e-6
    assert_allclose(pulls[path.coefs != 0], np.sign(path.coefs[path.coefs != 0]), atol=1e-6)


@pytest.mark.parametrize("route", [Route.GRAM, Route.COLUMNS], ids=lambda route: route.name)
def test_a_path_on_timestamps_falls_back_as_one_fit_does(route):
    rng = np.random.default_rng(0)
    cause = rng.standard_normal(200)
    X, y = hostile.timestamps(rng, cause), cause + rng.standard_normal(200) / 10
    with plan.forced(route):
        path = fr.regularization_path(fr.Lasso(), X, y, alphas=[1e-2, 1e-3])
    assert path.converged.all()
    assert_allclose(path.coefs[:, 1], 1 / 300, rtol=0.05)


def test_a_free_column_that_separates_the_classes_is_reported():
    X, y = labelled(80, 400)
    X[:, 7] = y
    with pytest.warns(fr.SeparationWarning):
        model = fr.LogisticRegression(l1_ratio=1, penalty_factor=np.arange(400) != 7).fit(X, y)
    assert not model.result_.converged
    with pytest.warns(fr.SeparationWarning):
        assert not fr.regularization_path(model, X, y, alphas=[0.1, 0.05]).converged.any()


def test_a_small_ridge_fit_that_the_kernel_gives_up_on_goes_to_newton(monkeypatch):
    X, y = labelled(100, 4)
    with plan.forced(Route.COLUMNS, StartFrom.ALL_COLUMNS):
        finished = fr.LogisticRegression().fit(X, y)
        monkeypatch.setattr(screening, "_PATIENCE", 1)
        handed_over = fr.LogisticRegression().fit(X, y)
    assert [each.result_.certificate.kind for each in (finished, handed_over)] == ["duality_gap", "newton_decrement"]
    assert_allclose(handed_over.coef_, finished.coef_, rtol=1e-7)


@given(st.integers(0, 10_000), st.booleans())
def test_compact_columns_keep_the_scores_and_the_length(seed, merge):
    rng = np.random.default_rng(seed)
    X = sparse.csr_array(rng.standard_normal((6, 30)) * (rng.random((6, 30)) < rng.random() / 3))
    compact = Compact(X, np.bincount(X.indices, minlength=30), merge=merge)
    small, whole = rng.standard_normal((2, compact.matrix.shape[1])), rng.standard_normal((2, 30))
    assert compact.matrix.has_canonical_format
    assert_allclose(X @ compact.expanded(small).T, compact.matrix @ small.T, atol=1e-12)
    assert_allclose(np.linalg.norm(compact.expanded(small)), np.linalg.norm(small))
    assert_allclose(compact.matrix @ compact.reduced(whole).T, X @ whole.T, atol=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("model", [fr.Ridge(), fr.LogisticRegression(tol=1e-6), fr.LinearSVC(tol=1e-6)], ids=repr)
def test_text_is_fitted_without_its_empty_columns(model, standardize, monkeypatch):
    (X, y), made, make = words(np.random.default_rng(0), 90, 2500, 3), [], Compact.__init__
    monkeypatch.setattr(Compact, "__init__", lambda *args, **named: made.append(make(*args, **named)))
    expected = model.set_params(standardize=standardize).fit(X.toarray(), y).coef_
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-4 * np.abs(expected).max())
    assert len(made) == 1
    X.data[5] = np.nan
    with pytest.raises(ValueError, match=f"column {X.indices[5]}"):
        model.fit(X, y)


def test_a_path_on_text_is_fitted_without_its_empty_columns():
    X, y = words(np.random.default_rng(0), 90, 2500, 2)
    for model in fr.Ridge(), fr.LogisticRegression(tol=1e-6), fr.ElasticNet(l1_ratio=0, tol=1e-12):
        expected, found = (fr.regularization_path(model, each, y, alphas=4) for each in (X.toarray(), X))
        assert_allclose(found.alphas, expected.alphas)
        assert_allclose(found.coefs, expected.coefs, atol=1e-4 * np.abs(expected.coefs).max())


@pytest.mark.parametrize("seed", range(4))
def test_more_groups_than_rows_can_tell_apart_converge(seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.standard_normal((40, 70)) + 5 * rng.standard_normal((40, 1)) > 1)
    X[:, 1], X[:, 3] = 1 - X[:, 0], X[:, 2]
    y = X[:, 2:6].sum(axis=1) + rng.standard_normal(40)
    Y = np.column_stack([y, y * y, X[:, 2]])
    path = fr.regularization_path(fr.MultiTaskLasso(), X, Y, alphas=20, eps=1e-3)
    residuals = Y - X @ path.coefs[-1].T - path.intercepts[-1]
    pulls, used = np.linalg.norm(X.T @ residuals, axis=1) / 40 / path.alphas[-1], path.coefs[-1].any(axis=0)
    assert path.converged.all() and pulls.max() < 1.001 and pulls[used].min() > 0.999


def test_a_path_down_to_no_penalty_names_the_columns_of_text_as_they_are():
    X, y = words(np.random.default_rng(0), 90, 2500, 2)
    with pytest.warns(fr.RankWarning, match="2500 columns"):
        fr.regularization_path(fr.Ridge(), X, y, alphas=[1, 0])


def test_large_groups_of_raw_columns_converge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4000))
    y = X[:, :8].sum(axis=1) / 3 + 0.5 * rng.normal(size=60)
    X *= 10 ** rng.uniform(-3, 3, 4000)
    model = fr.GroupLasso(np.arange(4000) // 40, alpha=1e-3).fit(X, y)
    pulls = np.linalg.norm(((y - model.predict(X)) @ X).reshape(-1, 40), axis=1) / 60 / 1e-3 / np.sqrt(40)
    assert model.result_.converged and pulls.max() < 1.001
