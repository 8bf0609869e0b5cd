"""A file is read whole, or refused."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg import TableModel

K = np.arange(30)
CLEAN = pd.DataFrame({"x": np.round(np.sin(K), 3), "band": np.array(["10–20 €", "a b", "c"])[K % 3], "y": K * K % 17})
RIGHT = TableModel(target="y").fit(CLEAN).coef_


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    book.save(path)
    return path


def spelt(values, kind, rng):
    """One column of that kind, from whole numbers."""
    start = pd.Timestamp("2021-03-01")
    return {
        "float": lambda: values * rng.choice([1e-12, 1 / 3, 1e9]),
        "integer": lambda: values - 40,
        "boolean": lambda: values % 2 == 0,
        "text": lambda: np.array(["None", "é, or not", 'a "b"', "line\nbreak"])[values % 4],
        "date": lambda: (start + pd.to_timedelta(values, "D")).date,
        "moment": lambda: start + pd.to_timedelta(values * 6, "h"),
        "time": lambda: (start + pd.to_timedelta(values * 15, "min")).time,
    }[kind]()


KINDS = ["float", "integer", "boolean", "text", "date", "moment", "time"]


@settings(max_examples=15)
@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4), st.booleans(), st.integers(0, 99))
@pytest.mark.slow
def test_the_same_table_gives_the_same_model_in_any_form(tmp_path_factory, kinds, gaps, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("forms")
    frame = pd.DataFrame({f"{kind}{k}": spelt(rng.integers(0, 90, 60), kind, rng) for k, kind in enumerate(kinds)})
    frame = frame.convert_dtypes().mask(gaps & (rng.random(frame.shape) < 0.05))
    frame["y"] = rng.normal(size=60)
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet")
    workbook(folder / "t.xlsx", [frame.columns, *frame.astype(object).where(frame.notna(), None).values])
    forms = [frame, pl.from_pandas(frame), *(folder / f"t.{suffix}" for suffix in ("csv", "parquet", "xlsx"))]
    first, *others = (TableModel(target="y", missing="drop").fit(form) for form in forms)
    for other, form in zip(others, forms[1:], strict=True):
        assert (other.term_names_.tolist(), other.n_rows_) == (first.term_names_.tolist(), first.n_rows_)
        assert_allclose([other.predict(frame), first.predict(form)], [first.predict(frame)] * 2, atol=1e-8)


@pytest.mark.parametrize("levels", [["low", "mid", "high", "unused"], ["30", "4", "100"], [30, 4, 100]], ids=str)
def test_a_category_keeps_its_order(levels, tmp_path):
    frame = CLEAN.assign(band=pd.Categorical(np.array(levels[:3], object)[-K % 3][::-1], levels))
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=2)
    text = frame.band.astype(str).tolist()
    enum = pl.DataFrame({"band": pl.Series(text, dtype=pl.Enum(list(map(str, levels)))), "y": frame.y})
    for form in frame, enum, tmp_path / "t.parquet":
        stored_as_numbers = form is not frame and form is not enum and levels[0] == 30  # whose order Parquet loses
        order = sorted(levels) if stored_as_numbers else levels[:3]
        assert TableModel(formula="y ~ band").fit(form).term_names_.tolist() == [f"band={level}" for level in order[1:]]


def test_a_polars_categorical_has_no_order_of_its_own(tmp_path):
    frame = pl.DataFrame({"g": pl.Series(list("cab") * 10, dtype=pl.Categorical), "y": CLEAN.y})
    frame.write_parquet(tmp_path / "t.parquet")
    for form in frame, tmp_path / "t.parquet":
        assert TableModel(target="y").fit(form).term_names_.tolist() == ["g=b", "g=c"]


CSV = CLEAN.to_csv(index=False)
TEXTS = {
    "windows": (CSV.encode("cp1252"), {"encoding": "windows-1252"}),
    "big-endian": (("\ufeff" + CSV).encode("utf-16-be"), {"encoding": "utf-16"}),
    "aligned": (CLEAN.assign(band='"' + CLEAN.band + '"').to_string(index=False), {"sep": r"\s+"}),
    "write.table": (CLEAN.rename(str).to_csv(sep=" ", index_label=False, quoting=2), {"sep": " "}),
    "write.table with tabs": (CLEAN.rename(str).to_csv(sep="\t", index_label=False, quoting=2), {}),
    "a separator after each row": (CSV.replace("\n", ",\n").replace("y,\n", "y\n"), {}),
    "title": ("Prices, by band\n\n" + CSV, {}),
    "title of a wide separator": ("Prices\n" + CSV.replace(",", "::"), {"sep": "::"}),
    "old line ends": (CSV.replace("\n", "\r"), {}),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("suffix", ["txt", "txt.gz"])
def test_text_in_other_forms(name, suffix, tmp_path):
    text, options = TEXTS[name]
    data = text if isinstance(text, bytes) else text.encode()
    (path := tmp_path / f"t.{suffix}").write_bytes(gzip.compress(data) if "gz" in suffix else data)
    model = TableModel(target="y", **options).fit(path)
    assert_allclose(model.coef_, RIGHT)
    assert (model.n_rows_, len(model.predict(path))) == (30, 30)


def test_a_stata_file(tmp_path):
    CLEAN.astype({"band": "category"}).to_stata(tmp_path / "t.dta", write_index=False, version=118)
    assert_allclose(TableModel(target="y").fit(tmp_path / "t.dta").coef_, RIGHT)
    (tmp_path / "t.dta").write_text(CSV)
    with pytest.raises(ValueError, match="Stata"):
        TableModel(target="y").fit(tmp_path / "t.dta")


@pytest.mark.parametrize("repeats", [1, 4000])
@pytest.mark.parametrize("notes", ["\nSource: a survey\nNot for sale\n", "Source: a survey,,\nSee one, or two\n"])
def test_notes_are_counted(notes, repeats, tmp_path):
    (path := tmp_path / "t.csv").write_text(pd.concat([CLEAN] * repeats).to_csv(index=False) + notes, "utf-8")
    model = TableModel(target="y").fit(path)
    assert (model.n_rows_, model.n_notes_) == (30 * repeats, 2) and "2 lines of notes" in model.summary()


@pytest.mark.parametrize(
    ("last", "message"),
    [("c", "missing value in data row 31.*rows="), ("c,1,2,3", "Line 32 .* has 4 fields"), ("c,1", "missing value")],
)
def test_what_could_be_a_row_is_never_a_note(last, message, tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN[["band", "x", "y"]].to_csv(index=False) + last + "\n", "utf-8")
    with pytest.raises(ValueError, match=message):
        TableModel(target="y").fit(path)


def test_a_long_line_far_from_either_end_is_refused(tmp_path):
    rows = "1,2\n3,5\n" * 200_000
    (path := tmp_path / "t.csv").write_text(f"x,y\n{rows}1,2,3\n{rows}")
    with pytest.raises(ValueError, match="400002"):
        TableModel(target="y").fit(path)


@pytest.mark.parametrize("options", [{"absorb": "firm"}, {"cluster": "firm"}])
def test_a_mark_among_numeric_keys_is_no_level(options, tmp_path):
    CLEAN.assign(firm=np.where(K % 10, K % 4, np.nan)).to_csv(path := tmp_path / "t.csv", index=False, na_rep="NA")
    with pytest.raises(ValueError, match=r"na=\['NA'\]"):
        TableModel(target="y", missing="drop", **options).fit(path)
    assert TableModel(target="y", missing="drop", na="NA", **options).fit(path).n_rows_ == 27
    assert TableModel(target="y", categorical="firm", **options).fit(path).n_rows_ == 30
    with pytest.warns(UserWarning, match="became a level"):
        TableModel(formula="y ~ C(firm)").fit(path)


@pytest.mark.parametrize(
    ("pattern", "odd", "message"),
    [
        ("%d/%m/%Y", "14/01/20", "two digits|date_format"),
        ("%Y-%m-%d %H:%M:%S", "2020-01-14 00:00:00 BST", "several time zones"),
        ("%Y-%m-%d %H:%M:%S UTC", "2020-01-14 00:00:00 CST", "several time zones"),
    ],
)
@pytest.mark.parametrize("form", ["csv", "frame"])
def test_a_date_that_could_be_misread_is_refused(pattern, odd, message, form, tmp_path):
    def table(texts):
        frame = pd.DataFrame({"day": texts, "y": K})
        frame.to_csv(tmp_path / "t.csv", index=False)
        return frame if form == "frame" else tmp_path / "t.csv"

    texts = pd.date_range("2020-01-01", periods=30).strftime(pattern).to_numpy()
    model = TableModel(target="y", date_format=None if "-" in pattern else pattern).fit(table(texts))
    assert_allclose(model.coef_, [1])
    for call in model.predict, model.fit:
        with pytest.raises(ValueError, match=message):
            call(table(np.where(K == 13, odd, texts)))


def test_digits_that_fit_the_date_format_are_dates():
    frame = pd.DataFrame({"day": pd.date_range("2020-01-20", periods=30).strftime("%Y%m%d"), "y": K})
    assert_allclose(TableModel(target="y", date_format="%Y%m%d").fit(frame).coef_, [1])


def test_one_text_cell_costs_its_column_no_digits(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", [("x", "y"), *zip(CLEAN.x * 1e-10, CLEAN.x, strict=True), ("2e-10", 2), ("?", 1)]
    )
    assert_allclose(TableModel(target="y", na="?", missing="drop").fit(path).coef_, [1e10])


def test_a_workbook_keeps_its_last_rows_and_counts_its_notes(tmp_path):
    rows = [CLEAN.columns, *CLEAN.values, [], ["Source: a survey"]]
    model = TableModel(formula="y ~ band").fit(workbook(tmp_path / "t.xlsx", rows))
    assert (model.n_rows_, model.n_notes_) == (30, 1)
    assert len(model.predict(workbook(tmp_path / "new.xlsx", [["band", "y"], ["c", 1], ["a b"], ["c"]]))) == 3


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = openpyxl.load_workbook(workbook(path := tmp_path / "t.xlsx", [("x", "y"), (1, 2), (2, 4)]))
    book.active.sheet_state, shown = "hidden", book.create_sheet("now")
    for row in ("x", "y"), (1, 5), (2, 10):
        shown.append(row)
    book.active = 1
    book.save(path)
    assert_allclose([TableModel(target="y", sheet=name).fit(path).coef_[0] for name in (None, "Sheet")], [5, 2])


@pytest.mark.parametrize("cell", ["=A2^2", "#REF!"])
def test_a_column_of_errors_is_named(cell, tmp_path):
    path = workbook(tmp_path / "t.xlsx", [("x", "z", "y"), *((x, cell, y) for x, _, y in CLEAN.values)])
    with pytest.warns(UserWarning, match="no values under 'z'"):
        TableModel(target="y").fit(path)


def test_workbooks_that_are_refused(tmp_path):
    with pytest.raises(ValueError, match="'y' more than once"):
        TableModel(target="y").fit(workbook(path := tmp_path / "t.xlsx", [("x", "y", "y"), (1, 2, 3), (2, 1, 5)]))
    book = openpyxl.load_workbook(workbook(path, [CLEAN.columns, *CLEAN.values]))
    book.active["XFD1048576"] = datetime.date(2020, 1, 1)
    book.save(path)
    with pytest.raises(ValueError, match="column XFD and row 1,048,576"):
        fr.TableModel(target="y").fit(path)


def fitted_text(text, tmp_path, formula="y ~ x", **options):
    (path := tmp_path / "t.csv").write_text(text, "utf-8")
    return TableModel(formula=formula, **options).fit(path)


DOUBLED = {
    "a title with a line break": ('"My\ndata"\nx,y\n1,2\n2,4\n3,6\n', {}),
    "a title above years": ("Sales, by year\nx,2019,y\n1,9,2\n2,7,4\n3,8,6\n", {}),
    "the first of two tables": ("x,y\n1,2\n2,4\n3,6\n\nx,y,z\n" + "1,9,0\n2,8,0\n" * 3, {"rows": 3}),
    "the same, with its place": ("x,y\n1,2\n2,4\n3,6\n\nx,y,z\n" + "1,9,0\n2,8,0\n" * 3, {"rows": 3, "skip": 0}),
    "write.table as it comes": ('"x" "y" "g"\n"1" 3 6 "a b"\n"1.1" 1 2 "c"\n"a.2" 2 4 "c"\n', {}),
    "write.table with an empty last column": ('"x"\t"y"\t"z"\n"1"\t5\t10\t\n"2"\t1\t2\t\n"3"\t2\t4\t\n', {}),
    "write.table with decimal commas": ('"x";"y"\n"1";0,5;1,0\n"2";2,5;5,0\n"3";1,5;3,0\n', {"decimal": ","}),
    "commas in a name and in numbers": ("x;y;a, b, c\n0,5;1,0;1\n2,5;5,0;1\n1,5;3,0;2\n", {"decimal": ","}),
    "quoted, with a separator after each row": ('"x","y"\n"1","2",\n"2","4",\n"3","6",\n', {}),
}


@pytest.mark.parametrize("name", DOUBLED)
def test_the_header_is_found(name, tmp_path):
    text, options = DOUBLED[name]
    model = fitted_text(text, tmp_path, **options)
    assert (model.n_rows_, model.coef_[0]) == (3, pytest.approx(2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y,g\n1,2\n2,4,a\n3,6,"b\n4,9,c\n5,9,d\n', "Line 4 .* quote"),
        ("x,y,z\n1,2,9,\n2,4,7,\n3,6,8,ok\n4,8,1,\n", "Line 4 .* 4 fields"),
        ("x,y\n1,2\n2,4\n3,6\n\nx,y,z\n" + "1,9,0\n2,8,0\n" * 3, "rows="),
        ("x,y\n1,2\n2,4\n3,7\nNA,\n", "NA"),
    ],
)
def test_rows_are_never_lost_or_shifted(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fitted_text(text, tmp_path)


def test_unquoted_row_names_are_announced(tmp_path):
    with pytest.warns(UserWarning, match="taken for row names"):
        assert fitted_text("x,y\n1,5,10\n2,1,2\n3,2,4\n", tmp_path).coef_ == pytest.approx([2])


def test_a_backslash_may_escape_a_quote(tmp_path):
    model = fitted_text('"y","g"\n1,"a"\n3,"12\\" pan, deep"\n1,"a"\n5,"12\\" pan, deep"\n', tmp_path, "y ~ g")
    assert model.predict(pd.DataFrame({"g": ['12" pan, deep']})) == pytest.approx([4])


def test_a_last_level_among_numbers_is_a_row(tmp_path):
    model = fitted_text("k,y\n1,1\nother,5\n3,2\n1,1\n", tmp_path, "y ~ C(k)")
    (path := tmp_path / "new.csv").write_text("k,z\n1,2\n3,4\nother,\n")
    assert model.predict(path) == pytest.approx([1, 2, 5])


@pytest.mark.parametrize("labels", [{98: "not known"}, {3: "3 or more"}])
def test_a_stata_variable_with_some_labels_is_a_number(labels, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6]})
    frame.to_stata(path := tmp_path / "t.dta", write_index=False, value_labels={"x": labels})
    assert TableModel(target="y").fit(path).coef_ == pytest.approx([2])


def test_workbooks_may_differ_in_margin_and_in_the_types_of_cells(tmp_path):
    first = [[None, "x", "y"], [None, 1, 2], [None, 3, 6], [], [None, "Source: a survey"]]
    second = [["y", "x"], [4, "2"], [10, "5"]]
    paths = [workbook(tmp_path / "a.xlsx", first), workbook(tmp_path / "b.xlsx", second)]
    model = TableModel(formula="y ~ x").fit(paths)
    assert (model.n_rows_, model.n_notes_, model.coef_[0]) == (4, 1, pytest.approx(2))
    truths = workbook(tmp_path / "c.xlsx", [["x", "y"], [True, 2], [0, 0], [False, 0], [1, 2]])
    assert TableModel(target="y").fit(truths).coef_ == pytest.approx([2])
