import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg.runtime.estimator import clone
from tests.reference import labelled, nist, peak_bytes, problem

MODELS = [
    fr.LinearRegression(),
    fr.LinearRegression(fit_intercept=False),
    fr.Ridge(2.0, standardize=True, penalty_factor=[1, 0, 2]),
    fr.Ridge(2.0, standardize=True, fit_intercept=False),
]
OTHERS = [
    fr.Lasso(0.1, tol=1e-12),
    fr.ElasticNet(0.1, standardize=True, bounds=(-0.3, 0.5), tol=1e-12),
    fr.HuberRegressor(),
]


def decayed_errors(model, X, y, weight, decay):
    """[b, w]: the sandwich for rows of variance σ²/weight, from the singular values of the centred rows."""
    centre = np.average(X, axis=0, weights=weight * decay) * model.fit_intercept
    Z = np.column_stack([np.ones(len(X)), X - centre])[:, 1 - model.fit_intercept :]
    root = np.sqrt(weight * decay)
    scale = np.linalg.norm(Z * root[:, None], axis=0)
    left, values, right = np.linalg.svd(Z * root[:, None] / scale, full_matrices=False)
    residuals = root * y - left @ (left.T @ (root * y))
    variance = residuals @ residuals / (decay @ (1.0 * (weight > 0) - (left**2).sum(axis=1)))
    spread = (left * np.sqrt(decay)[:, None] / values) @ right / scale
    slopes = spread[:, -X.shape[1] :]
    level = spread[:, 0] * model.fit_intercept - slopes @ centre
    return np.sqrt(variance) * np.linalg.norm(np.column_stack([level, slopes]), axis=0)


def assert_same(found, k, alone, errors=None):
    assert_allclose(found.coefs[k], alone.coef_, rtol=1e-8, atol=1e-9 * np.abs(alone.coef_).max())
    assert_allclose(found.intercepts[k], alone.intercept_, rtol=1e-7, atol=1e-9)
    if hasattr(alone, "stderr_"):
        errors = [alone.intercept_stderr_, *alone.stderr_] if errors is None else errors
        assert_allclose([found.intercept_stderr[k], *found.stderr[k]], errors, rtol=1e-7)


@pytest.mark.parametrize("model", MODELS + OTHERS, ids=repr)
@pytest.mark.parametrize("timestamps", [False, True])
def test_each_group_equals_a_separate_fit(model, timestamps):
    (X, y), rng = problem(400, 3), np.random.default_rng(0)
    X[:, 1] = 1.7e12 + 1000 * np.arange(400) if timestamps else X[:, 1]
    keys, weight = rng.choice(list("kjihgfedcba"), 400), rng.integers(0, 4, 400).astype(float)
    found = fr.fit_by(model, X, y, weight, by=keys)
    assert found.keys.tolist() == list("abcdefghijk")
    for k, key in enumerate(found.keys):
        alone = clone(model).fit(X[keys == key], y[keys == key], weight[keys == key])
        assert_same(found, k, alone)
        assert_allclose(found.predict(X, by=keys)[keys == key], alone.predict(X[keys == key]), atol=1e-6)
        assert found.n_rows[k] == np.count_nonzero(weight[keys == key])


@given(
    st.sampled_from(MODELS),
    st.sampled_from([None, 12, 37, 300]),
    st.sampled_from([None, 20.0]),
    st.booleans(),
    st.booleans(),
)
def test_each_window_equals_a_separate_fit(model, window, halflife, split, timestamps):
    (X, y), keys = problem(900, 3), np.arange(900) ** 2 % 7 % 3 * split
    X += np.sin(np.arange(2700)).reshape(900, 3)
    X[:, 1] = 1.7e12 + 1000 * np.arange(900) if timestamps else X[:, 1]
    weight = 1.0 * (np.arange(900) % 11)
    found = fr.rolling(model, X, y, weight, window=window, halflife=halflife, min_rows=12, by=keys if split else None)
    for i in range(0, 900, 53):
        rows = np.flatnonzero(keys[: i + 1] == keys[i])[-(window or 900) :]
        if rows.size < 12:
            assert np.isnan(found.coefs[i]).all()
            continue
        decay = 0.5 ** (np.arange(rows.size)[::-1] / (halflife or np.inf))
        alone = clone(model).fit(X[rows], y[rows], weight[rows] * decay)
        assert_same(found, i, alone, halflife and decayed_errors(model, X[rows], y[rows], weight[rows], decay))
        following = i + 1 + (keys[i + 1 :] == keys[i]).argmax()
        assert_allclose(found.forecast[following], alone.predict(X[[following]])[0], atol=1e-6)


