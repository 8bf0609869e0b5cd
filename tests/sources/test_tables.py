import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg import TableModel
from fastreg.sources.tables.columns import distinct, level_of


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 200
    frame = pd.DataFrame({
        "size": rng.normal(50, 9, n).round(2),
        'a "b"; DROP': rng.integers(0, 9, n),
        "town": rng.choice(["Åre", "Bø, north", "Cork"], n),
        "garden": rng.random(n) < 0.5,
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, n), unit="s"),
    })  # fmt: skip
    return frame.assign(price=(design(frame) @ [2, 1, 5, -3, 4, 0.01] + rng.standard_normal(n)).round(3))


def design(frame):
    days = (frame.sold - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return np.column_stack([frame.iloc[:, :2], frame.town == "Cork", frame.town == "Åre", frame.garden, days]).astype(
        float
    )


def write(kind, frame, folder):
    if kind in ("pandas", "polars", "categories"):
        return (
            pl.from_pandas(frame)
            if kind == "polars"
            else frame.astype({"town": "category"})
            if kind == "categories"
            else frame
        )
    if kind in ("glob", "folder"):
        for k in range(3):  # the columns' order differs between the files
            part = frame.iloc[70 * k : 70 * k + 70, :: -1 if k else 1]
            part.to_csv(folder / f"{k}.csv", index=False) if kind == "glob" else part.to_parquet(
                folder / f"{k}.parquet", index=False
            )
        return folder / "*.csv" if kind == "glob" else folder
    path = folder / f"it's [1].{kind}"
    frame.to_parquet(path) if kind == "parquet" else frame.to_csv(path, index=False, sep="\t" if kind == "tsv" else ",")
    return path


@pytest.mark.parametrize(
    "kind", ["csv", "tsv", "csv.gz", "parquet", "glob", "folder", "pandas", "polars", "categories"]
)
def test_every_kind_of_table_gives_the_fit_in_memory(kind, frame, tmp_path):
    table, expected = write(kind, frame, tmp_path), fr.LinearRegression().fit(design(frame), frame.price)
    model = TableModel(target="price").fit(table)
    assert model.term_names_.tolist() == ["size", 'a "b"; DROP', "town=Cork", "town=Åre", "garden=true", "sold"]
    assert_allclose([model.coef_, model.stderr_], [expected.coef_, expected.stderr_], rtol=1e-9)
    for other in table, frame.iloc[:, ::-1].drop(columns="price"):
        assert_allclose(model.predict(other), expected.predict(design(frame)), rtol=1e-9)
    assert (
        model.score(table)
        == pytest.approx(fr.evaluate(model, table)["r2"])
        == expected.score(design(frame), frame.price)
    )


def test_a_long_file_with_a_late_level_and_a_late_fraction(tmp_path):
    rng, n = np.random.default_rng(0), 120_000
    X, levels = rng.integers(0, 9, (n, 2)).astype(object), rng.integers(0, 39, n)
    X[-1, 0], levels[-3:], y = 0.5, 39, rng.standard_normal(n)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": [f"k{k:02}" for k in levels], "y": y}).to_csv(
        tmp_path / "t.csv", index=False
    )
    model = TableModel(target="y").fit(tmp_path / "t.csv")
    terms = np.column_stack([X.astype(float), np.eye(40)[levels, 1:]])
    assert model.n_rows_ == n
    assert_allclose(model.coef_, fr.LinearRegression().fit(terms, y).coef_, atol=1e-9)


