"""No row or value changes on its way in."""

import csv
import gzip
import io

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg import TableModel
from fastreg.cli.output import _write_csv


def table(n=60):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((n, 2)), columns=["a", "b"])
    return frame.assign(y=frame.a + 2 * frame.b, w=1.0 + np.arange(n) % 3)


def test_a_merged_dask_frame_stays_paired():
    frame = table(2000).assign(k=np.arange(2000))
    left, right = (dd.from_pandas(frame[names], npartitions=6) for names in (["a", "b", "k"], ["k", "y", "w"]))
    both = left.merge(right, on="k")
    for _ in range(3):
        assert_allclose(fr.LinearRegression().fit(both[["a", "b"]], both.y, both.w).coef_, [1, 2])
    with pytest.raises(ValueError, match="persist"):
        fr.LinearRegression().fit(both[["a", "b"]], frame.y.to_numpy())
    with pytest.raises(ValueError, match="persist"):
        fr.LassoCV().fit(both[["a", "b"]], both.y)


def test_dask_columns_of_parquet_and_blocks_of_other_sizes(tmp_path):
    dd.from_pandas(frame := table(200), npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    for y in lazy.y, da.from_array(frame.y.to_numpy(), chunks=23), frame.y.to_numpy():
        model = fr.LinearRegression().fit(lazy[["a", "b"]], y)
        assert_allclose(model.predict(lazy[["a", "b"]]).compute(), frame.y)
    kept = lazy[lazy.a > 1]
    assert_allclose(fr.LinearRegression().fit(kept[["a", "b"]], kept.y).coef_, [1, 2])


def test_partial_fit_uses_every_row_of_a_stream_that_runs_once():
    X = table(900)[["a", "b"]].to_numpy()
    chunks = ((part, part[:, 0]) for part in np.split(X, 3))
    assert fr.SGDRegressor().partial_fit(fr.stream(lambda: chunks)).t_ == 901


def test_a_folder_in_order_without_its_notes_its_index_or_its_parents_keys(tmp_path):
    folder = tmp_path / "seed=3" / "table"
    dd.from_pandas(frame := table()[["a", "b", "y"]], npartitions=12).to_parquet(folder)
    for hidden in "_temporary/0.parquet", ".trash/0.parquet", "_old.parquet":
        (folder / hidden).parent.mkdir(exist_ok=True)
        (frame + 5).to_parquet(folder / hidden)
    for data in folder, folder / "*.parquet":
        model = TableModel(target="y").fit(data)
        assert model.term_names_.tolist() == ["a", "b"]
        assert_allclose(model.predict(data), frame.y)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_folders_key_is_a_column_unless_the_files_have_it(suffix, tmp_path):
    frame = table()[["a", "y"]].assign(year=np.repeat([2009, 2010, 2012], 20), town=["x y", "z"] * 30)
    for (year, town), part in frame.groupby(["year", "town"]):
        (folder := tmp_path / f"year={year}" / f"town={town.replace(' ', '%20')}" / "a=0").mkdir(parents=True)
        getattr(part[["a", "y"]], f"to_{suffix}")(folder / f"rows.{suffix}", index=False)
    model = TableModel(target="y").fit(tmp_path / "**" / f"*.{suffix}")
    assert model.term_names_.tolist() == ["a", "town=z", "year"]
    assert_allclose(model.predict(frame), TableModel(target="y").fit(frame).predict(frame))


@pytest.mark.parametrize(
    "values",
    [
        *(pd.to_timedelta(np.arange(9) ** 2, "h").as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        *(pd.period_range("2001-03-05", periods=9, freq=freq) for freq in ("Y", "Q-MAR", "M", "W", "D", "h")),
    ],
    ids=lambda values: str(values.dtype),
)
def test_durations_and_periods_in_parquet_are_days(values, tmp_path):
    span = values.to_timestamp() - pd.Timestamp(0) if isinstance(values, pd.PeriodIndex) else values
    frame = pd.DataFrame({"t": values, "y": span / pd.Timedelta(days=1)})
    frame[:5].to_parquet(tmp_path / "0.parquet")
    frame[5:].astype({"t": "m8[ms]"} if span is values else {}).to_parquet(tmp_path / "1.parquet")
    model = TableModel(target="y").fit(tmp_path)
    assert_allclose([model.coef_[0], model.intercept_], [1, 0], atol=1e-6)


@pytest.mark.parametrize("dtype", ["M8[us]", "M8[D]", "m8[ms]"])
@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_an_estimator_refuses_times(make, dtype):
    times = np.arange(5).astype(dtype)
    with pytest.raises(ValueError, match="column 't' has the type"):
        fr.LinearRegression().fit(make({"a": np.arange(5.0), "t": times}), np.arange(5.0))
    with pytest.raises(ValueError, match="y must hold numbers"):
        fr.LinearRegression().fit(np.arange(5.0)[:, None], make({"t": times})["t"])


@pytest.mark.parametrize(
    ("early", "late", "days"),
    [("2020-01-02", "2020-01-02 06:00:00", 0.25), ("2020-01-02 00:00:00", "2020-01-02 00:00:00-12:00", 0.5)],
)
def test_a_time_or_an_offset_that_comes_late_is_kept(early, late, days, tmp_path):
    (path := tmp_path / "t.csv").write_text("t,y\n" + f"{early},0\n" * 30_000 + f"{late},{days}\n")
    assert TableModel(target="y").fit(path).coef_ == pytest.approx([1.0])


def test_labels_past_two_to_the_53_do_not_merge():
    labels = np.array([2**53 + 1, 2**53, 5] * 10)
    frame = pd.DataFrame({"x": [0.0, 5.0, 10.0] * 10, "y": labels})
    assert fr.LogisticRegression().fit(frame[["x"]], labels).classes_.tolist() == [5, 2**53, 2**53 + 1]
    with pytest.raises(ValueError, match=r"categorical=\['y'\]"):
        TableModel(fr.LogisticRegression(), "y").fit(frame)
    assert TableModel(fr.LogisticRegression(), "y", categorical="y").fit(frame).predict(frame).tolist() == list(
        map(str, labels)
    )


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_names_that_differ_in_case_or_by_spaces(kind, tmp_path):
    data = frame = table().set_axis(["Y", " b ", "y", "w"], axis=1)
    if kind != "frame":
        getattr(frame, f"to_{kind}")(data := tmp_path / f"t.{kind}", index=False)
    for name in " b ", "b":
        model = TableModel(target="y", features=["Y", name]).fit(data)
        assert_allclose([model.predict(frame), model.predict(data)], [frame.y, frame.y])


def test_a_header_in_capitals_is_read_with_a_warning(tmp_path):
    frame = table()
    frame.rename(columns=str.upper).to_csv(path := tmp_path / "t.csv", index=False)
    model = TableModel(target="y").fit(frame)
    with pytest.warns(UserWarning, match="is read in its place"):
        assert_allclose(model.predict(path), model.predict(frame))
        assert_allclose(TableModel(target="y").fit(path).coef_, model.coef_)
    with pytest.raises(ValueError, match="no column 'B'"):
        TableModel(target="y", features=["B"], weight="b").fit(frame)


def test_booleans_and_ones_stand_for_each_other(tmp_path):
    flags = table().assign(b=lambda frame: frame.b > 0)
    forms = [flags, flags.astype({"b": int}), flags.astype({"b": float}), tmp_path / "t.csv"]
    flags.to_csv(forms[-1], index=False)
    found = [TableModel(target="y").fit(one).predict(other) for one in forms for other in forms]
    assert_allclose(found, [found[0]] * len(found))


def test_a_column_of_a_strange_type_matters_only_if_it_is_used():
    wide = pl.from_pandas(table()).with_columns(id=pl.int_range(60).cast(pl.Int128))
    assert TableModel(target="y", drop="id").fit(wide).n_rows_ == 60
    assert TableModel(target="id", drop="y").fit(wide).n_rows_ == 60
    assert TableModel(target="y", drop="z").fit(table().assign(z=1j)).n_rows_ == 60
    with pytest.raises(ValueError, match=r"'z'.*drop="):
        TableModel(target="y").fit(table().assign(z=1j))


@pytest.mark.parametrize("spoil", [lambda packed: packed.replace(b"2,4", b"2,9"), lambda packed: packed[:-6]])
def test_a_damaged_gzip_file_is_refused(spoil, tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(spoil(gzip.compress(b"x,y\n1,2\n2,4\n3,7\n", 0)))
    with pytest.raises(ValueError, match="damaged"):
        TableModel(target="y").fit(path)


@pytest.mark.parametrize("pattern", ["{} cc", "{}kg", "{}.5 km/h", "{} m2", "USD {}"])
def test_numbers_with_a_unit_warn(pattern):
    with pytest.warns(UserWarning, match="with a unit"):
        TableModel(target="y").fit(table().assign(b=[pattern.format(k % 7 * 100) for k in range(60)]))


def test_line_breaks_in_a_label_stay_in_their_cell():
    rows, file = [["a\rb", "c"], ["d\ne", "f\r\n"]], io.StringIO(newline="")
    _write_csv(file, ["x", "y"], rows)
    assert list(csv.reader(io.StringIO(file.getvalue(), newline=""))) == [["x", "y"], *rows]


@pytest.mark.parametrize(
    "call", [lambda *data: fr.Ridge().fit(*data), lambda *data: fr.cross_validate(fr.Ridge(), *data), fr.split]
)
def test_labels_in_another_order_warn(call, recwarn):
    frame = table()
    call(frame.sort_values("a")[["a", "b"]], frame.sort_values("a").y)
    assert not recwarn
    with pytest.warns(UserWarning, match="paired by position"):
        call(frame.sort_values("a")[["a", "b"]], frame.y)


def test_a_tables_intervals_follow_its_weights():
    frame = table().assign(y=lambda frame: frame.y + np.sin(np.arange(60)))
    model, X = TableModel(target="y", weight="w").fit(frame), frame[["a", "b"]]
    expected = fr.LinearRegression().fit(X, frame.y, frame.w).predict_interval(X, sample_weight=frame.w)
    assert_allclose(model.predict_interval(frame), expected)
    with pytest.warns(UserWarning, match="weight 1"):
        model.predict_interval(X)


def merged(n=2000):
    frame = table(n).assign(k=np.arange(n), label=lambda frame: 1 * (frame.y > 0))
    left, right = (dd.from_pandas(frame[names], npartitions=6) for names in (["a", "b", "k"], ["k", "y", "w", "label"]))
    return frame, left.merge(right, on="k")


@pytest.mark.parametrize("model", [fr.Ridge(), fr.GLM(), fr.BasisRegression(), fr.LogisticRegression()], ids=repr)
def test_a_merged_dask_frame_is_scored_in_one_pass(model):
    (frame, both), target = merged(), "label" if hasattr(model, "predict_proba") else "y"
    model.fit(frame[["a", "b"]], frame[target])
    expected = fr.evaluate(model, frame[["a", "b"]], frame[target], n_resamples=2).table.column("value")
    for _ in range(2):
        found = model.score(both[["a", "b"]], both[target], both.w)
        assert_allclose(found, model.score(frame[["a", "b"]], frame[target], frame.w))
        found = fr.evaluate(model, both[["a", "b"]], both[target], n_resamples=2).table.column("value")
        assert_allclose(found, expected, atol=1e-9)


def test_what_does_not_share_a_shuffle_is_refused():
    frame, both = merged()
    model, X = fr.Ridge().fit(frame[["a", "b"]], frame.y), both[["a", "b"]]
    for pair in (X.values, both.y.values), (X, both.y.values), (X.compute(), both.y), (X.values, frame.y):
        for call in model.fit, model.score:
            with pytest.raises(ValueError, match="persist"):
                call(*pair)
    with pytest.raises(ValueError, match="persist"):
        model.predict(X, offset=frame.w.to_numpy())
    whole, kept = both[["a", "b", "y"]].to_dask_array(lengths=True), both.persist()
    assert_allclose(fr.LinearRegression().fit(whole[:, :2], whole[:, 2]).coef_, [1, 2])
    assert_allclose(fr.LinearRegression().fit(kept[["a", "b"]].values, kept.y.values).coef_, [1, 2])


def test_rows_that_from_pandas_sorted_are_not_paired_with_unsorted_ones():
    frame = table(200).sample(frac=0.8, random_state=0)
    lazy, unsorted = (dd.from_pandas(frame, npartitions=3, sort=sort) for sort in (True, False))
    X, model = lazy[["a", "b"]], fr.LinearRegression()
    for pair in (
        (X, frame.y),
        (X, frame.y.to_numpy()),
        (X.values, frame.y),
        (X.persist(), frame.y),
        (frame[["a", "b"]], lazy.y.values),
        (frame[["a", "b"]], lazy.y),
        (X, unsorted.y),
    ):
        with pytest.raises(ValueError, match="sort_index"):
            model.fit(*pair)
    for pair in (X, lazy.y), (X, frame.y.sort_index()), (X.values, lazy.y.values), (unsorted[["a", "b"]], frame.y):
        assert_allclose(model.fit(*pair).coef_, [1, 2])


def test_dask_predicts_with_the_offset_that_it_was_fitted_with():
    frame = table()
    lazy, X = dd.from_pandas(frame, npartitions=3), frame[["a", "b"]]
    model = fr.GLM("poisson").fit(X, np.exp(frame.y), offset=frame.w)
    for rows in lazy[["a", "b"]], da.from_array(X.to_numpy(), chunks=(17, 1)):
        for offset in frame.w.to_numpy(), lazy.w, da.from_array(frame.w.to_numpy(), chunks=25):
            assert_allclose(model.predict(rows, offset=offset).compute(), model.predict(X, offset=frame.w))
        assert_allclose(model.predict(rows, offset=2).compute(), model.predict(X, offset=2))


@pytest.mark.parametrize("n", [5, 300_000])
def test_a_null_in_an_arrow_dictionary_is_missing(n):
    values = np.arange(n) % 3 + 1.0
    gap = pa.chunked_array([pa.array(values, mask=np.arange(n) == 2).dictionary_encode()])
    X = np.arange(1.0 * n)[:, None]
    for call in (
        lambda: fr.Ridge().fit(pa.table({"a": X[:, 0], "b": gap}), values),
        lambda: fr.Ridge().fit(X, gap),
        lambda: fr.Ridge().fit(X, values, gap),
        lambda: fr.LogisticRegression().fit(X, gap),
        lambda: fr.LinearRegression(cov_type="cluster").fit(X, values, groups=pa.table({"a": values, "b": gap})),
        lambda: fr.fit_by(fr.Ridge(), X, values, by=gap),
        lambda: fr.cross_validate(fr.Ridge(), X, gap, cv=2),
    ):
        with pytest.raises(ValueError, match="row 2"):
            call()


def test_labels_in_another_order_are_noticed_wherever_rows_are_paired():
    frame = table().assign(key=np.arange(60) % 3)
    X, other = frame[["a", "b"]], frame.sample(frac=1, random_state=0)
    model, fits = fr.GLM().fit(X, frame.y), fr.fit_by(fr.Ridge(), X, frame.y, by=frame.key)
    for call in (
        lambda: fr.fit_by(fr.Ridge(), X, frame.y, by=other.key),
        lambda: fr.rolling(fr.Ridge(), X, frame.y, by=other[["key"]]),
        lambda: fits.predict(X, by=other.key),
        lambda: model.score(X, other.y),
        lambda: model.predict(X, offset=other.w),
        lambda: model.marginal_effects(X, other.w),
        lambda: fr.cross_validate(model, X, frame.y, groups=other.key, cv=3),
    ):
        with pytest.warns(UserWarning, match="paired by position"):
            call()


def test_a_column_named_intercept_gives_way_to_the_real_one():
    frame = table().rename(columns={"a": "intercept"}).assign(y=lambda frame: frame.y + 5 + np.sin(frame.index) / 100)
    X, keys = frame[["intercept", "b"]], np.zeros(60)
    model = fr.LinearRegression().fit(X, frame.y)
    for found in (
        model.to_frame().set_index("term").coef,
        fr.rolling(fr.LinearRegression(), X, frame.y).to_frame().iloc[-1],
        fr.fit_by(fr.LinearRegression(), X, frame.y, by=keys).to_frame().iloc[0],
    ):
        assert_allclose(found[["intercept", "intercept_"]].astype(float), [5, 1], atol=0.01)
    assert model.wald_test("intercept_ = 1").pvalue > 0.01 > model.wald_test("intercept = 1").pvalue
    assert [row["term"] for row in fr.compare([model]).table[:6:2]] == ["intercept", "intercept_", "b"]


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + b | w", "y ~ a + I(2 * w) | w"])
@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_assigning_to_a_table_models_coefficients_changes_its_predictions(formula):
    frame = table()
    model = fr.TableModel(formula=formula).fit(frame)
    before = model.predict(frame)
    model.coef_ = model.coef_ + np.array([1, 0])
    model.intercept_ += 3
    assert_allclose(model.predict(frame), before + frame.a + 3)
    assert {"coef_", "stderr_"} <= set(dir(model))


def test_rows_that_dask_kept_in_order_pair_with_unsorted_labels():
    frame = table(200).sample(frac=1, random_state=0)
    kept, renumbered = dd.from_pandas(frame, 3, sort=False), dd.from_pandas(frame.reset_index(drop=True), 3)
    for X in kept[["a", "b"]].to_dask_array(lengths=True), renumbered[["a", "b"]]:
        assert_allclose(fr.LinearRegression().fit(X, frame.y).coef_, [1, 2])