@pytest.mark.parametrize("first", [0.0, 1.0])
def test_a_column_that_decayed_away_costs_no_other_its_error(first):
    X, y = problem(4000, 3)
    X[:, 1] = np.arange(4000) < 20
    X[0, 1] = first
    found = fr.rolling(fr.LinearRegression(), X, y, halflife=60 if first else 5, min_rows=30)
    decay = 0.5 ** (np.arange(4000)[::-1] / (60 if first else 5))
    without = decayed_errors(fr.LinearRegression(), X[20:, ::2], y[20:], np.ones(3980), decay[20:])
    assert_allclose(found.stderr[-1, ::2], without[1:], rtol=1e-6)
    assert np.isnan(found.stderr[-1, 1])


@pytest.mark.parametrize("row", [100, 113])
def test_a_huge_value_leaves_no_trace(row):
    X, y = problem(200, 3)
    X[row, 0] = y[row + 1] = 1e12
    found = fr.rolling(fr.LinearRegression(), X, y, window=25)
    assert np.isnan(found.coefs[:24]).all() and np.isnan(found.forecast[:25]).all()
    for i in row + 5, row + 26:
        assert_same(found, i, fr.LinearRegression().fit(X[i - 24 : i + 1], y[i - 24 : i + 1]))


@pytest.mark.parametrize(("name", "digits"), [("Longley", 13), ("Filip", 7), ("Wampler5", 12), ("Pontius", 10)])
def test_certified_problems_keep_their_digits(name, digits):
    X, y, certified, _ = nist(name)
    X, y, n, certified = np.tile(X, (3, 1)), np.tile(y, 3), len(y), certified[1:]
    assert_allclose(
        fr.fit_by(fr.LinearRegression(), X, y, by=np.arange(3 * n) // n).coefs[1], certified, rtol=10.0**-digits
    )
    assert_allclose(fr.rolling(fr.LinearRegression(), X, y, window=n).coefs[n + 5], certified, rtol=10.0**-digits)


def test_undetermined_fits_are_counted_and_harm_no_other():
    (X, y), keys = problem(62, 3), np.arange(62) // 20
    X[20:40, 2] = X[20:40, 0] + 273.15
    with pytest.warns(fr.RankWarning, match="2 of 4 groups") as heard:
        found = fr.fit_by(fr.LinearRegression(), X, y, by=keys)
    assert len(heard) == 1
    assert_array_equal(np.isnan(found.coefs).all(axis=1), [False, True, False, True])
    with pytest.warns(fr.RankWarning, match="6 of 48 windows"):
        assert np.isnan(fr.rolling(fr.LinearRegression(), X, y, window=15).coefs[34:40]).all()


def test_keys_in_several_columns_save_and_predict(tmp_path):
    X, y = labelled(240, 2)
    by = pd.DataFrame(
        {"day": pd.to_datetime(np.arange(240) % 2, unit="D"), "shop": np.array(["x", "y", "z"])[np.arange(240) % 3]}
    )
    for model in fr.Ridge(), fr.LogisticRegression():
        found = fr.fit_by(model, X, y, by=by)
        found.save(tmp_path / "fits.json")
        assert_array_equal(fr.load(tmp_path / "fits.json").predict(X, by=by), found.predict(X, by=by))
        assert_allclose(found.predict(X, by=by)[::6], clone(model).fit(X[::6], y[::6]).predict(X[::6]))
        assert found.to_frame().columns.tolist() == ["day", "shop", "rows", "intercept", "x0", "x1"]
    with pytest.raises(ValueError, match="'w' at row 0"):
        found.predict(X, by=by.assign(shop="w"))


def test_bad_input_is_named():
    X, y = problem(40, 2)
    with pytest.raises(ValueError, match="row 7"):
        fr.fit_by(fr.Ridge(), X, y, by=np.where(np.arange(40) == 7, np.nan, 1))
    found = fr.rolling(fr.LinearRegression(), X, y, window=20)
    y[30] += 5
    with pytest.raises(ValueError, match="have changed"):
        _ = found.stderr
    X[33, 1] = np.nan
    for call in (lambda: fr.fit_by(fr.Lasso(), X, y, by=np.arange(40) % 2), lambda: fr.rolling(fr.Ridge(), X, y)):
        with pytest.raises(ValueError, match="row 33, column 1"):
            call()


def test_a_long_window_takes_little_memory():
    X, y = fr.datasets.make_regression(200_000, 5)
    fr.rolling(fr.Ridge(), X[:9], y[:9])
    assert peak_bytes(lambda: fr.rolling(fr.LinearRegression(), X, y, window=90_000)) < (7 / 5 + 0.25) * X.nbytes


def shops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"shop": rng.choice(list("uvw"), 600), "x": rng.uniform(1, 2, 600), "w": rng.integers(1, 4, 600)}
    )
    frame["x"] *= frame.shop.map({"u": 1, "v": 10, "w": 100})
    frame["gappy"] = frame.x.where((frame.shop == "u") | (np.arange(600) % 7 > 0)) ** 0.5
    return frame.assign(y=np.log(frame.x) + rng.normal(size=600) ** 2)


