import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastreg import ElasticNet, Lasso, Moments
from fastreg.problem.moments import Training
from fastreg.problem.rows import Rows
from fastreg.solvers import plan
from fastreg.solvers.l1 import screened
from tests.reference import violation

N, D = 5200, 160
FORMS = st.sampled_from([np.array, np.asfortranarray, lambda X: X.astype(np.float32)])


@pytest.fixture(autouse=True)
def _at_any_size():
    with plan.forced(plan.Route.GRAM, plan.StartFrom.SAMPLE):
        yield


def few_causes(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((N, D)) + 0.3 * rng.standard_normal((N, 1)) + 0.1
    return X, X[:, 3:80:11] @ rng.uniform(-2, 3, 7) + 0.3 * rng.standard_normal(N) + 1


def was_screened(model):
    return "rows of the Gram matrix" in model.result_.message


@settings(max_examples=25)
@given(st.integers(0, 999), FORMS, st.sampled_from([1.0, 0.8]), *[st.booleans()] * 5)
def test_optimality_conditions(seed, form, l1_ratio, intercept, positive, standardize, weighted, factored):
    (X, y), rng, alpha = few_causes(seed), np.random.default_rng(seed), 1.0
    X = form(X)
    weight = rng.uniform(0.5, 2, N) if weighted else np.ones(N)
    factor = np.r_[1, 0, rng.uniform(0.8, 2, D - 2)] if factored else np.ones(D)
    options = {"fit_intercept": intercept, "positive": positive, "standardize": standardize, "penalty_factor": factor}
    model = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, **options).fit(X, y, weight)
    X, share = X.astype(float), weight / weight.sum()
    residual = y - X @ model.coef_ - model.intercept_
    unit = np.sqrt(share @ (X - share @ X) ** 2) if standardize else 1.0
    gradient = alpha * (1 - l1_ratio) * factor * unit**2 * model.coef_ - X.T @ (share * residual)
    assert was_screened(model)
    assert violation(gradient, model.coef_, alpha * l1_ratio * factor * unit, positive) < 1e-6
    assert abs(share @ residual) < 1e-10 if intercept else model.intercept_ == 0


def test_a_column_that_the_sample_cannot_see_still_enters():
    X, y = few_causes()
    X[:, 100] = 0.0
    X[17, 100], y[17] = 300.0, y[17] + 100
    data = Rows.validate(X, y)
    assert 100 not in screened._guess_support(Lasso().__fastreg_recipe__().pose(Training(data)).problem.at(0.5), data)
    model = Lasso(0.5).fit(X, y)
    assert was_screened(model)
    assert model.coef_[100] > 0
    assert_allclose(model.coef_, Lasso(0.5).fit(Moments.from_arrays(X, y)).coef_, atol=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-120, 0), (1e140, 0), (0, 5)])
def test_raw_columns(scale, offset):
    X, y = few_causes()
    X[:, 3] = scale * X[:, 3] + offset
    model, whole = Lasso(0.5, standardize=True).fit(X, y), Lasso(0.5, standardize=True).fit(Moments.from_arrays(X, y))
    assert_allclose(model.coef_, whole.coef_, rtol=1e-7)
    assert_allclose(model.intercept_, whole.intercept_, rtol=1e-7)


def test_a_large_support_takes_the_whole_matrix():
    assert not was_screened(Lasso(1e-4).fit(*few_causes()))


@pytest.mark.parametrize("rows", [17, slice(17, None)], ids=["past the sample", "in the sample"])
def test_nan_is_named(rows):
    X, y = few_causes()
    X[rows, 150] = np.nan
    with pytest.raises(ValueError, match=r"row 17\b.*column 150"):
        Lasso(0.5).fit(X, y)
