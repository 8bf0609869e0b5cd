"""A table as a `Source`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.grouping import places_in
from fastreg.design.levels import Term, side_by_side
from fastreg.design.survival import first_fault
from fastreg.problem.rows import Rows, Source, joined
from fastreg.runtime.errors import RankWarning, warn
from fastreg.solvers.absorbed.counting import UNDETERMINED
from fastreg.sources.formula.terms import Part
from fastreg.sources.tables.batches import Batch, Batches
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.layout import Computed, Layout
from fastreg.sources.tables.panel import CODES, EXACT_INTEGERS, Neighbours, Values, shifted_values

_NARROW = 48  # values a row, up to which reading is the larger job and DuckDB needs the other cores
_FAR = 750.0  # stands for an infinite effect: its exponential is exactly 0 or infinite
IN_MEMORY_VALUES = 1 << 22  # a table this small is read once and kept for the fit


class Keys(NamedTuple):
    """The columns whose levels label the rows, by their role."""

    clusters: Sequence[Column] = ()
    by: Sequence[Column] = ()
    absorbed: Sequence[Column] = ()
    panel: Sequence[Column] = ()

    @property
    def columns(self) -> list[Column]:
        """To be read."""
        keys = [column for key in (*self.clusters, *self.by, *self.absorbed) for column in key.inputs]
        return [*keys, *self.panel, CODES] if self.panel else keys


NO_KEYS = Keys()


def _require_complete(values: Values, columns: list[Column]) -> None:
    """Or the rows whose lags need a missing value would go in silence. A row with none of the values is blank."""
    gaps = [values[one.name, one.kind] < 0 if one.coded else np.isnan(values[one.name, one.kind]) for one in columns]
    blank = np.all(gaps, axis=0)
    for column, gap in zip(columns, gaps, strict=True):
        if (refused := gap & ~blank).any():
            raise ValueError(
                f"Column {column.name!r} has a missing value in data row {refused.argmax() + 1:,}. "
                "Pass missing='drop' to leave out the rows that need it."
            )


def supply_panel(batches: Batches, layout: Layout, columns: list[Column]) -> None:
    """Read the whole panel, for the `columns` that are its shifts and, in training, for each row's unit and period."""
    if (panel := layout.panel) is None:
        return
    shifts, read = panel.needs([column.name for column in columns])
    if not (shifts or batches.training):
        return
    values = Batches(batches.reader, batches.missing, verbose=False, training=False).whole([*panel.keys, *read])
    if batches.training:
        panel.learn_periods(values)
    codes = panel.codes(values)
    leaf, strict = replace(layout, features=read, responses=()).leaf, batches.missing == "error"
    neighbours = Neighbours(panel, codes)
    if batches.training and strict:
        _require_complete(values, [*panel.keys, *read])
    if batches.training and panel.unit and (row := neighbours.first_cut_off()) is not None:
        warn(UserWarning(
            f"No unit has the period before {values[panel.time.name, panel.time.kind][row]:.15g} in column "
            f"{panel.time.name!r}, so that is a gap, which lags do not cross. If the periods follow each other, as "
            "201912 and 202001 do, give them as dates or number them in turn."
        ))  # fmt: skip
    batches.supplied = shifted_values(shifts, neighbours, values, leaf, strict=strict)
    batches.supplied[CODES.name, CODES.kind] = codes


