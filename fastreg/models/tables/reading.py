"""How a `TableModel` reads a table, for a fit and for a prediction."""

from __future__ import annotations

import codecs
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.sources.formula.keys import key_named
from fastreg.sources.tables.batches import MISSING_POLICIES, Batch, Batches
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.dialect import Dialect
from fastreg.sources.tables.panel import Values
from fastreg.sources.tables.planning import Choice, key_column
from fastreg.sources.tables.reader import Reader
from fastreg.sources.tables.source import NO_KEYS, Keys, TableSource, supply_panel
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


def choice_of(model: TableModel, reader: Reader, by: Sequence[str]) -> Choice:
    absorb, cluster = (
        [key_named(text, reader.types) for text in texts(each)] for each in (model.absorb, model.cluster)
    )
    if len(cluster) > 2 or len(set(cluster)) < len(cluster) or any(key.slopes for key in cluster):
        raise ValueError(f"cluster takes one column or two different ones, not {model.cluster!r}.")
    panel = texts(model.panel)
    if model.panel is not None and not 1 <= len(set(panel)) == len(panel) <= 2:
        raise ValueError(
            f"panel takes the columns of units and of times, such as ('firm', 'year'); not {model.panel!r}."
        )
    features = None if model.features is None else texts(model.features)
    lists = texts(model.drop), texts(model.categorical), absorb, cluster, panel, list(by)
    return Choice(model.target, model.formula, features, *lists, model.weight, model.offset, model.exposure)


def batches_for(model: TableModel, reader: Reader, *, training: bool) -> Batches:
    return Batches(reader, arguments.choice("missing", model.missing, MISSING_POLICIES), bool(model.verbose), training)


def reopen(model: TableModel, data: Any, extras: list[Column], *, offsets: bool = True) -> TableSource:
    """A table for the fitted model. `rows` was said of a file, so it does not cut a frame."""
    layout = model._fitted_layout() if offsets else model._fitted_layout().without_offsets()
    reader = reader_for(model, data, rows=None) if hasattr(data, "columns") else reader_for(model, data)
    columns = layout.in_table([*layout.inputs, *extras])
    try:
        reader.require([column.name for column in columns])
    except ValueError as error:
        if layout.exposure is None or layout.exposure.name in reader.types or layout.extras[0] in extras:
            raise
        raise ValueError(f"{error} For a rate, which needs no exposure, pass offset=0.") from None
    reader.keep_as_text([column.name for column in columns if column.coded or column.kind == "kept"])
    settle_dates(reader, [column.name for column in columns], layout.date_formats)
    if (rows := reader.dialect.rows) and reader_for(model, data, rows=rows + 1).count() > rows:
        warn(UserWarning(f"Only the first {rows:,} rows of {reader.label} are read, as rows= says."))
    effects, null_effects = (model.__dict__.get(name, ()) for name in ("_effects", "_null_effects"))
    batches = batches_for(model, reader, training=False)
    supply_panel(batches, layout, [*layout.inputs, *extras])
    return TableSource(batches, layout, model._labels, NO_KEYS, effects, null_effects)


def rows_of_fit(model: TableModel, data: Any) -> Rows:
    """Those that the fit used, in memory. It also left out the rows that have no cluster."""
    source = reopen(model, data, model._fitted_layout().extras)
    if model.cluster is not None and model.missing != "error":
        clusters = choice_of(model, source.reader, ()).cluster
        names = [name for key in clusters for name in key.columns]
        source.reader.require(names)
        source.reader.keep_as_text(names)
        source.keys = Keys(list(map(key_column, clusters)))
    rows = source.gathered(math.inf)
    assert isinstance(rows, Rows)
    return rows


def predicted(
    model: TableModel,
    X: Any,
    function: Callable[..., np.ndarray],
    kept: list[Column],
    offset: Any = None,
    *,
    stratified: bool = False,
    **by_row: Column,
) -> Iterator[tuple[Batch, np.ndarray]]:
    """For each batch, `function` of its terms and of the columns `by_row`. An incomplete row gets NaN, or None.

    If it is `stratified`, it gets the rows' strata too.
    """
    layout = model._fitted_layout()
    has_offset, strata = layout.has_offset, layout.strata if stratified else ()
    extras = [*by_row.values(), *strata, *kept]
    if offset is not None and not (has_offset and np.isscalar(offset) and offset == 0):
        raise ValueError(
            "A TableModel reads its offset from the table: name the column in its offset= or exposure=. "
            "Such a model takes only offset=0 here, to predict without them."
        )
    source, batch = reopen(model, X, extras, offsets=offset is None), None
    for whole in source.read(*extras):
        if strata and model.missing != "error" and (labels := source.strata(whole.values)) is not None:
            seen = set(model.model_._baseline.labels.tolist())
            whole = whole.without(np.array([label not in seen for label in labels], bool))
        batch, rows = source.encode(whole, targets=False)
        call = function
        if has_offset or source.effects:
            call = partial(function, offset=1.0 if rows is None else rows.offset if rows.offset.size else 0.0)
        if strata:
            call = partial(
                call, strata=model.model_._baseline.labels[0] if rows is None else source.strata(batch.values)
            )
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
