"""`partial_fit` of the SGD models."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg import SGDClassifier, SGDRegressor
from tests.reference import problem

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def learn(model, X, y, size, form=np.asarray):
    classes = {"classes": np.unique(y)} if isinstance(model, SGDClassifier) else {}
    for first in range(0, len(y), size):
        model.partial_fit(form(X[first : first + size]), y[first : first + size], **classes)
    return model


def words(rng, rows, columns, each=12):
    """Few columns are common, and most are rare."""
    places = (columns * rng.random(rows * each) ** 4).astype(int)
    X = sparse.csr_array((rng.random(rows * each) + 0.1, (np.repeat(np.arange(rows), each), places)), (rows, columns))
    return X, (X @ rng.standard_normal((columns, 5))).argmax(axis=1)


@FORMS
@pytest.mark.parametrize("schedule", ["constant", "robbins_monro"])
def test_a_call_of_one_batch_is_a_proximal_step_on_standardised_columns(schedule, form):
    X, y = problem(64, 3)
    X, y, w, alpha = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), np.zeros(3), 0.3
    model = SGDRegressor(alpha=alpha, batch_size=64, eta0=0.05, tau=2, learning_rate=schedule, average=False)
    for t in range(4):
        rate = 0.05 * (2 / (2 + t)) ** (0.6 if schedule == "robbins_monro" else 0) / (1 + alpha)
        w = (w - rate * X.T @ (X @ w - y) / 64) / (1 + rate * alpha)
        assert_allclose(model.partial_fit(form(X), y).coef_, w, rtol=1e-9)


@given(st.integers(0, 2**32), st.sampled_from([2, 3, 9]), st.sampled_from([1, 7, 50]), st.booleans())
def test_dense_and_sparse_rows_take_the_same_steps(seed, classes, size, intercept):
    """Without a penalty, which sparse rows apply late; and after enough rows that no zero counts as an outlier."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((100, 6)) + 3) * (rng.random((100, 6)) < [1, 0.9, 0.5, 0.4, 0.1, 0])
    y = np.arange(100) % classes
    model = SGDClassifier("log_loss", alpha=0, fit_intercept=intercept, class_weight={1: 2.0})
    dense, thin = (
        learn(
            learn(copy.copy(model).set_params(batch_size=50), X, y, 100, form).set_params(batch_size=None),
            X,
            y,
            size,
            form,
        )
        for form in (np.asarray, sparse.csr_array)
    )
    assert_allclose(thin.decision_function(X), dense.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"penalty": "l1"}, {"standardize": True}, {"eta0": 0.1}])
def test_a_penalty_on_rare_columns_leads_to_the_optimum(options):
    rng = np.random.default_rng(0)
    X = words(rng, 2000, 60, each=4)[0]
    y = X @ rng.standard_normal(60) + rng.standard_normal(2000)
    model = SGDRegressor(alpha=0.02, **options)
    for _ in range(30):
        model.partial_fit(X, y)
    share = float("penalty" in options)
    exact = fastreg.ElasticNet(0.02, l1_ratio=share, standardize="standardize" in options).fit(X, y)
    assert np.std(model.predict(X) - exact.predict(X)) < 0.05 * np.std(exact.predict(X))


@FORMS
@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("where", ["x, rightly labelled", "x, wrongly labelled", "the first rows"])
def test_one_extreme_value_leaves_a_classifier_as_good(where, size, form):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000 if size == 1 else 20_000, 3))
    y, row = 3 * X[:, 0] + X[:, 1] + rng.logistic(size=len(X)) > 0, 1 if where == "the first rows" else -400
    spoilt = X.copy()
    spoilt[row, 0], y[row] = 99999, where != "x, wrongly labelled"
    assert_allclose(learn(SGDClassifier("log_loss"), spoilt, y, size, form).coef_[0], [3, 1, 0], atol=0.45)


@FORMS
@pytest.mark.parametrize("column", [0, 3])
def test_one_extreme_value_or_target_leaves_a_regressor_as_good(column, form):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((10_000, 4))
    table[:, 3] += table[:, :3] @ [3, 1, 0]
    table[-300, column] = 99999
    assert_allclose(learn(SGDRegressor(), table[:, :3], table[:, 3], 100, form).coef_, [3, 1, 0], atol=0.1)


@pytest.mark.parametrize("options", [{}, {"learning_rate": "constant"}, {"learning_rate": "adaptive", "eta0": 0.01}])
def test_a_classifier_follows_a_relation_that_flips(options):
    X = np.random.default_rng(0).standard_normal((41_000, 5))
    y = (X.sum(axis=1) > 0) == (np.arange(len(X)) < 30_000)
    model = learn(SGDClassifier("log_loss", **options), X[:40_000], y[:40_000], 200)
    assert model.score(X[40_000:], y[40_000:]) > 0.9


@FORMS
@pytest.mark.parametrize("change", ["slope", "mean", "units"])
def test_a_regressor_follows_a_change_in_silence(change, form):
    rng = np.random.default_rng(0)
    X, late = rng.standard_normal((20_000, 3)), np.arange(20_000) >= 10_000
    X[late, 0] += 5 * (change == "mean")
    y = X @ [2, 1, 0] - 4 * X[:, 0] * late * (change == "slope") + 0.3 * rng.standard_normal(len(X))
    X[late, 0] *= 1000 if change == "units" else 1
    model = learn(SGDRegressor(), X, y, 100, form)
    assert np.std(model.predict(X[-1000:]) - y[-1000:]) < 0.35


