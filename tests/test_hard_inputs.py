"""Inputs on which other libraries go silently wrong, across the estimators and kinds of input that each touches."""

import warnings
from itertools import product

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg.runtime.estimator import clone
from fastreg.selection.protocol import recipe_of
from tests.reference import chunked, exact_ridge, labelled, lasso_by_signs, mse, problem, tall

KINDS = {
    "dense": lambda X, *rest: (X, *rest),
    "fortran": lambda X, *rest: (np.asfortranarray(X), *rest),
    "sparse": lambda X, *rest: (sparse.csr_array(X), *rest),
    "frame": lambda X, *rest: (pd.DataFrame(X), *rest),
    "stream": lambda *parts: (chunked(*parts, size=len(parts[1]) // 3 + 1),),
    "dask": lambda X, *rest: (dask.array.from_array(X, chunks=(len(X) // 2 + 1, 2)), *rest),
    "moments": lambda *parts: (fr.Moments.from_arrays(*parts),),
}
DIRECT = [fr.LinearRegression(), fr.Ridge(0.0), fr.Lasso(0.0), fr.LinearRegression(solver="qr")]
DESCENT = [fr.LinearRegression(solver=name) for name in ("gd", "bfgs", "lbfgs", "newton")]
SGD = [fr.SGDRegressor(alpha=0)]
PENALISED = [fr.Ridge(standardize=True), fr.Lasso(0.01, standardize=True), fr.ElasticNet(0.01, standardize=True)]
CLASSIFIERS = [
    fr.LogisticRegression(C=np.inf), fr.LogisticRegression(standardize=True, solver="lbfgs"),
    fr.LogisticRegression(standardize=True, l1_ratio=1), fr.LinearSVC(standardize=True),
    fr.LinearSVC(loss="hinge", standardize=True), fr.SGDClassifier("log_loss", standardize=True),
]  # fmt: skip
EVERY = DIRECT + DESCENT + SGD + PENALISED + CLASSIFIERS
SEARCHES = [fr.RidgeCV([1e-9, 1e-8]), fr.LassoCV(alphas=[1e-4, 1e-5]), fr.ElasticNetCV(alphas=[1e-4, 1e-5])]


def same_scores(model, fit, X, y, changed):
    """`changed` holds the columns of X in other units."""
    y = y > np.median(y) if model._labels else y
    method, rough = "decision_function" if model._labels else "predict", "SGD" in type(model).__name__
    expected = getattr(clone(model).fit(X, y), method)(X)
    error = getattr(fit(changed, y), method)(changed) - expected
    assert np.std(error) + abs(np.mean(error)) <= (0.05 if rough else 3e-3 if model._labels else 1e-6) * np.std(
        expected
    )


def dollars_beside_a_rate(model, fit):
    X, y = problem(300, noise=1.0)
    same_scores(model, fit, X, y, X * [5e4, 0.01, 1, 1e-5] + [2e5, 0.05, 0, 0])


def epoch_milliseconds(model, fit):
    X, y = problem(300, noise=1.0)
    X[:, 0] = np.round(X[:, 0] * 1e5) / 1e5
    same_scores(model, fit, X, y, X * [1e5, 1, 1, 1] + [1.357e12, 0, 0, 0])


def flights_with_a_timestamp(model, fit):
    X, y = (part[::40] for part in tall("flights"))
    X = np.column_stack([X[:, X.std(axis=0) > 0], np.arange(len(y)) / len(y)])
    same_scores(model, fit, X, y, np.column_stack([X[:, :-1], 1.357e12 + 3.15e10 * X[:, -1]]))


def one_huge_column(model, fit):
    X, y = problem(300, noise=1.0)
    same_scores(model, fit, X, y, X * [1e5, 1, 1, 1])


def raw_powers_of_lstat(model, fit):
    X, y = fr.datasets.load_housing()
    for degree, expected in (4, 27.604), (5, 26.872), (10, 26.445):
        powers = X[:, -1:] ** np.arange(1, degree + 1)
        assert mse(fit(powers, y), powers, y) == pytest.approx(expected, abs=6e-4)


def a_million_float32_rows(model, fit):
    X = (2000 + np.random.default_rng(0).standard_normal((1_000_000, 1))).astype(np.float32)
    assert fit(X, X[:, 0].astype(float) - 1990).coef_[0] == pytest.approx(1.0, abs=1e-3)


def celsius_and_kelvin(model, fit):
    X, y = problem(100, 2)
    with pytest.warns(fr.RankWarning, match="0, 2"):
        found = fit(np.column_stack([X, X[:, 0] + 273.15]), y).coef_
    a, b = exact_ridge(X, y)[0]
    assert_allclose(found, [a / 2, b, a / 2], rtol=1e-6)


def a_constant_column(model, fit):
    X, y = problem(300, noise=1.0)
    with warnings.catch_warnings(action="ignore", category=fr.RankWarning):
        found = fit(np.column_stack([X, np.full(300, 0.1)]), y > 2 if model._labels else y)
    assert abs(np.ravel(found.coef_)[-1]) < 1e-9 < np.abs(found.coef_).max()


def three_rows_by_five_columns(model, fit):
    X, y = np.random.default_rng(0).standard_normal((3, 5)) * [1, 2, 3, 4, 5], np.array([1.0, 4, 2])
    with pytest.warns(fr.RankWarning):
        assert_allclose(fit(X, y).coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-12) @ y, atol=1e-7)


def rows_of_weight_zero(model, fit):
    X, y = labelled(120)
    weight, spoilt = np.arange(120) % 3.0, X.copy()
    spoilt[::3] += 1e4
    found, expected = fit(spoilt, y, weight), fit(X[weight > 0], y[weight > 0], weight[weight > 0])
    rough = "SGD" in type(model).__name__  # in chunks, the remaining rows are dealt differently
    assert_allclose(found.coef_, expected.coef_, atol=0.05 * np.abs(expected.coef_).max() if rough else 2e-3)


def standard_errors_with_rows_of_weight_zero(model, fit):
    X, y = labelled(120)
    weight = np.arange(120) % 3.0
    found, expected = fit(X + 1e4 * (weight == 0)[:, None], y, weight), fit(*(a[weight > 0] for a in (X, y, weight)))
    assert_allclose(found.stderr_, expected.stderr_, rtol=1e-5)


def huge_weights_left_out(model, fit):
    X, y = problem(25)
    weight = np.geomspace(1e9, 1e12, 25)
    fits = (exact_ridge(X, y, 1e9, weight * (np.arange(25) != i)) for i in range(25))
    errors = [(y[i] - X[i] @ coef - level) ** 2 for i, (coef, level) in enumerate(fits)]
    assert -fit(X, y, weight).best_score_ == pytest.approx(np.mean(weight * errors), rel=1e-9)


def tiny_y_and_alpha(model, fit):
    X, y = problem()
    assert_allclose(fit(X, 1e-6 * y).coef_, 1e-6 * lasso_by_signs(X, y, 0.1), atol=1e-12)


def columns_correlated_at_99(model, fit):
    X, y = fr.datasets.make_regression(100, 6, correlation=0.99)
    assert_allclose(fit(X, y).coef_, lasso_by_signs(X, y, 1e-4), atol=1e-6)


def where_the_grid_starts(model, fit):
    X, y = problem(80)
    found = fit(X, y)
    options = {name: getattr(model, name) for name in ("positive", "penalty_factor")}
    above, below = (fr.Lasso(found.alphas_[0] * factor, **options).fit(X, y).coef_[1:] for factor in (1.001, 0.999))
    assert (above.any(), below.any()) == (False, True)


def no_l1_part(model, fit):
    X, y = problem()
    assert_allclose(fit(X, y).coef_, exact_ridge(X, y, 0.1 * 60)[0], rtol=1e-9)


def x_between_50_and_250(model, fit):
    rng = np.random.default_rng(0)
    X = rng.uniform(50, 250, (1000, 1))
    assert fit(X, 3 * X[:, 0] + rng.standard_normal(1000)).coef_[0] == pytest.approx(3, abs=0.01)


def sorted_rows(model, fit):
    X, y = problem(6000)
    rows = np.argsort(X[:, 0])
    assert mse(fit(X[rows], y[rows]), X, y) <= 1.01 * mse(fr.LinearRegression().fit(X, y), X, y)


def separable_classes(model, fit):
    X, y = labelled(40)
    for columns in (np.column_stack([X, y - 0.5]), np.column_stack([X, y * (X[:, 0] > 0)])):  # wholly, and in part
        with pytest.warns(fr.SeparationWarning):
            assert not fit(columns, y).result_.converged


def a_margin_far_from_zero(model, fit):
    found = fit(np.array([[47.0], [48], [49], [51], [52], [53]]), np.array([0, 0, 0, 1, 1, 1]))
    assert_allclose([found.coef_[0, 0], found.intercept_[0]], [1, -50], rtol=1e-3)


def read_only_input(model, fit):
    X, y = labelled(80)
    parts = X, y.astype(float), np.linspace(1, 2, 80)
    kept, expected = [part.copy() for part in parts], fit(*parts).coef_
    for part, copy in zip(parts, kept, strict=True):
        assert_array_equal(part, copy)
        part.flags.writeable = False
    assert_array_equal(fit(*parts).coef_, expected)


def past_two_to_the_31_values(model, fit):
    """Each row is a window on one vector, so X takes little memory."""
    n, line = 2**25 + 4096, np.random.default_rng(0).integers(0, 100, 2**25 + 4159, dtype=np.uint8)
    X = np.lib.stride_tricks.sliding_window_view(line, 64)
    y = np.r_[np.zeros(n - 4096), line[n - 4096 : n]]  # only rows past the 2³¹st value have any y
    found = fit(X, y)
    assert X.size > 2**31
    assert found.intercept_ + 49.5 * found.coef_.sum() == pytest.approx(y.mean(), rel=0.01)
    assert found.coef_[0] == pytest.approx(4096 / n, rel=0.1)


def best_at_the_edge(model, fit):
    with pytest.warns(fr.ConvergenceWarning, match="edge of the grid"):
        fit(*labelled(200))


def reordered_columns(model, fit):
    X, y = labelled(80)
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="'b' where 'a' was"):
        fit(frame, y).predict(frame[list("bacd")])


ROWS = [kind for kind in KINDS if kind != "moments"]
TABLE = [
    (dollars_beside_a_rate, EVERY, KINDS),
    (epoch_milliseconds, EVERY, KINDS),
    (
        flights_with_a_timestamp,
        DIRECT[:1] + SGD + CLASSIFIERS[3:] + [fr.LogisticRegression(standardize=True)],
        ["dense", "sparse", "stream"],
    ),
    (one_huge_column, EVERY, ["sparse"]),
    (raw_powers_of_lstat, DIRECT, ROWS),
    (
        a_million_float32_rows,
        DIRECT[:1] + DESCENT[2:] + SGD + [fr.Lasso(1e-6)],
        ["dense", "frame", "stream", "moments"],
    ),
    (celsius_and_kelvin, DIRECT + DESCENT, KINDS),
    (a_constant_column, EVERY, KINDS),
    (three_rows_by_five_columns, DIRECT + DESCENT, KINDS),
    (rows_of_weight_zero, EVERY, KINDS),
    (standard_errors_with_rows_of_weight_zero, DIRECT + CLASSIFIERS[:1], KINDS),
    (huge_weights_left_out, [fr.RidgeCV([1e9])], ROWS),
    (tiny_y_and_alpha, [fr.Lasso(1e-7)], KINDS),
    (columns_correlated_at_99, [fr.Lasso(1e-4)], KINDS),
    (
        where_the_grid_starts,
        [fr.LassoCV(positive=True, penalty_factor=[0, 1, 1, 1]), fr.LassoCV(penalty_factor=[0, 1, 2, 3])],
        ROWS,
    ),
    (no_l1_part, [fr.ElasticNet(0.1, l1_ratio=0)], KINDS),
    (x_between_50_and_250, [fr.SGDRegressor()], ROWS),
    (sorted_rows, [fr.SGDRegressor()], ROWS),
    (separable_classes, [fr.LogisticRegression(C=np.inf, solver=name) for name in ("auto", "lbfgs", "bfgs")], ROWS),
    (a_margin_far_from_zero, [fr.LinearSVC(loss="hinge"), fr.LinearSVC(loss="hinge", solver="cd")], ROWS),
    (read_only_input, EVERY + SEARCHES, ["dense", "stream"]),
    (past_two_to_the_31_values, DIRECT[:1], ["dense"]),
    (
        best_at_the_edge,
        [
            fr.RidgeCV([1e5, 1e6]),
            fr.LassoCV(alphas=[0.1, 0.2]),
            fr.LogisticRegressionCV(Cs=[1e-6, 1e-5], scoring="neg_log_loss"),
        ],
        ROWS,
    ),
    (reordered_columns, [*EVERY, *SEARCHES, fr.BasisRegression()], ["dense"]),
]


def takes(model, kind):
    if kind == "moments":
        return hasattr(model, "partial_fit") and getattr(recipe_of(model), "from_moments", False)
    return kind not in ("stream", "dask") or not (isinstance(model, fr.LinearSVC) and model.loss == "hinge")


CASES = [
    pytest.param(check, model, kind, id=f"{check.__name__}-{model!r}-{kind}")
    for check, models, kinds in TABLE
    for model, kind in product(models, kinds)
    # Each of gradient descent's many passes would be a graph of tasks.
    if takes(model, kind) and (kind, getattr(model, "solver", None)) != ("dask", "gd")
]


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize(("check", "model", "kind"), CASES)
def test_hard_input(check, model, kind):
    with dask.config.set(scheduler="sync"):
        check(model, lambda *parts: clone(model).fit(*KINDS[kind](*parts)))


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"alpha": 0.0}, {"solver": "newton"}, {"solver": "lbfgs"}])
@pytest.mark.parametrize("rows", [200, 100_000])
@pytest.mark.parametrize(
    ("factor", "words"), [(1e153, "y is too large"), (1e160, "y is too large"), (1e-200, "y is too small")]
)
def test_counts_that_cannot_be_squared_are_refused(factor, words, rows, options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    with pytest.raises(ValueError, match=words):
        fr.PoissonRegressor(**options).fit(X, factor * (1.0 + rng.poisson(np.exp(X[:, 0]))))


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_weights_whose_squares_overflow_change_nothing(share):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y, model = rng.poisson(np.exp(X[:, 0])), fr.PoissonRegressor(alpha=0.1, l1_ratio=share)
    assert_allclose(model.fit(X, y, np.full(200, 1e160)).coef_, model.fit(X, y).coef_, atol=1e-6)


def test_weights_whose_squares_overflow_leave_huber_its_sample():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 3))
    y, model = X[:, 0] + rng.standard_t(3, len(X)), fr.HuberRegressor(alpha=0)
    assert_allclose(model.fit(X, y, np.full(len(X), 1e160)).coef_, model.fit(X, y).coef_, atol=1e-5)


