import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg import GLM, Lasso, LinearRegression, LogisticRegression, Moments, RankWarning, Ridge
from tests.reference import chunked, labelled, problem


def expect_table(model, theirs):
    found = [list(row.values())[1:] for row in model.summary(0.9).table]
    assert_allclose(
        found,
        np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)]),
        rtol=1e-6,
    )
    assert_allclose([model.log_likelihood_, model.aic_, model.bic_], [theirs.llf, theirs.aic, theirs.bic], rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize("kind", ["dense", "sparse", "stream"])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_matches_statsmodels(cov_type, kind, intercept):
    (X, y), weight, groups = problem(90, noise=2.0), np.linspace(0.5, 2, 90), np.arange(90) % 11
    clustered, design = ({"groups": groups} if cov_type == "cluster" else {}, sm.add_constant(X) if intercept else X)
    theirs = sm.WLS(y, design, weight).fit(cov_type=cov_type, cov_kwds=clustered or None, use_t=cov_type[:2] != "HC")
    model = LinearRegression(cov_type=cov_type, fit_intercept=intercept)
    if kind == "stream":
        model.fit(chunked(X, y, weight, *clustered.values()))
    else:
        model.fit(sparse.csr_array(X) if kind == "sparse" else X, y, weight, **clustered)
    expect_table(model, theirs)
    assert model.summary().facts[0]["adjusted R-squared"] == pytest.approx(theirs.rsquared_adj)
    _ = theirs.scale  # which it then keeps
    theirs._results.df_resid = 10 if clustered else theirs.df_resid  # its intervals overlook the clusters
    frame = theirs.get_prediction(design[:5], weights=1.0).summary_frame(0.1)
    assert_allclose(np.transpose(model.predict_interval(X[:5], 0.9, "mean")), frame[["mean_ci_lower", "mean_ci_upper"]])
    assert_allclose(np.transpose(model.predict_interval(X[:5], 0.9)), frame[["obs_ci_lower", "obs_ci_upper"]])


def test_from_moments_alone():
    X, y = problem()
    expect_table(LinearRegression().fit(Moments.from_arrays(X, y)), sm.OLS(y, sm.add_constant(X)).fit())


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_logistic_matches_statsmodels(solver):
    X, y = labelled()
    expect_table(
        LogisticRegression(C=np.inf, solver=solver, tol=1e-8).fit(X, y),
        sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12),
    )


def test_intervals_cover_95_percent():
    rng, X = np.random.default_rng(0), problem(13, 2)[0]
    mean = X @ [1.0, -2.0] + 3
    Y = mean[:, None] + rng.standard_normal((13, 1500))
    model = LinearRegression().fit(X[:12], Y[:12])
    for (lower, upper), truth in (
        (model.conf_int()[:, 0].T, 1.0),
        (model.predict_interval(X[12:], kind="mean"), mean[12]),
        (model.predict_interval(X[12:]), Y[12]),
    ):
        assert np.mean((lower < truth) & (truth < upper)) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.1), LogisticRegression()], ids=repr)
def test_a_penalty_refuses_p_values(model):
    with pytest.raises(ValueError, match="penalty shrinks"):
        _ = model.fit(*labelled()).pvalues_
    assert list(model.summary().table[0]) == ["term", "coef"]


def test_undetermined_coefficients_have_no_error():
    X, y = problem()
    with pytest.warns(RankWarning):
        model = LinearRegression().fit(np.column_stack([X, X[:, 0]]), y)
    assert_allclose(model.stderr_, [np.nan, *LinearRegression().fit(X, y).stderr_[1:], np.nan])


def test_descent_points_to_the_solver_that_has_inference():
    with pytest.raises(ValueError, match="solver='cholesky'"):
        _ = LinearRegression(solver="lbfgs").fit(*problem()).stderr_


def test_the_model_keeps_no_rows():
    assert len(pickle.dumps(LinearRegression(cov_type="HC3").fit(*problem(20_000)))) < 5000


def test_multinomial_errors_match_statsmodels():
    X, y = labelled(300, 3, classes=3)
    theirs = sm.MNLogit(y, sm.add_constant(X, prepend=False)).fit(disp=0, tol=1e-12)
    centring = np.kron(np.eye(3)[:, 1:] - 1 / 3, np.eye(4))  # theirs holds the first class at 0, and ours their sum
    model = LogisticRegression(C=np.inf).fit(X, y)
    expected = np.sqrt(np.diag(centring @ theirs.cov_params() @ centring.T)).reshape(3, 4)
    assert_allclose(np.column_stack([model.stderr_, model.intercept_stderr_]), expected, rtol=1e-6)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(C=np.inf)], ids=repr)