@pytest.mark.parametrize(
    "model",
    [
        fr.TableModel(formula="y ~ scale(x)", weight="w"),
        fr.TableModel(formula="y ~ log(x) + C(w) + offset(x)"),
        fr.TableModel(fr.GLM("gamma"), formula="y ~ bs(log(x), df=4) + offset(w)"),
        fr.TableModel(fr.GLM("gamma"), formula="y ~ log(x)"),
        fr.TableModel(fr.Lasso(0.01), formula="center(y) ~ poly(scale(x), 2)"),
        fr.TableModel(target="y", features=["gappy", "w"], missing="fill"),
    ],
    ids=repr,
)
def test_each_key_of_a_table_equals_a_separate_fit(model, tmp_path):
    frame = shops()
    fr.fit_by(model, frame, by="shop").save(tmp_path / "fits.json")
    found = fr.load(tmp_path / "fits.json")
    for k, (_, part) in enumerate(frame.groupby("shop")):
        alone = clone(model).fit(part)
        own = pd.Series(found.coefs[k], found.feature_names)
        assert_allclose(own[alone.term_names_], alone.coef_, rtol=1e-6)
        assert own.drop(alone.term_names_).isna().all()
        assert_allclose(found.predict(frame, by=frame.shop)[part.index], alone.predict(part), rtol=1e-6)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_a_table_holds_its_own_weights_and_offsets(name):
    with pytest.raises(ValueError, match="already in the table"):
        fr.fit_by(fr.TableModel(formula="y ~ x"), shops(), by="shop", **{name: np.ones(600)})


@pytest.mark.parametrize("model", [fr.LogisticRegression(C=np.inf), fr.LinearSVC()], ids=repr)
def test_classes_line_up_by_their_labels(model):
    rng, keys = np.random.default_rng(0), np.arange(900) // 300
    X, y = rng.normal(size=(900, 2)), np.concatenate([rng.choice(list(some), 300) for some in ("ABCD", "BCD", "BD")])
    with pytest.warns(fr.RankWarning, match="2 of 3 groups .* lack some class"):
        found = fr.fit_by(model, X, y, by=keys)
    assert found.classes.tolist() == list("ABCD") and "D:x1" in found.to_frame()
    assert_allclose(found.coefs[1, 1:], clone(model).fit(X[300:600], y[300:600]).coef_)
    assert np.isnan(found.coefs[1, 0]).all() and np.isnan(found.coefs[2, ::2]).all()
    scores = X[600:] @ found.coefs[2, 1::2].T + found.intercepts[2, 1::2]
    gap = scores[:, 1] - scores[:, 0] if hasattr(model, "predict_proba") else scores[:, 1]
    assert_allclose(gap, found.models[2].decision_function(X[600:]))


def test_sparse_rows_stay_sparse(monkeypatch):
    monkeypatch.setattr("fastreg.models.many.by_group._MOST_DENSE_VALUES", 10**6)
    rng, keys = np.random.default_rng(0), np.arange(6000) % 2
    X = sparse.csr_array((rng.normal(size=6000), (np.arange(6000), rng.integers(0, 2000, 6000))))
    y, model = X @ rng.normal(size=2000), fr.Lasso(0.002)
    found = fr.fit_by(model, X, y, by=keys)
    assert_allclose(found.predict(X, by=keys)[::2], clone(model).fit(X[::2], y[::2]).predict(X[::2]), atol=1e-6)
    assert peak_bytes(lambda: fr.fit_by(model, X, y, by=keys).predict(X.tocsc(), by=keys)) < 8 * 6000 * 2000 / 10


@pytest.mark.parametrize("options", [{"window": 15}, {"min_rows": 12}, {"window": 20, "halflife": 8}])
def test_a_row_with_nan_counts_for_nothing_in_its_windows(options):
    rng = np.random.default_rng(0)
    X, y = 1e6 + rng.standard_normal((80, 2)), rng.standard_normal(80)
    weight = 1.0 * ~np.isin(np.arange(80), [0, 30, 31, 45])
    expected = fr.rolling(fr.LinearRegression(), X.copy(), y.copy(), weight, **options)
    X[[0, 30], 1], y[[31, 45]] = np.nan, np.nan
    found = fr.rolling(fr.LinearRegression(), X, y, missing="drop", **options)
    assert_allclose([found.coefs, found.stderr], [expected.coefs, expected.stderr], rtol=1e-6)
    assert_allclose(found.forecast, np.where(np.arange(80) == 30, np.nan, expected.forecast), atol=1e-6)
    assert np.isnan(X[30, 1])
    if options == {"window": 15}:
        rows = [i for i in range(25, 40) if weight[i]]
        assert_allclose(found.stderr[39], fr.LinearRegression().fit(X[rows], y[rows]).stderr_, rtol=1e-6)
    with pytest.raises(ValueError, match="row 0"):
        fr.rolling(fr.LinearRegression(), X, y, **options)
