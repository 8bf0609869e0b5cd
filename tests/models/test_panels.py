"""Combined effects, slopes, event studies and lags, against the same columns made by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr


def panel(seed=0, units=30, kept=0.85):
    rng = np.random.default_rng(seed)
    unit, period = np.divmod(np.arange(8 * units), 8)
    frame = pd.DataFrame({"id": unit, "year": 2000 + period, "region": np.array(list("abc"))[unit % 3]})
    frame["x"], frame["v"], frame["w"] = *rng.standard_normal((2, unit.size)), rng.uniform(0.5, 2, unit.size)
    frame["treated"] = unit % 2 == 0
    frame["y"] = rng.poisson(np.exp(2.5 + frame.x / 3 + np.sin(unit) * period / 10))
    return frame.sample(frac=kept, random_state=seed).reset_index(drop=True)


def assert_same(found, expected, count=1):
    assert_allclose(
        [found.coef_[:count], found.stderr_[:count]], [expected.coef_[:count], expected.stderr_[:count]], rtol=1e-6
    )


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
@pytest.mark.parametrize(
    "model", [fr.LinearRegression(), fr.LinearRegression(cov_type="HC3"), fr.GLM("gamma", tol=1e-8)], ids=repr
)
@pytest.mark.parametrize(
    ("effects", "columns"),
    [
        ("id[year]", "C(id) + C(id):year"),
        ("id[year] + year", "C(id) + C(id):year + C(year)"),
        ("id + region[v, year]", "C(id) + region:v + region:year"),
        ("region^treated[v] + id[year]", "region:treated:v + C(id) + C(id):year"),
        ("region^year + treated^year + id", "region:C(year) + treated:C(year) + C(id)"),
    ],
)
def test_absorbing_equals_the_columns(model, effects, columns):
    frame, new = panel(), panel(kept=1.0)
    found = fr.TableModel(model, formula=f"y ~ x | {effects}", weight="w").fit(frame)
    centred = [each.assign(year=each.year - 2004) for each in (frame, new)]
    expected = fr.TableModel(model, formula=f"y ~ x + {columns}", weight="w").fit(centred[0])
    assert_same(found, expected)
    assert_allclose(found.predict(new), expected.predict(centred[1]), rtol=1e-6)


def test_slopes_on_many_poorly_connected_levels():
    rng = np.random.default_rng(0)
    worker, t = np.divmod(np.arange(24_000), 8)
    firm, x = (
        (worker + (t > rng.integers(1, 6, 3000)[worker]) * rng.integers(1, 4, 3000)[worker]) % 1800,
        rng.standard_normal(24_000),
    )
    frame = pd.DataFrame({"worker": worker, "firm": firm, "t": 1.7e9 + 3e7 * t, "x": x})
    frame["y"] = 2 * x + np.sin(worker) * t + np.cos(firm) + worker % 7
    model = fr.TableModel(formula="y ~ x | worker[t] + firm").fit(frame)
    assert model.coef_[0] == pytest.approx(2, abs=1e-8)
    assert model.effects_["worker[t]"][5] * 3e7 == pytest.approx(np.sin(5), abs=1e-6)


def test_a_slope_that_no_rows_show_gives_no_prediction():
    frame = panel()
    frame.loc[frame.id == 3, "v"] = 0.7
    model = fr.TableModel(target="y", features=["x"], absorb=["id[v]"]).fit(frame)
    with pytest.warns(fr.RankWarning, match="slopes"):
        found = model.predict(pd.DataFrame({"id": [3, 3, 4], "v": [0.7, 0.8, 0.8], "x": 0.0}))
    assert np.isnan(found).tolist() == [False, True, False]


def test_a_pair_equals_a_ready_made_key(tmp_path, monkeypatch):
    frame = panel(units=700).assign(key=lambda frame: frame.region + frame.year.astype(str))
    frame.sort_values("year").to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr("fastreg.sources.tables.batches._BATCH_VALUES", 100)
    expected = fr.TableModel(formula="y ~ x | key", cluster=["key", "id"]).fit(frame)
    for data in frame, tmp_path / "rows.csv":
        model = fr.TableModel(formula="y ~ x | region^year", cluster=["region^year", "id"]).fit(data)
        assert_same(model, expected)
        assert model.effects_["region^year"]["b", 2003] == pytest.approx(expected.effects_["key"]["b2003"])
    named = fr.TableModel(formula="y ~ x", cluster="a^b").fit(frame.rename(columns={"key": "a^b"}))
    assert_same(named, fr.TableModel(formula="y ~ x", cluster="region^year").fit(frame))


def test_pairs_do_not_run_together_and_a_new_pair_has_no_effect():
    frame = pd.DataFrame({"a": ["1", "1", "11", "11"], "b": ["11", "11", "1", "1"], "y": [1, 3, 10, 20]})
    model = fr.TableModel(formula="y ~ 1 | a^b", missing="drop").fit(frame)
    assert_allclose(model.predict(pd.DataFrame({"a": ["11", "1", "1"], "b": ["1", "1", "11"]})), [15, np.nan, 2])


@pytest.mark.parametrize("term", ["i(year, treated, ref=2003)", "i(year, treated, 2003)", "C(year, ref=2003):d"])
def test_an_event_study_leaves_out_its_reference(term):
    frame, years = panel().assign(d=lambda frame: 1.0 * frame.treated), [2000, 2001, 2002, 2004, 2005, 2006, 2007]
    model = fr.TableModel(formula=f"y ~ {term} | id + year", cluster="id").fit(frame)
    by_hand = frame.assign(**{f"d{year}": frame.d * (frame.year == year) for year in years})
    expected = fr.TableModel(formula=f"y ~ {' + '.join(f'd{year}' for year in years)} | id + year", cluster="id")
    assert_same(model, expected.fit(by_hand), 7)
    assert [name.split(":")[0] for name in model.term_names_] == [f"year={year}" for year in years]
    assert model.wald_test(term).statistic == pytest.approx(expected.wald_test(np.eye(7)).statistic)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("i(region)", ["region=b", "region=c"]),
        ("0 + i(region)", ["region=a", "region=b", "region=c"]),
        ("i(region, x)", ["region=a:x", "region=b:x", "region=c:x"]),
        ("i(region, ref=c('a', 'c'))", ["region=b"]),
        ("region + i(region, x, ref='b')", ["region=b", "region=c", "region=a:x", "region=c:x"]),
        ("C(region, ref='b') / x", ["region=a", "region=c", "region=b:x", "region=a:x", "region=c:x"]),
    ],
)
def test_the_terms_of_i(right, names):
    assert fr.TableModel(formula=f"y ~ {right}").fit(panel()).term_names_.tolist() == names


def test_the_plot_of_an_event_study():
    model = fr.TableModel(formula="y ~ x + i(year, treated, ref=2003) | id + year").fit(panel())
    fitted, reference = fr.plot.event_study(model).lines[1:]
    assert_array_equal(fitted.get_xydata(), np.c_[[2000, 2001, 2002, 2004, 2005, 2006, 2007], model.coef_[1:]])
    assert reference.get_xydata().tolist() == [[2003, 0]]
    with pytest.raises(ValueError, match="has no i"):
        fr.plot.event_study(fr.TableModel(formula="y ~ x").fit(panel()))


def shifted(frame, values, periods):
    known = dict(zip(zip(frame.id, frame.year, strict=True), values, strict=True))
    return np.array(
        [known.get((unit, year - periods), np.nan) for unit, year in zip(frame.id, frame.year, strict=True)]
    )


@given(st.integers(0, 999), st.integers(-3, 3).filter(bool), st.sampled_from(["years", "fives", "dates", "quarters"]))
def test_neighbours_are_found_in_any_order_and_across_no_gap(seed, periods, clock):
    frame = panel(seed)
    frame.loc[::17, "y"], frame.loc[::13, "v"] = np.nan, np.nan  # these rows still lend their other values
    times = {"fives": 5 * frame.year, "quarters": frame.year / 4, "dates": pd.to_datetime(frame.year.astype(str))}
    formula = f"diff(y) ~ lag(x, {periods}) + lead(v > 0) + diff(diff(x))"
    model = fr.TableModel(formula=formula, panel=("id", "t"), missing="drop").fit(
        data := frame.assign(t=times.get(clock, frame.year))
    )
    change = frame.x - shifted(frame, frame.x, 1)
    positive = np.where(frame.v.isna(), np.nan, frame.v > 0)
    X = np.c_[shifted(frame, frame.x, periods), shifted(frame, positive, -1), change - shifted(frame, change, 1)]
    y = (frame.y - shifted(frame, frame.y, 1)).to_numpy()
    used = np.isfinite(np.c_[X, y]).all(axis=1)
    assert (model.n_rows_, model.n_dropped_) == (used.sum(), (~used).sum())
    assert_allclose(model.coef_, fr.LinearRegression().fit(X[used], y[used]).coef_, atol=1e-9)
    assert_allclose(model.predict(data.drop(columns="y")), X @ model.coef_ + model.intercept_, atol=1e-9)


@pytest.mark.filterwarnings("ignore:No unit has the period")
def test_a_year_that_no_unit_has_is_still_a_gap():
    frame = panel(kept=1.0).query("year != 2003")
    model = fr.TableModel(formula="y ~ lag(x) + C(year)", panel=("id", "year")).fit(frame)
    assert model.term_names_.tolist() == ["lag(x)", "year=2002", "year=2005", "year=2006", "year=2007"]
    plain = fr.TableModel(formula="y ~ lag(x)", panel=("id", "year")).fit(frame)
    assert np.isnan(plain.predict(frame.query("year % 2 == 0"))).all()


def test_one_series_and_fits_by_group():
    frame = panel(kept=1.0)
    fits = fr.fit_by(fr.TableModel(formula="y ~ lag(y)", panel=("id", "year")), frame, by="id")
    alone = fr.TableModel(formula="y ~ lag(y)", panel="year").fit(frame[frame.id == 4])
    assert_allclose(fits.coefs[4], alone.coef_)
    assert_allclose(fits.predict(frame, by=frame.id)[frame.id == 4], alone.predict(frame[frame.id == 4]))


@pytest.mark.parametrize(
    "model", [fr.GLM("poisson"), fr.QuantileRegressor(alpha=0), fr.HuberRegressor(alpha=0)], ids=repr
)
@pytest.mark.parametrize(("cov_type", "cluster"), [("DK", "year"), ("HAC", "id^year")])
def test_with_no_lags_a_panel_covariance_is_a_clustered_one(model, cov_type, cluster):
    frame = panel().assign(y=lambda frame: frame.y + frame.w)
    expected = fr.TableModel(model.set_params(cov_type="cluster", maxlags=None), formula="y ~ x", cluster=cluster).fit(
        frame
    )
    found = fr.TableModel(model.set_params(cov_type=cov_type, maxlags=0), formula="y ~ x", panel=("id", "year")).fit(
        frame
    )
    count = expected.summary().facts[0]["clusters"]
    assert_allclose(found.stderr_**2 * 7 / 8, expected.stderr_**2 * (count - 1) / count)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"panel": ("region", "year")}, r"Data rows \d+ and \d+ have the same 'region' and 'year'"),
        ("y ~ lag(x)", {}, "lag\\(x\\) needs panel="),
        ("y ~ x", {"panel": ("id", "region")}, "'region' is the panel's time"),
        ("y ~ x", {"panel": ("id", "year", "x")}, "panel takes"),
        ("y ~ lag(x, 0.5)", {"panel": ("id", "year")}, "whole number of periods"),
        ("y ~ lag(scale(x))", {"panel": ("id", "year")}, "Put it inside"),
        ("y ~ lag(log(x))", {"panel": ("id", "year")}, "not a finite number in data row"),
        ("y ~ lag(x, 99)", {"panel": ("id", "year")}, "no rows to use"),
        ("y ~ x", {"model": fr.LinearRegression(cov_type="DK")}, "needs each row's period"),
        ("y ~ x", {"model": fr.LinearRegression(cov_type="DK", maxlags=8), "panel": ("id", "year")}, "maxlags=8"),
        ("y ~ x | id[region]", {}, "'region' is a slope"),
        ("y ~ x | id[[year]]", {}, "id\\[t\\] for an effect and a slope"),
        ("y ~ x", {"cluster": "id[year]"}, "cluster takes"),
        ("y ~ i(year, x, ref=1990)", {}, "no level '1990'"),
        ("y ~ log(i(year))", {}, "cannot stand inside"),
    ],
)
def test_what_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fr.TableModel(formula=formula, **options).fit(panel())


@pytest.mark.parametrize("model", [fr.LinearRegression(), fr.GLM("poisson")], ids=str)
@pytest.mark.parametrize("terms", ["i(year, treated)", "C(age)"])
@pytest.mark.parametrize("seed", range(3))
def test_columns_that_only_together_equal_the_effects_are_not_determined(model, terms, seed):
    frame = panel(seed).assign(age=lambda own: own.year - 1980 + own.id % 5)
    with pytest.warns(fr.RankWarning):
        found = fr.TableModel(model, formula=f"y ~ x + {terms} | id + year", weight="w").fit(frame)
    with pytest.warns(fr.RankWarning):
        expected = fr.TableModel(model, formula=f"y ~ x + {terms} + C(id) + C(year)", weight="w").fit(frame)
    assert_same(found, expected)
    assert np.abs(found.coef_).max() < 100 and np.isnan(found.stderr_[1:]).sum() > found.coef_.size / 2


def test_a_lag_of_dates_does_not_cross_a_gap_after_the_training_rows():
    frame = panel().assign(year=lambda own: pd.to_datetime(own.year.astype(str)))
    model = fr.TableModel(formula="y ~ lag(x)", panel=("id", "year")).fit(frame)
    new = pd.DataFrame({"id": 1, "x": [1.0, 2, 3], "year": pd.to_datetime(["2007", "2008", "2020"])})
    assert_allclose(model.predict(new), [np.nan, model.intercept_ + model.coef_[0], np.nan])


def test_rows_are_not_lost_in_silence():
    frame, model = panel(), fr.TableModel(formula="y ~ lag(x)", panel=("id", "year"))
    with pytest.warns(UserWarning, match="period before 202001"):
        model.fit(frame.assign(year=np.where(frame.year < 2004, 201909, 201997) + frame.year - 2000))
    for name in "x", "year", "id":
        with pytest.raises(ValueError, match=f"{name!r} has a missing value in data row 4"):
            model.fit(frame.assign(**{name: frame[name].where(frame.index != 3)}))


def test_terms_are_tested_as_they_were_typed():
    model = fr.TableModel(formula="y ~ lag(x, 1:2)", panel=("id", "year")).fit(panel())
    assert_allclose(model.wald_test("lag(x,1:2)").statistic, model.wald_test(np.eye(2)).statistic)
    assert_allclose(model.wald_test("lag(x,1)+lag(x,2)=1").statistic, model.wald_test([[1, 1]], 1).statistic)


def test_more_instruments_than_clusters_are_not_tested():
    with pytest.warns(UserWarning, match="cannot be tested"):
        model = fr.TableModel(formula="y ~ 1 | x ~ C(year)", cluster="region").fit(panel())
    assert "Hansen J" not in model.summary().facts[0]


@pytest.mark.parametrize(
    ("small", "large", "is_shown"),
    [
        ("x", "poly(x, 2)", True),
        ("poly(x, 2)", "poly(x, 3)", True),
        ("x", "x:region", True),
        ("x + year", "x | year", True),
        ("x | region", "x | region^year", True),
        ("x | region", "x | id", False),
        ("I(x + v)", "x + v", False),
        ("x:v", "x + v", False),
        ("log(w)", "poly(w, 2) + x", False),
    ],
)
def test_anova_warns_unless_the_formulas_show_the_nesting(small, large, is_shown, recwarn):
    fr.anova([fr.TableModel(formula=f"y ~ {right}").fit(panel(kept=1)) for right in (small, large)])
    assert [str(each.message)[:16] for each in recwarn] == ["Only the smaller"] * (not is_shown)


def test_a_clustered_test_is_named_for_its_distribution():
    model = fr.TableModel(fr.GLM("poisson"), formula="y ~ x + v", cluster="id").fit(panel())
    test = model.wald_test("v")
    assert (test.kind, test.df_residual) == ("F", 29)
    assert_allclose([test.statistic, test.pvalue], [model.tvalues_[1] ** 2, model.pvalues_[1]])
