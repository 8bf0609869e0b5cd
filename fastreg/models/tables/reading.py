"""How a `TableModel` reads a table, for a fit and for a prediction."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.sources.tables.batches import MISSING_POLICIES, Batch, Batches
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.dialect import Dialect
from fastreg.sources.tables.layout import Values
from fastreg.sources.tables.planning import Choice
from fastreg.sources.tables.reader import Reader
from fastreg.sources.tables.source import NO_KEYS, TableSource
from fastreg.sources.tables.survey import settle_dates

if TYPE_CHECKING:
    from fastreg.models.tables.model import TableModel

_SAMPLE = 2000  # rows of a batch, which are enough for a median
_SEPARATORS: dict[str | None, str | None] = {r"\t": "\t", "": None}  # as a shell passes a tab
_TEXT_ARGUMENTS = ("sep", "encoding", "date_format", "target", "weight", "formula", "offset", "exposure")


def _dialect(model: TableModel) -> Dialect:
    for name in _TEXT_ARGUMENTS:
        if not isinstance(getattr(model, name), str | None):
            raise TypeError(f"{name} must be text, not {getattr(model, name)!r}.")
    if model.date_format and "%" not in model.date_format:
        raise ValueError(f"date_format must be a pattern such as '%d/%m/%Y', not {model.date_format!r}.")
    decimal = arguments.choice("decimal", model.decimal, (".", ","))
    if arguments.choice("thousands", model.thousands, (None, ",", ".", " ", "'")) == decimal:
        raise ValueError(f"thousands={decimal!r} is the decimal mark too. Pass the other mark as decimal=.")
    try:
        encoding = codecs.lookup(model.encoding).name
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"encoding={model.encoding!r} is not known. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
    skip = None if model.skip is None else arguments.integer("skip", model.skip, 0)
    rows = None if model.rows is None else arguments.integer("rows", model.rows)
    return Dialect(
        _SEPARATORS.get(model.sep, model.sep),
        decimal,
        encoding,
        skip,
        tuple(texts(model.na)),
        model.date_format,
        model.thousands,
        model.sheet,
        rows,
    )


def reader_for(model: TableModel, data: Any, **changes: Any) -> Reader:
    return Reader(data, replace(_dialect(model), **changes), arguments.jobs(getattr(model._linear(), "n_jobs", None)))


def choice_of(model: TableModel) -> Choice:
    if len(cluster := texts(model.cluster)) > 2 or len(set(cluster)) < len(cluster):
        raise ValueError(f"cluster takes one column or two different ones, not {model.cluster!r}.")
    features = None if model.features is None else texts(model.features)
    lists = texts(model.drop), texts(model.categorical), texts(model.absorb), cluster
    return Choice(model.target, model.formula, features, *lists, model.weight, model.offset, model.exposure)


def batches_for(model: TableModel, reader: Reader, *, training: bool) -> Batches:
    return Batches(reader, arguments.choice("missing", model.missing, MISSING_POLICIES), bool(model.verbose), training)


def reopen(model: TableModel, data: Any, extras: list[Column]) -> TableSource:
    """A table for the fitted model. `rows` was said of a file, so it does not cut a frame."""
    layout = model._fitted_layout()
    reader = reader_for(model, data, rows=None) if hasattr(data, "columns") else reader_for(model, data)
    columns = [*layout.inputs, *extras]
    reader.require([column.name for column in columns])
    reader.keep_as_text([column.name for column in columns if column.coded or column.kind == "kept"])
    settle_dates(reader, [column.name for column in columns], layout.date_formats)
    if (rows := reader.dialect.rows) and reader_for(model, data, rows=rows + 1).count() > rows:
        warn(UserWarning(f"Only the first {rows:,} rows of {reader.label} are read, as rows= says."))
    effects, null_effects = (model.__dict__.get(name, ()) for name in ("_effects", "_null_effects"))
    return TableSource(
        batches_for(model, reader, training=False), layout, model._labels, NO_KEYS, effects, null_effects
    )


def predicted(
    model: TableModel, X: Any, function: Callable[..., np.ndarray], kept: list[Column], **by_row: Column
) -> Iterator[tuple[Batch, np.ndarray]]:
    """For each batch, `function` of its terms and of the columns `by_row`. An incomplete row gets NaN, or None."""
    extras = [*by_row.values(), *kept]
    source, batch = reopen(model, X, extras), None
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


def typical_rows_along(model: TableModel, X: Any, name: Any, points: int, most_levels: int) -> tuple[Any, ...]:
    """For a plot: typical rows in which one column varies, over its range or over its commonest levels."""
    source = reopen(model, X, [])
    if (column := next((one for one in source.layout.features if one.name == name), None)) is None:
        raise ValueError(f"term must name a feature, such as {source.layout.features[0].name!r}, not {name!r}.")
    samples, ends, key = list[Values](), [], (column.name, column.kind)
    for batch in source.read():
        if batch.count:
            samples.append({each: values[:: batch.size // _SAMPLE + 1].copy() for each, values in batch.values.items()})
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
    return column.name, shown, model.model_, rows.design, {"offset": rows.offset} if rows.offset.size else {}


def _typical(values: np.ndarray, kind: str) -> Any:
    if kind == "number":
        return np.median(values.astype(np.float64))
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def texts(values: Any) -> list[str]:
    return [] if values is None else [str(value) for value in ([values] if np.isscalar(values) else values)]
