import csv
import io
import json
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg.cli import main
from tests.published import load
from tests.reference import ROOT, shared

HOUSING = ROOT / "fastreg/datasets/housing.csv"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


def test_fit_summary_and_predict(run):
    X, y = fr.datasets.load_housing()
    expected = fr.LinearRegression().fit(X, y)
    status, out, _ = run("fit", HOUSING, "--target", "MEDV", "--drop", "B", "-o", "m.json")
    assert (status, out.splitlines()[0]) == (0, "506 rows used, 0 dropped")
    assert run("summary", "m.json")[1] == out
    assert_allclose(
        [row["stderr"] for row in json.loads(run("summary", "m.json", "--json")[1])["coefficients"][1:]],
        expected.stderr_,
    )
    run("predict", "m.json", HOUSING, "--interval", "mean", "--level", "0.9", "-o", "p.csv")
    assert_allclose(pd.read_csv("p.csv").T, [expected.predict(X), *expected.predict_interval(X, 0.9, "mean")])
    run("predict", "m.json", HOUSING, "--interval", "-o", "p.csv")
    assert_allclose(pd.read_csv("p.csv").T, [expected.predict(X), *expected.predict_interval(X, kind="observation")])
    assert_allclose(
        [row["prediction"] for row in json.loads(run("predict", "m.json", HOUSING, "--json")[1])], expected.predict(X)
    )


def test_select(run):
    X, y = fr.datasets.load_housing()
    found = json.loads(
        run(
            "select",
            HOUSING,
            "--target",
            "MEDV",
            "--features",
            "LSTAT",
            "--model",
            "ols",
            "--grid",
            "degree=1,2,5,20",
            "--cv",
            "loo",
            "--json",
            "-o",
            "m.json",
        )[1]
    )
    expected = fr.select(fr.BasisRegression(fr.Polynomial()), X[:, -1:], y, grid={"degree": [1, 2, 5, 20]}, cv="loo")
    assert found["best_params"] == expected.best_params
    assert_allclose(fr.load("m.json").predict(HOUSING), expected.best_model.predict(X[:, -1:]))
    assert "Chosen: alpha=" in run("select", HOUSING, "--target", "MEDV", "--standardize")[1]


def test_labels_stay_text_in_a_spreadsheet(run):
    pd.DataFrame({"x": np.arange(8.0), "y": ["=1+1"] * 4 + ['a,"b"'] * 4}).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--target", "y", "--model", "logistic", "-o", "m.json")
    rows = list(csv.reader(run("predict", "m.json", "t.csv")[1].splitlines()))
    assert (rows[0], rows[1][0], rows[-1][0]) == (
        ["prediction", "probability_=1+1", 'probability_a,"b"'],
        "'=1+1",
        'a,"b"',
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit none.csv --target y", "No file matches"),
        ("fit . --target y", "*.csv"),
        ("fit t.xlsx --target y", "as a workbook"),
        ("fit t.csv --target y --encoding klingon", "'klingon' is not known"),
        ("fit t.csv --target y --output=", "Cannot write"),
        ("fit t.csv --target z", "no column 'z'"),
        ("fit t.csv --target y --alpha 1", "--alpha does not apply"),
        ("fit t.csv --target y --model ridge --alpha -1", "alpha must"),
        ("fit t.csv --target y -o t.csv", "is an input"),
        ("fit t.csv --target y -o none/m.json", "folder"),
        ("select t.csv --target y --grid beta=1,2 --cv 2", "'beta'"),
        ("summary t.csv", "not a fastreg model"),
        ("predict none.json t.csv", "none.json"),
        ("tradeoff --out . --from-json t.csv", "report.json"),
    ],
)
def test_a_mistake_is_one_message(run, words, message, tmp_path):
    for name in "t.csv", "t.xlsx":
        (tmp_path / name).write_text("x,y\n1,2\n2,5\n3,5\n")
    status, out, err = run(*words.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("winequality-red", "quality", 1599),
        ("Auto", "mpg", 392),
        ("AirQualityUCI", "T", 9357),
        ("SeoulBikeData", "Rented_Bike_Count", 8760),
    ],
)
def test_messy_files_fit_with_the_options_that_their_errors_name(run, name, target, rows):
    words = ["fit", shared(f"messy/{name}.csv"), "--target", target, "--json"]
    for _ in range(4):
        status, out, err = run(*words)
        if status:
            words += shlex.split(re.search(r"--\w+ '[^']*'", err)[0])
    assert json.loads(out)["rows_used"] == rows