CLEAN = "x,g,y\n1.5,a,3\n2,b,6\n3.25,a,6.5\n4,b,10\n5,a,9\n6,b,15\n"
MESSY = {
    "question mark": (CLEAN + "?,a,1\n", r"'x'.*na=\['\?'\]", {"na": "?", "missing": "drop"}),
    "gap": (CLEAN + "7,,1\n", "'g' has a missing value in data row 7", {"missing": "drop"}),
    "level only in a dropped row": (CLEAN + ",0th,1\n", "missing='drop'", {"missing": "drop"}),
    "sentinel": (CLEAN + "-200.0,a,1\n", None, {"missing": "drop", "na": -200}),
    "infinity": (CLEAN + "inf,a,1\n", "infinite in data row 7", {"missing": "drop", "na": "inf"}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "decimal=','", {"decimal": ","}),
    "title": ("Sales,,\n" + CLEAN, "skip=", {"skip": 1}),
    "latin-1": (CLEAN.replace("b", "é").encode("latin-1"), "encoding='latin-1'", {"encoding": "latin1"}),
    "utf-16": (CLEAN.encode("utf-16"), "encoding='utf-16'", {"encoding": "utf-16"}),
    "byte order mark": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), None, {}),
    "empty rows and columns": (CLEAN.replace("\n", ",,\n") + ",,,,\n\n", None, {}),
    "spaces": (CLEAN.replace(",", " , "), None, {}),
    "no-break space": (CLEAN.replace("b", "b c").replace(" ", "\xa0", 1), None, {}),
    "accents": (CLEAN.replace("b", "é").replace("é", "e\u0301", 1), None, {}),
    "row index saved twice": (
        "".join(f"{k or 'Unnamed: 0'},{line}\n" for k, line in enumerate(CLEAN.split())),
        "no name",
        {"drop": "Unnamed: 0"},
    ),
    "identifier": (
        "".join(f"{'id' if k == 0 else f'#u{k}'},{line}\n" for k, line in enumerate(CLEAN.split())),
        r"identifier.*drop=\['id'\]",
        {"drop": "id"},
    ),
    "row index": (
        "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.split())),
        "no name",
        {"features": ["x", "g"]},
    ),
}


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_file_gives_the_clean_fit_or_names_the_option(name, tmp_path):
    text, message, options = MESSY[name]
    (path := tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    if message:
        with pytest.raises(ValueError, match=message):
            TableModel(target="y").fit(path)
    model = TableModel(target="y", **options).fit(path)
    assert (model.n_rows_, model.n_dropped_) == (6, int("missing" in options))
    assert_allclose(
        model.coef_,
        fr.LinearRegression().fit([[1.5, 0], [2, 1], [3.25, 0], [4, 1], [5, 0], [6, 1]], [3, 6, 6.5, 10, 9, 15]).coef_,
    )


def test_unseen_levels_and_gaps_keep_their_rows(frame):
    model, new = TableModel(target="price").fit(frame), frame.head(4).copy()
    expected = model.predict(new)
    new.loc[1, "town"] = "Oslo"
    with pytest.raises(ValueError, match="'town' has the level 'Oslo' in data row 2"):
        model.predict(new)
    new.loc[2, "size"], expected[1:3] = np.nan, np.nan
    assert_allclose(model.set_params(missing="drop").predict(new), expected)
    with pytest.raises(ValueError, match=r"missing value.*without a prediction"):
        model.set_params(missing="error").predict(new.drop(index=1))
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(new.drop(columns="size"))


def test_dates_that_read_two_ways(tmp_path):
    (vague := tmp_path / "vague.csv").write_text("d,y\n01/02/2020,1\n01/03/2020,2\n01/05/2020,4\n")
    (clear := tmp_path / "clear.csv").write_text(vague.read_text() + "01/20/2020,19\n")
    with pytest.raises(ValueError, match="date_format="):
        TableModel(target="y").fit(vague)
    assert TableModel(target="y", date_format="%m/%d/%Y").fit(vague).coef_ == pytest.approx([1.0])
    assert_allclose(TableModel(target="y").fit(clear).predict(vague), [1, 2, 4])


def test_classes_weights_and_numeric_categories(frame, tmp_path):
    frame = frame.assign(
        dear=np.where(frame.price > frame.price.median(), "yes", "no"),
        w=np.arange(200) % 3,
        code=np.arange(200) % 2 + 1.0,
    )
    options = {"features": ["size", "code"], "categorical": ["code"], "weight": "w"}
    model = TableModel(fr.LogisticRegression(), "dear", **options).fit(write("csv", frame, tmp_path))
    terms = np.column_stack([frame["size"], frame.code == 1, frame.code == 2])
    assert (model.classes_.tolist(), model.term_names_.tolist()) == (["no", "yes"], ["size", "code=1", "code=2"])
    assert_allclose(
        model.predict_proba(frame.astype({"code": int})),
        fr.LogisticRegression().fit(terms, frame.dear, frame.w).predict_proba(terms),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "cost"}, "no column 'cost'"),
        ({"target": "town"}, "use a classifier"),
        ({}, "target="),
        ({"target": "prices"}, "Did you mean 'price'"),
        ({"target": "price", "weight": "price"}, "also be the weight"),
        ({"target": "price", "categorical": "price"}, "categorical"),
        ({"target": "price", "date_format": "dd/mm/yyyy"}, "must be a pattern"),
        ({"target": "price", "features": ["price"]}, "also as the target"),
    ],
)
def test_mistakes(frame, options, message):
    with pytest.raises(ValueError, match=message):
        TableModel(**options).fit(frame)


@pytest.mark.parametrize("kind", ["str", "category"])
def test_an_identifier_never_becomes_indicators(kind):
    frame = pd.DataFrame({"k": [f"k{k % 20_000}" for k in range(30_000)], "y": np.arange(30_000.0)}).astype({"k": kind})
    with pytest.raises(ValueError, match="20,000 different values"):
        TableModel(target="y").fit(frame)


def test_quotes_that_first_appear_late(tmp_path):
    (path := tmp_path / "t.csv").write_text("g,y\n" + "a,1\nb,2\n" * 20_000 + '"b",2\n"c, d",3\n')
    assert TableModel(target="y").fit(path).term_names_.tolist() == ["g=b", "g=c, d"]


