"""`TableModel`."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.inference.summary import Summary
from fastreg.models.base import Model
from fastreg.models.least_squares import LinearRegression
from fastreg.models.wrapper import Wrapper
from fastreg.problem.rows import Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import listing, warn
from fastreg.runtime.estimator import clone
from fastreg.selection.metrics import accuracy, r_squared
from fastreg.selection.protocol import explicit
from fastreg.selection.sample import Sample
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.reader import Dialect, Reader
from fastreg.sources.tables.source import IN_MEMORY_VALUES, Layout, TableSource, prune_levels
from fastreg.sources.tables.survey import settle_dates, survey


@dataclass(eq=False, repr=False)
class TableModel(Wrapper):
    """A model on the named columns of a table, in bounded memory. It needs the `tables` extra.

    A table is a CSV file (gzip too), a Parquet file or folder, a glob or list of files, or a pandas or Polars
    frame. Text becomes indicators named ``column=level``; without a penalty the first level is the baseline.
    Dates and times become days since 1970-01-01 UTC. Wholly empty rows and columns are ignored.

    Parameters
    ----------
    model : a fastreg model, default LinearRegression()
    target : str
    features : list of str, optional
        By default every other column, apart from those in `drop`.
    drop : list of str, optional
    categorical : list of str, optional
        Columns that get indicators even if they hold numbers, or many different values.
    weight : str, optional
        The column of sample weights.
    missing : "error" or "drop"
        "drop" fits without incomplete rows, and predicts NaN (or the label None) for them and for unseen levels.
    na : str, number or list, optional
        What marks a missing value, beside an empty field.
    sep, decimal, encoding, skip, date_format : optional
        For CSV: the separator, "." or ",", "utf-8", "latin-1" or "utf-16", the lines above the header, and a
        pattern such as "%d/%m/%Y".
    verbose : bool
        Show progress on a terminal.

    Attributes
    ----------
    model_
        The fitted copy. Its attributes, such as ``coef_``, are this model's too.
    term_names_, feature_names_in_ : ndarray of str
    n_rows_, n_dropped_ : int

    Examples
    --------
    >>> import pandas as pd
    >>> from fastreg import TableModel
    >>> frame = pd.DataFrame({"size": [1, 2, 3, 4], "town": ["a", "b", "a", "b"], "price": [2, 9, 6, 13]})
    >>> model = TableModel(target="price").fit(frame)
    >>> model.term_names_.tolist(), model.coef_.round(6)
    (['size', 'town=b'], array([2., 5.]))
    """

    model: Any = None
    target: str | None = None
    _: KW_ONLY
    features: Any = None
    drop: Any = None
    categorical: Any = None
    weight: str | None = None
    missing: str = "error"
    na: Any = None
    sep: str | None = None
    decimal: str = "."
    encoding: str = "utf-8"
    skip: int | None = None
    date_format: str | None = None
    verbose: bool = False

    __saved__: ClassVar[dict[str, str]] = {"layout": "_columns"}

    def _inner(self) -> Any:
        return LinearRegression() if self.model is None else self.model

    def __fastreg_explicit__(self) -> Self:
        return clone(self).set_params(model=explicit(self._inner()))

    def _reader(self, data: Any) -> Reader:
        for name in "sep", "encoding", "date_format", "target", "weight":
            if not isinstance(getattr(self, name), str | None):
                raise TypeError(f"{name} must be text, not {getattr(self, name)!r}.")
        if self.date_format and "%" not in self.date_format:
            raise ValueError(f"date_format must be a pattern such as '%d/%m/%Y', not {self.date_format!r}.")
        dialect = Dialect(
            self.sep,
            arguments.choice("decimal", self.decimal, (".", ",")),
            re.sub(r"^(latin|utf)[-_]?", r"\1-", self.encoding.lower()),
            None if self.skip is None else arguments.integer("skip", self.skip, 0),
            tuple(_texts(self.na)),
            self.date_format,
        )
        return Reader(data, dialect, arguments.jobs(getattr(self._linear(), "n_jobs", None)))

    def _linear(self) -> Any:
        model = self._inner()
        while isinstance(model, Wrapper):
            model = model._inner()
        return model

    def _source(self, reader: Reader, layout: Layout) -> TableSource:
        drop = arguments.choice("missing", self.missing, ("error", "drop")) == "drop"
        return TableSource(reader, layout, drop, bool(self.verbose), self._labels)

    def _feature_names(self, reader: Reader, special: list[str]) -> list[str]:
        chosen, left_out = _texts(self.features), _texts(self.drop)
        reader.require([*special, *chosen, *left_out, *_texts(self.categorical)])
        if twice := [repr(name) for name in chosen if name in special or chosen.count(name) > 1]:
            raise ValueError(f"features names {listing(twice)} twice, or also as the target or the weight.")
        if self.features is None:  # pandas and Dask write a row index into Parquet under these names
            chosen = [
                name for name in reader.types if not re.fullmatch(r"__index_level_\d+__|__null_dask_index__", name)
            ]
        return [name for name in chosen if name not in special + left_out]

    def _layout(self, reader: Reader) -> Layout:
        if self.target is None:
            raise ValueError("TableModel needs target=, the name of the column to predict.")
        special = [self.target] if self.weight is None else [self.weight, self.target]
        names, categorical = [*self._feature_names(reader, special), *special], _texts(self.categorical)
        if self.weight == self.target or (self.target in categorical and not self._labels):
            raise ValueError(f"The target {self.target!r} cannot also be the weight or, in a regression, categorical.")
        categorical += [name for name in reader.coded if name in names and name not in special]
        formats = settle_dates(reader, [name for name in names if name not in categorical], [])
        found = {
            column.name: column for column in survey(reader, names, categorical, self.target if self._labels else None)
        }
        for name in special:
            if name not in found:
                raise ValueError(f"Column {name!r} of {reader.label} has no values.")
            if found[name].kind == "text" and not (self._labels and name == self.target):
                raise ValueError(
                    f"Column {name!r} must hold numbers, but has {found[name].levels[-1]!r}. "
                    "To predict classes, use a classifier."
                )
            found[name].levels = []
        features = [column for name, column in found.items() if name not in special]
        if self.features is None and reader.format == "csv":
            _require_named(reader, [column.name for column in features])
        return Layout(features, found[self.target], found.get(self.weight or ""), formats)

    def _training(self, data: Any) -> tuple[TableSource, Source]:
        if (
            not isinstance(self._inner(), Model)
            or not hasattr(self._inner(), "predict")
            or isinstance(self._inner(), TableModel)
        ):
            raise TypeError(f"model must be one of fastreg's models, not {self.model!r}.")
        reader, linear = self._reader(data), self._linear()
        layout = self._layout(reader)
        text = [column for column in layout.features if column.kind == "text"]
        if text and (self.missing == "drop" or layout.weight):
            prune_levels(self._source(reader, layout))
        if not linear._penalised():  # with no intercept, the first text column stands in for one
            for column in text[not linear.fit_intercept :]:
                column.first = 1
        if not layout.terms.size:
            raise ValueError(f"There are no features in {reader.label}, or none that varies.")
        source = self._source(reader, layout)
        whole = reader.format == "frame" and getattr(linear, "_needs_memory", False)
        return source, source.gathered(math.inf if whole else IN_MEMORY_VALUES)

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit to the table X, which holds the target too."""
        if y is not None:
            raise ValueError("TableModel reads y from the table: name its column in target=, and pass no y.")
        source, rows = self._training(X)
        names = np.array([column.name for column in source.layout.features], dtype=object)
        return self._commit(
            {
                "model_": clone(self._inner()).fit(rows),
                "_columns": source.layout,
                "term_names_": source.terms,
                "n_features_in_": names.size,
                "feature_names_in_": names,
                "n_rows_": source.used,
                "n_dropped_": source.dropped,
            }
        )

    @classmethod
    def _around(cls, fitted: Any) -> Self:
        """To predict from tables with a model that was fitted to a numeric frame."""
        if not (hasattr(fitted, "feature_names_in_") and hasattr(fitted, "predict")):
            raise ValueError("This model knows no column names. Fit it to a frame, or as a TableModel.")
        layout = Layout([Column(name, "number") for name in fitted.feature_names_in_], Column("", "number"), None, [])
        return cls(fitted)._commit({"model_": fitted, "_columns": layout, "n_features_in_": fitted.n_features_in_})

    def _fitted_layout(self) -> Layout:
        self._require_fitted()
        return self.__dict__["_columns"]

    def _reopen(self, data: Any, extras: list[Column]) -> TableSource:
        reader, layout = self._reader(data), self._fitted_layout()
        columns = [*layout.features, *extras]
        reader.require([column.name for column in columns])
        reader.keep_as_text([column.name for column in columns if column.kind == "text"])
        settle_dates(reader, [column.name for column in columns], layout.date_formats)
        return self._source(reader, layout)

    def __fastreg_table__(self, data: Any, fitted: bool) -> tuple[Any, Sample]:
        """The inner model and its rows, for cross-validation or evaluation."""
        rows = self._reopen(data, self._fitted_layout().extras).gathered() if fitted else self._training(data)[1]
        return self.model_ if fitted else self._inner(), Sample.in_source(rows)

    def _interval_weights(self, X: Any, kind: str) -> Column | None:
        """The column that says how noisy each new observation is."""
        weight = self._fitted_layout().weight
        if weight is None or kind in ("mean", "confidence"):
            return None
        if weight.name.strip() in map(str.strip, self._reader(X).types):
            return weight
        warn(UserWarning(f"The table has no column {weight.name!r}, so each interval is for a row of weight 1."))
        return None

    def predict_interval(  # type: ignore[override]
        self, X: Any, level: float = 0.95, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for each row: on a new "observation" of that row's weight, or on its "mean"."""
        return super().predict_interval(X, level, kind, self._interval_weights(X, kind))

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        """Here `by_row` holds columns of the table."""
        source = self._reopen(X, list(by_row.values()))
        out = None
        for block, others, incomplete, _ in source.encoded(list(by_row.values())):
            for values in block, *others:
                values[incomplete] = 1.0 if incomplete.all() else values[incomplete.argmin()]
            out = function(block, **dict(zip(by_row, others, strict=True)))
            if incomplete.any():
                out = out if out.dtype.kind == "f" else out.astype(object)
                out[incomplete] = np.nan if out.dtype.kind == "f" else None
            yield out
        if out is None:
            raise ValueError(f"There are no rows in {source.reader.label}.")

    def score(self, X: Any, y: None = None) -> float:
        """R², or accuracy for a classifier, against the table's target column."""
        model, rows = self.__fastreg_table__(X, fitted=True)
        truth, predicted, weight = rows.outcomes(model.predict)
        if self._labels:
            return accuracy(predicted, truth, weight)
        return r_squared(truth, predicted, np.empty(0) if weight is None else weight)

    def summary(self, level: float = 0.95) -> Summary:
        """The inner model's summary, with the terms by name and the number of rows dropped."""
        summary = super().summary(level)
        dropped = self.__dict__["n_dropped_"]
        summary.note += f" {dropped:,} rows with missing values were dropped." * bool(dropped)
        return summary


def _texts(values: Any) -> list[str]:
    return [] if values is None else [str(value) for value in ([values] if np.isscalar(values) else values)]


def _require_named(reader: Reader, features: list[str]) -> None:
    """DuckDB makes up names for blank headers, as pandas does."""
    for k, name in enumerate(reader.types):
        if (
            name in features
            and re.fullmatch(rf"column0*{k}|Unnamed: 0", name)
            and any(not other.startswith("column") for other in features)
        ):
            raise ValueError(
                f"Column {k + 1} of {reader.label} has no name, as a saved row index has none. "
                f"Leave it out with drop=[{name!r}], or list it in features=."
            )