def test_output_is_utf8_in_any_locale(run, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_bytes("größe,y\n1,2\n2,5\n3,5\n".encode())
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    assert run("fit", "t.csv", "--target", "y")[0] == 0
    assert "größe" in written.getvalue().decode()


@pytest.mark.slow
def test_demo(run):
    status, out, err = run("demo")
    assert status == 0
    assert "warning" not in err
    assert re.search(r"LSTAT +-0\.5.*Chosen: degree=2.*\nmse .* ms", out, re.DOTALL)


def test_a_paper_from_the_command_line(run):
    load("plm/Produc").assign(count=2).to_csv("states.csv", index=False)
    options = "--panel", "state", "year", "--cov-type", "DK"
    assert run("fit", "states.csv", "--formula", "gsp ~ lag(emp) | state", *options, "-o", "a.json")[0] == 0
    formula = "gsp ~ lag(emp) + i(year, unemp, ref=1975) | state"
    assert run("fit", "states.csv", "--formula", formula, *options, "-o", "b.json")[0] == 0
    models = [fr.load(f"{name}.json") for name in "ab"]
    latex = run("compare", "a.json", "b.json", "--digits", 2, "--stars", "--format", "latex")[1]
    assert latex == fr.compare(models, digits=2, stars=True).to_latex()
    assert run("anova", "a.json", "b.json")[1] == f"{fr.anova(models)}\n"
    test = json.loads(run("anova", "a.json", "--test", "lag(emp)", "--format", "json")[1])["table"][0]
    assert test["statistic"] == pytest.approx(models[0].tvalues_[0] ** 2)
    assert run("summary", "b.json", "--event-study", "events.png")[0] == 0 and Path("events.png").stat().st_size
    plt.close("all")
    counts = "--weight", "count", "--weight-type", "frequency", "--cluster", "region^year"
    out = run("fit", "states.csv", "--formula", "gsp ~ 1 | state[year] | emp ~ unemp", *counts)[1]
    assert "rows: 1632" in out and "first-stage F" in out
    run(
        "fit",
        "states.csv",
        "--formula",
        "gsp ~ unemp",
        "--model",
        "glm",
        "--family",
        "quasipoisson",
        "--exposure",
        "emp",
        "-o",
        "c.json",
    )
    rates = [
        row["prediction"] for row in json.loads(run("predict", "c.json", "states.csv", "--offset", 0, "--json")[1])
    ]
    assert_allclose(rates, fr.load("c.json").predict(load("plm/Produc").assign(emp=1)))


def test_a_survival_study(run):
    table, formula = load("survival/veteran"), "Surv(time, status) ~ trt + karno + strata(celltype)"
    table.to_csv("v.csv", index=False)
    expected = fr.TableModel(fr.CoxRegression(ties="breslow"), formula=formula).fit(table)
    assert "hazard ratio" in run("fit", "v.csv", "--formula", formula, "--ties", "breslow", "-o", "m.json")[1]
    assert run("predict", "m.json", "v.csv", "--times", 30, 90.5, "-o", "p.csv")[0] == 0
    assert_allclose(
        pd.read_csv("p.csv")[["survival_30", "survival_90.5"]], expected.predict_survival(table, [30, 90.5])
    )
    found = json.loads(run("summary", "m.json", "--test-hazards", "v.csv", "--json")[1])["proportional_hazards"]
    assert_allclose([row["p"] for row in found], expected.proportional_hazards_test(table).table.column("p"))
    assert_allclose(
        json.loads(run("evaluate", "m.json", "v.csv", "--json")[1])["metrics"][0]["value"], expected.score(table)
    )
    options = "--l1-ratio", 1, "--penalty-groups", "terms", "--grid", "alpha=1e-9,0.03,9", "--json"
    status, out, _ = run("select", "v.csv", "--formula", "Surv(time, status) ~ . - rownames", *options)
    assert (status, json.loads(out)["best_params"]) == (0, {"alpha": 0.03})
