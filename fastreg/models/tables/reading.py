"""The arguments of `TableModel`, and how it reads a table for a fit and for a prediction."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastreg.models.base.wrapper import Wrapper
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.sources.tables.batches import MISSING_POLICIES, Batch, Batches
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.dialect import Dialect
from fastreg.sources.tables.layout import Layout, Values
from fastreg.sources.tables.planning import Choice
from fastreg.sources.tables.reader import Reader
from fastreg.sources.tables.source import TableSource
from fastreg.sources.tables.survey import settle_dates

_SAMPLE = 2000  # rows of a batch, which are enough for a median
_SEPARATORS: dict[str | None, str | None] = {r"\t": "\t", "": None}  # as a shell passes a tab
_TEXT_ARGUMENTS = ("sep", "encoding", "date_format", "target", "weight", "formula", "offset", "exposure")


@dataclass(eq=False, repr=False)
class TableReading(Wrapper):
    model: Any = None
    target: str | None = None
    _: KW_ONLY
    formula: str | None = None
    features: Any = None
    drop: Any = None
    categorical: Any = None
    absorb: Any = None
    cluster: Any = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: str = "error"
    na: Any = None
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    rows: int | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    verbose: bool = False

    def _inner(self) -> Any:
        return LinearRegression() if self.model is None else self.model

    def _linear(self, model: Any = None) -> Any:
        """The model inside any bases: of the unfitted model, or of `model`."""
        model = self._inner() if model is None else model
        while isinstance(model, Wrapper):
            model = model.__dict__.get("model_", model._inner())
        return model

    def _dialect(self) -> Dialect:
        for name in _TEXT_ARGUMENTS:
            if not isinstance(getattr(self, name), str | None):
                raise TypeError(f"{name} must be text, not {getattr(self, name)!r}.")
        if self.date_format and "%" not in self.date_format:
            raise ValueError(f"date_format must be a pattern such as '%d/%m/%Y', not {self.date_format!r}.")
        decimal = arguments.choice("decimal", self.decimal, (".", ","))
        if arguments.choice("thousands", self.thousands, (None, ",", ".", " ", "'")) == decimal:
            raise ValueError(f"thousands={decimal!r} is the decimal mark too. Pass the other mark as decimal=.")
        try:
            encoding = codecs.lookup(self.encoding).name
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not known. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
        skip = None if self.skip is None else arguments.integer("skip", self.skip, 0)
        rows = None if self.rows is None else arguments.integer("rows", self.rows)
        return Dialect(
            _SEPARATORS.get(self.sep, self.sep),
            decimal,
            encoding,
            skip,
            tuple(texts(self.na)),
            self.date_format,
            self.thousands,
            self.sheet,
            rows,
        )

    def _reader(self, data: Any, **changes: Any) -> Reader:
        return Reader(
            data, replace(self._dialect(), **changes), arguments.jobs(getattr(self._linear(), "n_jobs", None))
        )

    def _choice(self) -> Choice:
        if len(cluster := texts(self.cluster)) > 2 or len(set(cluster)) < len(cluster):
            raise ValueError(f"cluster takes one column or two different ones, not {self.cluster!r}.")
        features = None if self.features is None else texts(self.features)
        lists = texts(self.drop), texts(self.categorical), texts(self.absorb), cluster
        return Choice(self.target, self.formula, features, *lists, self.weight, self.offset, self.exposure)

    def _batches(self, reader: Reader, *, training: bool) -> Batches:
        return Batches(
            reader, arguments.choice("missing", self.missing, MISSING_POLICIES), bool(self.verbose), training
        )

    def _fitted_layout(self) -> Layout:
        self._require_fitted()
        return self.__dict__["_columns"]

    def _reopen(self, data: Any, extras: list[Column]) -> TableSource:
        """A table for the fitted model. `rows` was said of a file, so it does not cut a frame."""
        layout = self._fitted_layout()
        reader, columns = (
            self._reader(data, **{"rows": None} if hasattr(data, "columns") else {}),
            [*layout.inputs, *extras],
        )
        reader.require([column.name for column in columns])
        reader.keep_as_text([column.name for column in columns if column.coded or column.kind == "kept"])
        settle_dates(reader, [column.name for column in columns], layout.date_formats)
        if (rows := reader.dialect.rows) and self._reader(data, rows=rows + 1).count() > rows:
            warn(UserWarning(f"Only the first {rows:,} rows of {reader.label} are read, as rows= says."))
        effects, null_effects = (self.__dict__.get(name, ()) for name in ("_effects", "_null_effects"))
        return TableSource(self._batches(reader, training=False), layout, self._labels, (), effects, null_effects)

    def _predicted(
        self, X: Any, function: Callable[..., np.ndarray], kept: list[Column], **by_row: Column
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """For each batch, `function` of its terms and of the columns `by_row`. An incomplete row gets NaN, or None."""
        extras = [*by_row.values(), *kept]
        source, batch = self._reopen(X, extras), None
        offset = source.layout.has_offset or bool(source.effects)
        for whole in source.read(*extras):
            batch, rows = source.encode(whole, targets=False)
            call = partial(function, offset=rows.offset if rows else np.ones(1)) if offset else function
            if rows is None:  # one made-up row shows the form of the answer
                out = call(np.ones((1, source.terms.size)), **dict.fromkeys(by_row, np.ones(1)))[:0]
            else:
                out = call(rows.design, **{name: batch.values[one.name, one.kind] for name, one in by_row.items()})
            if batch.rows is not None:
                numeric, known = out.dtype.kind == "f", out
                out = np.full((batch.size, *out.shape[1:]), np.nan if numeric else None, float if numeric else object)
                out[batch.rows] = known
            yield batch, out
        if batch is None:
            raise ValueError(f"There are no rows in {source.reader.label}.")

    def __fastreg_along__(self, X: Any, name: Any, points: int, most_levels: int) -> tuple[Any, ...]:
        """For a plot: typical rows in which one column varies, over its range or over its commonest levels."""
        source = self._reopen(X, [])
        if (column := next((one for one in source.layout.features if one.name == name), None)) is None:
            raise ValueError(f"term must name a feature, such as {source.layout.features[0].name!r}, not {name!r}.")
        samples, ends, key = list[Values](), [], (column.name, column.kind)
        for batch in source.read():
            if batch.count:
                samples.append(
                    {each: values[:: batch.size // _SAMPLE + 1].copy() for each, values in batch.values.items()}
                )
                ends += [batch.values[key].min(), batch.values[key].max()]
        if not samples:
            raise ValueError(f"There are no rows in {source.reader.label}.")
        values = {each: np.concatenate([sample[each] for sample in samples]) for each in samples[0]}
        if column.coded:
            counts = np.bincount(values[key], minlength=len(column.levels))
            grid: np.ndarray = np.sort(np.argsort(-counts, kind="stable")[:most_levels]).astype(np.int32)
        else:
            grid = np.linspace(float(min(ends)), float(max(ends)), points)
        typical = {each: np.full(grid.size, _typical(own, each[1])) for each, own in values.items()}
        batch, rows = source.encode(Batch({**typical, key: grid}, [], 0, grid.size), targets=False)
        if rows is None:
            raise ValueError("The formula is undefined for a typical row.")
        shown = [column.levels[k] for k in batch.values[key]] if column.coded else batch.values[key]
        return column.name, shown, self.model_, rows.design, {"offset": rows.offset} if rows.offset.size else {}

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        """Here `by_row` holds columns of the table."""
        if "offset" in by_row:
            raise ValueError(
                "A TableModel reads its offset from the table: name the column in its offset= or exposure=."
            )
        return (out for _, out in self._predicted(X, function, [], **by_row))


def _typical(values: np.ndarray, kind: str) -> Any:
    if kind == "number":
        return np.median(values.astype(np.float64))
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def texts(values: Any) -> list[str]:
    return [] if values is None else [str(value) for value in ([values] if np.isscalar(values) else values)]