def test_an_average_that_was_asked_for_keeps_all_rows():
    X = np.random.default_rng(0).standard_normal((10_000, 1))
    early = np.arange(len(X)) < 7071  # half of the mass, which grows as the square of the rows
    y = X[:, 0] * early + np.random.default_rng(1).standard_normal(len(X)) / 2
    assert learn(SGDRegressor(average=True), X, y, 100).coef_ == pytest.approx([0.5], abs=0.1)


@FORMS
def test_an_l1_penalty_gives_zeros(form):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((15_000, 100))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(len(X))
    coef = learn(SGDRegressor(penalty="l1", alpha=0.05), X, y, 500, form).coef_
    assert np.flatnonzero(coef).tolist() == [0, 1, 2]
    assert_allclose(coef[:3], 0.95, atol=0.05)


@pytest.mark.parametrize("how", ["assigned", "in place", "before any fit", "through a pickle"])
def test_coefficients_set_by_hand_are_the_start(how):
    X, y = problem(1000, 3)
    model = SGDRegressor(alpha=0) if how == "before any fit" else SGDRegressor(alpha=0).partial_fit(X, y)
    if how in ("assigned", "before any fit"):
        model.coef_, model.intercept_ = np.full(3, 100.0), np.array([7.0])
    else:
        model.coef_[:], model.intercept_[:] = 100.0, 7.0
    model = pickle.loads(pickle.dumps(model)) if how == "through a pickle" else model
    model.partial_fit(X[:5], model.predict(X[:5]))
    assert_allclose([*model.coef_, *model.intercept_], [100, 100, 100, 7], atol=1e-6)


@FORMS
@pytest.mark.parametrize("fault", ["NaN", "y", "overflow", "rate", "stream"])
def test_a_failed_call_changes_nothing(fault, form):
    X, y = problem(4000, 4)
    model = SGDRegressor(learning_rate="constant", eta0=0.01).partial_fit(form(X[:200] * [1, 1, 1, 0]), y[:200])
    twin, bad, target = copy.copy(model), X.copy(), y.copy()
    bad[-1, 1] = {"NaN": np.nan, "stream": np.nan, "overflow": 1e200}.get(fault, 0)
    target[-1] = np.inf if fault == "y" else 0
    chunks = fastreg.stream(lambda: [(form(X), y), (form(bad), y)])
    with pytest.raises(ValueError, match=r"NaN|inf|large"):
        model.set_params(eta0=1e3 if fault == "rate" else 0.01)
        model.partial_fit(*([chunks] if fault == "stream" else [form(bad), target]))
    model.set_params(eta0=0.01)
    assert_array_equal(model.partial_fit(form(X), y).coef_, twin.partial_fit(form(X), y).coef_)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_pickle_is_small_and_resumes_exactly(classes, tmp_path):
    X, y = words(np.random.default_rng(0), 6000, 3000)
    model = SGDClassifier().partial_fit(X, y % classes, classes=range(classes))
    model.save(tmp_path / "m.json")
    stored = pickle.dumps(model)
    assert len(stored) < 5 * model.coef_.nbytes
    twins = pickle.loads(stored), fastreg.load(tmp_path / "m.json"), copy.copy(model)
    expected = model.partial_fit(X[:99], y[:99] % classes).coef_
    for twin in twins:
        assert_array_equal(twin.partial_fit(X[:99], y[:99] % classes).coef_, expected)


@pytest.mark.parametrize("options", [{}, {"eta0": 0.01}])
def test_a_call_and_a_prediction_take_no_memory_for_columns_that_they_lack(options):
    X, y = words(np.random.default_rng(0), 64, 2**20)
    model = SGDClassifier(**options).partial_fit(X, y, classes=range(5))
    tracemalloc.start()
    scores = model.partial_fit(X[:8], y[:8]).decision_function(X[:8])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**19
    assert_allclose(scores, X[:8] @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("size", [1, 10])
def test_a_rare_column_does_not_overshoot_at_a_given_rate(size):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(8000), rng.random((8000, 4)) < 0.001])
    y = X @ [3, 1, 1, 1, 1] + rng.standard_normal(8000)
    assert np.abs(learn(SGDRegressor(eta0=0.03, average=False), X, y, size).coef_).max() < 5


@pytest.mark.parametrize("size", [1, 10])
def test_a_column_that_begins_tiny_is_learnt_with_no_penalty(size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 4))
    X[:20, 0] *= 1e-9
    y = X @ [1, 2, 0, -3] + 5 + 0.1 * rng.standard_normal(4000)
    assert learn(SGDRegressor(penalty=None), X, y, size).score(X, y) > 0.95


def test_a_skewed_target_keeps_its_mean():
    rng = np.random.default_rng(0)
    X, y = rng.random((40_000, 1)), rng.lognormal(6, 1.5, 40_000) * (rng.random(40_000) < 0.1)
    assert abs(learn(SGDRegressor(), X, y, 1000).predict(X).mean() - y.mean()) < 2 * y.std() / np.sqrt(y.size)
