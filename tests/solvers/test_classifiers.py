import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from fastreg import (
    ConvergenceWarning,
    LinearSVC,
    LogisticRegression,
    RankWarning,
    SeparationWarning,
    SGDClassifier,
    datasets,
    regularization_path,
)
from fastreg.solvers.plan import Route, forced
from fastreg.solvers.smooth.row_space import RowSpace
from tests.hostile import timestamps
from tests.reference import chunked, labelled, logistic_gradient, violation

SEEDS, FORMS = st.integers(0, 999), st.sampled_from([np.array, sparse.csr_array])


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs", "bfgs", "gd", "cd"])
@given(SEEDS, FORMS, st.sampled_from([2, 3]), st.booleans(), st.sampled_from([0.01, 1.0]))
def test_logistic_is_stationary(solver, seed, form, classes, intercept, C):
    (X, y), weight = labelled(80, 4, seed, classes), np.random.default_rng(seed).uniform(0, 2, 80)
    model = LogisticRegression(C=C, solver=solver, fit_intercept=intercept, tol=1e-7).fit(form(X), y, weight)
    gradient, level = logistic_gradient(model, X, y, weight)
    assert_allclose(gradient, -model.coef_ / C, atol=1e-3)
    assert_allclose(level if intercept else model.intercept_, 0, atol=1e-3)


@pytest.mark.parametrize("shape", [(100, 6), (40, 500)])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_logistic_with_an_l1_penalty(shape, classes, l1_ratio, form):
    X, y = labelled(*shape, classes=classes)
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, tol=1e-6).fit(form(X), y)
    gradient, level = logistic_gradient(model, X, y)
    assert violation(0.5 * gradient + (1 - l1_ratio) * model.coef_, model.coef_, l1_ratio) < 1e-3
    assert_allclose(level, 0, atol=1e-3)


def test_logistic_path_starts_where_a_coefficient_enters():
    X, y = labelled()
    path = regularization_path(LogisticRegression(l1_ratio=1, tol=1e-9), X, y, alphas=12)
    assert (path.coefs[0].any(), path.coefs[1].any()) == (False, True)
    assert_allclose(path.coefs[7], LogisticRegression(C=path.Cs[7], l1_ratio=1, tol=1e-9).fit(X, y).coef_[0], atol=1e-6)


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("order", ["given", "by label"])
def test_many_rows_with_a_rare_column(C, order):
    X, y = datasets.make_classification(60_000, 8, noise=1.0)
    X[:, 0] = np.arange(len(y)) % 4001 == 0
    rows = np.argsort(y) if order == "by label" else slice(None)
    found = LogisticRegression(C=C).fit(X[rows], y[rows])
    exact = LogisticRegression(C=C, solver="bfgs", tol=1e-9).fit(X, y)

    def objective(model):
        return np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).sum() + np.sum(model.coef_**2) / 2 / C

    assert objective(found) <= objective(exact) * (1 + 1e-7)


def test_labels_class_weights_and_extreme_margins():
    X, y = labelled(classes=3)
    names = np.array(["low", "mid", "high"])[y]
    model = LogisticRegression(class_weight={"low": 3}).fit(X, names)
    assert_allclose(model.coef_, LogisticRegression().fit(X, names, np.where(y == 0, 3.0, 1.0)).coef_, atol=1e-7)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    with np.errstate(over="raise", invalid="raise"):
        assert np.isfinite(model.predict_log_proba(1e6 * X)).all()
        assert_allclose(model.predict_proba(1e6 * X).sum(axis=1), 1)


