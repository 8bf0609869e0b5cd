"""Marginal effects of columns that reach a linear model through other terms."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.inference.effects import (
    LEVEL,
    ONE_UNIT,
    SLOPE,
    Averages,
    EffectSums,
    MarginalEffects,
    effects_table,
    mean_sums,
    slope_sums,
)
from fastreg.problem.rows import Rows, merge, merge_all
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.threads import serial_blas
from fastreg.sources.tables.columns import Column, as_number
from fastreg.sources.tables.variations import Variations


class Contrast(NamedTuple):
    """How some rows change with one column. With no `after`, its effect is not determined."""

    name: str
    change: str
    rows: Rows
    slopes: Rows | None = None  # the derivatives of their columns and of their offset
    after: Callable[[], Rows] | None = None  # the same rows one unit up, or at another level


class _Sums:
    """For each term, the sums over the rows so far."""

    def __init__(self, model: Any) -> None:
        self.basis, self.linear = getattr(model, "basis_", None), getattr(model, "model_", model)
        if not hasattr(self.linear, "_require_one_fit"):
            raise UnavailableError(
                f"{type(self.linear).__name__} has no standard errors, so it has no marginal_effects."
            )
        self.estimates, family = self.linear._require_one_fit("marginal_effects"), self.linear._family()
        if self.estimates.absorbed and not family.quadratic:
            raise UnavailableError(
                "Here marginal effects depend on the absorbed effects, which have no standard errors."
            )
        self.weights = np.column_stack(self.linear._weights())
        self.fit = family, self.weights, self.estimates.centre
        self.changes, self.sums = dict[str, str](), dict[str, EffectSums]()

    def add(self, contrast: Contrast) -> None:
        name, change, rows, slopes, after = contrast
        if name not in self.changes:
            jumps = slopes is not None and self.basis is not None and self.basis._jumps_along(rows, slopes)
            self.changes[name] = ONE_UNIT if jumps else change
        if after is None:
            own = self._mean_sums(rows)._replace(effect=np.full(len(self.weights), np.nan))
        elif slopes is not None and self.changes[name] == SLOPE:
            own = self._slope_sums(rows, slopes)
        else:
            own = self._mean_sums(after()).less(self._mean_sums(rows))
        self.sums[name] = merge(self.sums.get(name), own)

    def _mean_sums(self, rows: Rows) -> EffectSums:
        return (rows if self.basis is None else self.basis._expand(rows)).reduce(partial(mean_sums, *self.fit))

    def _slope_sums(self, rows: Rows, slopes: Rows) -> EffectSums:
        basis = self.basis
        if basis is None:
            return slope_sums(*self.fit, rows, slopes)
        blocks = zip(rows.blocks(basis._block_rows), slopes.blocks(basis._block_rows), strict=True)
        return merge_all(slope_sums(*self.fit, basis._expand_block(a), basis._expand_slopes(a, b)) for a, b in blocks)

    def averages(self) -> Averages:
        means = [[each / sums.weight for each in sums[:-1]] for sums in self.sums.values()]
        effects, gradients, sizes, moves = map(np.array, zip(*means, strict=True))
        # A level that runs away has a flat mean, so its gradient would hide that. The change in the scores shows it.
        count = len(self.weights)
        for own in np.eye(count):
            fixed = self.estimates.determines_quantities(own[:, None] * moves[:, None], 1.0 * moves.any(axis=1))
            effects[~fixed] = np.nan
        return Averages(effects, gradients, sizes)


def contrast_effects(model: Any, contrasts: Iterable[Contrast], level: float) -> MarginalEffects:
    """`model` is a fitted linear model, or a `BasisRegression` of one. A name comes again for each batch of rows."""
    sums = _Sums(model)
    with serial_blas(), np.errstate(all="ignore"):
        for contrast in contrasts:
            sums.add(contrast)
        if not sums.sums:
            raise ValueError("There are no rows to average the effects over.")
        averages = sums.averages()
    return effects_table(sums.estimates, averages, list(sums.changes.items()), sums.linear._targets(), level)


def column_contrasts(data: Rows, names: list[str]) -> Iterator[Contrast]:
    """For each column of an array."""
    matrix = np.asarray(data.design.dense(), dtype=np.float64)

    def raised(unit: np.ndarray) -> Rows:
        return data.replace(X=matrix + unit)

    for name, unit in zip(names, np.eye(data.n_features), strict=True):
        slopes = Rows(np.broadcast_to(unit, matrix.shape), data.y, data.weight)
        yield Contrast(name, SLOPE, data, slopes, partial(raised, unit))


def table_contrasts(batch: Variations) -> Iterator[Contrast]:
    """For each number in a batch of a table's rows, and for each level after a factor's first."""
    layout, rows = batch.layout, batch.rows()
    # The effects of these columns have no errors, and exist only at their levels.
    absorbed = {column.name for key in layout.absorbed for column in key.inputs}
    for column in layout.features:
        if column.coded:
            yield from _level_contrasts(batch, column, column.name not in absorbed)
        elif layout.factor(column.name):
            continue  # it is a factor too, whose levels stand for it
        elif column.name in absorbed:
            yield Contrast(column.name, SLOPE, rows)
        else:
            key = column.name, column.kind
            after = partial(batch.rows, {key: batch.values[key] + np.float64(1)})
            slopes = batch.slopes(column.name)
            yield Contrast(column.name, ONE_UNIT if slopes is None else SLOPE, rows, slopes, after)


def _level_contrasts(batch: Variations, column: Column, determined: bool) -> Iterator[Contrast]:
    also_number = (column.name, "number") in batch.values

    def at(place: int) -> Rows:
        changed: dict[tuple[str, str], np.ndarray] = {(column.name, column.kind): np.full(batch.count, place, np.int32)}
        if also_number:
            number = as_number(column.levels[place])
            changed[column.name, "number"] = np.full(batch.count, np.nan if number is None else number)
        return batch.rows(changed)

    base = at(0)
    for place, level in enumerate(column.levels[1:], 1):
        yield Contrast(f"{column.name}={level}", LEVEL, base, None, partial(at, place) if determined else None)