class TableSource(Source):
    def __init__(
        self,
        batches: Batches,
        layout: Layout,
        labels: bool,
        keys: Keys = NO_KEYS,
        effects: Sequence[np.ndarray] = (),
        null_effects: Sequence[np.ndarray] = (),
    ) -> None:
        """The rows carry the codes of the `keys`. The `effects` of the absorbed columns join the offset.

        Their sum is determined only for the rows whose `null_effects` add to 0.
        """
        self.null_effects = null_effects
        self.batches, self.layout, self.labels, self.keys, self.effects = batches, layout, labels, keys, effects
        self.reader, self.n_jobs = batches.reader, batches.reader.n_jobs
        self.used = self.dropped = 0  # rows, on the last whole pass
        self.has_counts = False  # whether the weights say how often each row occurs
        self.cells: dict[str, np.ndarray] = {}  # for each key of several columns, the combinations so far
        self._begun: Iterator[Rows] | None = None
        self._head: Rows | None = None

    @functools.cached_property
    def terms(self) -> np.ndarray:
        return self.layout.terms

    def read(self, *extras: Column) -> Iterator[Batch]:
        return self.batches.read([*self.layout.inputs, *extras], self.layout.features)

    def encode(self, batch: Batch, *, targets: bool) -> tuple[Batch, Rows | None]:
        """The batch less the rows on which the formula or the effects are undefined, and its rows, if any are left."""
        layout, values, n = self.layout, batch.values, batch.count
        bad: list[np.ndarray] = []  # masks of the rows to leave out
        if not n:
            return batch, None

        def require(fine: np.ndarray, fault: str, advice: str = "") -> None:
            if not fine.all():
                if not advice or self.batches.missing == "error":
                    raise ValueError(f"{fault} in {batch.place(int(fine.argmin()))}.{advice}")
                bad.append(~fine)

        def computed(part: Part) -> np.ndarray:
            found = layout.evaluated(values, n, part.node)
            if part.node.operation != "column":
                advice = " Pass missing='drop' to leave such rows out."
                fault = "has no level for the value" if part.node.operation == "cut" else "is not a finite number"
                require(np.isfinite(np.atleast_2d(found)).all(axis=0), f"{part.label} {fault}", advice)
            return found

        if layout.exposure:
            exposure = values[layout.exposure.name, "number"]
            require(exposure > 0, f"Column {layout.exposure.name!r} is the exposure, but is not positive")
        terms, offsets = layout.design_terms(values, computed), list(map(computed, layout.offset_parts))
        if self.effects:
            each = self._looked_up(self.effects, batch)
            with np.errstate(invalid="ignore"):
                total = np.where(np.isinf(each).any(axis=0), np.nansum(each, axis=0), each.sum(axis=0))
            lacking = np.isnan(each[:, np.isnan(total).argmax()]).argmax()  # the first such row's first such key
            require(
                ~np.isnan(total),
                f"The fit has no effect for a level of {layout.absorbed[lacking].name!r}",
                " Pass missing='drop' to leave such rows without a prediction.",
            )
            if self.null_effects and not (fine := self._determined(batch) | ~np.isfinite(total)).all():
                self._warn_of_components(batch, fine)
                bad.append(~fine)
            offsets.append(np.where(np.isinf(total), np.sign(total) * _FAR, total))
        y, trials = self._left_side(batch, computed) if targets else (None, None)
        if bad:
            return self.encode(batch.without(np.any(bad, axis=0)), targets=targets)
        rows = self._rows(batch, terms, offsets, y, targets=targets)
        if trials is not None:
            rows.weight = rows.weights * trials
        return batch, rows

    def _left_side(self, batch: Batch, computed: Computed) -> tuple[np.ndarray | None, np.ndarray | None]:
        """y, unless it is a column as it stands; and the trials of cbind()."""
        formula, name = self.layout.formula, self.layout.target.name
        if not (formula and self.layout.responses):
            return None, None
        if formula.survival:
            y = np.column_stack(list(map(computed, formula.survival))).astype(np.float64, copy=False)
            rows = np.flatnonzero(np.isfinite(y).all(axis=1))  # `computed` has dealt with the others
            if y.shape[1] != len(formula.survival):
                raise ValueError(f"Each argument of {name} must be one column.")
            if fault := first_fault(y[rows]):
                raise ValueError(f"{name} has {fault[1]} in {batch.place(int(rows[fault[0]]))}.")
            return y, None
        y = computed(formula.response)
        if y.ndim > 1:
            raise ValueError(f"The left side of the formula, {name}, must be one column.")
        if formula.trials is None:
            return y, None
        trials = computed(formula.trials)
        if (negative := (trials < 0) | (y < 0) | (y > 1) | ((trials == 0) & (y != 0))).any():
            raise ValueError(f"{name} is negative in {batch.place(int(negative.argmax()))}.")
        return y, trials

    def strata(self, values: Values) -> np.ndarray | None:
        """Each row's label. Those of several columns are joined by ^."""
        each = [
            np.array(self.batches.numberings[key.name, "key"].levels, dtype=object)[values[key.name, "key"]]
            for key in self.layout.strata
        ]
        return functools.reduce(lambda left, right: left + "^" + right, each) if each else None

    def _weights(self, batch: Batch) -> np.ndarray:
        if not (column := self.layout.weight):
            return EMPTY
        weight = np.ascontiguousarray(batch.values[column.name, "number"], dtype=np.float64)
        if not (fine := weight >= 0).all():
            fault = f"Column {column.name!r} holds the weights, but has {weight.min():g}, which is negative,"
            raise ValueError(f"{fault} in {batch.place(int(fine.argmin()))}.")
        if self.has_counts and not (whole := weight == np.round(weight)).all():
            fault = (
                f"Column {column.name!r} holds frequencies, but has {weight[~whole][0]:g}, which is no whole number,"
            )
            raise ValueError(f"{fault} in {batch.place(int(whole.argmin()))}.")
        return weight

    def _rows(
        self, batch: Batch, terms: list[Term], offsets: list[np.ndarray], y: np.ndarray | None, *, targets: bool
    ) -> Rows:
        values, n = batch.values, batch.count
        weight = self._weights(batch) if targets else EMPTY
        design = side_by_side(terms, n)
        threads = 1 if design.shape.stored <= _NARROW * n and self.reader.frame is None else self.n_jobs
        rows = Rows(design, self._targets(batch, y) if targets else np.empty((n, 0)), weight, self.terms, threads)
        if offsets:
            rows.offset = np.sum(offsets, axis=0, dtype=np.float64)
        if targets:
            self._label(rows, values)
        return rows

    def _label(self, rows: Rows, values: Values) -> None:
        keys = self.keys
        named = {key.name: key for key in (*keys.clusters, *keys.by, *keys.absorbed)}
        codes = {name: self._codes(key, values) for name, key in named.items()}
        rows.clusters, rows.by_levels, rows.effect_levels = (
            _as_columns([codes[key.name] for key in role]) if role else None for role in keys[:3]
        )
        if slopes := [values[each.name, each.kind] for key in keys.absorbed for each in key.slopes]:
            rows.slope_values = np.array(slopes, np.float64).T
        rows.strata = self.strata(values)
        rows.panel = values.get((CODES.name, CODES.kind))
        rows.counts = rows.weight if self.has_counts and rows.weight.size else None

    def _codes(self, key: Column, values: Values) -> np.ndarray:
        """Each row's level. A combination that the fit never saw gets a code past its own."""
        if not key.parts:
            return values[key.name, "key"]
        known = self.cells.get(key.name, np.empty((0, len(key.parts)))) if key.cells is None else key.cells
        codes, self.cells[key.name] = places_in(known, [values[part.name, "key"] for part in key.parts])
        return codes

    def _looked_up(self, effects: Sequence[np.ndarray], batch: Batch) -> np.ndarray:
        """Absorbed keys × rows. A key's effects are followed by its slopes on each column in turn."""
        found = []
        for key, own in zip(self.layout.absorbed, effects, strict=True):
            codes = self._codes(key, batch.values)
            constant, *slopes = own.reshape(-1, key.n_levels).take(codes, axis=1, mode="clip")
            for column, slope in zip(key.slopes, slopes, strict=True):
                constant = constant + slope * batch.values[column.name, column.kind]
            found.append(np.where(codes < key.n_levels, constant, np.nan))
        return np.array(found)

    def _determined(self, batch: Batch) -> np.ndarray:
        return np.abs(self._looked_up(self.null_effects, batch).sum(axis=0)) <= UNDETERMINED * len(self.null_effects)

    def _warn_of_components(self, batch: Batch, fine: np.ndarray) -> None:
        if self.batches.missing != "drop":
            warn(RankWarning(
                f"No training rows connect the absorbed levels of {batch.place(int(fine.argmin()))}, or show their "
                "slopes, so the sum of their effects is not determined. Such rows have no prediction."
            ))  # fmt: skip

    def _targets(self, batch: Batch, computed: np.ndarray | None) -> np.ndarray:
        target = self.layout.target
        y = batch.values[target.name, target.kind] if computed is None else computed
        if target.kind == "text" and self.labels:
            return np.array(self.batches.numberings[target.name, "text"].levels)[y]
        y = np.ascontiguousarray(y, dtype=np.float64)
        return _whole_labels(y, target.name, self.reader.types.get(target.name) == "BOOLEAN") if self.labels else y

    def _read(self) -> Iterator[Rows]:
        used = dropped = 0
        for whole in self.read(*self.layout.extras, *self.keys.columns):
            batch, rows = self.encode(whole, targets=True)
            dropped += batch.size - batch.count - batch.blank
            if rows is not None:
                rows.first_row, used = used, used + rows.n_rows
                rows.place = ", counting the rows in use from 0"
                yield rows
        if not used:
            why = f": each of its {dropped:,} lacks some value. Leave out the emptiest columns with drop="
            if self.layout.panel and self.layout.panel.shifts:
                why = f": each of its {dropped:,} lacks some value, or a neighbour in time that the formula needs"
            raise ValueError(f"There are no rows to use in {self.reader.label}{why * bool(dropped)}.")
        self.used, self.dropped = used, dropped

    def chunks(self) -> Iterator[Rows]:
        begun, self._begun = self._begun, None
        return begun or self._read()

    def head(self) -> Rows:
        if self._head is None:
            first = next(self._read())
            self._head = first.take(np.arange(0, first.n_rows, first.n_rows // 256 + 1))
        return self._head

    def gathered(self, most_values: float = IN_MEMORY_VALUES) -> Source:
        """The rows in memory, if they are few or a frame's. Otherwise this source, whose first pass goes on."""
        chunks, kept, values = self._read(), [], 0
        for chunk in chunks:
            kept.append(chunk)
            if (values := values + chunk.stored) > most_values and self.reader.frame is None:
                self._head = kept[0].take(np.arange(0, kept[0].n_rows, kept[0].n_rows // 256 + 1))
                self._begun = itertools.chain(_emptying(kept), chunks)
                return self
        whole = joined(kept)
        whole.n_jobs = self.n_jobs
        return whole


def _as_columns(vectors: list[np.ndarray]) -> np.ndarray:
    return vectors[0][:, None] if len(vectors) == 1 else np.array(vectors).T


def _emptying(chunks: list[Rows]) -> Iterator[Rows]:
    while chunks:
        yield chunks.pop(0)


def _whole_labels(y: np.ndarray, name: str, boolean: bool) -> np.ndarray:
    if np.abs(y).max(initial=0) >= EXACT_INTEGERS:
        raise ValueError(
            f"Column {name!r} has labels past 2^53, which would merge if they were read as numbers. "
            f"Pass categorical=[{name!r}] to read them as they are written."
        )
    return y.astype(bool if boolean else np.int64) if (y == np.round(y)).all() else y