@pytest.mark.parametrize(
    ("extra", "determined"), [("all levels", False), ("constant", False), ("sum", True), ("zeros", True)]
)
def test_an_intercept_has_an_error_only_if_it_is_determined(model, extra, determined):
    X, y = labelled(200, 3)
    columns = {"all levels": np.eye(4)[np.arange(200) % 4], "constant": np.full(200, 3.0), "sum": X.sum(axis=1)}
    with pytest.warns(RankWarning):
        found = model.fit(np.column_stack([X, columns.get(extra, np.zeros(200))]), y).intercept_stderr_
    assert_allclose(found, model.fit(X, y).intercept_stderr_ if determined else np.nan, rtol=1e-5)


@pytest.mark.parametrize("constant", [np.full((60, 1), 2.0), np.eye(3)[np.arange(60) % 3], np.empty((60, 0))])
def test_r_squared_is_centred_if_the_columns_span_a_constant(constant):
    X, y = problem()
    X = np.column_stack([X, constant])
    summary, theirs = LinearRegression(fit_intercept=False).fit(X, y).summary(), sm.OLS(y, X).fit()
    found = [summary.facts[0][name] for name in ("R-squared", "adjusted R-squared", "F")]
    assert_allclose(found, [theirs.rsquared, theirs.rsquared_adj, theirs.fvalue])
    assert ("uncentred" in summary) == (constant.size == 0)


def test_a_test_on_five_clusters_keeps_its_size():
    rng = np.random.default_rng(0)
    model = LinearRegression(cov_type="cluster")
    model.fit(rng.standard_normal((100, 1)), rng.standard_normal((100, 3000)), groups=np.arange(100) % 5)
    assert np.mean(model.pvalues_ < 0.05) == pytest.approx(0.05, abs=0.02)


def test_two_clusters_and_their_indicator_have_no_error():
    groups = np.arange(60) % 2
    with pytest.warns(UserWarning, match="no standard error for 0, the intercept"):
        model = LinearRegression(cov_type="cluster").fit(groups[:, None], problem()[1], groups=groups)
    assert np.isnan([model.stderr_[0], model.pvalues_[0], model.intercept_stderr_]).all()


@pytest.mark.parametrize(
    "groups",
    [
        np.array([1, 2, np.nan]),
        np.array(["2020", "2021", "NaT"], "M8[D]"),
        np.array([1, 2, "NaT"], "m8[s]"),
        ["a", "b", None],
        ["a", "b", np.nan],
        pd.Series([1, 2, None], dtype="Int64"),
        pd.Series(["a", "b", None], dtype="category"),
        pd.Series(["a", "b", None], dtype="string"),
        pd.to_datetime(["2020", "2021", None], utc=True),
        pd.PeriodIndex(["2020", "2021", None], freq="Y"),
        pl.Series([date(2020, 1, 1), date(2021, 1, 1), None]),
        np.ma.array([1, 2, 3], mask=[0, 0, 1]),
    ],
)
def test_a_missing_cluster_is_refused(groups):
    with pytest.raises(ValueError, match=r"groups.*row 2"):
        LinearRegression(cov_type="cluster").fit([[0], [1], [3]], [0, 1, 2], groups=groups)


def test_an_interval_widens_for_a_light_row_and_the_summary_says_so():
    (X, y), weight = problem(), np.linspace(0.5, 2, 60)
    model, design = LinearRegression().fit(X, y, weight), sm.add_constant(X)
    frame = sm.WLS(y, design, weight).fit().get_prediction(design, weights=weight).summary_frame()
    assert_allclose(
        np.transpose(model.predict_interval(X, sample_weight=weight)), frame[["obs_ci_lower", "obs_ci_upper"]]
    )
    assert "precisions" in model.summary()
    assert "precisions" not in model.fit(X, y).summary()


@pytest.mark.parametrize("model", [LinearRegression, GLM])
def test_under_robust_errors_the_summary_speaks_of_sampling_weights(model):
    X, y = problem()
    summary = model(cov_type="HC1").fit(X, np.abs(y), np.linspace(0.5, 2, 60)).summary()
    assert "sampling weights" in summary and "precisions" not in summary
