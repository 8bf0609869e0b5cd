"""What a `Layout` learns from the training rows: fill values, the levels that occur, baselines and transforms."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastreg.sources.formula.coding import coded_formula
from fastreg.sources.formula.expressions import Node, nearest
from fastreg.sources.formula.intervals import one_from_each
from fastreg.sources.formula.terms import Formula
from fastreg.sources.tables.batches import Batch, Batches
from fastreg.sources.tables.columns import MISSING, Column, level_of
from fastreg.sources.tables.layout import Layout

_MOST_LEARNT = 1 << 22  # values that a transform learns from; of more, it takes every few, and the extremes


def _weights(layout: Layout, batch: Batch) -> np.ndarray:
    return batch.values[layout.weight.name, "number"] if layout.weight else np.ones(batch.count)


def _counted(batch: Batch, layout: Layout) -> Batch:
    weight = layout.weight and batch.values[layout.weight.name, "number"]
    return batch if weight is None or np.all(weight) else batch.without(weight == 0)  # type: ignore[arg-type]


def learn_layout(layout: Layout, batches: Batches, *, baselines: bool, constant: bool, has_counts: bool) -> None:
    """Fill values, the levels that occur, baselines and transforms. Each takes a pass only if it is needed."""
    factors = [column for column in layout.features if column.kind == "text"]
    if batches.missing == "fill":
        for column in factors:
            column.levels = [*(level for level in column.levels if level != MISSING), MISSING]
        for column in layout.features:
            column.fill = None if column.coded or (column.name, column.kind) in batches.supplied else 0.0
    may_lose_rows = batches.missing == "drop" or layout.weight or (layout.panel and layout.panel.shifts)
    if batches.missing == "fill" or (factors and may_lose_rows):
        _tally(layout, batches)
    if layout.formula is None:
        for column in factors[not constant :] if baselines else ():  # with no constant, the first stands in for one
            column.first = 1
        layout.check_size()
        return
    _place_references(layout, layout.formula, drop_first=baselines and constant)
    batches.forget_levels()
    nodes = list(layout.formula.nodes(response=True))
    while ready := [node for node in nodes if node.unlearnt and sum(each.unlearnt for each in node.walk()) == 1]:
        _learn_transforms(layout, batches, ready, has_counts)
    if baselines:
        layout.formula = coded_formula(layout.formula, constant)
    layout.check_size()


def _named_level(factor: Column, text: str) -> str:
    level = level_of(text)
    if level not in factor.places:
        raise ValueError(
            f"Column {factor.name!r} has no level {level!r} for a baseline.{nearest(level, factor.levels)}"
        )
    return factor.levels[factor.places[level]]


def _place_references(layout: Layout, formula: Formula, *, drop_first: bool) -> None:
    """A baseline of C() becomes its column's first level. i() learns its own levels, which lack the reference."""
    for node in (node for node in formula.nodes() if node.operation == "i"):
        factor = layout.factor(node.value)
        assert factor is not None
        left_out = [_named_level(factor, each) for each in node.options.get("ref", ())]
        if drop_first and not (left_out or node.arguments):
            left_out = factor.levels[:1]
        node.learnt = {"labels": [level for level in factor.levels if level not in left_out]}
        if not node.labels:
            raise ValueError(f"Column {node.value!r} has no level beside its reference, so i() makes no term.")
    baselines: dict[str, str] = {}
    for node in (node for node in formula.nodes() if "baseline" in node.options):
        factor = layout.factor(node.value)
        assert factor is not None
        level = _named_level(factor, node.options["baseline"])
        if baselines.setdefault(node.value, level) != level:
            raise ValueError(f"The formula gives {node.value!r} two baselines. Use i() for a term with one of its own.")
        factor.levels = [level, *(other for other in factor.levels if other != level)]


def _training_batches(layout: Layout, batches: Batches) -> Iterator[Batch]:
    counted = (_counted(batch, layout) for batch in batches.read([*layout.inputs, *layout.extras], layout.features))
    return (batch for batch in counted if batch.count)


def _tally(layout: Layout, batches: Batches) -> None:
    """Levels that occur only in rows which are dropped or weigh nothing would be columns of zeros."""
    sums = [np.zeros(len(column.levels) if column.coded else 3) for column in layout.features]
    for batch in _training_batches(layout, batches):
        weight = _weights(layout, batch)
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
    batches.forget_levels()


def _values_and_counts(layout: Layout, batch: Batch, node: Node, has_counts: bool) -> np.ndarray:
    """Two rows: the finite values that a transform gets, and how many rows each stands for."""
    values = np.asarray(layout.evaluated(batch.values, batch.count, node.arguments[0]), dtype=np.float64)
    weight = _weights(layout, batch)
    counts = weight if has_counts else np.ones(batch.count)
    return np.array([values, counts]).compress(np.isfinite(values) & (weight > 0), axis=1)


def _learn_transforms(layout: Layout, batches: Batches, nodes: list[Node], has_counts: bool) -> None:
    kept: list[list[np.ndarray]] = [[] for _ in nodes]
    ends, stride, size = [np.empty(0) for _ in nodes], 1, 0
    for batch in _training_batches(layout, batches):
        for k, node in enumerate(nodes):
            values, _ = both = _values_and_counts(layout, batch, node, has_counts)
            kept[k].append(both[:, ::stride].copy())
            ends[k] = np.append(ends[k], [values.min(), values.max()] if values.size else [])
            if node.operation == "cut":
                ends[k] = np.append(ends[k], one_from_each(node.options["breaks"], values))
        if (size := size + batch.count // stride) > _MOST_LEARNT and batches.reader.frame is None:
            kept, stride, size = [[np.hstack(parts)[:, ::2]] for parts in kept], 2 * stride, size // 2
    for node, parts, extremes in zip(nodes, kept, ends, strict=True):
        if not extremes.size:
            raise ValueError(f"The formula's {node.operation}() has no rows with a finite value to learn from.")
        if node.operation != "cut":
            extremes = np.array([extremes.min(), extremes.max()] if stride > 1 else [])
        node.learn(*np.hstack([*parts, [extremes, np.ones(extremes.size)]]))


def _is_transform(node: Node) -> bool:
    return node.learnt is not None and not node.labels


def learns_from_rows(layout: Layout) -> bool:
    """Whether its terms depend on which rows it was fitted to."""
    nodes = layout.formula.nodes(response=True) if layout.formula else ()
    return any(column.marked for column in layout.features) or any(map(_is_transform, nodes))


def learnt_again(layout: Layout, batch: Batch, has_counts: bool) -> tuple[Layout, Batch]:
    """A copy with the fill values and the transforms of these rows alone, and the rows filled so. Levels are kept."""
    layout, batch = copy.deepcopy(layout), replace(batch, values=dict(batch.values))
    weight = _weights(layout, batch)
    for column in layout.features:
        if column.fill is None:
            continue
        own, gap = batch.values[column.name, column.kind], batch.values[column.name, "gap"]
        column.fill = float(np.average(own, weights=weight * ~gap)) if weight[~gap].any() else 0.0
        column.marked = bool(weight[gap].any())
        batch.values[column.name, column.kind] = np.where(gap, column.fill, own)
    for node in layout.formula.nodes(response=True) if layout.formula else ():
        if _is_transform(node):
            node.learn(*_values_and_counts(layout, batch, node, has_counts))
    return layout, batch