def test_dependent_columns_are_not_taken_for_separation():
    X, y = labelled()
    with pytest.warns(RankWarning, match="0, 4"):
        model = LogisticRegression(C=np.inf).fit(np.column_stack([X, X[:, 0]]), y)
    assert_allclose(model.coef_[0, [0, 4]], LogisticRegression(C=np.inf).fit(X, y).coef_[0, 0] / 2, rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "cd"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_hinge_meets_the_dual_optimum(solver, form, intercept):
    (X, y), weight = labelled(50), np.linspace(0.5, 2, 50)
    signs = 2.0 * y - 1
    Z = X * signs[:, None]
    dual = optimize.minimize(
        lambda a: (np.sum((a @ Z) ** 2) / 2 - a.sum(), Z @ (a @ Z) - 1), np.zeros(50), jac=True, method="SLSQP",
        tol=1e-13, bounds=[(0, 0.7 * w) for w in weight],
        constraints=[{"type": "eq", "fun": lambda a: a @ signs}] * intercept, options={"maxiter": 1000},
    )  # fmt: skip
    model = LinearSVC(loss="hinge", C=0.7, solver=solver, fit_intercept=intercept).fit(form(X), y, weight)
    primal = 0.7 * weight @ np.maximum(0, 1 - signs * model.decision_function(X)) + np.sum(model.coef_**2) / 2
    assert primal == pytest.approx(-dual.fun, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"solver": "cd"}, {"solver": "lbfgs"}, {"penalty": "l1"}], ids=str)
@pytest.mark.parametrize("shape", [(100, 5), (40, 400)])
def test_squared_hinge_is_stationary(options, shape):
    X, y = labelled(*shape)
    model, signs, l1 = LinearSVC(C=0.1, tol=1e-6, **options).fit(X, y), 2 * y - 1, "penalty" in options
    slopes = -0.2 * signs * np.maximum(0, 1 - signs * model.decision_function(X))
    assert violation(slopes @ X + (not l1) * model.coef_[0], model.coef_[0], float(l1)) < 1e-3
    assert abs(slopes.sum()) < 1e-3


def test_one_class_against_the_rest():
    X, y = labelled(classes=3)
    assert_array_equal(LinearSVC().fit(X, y).coef_[2], LinearSVC().fit(X, y == 2).coef_[0])


def test_the_hinge_points_a_stream_to_sgd():
    with pytest.raises(ValueError, match="SGDClassifier"):
        LinearSVC(loss="hinge").fit(chunked(*labelled()))


@pytest.mark.parametrize(("unit", "C"), [(1, 1e10), (1e3, 1), (1e6, 1e3)])
def test_a_hard_margin_is_the_widest(unit, C):
    X, y = load_digits(return_X_y=True)
    widest = SVC(kernel="linear", C=100, tol=1e-8).fit(X, y == 0).coef_
    for loss in "hinge", "squared_hinge":
        found = LinearSVC(loss=loss, C=C).fit(X * unit, y == 0)
        assert np.sum((unit * found.coef_) ** 2) == pytest.approx(np.sum(widest**2), rel=2e-4)


def start_and_end(n, seed=0):
    """Two times in Unix seconds, and the standardised duration between them."""
    rng = np.random.default_rng(seed)
    duration = rng.standard_normal(n)
    return rng, timestamps(rng, duration), duration


@pytest.mark.parametrize(
    ("model", "classes", "levels"),
    [
        (LogisticRegression(), 2, 1000),
        (LogisticRegression(), 30, 18),
        (LinearSVC(), 2, 1000),
        (LinearSVC(loss="hinge"), 2, 1000),
        (SGDClassifier("log_loss"), 2, 18),
    ],
    ids=str,
)
def test_a_default_fit_finds_the_duration_between_two_times(model, classes, levels):
    rng, times, duration = start_and_end(5000)
    y = np.digitize(duration + 0.3 * rng.standard_normal(5000), special.ndtri(np.arange(1, classes) / classes))
    indicators = sparse.eye_array(levels, format="csr")[rng.integers(levels, size=5000)]
    model.fit(sparse.hstack([indicators, times]).tocsr(), y)
    assert model.result_.converged
    assert model.coef_[-1, -1] * 300 > 1
    assert model.coef_[-1, -2] == pytest.approx(-model.coef_[-1, -1], rel=1e-3)


def test_one_huge_value_does_not_cost_an_l1_fit_its_column():
    X, y = labelled(5000)
    clean = LogisticRegression(l1_ratio=1).fit(X, y).coef_
    best = np.abs(clean).argmax()
    X[np.flatnonzero(y == (clean[0, best] > 0))[0], best] = 999_999_999
    assert_allclose(LogisticRegression(l1_ratio=1).fit(X, y).coef_, clean, atol=0.01)


