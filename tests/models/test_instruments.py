"""Two-stage least squares against the textbook's formulas, in dense NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg as fr


def table(seed=0, n=240):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 5)), columns=["x", "z1", "z2", "z3", "u"])
    frame["g"], frame["t"] = np.divmod(np.arange(n), 12)
    frame["w"], frame["c"] = rng.integers(1, 4, n), rng.integers(15, size=n)
    frame["d"] = 2 * frame.z1 + frame.z2 + frame.u + np.sin(frame.g) + rng.standard_normal(n)
    frame["e"] = 2 * frame.z3 - frame.z2 + frame.x + rng.standard_normal(n)
    return frame.assign(y=1 + frame.x + 2 * frame.d - frame.e + frame.u * (1 + frame.x**2) + np.cos(frame.g))


def by_hand(frame, cov_type, weight, constants):
    root = np.sqrt(weight)[:, None]
    X, Z = (np.c_[frame[names], constants] * root for names in (["x", "d", "e"], ["x", "z1", "z2", "z3"]))
    fitted, y, (n, k) = Z @ np.linalg.lstsq(Z, X, rcond=None)[0], frame.y.to_numpy() * root[:, 0], X.shape
    bread = np.linalg.inv(fitted.T @ fitted)
    coef = bread @ fitted.T @ y
    u = y - X @ coef
    leverage, lag = (
        np.einsum("ij,jk,ik->i", fitted, bread, fitted),
        np.abs(np.subtract.outer(*[frame.t.to_numpy()] * 2)),
    )
    same_unit, same_cluster = (np.equal.outer(*[frame[name].to_numpy()] * 2) for name in "gc")
    bartlett, small = np.maximum(1 - lag / 3, 0), (n - 1) / (n - k)
    kernel = {
        "HC0": np.eye(n), "HC1": np.eye(n) * n / (n - k), "HC2": np.diag(1 / (1 - leverage)),
        "HC3": np.diag((1 - leverage) ** -2.0), "cluster": same_cluster * small * 15 / 14,
        "HAC": bartlett * same_unit * small * 12 / 11, "DK": bartlett * small * 12 / 11,
    }.get(cov_type)  # fmt: skip
    if kernel is None:
        covariance, meat = bread * (u @ u) / (n - k), Z.T @ Z * (u @ u) / (n - constants.shape[1] + 1)
    else:
        covariance = bread @ (fitted.T * u) @ kernel @ (fitted.T * u).T @ bread
        meat = (Z.T * u) @ (kernel / kernel[0, 0]) @ (Z.T * u).T
    weigh = np.linalg.inv(meat) if constants.shape[1] == 1 or kernel is None else None
    if weigh is None or cov_type in ("HC2", "HC3"):
        return coef[:3], np.sqrt(covariance.diagonal()[:3]), None
    G = Z.T @ X
    left = Z.T @ y - G @ np.linalg.solve(G.T @ weigh @ G, G.T @ weigh @ Z.T @ y)  # at the efficient GMM estimate
    return coef[:3], np.sqrt(covariance.diagonal()[:3]), left @ weigh @ left


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "DK"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("absorbed", [False, True])
def test_every_covariance(cov_type, weighted, absorbed):
    frame = table()
    model = fr.TableModel(
        fr.LinearRegression(cov_type=cov_type, maxlags=2 if cov_type in ("HAC", "DK") else None),
        formula=f"y ~ x {'| g ' * absorbed}| d + e ~ z1 + z2 + z3",
        weight="w" if weighted else None,
        cluster="c" if cov_type == "cluster" else None,
        panel=("g", "t"),
    ).fit(frame)
    constants = np.eye(20)[frame.g] if absorbed else np.ones((240, 1))
    coef, stderr, j = by_hand(frame, cov_type, frame.w.to_numpy() if weighted else np.ones(240), constants)
    assert model.term_names_.tolist() == ["x", "d", "e"]
    assert_allclose([model.coef_, model.stderr_], [coef, stderr], rtol=1e-9)
    if j is not None:
        assert model.summary().facts[0]["Sargan" if cov_type == "nonrobust" else "Hansen J"] == pytest.approx(j)


@pytest.mark.parametrize("effects", ["", "| g", "| g[t] + c"])
def test_a_first_stage_is_the_regression_on_the_instruments(effects):
    frame, options = table(), {"cluster": "g", "weight": "w"}
    first = fr.TableModel(formula=f"y ~ x {effects} | exp(d / 9) ~ z1 + z2", **options).fit(frame).first_stage_
    found, expected = (
        first["exp(d / 9)"],
        fr.TableModel(formula=f"exp(d / 9) ~ x + z1 + z2 {effects}", **options).fit(frame),
    )
    assert_allclose([found.coef_, found.stderr_], [expected.coef_, expected.stderr_])
    assert_allclose(found.predict(frame.drop(columns=["y", "d"])), expected.predict(frame))
    assert found.score(frame) == pytest.approx(expected.score(frame))
    assert found.summary().facts[0] == pytest.approx(expected.summary().facts[0])


@pytest.mark.parametrize("effects", ["", "| g"])
def test_predictions_need_no_instruments_and_leave_the_true_residuals(effects):
    frame = table().assign(o=lambda frame: frame.z3**2)
    model = fr.TableModel(formula=f"y ~ x + offset(o) {effects} | d ~ z1 + z2").fit(frame)
    residuals = frame.y - model.predict(frame[["x", "d", "g", "o"]])
    assert model.sigma_**2 * model.summary().facts[0]["residual df"] == pytest.approx(residuals @ residuals)
    assert_allclose([residuals.sum(), residuals @ frame.x], 0, atol=1e-9)
    assert model.summary().facts[0]["R-squared"] == pytest.approx(1 - residuals.var() / (frame.y - frame.o).var())
    assert_allclose(model.first_stage_["d"].predict(frame).mean(), frame.d.mean())


def test_a_large_file_is_read_once_unless_the_errors_are_robust(tmp_path, monkeypatch):
    from fastreg.sources.tables.source import TableSource

    frame, formula, passes, chunks = table(n=6000), "y ~ x + C(c) | d + e ~ z1 + z2 + z3", [], TableSource.chunks
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = [fr.TableModel(formula=formula, cluster=cluster).fit(frame) for cluster in (None, "g^w")]
    monkeypatch.setattr("fastreg.models.tables.training.IN_MEMORY_VALUES", 100)
    monkeypatch.setattr("fastreg.sources.tables.batches._BATCH_VALUES", 100)
    monkeypatch.setattr(TableSource, "chunks", lambda self: passes.append(1) or chunks(self))
    for model in expected:
        found = fr.TableModel(formula=formula, cluster=model.cluster).fit(tmp_path / "rows.parquet")
        assert_allclose([found.coef_, found.stderr_], [model.coef_, model.stderr_], rtol=1e-8)
        assert found.summary().facts[0] == pytest.approx(model.summary().facts[0])
        assert model.cluster or len(passes) == 1


@given(st.integers(0, 99), st.sampled_from([1.0, 1e-6, 1e7]), st.sampled_from([0.0, 1e6]))
def test_units_and_origins_change_nothing(seed, unit, origin):
    frame, model = table(seed), fr.TableModel(fr.LinearRegression(cov_type="HC1"), formula="y ~ x | d ~ z1 + z2")
    expected = model.fit(frame).summary()
    found = model.fit(
        frame.assign(z1=(frame.z1 + origin) * unit, z2=frame.z2 + 1e4 * frame.z1, x=frame.x + origin)
    ).summary()
    assert_allclose(
        *([row[key] for row in each.table[1:] for key in ("coef", "stderr")] for each in (found, expected)), rtol=1e-6
    )
    for key in "first-stage F", "Hansen J", "Wu-Hausman":
        assert found.facts[0][key] == pytest.approx(expected.facts[0][key], rel=1e-4, abs=1e-6)


def test_factors_and_interactions_may_be_endogenous_or_instruments():
    frame = table(n=600).assign(s=lambda frame: frame.d > 0, k=lambda frame: np.digitize(frame.z1, [-0.5, 0.5]))
    model = fr.TableModel(formula="y ~ x | s + s:x ~ C(k) + C(k):x").fit(frame)
    by_hand = frame.assign(s=1.0 * frame.s, a=1.0 * (frame.k == 1), b=1.0 * (frame.k == 2))
    expected = fr.TableModel(formula="y ~ x | s + s:x ~ a + b + a:x + b:x").fit(by_hand)
    assert_allclose([model.coef_, model.stderr_], [expected.coef_, expected.stderr_])
    assert list(model.first_stage_) == ["s", "s:x"]


def test_a_redundant_instrument_takes_no_degree_of_freedom():
    expected = fr.TableModel(formula="y ~ x | d ~ z1 + z2").fit(table())
    with pytest.warns(fr.RankWarning):
        model = fr.TableModel(formula="y ~ x | d ~ z1 + z2 + I(z1 - x)").fit(table())
    for key in "first-stage F", "p of first-stage F", "p of Sargan", "Wu-Hausman":
        assert model.summary().facts[0][key] == pytest.approx(expected.summary().facts[0][key], rel=1e-6)


def test_weak_instruments_warn_even_if_each_first_stage_is_strong():
    with pytest.warns(UserWarning, match="weak for 'd'"):
        fr.TableModel(formula="y ~ x | d ~ z3").fit(table())
    twins = table().assign(e=lambda frame: frame.d + np.sin(np.arange(240)))
    with pytest.warns(UserWarning, match="weak for 'd' .*'e'"):
        facts = fr.TableModel(formula="y ~ x | d + e ~ z1 + z2").fit(twins).summary().facts[0]
    assert facts["first-stage F of d"] > 100 and facts["first-stage F of e"] > 100


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | d + e ~ z1", {}, "too few instruments for the endogenous 'd', 'e'"),
        ("y ~ x | d ~ 1", {}, "too few instruments"),
        ("y ~ x | d ~ I(2 * x)", {}, "too few instruments.*other terms and effects explain"),
        ("y ~ x | g | d ~ sin(g)", {}, "too few instruments"),
        ("y ~ x | g | sin(g) ~ z1", {}, r"do not determine the coefficient of 'sin\(g\)'"),
        ("y ~ x + d | d ~ z1", {}, "'d' both as a control and as endogenous"),
        ("y ~ x | d ~ x + z1", {}, "'x' both as a control and as an instrument"),
        ("y ~ x | d ~ z1 | g", {}, "with instruments, the form"),
        ("y ~ x ~ z1", {}, "with instruments, the form"),
        ("y ~ x | d ~ z1", {"model": fr.Ridge()}, "need LinearRegression"),
        ("y ~ x | d ~ z1", {"model": fr.GLM()}, "need LinearRegression"),
        ("y ~ x | d ~ z1", {"missing": "fill"}, "missing='drop'"),
    ],
)
def test_what_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fr.TableModel(formula=formula, **options).fit(table())


def test_what_least_squares_has_and_two_stages_lack():
    frame, model = table(), fr.TableModel(formula="y ~ . | d ~ z1 + z2", drop=["u", "g", "t", "c", "w", "e", "z3"])
    assert model.fit(frame).term_names_.tolist() == ["x", "d"]
    for call in lambda: model.aic_, lambda: model.diagnostics(frame), lambda: fr.cross_validate(model, frame):
        with pytest.raises(ValueError, match=r"likelihood|instruments"):
            call()
    with pytest.warns(UserWarning, match="'x:d' as exogenous"):
        fr.TableModel(formula="y ~ x + x:d | d ~ z1").fit(frame)


@pytest.mark.parametrize("n", [240, 24_000])
@pytest.mark.parametrize("effects", ["", "| g"])
@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "c"},
        {"cluster": ["c", "t"], "weight": "w"},
        {"panel": ("g", "t"), "cov_type": "DK"},
        {"cov_type": "HC3"},
    ],
)
@pytest.mark.filterwarnings("ignore:The two-way covariance had negative")
def test_the_tests_are_those_of_their_own_regressions(n, effects, options):
    frame, options = table(n=n), dict(options)
    linear = fr.LinearRegression(cov_type=options.pop("cov_type", "nonrobust"))

    def fit(formula):
        return fr.TableModel(linear, formula=formula, **options).fit(frame)

    facts = fit(f"y ~ x {effects} | d + e ~ z1 + z2 + z3").summary().facts[0]
    for name in "de":
        frame[f"left_{name}"] = frame[name] - fit(f"{name} ~ x + z1 + z2 + z3 {effects}").predict(frame)
    augmented = fit(f"y ~ x + d + e + left_d + left_e {effects}")
    assert facts["Wu-Hausman"] == pytest.approx(augmented.wald_test(["left_d", "left_e"]).statistic, rel=1e-8)

    frame["apart"] = frame.d - fit(f"d ~ x {effects} | e ~ z1 + z2 + z3").predict(frame)
    on_instruments = fit(f"apart ~ x + z1 + z2 + z3 {effects}").wald_test(["z1", "z2", "z3"])
    assert facts["conditional F of d"] == pytest.approx(on_instruments.statistic * 3 / 2, rel=1e-8)


@pytest.mark.parametrize("cluster", [None, "c"])
@pytest.mark.parametrize("controls", ["x", "C(w)"])
def test_nearly_dependent_columns_leave_the_test_of_endogeneity_as_it_is(cluster, controls):
    frame = table(n=600).assign(year=lambda frame: 2000.0 + frame.t)

    def statistic(rows, terms):
        model = fr.TableModel(formula=f"y ~ {controls} + {terms} | d + e ~ z1 + z2 + z3", cluster=cluster)
        return model.fit(rows).summary().facts[0]["Wu-Hausman"]

    assert statistic(frame.assign(z3=frame.z1 + 1e-7 * frame.z3), "t") == pytest.approx(statistic(frame, "t"), rel=1e-5)
    raw, centred = (statistic(frame, f"{name} + I({name}**2) + I({name}**3)") for name in ("year", "t"))
    assert raw == pytest.approx(centred, rel=1e-5)


@pytest.mark.parametrize("origin", [0.0, 2000.0])
def test_an_identity_among_the_endogenous_columns_leaves_one_residual_to_test(origin):
    frame = table(n=600).assign(e=lambda frame: frame.z3 - frame.d, year=lambda frame: frame.t + origin)
    controls = "year + I(year**2)"
    model = fr.TableModel(formula=f"y ~ {controls} | d + e ~ z1 + z2 + z3", cluster="c").fit(frame)
    frame["left"] = frame.d - model.first_stage_["d"].predict(frame)
    expected = fr.TableModel(formula=f"y ~ {controls} + d + e + left", cluster="c").fit(frame).wald_test("left")
    assert model.summary().facts[0]["Wu-Hausman"] == pytest.approx(expected.statistic, rel=1e-6)


@pytest.mark.parametrize(("cluster", "passes"), [("c", 3), ("g^t", 7)])
def test_the_tests_take_no_pass_unless_the_clusters_are_too_many_to_keep(cluster, passes, monkeypatch):
    from fastreg.models.tables import regressions

    made, cell_sums = [], regressions.cell_sums
    monkeypatch.setattr(regressions, "cell_sums", lambda *given: made.append(1) or cell_sums(*given))
    fr.TableModel(formula="y ~ x | d + e ~ z1 + z2 + z3", cluster=cluster).fit(table())
    assert len(made) == passes
