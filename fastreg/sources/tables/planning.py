"""From a table and the user's choice of columns to a `Layout`, with all that it learns from the training rows."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.runtime.errors import listing, warn
from fastreg.sources.formula.coding import with_baselines
from fastreg.sources.formula.expressions import Node, nearest
from fastreg.sources.formula.terms import Formula, parse_formula
from fastreg.sources.tables.batches import Batch, Batches
from fastreg.sources.tables.columns import MISSING, Column, level_of
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.reader import Reader
from fastreg.sources.tables.survey import settle_dates, survey

_SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # as pandas and Dask name it in Parquet
_MOST_LEARNT = 1 << 22  # values that a transform learns from; of more, it takes every few, and the extremes


@dataclass
class Choice:
    """The roles that the user gave to columns."""

    target: str | None
    formula: str | None
    features: list[str] | None
    drop: list[str]
    categorical: list[str]
    absorb: list[str]
    cluster: list[str]
    weight: str | None
    offset: str | None
    exposure: str | None

    @property
    def amounts(self) -> list[str]:
        return [name for name in (self.weight, self.offset, self.exposure) if name is not None]


def _others(reader: Reader, choice: Choice) -> list[str]:
    taken = {choice.target, *choice.drop, *choice.amounts, *choice.absorb, *choice.cluster}
    return [name for name in reader.types if name not in taken and not _SAVED_INDEX.fullmatch(name)]


def _feature_names(reader: Reader, choice: Choice, target: str) -> list[str]:
    if choice.features is None:
        return _others(reader, choice)
    taken = [target, *choice.amounts, *choice.absorb]
    if twice := [repr(name) for name in choice.features if name in taken or choice.features.count(name) > 1]:
        raise ValueError(
            f"features names {listing(twice)} twice, or also as the target or the weight, or in another role."
        )
    return [name for name in choice.features if name not in choice.drop]


class _Roles(NamedTuple):
    """The columns that a formula, or else `target` and `features`, ask for."""

    formula: Formula | None
    target: str | None  # if the response is one column as it stands
    responses: list[str]  # the columns that the response is computed from, otherwise
    features: list[str]
    categorical: list[str]


def _roles(reader: Reader, choice: Choice) -> _Roles:
    named = [*choice.amounts, *(choice.features or ()), *choice.drop, *choice.categorical, *choice.absorb]
    reader.require([*filter(None, [choice.target]), *named, *choice.cluster])
    if choice.formula is None:
        if choice.target is None:
            raise ValueError("TableModel needs target=, the name of the column to predict, or formula=.")
        return _Roles(None, choice.target, [], _feature_names(reader, choice, choice.target), list(choice.categorical))
    if choice.target is not None or choice.features is not None:
        raise ValueError("A formula stands in place of target= and features=. Give one or the other.")
    formula = parse_formula(choice.formula, reader.types, reader.require, partial(_others, reader, choice))
    names, left = formula.columns("column", "C", "level"), formula.response.node
    reader.require_distinct(names)
    on_the_left = [node.value for node in left.walk() if node.operation in ("C", "level")]
    categorical = [*choice.categorical, *formula.columns("C", "level"), *on_the_left]
    if left.operation not in ("column", "C"):
        return _Roles(formula, None, formula.response.columns, names, categorical)
    target = formula.response.columns[0]
    if target in names:
        raise ValueError(f"The formula has {target!r} on both sides.")
    return _Roles(formula, target, [], names, categorical)


def _make_numeric(reader: Reader, column: Column) -> None:
    if column.kind == "text":
        if reader.types[column.name] != "BOOLEAN":
            raise ValueError(
                f"Column {column.name!r} must hold numbers, but has {column.levels[-1]!r}. "
                "To predict classes, use a classifier."
            )
        column.kind = "number"


def survey_layout(reader: Reader, choice: Choice, labels: bool) -> Layout:
    """Every column's kind and levels. With `labels`, the target holds classes."""
    formula, target, responses, names, categorical = _roles(reader, choice)
    special = [*choice.amounts, *filter(None, [target])]
    if target in choice.amounts or (target in categorical and not labels):
        raise ValueError(f"The target {target!r} cannot also be the weight or, in a regression, categorical.")
    reader.categories = [name for name in reader.categories if name not in special]
    categorical += [name for name in reader.categories if name in names and reader.types[name] != "VARCHAR"]
    wanted = [
        *dict.fromkeys(name for name in (*names, *responses, *choice.amounts) if name != target),
        *filter(None, [target]),
    ]
    formats = settle_dates(reader, [name for name in wanted if name not in categorical], [])
    found = {column.name: column for column in survey(reader, wanted, categorical, target if labels else None)}
    unasked = [name for name in names if name not in reader.named]  # those that a dot or the default brought in
    if formula is not None and (empty := set(unasked) - found.keys()):
        formula.terms = [term for term in formula.terms if not any(empty.intersection(part.columns) for part in term)]
    for name in [*special, *(wanted if formula else ())]:
        if name not in found and name not in unasked:
            raise ValueError(f"Column {name!r} of {reader.label} has no values.")
    for name in special:
        if not (labels and name == target):
            _make_numeric(reader, found[name])
        found[name].levels = []
    features = [found[name] for name in names if name in found]
    if reader.format == "workbook":
        _warn_of_empty([name for name in unasked if name not in found])
    _require_named(reader, [name for name in unasked if name in found], [column.name for column in features])
    keys = list(dict.fromkeys([*choice.absorb, *(formula.absorbed if formula else ())]))
    reader.keep_as_text([*keys, *choice.cluster])
    weight, offset, exposure = (found.get(name or "") for name in (choice.weight, choice.offset, choice.exposure))
    own = found[target] if target else Column(formula.response.label if formula else "", "number")
    layout = Layout(
        features, own, weight, formats, formula, offset, exposure, tuple(Column(name, "key") for name in keys)
    )
    layout.responses = tuple(found[name] for name in responses)
    if formula is not None:
        _mark_factors(layout, formula, {*choice.categorical, *reader.categories})
    return layout


