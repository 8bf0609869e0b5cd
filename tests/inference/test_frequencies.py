"""A frequency weight is a repeated row, in every statistic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg.runtime.estimator import clone

RNG = np.random.default_rng(0)
X, COUNTS, GROUPS = RNG.standard_normal((200, 2)), RNG.integers(0, 7, 200), np.arange(200) % 17
MEAN, ROWS = np.exp(1 + X @ [0.4, -0.2]), np.repeat(np.arange(200), COUNTS)
AMOUNTS, EVENTS = MEAN * RNG.gamma(3, 1 / 3, 200), RNG.negative_binomial(2, 2 / (2 + MEAN))
MODELS = [
    (fr.LinearRegression(), AMOUNTS),
    *((fr.GLM(family, tol=1e-9), AMOUNTS) for family in ("gaussian", "gamma", "inverse_gaussian")),
    *((fr.GLM(family, tol=1e-9), EVENTS) for family in ("poisson", "quasipoisson", "tweedie", "negative_binomial")),
    (fr.GLM("binomial", "probit", tol=1e-9), 1 * (EVENTS > 2)),
    (fr.LogisticRegression(C=np.inf, tol=1e-9), EVENTS > 2),
    (fr.LogisticRegression(C=np.inf, tol=1e-9, class_weight={1: 3}), 1 * (EVENTS > 2)),
    (fr.HuberRegressor(alpha=0, tol=1e-10), AMOUNTS),
    (fr.QuantileRegressor(alpha=0), AMOUNTS),
]


def assert_same_summary(found, expected):
    found, expected = found.summary(), expected.summary()
    for key in list(expected.table[0])[1:]:
        assert_allclose(found.table.column(key), expected.table.column(key), rtol=1e-5, atol=1e-12)
    assert found.facts[0].keys() == expected.facts[0].keys()
    for key, value in expected.facts[0].items():
        assert found.facts[0][key] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-5)), key


@pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda each: "" if isinstance(each, np.ndarray) else repr(each))
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3", "cluster", "HAC"])
def test_on_arrays(model, y, cov_type):
    has_leverage = not isinstance(model, fr.HuberRegressor | fr.QuantileRegressor)
    model = clone(model).set_params(cov_type=cov_type if has_leverage else cov_type.replace("3", "0"))
    model.set_params(maxlags=3 if cov_type == "HAC" else None)
    groups, repeated = (GROUPS, GROUPS[ROWS]) if cov_type == "cluster" else (None, None)
    expected = clone(model).fit(X[ROWS], y[ROWS], groups=repeated)
    assert_same_summary(model.set_params(weight_type="frequency").fit(X, y, COUNTS, groups=groups), expected)
    assert_allclose(model.predict_interval(X[:3]), expected.predict_interval(X[:3]), rtol=1e-5)
    assert_allclose(
        model.marginal_effects(X, COUNTS).table.column("stderr"),
        expected.marginal_effects(X[ROWS]).table.column("stderr"),
        rtol=1e-5,
    )
    if has_leverage:
        found, wanted = (
            model.diagnostics(X, y, COUNTS).to_frame().iloc[ROWS],
            expected.diagnostics(X[ROWS], y[ROWS]).to_frame(),
        )
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (fr.LinearRegression(), "a ~ x | g + h"),
        (fr.LinearRegression(cov_type="HC3"), "a ~ x | g[z]"),
        (fr.LinearRegression(cov_type="HC1"), "a ~ 1 | g | x ~ I(z + v) + I(v - z^2)"),
        (fr.GLM("quasipoisson", tol=1e-9), "I(n + 1) ~ x | h"),
        (fr.GLM("binomial", tol=1e-9), "cbind(n, g) ~ x"),
        (fr.GLM("quasibinomial", cov_type="HC3", tol=1e-9), "cbind(n, g + 1) ~ x"),
    ],
)
def test_on_tables(model, formula):
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "a": AMOUNTS, "n": EVENTS, "g": GROUPS, "count": COUNTS})
    frame["v"], frame["h"] = 3 * frame.x + np.sin(np.arange(200)), np.arange(200) % 130  # many levels have one row
    expected = fr.TableModel(model, formula=formula).fit(frame.iloc[ROWS])
    counting = clone(model).set_params(weight_type="frequency")
    assert_same_summary(fr.TableModel(counting, formula=formula, weight="count").fit(frame), expected)


def test_streams_updates_and_groups():
    model, expected = fr.LinearRegression(weight_type="frequency"), fr.LinearRegression().fit(X[ROWS], AMOUNTS[ROWS])
    chunks = [(X[part], AMOUNTS[part], COUNTS[part]) for part in (slice(90), slice(90, None))]
    assert_same_summary(clone(model).partial_fit(*chunks[0]).partial_fit(*chunks[1]), expected)
    assert_same_summary(clone(model).fit(fr.Moments.from_arrays(X, AMOUNTS, COUNTS)), expected)
    gamma = fr.GLM("gamma", tol=1e-9, weight_type="frequency")
    assert_same_summary(clone(gamma).fit(fr.stream(lambda: iter(chunks))), gamma.fit(X[ROWS], AMOUNTS[ROWS]))
    by_group = fr.fit_by(model, X, AMOUNTS, COUNTS, by=GROUPS % 2)
    assert_allclose(
        by_group.stderr, fr.fit_by(fr.LinearRegression(), X[ROWS], AMOUNTS[ROWS], by=GROUPS[ROWS] % 2).stderr
    )


def test_a_quantile_with_more_observations_than_it_samples():
    model = fr.QuantileRegressor(alpha=0, weight_type="frequency")
    rng = np.random.default_rng(1)
    x, y, counts = rng.standard_normal((3000, 1)), rng.standard_normal(3000), rng.integers(10, 40, 3000)
    assert_same_summary(clone(model).fit(x, y, counts), model.fit(x.repeat(counts, axis=0), y.repeat(counts)))


def test_a_count_is_a_whole_number():
    model = fr.LinearRegression(weight_type="frequency")
    with pytest.raises(ValueError, match=r"row 3 has the weight 0.5"):
        model.fit(X, AMOUNTS, np.where(np.arange(200) == 3, 0.5, 1))
    with pytest.raises(ValueError, match=r"'w' holds frequencies.*data row 2"):
        fr.TableModel(model, "y", weight="w").fit(pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2], "w": [1, 1.5, 1]}))
    with pytest.raises(ValueError, match="weight_type"):
        fr.GLM(weight_type="count").fit(X, AMOUNTS)


@pytest.mark.parametrize("term", ["scale(a)", "center(a)", "poly(a, 3)", "ns(a, df=4)", "bs(a, df=6)"])
def test_a_transform_learns_from_the_repeated_rows(term):
    frame = pd.DataFrame({"a": X[:, 0], "y": AMOUNTS, "n": COUNTS, "key": GROUPS % 2})
    counted = fr.TableModel(fr.LinearRegression(weight_type="frequency"), formula=f"y ~ {term}", weight="n")
    repeated = fr.TableModel(formula=f"y ~ {term}")
    frame, rows = frame[frame.n > 0], frame.iloc[ROWS]
    assert_same_summary(counted.fit(frame), repeated.fit(rows))
    assert_allclose(fr.fit_by(counted, frame, by="key").coefs, fr.fit_by(repeated, rows, by="key").coefs)
