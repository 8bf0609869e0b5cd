"""Exactly dependent columns, which the Gram matrix suggests and the rows confirm, against exact arithmetic."""

import warnings
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr
from fastreg.design.dense import Dense


def indicators(rng, rows):
    """Two factors with all their levels, a number, its triple, and a constant. The rank is 6 of 10."""
    first, second, number = np.eye(3)[np.arange(rows) % 3], np.eye(4)[np.arange(rows) % 4], rng.integers(-9, 9, rows)
    return np.column_stack([first, second, number, 3 * number, np.full(rows, 5)])[:, rng.permutation(10)]


@given(st.integers(0, 10_000), st.booleans(), st.booleans(), st.sampled_from(["small", "general", "sparse", "single"]))
def test_the_shortest_solution_needs_no_qr(seed, intercept, weighted, way):
    rng = np.random.default_rng(seed)
    X, y = indicators(rng, 90) * 2.0 ** rng.integers(-3, 4, 10), rng.standard_normal(90)
    weight = rng.uniform(0.5, 2, 90) if weighted else None
    form = {"sparse": sparse.csr_array, "single": np.float32}.get(way, np.array)
    with pytest.warns(fr.RankWarning, match=f"rank {7 - intercept} but 10"):
        model = fr.LinearRegression(fit_intercept=intercept, n_jobs=1 if way == "general" else None)
        model.fit(form(X), y, weight)
    assert bool(vars(model).get("_pending")) == (way in ("small", "single"))
    root, mean = (
        np.sqrt(weight if weighted else np.ones(90)),
        np.average(np.column_stack([X, y]), 0, weight) * intercept,
    )
    shortest = np.linalg.pinv((X - mean[:-1]) * root[:, None], rcond=1e-10) @ ((y - mean[-1]) * root)
    assert model.result_.solver == "cholesky"
    assert_allclose(model.coef_, shortest, atol=1e-10)
    assert model.intercept_ == pytest.approx(mean[-1] - mean[:-1] @ shortest, abs=1e-10)


@pytest.mark.parametrize("levels", [17, 24, 33, 80])
def test_the_small_kernels_take_more_columns_than_a_panel_has_rows(levels):
    rng = np.random.default_rng(levels)
    X = np.hstack([np.eye(levels)[rng.permutation(700) % levels] for _ in range(3)])
    y = rng.standard_normal(700)
    with pytest.warns(fr.RankWarning, match=f"rank {3 * levels - 3} but"):
        model = fr.LinearRegression().fit(X, y)
    assert vars(model)["_pending"]
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ y, atol=1e-11)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_small_kernels_take_a_gram_matrix_from_the_threads(form, weighted):
    rng = np.random.default_rng(0)
    X, y = indicators(rng, 90_000), rng.standard_normal(90_000)
    weight = rng.uniform(0.5, 2, y.size) if weighted else np.ones(y.size)
    with pytest.warns(fr.RankWarning, match="rank 6 but 10"):
        model = fr.LinearRegression().fit(form(X), y, weight if weighted else None)
    assert vars(model)["_pending"]
    root, centre, level = np.sqrt(weight), np.average(X, 0, weight), np.average(y, 0, weight)
    shortest = np.linalg.lstsq((X - centre) * root[:, None], (y - level) * root, rcond=1e-10)[0]
    assert_allclose(model.coef_, shortest, atol=1e-11)
    assert model.intercept_ == pytest.approx(level - centre @ shortest, abs=1e-11)


@pytest.mark.parametrize("n_jobs", [None, 1])
@pytest.mark.parametrize("spread", [2_000, 20_000])
def test_a_dependence_among_poorly_conditioned_columns_needs_no_qr(spread, n_jobs):
    rng = np.random.default_rng(spread)
    x, hidden, other = rng.integers(-spread, spread, 20_000), *rng.integers(-9, 10, (2, 20_000))
    X = np.column_stack([x, x + hidden, other, 2 * x + hidden + 3 * other]).astype(float)
    null, coef = np.array([1, 1, 3, -1]), np.array([5.0, -2.0, 1.0, 6.0])
    assert not (X @ null).any() and coef @ null == 0  # so `coef` is the shortest solution
    with pytest.warns(fr.RankWarning, match="rank 3 but 4"):
        model = fr.LinearRegression(n_jobs=n_jobs).fit(X, X @ coef)
    assert model.result_.solver == "cholesky" and model.condition_ > 300
    assert_allclose(model.coef_, coef, rtol=1e-12)


def test_what_is_reported_does_not_depend_on_the_route():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([indicators(rng, 90), rng.standard_normal(90)]), rng.standard_normal(90)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        small, general, by_qr = (fr.LinearRegression(**way).fit(X, y) for way in ({}, {"n_jobs": 1}, {"solver": "qr"}))
    assert len(heard) == 3 and len({str(each.message) for each in heard}) == 1
    for model in small, general:
        assert_allclose(model.stderr_, by_qr.stderr_, rtol=1e-10)
        assert_allclose(model.singular_, by_qr.singular_, atol=1e-10)
        assert (model.rank_, np.isfinite(model.stderr_).sum()) == (7, 1)