def _warn_of_empty(names: list[str]) -> None:
    if named := [repr(name) for name in names if not name.startswith("__UNNAMED__")]:
        warn(UserWarning(
            f"The workbook has no values under {listing(named)}, as when cells hold errors or formulas that were never "
            "calculated. The fit goes on without them; name them in drop= if that is meant."
        ))  # fmt: skip


def _mark_factors(layout: Layout, formula: Formula, declared: set[str]) -> None:
    """A column that is a factor only where C() says so is read as numbers too, if it is also used bare."""
    for name in set(formula.columns("C")) & set(formula.columns("column")) - declared:
        if (factor := layout.factor(name)) and all(
            re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", level) for level in factor.levels
        ):
            layout.features.append(Column(name, "number"))
    numeric = {column.name for column in layout.features if column.kind != "text"}
    for part in itertools.chain(*formula.terms):
        if part.node.operation == "C" or (part.node.operation == "column" and part.label not in numeric):
            part.first = 0


def _require_named(reader: Reader, unasked: list[str], features: list[str]) -> None:
    """The readers make up names for blank headers, as pandas does."""
    for k, name in enumerate(reader.types if reader.format in ("csv", "workbook") else ()):
        made_up = re.fullmatch(rf"column0*{k}|Unnamed: 0|__UNNAMED__\d+", name)
        if name in unasked and made_up and any(not other.startswith("column") for other in features):
            cause = "some line has more fields than the header" if k else "it is a saved row index"
            raise ValueError(
                f"Column {k + 1} of {reader.label} has no name, as when {cause}. "
                f"Leave it out with drop=[{name!r}], or list it in features=."
            )


def _counted(batch: Batch, layout: Layout) -> Batch:
    weight = layout.weight and batch.values[layout.weight.name, "number"]
    return batch if weight is None or np.all(weight) else batch.without(weight == 0)  # type: ignore[arg-type]


def learn_layout(layout: Layout, batches: Batches, *, baselines: bool, constant: bool) -> None:
    """Fill values, the levels that occur, baselines and transforms. Each takes a pass only if it is needed."""
    factors = [column for column in layout.features if column.kind == "text"]
    if batches.missing == "fill":
        for column in factors:
            column.levels = [*(level for level in column.levels if level != MISSING), MISSING]
        for column in layout.features:
            column.fill = None if column.coded else 0.0
    if batches.missing == "fill" or (factors and (batches.missing == "drop" or layout.weight)):
        _tally(layout, batches)
    if layout.formula is None:
        for column in factors[not constant :] if baselines else ():  # with no constant, the first stands in for one
            column.first = 1
        layout.check_size()
        return
    for node in (node for node in layout.formula.nodes() if "baseline" in node.options):
        factor, level = layout.factor(node.value), level_of(node.options["baseline"])
        assert factor is not None
        if level not in factor.levels:
            raise ValueError(
                f"Column {node.value!r} has no level {level!r} for a baseline.{nearest(level, factor.levels)}"
            )
        factor.levels = [level, *(other for other in factor.levels if other != level)]
    batches.places.clear()
    nodes = list(layout.formula.nodes(response=True))
    while ready := [node for node in nodes if node.unlearnt and sum(each.unlearnt for each in node.walk()) == 1]:
        _learn_transforms(layout, batches, ready)
    if baselines:
        layout.formula = replace(layout.formula, terms=with_baselines(layout.formula.terms, constant))
    layout.check_size()


