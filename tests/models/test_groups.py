"""`penalty_groups`, against the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import fastreg as fr
from fastreg.runtime.estimator import clone
from tests.reference import chunked
from tests.survival import RiskSets, survival_times

N = 90
WEIGHT = np.linspace(0.2, 1.8, N)
# A model, its targets from some scores, and the weighted slopes of its loss.
LOSSES = {
    "logistic": (
        fr.LogisticRegression(),
        lambda rng, f: 1 * (rng.logistic(f) > 0),
        lambda y, f: WEIGHT[:, None] * (special.expit(f) - y[:, None]),
    ),
    "multinomial": (
        fr.LogisticRegression(),
        lambda rng, f: np.digitize(rng.logistic(f), [-1, 1]),
        lambda y, f: WEIGHT[:, None] * (special.softmax(f, axis=1) - np.eye(3)[y]),
    ),
    "gaussian": (fr.GLM(), lambda rng, f: rng.normal(f), lambda y, f: WEIGHT[:, None] * (f - y[:, None])),
    "poisson": (
        fr.PoissonRegressor(),
        lambda rng, f: rng.poisson(np.exp(f / 2)),
        lambda y, f: WEIGHT[:, None] * (np.exp(f) - y[:, None]),
    ),
    "gamma": (
        fr.GammaRegressor(),
        lambda rng, f: rng.gamma(4, np.exp(f / 2)),
        lambda y, f: WEIGHT[:, None] * (1 - y[:, None] * np.exp(-f)),
    ),
    "cox": (
        fr.CoxRegression(),
        lambda rng, f: survival_times(rng, f, late=True, ties=True),
        lambda y, f: RiskSets(y, WEIGHT).slopes(f[:, 0]).astype(float)[:, None],
    ),
}


def data(name, d):
    rng = np.random.default_rng(d)
    X = rng.standard_normal((N, d)) * (rng.random((N, d)) < 0.6) * rng.uniform(0.5, 2, d)
    labels = np.array([f"g{k}" for k in np.append([0, 1, 0], rng.integers(d // 3, size=d - 3))])
    return X, LOSSES[name][1](rng, X[:, 0] - X[:, 2]), labels


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("d", "form"), [(12, np.array), (12, sparse.csr_array), (400, np.array)])
@pytest.mark.parametrize(("share", "standardize"), [(1, False), (0.6, True)])
def test_optimality(name, d, form, share, standardize):
    (X, y, labels), (model, _, slopes) = data(name, d), LOSSES[name]
    model = clone(model).set_params(l1_ratio=share, penalty_groups=labels, standardize=standardize, tol=1e-9)
    path = fr.regularization_path(model, form(X), y, WEIGHT, alphas=5, eps=0.1)
    assert not path.coefs[0].any() and path.coefs[1].any()
    unit = np.sqrt(np.cov(X.T, aweights=WEIGHT, bias=True).diagonal()) if standardize else np.ones(d)
    for k, fitted in (2, path.model(2)), (4, clone(path.model(4)).fit(form(X), y, WEIGHT)):
        w, alpha = np.atleast_2d(fitted.coef_), path.alphas[k]
        gradient = slopes(y, X @ w.T + fitted.intercept_).T @ X / WEIGHT.sum() / unit + alpha * (1 - share) * w * unit
        for label in set(labels):
            own, strength = labels == label, alpha * share * np.count_nonzero(labels == label) ** 0.5
            if (norm := np.linalg.norm((w * unit)[:, own])) > 0:
                assert_allclose(gradient[:, own], -strength * (w * unit)[:, own] / norm, atol=2e-6)
            else:
                assert np.linalg.norm(gradient[:, own]) <= strength * (1 + 1e-6)


@pytest.mark.parametrize(
    ("model", "left"), [(fr.GLM("poisson", alpha=0.1), "y"), (fr.CoxRegression(0.06), "Surv(t, 1)")]
)
def test_a_factor_enters_whole(model, left):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.standard_normal(400), "g": rng.choice(list("abc"), 400), "h": rng.choice(list("pqrs"), 400)}
    )
    risk = np.exp(table.x / 2 + 1.5 * (table.g == "a"))
    table = table.assign(y=rng.poisson(risk), t=rng.exponential(1 / risk))
    model = clone(model).set_params(l1_ratio=1, penalty_groups="terms")
    fitted = fr.TableModel(model, formula=f"{left} ~ x + g + h").fit(table)
    assert (fitted.coef_ != 0).tolist() == [True] * 4 + [False] * 4
    assert fr.select(fitted, table, cv=3).best_model.coef_[:4].all()


def test_cross_validated_logistic_regression():
    X, y, labels = data("logistic", 12)
    model = fr.LogisticRegressionCV(Cs=[1e-3, 0.1, 1e3], l1_ratios=[1], penalty_groups=labels, scoring="neg_log_loss")
    expected = fr.LogisticRegression(C=0.1, l1_ratio=1, penalty_groups=labels).fit(X, y)
    assert_allclose(model.fit(X, y).coef_, expected.coef_, atol=1e-4)


def test_refusals():
    X, y, labels = data("poisson", 12)
    for options, message in [
        ({"penalty_groups": labels[:5]}, "must hold 12 values"),
        ({"penalty_groups": "terms"}, "needs a TableModel"),
        ({"penalty_groups": [None, *labels[1:]]}, "penalty_groups has a missing label"),
        ({"penalty_groups": labels, "bounds": (0, 1)}, "bounds"),
        ({"penalty_groups": labels, "solver": "lbfgs"}, "smooth"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.PoissonRegressor(l1_ratio=1, **options).fit(X, y)
    with pytest.raises(ValueError, match="rows in memory"):
        fr.PoissonRegressor(l1_ratio=1, penalty_groups=labels).fit(chunked(X, y))
    with pytest.warns(UserWarning, match="l1_ratio=1"):
        fr.PoissonRegressor(penalty_groups=labels).fit(X, y)