@pytest.mark.parametrize("n_jobs", [None, 1])
@pytest.mark.parametrize("gap", [1e-7, 1e-9, 1e-11])
def test_a_difference_that_the_gram_matrix_loses_is_no_dependence(gap, n_jobs):
    x, hidden, other = np.random.default_rng(0).standard_normal((3, 200))
    X = np.column_stack([x, x + gap * hidden, other])
    with warnings.catch_warnings(action="ignore", category=fr.ConvergenceWarning):
        model = fr.LinearRegression(n_jobs=n_jobs).fit(X, hidden)
    assert model.rank_ == 3 and model.score(X, hidden) > 1 - 1e-6


@given(st.integers(0, 10_000), st.integers(1, 150), st.integers(1, 9), st.sampled_from("CF"))
def test_residual_sums_have_twice_the_digits(seed, rows, columns, order):
    rng = np.random.default_rng(seed)
    X = np.array(rng.standard_normal((rows, columns)) * 10.0 ** rng.integers(-6, 6, (rows, 1)), order=order)
    coef, weight = rng.standard_normal(columns + 1), rng.random(rows)
    Z = np.column_stack([X, np.ones(rows)])
    y = Z @ coef * (1 + 1e-12 * rng.standard_normal(rows))
    pairs, _ = Dense(X).residual_sums(y, weight, coef, (0, rows))
    exact = np.vectorize(Fraction, otypes=[object])
    wanted = (exact(weight) * (exact(y) - exact(Z) @ exact(coef))) @ exact(Z)
    sizes = (weight * (np.abs(Z) @ np.abs(coef))) @ np.abs(Z)
    assert (np.abs((exact(pairs).sum(axis=0) - wanted).astype(float)) <= 1e-29 * sizes).all()


@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("gap", [1e-3, 1e-5])
def test_poorly_conditioned_small_fits_have_exact_errors_after_their_rows_have_changed(gap, dependent):
    rng = np.random.default_rng(0)
    x, hidden, other, y = rng.standard_normal((4, 80))
    X, weight = np.column_stack([x, x + gap * hidden, other]), rng.uniform(0.5, 2, 80)
    with mpmath.workdps(60):
        roots = mpmath.diag([mpmath.sqrt(each) for each in weight])
        Z, target = roots * mpmath.matrix(np.column_stack([X, np.ones(80)])), roots * mpmath.matrix(y)
        inverse = (Z.T * Z) ** -1
        coef = inverse * Z.T * target
        variance = mpmath.norm(target - Z * coef) ** 2 / (80 - 4)
        errors = [float(mpmath.sqrt(variance * inverse[j, j])) for j in range(2)]

    X = np.column_stack([X, 2 * other]) if dependent else X
    with warnings.catch_warnings(action="ignore", category=fr.RankWarning):
        model = fr.LinearRegression().fit(X, y, weight)
    assert model.rank_ == 3 and model.condition_ > 1 / gap
    assert vars(model).get("_pending") or dependent
    X[:], y[:], weight[:] = 1.0, 2.0, 3.0
    assert_allclose(model.coef_[:2], [float(coef[0]), float(coef[1])], rtol=1e-13)
    assert_allclose(model.stderr_[:2], errors, rtol=1e-15 / gap)


@pytest.mark.parametrize("spread", [3e-3, 1e-3])
def test_the_small_kernels_refine_a_dependence_among_poorly_conditioned_columns(spread):
    rng = np.random.default_rng(0)
    X = np.round(2.0**20 * (rng.standard_normal((300, 1)) + spread * rng.standard_normal((300, 4))))
    X = np.column_stack([X, X @ [1.0, 2.0, -1.0, 3.0]])
    with pytest.warns(fr.RankWarning):
        model = fr.LinearRegression().fit(X, rng.standard_normal(300))
    assert vars(model)["_pending"] and model.rank_ == 4
    assert abs(model.coef_ @ [1.0, 2.0, -1.0, 3.0, -1.0]) < 1e-12 * np.abs(model.coef_).max()  # so it is the shortest


@pytest.mark.parametrize("n_jobs", [None, 1], ids=["small", "general"])
def test_a_ridge_of_single_precision_columns_far_from_zero_needs_no_qr(n_jobs):
    rng = np.random.default_rng(0)
    X = (5000 + rng.standard_normal((200, 1)) + rng.standard_normal((200, 5)) / 300).astype(np.float32)
    y = rng.standard_normal(200)
    model = fr.Ridge(1e-3, n_jobs=n_jobs).fit(X, y)
    with mpmath.workdps(50):
        Z = mpmath.matrix(np.column_stack([X, np.ones(200)]).tolist())
        exact = mpmath.lu_solve(Z.T * Z + mpmath.diag([1e-3] * 5 + [0]), Z.T * mpmath.matrix(y))
    assert model.result_.solver == "cholesky"
    assert_allclose([*model.coef_, model.intercept_], [float(value) for value in exact], rtol=1e-12)