@pytest.mark.slow
def test_separation_is_found_among_many_levels():
    rng = np.random.default_rng(0)
    codes = np.arange(24_000) % 1200
    y = (np.arange(codes.size) // 1200 % 2 == 0) | (rng.random(codes.size) < 0.1) | (codes == 7)
    with pytest.warns(SeparationWarning):
        LogisticRegression(C=np.inf).fit(sparse.eye_array(1200, format="csr")[codes][:, 1:], y)


def test_an_identifier_is_no_target():
    X = labelled(1000)[0]
    with pytest.raises(ValueError, match="looks like an identifier"):
        LogisticRegression().fit(X, np.arange(1000))
    with pytest.warns(UserWarning, match="looks like an identifier"):
        LogisticRegression().fit(X[:30], np.arange(30))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_hinges_finish_in_the_row_space(loss, weighted, monkeypatch):
    rng, n, C = np.random.default_rng(0), 60, 10.0
    X = (rng.normal(size=(n, 400)) + 3 * rng.normal(size=(n, 1))) * 10 ** rng.uniform(-1.5, 1.5, 400)
    y, weight = rng.choice([-1, 1], n), rng.uniform(0.5, 2, n) if weighted else np.ones(n)
    restore, used = RowSpace.restore, []
    monkeypatch.setattr(RowSpace, "restore", lambda *given: used.append(1) or restore(*given))
    model = LinearSVC(loss=loss, C=C, fit_intercept=False, tol=1e-6).fit(X, y, weight)
    assert used and model.result_.converged

    # The dual is non-negative least squares, as long as no multiplier reaches the plain hinge's bound.
    power = 1 if loss == "hinge" else 2
    root = np.linalg.cholesky(np.outer(y, y) * (X @ X.T) + (power - 1) * np.diag(0.5 / (C * weight)))
    dual = optimize.nnls(root.T, np.linalg.solve(root, np.ones(n)))[0]
    assert (dual < C * weight).all()
    w = model.coef_[0]
    value = C * weight @ np.maximum(1 - y * (X @ w), 0) ** power + w @ w / 2
    assert value == pytest.approx(dual.sum() - np.sum((root.T @ dual) ** 2) / 2, rel=1e-6)


@pytest.mark.parametrize("class_weight", [{0: 5, 2: 0.5}, "balanced"])
def test_one_against_the_rest_weighs_a_class_only_in_its_own_problem(class_weight):
    from sklearn import svm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 4))
    y = np.digitize(X @ [1, 2, 0, 0.5] + rng.normal(size=90), [-1, 2])
    options = {"class_weight": class_weight, "fit_intercept": False, "tol": 1e-9}
    assert_allclose(LinearSVC(**options).fit(X, y).coef_, svm.LinearSVC(**options).fit(X, y).coef_, atol=1e-6)


@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
def test_a_warm_start_where_every_curvature_underflows_ends_at_the_optimum(solver, C):
    X, y = labelled(300, 4)
    model = LogisticRegression(C=C, solver=solver, warm_start=True).fit(X, y)
    optimum, model.intercept_ = model.coef_.copy(), np.array([3e5])
    assert_allclose(model.fit(X, y).coef_, optimum, atol=1e-3)


@pytest.mark.parametrize("max_iter", [1, 4, 5])
def test_the_dual_of_the_hinge_keeps_to_max_iter(max_iter):
    X, y = datasets.make_classification(300, 20)
    with forced(Route.DUAL), pytest.warns(ConvergenceWarning):
        model = LinearSVC(loss="hinge", C=100, max_iter=max_iter, solver="cd").fit(X, y)
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize("C", [0.003, 0.03])
def test_a_strong_penalty_does_not_slow_the_intercept_of_the_dual(C):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 4000), density=0.004, format="csr", random_state=0) / 2
    y = rng.random(1500) < 0.15
    with forced(Route.DUAL):
        model = LogisticRegression(C=C).fit(X, y)
    slopes = model.predict_proba(X)[:, 1] - y
    assert model.result_.solver == "cd" and model.result_.n_iter <= 12
    assert_allclose(model.coef_[0], -C * (slopes @ X), atol=1e-3 * C)
    assert abs(slopes.mean()) < 1e-4
