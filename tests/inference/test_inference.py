import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg import Lasso, LinearRegression, LogisticRegression, Moments, RankWarning, Ridge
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
    theirs = sm.WLS(y, design, weight).fit(cov_type=cov_type, cov_kwds=clustered or None)
    model = LinearRegression(cov_type=cov_type, fit_intercept=intercept)
    if kind == "stream":
        model.fit(chunked(X, y, weight, *clustered.values()))
    else:
        model.fit(sparse.csr_array(X) if kind == "sparse" else X, y, weight, **clustered)
    expect_table(model, theirs)
    frame = theirs.get_prediction(design[:5], weights=1.0).summary_frame(0.1)
    assert_allclose(np.transpose(model.predict_interval(X[:5], 0.9, "mean")), frame[["mean_ci_lower", "mean_ci_upper"]])
    assert_allclose(np.transpose(model.predict_interval(X[:5], 0.9)), frame[["obs_ci_lower", "obs_ci_upper"]])
    assert model.summary().facts[0]["adjusted R-squared"] == pytest.approx(theirs.rsquared_adj)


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
