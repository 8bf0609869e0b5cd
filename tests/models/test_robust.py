import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model, metrics

import fastreg as fr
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


def test_quantile_errors_match_statsmodels():
    X, y, _ = heavy(3000, 3)
    model, expected = fr.QuantileRegressor(quantile=0.7, alpha=0).fit(X, y), sm.QuantReg(y, sm.add_constant(X)).fit(0.7)
    assert_allclose(np.r_[model.intercept_stderr_, model.stderr_], expected.bse, rtol=5e-3)
    assert "sparsity" in model.summary()


def test_a_huber_path_is_its_single_fits():
    X, y, _ = heavy(120, 5)
    path = fr.regularization_path(fr.HuberRegressor(), X, y, alphas=6)
    for alpha, coef in zip(path.alphas, path.coefs, strict=True):
        assert_allclose(coef, fr.HuberRegressor(alpha=alpha).fit(X, y).coef_, atol=1e-4)