def _training_batches(layout: Layout, batches: Batches) -> Iterator[Batch]:
    counted = (_counted(batch, layout) for batch in batches.read([*layout.inputs, *layout.extras], layout.features))
    return (batch for batch in counted if batch.count)


def _tally(layout: Layout, batches: Batches) -> None:
    """Levels that occur only in rows which are dropped or weigh nothing would be columns of zeros."""
    sums = [np.zeros(len(column.levels) if column.coded else 3) for column in layout.features]
    for batch in _training_batches(layout, batches):
        weight = batch.values[layout.weight.name, "number"] if layout.weight else np.ones(batch.count)
        for column, total in zip(layout.features, sums, strict=True):
            own = batch.values[column.name, column.kind]
            if column.coded:
                total += np.bincount(own, minlength=total.size)
            elif (gap := batch.values.get((column.name, "gap"))) is not None:
                total += np.sum(weight * own, dtype=np.float64), weight.sum(where=~gap), gap.any()
    for column, total in zip(layout.features, sums, strict=True):
        if column.coded and total.any():
            column.levels = list(itertools.compress(column.levels, total))
        elif column.fill is not None:
            column.fill, column.marked = float(total[0] / (total[1] or 1.0)), bool(total[2])
    batches.places.clear()


def _learn_transforms(layout: Layout, batches: Batches, nodes: list[Node]) -> None:
    kept: list[list[np.ndarray]] = [[] for _ in nodes]
    ends, stride, size = [np.empty(0) for _ in nodes], 1, 0
    for batch in _training_batches(layout, batches):
        for k, node in enumerate(nodes):
            values = np.asarray(layout.evaluated(batch.values, batch.count, node.arguments[0]), dtype=np.float64)
            values = values[np.isfinite(values)]
            kept[k].append(values[::stride].copy())
            ends[k] = np.append(ends[k], [values.min(), values.max()] if values.size else [])
        if (size := size + batch.count // stride) > _MOST_LEARNT and batches.reader.frame is None:
            kept, stride, size = [[np.concatenate(parts)[::2]] for parts in kept], 2 * stride, size // 2
    for node, parts, extremes in zip(nodes, kept, ends, strict=True):
        if not extremes.size:
            raise ValueError(f"The formula's {node.operation}() has no rows with a finite value to learn from.")
        node.learn(np.concatenate([*parts, [extremes.min(), extremes.max()] if stride > 1 else []]))


def learns_from_rows(layout: Layout) -> bool:
    """Whether its terms depend on which rows it was fitted to."""
    nodes = layout.formula.nodes(response=True) if layout.formula else ()
    return any(column.marked for column in layout.features) or any(node.learnt is not None for node in nodes)


def learnt_again(layout: Layout, batch: Batch) -> tuple[Layout, Batch]:
    """A copy with the fill values and the transforms of these rows alone, and the rows filled so. Levels are kept."""
    layout, batch = copy.deepcopy(layout), replace(batch, values=dict(batch.values))
    weight = batch.values[layout.weight.name, "number"] if layout.weight else np.ones(batch.count)
    for column in layout.features:
        if column.fill is None:
            continue
        own, gap = batch.values[column.name, column.kind], batch.values[column.name, "gap"]
        column.fill = float(np.average(own, weights=weight * ~gap)) if weight[~gap].any() else 0.0
        column.marked = bool(weight[gap].any())
        batch.values[column.name, column.kind] = np.where(gap, column.fill, own)
    for node in layout.formula.nodes(response=True) if layout.formula else ():
        if node.learnt is not None:
            values = np.asarray(layout.evaluated(batch.values, batch.count, node.arguments[0]), dtype=np.float64)
            node.learn(values[np.isfinite(values) & (weight > 0)])
    return layout, batch
