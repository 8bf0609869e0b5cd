from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model, metrics

import fastreg as fr
from fastreg.solvers.quantile import solve as thinning
from tests.reference import chunked, problem


def heavy(n, d, seed=0):
    X, y = problem(n, d, seed, noise=0.0)
    rng = np.random.default_rng(seed)
    return X, y + rng.standard_t(2, n), rng.integers(0, 4, n).astype(float)


def huber_objective(model, X, y, weight):
    z = np.abs(y - model.predict(X)) / model.scale_
    loss = np.where(z < model.epsilon, z * z, 2 * model.epsilon * z - model.epsilon**2)
    return model.scale_ * weight @ (1 + loss) + model.alpha * model.coef_ @ model.coef_


@pytest.mark.parametrize(("n", "d"), [(200, 4), (20_000, 3), (40, 60)])
@pytest.mark.parametrize("options", [{"alpha": 3.0}, {"epsilon": 1.05, "alpha": 30.0, "fit_intercept": False}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_huber_is_no_worse_than_scikit_learn(n, d, options):
    X, y, weight = heavy(n, d)
    expected = linear_model.HuberRegressor(**options, tol=1e-10, max_iter=5000).fit(X, y, weight)
    for parts in (X, y, weight), (sparse.csr_array(X), y, weight), (chunked(X, y, weight, size=n // 3),):
        model = fr.HuberRegressor(**options).fit(*parts)
        assert model.result_.converged
        assert huber_objective(model, X, y, weight) <= huber_objective(expected, X, y, weight) * (1 + 1e-8)
        if n > d:
            assert_allclose([*model.coef_, model.scale_], [*expected.coef_, expected.scale_], rtol=1e-3)


def test_huber_ignores_the_size_of_outliers_and_the_origin_of_y():
    X, y, _ = heavy(300, 3)
    y[:20] = 1e3
    plain = fr.HuberRegressor().fit(X, y)
    y[:20] = 1e9
    moved = fr.HuberRegressor(tol=1e-8).fit(X, y + 1e8)
    assert_allclose(moved.coef_, plain.coef_, rtol=1e-3)
    assert moved.outliers_[:20].all()
    assert_allclose(fr.HuberRegressor(alpha=0).fit(X, X @ [1, 2, 3]).coef_, [1, 2, 3])


def program(X, y, weight, quantile, alpha, intercept=True):
    """The optimal objective, from the dual linear program."""
    limits = np.vstack(
        [np.outer(weight, [quantile - 1, quantile]), np.outer(np.full(X.shape[1], alpha * weight.sum()), [-1, 1])]
    )
    rows = sparse.hstack(
        [
            sparse.csr_array(np.column_stack([X, np.full(len(y), 1.0 * intercept)]).T),
            sparse.eye(X.shape[1] + 1, X.shape[1]),
        ]
    )
    found = optimize.linprog(np.r_[-y, np.zeros(X.shape[1])], A_eq=rows, b_eq=np.zeros(X.shape[1] + 1), bounds=limits)
    return -found.fun / weight.sum()


def quantile_objective(model, X, y, weight):
    loss = metrics.mean_pinball_loss(y, model.predict(X), sample_weight=weight, alpha=model.quantile)
    return loss + model.alpha * np.abs(model.coef_).sum()


@pytest.mark.parametrize(
    ("n", "d", "alpha"), [(90, 4, 0), (90, 8, 0.05), (9000, 3, 0), (9000, 6, 0.01), (40, 300, 0.05)]
)
@pytest.mark.parametrize("kind", ["plain", "ties", "dependent", "rare", "sparse", "stream", "no intercept"])
@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_quantile_objectives_equal_a_linear_programs(n, d, alpha, kind):
    X, y, weight = heavy(n, d)
    if kind == "ties":
        X, y = np.round(X), np.round(y / 3)
    X[:, 2] = {"dependent": X[:, 0] - X[:, 1], "rare": np.arange(n) < 7}.get(kind, X[:, 2])
    parts = {"sparse": (sparse.csr_array(X), y, weight), "stream": (chunked(X, y, weight, size=n // 3),)}
    model = fr.QuantileRegressor(quantile=0.8, alpha=alpha, fit_intercept=kind != "no intercept")
    model.fit(*parts.get(kind, (X, y, weight)))
    assert model.result_.converged
    assert_allclose(
        quantile_objective(model, X, y, weight), program(X, y, weight, 0.8, alpha, model.fit_intercept), rtol=1e-9
    )


@pytest.mark.parametrize("near_rows", [10, 1])
@pytest.mark.parametrize("streamed", [False, True])
def test_rows_on_the_wrong_side_of_a_band_are_put_right(streamed, near_rows, monkeypatch):
    """With so thin a band they are common. With too few near rows, the quick repair fails as well."""
    monkeypatch.setattr(thinning, "_BAND", 0.7)
    monkeypatch.setattr(thinning, "_NEAR_ROWS", near_rows)
    repairs, beyond_nearest = [], thinning._beyond_nearest
    monkeypatch.setattr(thinning, "_beyond_nearest", lambda *given: repairs.append(1) or beyond_nearest(*given))
    for seed in range(10):
        X, y, weight = heavy(40_000, 3, seed)
        parts = (chunked(X, y, weight, size=15_000),) if streamed else (X, y, weight)
        model = fr.QuantileRegressor(quantile=0.7, alpha=0).fit(*parts)

        # The rows on the fit must balance the slopes of all others, with slopes of their own within the loss's range.
        Z, residuals = np.column_stack([X, np.ones(y.size)]) * weight[:, None], y - model.predict(X)
        on_fit = (np.abs(residuals) < 1e-9) & (weight > 0)
        slopes = np.linalg.solve(Z[on_fit].T, -(0.7 - (residuals < 0))[~on_fit] @ Z[~on_fit])
        assert (slopes >= -0.3).all() and (slopes <= 0.7).all()
    assert repairs


def test_a_penalised_quantile_has_exact_zeros_and_a_path():
    X, y, _ = heavy(150, 12)
    ours, expected = (module.QuantileRegressor(alpha=0.05).fit(X, y) for module in (fr, linear_model))
    assert_array_equal(ours.coef_ == 0, expected.coef_ == 0)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-10)
    path = fr.regularization_path(fr.QuantileRegressor(quantile=0.31), X, y, alphas=8, eps=0.1)
    assert not path.coefs[0].any() and path.coefs[1].any()
    chosen = fr.select(fr.QuantileRegressor(), X, y, grid={"alpha": [0, 0.01, 10]}, cv=3)
    assert chosen.metric == "pinball" and chosen.best_params["alpha"] < 10
    assert_allclose(fr.evaluate(ours, X, y)["pinball"], metrics.mean_pinball_loss(y, ours.predict(X)))


@pytest.mark.parametrize(("cov_type", "growth"), [("nonrobust", 0), ("HC1", 0), ("HC1", 2)])
def test_quantile_errors_approach_their_formula(cov_type, growth):
    """τ(1 − τ)·H⁻¹Z'Z·H⁻¹, for H = Σ density·z·z' with each row's true density."""
    rng = np.random.default_rng(0)
    Z = np.column_stack([np.ones(60_000), rng.exponential(size=60_000), rng.normal(size=60_000)])
    spread = 0.5 + growth * Z[:, 1]
    y = Z.sum(axis=1) + spread * rng.normal(size=60_000)
    bread = np.linalg.inv(Z.T * (NormalDist().pdf(NormalDist().inv_cdf(0.7)) / spread) @ Z)
    model = fr.QuantileRegressor(quantile=0.7, alpha=0, cov_type=cov_type).fit(Z[:, 1:], y)
    expected = np.sqrt(0.21 * np.diag(bread @ Z.T @ Z @ bread))
    assert_allclose(np.r_[model.intercept_stderr_, model.stderr_], expected, rtol=0.06)
    assert "sparsity" in model.summary()


def test_a_huber_path_is_its_single_fits():
    X, y, _ = heavy(120, 5)
    path = fr.regularization_path(fr.HuberRegressor(), X, y, alphas=6)
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert_allclose(coef, fr.HuberRegressor(alpha=alpha).fit(X, y).coef_, atol=1e-4)


def skewed(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    return X, rng.gamma(3, np.exp(X @ [0.3, -0.2, 0.1, 0]))


@pytest.mark.parametrize("n", [500, 30_000])
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("far", [1e20, -1e100])
def test_a_quantile_does_not_depend_on_how_far_an_outlier_is(n, alpha, far):
    X, y = skewed(n)
    near, found = (
        fr.QuantileRegressor(alpha=alpha, quantile=0.9).fit(X, np.r_[value, y[1:]])
        for value in (np.sign(far) * 1e3, far)
    )
    assert found.result_.converged
    assert_allclose([*found.coef_, found.intercept_], [*near.coef_, near.intercept_], atol=1e-10)


def test_a_quantile_may_lie_among_the_far_targets():
    X, y = skewed(500)
    X[:, 3] = np.arange(500) < 100
    near, found = (fr.QuantileRegressor(alpha=0).fit(X, y + gap * X[:, 3]) for gap in (0, 1e7))
    assert_allclose(found.coef_, near.coef_ + np.array([0, 0, 0, 1e7]), rtol=0, atol=1e-6)


@pytest.mark.parametrize("n", [500, 30_000])
@pytest.mark.parametrize("heavy", [1e6, 1e12])
def test_one_heavy_row_pins_the_fit(n, heavy):
    """Huber's scale then falls to 0, where its fit is the median's. That passes through the row."""
    (X, y), weight = skewed(n), np.r_[heavy, np.ones(n - 1)]
    through = fr.QuantileRegressor(alpha=0, fit_intercept=False).fit(X[1:] - X[0], y[1:] - y[0]).coef_
    assert_allclose(fr.QuantileRegressor(alpha=0).fit(X, y, weight).coef_, through, atol=1e-9)
    for bounds in None, (-3, 3):
        found = fr.HuberRegressor(alpha=0, bounds=bounds).fit(X, y, weight)
        assert found.result_.converged
        assert_allclose(found.coef_, through, atol=1e-4)


@pytest.mark.parametrize("period", [3, 10, 20])
@pytest.mark.parametrize("model", [fr.QuantileRegressor(alpha=0, quantile=0.3), fr.HuberRegressor()], ids=repr)
def test_far_targets_at_even_steps(model, period):
    X, y = skewed(300)
    near, found = (model.fit(X, np.where(np.arange(300) % period, y, far)).coef_ for far in (1e4, 1e20))
    assert_allclose(found, near, atol=1e-6)


def test_a_level_of_two_rows_that_disagree_has_a_wide_interval():
    X, y = skewed(500)
    X[:, 3], y[:2] = np.arange(500) < 2, [30, -30]
    assert fr.QuantileRegressor(alpha=0).fit(X, y).stderr_[3] > 10