def test_a_repeated_header(tmp_path):
    (path := tmp_path / "t.csv").write_text("y,y\n1,2\n2,5\n3,5\n")
    with pytest.raises(ValueError, match="'y' more than once"):
        TableModel(target="y").fit(path)
    path.write_text("y,y_1\n1,2\n2,5\n3,5\n")
    assert TableModel(target="y").fit(path).term_names_.tolist() == ["y_1"]


@pytest.mark.parametrize("at_once", [0, 3500, 1 << 30])
def test_csv_files_that_differ_read_as_one_table(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr("fastreg.sources.tables.reader._CSV_BYTES_AT_ONCE", at_once)
    rng, n = np.random.default_rng(0), 120
    whole = pd.DataFrame({
        "x": rng.normal(size=n).round(3),
        "code": [*rng.choice(["01", "1.50"], 90), *rng.choice(["01", "1.50", "k"], 30)],  # numbers, until the last file
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, n), unit="D"),
        "y": rng.normal(size=n).round(3),
        "shop": np.repeat(["07", "8", "9", "z"], 30),
    })  # fmt: skip
    whole.loc[119, "day"] += pd.Timedelta(hours=12)
    whole.loc[30:59, "x"] = np.nan
    for shop, part in whole.groupby("shop"):
        (folder := tmp_path / f"shop={shop}").mkdir()
        part = part.drop(columns="shop").dropna(axis=1)
        part[rng.permutation(part.columns)].to_csv(folder / "rows.csv", index=False)
    ours, theirs = (
        TableModel(target="y", missing="drop", categorical=["code", "shop"]).fit(data)
        for data in (tmp_path / "*/*.csv", whole)
    )
    assert sorted(ours.term_names_) == sorted(theirs.term_names_)
    assert ours.n_dropped_ == 30
    assert_allclose(ours.predict(tmp_path / "*/*.csv"), theirs.predict(whole), atol=1e-9)


def test_files_share_one_date_pattern(tmp_path):
    (tmp_path / "a.csv").write_text("d,y\n01/20/2020,20\n")
    (tmp_path / "b.csv").write_text("d,y\n01/02/2020,2\n01/03/2020,3\n")
    assert TableModel(target="y").fit(tmp_path / "*.csv").coef_ == pytest.approx([1.0])
    (tmp_path / "a.csv").write_text("d,y\n2020-01-20,20\n")
    with pytest.raises(ValueError, match="date_format="):
        TableModel(target="y").fit(tmp_path / "*.csv")


def test_dates_held_as_text():
    days = pd.date_range("2000-01-01", periods=6000)
    frame = pd.DataFrame({"d": days.strftime("%Y-%m-%d"), "y": np.arange(6000.0)})
    model, slashed = TableModel(target="y").fit(frame), frame.assign(d=days.strftime("%d/%m/%y")).head(3)
    assert model.coef_ == pytest.approx([1.0])
    assert model.predict(pd.DataFrame({"d": ["2000-01-02T12:00:00+12:00"]})) == pytest.approx([1.0])
    for use in model.predict, TableModel(target="y").fit:
        with pytest.raises(ValueError, match="date_format="):
            use(slashed)
    assert TableModel(target="y", date_format="%d/%m/%y").fit(slashed).coef_ == pytest.approx([1.0])
    frame.loc[0, "d"] = "?"
    with pytest.raises(ValueError, match=r"dates and also '\?'.*na="):
        TableModel(target="y").fit(frame)
    assert TableModel(target="y", na="?", missing="drop").fit(frame).n_dropped_ == 1


@pytest.mark.parametrize(
    ("values", "coef"),
    [
        (np.arange(4, dtype=np.float16), [1]),
        (pd.arrays.SparseArray([0, 1, 2, 3]), [1]),
        (pd.Series([0, "1", 2.0, 3]), [1]),
        (pd.period_range("2020-01-06", periods=4, freq="W"), [1 / 7]),
        (pd.Categorical([10, 10, 20, 20]), [2]),
        (pd.cut(np.arange(4), 2), [2]),
    ],
)
def test_pandas_types(values, coef):
    frame = pd.DataFrame({"v": values, "y": np.arange(4.0)})
    before = frame.dtypes
    assert_allclose(TableModel(target="y").fit(frame).coef_, coef)
    assert frame.dtypes.equals(before)


def test_a_saved_index_is_no_feature_and_a_lazy_frame_no_table(frame, tmp_path):
    frame[["size", "price"]].sample(50, random_state=0).to_parquet(path := tmp_path / "t.parquet")
    assert TableModel(target="price").fit(path).term_names_.tolist() == ["size"]
    with pytest.raises(TypeError, match="collect"):
        TableModel(target="price").fit(pl.scan_parquet(path))


@given(
    st.lists(st.lists(st.sampled_from([*"a7-.0| \xa0e\u0301", "TRUE", "false"]), min_size=1, max_size=4), min_size=1)
)
def test_levels_that_are_read_together_are_spelt_as_each_would_be_alone(pieces):
    texts = ["".join(some) for some in pieces]
    found = distinct(pyarrow.array(texts), ())
    assert [found.levels[code] for code in found.codes] == [level_of(text) or None for text in texts]
