"""Files as spreadsheets and publishers save them, and the commands on them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics

import fastreg as fr
from fastreg import TableModel
from fastreg.cli import main

K = np.arange(30)
CLEAN = pd.DataFrame(
    {"x": 350.0 * (K * K % 31), "z": np.round(np.sin(K), 4), "y": np.round(900 * np.cos(K) + 40 * K, 2)}
)
RIGHT = fr.LinearRegression().fit(CLEAN[["x", "z"]], CLEAN.y).coef_


def lines(x="{:.1f}", z="{:.4f}", y="{:.2f}"):
    return [
        "x,z,y",
        *(",".join(form.format(value) for form, value in zip((x, z, y), row, strict=True)) for row in CLEAN.values),
    ]


def continental(text):
    return text.replace('","', ";").replace('"', "").translate(str.maketrans(",.", ".,")).replace("x.z.y", "x;z;y")


PLAIN, TITLE = lines(), ["Prices, by month", "Not for sale", ""]
FILES = {
    "thousands": ("\n".join(lines(x='"{:,.2f}"', y='"{:,.2f}"')), {}),
    "dollars": ("\n".join(lines(x='"${:,.0f}"', y='"${:,.2f}"')), {}),
    "percent": ("\n".join(lines(z="{:.2%}")), {}),
    "told": ("\n".join(lines(x='"{:,.0f}"')), {"thousands": ","}),
    "continental": (
        continental("\n".join(lines('"{:,.0f}"', '"{:.4f}"', '"{:,.2f}"'))),
        {"decimal": ",", "thousands": "."},
    ),
    "footer": ("\n".join([*PLAIN, "", "Copyright Somebody"]), {}),
    "title and footer": ("\r\n".join([*TITLE, *PLAIN, "", "Copyright Somebody", ""]), {"skip": 3}),
    "two tables": ("\n".join([*TITLE, *PLAIN, "", "By year", *PLAIN[:4], ""]), {"skip": 3, "rows": 30}),
    "spaces": ("\n".join([*PLAIN[:9], "   ", *PLAIN[9:], " ", ""]), {}),
    "mixed endings": ("\r\n".join(PLAIN[:9]) + "\n" + "\n".join(PLAIN[9:]) + "\r\n", {}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_as_the_clean_one(name, tmp_path):
    text, options = FILES[name]
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    model = TableModel(target="y", **options).fit(path)
    assert model.n_rows_ == 30
    assert_allclose(model.coef_, RIGHT, rtol=1e-9)


@pytest.mark.parametrize(("name", "advice"), [("told", "thousands=','.*decimal=','"), ("two tables", "rows=")])
def test_a_file_with_two_meanings_is_refused(name, advice, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(FILES[name][0].encode())
    with pytest.raises(ValueError, match=advice):
        TableModel(target="y", skip=FILES[name][1].get("skip"), missing="drop").fit(path)


def test_a_saved_model_reads_thousands_as_its_fit_did(tmp_path):
    (tmp_path / "t.csv").write_text(FILES["thousands"][0])
    (tmp_path / "new.csv").write_text('x,z\n"1,200",0\n')
    TableModel(target="y").fit(tmp_path / "t.csv").save(tmp_path / "model.json")
    model = fr.load(tmp_path / "model.json")
    assert_allclose(model.predict(tmp_path / "new.csv"), model.intercept_ + 1200 * RIGHT[0])


def test_filling_uses_each_folds_own_mean():
    frame = CLEAN.assign(
        z=CLEAN.z.where(K % 4 > 0) + K / 5, g=pd.Series(list("ab") * 15).where(K % 7 > 0), x=CLEAN.x / 1000
    )
    model, splits = TableModel(fr.Ridge(5.0), "y", missing="fill"), [(K[:20], K[20:]), (K[10:], K[:10])]

    def by_hand(rows, train):
        parts = rows.x, rows.z.fillna(train.z.mean()), rows.g == "a", rows.g == "b", rows.g.isna(), rows.z.isna()
        return np.column_stack(parts).astype(float)

    def error(train, held):
        fitted = linear_model.Ridge(5.0).fit(by_hand(train, train), train.y)
        return metrics.mean_squared_error(held.y, fitted.predict(by_hand(held, train)))

    assert model.fit(frame).term_names_.tolist() == ["x", "z", "g=a", "g=b", "g=(missing)", "z=(missing)"]
    assert_allclose(fr.evaluate(model, frame)["mse"], error(frame, frame))
    expected = [error(frame.iloc[train], frame.iloc[held]) for train, held in splits]
    for metric in "mse", metrics.mean_squared_error:
        assert_allclose(fr.cross_validate(model, frame, cv=splits, metric=metric).errors[0], expected)


def test_from_a_workbook_to_parquet(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = CLEAN.assign(id=[f"{k:03}" for k in K], x=CLEAN.x.where(K != 4))
    with pd.ExcelWriter("book.xlsx", engine="xlsxwriter") as book:
        CLEAN[:0].to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", index=False)
    assert main(["fit", "book.xlsx", "--sheet", "Dat", "--target", "y"]) == 1
    assert "'Notes', 'Data'" in capsys.readouterr().err
    assert (
        main(["fit", "book.xlsx", "--sheet", "Data", "--formula", "y ~ x + z", "--missing", "drop", "-o", "m.json"])
        == 0
    )
    capsys.readouterr()
    assert (
        main(["evaluate", "m.json", "book.xlsx", "--json"])
        == main(["predict", "m.json", "book.xlsx", "--keep", "id", "-o", "p.parquet"])
        == 0
    )
    said, written, known = capsys.readouterr(), pd.read_parquet("p.parquet"), frame.dropna()
    expected = linear_model.LinearRegression().fit(known[["x", "z"]], known.y).predict(known[["x", "z"]])
    assert written.id.tolist() == frame.id.tolist() and "1 of 30 rows got no prediction" in said.err
    assert_allclose(written.prediction.dropna(), expected)
    assert_allclose(json.loads(said.out)["metrics"][3]["value"], metrics.mean_absolute_error(known.y, expected))


def test_groups_and_advice_on_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLEAN.assign(shop=K % 2).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--target", "y", "--by", "shop", "-o", "fits.csv"]) == 0
    assert_allclose(
        pd.read_csv("fits.csv").loc[1, ["x", "z"]],
        fr.LinearRegression().fit(CLEAN[["x", "z"]][1::2], CLEAN.y[1::2]).coef_,
    )
    assert main(["fit", "t.csv", "--target", "y", "--model", "lasso", "--alpha", "500"]) == 0
    said = capsys.readouterr()
    assert "--standardize" in said.err and "2 terms with a coefficient of 0" in said.out


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifiers_figures_match_scikit_learn(classes):
    X, y, weight = np.round(CLEAN[["z"]], 1), (K % classes + (CLEAN.z > 0.5)) % classes, 1.0 + K % 4
    model = fr.LogisticRegression().fit(X, y)
    found, said, chances = fr.evaluate(model, X, y, weight), model.predict(X), model.predict_proba(X)
    options = {"average": "binary" if classes == 2 else "macro", "sample_weight": weight, "zero_division": 0}
    auc = metrics.roc_auc_score(y, chances[:, 1] if classes == 2 else chances, sample_weight=weight, multi_class="ovr")
    assert_allclose(
        [found[name] for name in ("precision", "recall")],
        metrics.precision_recall_fscore_support(y, said, **options)[:2],
    )
    assert_allclose(found["auc"], auc)
    assert_allclose(found.confusion, metrics.confusion_matrix(y, said, sample_weight=weight))


def test_names_stay_text_in_every_form():
    name = "<b>$5 | 10%_a$ \\input{x}"
    model = fr.LinearRegression().fit(CLEAN[["x"]].rename(columns={"x": name}), CLEAN.y)
    assert "<b>" not in model._repr_html_() and "&lt;b&gt;" in model._repr_html_()
    assert r"&lt;b&gt;\$5 \| 10%\_a\$" in model.to_markdown()
    assert r"\textless{}b\textgreater{}\$5 \textbar{} 10\%\_a\$ \textbackslash{}input\{x\}" in model.to_latex()
    assert model.to_frame().term.tolist() == ["intercept", name]


@pytest.mark.parametrize("twin", ["OSLO", "Oslo.", "Ｏslo"])
def test_levels_that_look_like_slips_are_named(twin):
    with pytest.warns(UserWarning, match="count as different levels"):
        model = TableModel(target="y").fit(CLEAN.assign(town=["Oslo", "Rome", twin] * 10))
    assert model.term_names_.size == 4


def test_a_category_of_digits_is_a_factor():
    frame = CLEAN.assign(month=pd.Categorical(["1", "2", "10"] * 10, ["1", "2", "10"]))
    assert TableModel(target="y").fit(frame).term_names_[2:].tolist() == ["month=2", "month=10"]
