"""``cut``, ``cbind``, a target in words, and rates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.published import load

FRAME = pd.DataFrame({"x": [0, 0.5, 1, 7, 500, 1000, 1234.5], "y": [1.0, 3, 2, 5, 4, 7, 9]})


@pytest.mark.parametrize(
    ("arguments", "levels", "codes"),
    [
        ("3", ["(-1.23,412]", "(412,823]", "(823,1.24e+03]"], [0, 0, 0, 0, 1, 2, 2]),
        (
            "c(0, .5, 1000, Inf), right=FALSE, include.lowest=TRUE",
            ["[0,0.5)", "[0.5,1e+03)", "[1e+03,Inf]"],
            [0, 1, 1, 1, 1, 2, 2],
        ),
        ("c(-Inf, -5, 1, 1234.5), labels=c('none', 'low', 'high')", ["low", "high"], [0, 0, 0, 1, 1, 1, 1]),
        ("breaks=c(0, 7, 2000), include.lowest=TRUE", ["[0,7]", "(7,2e+03]"], [0, 0, 0, 0, 1, 1, 1]),
    ],
)
def test_cut_as_in_r(arguments, levels, codes):
    model = fr.TableModel(formula=f"y ~ 0 + cut(x, {arguments})").fit(FRAME)
    assert [name.rsplit("=", 1)[1] for name in model.term_names_] == levels
    assert_allclose(model.predict(FRAME), FRAME.y.groupby(codes).transform("mean"))


def test_a_value_outside_the_breaks_is_missing():
    model = fr.TableModel(formula="y ~ cut(x, c(0, 7, 1000))")
    with pytest.raises(ValueError, match="no level for the value in data row 1"):
        model.fit(FRAME)
    assert model.set_params(missing="drop").fit(FRAME).n_dropped_ == 2
    assert np.isnan(model.predict(FRAME)).tolist() == [True, *[False] * 5, True]
    assert model.marginal_effects(FRAME[1:5]).table[0]["effect"] == pytest.approx(model.coef_[0] / 4)
    assert np.isnan(model.marginal_effects(FRAME).table[0]["effect"])  # one more than 1,000 has no level


def test_a_rare_interval_of_a_large_file_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr("fastreg.sources.tables.learning._MOST_LEARNT", 100)
    monkeypatch.setattr("fastreg.sources.tables.batches._BATCH_VALUES", 100)
    x = np.where(np.arange(9000) == 8001, 5, np.arange(9000) % 2 * 10)
    pd.DataFrame({"x": x, "y": x}).to_parquet(tmp_path / "rows.parquet")
    assert_allclose(fr.TableModel(formula="y ~ cut(x, c(-1, 4, 5, 10))").fit(tmp_path / "rows.parquet").coef_, [5, 10])


def test_successes_and_failures():
    frame, model = (
        load("MASS/menarche"),
        fr.TableModel(fr.GLM("binomial"), formula="cbind(Menarche, Total - Menarche) ~ Age"),
    )
    assert model.fit(frame).aic_ == pytest.approx(114.75525431)
    no_trials = pd.concat([frame, pd.DataFrame({"Age": [12], "Total": 0, "Menarche": 0})])
    assert model.fit(no_trials).aic_ == pytest.approx(114.75525431)
    with pytest.raises(ValueError, match="is negative in data row 4"):
        model.fit(frame.assign(Total=1))
    with pytest.raises(ValueError, match="needs GLM"):
        model.set_params(model=None).fit(frame)


@pytest.mark.parametrize("kind", [object, "category"])
def test_a_target_in_words(kind):
    frame, model = load("AER/CPS1985").astype({"union": kind}), fr.GLM("binomial")
    found = fr.TableModel(model, formula="union ~ wage").fit(frame)
    assert_allclose(found.coef_, model.fit(frame[["wage"]], frame.union == "yes").coef_)
    assert "union is 'yes'" in found.summary()
    members = frame[frame.union == "yes"]
    assert fr.evaluate(found, members).table[0]["value"] == pytest.approx(np.mean((1 - found.predict(members)) ** 2))
    with pytest.raises(ValueError, match="needs two values"):
        fr.TableModel(model, formula="sector ~ wage").fit(frame)


@pytest.mark.parametrize("roles", [{"formula": "y ~ x", "exposure": "t"}, {"formula": "y ~ x + offset(log(t)) | g"}])
def test_rates(roles):
    frame = FRAME.assign(t=np.arange(1.0, 8), g=list("aaabbbb"))
    model = fr.TableModel(fr.GLM("poisson"), **roles).fit(frame)
    assert_allclose(model.predict(frame[["x", "g"]], offset=0), model.predict(frame) / frame.t)
    with pytest.raises(ValueError, match="only offset=0"):
        model.predict(frame, offset=np.log(frame.t))
    if "exposure" in roles:
        assert_allclose(model.predict_interval(frame, offset=0), model.predict_interval(frame.assign(t=1)))
        with pytest.raises(ValueError, match="pass offset=0"):
            model.predict(frame[["x"]])


def test_yes_counts_as_one_in_any_case():
    frame = FRAME.assign(b=["no", "Yes", "no", "no", "Yes", "no", "Yes"])
    found, expected = (
        fr.TableModel(fr.GLM("binomial"), formula=f"{left} ~ x").fit(frame) for left in ("b", "b == 'Yes'")
    )
    assert_allclose(found.coef_, expected.coef_)
    assert "b=Yes" in str(fr.compare([found]))