def test_with_no_intercept_a_constant_that_cannot_be_squared_is_refused():
    X = np.random.default_rng(0).standard_normal((200, 3))
    X[:, 2] = 1e200
    with pytest.raises(ValueError, match="Column 2 of X is too large"):
        fr.LogisticRegression(fit_intercept=False, l1_ratio=1.0).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("rows", [300, 9000])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"C": np.inf}], ids=str)
def test_a_huge_value_in_a_row_of_no_weight_leaves_several_classes_alone(options, rows):
    rng = np.random.default_rng(0)
    X, weight = rng.standard_normal((rows, 4)), np.r_[0.0, np.ones(rows - 1)]
    y = np.argmax(X @ rng.standard_normal((4, 5)) + rng.gumbel(size=(rows, 5)), axis=1)
    X[0, 0] = 1e155
    with_it, without = (fr.LogisticRegression(**options).fit(X[k:], y[k:], weight[k:]) for k in (0, 1))
    assert_allclose(with_it.predict_proba(X[1:]), without.predict_proba(X[1:]), atol=1e-5)


def test_the_quantile_of_one_row_is_its_target():
    model = fr.QuantileRegressor(alpha=1e-3).fit([[1.5]], [2.0])
    assert_allclose([model.coef_[0], model.intercept_], [0.0, 2.0], atol=1e-9)


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e160])
@pytest.mark.parametrize("model", [fr.LinearRegression(cov_type="HC1"), fr.HuberRegressor(alpha=0)], ids=repr)
def test_sandwich_errors_do_not_depend_on_the_unit_of_the_weights(model, unit):
    rng = np.random.default_rng(0)
    X, weight = rng.standard_normal((500, 3)), rng.uniform(0.5, 2, 500)
    y = X[:, 0] + rng.standard_t(3, 500)
    assert_allclose(clone(model).fit(X, y, unit * weight).stderr_, clone(model).fit(X, y, weight).stderr_, rtol=1e-9)


@pytest.mark.parametrize("model", [fr.LinearRegression(cov_type="HC1"), fr.HuberRegressor(alpha=0)], ids=repr)
def test_sandwich_errors_of_a_stream_whose_weights_grow_from_next_to_nothing(model):
    rng = np.random.default_rng(0)
    X, weight = rng.standard_normal((8000, 3)), 0.95 ** np.arange(8000)[::-1]
    y, weight[:1000] = X[:, 0] + rng.standard_normal(8000), 0.0
    chunks = fr.stream(lambda: zip(*(np.split(each, 8) for each in (X, y, weight)), strict=True))
    assert_allclose(clone(model).fit(chunks).stderr_, clone(model).fit(X, y, weight).stderr_, rtol=1e-4)
